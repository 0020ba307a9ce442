//! A Delta table as a table of a lake. The kernel says which files and rows it has, and our readers read them.

use std::sync::Arc;

use delta_kernel::scan::state::{DvInfo, ScanFile};
use delta_kernel::schema::{DataType, SchemaRef, StructField, StructType};
use delta_kernel::table_features::ColumnMappingMode;
use object_store::ObjectMeta;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use tokio::runtime::Handle;

use super::outlines::Outlines;
use super::table::{DataFile, Definition, LakeColumn, LakeTable};
use crate::engine::Error;
use crate::format::Format;
use crate::store::Place;
use crate::store::delta::{self, Log};
use crate::table::incoming::FileColumn;
use crate::table::{self, Kind, name};

/// How the table's columns are found in its files.
pub struct Mapping {
    log: Log,
    schema: SchemaRef,
    mode: ColumnMappingMode,
}

/// Blocks.
pub fn table(
    name: String,
    place: Place,
    version: Option<u64>,
    mut definition: Definition,
    outlines: Arc<Outlines>,
) -> Result<LakeTable, Error> {
    let log = Log::new(place, Handle::current());
    let snapshot = log.snapshot(version)?;
    let (schema, configuration) = (snapshot.schema(), snapshot.table_configuration());
    let (mode, partitions) = (configuration.column_mapping_mode(), configuration.logical_partition_columns());
    let list = || {
        let scan = snapshot.clone().scan_builder().without_row_transforms().build()?;
        let mut batches = scan.scan_metadata(&log)?;
        batches.try_fold(Vec::new(), |files, batch| batch?.visit_scan_files(files, Vec::push))
    };
    let mut listed: Vec<ScanFile> = list().map_err(|error| log.explain(error))?;
    listed.sort_by(|left, right| (left.modification_time, &left.path).cmp(&(right.modification_time, &right.path)));

    let column = |field: &StructField| {
        let mut column = LakeColumn::new(
            delta::column(field).map_err(|error| log.explain(error))?,
            partitions.contains(&field.name),
        );
        column.is_plain = column.can_be_plain() && column.column.timestamp_scale().is_none();
        Ok(column)
    };
    let columns = schema.fields().map(column).collect::<Result<Vec<_>, Error>>()?;
    let rows = listed.iter().map(|file| {
        Some(file.stats.as_ref()?.num_records.saturating_sub(file.dv_info.cardinality().ok()?.unwrap_or(0)))
    });
    let rows = rows.reduce(|sum, rows| sum?.checked_add(rows?)).unwrap_or(Some(0));
    let file = |mut file: ScanFile| {
        let constant = |(field, LakeColumn { column, .. }): (&StructField, &LakeColumn)| {
            let value = file.partition_values.remove(field.physical_name(mode)).filter(|value| !value.is_empty());
            (column.name.clone(), if column.ty.kind() == Kind::Bytes { value.map(hex::encode) } else { value })
        };
        let constants = schema.fields().zip(&columns).filter(|(_, column)| column.is_constant).map(constant).collect();
        let last_modified = chrono::DateTime::from_timestamp_millis(file.modification_time).unwrap_or_default();
        let meta = ObjectMeta {
            location: log.locate(&file.path)?,
            last_modified,
            size: file.size as u64,
            e_tag: None,
            version: None,
        };
        Ok(DataFile { meta, constants, deleted: Some(file.dv_info).filter(DvInfo::has_vector) })
    };
    let files = listed.into_iter().map(file).collect::<Result<_, Error>>()?;

    definition.read.input_format = Some(Format::Parquet);
    let table = LakeTable {
        columns,
        rows,
        delta: Some(Mapping { log, schema, mode }),
        ..LakeTable::new(name, files, definition, outlines)
    };
    if table.definition.declared.is_some() {
        return Err(
            table.refuse(table::Error::option("a Delta table's log declares its columns", "Leave `columns` out."))
        );
    }
    table.finish()
}

impl Mapping {
    /// Where a file has a column, and what it is there under the table's own names.
    pub fn find(&self, column: &str, own: &[FileColumn]) -> Option<(usize, FileColumn)> {
        let field = self.schema.field(column)?;
        self.position(field, own).map(|position| (position, self.renamed(&own[position], &field.data_type)))
    }

    fn position(&self, field: &StructField, own: &[FileColumn]) -> Option<usize> {
        let id = |column: &FileColumn| column.field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse::<i64>().ok();
        match self.mode == ColumnMappingMode::Id && own.iter().any(|column| id(column).is_some()) {
            true => own.iter().position(|column| id(column) == field.column_mapping_id()),
            false => {
                name::position(own.iter().map(|column| column.field.name().as_str()), field.physical_name(self.mode))
            }
        }
    }

    fn renamed(&self, column: &FileColumn, ty: &DataType) -> FileColumn {
        let mut column = column.clone();
        match (&mut column.nested, ty) {
            (Some((_, own)), DataType::Struct(fields)) => *own = self.renamed_fields(own, fields),
            (Some((_, own)), DataType::Array(list)) => own[0] = self.renamed(&own[0], &list.element_type),
            (Some((_, own)), DataType::Map(map)) => {
                own.iter_mut().zip([&map.key_type, &map.value_type]).for_each(|(own, ty)| *own = self.renamed(own, ty));
            }
            _ => {}
        }
        column
    }

    /// A field that was dropped gets a name that no other can have, since a new one may have its old one.
    fn renamed_fields(&self, own: &[FileColumn], fields: &StructType) -> Vec<FileColumn> {
        let rename = |(position, column): (usize, &FileColumn)| {
            let field = fields.fields().find(|field| self.position(field, own) == Some(position));
            let (name, inner) =
                field.map_or(("\0", column.clone()), |field| (&field.name, self.renamed(column, &field.data_type)));
            FileColumn { field: Arc::new((*inner.field).clone().with_name(name)), ..inner }
        };
        own.iter().enumerate().map(rename).collect()
    }
}

impl LakeTable {
    /// The positions of a file's deleted rows, in order. Blocks.
    pub fn deleted_rows(&self, file: usize) -> Result<Vec<u64>, Error> {
        let (Some(Mapping { log, .. }), Some(vector)) = (&self.delta, &self.files[file].deleted) else {
            return Ok(Vec::new());
        };
        Ok(vector.get_row_indexes(log, &Log::root()).map_err(|error| log.explain(error))?.unwrap_or_default())
    }
}
