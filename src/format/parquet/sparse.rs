//! Cuts a column's pages down to some of their rows, so that the library decodes only those. Its own
//! row selection decodes every value between scattered rows, which is most of the work of a filtered scan.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::pages::{Meter, Pages};

pub struct Sparse {
    pub pages: Pages,
    pub meter: Meter,
    pub column: ColumnDescPtr,
    /// For each of the rows that are still to come.
    pub keep: BooleanBuffer,
}

/// Whether a chunk's values can be found by their position.
#[cfg(feature = "lake")]
#[expect(deprecated, reason = "writers list the old encoding for levels that they do not have")]
pub fn suits(chunk: &parquet::file::metadata::ColumnChunkMetaData) -> bool {
    use Encoding::*;
    let column = chunk.column_descr();
    column.path().parts().len() == 1
        && column.max_rep_level() == 0
        && chunk
            .encodings()
            .all(|encoding| matches!(encoding, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY | RLE | BIT_PACKED))
        && (column.max_def_level() == 0 || chunk.encodings().any(|encoding| encoding == RLE))
}

/// Parquet's mix of repeated and bit-packed runs.
struct Runs<'a> {
    rest: &'a [u8],
    width: usize,
    /// The positions of the current run's values.
    start: usize,
    end: usize,
    repeated: Option<u32>,
    /// From the current run's first byte to the page's end.
    packed: &'a [u8],
}

impl<'a> Runs<'a> {
    fn new(rest: &'a [u8], width: u8) -> Option<Self> {
        (width <= 32).then_some(Self { rest, width: width.into(), start: 0, end: 0, repeated: None, packed: &[] })
    }

    fn advance(&mut self) -> Option<()> {
        let length = 1 + self.rest.iter().take(5).position(|byte| *byte < 0x80)?;
        let header =
            self.rest.split_off(..length)?.iter().rfold(0, |header, byte| header << 7 | usize::from(byte & 0x7f));
        let count = header >> 1;
        (self.start, self.packed) = (self.end, self.rest);
        if header & 1 == 1 {
            (self.end, self.repeated) = (self.end + 8 * count, None);
            // The last run may lack its padding.
            self.rest = self.rest.get(count * self.width..).unwrap_or_default();
        } else {
            let value = self
                .rest
                .split_off(..self.width.div_ceil(8))?
                .iter()
                .rfold(0, |value, byte| value << 8 | u32::from(*byte));
            (self.end, self.repeated) = (self.end + count, Some(value));
        }
        Some(())
    }

    /// Positions only rise.
    #[inline]
    fn get(&mut self, position: usize) -> Option<u32> {
        while position >= self.end {
            self.advance()?;
        }
        self.repeated.or_else(|| {
            let bit = (position - self.start) * self.width;
            let bytes = self.packed.get(bit / 8..)?;
            let word = match bytes.first_chunk() {
                Some(word) => u64::from_le_bytes(*word),
                None => bytes
                    .get(..(bit % 8 + self.width).div_ceil(8))?
                    .iter()
                    .rfold(0, |word, byte| word << 8 | u64::from(*byte)),
            };
            Some((word >> (bit % 8) & ((1 << self.width) - 1)) as u32)
        })
    }

    /// The first values, which are of one bit.
    fn bits(mut self, count: usize) -> Option<BooleanBuffer> {
        let mut bits = BooleanBufferBuilder::new(count);
        while self.end < count {
            self.advance()?;
            let length = self.end.min(count) - self.start;
            match self.repeated {
                Some(value) => bits.append_n(length, value == 1),
                None => bits.append_packed_range(0..length, self.packed.get(..length.div_ceil(8))?),
            }
        }
        Some(bits.finish())
    }
}

/// Begins one bit-packed run.
fn begin_run(count: usize, out: &mut Vec<u8>) {
    let mut header = count.div_ceil(8) << 1 | 1;
    while header >= 0x80 {
        out.push(header as u8 | 0x80);
        header >>= 7;
    }
    out.push(header as u8);
}

/// Splits off bytes that follow their own length.
fn prefixed<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(*bytes.split_off(..4)?.first_chunk()?);
    bytes.split_off(..length as usize)
}

