//! A file on its way into a store, with its hash and its counts.

use ring::digest::{Context as Digest, SHA256};

use super::download::{Part, Sink};
use super::{Error, Ticket, compute};
use crate::store::Upload;
use crate::store::manifest::Stored;

pub struct FileSink {
    pub upload: Upload,
    digest: Digest,
    /// The transfer's rows and bytes when the file began.
    before: (u64, u64),
}

impl FileSink {
    pub fn new(upload: Upload, ticket: &Ticket) -> Self {
        Self { upload, digest: Digest::new(&SHA256), before: ticket.progress.counts() }
    }

    pub async fn publish(self, ticket: &Ticket) -> Result<Stored, Error> {
        let (path, (rows, bytes)) = (self.upload.place().path.to_string(), ticket.progress.counts());
        let (sha256, e_tag) = (hex::encode(self.digest.finish()), self.upload.finish().await?);
        Ok(Stored { path, rows: rows - self.before.0, bytes: bytes - self.before.1, sha256, e_tag })
    }
}

impl Sink for FileSink {
    async fn put(&mut self, Part { chunks, .. }: Part) -> Result<(), Error> {
        let (mut digest, hashed) = (self.digest.clone(), chunks.clone());
        let hash = compute(move || {
            hashed.into_iter().for_each(|chunk| digest.update(&chunk));
            digest
        });
        (self.digest, ()) = tokio::try_join!(hash, async { Ok(self.upload.write(chunks).await?) })?;
        Ok(())
    }
}
