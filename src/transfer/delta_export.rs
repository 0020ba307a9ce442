//! An export as one commit to a Delta table. The kernel makes the table, checks the protocol and writes
//! the log. The files are ours, since its own Parquet is uncompressed, is held whole, and has no remainders.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Field, TimeUnit};
use delta_kernel::committer::FileSystemCommitter;
use delta_kernel::engine::arrow_conversion::TryFromArrow;
use delta_kernel::expressions::{ColumnName, Scalar};
use delta_kernel::schema::{self, SchemaRef, StructField, StructType};
use delta_kernel::table_features::{ColumnMappingMode, TableFeature};
use delta_kernel::transaction::create_table::create_table;
use delta_kernel::transaction::data_layout::DataLayout;
use delta_kernel::transaction::{CommitResult, CreateTable, RetryableTransaction, Transaction, UpdateTableOperation};
use delta_kernel::{FileMeta, KernelError, KernelResult, SnapshotRef};
use delta_kernel_default_engine::parquet::DataFileMetadata;
use delta_kernel_default_engine::{build_add_file_metadata, stats};
use tokio::runtime::Handle;

use super::folder::Folder;
use super::store_export::DeltaMode;
use super::{Destination, Error, Export, Ticket, compute};
use crate::format::Blob;
use crate::format::parquet::ParquetFile;
use crate::store::delta::{self, COLUMN_KEY, Log, ROOT};
use crate::store::manifest::Stored;
use crate::store::{self, DELTA_LOG, OpenFile};
use crate::table::present::{self, Presenter};
use crate::table::{self, hive, incoming};

const WRITER: &str = concat!("parqway ", env!("CARGO_PKG_VERSION"));
/// As many as Spark keeps statistics for.
const INDEXED_COLUMNS: usize = 32;
const FILE_BYTES: u64 = 256 << 20;
/// How often an append is committed again after another writer has taken its version.
const TRIES: usize = 10;

struct Commit {
    log: Log,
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
        let (commit, presenters) =
            compute(move || Commit::plan(log, mode, partitions, &mut presenters).map(|commit| (commit, presenters)))
                .await??;
        folder.encoder.presenters = presenters;
        folder.partition_by(&commit.partitions)?;
        folder.fill(scan).await?;
        let files = folder.finish().await?;

        let (commit, added) = compute(move || commit.describe(files).map(|added| (commit, added))).await??;
        ticket.pass_gate().await?;
        let version = compute(move || commit.finish(&added)).await??;
        let (place, (rows, bytes)) =
            (self.place.join(&format!("{DELTA_LOG}/{version:020}.json"))?, ticket.progress.counts());
        Ok(Stored::summary(&place, &place.read().await?.unwrap_or_default(), rows, bytes))
    }
}

/// Every column may hold NULL, as Spark has it.
fn field(presenter: &Presenter) -> Result<StructField, table::Error> {
    let mut is_known = true;
    let plain = incoming::plain(&presenter.field, &mut |leaf| match *leaf.data_type() {
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            leaf.with_data_type(DataType::Decimal128(precision, scale))
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::FixedSizeBinary(_) => {
            is_known = false;
            leaf
        }
        _ => leaf,
    });
    let ty = schema::DataType::try_from_arrow(plain.data_type()).ok().filter(|_| is_known).ok_or_else(|| {
        table::Error::option(
            format!("Delta has no type for column `{}`", plain.name()),
            "Leave out uuid=typed, time=typed and timestamps=nanos.",
        )
    })?;
    let recorded = presenter.recorded().filter(|_| presenter.column.timestamp_scale() == Some(7));
    Ok(StructField::nullable(plain.name(), ty)
        .with_metadata(recorded.map(|declared| (COLUMN_KEY, serde_json::json!(declared).to_string()))))
}

/// Whether a file of the one type is one of the other, wherever it has NULL.
fn suits(given: &schema::DataType, own: &schema::DataType) -> bool {
    use schema::DataType::*;
    match (given, own) {
        (Struct(given), Struct(own)) => {
            own.fields().all(|own| own.nullable)
                && given
                    .fields()
                    .all(|given| own.field(&given.name).is_some_and(|own| suits(&given.data_type, &own.data_type)))
        }
        (Array(given), Array(own)) => {
            own.contains_null >= given.contains_null && suits(&given.element_type, &own.element_type)
        }
        (Map(given), Map(own)) => {
            own.value_contains_null
                && suits(&given.key_type, &own.key_type)
                && suits(&given.value_type, &own.value_type)
        }
        _ => given == own,
    }
}

