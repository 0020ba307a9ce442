//! A file's bytes, read by position so that many threads can share them.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use positioned_io::ReadAt;

use super::Error;

#[derive(Clone)]
pub struct Blob {
    source: Arc<dyn ReadAt + Send + Sync>,
    start: u64,
    pub length: u64,
}

impl Blob {
    pub fn new(source: Arc<dyn ReadAt + Send + Sync>, start: u64, length: u64) -> Self {
        Self { source, start, length }
    }

    pub fn slice(&self, offset: u64, length: u64) -> Result<Self, Error> {
        match offset.checked_add(length) {
            Some(end) if end <= self.length => Ok(Self::new(self.source.clone(), self.start + offset, length)),
            _ => Err(Error::damaged("it points past its own end")),
        }
    }

    pub fn read(&self, offset: u64, length: usize) -> Result<Bytes, Error> {
        let part = self.slice(offset, length as u64)?;
        let mut bytes = vec![0; length];
        self.source.read_exact_at(part.start, &mut bytes)?;
        Ok(bytes.into())
    }

    /// Up to `length` bytes.
    pub fn peek(&self, offset: u64, length: usize) -> Result<Bytes, Error> {
        self.read(offset, self.length.saturating_sub(offset).min(length as u64) as usize)
    }
}

/// Reading uses the blob up from its start.
impl io::Read for Blob {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let room = self.length.min(into.len() as u64) as usize;
        let read = self.source.read_at(self.start, &mut into[..room])?;
        self.start += read as u64;
        self.length -= read as u64;
        Ok(read)
    }
}

#[cfg(any(test, feature = "lake"))]
impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Self { length: bytes.len() as u64, source: Arc::new(bytes), start: 0 }
    }
}
