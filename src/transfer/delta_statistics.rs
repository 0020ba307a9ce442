//! What a Delta log says about one file, so that readers can skip it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch, StructArray};
use arrow::datatypes::DataType;
use delta_kernel::KernelResult;
use delta_kernel::expressions::ColumnName;
use delta_kernel::schema::StructType;
use delta_kernel_default_engine::stats;

use crate::format::parquet::ParquetFile;
use crate::table::incoming;

/// As many as Spark keeps statistics for.
const INDEXED_COLUMNS: usize = 32;

/// A file's rows, and the bounds and NULL counts of those first columns whose row groups all have them.
pub fn statistics(file: &ParquetFile, rows: u64, schema: &StructType) -> KernelResult<StructArray> {
    let count = |count: u64| Arc::new(Int64Array::from(vec![count as i64])) as ArrayRef;
    let (mut extremes, mut nulls) = (Vec::new(), Vec::new());
    for (position, column) in file.columns.iter().enumerate().take(INDEXED_COLUMNS) {
        let Some(bounds) = file.bounds(position).filter(|bounds| bounds.nulls.null_count() == 0) else { continue };
        nulls.push((column.field.name().as_str(), count(bounds.nulls.values().iter().sum())));
        let both = arrow::compute::concat(&[&bounds.least, &bounds.greatest])?;
        let ty =
            if *both.data_type() == DataType::Utf8View { DataType::Utf8 } else { incoming::widened(both.data_type()) };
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