impl Commit {
    /// Refuses what the commit would, before any file is written. An append's presenters get the table's names.
    fn plan(log: Log, mode: DeltaMode, given: Vec<String>, presenters: &mut [Presenter]) -> Result<Self, Error> {
        let fields = presenters.iter().map(field).collect::<Result<Vec<_>, _>>()?;
        let snapshot = (mode == DeltaMode::Append).then(|| log.snapshot(None)).transpose()?;
        let schema = match &snapshot {
            Some(snapshot) => snapshot.schema(),
            None => Arc::new(StructType::try_new(fields.clone()).map_err(|error| log.explain(error))?),
        };
        let names = || schema.fields().map(|field| field.name.as_str()).collect::<Vec<_>>();
        let own = |name: &String| {
            Ok::<_, table::Error>(
                schema.fields().nth(table::name::find(names().into_iter(), name)?).expect("it was found"),
            )
        };
        let mut partitions =
            given.iter().map(|name| Ok(own(name)?.name.clone())).collect::<Result<Vec<_>, table::Error>>()?;
        if let Some(snapshot) = &snapshot {
            let known = snapshot.table_configuration().logical_partition_columns();
            if !partitions.is_empty() && partitions != known {
                return Err(table::Error::option(
                    format!("the table is partitioned by [{}]", known.join(", ")),
                    "Leave out `partition_by`.",
                )
                .into());
            }
            partitions = known.to_vec();
            for (presenter, field) in presenters.iter_mut().zip(&fields) {
                let extra = |_| {
                    table::Error::mismatch(
                        &field.name,
                        format!("the table has no column `{}`", field.name),
                        "Leave it out with `columns`.",
                    )
                };
                let target = own(&field.name).map_err(extra)?;
                let column = delta::column(target).map_err(|error| log.explain(error))?;
                let has_more_digits = field.metadata.contains_key(COLUMN_KEY) && column.timestamp_scale() != Some(7);
                if has_more_digits || !suits(&field.data_type, &target.data_type) {
                    let detail = format!(
                        "column `{}` is {}, and the table's is {}",
                        column.name,
                        presenter.column.type_name(),
                        target.data_type
                    );
                    return Err(table::Error::mismatch(&column.name, detail, "Export a query that casts it.").into());
                }
                presenter.column.nullable &= column.nullable;
                presenter.field = Arc::new(Field::clone(&presenter.field).with_name(column.name));
            }
            if let Some(field) = schema.fields().find(|field| {
                !field.nullable && presenters.iter().all(|presenter| *presenter.field.name() != field.name)
            }) {
                return Err(table::Error::mismatch(
                    &field.name,
                    format!("the table needs a column `{}`", field.name),
                    "Export it too.",
                )
                .into());
            }
        }
        for name in &partitions {
            if [schema::DataType::TIMESTAMP, schema::DataType::TIMESTAMP_NTZ, schema::DataType::BINARY]
                .contains(&own(name)?.data_type)
            {
                return Err(table::Error::option(
                    format!("`{name}` is a timestamp or binary, which a partition would not keep exactly"),
                    "Partition by a date.",
                )
                .into());
            }
        }
        if snapshot.is_none()
            && let Some(name) = names().into_iter().find(|name| name.contains(present::is_unsafe))
        {
            return Err(table::Error::option(
                format!("Delta does not take the column name `{name}`"),
                "Add column_names=safe.",
            )
            .into());
        } else if partitions.len() == fields.len() && snapshot.is_none() {
            return Err(
                table::Error::option("`partition_by` leaves no column for the files", "Partition by fewer.").into()
            );
        }
        let this = Self { log, schema: schema.clone(), partitions, snapshot };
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
        create_table(ROOT, self.schema.clone(), WRITER, true)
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
        let builder = snapshot.clone().update_table(UpdateTableOperation::Write, WRITER, true);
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
            Ok(CommitResult::Conflicted(_)) => Ok(None),
            Ok(CommitResult::Retryable(RetryableTransaction { error, .. })) | Err(error) => {
                Err(store::Error::Failed(self.log.explain(error).to_string()))
            }
        }
    }
}

/// A file's rows, and the bounds and NULL counts of those first columns whose row groups all have them.
fn statistics(file: &ParquetFile, rows: u64, schema: &StructType) -> KernelResult<StructArray> {
    let count = |count: u64| Arc::new(Int64Array::from(vec![count as i64])) as ArrayRef;
    let (mut extremes, mut nulls) = (Vec::new(), Vec::new());
    for (position, column) in file.columns.iter().enumerate().take(INDEXED_COLUMNS) {
        let Some(bounds) = file.bounds(position).filter(|bounds| bounds.nulls.null_count() == 0) else { continue };
        nulls.push((column.field.name().as_str(), count(bounds.nulls.values().iter().sum())));
        let both = arrow::compute::concat(&[&bounds.least, &bounds.greatest])?;
        let ty = match *both.data_type() {
            DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
                DataType::Decimal128(precision, scale)
            }
            DataType::Utf8View => DataType::Utf8,
            ref other => other.clone(),
        };
        // JSON has no infinity, and some readers take its numbers as floats.
        if both.null_count() == 0 && !ty.is_floating() && !matches!(ty, DataType::Decimal128(16.., _)) {
            extremes.push((column.field.name().as_str(), arrow::compute::cast(&both, &ty)?));
        }
    }
    let mut fields = vec![("numRecords", count(rows))];
    if !extremes.is_empty() {
        let names: Vec<_> = extremes.iter().map(|(name, _)| ColumnName::new([*name])).collect();
        let own = stats::collect_stats(&RecordBatch::try_from_iter(extremes)?, &names, schema)?;
        fields.extend(
            ["minValues", "maxValues"].into_iter().filter_map(|name| Some((name, own.column_by_name(name)?.clone()))),
        );
    }
    if !nulls.is_empty() {
        fields.push(("nullCount", Arc::new(StructArray::try_from(nulls)?)));
    }
    Ok(StructArray::try_from(fields)?)
}
