//! An export as one commit to a Delta table. The kernel makes the table, checks the protocol and writes
//! the log. The files are ours, since its own Parquet is uncompressed, is held whole, and has no remainders.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::StructArray;
use delta_kernel::committer::FileSystemCommitter;
use delta_kernel::expressions::Scalar;
use delta_kernel::schema::{DataType, SchemaRef, StructField};
use delta_kernel::table_features::{ColumnMappingMode, TableFeature};
use delta_kernel::transaction::create_table::create_table;
use delta_kernel::transaction::data_layout::DataLayout;
use delta_kernel::transaction::{CommitResult, CreateTable, RetryableTransaction, Transaction, UpdateTableOperation};
use delta_kernel::{FileMeta, KernelError, KernelResult, SnapshotRef};
use delta_kernel_default_engine::build_add_file_metadata;
use delta_kernel_default_engine::parquet::DataFileMetadata;
use tokio::runtime::Handle;

use super::delta_statistics::statistics;
use super::folder::Folder;
use super::store_export::DeltaMode;
use super::{Destination, Error, Export, Ticket, compute, delta_schema};
use crate::format::Blob;
use crate::format::parquet::ParquetFile;
use crate::store::delta::{Log, ROOT};
use crate::store::manifest::Stored;
use crate::store::{self, DELTA_LOG, OpenFile, Place};
use crate::table::present::Presenter;
use crate::table::{self, hive};

const WRITER: &str = concat!("parqway ", env!("CARGO_PKG_VERSION"));
const FILE_BYTES: u64 = 256 << 20;
/// How often an append is committed again after another writer has taken its version.
const TRIES: usize = 10;

struct Commit {
    log: Log,
    /// What the log calls the writer. It has the job's tag, by which the job knows its own commit.
    writer: String,
    schema: SchemaRef,
    partitions: Vec<String>,
    /// What an append follows.
    snapshot: Option<SnapshotRef>,
}

/// A file that waits for its commit, with its statistics.
type Added = (Stored, StructArray);

impl Destination {
    pub(super) async fn write_delta(
        &self,
        mode: DeltaMode,
        export: Export,
        tag: &str,
        ticket: &Ticket,
    ) -> Result<Stored, Error> {
        let max_file_bytes = self.options.max_file_bytes.map_or(FILE_BYTES, |size| size.0);
        let (mut folder, scan) = Folder::start(export, &self.place, Some(max_file_bytes), tag, ticket).await?;
        let (log, partitions, mut presenters) = (
            Log::new(self.place.clone(), Handle::current()),
            self.options.partitions()?,
            folder.encoder.presenters.clone(),
        );
        let writer = format!("{WRITER} (job {tag})");
        let (commit, presenters) = compute(move || {
            Commit::plan(log, writer, mode, partitions, &mut presenters).map(|commit| (commit, presenters))
        })
        .await??;
        folder.encoder.presenters = presenters;
        folder.partition_by(&commit.partitions)?;
        let pending_commit = folder.fill(scan).await?;
        let files = folder.finish().await?;

        let (commit, added) = compute(move || commit.describe(files).map(|added| (commit, added))).await??;
        ticket.begin_commit(None).await?;
        let version = compute(move || commit.finish(&added)).await??;
        pending_commit.commit_after_output().await?;
        let (place, (rows, bytes)) = (commit_file(&self.place, version)?, ticket.progress.counts());
        // The commit has taken effect, so nothing that fails from here on may pass for a refusal.
        let entry = place.read().await.map_err(|error| store::Error::Failed(error.to_string()))?;
        Ok(Stored::summary(&place, &entry.unwrap_or_default(), rows, bytes))
    }
}

fn commit_file(table: &Place, version: u64) -> Result<Place, store::Error> {
    table.join(&format!("{DELTA_LOG}/{version:020}.json"))
}

impl Commit {
    /// Refuses what the commit would, before any file is written. An append's presenters get the table's names.
    fn plan(
        log: Log,
        writer: String,
        mode: DeltaMode,
        given: Vec<String>,
        presenters: &mut [Presenter],
    ) -> Result<Self, Error> {
        let snapshot = (mode == DeltaMode::Append).then(|| log.snapshot(None)).transpose()?;
        let schema = match &snapshot {
            Some(snapshot) => delta_schema::suit_table(&snapshot.schema(), presenters).map(|()| snapshot.schema())?,
            None => Arc::new(delta_schema::of_new_table(presenters)?),
        };
        let refuse = |detail: String, hint| Err(table::Error::option(detail, hint).into());
        let given = given
            .iter()
            .map(|name| Ok(delta_schema::find(&schema, name)?.name.clone()))
            .collect::<Result<Vec<_>, Error>>()?;
        let partitions = snapshot
            .as_ref()
            .map_or(&given[..], |snapshot| snapshot.table_configuration().logical_partition_columns())
            .to_vec();
        let is_inexact = |field: &&StructField| {
            [DataType::TIMESTAMP, DataType::TIMESTAMP_NTZ, DataType::BINARY].contains(&field.data_type)
        };
        if !given.is_empty() && given != partitions {
            return refuse(
                format!("the table is partitioned by [{}]", partitions.join(", ")),
                "Leave out `partition_by`.",
            );
        } else if let Some(field) = partitions.iter().filter_map(|name| schema.field(name)).find(is_inexact) {
            return refuse(
                format!("`{}` is a timestamp or binary, which a partition would not keep exactly", field.name),
                "Partition by a date.",
            );
        } else if partitions.len() == schema.num_fields() {
            return refuse("`partition_by` leaves no column for the files".to_owned(), "Partition by fewer.");
        }
        let this = Self { log, writer, schema, partitions, snapshot };
        let check = || match &this.snapshot {
            Some(snapshot) => this.append(snapshot, true)?.write_state(),
            None => this.create()?.write_state(),
        };
        check().map_err(|error| this.log.explain(error))?;
        Ok(this)
    }

