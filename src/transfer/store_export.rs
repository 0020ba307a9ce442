//! An export to a store: one file, a folder of them with a manifest that is written last, or a Delta table.

use bytesize::ByteSize;
use futures_util::FutureExt;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::file_sink::FileSink;
use super::folder::Folder;
use super::{Error, Export, Ticket};
use crate::store::manifest::{MANIFEST, Manifest, Partition, Stored, is_part_of};
use crate::store::{self, Place};
use crate::table::{self, name};

const MIN_FILE_BYTES: u64 = 100_000;

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct FolderOptions {
    /// Replaces the file, or deletes everything else under the folder.
    #[param(required = false)]
    pub overwrite: bool,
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
    pub fn is_folder(&self) -> bool {
        self.partition_by.is_some() || self.max_file_bytes.is_some() || self.delta_table.is_some()
    }

    pub(super) fn partitions(&self) -> Result<Vec<String>, table::Error> {
        self.partition_by.as_ref().map_or(Ok(Vec::new()), |list| name::list("partition_by", list))
    }
}

pub struct Destination {
    pub place: Place,
    pub options: FolderOptions,
}

impl Destination {
    /// Refuses what can be refused before any row is read.
    pub async fn check(&self, export: &Export) -> Result<(), Error> {
        let refuse = |detail: &str, hint: &str| Err(table::Error::option(detail, hint).into());
        let is_taken = match self.options.delta_table {
            _ if self.options.max_file_bytes.is_some_and(|size| size.0 < MIN_FILE_BYTES) => {
                return refuse("`max_file_bytes` is too small", "It is at least 100000.");
            }
            Some(_) if cfg!(not(feature = "lake")) => {
                return refuse("this build cannot write Delta tables", "Build it with `--features lake`.");
            }
            Some(_) if self.options.overwrite || export.file.format() != crate::format::Format::Parquet => {
                return refuse(
                    "a Delta table is Parquet, and is never overwritten",
                    "Leave out `format` and `overwrite`.",
                );
            }
            Some(DeltaMode::Append) if self.place.is_delta_table().await? => false,
            Some(DeltaMode::Append) => {
                return Err(store::Error::NotFound(format!(
                    "a Delta table at {}, which delta_table=create would make",
                    self.place
                ))
                .into());
            }
            _ if self.options.overwrite => false,
            _ if self.options.is_folder() => !self.place.list().await?.is_empty(),
            _ => self.place.head().await?.is_some(),
        };
        if is_taken { Err(store::Error::Exists(self.place.to_string()).into()) } else { Ok(()) }
    }

    /// Returns the file, a folder's manifest or a table's commit. A folder's files have `tag` in their names.
    pub async fn write(self, export: Export, tag: &str, ticket: &Ticket) -> Result<Stored, Error> {
        let estimate = export.estimate(ticket.progress.clone());
        let write = async {
            match self.options.delta_table {
                #[cfg(feature = "lake")]
                Some(mode) => self.write_delta(mode, export, tag, ticket).await,
                _ if self.options.is_folder() => self.write_folder(export, tag, ticket).await,
                _ => self.write_file(export, ticket).await,
            }
        };
        tokio::try_join!(estimate.map(Ok), write).map(|((), stored)| stored)
    }

    async fn write_file(&self, export: Export, ticket: &Ticket) -> Result<Stored, Error> {
        let mut sink = FileSink::new(self.place.clone(), ticket);
        export.write_to(&mut sink, ticket).await?;
        ticket.pass_gate().await?;
        sink.publish(self.options.overwrite, ticket).await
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
        folder.fill(scan).await?;
        folder.ensure_file()?;
        let (files, (rows, bytes)) = (folder.finish().await?, ticket.progress.counts());

        let manifest = serde_json::json!(Manifest { version: 1, rows, partition_by, cursor, files }).to_string();
        let place = self.place.join(MANIFEST)?;
        let stored = Stored::summary(&place, manifest.as_bytes(), rows, bytes);
        ticket.pass_gate().await?;
        if self.options.overwrite {
            place.delete().await?;
            self.place.clear(|path| !is_part_of(tag, path)).await?;
        }
        match place.write(manifest.clone(), false).await {
            // A write that the store took and did not acknowledge is sent again, and then meets itself.
            Err(store::Error::Exists(_)) if place.read().await?.is_some_and(|there| there == manifest) => Ok(stored),
            written => Ok(written.map(|_| stored)?),
        }
    }
}
