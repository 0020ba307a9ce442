//! An export to a store: one file, or a folder of them with a manifest that is written last.

use std::sync::atomic::Ordering::Relaxed;

use bytesize::ByteSize;
use futures_util::FutureExt;
use object_store::path::Path;
use ring::digest::{Context as Digest, SHA256};
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::download::{Part, Sink};
use super::encoder::Encoder;
use super::partition::{RUN_BYTES, Sorter};
use super::{Error, Export, Ticket, compute};
use crate::format::Format;
use crate::store::{self, Place, Upload};
use crate::table::{self, Batch, name};

pub(super) const MANIFEST: &str = "_manifest.json";
const MAX_FILES: usize = 100_000;
const MIN_FILE_BYTES: u64 = 100_000;

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(default)]
pub struct FolderOptions {
    pub overwrite: bool,
    partition_by: Option<String>,
    #[param(value_type = Option<String>)]
    max_file_bytes: Option<ByteSize>,
}

impl FolderOptions {
    pub fn is_folder(&self) -> bool {
        self.partition_by.is_some() || self.max_file_bytes.is_some()
    }
}

pub struct Destination {
    pub place: Place,
    pub options: FolderOptions,
}

/// A file that was written. In a manifest, its path is from the folder.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stored {
    pub path: String,
    pub rows: u64,
    pub bytes: u64,
    pub sha256: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub e_tag: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub version: u32,
    rows: u64,
    /// The columns that are in the folders' names and not in the files.
    pub partition_by: Vec<Partition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<String>,
    pub files: Vec<Stored>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Partition {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: String,
}

/// Whether a file in a folder was written under this tag.
pub fn is_part_of(tag: &str, path: &Path) -> bool {
    is_part(path) && path.as_ref().rsplit_once('.').is_some_and(|(stem, _)| stem.ends_with(&format!("-{tag}")))
}

/// Whether a file has the name that those of our folders have.
pub(super) fn is_part(path: &Path) -> bool {
    let is_ours = Format::ALL.iter().any(|format| Some(format.extension()) == path.extension());
    is_ours && wildmatch::WildMatch::new("part-?????-????????????.*").matches(path.filename().unwrap_or_default())
}

pub(super) struct FileSink {
    upload: Upload,
    digest: Digest,
    /// The transfer's rows and bytes when the file began.
    before: (u64, u64),
}

fn counts(ticket: &Ticket) -> (u64, u64) {
    (ticket.progress.rows.load(Relaxed), ticket.progress.bytes.load(Relaxed))
}

impl FileSink {
    pub fn new(place: Place, ticket: &Ticket) -> Self {
        Self { upload: Upload::new(place), digest: Digest::new(&SHA256), before: counts(ticket) }
    }

