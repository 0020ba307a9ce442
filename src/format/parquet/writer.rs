//! Encodes batches as Parquet, columns in parallel, one row group in memory at a time.

use std::io;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Schema, SchemaRef};
use bytes::Bytes;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, Encoding, PageType, Type as Physical};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{DEFAULT_DATA_PAGE_ROW_COUNT_LIMIT, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;

use super::blocks::Block;
use super::{footer, smallest, variety};
use crate::format::output::Output;
use crate::format::remainders::{self, Gathered};
use crate::format::{Error, FileOptions, Writer};
use crate::table::present::{Presented, Presenter};
use crate::table::{self, Batch, name};

/// A row group ends when it holds this much memory, which is what keeps an export's memory flat.
pub const GROUP_BYTES: usize = 16 << 20;
/// A larger dictionary saves little, and no longer fits in a processor's cache.
const DICTIONARY_BYTES: usize = 2 << 20;
/// Parquet numbers row groups in 16 bits.
const MAX_GROUPS: usize = i16::MAX as usize;
/// Fewer rows than this are not worth another thread.
const PARALLEL_ROWS: usize = 256;

pub struct ParquetWriter {
    file: SerializedFileWriter<Output>,
    schema: SchemaRef,
    options: FileOptions,
    codec: Compression,
    columns: Vec<ColumnState>,
    /// For each column, one for each of its leaves, while a row group is open.
    encoders: Vec<Vec<ArrowColumnWriter>>,
    /// The memory at which a row group ends.
    group_bytes: usize,
    group_rows: usize,
    rows: u64,
    blocks: Vec<Block>,
}

struct ColumnState {
    presenter: Presenter,
    bloom: bool,
    /// Its first rows were too varied for a dictionary, or it has outgrown one.
    too_varied: bool,
    /// For its pages that have no dictionary, if not plain.
    encoding: Option<Encoding>,
    /// Of the open row group.
    remainders: Gathered,
}

impl ParquetWriter {
    pub fn new(presenters: Vec<Presenter>, options: FileOptions) -> Result<Self, Error> {
        let schema =
            Arc::new(Schema::new(presenters.iter().map(|presenter| presenter.field.clone()).collect::<Vec<_>>()));
        let state = |presenter| ColumnState {
            presenter,
            bloom: false,
            too_varied: false,
            encoding: None,
            remainders: Gathered::default(),
        };
        let mut columns: Vec<_> = presenters.into_iter().map(state).collect();
        for wanted in options.bloom.as_ref().map_or(Ok(Vec::new()), |list| name::list("bloom", list))? {
            columns[name::find(schema.fields().iter().map(|field| field.name().as_str()), &wanted)?].bloom = true;
        }
        let root = ArrowSchemaConverter::new().schema_root("schema").convert(&schema)?.root_schema_ptr();
        Ok(Self {
            file: SerializedFileWriter::new(Output::default(), root, Arc::default())?,
            schema,
            codec: options.codec()?,
            options,
            columns,
            encoders: Vec::new(),
            group_bytes: GROUP_BYTES,
            group_rows: 0,
            rows: 0,
            blocks: Vec::new(),
        })
    }

    fn encode(&mut self, batch: &Batch) -> Result<(), Error> {
        if self.encoders.is_empty() {
            self.encoders = self.open_group()?;
        }
        let rows = self.rows;
        let work = self.columns.par_iter_mut().zip(&mut self.encoders).zip(&batch.arrays);
        let outcomes: Vec<_> = work
            .with_min_len(columns_per_task(batch.rows))
            .map(|((column, encoder), exact)| column.encode(encoder, exact, rows))
            .collect();
        self.group_rows += batch.rows;
        self.rows += batch.rows as u64;
        outcomes.into_iter().collect()
    }

    /// The open row group's size, by this measure of an encoder.
    fn held(&self, measure: fn(&ArrowColumnWriter) -> usize) -> usize {
        self.encoders
            .iter()
            .flatten()
            .map(measure)
            .chain(self.columns.iter().map(|column| column.remainders.bytes()))
            .sum()
    }

    fn dictionary_limit(&self) -> usize {
        (GROUP_BYTES / self.file.schema_descr().num_columns()).clamp(32 << 10, DICTIONARY_BYTES)
    }

    fn open_group(&self) -> Result<Vec<Vec<ArrowColumnWriter>>, Error> {
        let (index, schema) = (self.file.flushed_row_groups().len(), self.file.schema_descr());
        if index == MAX_GROUPS {
            return Err(table::Error::option(
                format!("the file would have more than {MAX_GROUPS} row groups"),
                "Raise row_group_rows.",
            )
            .into());
        }
        // Open pages are held raw, so a wide table's share the row group's memory.
        // A codec that looks back only 64 KiB gains nothing from a page that does not stay in the cache.
        let most = if matches!(self.codec, Compression::SNAPPY | Compression::LZ4_RAW | Compression::UNCOMPRESSED) {
            128 << 10
        } else {
            1 << 20
        };
        let share = (self.group_bytes / 4 / schema.num_columns()).clamp(8 << 10, most);
        let mut properties = WriterProperties::builder()
            .set_compression(self.codec)
            // A longer page gives the codec more to work with.
            .set_data_page_row_count_limit(if self.options.preset.is_some() {
                usize::MAX
            } else {
                DEFAULT_DATA_PAGE_ROW_COUNT_LIMIT
            })
            .set_data_page_size_limit(share)
            .set_dictionary_page_size_limit(self.dictionary_limit());
        for (position, leaf) in schema.columns().iter().enumerate() {
            let column = &self.columns[schema.get_column_root_idx(position)];
            let path = || leaf.path().clone();
            let delta = match leaf.physical_type() {
                Physical::INT32 | Physical::INT64 if self.options.delta => Some(Encoding::DELTA_BINARY_PACKED),
                Physical::BYTE_ARRAY if self.options.delta => Some(Encoding::DELTA_BYTE_ARRAY),
                _ => None,
            };
            if let Some(encoding) = delta.or(column.encoding) {
                properties = properties.set_column_encoding(path(), encoding);
            }
            if !self.options.dictionary.unwrap_or(!column.too_varied && delta != Some(Encoding::DELTA_BINARY_PACKED)) {
                properties = properties.set_column_dictionary_enabled(path(), false);
            }
            // fastparquet reads NULL for the plain pages of text that has a dictionary anywhere in
            // the file. So text keeps the dictionary that it began with, and the row group ends sooner.
            if leaf.physical_type() == Physical::BYTE_ARRAY {
                properties = properties.set_column_dictionary_page_size_limit(path(), i32::MAX as usize);
            }
            if column.bloom {
                let most_values = self.options.max_group_rows().min(1 << 20) as u64;
                properties = properties
                    .set_column_bloom_filter_fpp(path(), 0.01)
                    .set_column_bloom_filter_max_ndv(path(), most_values);
            }
        }
        // A file's properties are fixed, so each group's encoders come from a stand-in that has its own.
        let stand_in = SerializedFileWriter::new(
            io::sink(),
            self.file.schema_descr().root_schema_ptr(),
            Arc::new(properties.build()),
        )?;
        let mut encoders: Vec<_> = self.columns.iter().map(|_| Vec::new()).collect();
        let leaves =
            ArrowRowGroupWriterFactory::try_new(&stand_in, self.schema.clone())?.create_column_writers(index)?;
        leaves
            .into_iter()
            .enumerate()
            .for_each(|(position, leaf)| encoders[schema.get_column_root_idx(position)].push(leaf));
        Ok(encoders)
    }

    fn close_group(&mut self) -> Result<(), Error> {
        let rows = std::mem::take(&mut self.group_rows);
        let closing = std::mem::take(&mut self.encoders).into_par_iter().with_min_len(columns_per_task(rows));
        let close = |leaves: Vec<ArrowColumnWriter>| leaves.into_iter().map(ArrowColumnWriter::close).collect();
        let chunks = closing.map(close).collect::<Result<Vec<Vec<_>>, _>>()?;

        let remainders =
            remainders::encode(self.columns.iter_mut().map(|column| std::mem::take(&mut column.remainders)));
        let remainders = remainders.map_err(Error::write)?;
        let (row_group, start) = (self.file.flushed_row_groups().len(), self.file.bytes_written() as u64);
        if remainders.is_some() {
            self.file.flush()?;
            self.file.inner_mut().start_hash();
        }
        let mut group = self.file.next_row_group()?;
        for (column, leaves) in self.columns.iter_mut().zip(chunks) {
            column.too_varied |= matches!(&leaves[..], [only] if has_pages_without_dictionary(only));
            leaves.into_iter().try_for_each(|leaf| leaf.append_to_row_group(&mut group))?;
        }
        group.close()?;
        let Some((planes, block)) = remainders else { return Ok(()) };
        let offset = self.file.bytes_written() as u64;
        self.file.write_all(&block)?;
        self.file.flush()?;
        let xxh3 = format!("{:016x}", self.file.inner_mut().end_hash());
        self.blocks.push(Block { row_group, start, offset, length: block.len() as u64, xxh3, planes });
        Ok(())
    }
}

impl Writer for ParquetWriter {
    fn write(&mut self, batch: &Batch, room: usize) -> Result<Vec<Bytes>, Error> {
        self.group_bytes = room;
        let groups = self.file.flushed_row_groups().len();
        if self.rows == 0 && self.options.preset.is_some() {
            let each = self.columns.par_iter_mut().zip(&batch.arrays);
            each.for_each(|(column, exact)| {
                (column.too_varied, column.encoding) = smallest::choose(&column.presenter, exact, self.codec)
            });
        } else if self.rows == 0 && self.options.dictionary.is_none() {
            let limit = self.dictionary_limit();
            let each = self.columns.par_iter_mut().zip(&batch.arrays).with_min_len(columns_per_task(batch.rows));
            each.for_each(|(column, exact)| {
                // Text costs more to look up, and compresses better as it is.
                let limit = if column.presenter.column.ty.kind().width().is_some() {
                    limit
                } else {
                    limit.min(DICTIONARY_BYTES / 2)
                };
                column.too_varied = variety::dictionary_bytes(exact) > limit;
            });
        }
        let mut done = 0;
        while done < batch.rows {
            let rows = (batch.rows - done).min(self.options.max_group_rows() - self.group_rows);
            self.encode(&batch.slice(done, rows))?;
            done += rows;
            let held = self.held(ArrowColumnWriter::memory_size);
            if self.group_rows == self.options.max_group_rows() || held >= self.group_bytes {
                self.close_group()?;
            }
        }
        if self.file.flushed_row_groups().len() == groups { Ok(Vec::new()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<Vec<Bytes>, Error> {
        self.file.flush()?;
        Ok(self.file.inner_mut().take())
    }

    fn size(&self) -> usize {
        self.file.bytes_written() + self.held(ArrowColumnWriter::get_estimated_total_bytes)
    }

    fn finish(mut self: Box<Self>, notes: &[(&str, String)]) -> Result<Vec<Bytes>, Error> {
        if self.group_rows > 0 {
            self.close_group()?;
        }
        let presenters: Vec<_> = self.columns.iter().map(|column| &column.presenter).collect();
        footer::keys(&presenters, self.blocks).into_iter().for_each(|key| self.file.append_key_value_metadata(key));
        for (name, value) in notes {
            self.file.append_key_value_metadata(KeyValue::new(format!("parqway.{name}"), value.clone()));
        }
        Ok(self.file.into_inner()?.take())
    }
}

impl ColumnState {
    fn encode(&mut self, encoders: &mut [ArrowColumnWriter], exact: &ArrayRef, rows: u64) -> Result<(), Error> {
        let Presented { array, leaves } =
            self.presenter.present(exact).map_err(|misfit| misfit.locate(rows, self.presenter.field.name()))?;
        self.remainders.add(leaves);
        Ok(compute_leaves(&self.presenter.field, &array)?
            .iter()
            .zip(encoders)
            .try_for_each(|(leaf, encoder)| encoder.write(leaf))?)
    }
}

fn columns_per_task(rows: usize) -> usize {
    if rows < PARALLEL_ROWS { usize::MAX } else { 1 }
}

fn has_pages_without_dictionary(chunk: &ArrowColumnChunk) -> bool {
    let mut pages = chunk.close().metadata.page_encoding_stats().into_iter().flatten();
    pages.any(|page| page.page_type == PageType::DATA_PAGE && page.encoding != Encoding::RLE_DICTIONARY)
}
