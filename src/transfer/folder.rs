//! An export's rows as the files of a folder, by partition and by size.

use super::encoder::Encoder;
use super::file_sink::FileSink;
use super::partition::{RUN_BYTES, Sorter};
use super::scan::Scan;
use super::{Error, Export, Ticket, compute};
use crate::engine::PendingCommit;
use crate::store::manifest::Stored;
use crate::store::{Place, Upload};
use crate::table::present::Presenter;
use crate::table::{self, Batch, name};

const MAX_FILES: usize = 100_000;

pub struct Folder<'a> {
    place: &'a Place,
    max_file_bytes: Option<u64>,
    /// It is in the files' names, by which whoever finds that the job failed can delete them.
    tag: &'a str,
    ticket: &'a Ticket,
    pub encoder: Encoder,
    /// The columns that are in the folders' names, with their positions in a batch.
    pub keys: Vec<(usize, Presenter)>,
    /// With its path from the folder.
    open: Option<(String, FileSink)>,
    files: Vec<Stored>,
}

impl<'a> Folder<'a> {
    pub async fn start(
        export: Export,
        place: &'a Place,
        max_file_bytes: Option<u64>,
        tag: &'a str,
        ticket: &'a Ticket,
    ) -> Result<(Self, Scan), Error> {
        ticket.hold_memory(export.work().memory + 2 * RUN_BYTES).await;
        let (scan, encoder) = export.start(ticket).await?;
        Ok((
            Self { place, max_file_bytes, tag, ticket, encoder, keys: Vec::new(), open: None, files: Vec::new() },
            scan,
        ))
    }

    /// Takes these columns out of the files.
    pub fn partition_by(&mut self, names: &[String]) -> Result<(), Error> {
        let Self { encoder, keys, .. } = self;
        for wanted in names {
            let position =
                name::find(encoder.presenters.iter().map(|presenter| presenter.field.name().as_str()), wanted)?;
            if !encoder.presenters[position].fields.is_empty() {
                return Err(table::Error::option(
                    format!("`{wanted}` is nested, so it cannot name a folder"),
                    "Partition by another.",
                )
                .into());
            }
            keys.push((position, encoder.presenters[position].clone()));
        }
        let columns = encoder.presenters.len();
        encoder.presenters.retain(|presenter| keys.iter().all(|(_, key)| key.field != presenter.field));
        if encoder.presenters.is_empty() || encoder.presenters.len() + keys.len() != columns {
            return Err(table::Error::option(
                "`partition_by` repeats a column, or leaves none for the files",
                "Partition by fewer.",
            )
            .into());
        }
        Ok(())
    }

    pub async fn fill(&mut self, mut scan: Scan) -> Result<PendingCommit, Error> {
        if self.keys.is_empty() {
            while let Some(batch) = scan.next().await? {
                self.write("", batch).await?;
            }
        } else {
            let mut sorter = Sorter::new(self.keys.clone(), self.ticket.transfers.spool.create()?);
            while let Some(batch) = scan.next().await? {
                sorter = compute(move || sorter.add(batch).map(|()| sorter)).await??;
            }
            let mut sorted = compute(move || sorter.finish()).await??;
            while let (Some((name, batch)), rest) =
                compute(move || sorted.next().map(|piece| (piece, sorted))).await??
            {
                self.write(&name, batch).await?;
                sorted = rest;
            }
        }
        Ok(scan.finish())
    }

    /// With no rows, one empty file tells readers the columns.
    pub fn ensure_file(&mut self) -> Result<(), Error> {
        if self.open.is_none() { self.begin("") } else { Ok(()) }
    }

    /// The files, with their paths from the folder.
    pub async fn finish(mut self) -> Result<Vec<Stored>, Error> {
        self.end().await?;
        Ok(self.files)
    }

    fn begin(&mut self, partition: &str) -> Result<(), Error> {
        if self.files.len() == MAX_FILES {
            return Err(table::Error::option(
                format!("the export would have more than {MAX_FILES} files"),
                "Partition by something coarser.",
            )
            .into());
        }
        let path = format!(
            "{partition}part-{:05}-{}.{}",
            self.files.len(),
            self.tag,
            self.encoder.options.format().extension()
        );
        self.open = Some((path.clone(), FileSink::new(Upload::new(self.place.join(&path)?), self.ticket)));
        Ok(())
    }

    async fn end(&mut self) -> Result<(), Error> {
        if let Some((path, mut sink)) = self.open.take() {
            self.encoder.finish(&mut sink, self.ticket).await?;
            self.files.push(Stored { path, e_tag: None, ..sink.publish(self.ticket).await? });
        }
        Ok(())
    }

    async fn write(&mut self, partition: &str, batch: Batch) -> Result<(), Error> {
        // A twentieth is left for the footer.
        let room = self.max_file_bytes.map_or(usize::MAX, |size| size as usize / 20 * 19);
        let mut pending = vec![batch];
        while let Some(batch) = pending.pop() {
            let size: usize =
                batch.arrays.iter().map(|array| array.to_data().get_slice_memory_size().unwrap_or(0)).sum();
            if size > room / 8 && batch.rows > 1 {
                pending.extend(batch.halves());
                continue;
            }
            let is_elsewhere =
                |(path, _): &(String, _)| path.rfind('/').map_or("", |slash| &path[..=slash]) != partition;
            if self.open.as_ref().is_none_or(is_elsewhere) || self.encoder.size() + size > room {
                self.end().await?;
                self.begin(partition)?;
            }
            let (_, sink) = self.open.as_mut().expect("one was just begun");
            self.encoder.write(batch, sink, self.ticket).await?;
        }
        Ok(())
    }
}
