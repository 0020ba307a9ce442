//! Where a file's bytes wait until they are taken.

use std::hash::Hasher;
use std::io;

use bytes::Bytes;
use twox_hash::XxHash3_64;

/// Small enough that sent bytes are freed steadily, large enough to keep writes few.
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Output {
    full: Vec<Bytes>,
    open: Vec<u8>,
    hasher: Option<XxHash3_64>,
    /// All that has been written, taken or not.
    pub size: usize,
}

impl Output {
    pub fn take(&mut self) -> Vec<Bytes> {
        if !self.open.is_empty() {
            self.full.push(std::mem::take(&mut self.open).into());
        }
        std::mem::take(&mut self.full)
    }

    /// Holds back a little, so that a small file goes whole and an early failure still gets a status.
    pub fn take_if_plenty(&mut self) -> Vec<Bytes> {
        if self.full.len() < 8 { Vec::new() } else { self.take() }
    }

    pub fn start_hash(&mut self) {
        self.hasher = Some(XxHash3_64::new());
    }

    /// The hash of all that was written since [`start_hash`](Self::start_hash).
    pub fn end_hash(&mut self) -> u64 {
        self.hasher.take().unwrap_or_default().finish()
    }
}

impl io::Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(CHUNK_BYTES - self.open.len())];
        if let Some(hasher) = &mut self.hasher {
            hasher.write(bytes);
        }
        self.open.extend_from_slice(bytes);
        self.size += bytes.len();
        if self.open.len() == CHUNK_BYTES {
            self.full.push(std::mem::replace(&mut self.open, Vec::with_capacity(CHUNK_BYTES)).into());
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