    pub async fn publish(self, overwrite: bool, ticket: &Ticket) -> Result<Stored, Error> {
        let (path, (rows, bytes)) = (self.upload.place.path.to_string(), counts(ticket));
        let (sha256, e_tag) = (hex::encode(self.digest.finish()), self.upload.finish(overwrite).await?);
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

impl Destination {
    /// Refuses what can be refused before any row is read.
    pub async fn check(&self) -> Result<(), Error> {
        if self.options.max_file_bytes.is_some_and(|size| size.0 < MIN_FILE_BYTES) {
            return Err(table::Error::option("`max_file_bytes` is too small", "It is at least 100000.").into());
        }
        let is_taken = match self.options.is_folder() {
            _ if self.options.overwrite => false,
            true => !self.place.list().await?.is_empty(),
            false => self.place.head().await?.is_some(),
        };
        if is_taken { Err(store::Error::Exists(self.place.to_string()).into()) } else { Ok(()) }
    }

    /// Returns the file, or a folder's manifest. A folder's files have `tag` in their names, by which
    /// whoever finds that this failed can delete them.
    pub async fn write(self, export: Export, tag: &str, ticket: &Ticket) -> Result<Stored, Error> {
        let estimate = export.estimate(ticket.progress.clone());
        tokio::try_join!(estimate.map(Ok), self.write_files(export, tag, ticket)).map(|((), stored)| stored)
    }

    async fn write_files(self, export: Export, tag: &str, ticket: &Ticket) -> Result<Stored, Error> {
        if !self.options.is_folder() {
            let mut sink = FileSink::new(self.place, ticket);
            export.write_to(&mut sink, ticket).await?;
            ticket.pass_gate().await?;
            return sink.publish(self.options.overwrite, ticket).await;
        }

        ticket.hold_memory(export.work().memory + 2 * RUN_BYTES).await;
        let cursor = export.cursor.clone();
        let (mut scan, mut encoder) = export.start(ticket).await?;
        let mut keys = Vec::new();
        for wanted in
            self.options.partition_by.as_ref().map_or(Ok(Vec::new()), |list| name::list("partition_by", list))?
        {
            let position =
                name::find(encoder.presenters.iter().map(|presenter| presenter.field.name().as_str()), &wanted)?;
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
        let partition_by = keys
            .iter()
            .map(|(_, key)| Partition { name: key.field.name().clone(), ty: key.column.ty.to_string() })
            .collect();
        let mut folder = Folder { to: &self, tag, ticket, encoder, open: None, files: Vec::new() };
        if keys.is_empty() {
            while let Some(batch) = scan.next().await? {
                folder.write("", batch).await?;
            }
        } else {
            let mut sorter = Sorter::new(keys, ticket.transfers.spool.create()?);
            while let Some(batch) = scan.next().await? {
                sorter = compute(move || sorter.add(batch).map(|()| sorter)).await??;
            }
            let mut sorted = compute(move || sorter.finish()).await??;
            while let (Some((name, batch)), rest) =
                compute(move || sorted.next().map(|piece| (piece, sorted))).await??
            {
                folder.write(&name, batch).await?;
                sorted = rest;
            }
        }
        // With no rows, one empty file tells readers the columns.
        if folder.open.is_none() {
            folder.begin("")?;
        }
        folder.end().await?;

        // An overwrite of a folder above this one would have deleted some.
        if self.place.list().await?.iter().filter(|file| is_part_of(tag, &file.location)).count() != folder.files.len()
        {
            return Err(store::Error::NotFound(format!("all that this job wrote to {}", self.place)).into());
        }
        let (rows, bytes) = counts(ticket);
        let manifest =
            serde_json::json!(Manifest { version: 1, rows, partition_by, cursor, files: folder.files }).to_string();
        let (sha256, place) =
            (hex::encode(ring::digest::digest(&SHA256, manifest.as_bytes())), self.place.join(MANIFEST)?);
        ticket.pass_gate().await?;
        if self.options.overwrite {
            place.delete().await?;
            self.place.clear(|path| !is_part_of(tag, path)).await?;
        }
        place.write(manifest, false).await?;
        Ok(Stored { path: place.path.to_string(), rows, bytes, sha256, e_tag: None })
    }
}

struct Folder<'a> {
    to: &'a Destination,
    tag: &'a str,
    ticket: &'a Ticket,
    encoder: Encoder,
    /// With its path from the folder.
    open: Option<(String, FileSink)>,
    files: Vec<Stored>,
}

impl Folder<'_> {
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
        self.open = Some((path.clone(), FileSink::new(self.to.place.join(&path)?, self.ticket)));
        Ok(())
    }

    async fn end(&mut self) -> Result<(), Error> {
        if let Some((path, mut sink)) = self.open.take() {
            self.encoder.finish(&mut sink, self.ticket).await?;
            self.files.push(Stored { path, e_tag: None, ..sink.publish(true, self.ticket).await? });
        }
        Ok(())
    }

    async fn write(&mut self, partition: &str, batch: Batch) -> Result<(), Error> {
        // A twentieth is left for the footer.
        let room = self.to.options.max_file_bytes.map_or(usize::MAX, |size| size.0 as usize / 20 * 19);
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