    fn create(&self) -> KernelResult<Transaction<CreateTable>> {
        let layout =
            if self.partitions.is_empty() { DataLayout::None } else { DataLayout::partitioned(&self.partitions) };
        create_table(ROOT, self.schema.clone(), self.writer.clone(), true)
            .with_data_layout(layout)
            .build(&self.log, Box::new(FileSystemCommitter::new()))
    }

    fn append(&self, snapshot: &SnapshotRef, has_rows: bool) -> KernelResult<Transaction> {
        let configuration = snapshot.table_configuration();
        // Each would need other columns in the files than the export has.
        let features = [TableFeature::MaterializePartitionColumns, TableFeature::AllowColumnDefaults];
        let mapping =
            (configuration.column_mapping_mode() != ColumnMappingMode::None).then_some(TableFeature::ColumnMapping);
        if let Some(feature) =
            mapping.or(features.into_iter().find(|feature| configuration.is_feature_enabled(feature)))
        {
            return Err(KernelError::unsupported(format!("a table with the feature {feature} cannot be appended to")));
        } else if snapshot.schema() != self.schema || configuration.logical_partition_columns() != self.partitions {
            return Err(KernelError::generic("its columns changed during the export"));
        }
        let builder = snapshot.clone().update_table(UpdateTableOperation::Write, self.writer.clone(), true);
        if has_rows { builder.with_blind_append() } else { builder }
            .build(&self.log, Box::new(FileSystemCommitter::new()))
    }

    /// Reads each file's statistics back from its footer, so that other readers can skip it.
    fn describe(&self, files: Vec<Stored>) -> Result<Vec<Added>, Error> {
        let describe = |file: Stored| {
            let (runtime, place) = (Handle::current(), self.log.place.join(&file.path)?);
            let meta = runtime.block_on(place.head())?.ok_or_else(|| store::Error::NotFound(place.to_string()))?;
            let blob = Blob::new(Arc::new(OpenFile::new(&place.store, &meta, &runtime, Arc::default())?), 0, meta.size);
            let statistics = statistics(&ParquetFile::open(&blob)?, file.rows, &self.schema)
                .map_err(|error| self.log.explain(error))?;
            Ok((file, statistics))
        };
        files.into_iter().map(describe).collect()
    }

    /// Returns the new version.
    fn finish(self, added: &[Added]) -> Result<u64, Error> {
        let explain = |error| self.log.explain(error);
        let Some(mut snapshot) = self.snapshot.clone() else {
            let version = self.commit(self.create().map_err(explain)?, added)?;
            return Ok(version.ok_or_else(|| store::Error::Exists(self.log.place.to_string()))?);
        };
        for _ in 0..TRIES {
            if let Some(version) = self.commit(self.append(&snapshot, !added.is_empty()).map_err(explain)?, added)? {
                return Ok(version);
            }
            snapshot = self.log.snapshot(None)?;
        }
        Err(crate::engine::Error::Busy(format!("other writers kept committing to {}", self.log.place)).into())
    }

    /// `None` if another writer was first.
    fn commit<S>(&self, mut transaction: Transaction<S>, added: &[Added]) -> Result<Option<u64>, store::Error> {
        let mut add = |(file, statistics): &Added| {
            let value = |(name, text): (String, Option<String>)| {
                let ty = &self.schema.field(&name).ok_or_else(|| KernelError::missing_column(&name))?.data_type;
                let parsed = text.zip(ty.as_primitive_opt()).map(|(text, ty)| ty.parse_scalar(&text));
                Ok((name, parsed.transpose()?.unwrap_or_else(|| Scalar::Null(ty.clone()))))
            };
            let values =
                hive::read_folders(&file.path).into_iter().map(value).collect::<KernelResult<HashMap<_, _>>>()?;
            let builder = transaction.write_state()?.write_context_builder();
            let context = if values.is_empty() { builder } else { builder.with_partition_values(values) }.build()?;
            let mut location = Log::root();
            location.path_segments_mut().expect("it has a path").clear().extend(file.path.split('/'));
            let meta = FileMeta::new(location, chrono::Utc::now().timestamp_millis(), file.bytes);
            transaction.add_files(build_add_file_metadata(DataFileMetadata::new(meta, statistics.clone()), &context)?);
            Ok(())
        };
        added.iter().try_for_each(&mut add).map_err(|error| self.log.explain(error))?;
        // Whatever fails from here on may have been written, so the job must keep its files.
        match transaction.commit(&self.log) {
            Ok(CommitResult::Committed(committed)) => Ok(Some(committed.commit_version())),
            // A write that the store took and did not acknowledge is sent again, and then meets itself.
            Ok(CommitResult::Conflicted(conflict)) => {
                let first =
                    Handle::current().block_on(commit_file(&self.log.place, conflict.conflict_version())?.read())?;
                let is_ours = String::from_utf8_lossy(&first.unwrap_or_default()).contains(&self.writer);
                Ok(is_ours.then(|| conflict.conflict_version()))
            }
            Ok(CommitResult::Retryable(RetryableTransaction { error, .. })) | Err(error) => {
                Err(store::Error::Failed(self.log.explain(error).to_string()))
            }
        }
    }
}