/// Where the kept rows' values are among a page's, and whether each of those rows has one.
fn positions(keep: &BooleanBuffer, present: Option<BooleanBuffer>) -> (Vec<usize>, BooleanBuffer) {
    let rows = keep.count_set_bits();
    let mut positions = Vec::with_capacity(rows);
    let Some(present) = present.filter(|present| present.count_set_bits() < present.len()) else {
        positions.extend(keep.set_indices());
        return (positions, BooleanBuffer::new_set(rows));
    };
    let (mut valid, mut before) = (BooleanBufferBuilder::new(rows), 0);
    for (mut kept, present) in keep.bit_chunks().iter_padded().zip(present.bit_chunks().iter_padded()) {
        while kept != 0 {
            let bit = kept.isolate_lowest_one();
            valid.append(present & bit != 0);
            if present & bit != 0 {
                positions.push(before + (present & (bit - 1)).count_ones() as usize);
            }
            kept ^= bit;
        }
        before += present.count_ones() as usize;
    }
    (positions, valid.finish())
}

/// Appends the values at these positions, and returns the encoding that they then have.
fn gather(
    column: &ColumnDescriptor,
    encoding: Encoding,
    mut values: &[u8],
    positions: &[usize],
    out: &mut Vec<u8>,
) -> Option<Encoding> {
    let width = match (encoding, column.physical_type()) {
        _ if positions.is_empty() => return Some(Encoding::PLAIN),
        (Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY, _) => {
            let mut runs = Runs::new(values.get(1..)?, values[0])?;
            out.push(32);
            begin_run(positions.len(), out);
            let start = out.len();
            out.resize(start + 4 * positions.len().next_multiple_of(8), 0);
            for (index, position) in out[start..].as_chunks_mut().0.iter_mut().zip(positions) {
                *index = runs.get(*position)?.to_le_bytes();
            }
            return Some(Encoding::RLE_DICTIONARY);
        }
        (Encoding::PLAIN | Encoding::RLE, Physical::BOOLEAN) => {
            let mut runs = if encoding == Encoding::RLE {
                Runs::new(prefixed(&mut values)?, 1)?
            } else {
                Runs { end: usize::MAX, packed: values, ..Runs::new(&[], 1)? }
            };
            out.extend_from_slice(
                positions
                    .iter()
                    .map(|position| Some(runs.get(*position)? == 1))
                    .collect::<Option<BooleanBuffer>>()?
                    .values(),
            );
            return Some(Encoding::PLAIN);
        }
        (Encoding::PLAIN, Physical::BYTE_ARRAY) => {
            let mut next = 0;
            for position in positions {
                (next..*position).try_for_each(|_| prefixed(&mut values).map(drop))?;
                let whole = values;
                out.extend_from_slice(&whole[..4 + prefixed(&mut values)?.len()]);
                next = position + 1;
            }
            return Some(encoding);
        }
        (Encoding::PLAIN, Physical::INT32 | Physical::FLOAT) => 4,
        (Encoding::PLAIN, Physical::INT64 | Physical::DOUBLE) => 8,
        (Encoding::PLAIN, Physical::INT96) => 12,
        (Encoding::PLAIN, Physical::FIXED_LEN_BYTE_ARRAY) => column.type_length().try_into().ok()?,
        _ => return None,
    };
    for position in positions {
        out.extend_from_slice(values.get(position * width..(position + 1) * width)?);
    }
    Some(encoding)
}

/// A page of only the kept rows.
fn cut(column: &ColumnDescriptor, page: &Page, keep: &BooleanBuffer) -> Option<Page> {
    let mut values = &page.buffer()[..];
    let levels = match *page {
        Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
            values.split_off(..rep_levels_byte_len as usize)?;
            values.split_off(..def_levels_byte_len as usize)?
        }
        _ if column.max_def_level() == 0 => &[],
        Page::DataPage { def_level_encoding: Encoding::RLE, .. } => prefixed(&mut values)?,
        _ => return None,
    };
    let present = if column.max_def_level() == 0 { None } else { Some(Runs::new(levels, 1)?.bits(keep.len())?) };
    let (positions, valid) = positions(keep, present);
    let mut out = Vec::with_capacity(64 + 5 * valid.len());
    if column.max_def_level() > 0 {
        begin_run(valid.len(), &mut out);
        out.extend_from_slice(&valid.values()[..valid.len().div_ceil(8)]);
    }
    let def_levels_byte_len = out.len() as u32;
    Some(Page::DataPageV2 {
        encoding: gather(column, page.encoding(), values, &positions, &mut out)?,
        buf: out.into(),
        num_values: valid.len() as u32,
        num_nulls: (valid.len() - positions.len()) as u32,
        num_rows: valid.len() as u32,
        def_levels_byte_len,
        rep_levels_byte_len: 0,
        is_compressed: false,
        statistics: None,
    })
}

