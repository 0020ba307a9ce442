//! An export to a store: one file, a folder of them with a manifest that is written last, or a Delta table.

use bytesize::ByteSize;
use futures_util::FutureExt;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::file_sink::FileSink;
use super::folder::Folder;
use super::{Error, Export, Ticket};
use crate::format::Format;
use crate::store::manifest::{MANIFEST, Manifest, Partition, Stored, is_part};
use crate::store::{self, DELTA_LOG, EarlierExport, FolderCommit, Place, Upload};
use crate::table::{self, name};

const MIN_FILE_BYTES: u64 = 100_000;

#[derive(Debug, Default, Clone, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct FolderOptions {
    /// Replaces the file, or the earlier export to the folder.
    #[param(required = false)]
    overwrite: bool,
    /// Lets `overwrite` replace what is there with an export that has no rows.
    #[param(required = false)]
    allow_empty: bool,
    /// The columns whose values become folders.
    partition_by: Option<String>,
    /// Begins another file before this size, such as `256 MiB`.
    #[param(value_type = Option<String>)]
    pub(super) max_file_bytes: Option<ByteSize>,
    /// Writes a Delta table, in one commit.
    pub(super) delta_table: Option<DeltaMode>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum DeltaMode {
    Create,
    Append,
}

impl FolderOptions {
    pub(super) fn partitions(&self) -> Result<Vec<String>, table::Error> {
        self.partition_by.as_ref().map_or(Ok(Vec::new()), |list| name::list("partition_by", list))
    }
}

#[derive(Clone)]
pub struct Destination {
    pub place: Place,
    pub options: FolderOptions,
    pub is_folder: bool,
}

impl Destination {
    /// `path` is the place's as the caller wrote it. A slash at its end asks for a folder.
    pub fn new(place: Place, path: &str, options: FolderOptions) -> Self {
        let FolderOptions { partition_by, max_file_bytes, delta_table, .. } = &options;
        let is_folder =
            path.ends_with('/') || partition_by.is_some() || max_file_bytes.is_some() || delta_table.is_some();
        Self { place, options, is_folder }
    }

    /// Refuses options that do not go together.
    pub fn check_options(&self, format: Format) -> Result<(), Error> {
        let refuse = |detail: &str, hint: &str| Err(table::Error::option(detail, hint).into());
        let FolderOptions { overwrite, allow_empty, max_file_bytes, delta_table, .. } = self.options;
        let is_reserved = |part: &str| [DELTA_LOG, MANIFEST].iter().any(|name| part.eq_ignore_ascii_case(name));
        if self.place.path.parts().any(|part| is_reserved(part.as_ref())) || is_part(&self.place.path) {
            let reason = "an export cannot write into a Delta table's log, or over another's manifest or parts";
            return Err(store::Error::Path { path: self.place.path.to_string(), reason }.into());
        }
        match delta_table {
            _ if max_file_bytes.is_some_and(|size| size.0 < MIN_FILE_BYTES) => {
                refuse("`max_file_bytes` is too small", "It is at least 100000.")
            }
            _ if allow_empty && !overwrite => {
                refuse("`allow_empty` means nothing without `overwrite`", "Leave it out.")
            }
            Some(_) if cfg!(not(feature = "lake")) => {
                refuse("this build cannot write Delta tables", "Build it with `--features lake`.")
            }
            Some(_) if overwrite || format != Format::Parquet => {
                refuse("a Delta table is Parquet, and is never overwritten", "Leave out `format` and `overwrite`.")
            }
            _ => Ok(()),
        }
    }

