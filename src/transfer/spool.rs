//! Files that wait on disk. They have no name, so even a crash leaves none behind.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use positioned_io::{RandomAccessFile, ReadAt, WriteAt};

use super::download::{Part, Sink};
use super::{Error, Limits, compute};
use crate::format::Blob;

/// Bytes are handed to the disk's thread this many at a time.
const WRITE_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Spool {
    quota: u64,
    used: Arc<AtomicU64>,
}

impl Spool {
    pub fn new(limits: &Limits) -> Self {
        Self { quota: limits.spool_bytes.0, used: Arc::default() }
    }

    pub fn used(&self) -> u64 {
        self.used.load(Ordering::Relaxed)
    }

    pub fn create(&self) -> io::Result<Arc<SpoolFile>> {
        let file = RandomAccessFile::try_new(tempfile::tempfile()?)?;
        Ok(Arc::new(SpoolFile { file, length: AtomicU64::new(0), spool: self.clone() }))
    }
}

/// One writer appends, while any number read.
pub struct SpoolFile {
    file: RandomAccessFile,
    length: AtomicU64,
    spool: Spool,
}

impl SpoolFile {
    pub fn length(&self) -> u64 {
        self.length.load(Ordering::Acquire)
    }

    /// Blocks.
    pub fn append(&self, chunks: &[Bytes]) -> io::Result<()> {
        for chunk in chunks {
            let (size, Spool { quota, used }) = (chunk.len() as u64, &self.spool);
            let offset = self.length.fetch_add(size, Ordering::AcqRel);
            if used.fetch_add(size, Ordering::Relaxed) + size > *quota {
                return Err(io::Error::other(format!(
                    "the spool's quota of {} is used up",
                    bytesize::ByteSize(*quota)
                )));
            }
            (&self.file).write_all_at(offset, chunk)?;
        }
        Ok(())
    }

    pub fn blob_from(self: &Arc<Self>, start: u64) -> Blob {
        Blob::new(self.clone(), start, self.length() - start)
    }

    /// Appends a whole stream, within the limits on an upload's size and pauses.
    pub async fn receive(
        self: &Arc<Self>,
        stream: impl Stream<Item = Result<Bytes, Error>>,
        limits: &Limits,
    ) -> Result<Blob, Error> {
        let (mut stream, start) = (std::pin::pin!(stream.fuse()), self.length());
        let (mut received, mut gathered) = (0, Vec::new());
        loop {
            let (file, chunks) = (self.clone(), std::mem::take(&mut gathered));
            let gather = async {
                let mut size = 0;
                while size < WRITE_BYTES
                    && let Some(chunk) =
                        tokio::time::timeout(limits.stall, stream.next()).await.map_err(|_| Error::Stalled)?
                {
                    let chunk = chunk?;
                    size += chunk.len() + size_of::<Bytes>();
                    received += chunk.len() as u64;
                    gathered.push(chunk);
                }
                if received > limits.upload_bytes.0 { Err(Error::TooLarge(limits.upload_bytes)) } else { Ok(()) }
            };
            tokio::try_join!(async { Ok(compute(move || file.append(&chunks)).await??) }, gather)?;
            if gathered.is_empty() {
                return Ok(self.blob_from(start));
            }
        }
    }
}

impl Sink for Arc<SpoolFile> {
    async fn put(&mut self, Part { chunks, .. }: Part) -> Result<(), Error> {
        let file = self.clone();
        Ok(compute(move || file.append(&chunks)).await??)
    }
}

impl ReadAt for SpoolFile {
    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(offset, into)
    }
}

impl Drop for SpoolFile {
    fn drop(&mut self) {
        self.spool.used.fetch_sub(self.length(), Ordering::Relaxed);
    }
}