impl PageReader for Sparse {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let name = self.column.name();
        let damaged = || ParquetError::General(format!("a page of column `{name}` contradicts its header"));
        while let Some(next) = self.pages.peek_next_page()? {
            let rows = next.num_levels.unwrap_or(0);
            if next.is_dict {
                return self.pages.get_next_page();
            }
            let left = self.keep.len().checked_sub(rows).ok_or_else(damaged)?;
            let keep = self.keep.slice(0, rows);
            self.keep = self.keep.slice(rows, left);
            if keep.count_set_bits() == 0 {
                self.pages.skip_next_page()?;
                continue;
            }
            // The whole page is not held, so a batch may go through any number of them.
            self.meter.reset();
            return self
                .pages
                .get_next_page()?
                .and_then(|page| cut(&self.column, &page, &keep))
                .map(Some)
                .ok_or_else(damaged);
        }
        Ok(None)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        Err(ParquetError::General("a cut column is only read straight through".to_owned()))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        Ok(true)
    }
}

impl Iterator for Sparse {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

#[cfg(all(test, feature = "lake"))]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};
    use arrow::compute::{cast, concat, filter};
    use parquet::arrow::ArrowWriter;
    use parquet::file::properties::{WriterProperties, WriterVersion};
    use proptest::prelude::*;

    use super::*;
    use crate::format::parquet::{ParquetFile, Pass};

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn cut_pages_hold_what_filtering_whole_ones_would(
            runs in prop::collection::vec((prop::option::weighted(0.8, 0..3000_i64), prop_oneof![Just(1_usize), 1..30_usize]), 1..200),
            ty in prop::sample::select(&["Boolean", "Int32", "Int64", "Float64", "Utf8", "Decimal128(30, 2)"]),
            (dictionary_bytes, page_rows, is_v2, has_nulls) in (prop::option::of(20..5000_usize), 8..700_usize, any::<bool>(), any::<bool>()),
            (seed, share) in (any::<u64>(), 0.0..0.6),
        ) {
            let values = runs.iter().flat_map(|(value, count)| std::iter::repeat_n(value.or((!has_nulls).then_some(0)), *count));
            let array = cast(&values.collect::<Int64Array>(), &ty.parse().unwrap()).unwrap();
            let batch = RecordBatch::try_from_iter([("c", array)]).unwrap();
            let mut properties = WriterProperties::builder()
                .set_dictionary_enabled(dictionary_bytes.is_some())
                .set_dictionary_page_size_limit(dictionary_bytes.unwrap_or(1))
                .set_write_batch_size(page_rows)
                .set_data_page_row_count_limit(page_rows)
                .set_writer_version(if is_v2 { WriterVersion::PARQUET_2_0 } else { WriterVersion::PARQUET_1_0 });
            if ty != "Boolean" {
                properties = properties.set_encoding(Encoding::PLAIN);
            }
            let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
            writer.write(&batch).unwrap();
            let blob = writer.into_inner().unwrap().into();
            let (file, mut random) = (ParquetFile::open(&blob).unwrap(), fastrand::Rng::with_seed(seed));
            let keep = BooleanBuffer::collect_bool(batch.num_rows(), |row| row == 0 || random.f64() < share);
            let read = |keep: Option<BooleanBuffer>| -> ArrayRef {
                let pass = Pass { row_group: 0, batch_rows: 100, keep, is_parallel: false };
                let arrays: Vec<_> = file.batches(&blob, 1 << 20, vec![pass], &[0]).map(|batch| Arc::clone(&batch.unwrap().arrays[0])).collect();
                concat(&arrays.iter().map(|array| &**array).collect::<Vec<_>>()).unwrap()
            };
            prop_assert!(file.can_cut(0, &[0]));
            prop_assert_eq!(&read(Some(keep.clone())), &filter(&read(None), &BooleanArray::from(keep)).unwrap());
        }
    }
}
