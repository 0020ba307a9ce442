//! Batches on their way through a format's writer to a sink.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;

use super::download::{Part, Sink};
use super::{Error, Ticket, compute};
use crate::format::parquet::GROUP_BYTES;
use crate::format::{self, FileOptions, Format, Writer};
use crate::table::Batch;
use crate::table::present::Presenter;

/// Enough for the batches on their way and a small row group. While memory is plentiful, an encoder
/// gets room for two whole groups: one being encoded, and one being sent.
pub const LEAST_MEMORY: usize = 16 << 20;
const SMALL_GROUP_BYTES: usize = 3 << 20;
/// Once this many batches have been written and this long has passed, a file's first bytes go out
/// without waiting for its first row group. Until then, a failure still gets a status.
const STEADY: (u32, Duration) = (4, Duration::from_millis(500));

/// Writes one file after another, off the async threads.
pub(super) struct Encoder {
    pub presenters: Vec<Presenter>,
    pub options: FileOptions,
    notes: Vec<(&'static str, String)>,
    writer: Option<Box<dyn Writer>>,
    group_bytes: usize,
    /// How many batches have been written, until the first bytes have gone out.
    silent_batches: Option<u32>,
}

impl Encoder {
    pub fn new(presenters: Vec<Presenter>, options: FileOptions, notes: Vec<(&'static str, String)>) -> Self {
        Self { presenters, options, notes, writer: None, group_bytes: SMALL_GROUP_BYTES, silent_batches: Some(0) }
    }

    /// Writes one file of the batches that blocking work makes, and returns what that returns.
    pub async fn write_all<T: Send + 'static>(
        mut self,
        make: impl FnOnce(&mut dyn FnMut(Batch) -> Result<(), Error>) -> Result<T, Error> + Send + 'static,
        sink: &mut impl Sink,
        ticket: &Ticket,
    ) -> Result<T, Error> {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(2);
        let making = compute(move || make(&mut |batch| sender.blocking_send(batch).map_err(|_| Error::Stopped)));
        let writing = async {
            while let Some(batch) = receiver.recv().await {
                self.write(batch, sink, ticket).await?;
            }
            Ok(())
        };
        let (made, ()) = tokio::try_join!(async { making.await? }, writing)?;
        self.finish(sink, ticket).await.map(|()| made)
    }

    /// Of the file that is open.
    pub fn size(&self) -> usize {
        self.writer.as_ref().map_or(0, |writer| writer.size())
    }

    fn take_writer(&mut self) -> Result<Box<dyn Writer>, Error> {
        Ok(self.writer.take().map_or_else(|| format::writer(self.presenters.clone(), &self.options), Ok)?)
    }

    pub async fn write(&mut self, batch: Batch, sink: &mut impl Sink, ticket: &Ticket) -> Result<(), Error> {
        if self.group_bytes < GROUP_BYTES
            && self.options.format() == Format::Parquet
            && ticket.try_more_memory(2 * GROUP_BYTES)
        {
            self.group_bytes = GROUP_BYTES;
        }
        let (mut writer, rows) = (self.take_writer()?, batch.rows as u64);
        let room = self.group_bytes;
        let (chunks, mut writer) = compute(move || writer.write(&batch, room).map(|chunks| (chunks, writer))).await??;
        let is_due =
            self.silent_batches.is_some_and(|batches| batches >= STEADY.0) && ticket.started.elapsed() >= STEADY.1;
        let chunks = if chunks.is_empty() && is_due { writer.flush()? } else { chunks };
        self.silent_batches = self.silent_batches.filter(|_| chunks.is_empty()).map(|batches| batches + 1);
        self.writer = Some(writer);
        put(chunks, false, sink, ticket).await?;
        ticket.progress.rows.fetch_add(rows, Relaxed);
        Ok(())
    }

    pub async fn finish(&mut self, sink: &mut impl Sink, ticket: &Ticket) -> Result<(), Error> {
        let (writer, notes) = (self.take_writer()?, self.notes.clone());
        put(compute(move || writer.finish(&notes)).await??, true, sink, ticket).await
    }
}

async fn put(chunks: Vec<Bytes>, is_last: bool, sink: &mut impl Sink, ticket: &Ticket) -> Result<(), Error> {
    ticket.progress.bytes.fetch_add(chunks.iter().map(|chunk| chunk.len() as u64).sum(), Relaxed);
    if chunks.is_empty() && !is_last { Ok(()) } else { sink.put(Part { chunks, is_last }).await }
}