    /// Refuses a place that is taken, before any row is read.
    pub async fn check_place(self) -> Result<(), Error> {
        let Self { place, options, is_folder } = &self;
        // With a hierarchical namespace, a folder is itself an empty object.
        let folders = std::iter::successors(Some(if *is_folder { place.clone() } else { place.parent() }), |folder| {
            Some(folder.parent())
        });
        for folder in folders.take_while(|folder| !folder.path.is_root()).collect::<Vec<_>>() {
            if folder.head().await?.is_some_and(|file| file.size > 0 || place.store.is_local()) {
                return Err(store::Error::Exists(format!("the file {folder}")).into());
            } else if folder.path != place.path && folder.is_delta_table().await? {
                return Err(store::Error::Exists(format!("the Delta table {folder}")).into());
            }
        }
        let refusal = match options.delta_table {
            Some(DeltaMode::Append) if place.is_delta_table().await? => return Ok(()),
            Some(DeltaMode::Append) => {
                store::Error::NotFound(format!("a Delta table at {place}, which delta_table=create would make"))
            }
            _ if *is_folder => return Ok(EarlierExport::find(place, None, options.overwrite).await.map(drop)?),
            _ if place.is_local_folder().await? || place.is_folder().await? => {
                store::Error::Exists(format!("the folder {place}"))
            }
            _ if !options.overwrite && place.head().await?.is_some() => store::Error::Exists(place.to_string()),
            _ => return Ok(()),
        };
        Err(refusal.into())
    }

    /// An export that unexpectedly has no rows must not wipe out the last one.
    fn would_wipe(&self, ticket: &Ticket) -> bool {
        self.options.overwrite && !self.options.allow_empty && ticket.progress.counts().0 == 0
    }

    /// Returns the file, a folder's manifest or a table's commit. A folder's files have `tag` in their names.
    pub async fn write(self, export: Export, tag: &str, ticket: &Ticket) -> Result<Stored, Error> {
        let estimate = export.estimate(ticket.progress.clone());
        let write = async {
            match self.options.delta_table {
                #[cfg(feature = "lake")]
                Some(mode) => self.write_delta(mode, export, tag, ticket).await,
                _ if self.is_folder => self.write_folder(export, tag, ticket).await,
                _ => self.write_file(export, tag, ticket).await,
            }
        };
        tokio::try_join!(estimate.map(Ok), write).map(|((), stored)| stored)
    }

    async fn write_file(&self, export: Export, tag: &str, ticket: &Ticket) -> Result<Stored, Error> {
        let mut sink = FileSink::new(Upload::staged(self.place.clone(), tag)?, ticket);
        let (mut encoder, pending_commit) = export.write_rows(&mut sink, ticket).await?;
        encoder.finish(&mut sink, ticket).await?;
        let replaces_file = sink.upload.prepare(self.options.overwrite).await?;
        if replaces_file && self.would_wipe(ticket) {
            return Err(Error::EmptyOverwrite(self.place.to_string()));
        }
        ticket.begin_commit(None).await?;
        let stored = sink.publish(ticket).await?;
        Ok(pending_commit.commit_after_output().await.map(|()| stored)?)
    }

    async fn write_folder(&self, export: Export, tag: &str, ticket: &Ticket) -> Result<Stored, Error> {
        let (cursor, max_file_bytes) = (export.cursor.clone(), self.options.max_file_bytes.map(|size| size.0));
        let (mut folder, scan) = Folder::start(export, &self.place, max_file_bytes, tag, ticket).await?;
        folder.partition_by(&self.options.partitions()?)?;
        let partition_by = folder
            .keys
            .iter()
            .map(|(_, key)| Partition { name: key.field.name().clone(), ty: key.column.ty.to_string() })
            .collect();
        let pending_commit = folder.fill(scan).await?;
        folder.ensure_file()?;
        let files = folder.finish().await?;

        // Others may have written to the folder since the job began.
        let replaces = EarlierExport::find(&self.place, Some(tag), self.options.overwrite).await?;
        if self.would_wipe(ticket) && replaces.exists() {
            return Err(Error::EmptyOverwrite(self.place.to_string()));
        }
        let manifest = Manifest { version: 1, rows: ticket.progress.counts().0, partition_by, cursor, files };
        let commit = FolderCommit { manifest, replaces, has_open_transaction: pending_commit.is_needed() };
        ticket.begin_commit(Some(&commit)).await?;
        let stored = commit.apply(&self.place).await?;
        Ok(pending_commit.commit_after_output().await.map(|()| stored)?)
    }
}
