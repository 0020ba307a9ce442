//! What a footer tells of its columns without their pages: where they lie, and what they may hold.

use std::ops::Range;

use arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use arrow::compute::nullif;
use arrow::datatypes::{DataType, TimeUnit};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::Type as Physical;
use parquet::file::metadata::ColumnChunkMetaData;

use super::{ParquetFile, footer, pages, sparse};
use crate::format::contained;
use crate::table::buffer::{BATCH_BYTES, BATCH_ROWS};

/// For each row group. NULL is not known.
pub struct Bounds {
    pub least: ArrayRef,
    pub greatest: ArrayRef,
    pub nulls: UInt64Array,
}

impl ParquetFile {
    fn leaves<'a>(&'a self, columns: &'a [usize]) -> impl Iterator<Item = usize> + 'a {
        let schema = self.metadata.file_metadata().schema_descr();
        (0..schema.num_columns()).filter(|leaf| columns.contains(&schema.get_column_root_idx(*leaf)))
    }

    /// The bytes that these columns of a row group are read from.
    pub fn ranges(&self, row_group: usize, columns: &[usize]) -> Vec<Range<u64>> {
        let range = |leaf| {
            let chunk = self.metadata.row_group(row_group).column(leaf);
            let start = pages::start_of(chunk);
            start..start.saturating_add(chunk.compressed_size() as u64)
        };
        let checked =
            self.block(row_group, columns).map(|block| block.start..block.offset.saturating_add(block.length));
        self.leaves(columns).map(range).chain(checked).collect()
    }

    /// How many rows make a batch, if they are all alike.
    pub fn likely_batch_rows(&self, row_group: usize, columns: &[usize]) -> usize {
        let group = self.metadata.row_group(row_group);
        let bytes = |chunk: &ColumnChunkMetaData| chunk.uncompressed_size() as f64 + 16.0 * chunk.num_values() as f64;
        let all: f64 = self.leaves(columns).map(|leaf| bytes(group.column(leaf))).sum();
        ((4.0 * BATCH_BYTES as f64 * group.num_rows() as f64 / (1.0 + all)) as usize).clamp(1, BATCH_ROWS)
    }

    /// Whether a [`Pass`](super::Pass) over these columns can keep only some rows.
    pub fn can_cut(&self, row_group: usize, columns: &[usize]) -> bool {
        let group = self.metadata.row_group(row_group);
        self.block(row_group, columns).is_none() && self.leaves(columns).all(|leaf| sparse::suits(group.column(leaf)))
    }

    /// Whether it has the same schema and keys.
    pub fn is_like(&self, other: &Self) -> bool {
        let (own, other) = (self.metadata.file_metadata(), other.metadata.file_metadata());
        own.schema() == other.schema() && own.key_value_metadata() == other.key_value_metadata()
    }

    pub fn has_remainders(&self, column: usize) -> bool {
        self.blocks.iter().any(|block| block.planes.iter().any(|plane| plane.column == column))
    }

    /// Whether a column is of timestamps that are whole microseconds, as Spark's INT96 are.
    pub fn has_whole_micros(&self, column: usize) -> bool {
        let is_sparks =
            || footer::value(self.metadata.file_metadata(), "org.apache.spark.sql.parquet.row.metadata").is_some();
        matches!(self.columns[column].field.data_type(), DataType::Timestamp(unit, _) if *unit != TimeUnit::Nanosecond || is_sparks())
            && !self.has_remainders(column)
    }

    /// Of a column that is not nested. A timestamp's bounds leave out its remainder.
    pub fn bounds(&self, column: usize) -> Option<Bounds> {
        let (file, field) = (self.metadata.file_metadata(), &self.columns[column].field);
        let leaf = self.leaves(&[column]).next().filter(|_| !field.data_type().is_nested())?;
        let is_doubtful = |chunk: &ColumnChunkMetaData| {
            chunk.statistics().is_none_or(|statistics| match chunk.column_type() {
                Physical::INT96 => true,
                // Bounds leave NaN out, and it sorts beyond them.
                _ if field.data_type().is_floating() => statistics.nan_count_opt() != Some(0),
                // Old writers compared signed bytes.
                _ => statistics.is_min_max_deprecated() && !statistics.is_min_max_backwards_compatible(),
            })
        };
        let groups = self.metadata.row_groups();
        let doubtful: BooleanArray = groups.iter().map(|group| Some(is_doubtful(group.column(leaf)))).collect();
        let read = || {
            let converter = StatisticsConverter::from_column_index(leaf, field, file.schema_descr())?;
            Ok(Bounds {
                least: nullif(&converter.row_group_mins(groups)?, &doubtful)?,
                greatest: nullif(&converter.row_group_maxes(groups)?, &doubtful)?,
                nulls: converter.with_missing_null_counts_as_zero(false).row_group_null_counts(groups)?,
            })
        };
        contained(read).ok()
    }
}
