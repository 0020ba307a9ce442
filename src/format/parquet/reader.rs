//! Reads anyone's Parquet file in bounded memory, columns in parallel.

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Fields;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::SchemaDescriptor;
use rayon::prelude::*;

use super::blocks::Block;
use super::pages::{Meter, Pages};
use super::sparse::Sparse;
use super::{footer, metadata, schema};
use crate::format::remainders::Pending;
use crate::format::{Batches, Blob, Error, Facts, Reader, Storage, contained, until_error};
use crate::table::Batch;
use crate::table::buffer::{BATCH_BYTES, BATCH_ROWS};
use crate::table::incoming::FileColumn;

/// What a file's footer says.
pub struct ParquetFile {
    pub facts: Facts,
    pub metadata: ParquetMetaData,
    pub columns: Vec<FileColumn>,
    unabridged: SchemaDescriptor,
    pub(super) blocks: Vec<Block>,
}

/// How one row group is read.
pub struct Pass {
    pub row_group: usize,
    pub batch_rows: usize,
    /// The rows that are wanted, if not all.
    pub keep: Option<BooleanBuffer>,
    /// Whether its columns are decoded on several threads.
    pub is_parallel: bool,
}

pub struct ParquetReader {
    file: ParquetFile,
    blob: Blob,
    page_limit: usize,
    /// For each row group.
    batch_rows: Vec<usize>,
    memory: usize,
}

impl ParquetReader {
    /// Checks the footer and every page's header. `page_limit` bounds the decoded pages that are held at once.
    pub fn open(blob: Blob, page_limit: usize) -> Result<Self, Error> {
        let mut this = Self { file: ParquetFile::open(&blob)?, blob, page_limit, batch_rows: Vec::new(), memory: 0 };
        let metadata = &this.file.metadata;
        let sizes: Vec<_> = contained(|| metadata.row_groups().iter().map(|group| this.measure(group)).collect())?;
        this.memory = sizes.iter().map(|(_, held)| *held).max().unwrap_or(0) + metadata.memory_size();
        this.batch_rows = sizes.into_iter().map(|(rows, _)| rows).collect();
        Ok(this)
    }

    /// How many rows make a batch where the row group is densest, and what its largest pages hold together.
    fn measure(&self, group: &RowGroupMetaData) -> Result<(usize, usize), Error> {
        let (meter, rows) = (Meter::new(self.page_limit), group.num_rows() as usize);
        let (mut row_bytes, mut held) = (1, 0);
        for chunk in group.columns() {
            let values = chunk.num_values() as usize;
            if values < rows || (values > rows && chunk.column_descr().max_rep_level() == 0) {
                return Err(Error::damaged(format!(
                    "column `{}` has another number of rows than its row group",
                    chunk.column_path().string()
                )));
            }
            let mut pages = Pages::new(&self.blob, chunk, meter.clone())?;
            let (mut dictionary, mut largest, mut densest) = (0, 0, 0);
            while let Some(header) = pages.next_header()? {
                let cost = pages.cost(&header);
                if header.is_dictionary() {
                    dictionary = cost;
                } else {
                    largest = cost.max(largest);
                    densest = (cost / header.values.max(1) as usize).max(densest);
                }
            }
            let per_row = (densest + pages.value_bytes()).saturating_mul(values.div_ceil(rows.max(1)));
            meter.take((dictionary + largest).max(per_row))?;
            row_bytes += per_row;
            held += (dictionary + largest).max(per_row);
        }
        // A page's stored bytes, and the page before it, are held beside it for a moment.
        Ok(((2 * BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS), 3 * held))
    }
}

impl ParquetFile {
    pub fn open(blob: &Blob) -> Result<Self, Error> {
        contained(|| {
            let metadata = metadata::read(blob)?;
            let file = metadata.file_metadata();
            let unreadable = |error: ParquetError| Error::Unsupported {
                detail: format!("the file's schema cannot be read: {error}"),
                hint: "Write the file again without that column.",
            };
            let (fields, recorded) = (schema::fields(file).map_err(unreadable)?, footer::recorded(file)?);
            let unabridged = schema::unabridged(&file.schema_descr().root_schema_ptr()).map_err(unreadable)?;
            if fields.len() != unabridged.get_fields().len() {
                return Err(unreadable(ParquetError::General("a column is a struct with no fields".to_owned())));
            }
            if metadata.row_groups().iter().any(|group| group.num_rows() < 0) {
                return Err(Error::damaged("a row group has fewer than no rows"));
            }
            Ok(Self {
                columns: fields.iter().map(|field| FileColumn::new(field.clone(), &recorded)).collect(),
                unabridged: SchemaDescriptor::new(unabridged),
                blocks: footer::blocks(file)?,
                facts: facts(&metadata),
                metadata,
            })
        })
    }

    /// These columns of these row groups.
    pub fn batches<'a>(
        &'a self,
        blob: &'a Blob,
        page_limit: usize,
        passes: Vec<Pass>,
        columns: &[usize],
    ) -> Batches<'a> {
        let fields: Fields = self.columns.iter().map(|column| column.field.clone()).collect();
        let (columns, meter) = (columns.to_vec(), Meter::new(page_limit.saturating_add(8 * BATCH_BYTES)));
        let (mut levels, mut passes, mut group) = (Vec::new(), passes.into_iter(), Group::default());
        until_error(move || {
            for column in &columns[levels.len()..] {
                let mask = ProjectionMask::roots(&self.unabridged, [*column]);
                levels.push(
                    parquet_to_arrow_field_levels(&self.unabridged, mask, Some(&fields)).map_err(Error::damaged)?,
                );
            }
            while group.done == group.rows {
                let Some(pass) = passes.next() else { return Ok(None) };
                group = Source { file: self, blob, pass, meter: &meter }.open(&columns, &levels)?;
            }
            group.next(&meter).map(Some)
        })
    }

    /// The row group's remainders, if any of these columns has some.
    pub(super) fn block(&self, row_group: usize, columns: &[usize]) -> Option<&Block> {
        self.blocks.iter().find(|block| {
            block.row_group == row_group && block.planes.iter().any(|plane| columns.contains(&plane.column))
        })
    }
}

fn facts(metadata: &ParquetMetaData) -> Facts {
    let schema = metadata.file_metadata().schema_descr();
    let mut storage = vec![Storage::default(); schema.root_schema().get_fields().len()];
    for (leaf, chunk) in metadata.row_groups().iter().flat_map(|group| group.columns().iter().enumerate()) {
        let column = &mut storage[schema.get_column_root_idx(leaf)];
        column.codecs.insert(chunk.compression_codec().to_string());
        column.encodings.extend(chunk.encodings().map(|encoding| encoding.to_string()));
        column.compressed_bytes = column.compressed_bytes.saturating_add_signed(chunk.compressed_size());
        column.uncompressed_bytes = column.uncompressed_bytes.saturating_add_signed(chunk.uncompressed_size());
    }
    Facts {
        writer: metadata.file_metadata().created_by().map(str::to_owned),
        groups: metadata
            .row_groups()
            .iter()
            .map(|group| (group.num_rows() as u64, group.compressed_size() as u64))
            .collect(),
        storage,
        ..Facts::default()
    }
}

impl Reader for ParquetReader {
    fn facts(&self) -> &Facts {
        &self.file.facts
    }

    fn columns(&self) -> &[FileColumn] {
        &self.file.columns
    }

    fn rows(&self) -> u64 {
        self.file.metadata.row_groups().iter().fold(0, |rows, group| rows.saturating_add(group.num_rows() as u64))
    }

    fn memory(&self) -> usize {
        self.memory
    }

    fn batches(&self, columns: &[usize]) -> Batches<'_> {
        let pass = |(row_group, &batch_rows)| Pass { row_group, batch_rows, keep: None, is_parallel: true };
        self.file.batches(&self.blob, self.page_limit, self.batch_rows.iter().enumerate().map(pass).collect(), columns)
    }
}

#[derive(Default)]
struct Group {
    readers: Vec<ParquetRecordBatchReader>,
    remainders: Vec<Pending>,
    rows: usize,
    batch_rows: usize,
    columns_per_task: usize,
    done: usize,
}

impl Group {
    fn next(&mut self, meter: &Meter) -> Result<Batch, Error> {
        let rows = self.batch_rows.min(self.rows - self.done);
        self.done += rows;
        let is_last = self.done == self.rows;
        meter.reset();
        let read = |(reader, remainders): (&mut ParquetRecordBatchReader, &mut Pending)| -> Result<ArrayRef, Error> {
            let batch = reader.next().transpose().map_err(|error| meter.explain(error))?;
            let is_whole =
                |batch: &_| arrow::array::RecordBatch::num_rows(batch) == rows && (!is_last || reader.next().is_none());
            let batch = batch
                .filter(is_whole)
                .ok_or_else(|| Error::damaged("a column has another number of rows than its row group"))?;
            remainders.restore(batch.column(0))
        };
        Ok(Batch {
            arrays: self
                .readers
                .par_iter_mut()
                .zip(&mut self.remainders)
                .with_min_len(self.columns_per_task)
                .map(read)
                .collect::<Result<_, _>>()?,
            rows,
        })
    }
}

/// One row group, as the library asks for it.
struct Source<'a> {
    file: &'a ParquetFile,
    blob: &'a Blob,
    pass: Pass,
    meter: &'a Meter,
}

impl Source<'_> {
    fn open(&self, columns: &[usize], levels: &[FieldLevels]) -> Result<Group, Error> {
        let (group, &Pass { batch_rows, is_parallel, .. }) =
            (self.metadata().row_group(self.pass.row_group), &self.pass);
        let open = |levels| ParquetRecordBatchReader::try_new_with_row_groups(levels, self, batch_rows, None);
        let remainders =
            self.file.block(self.pass.row_group, columns).map(|block| block.read(self.blob, group, columns));
        Ok(Group {
            readers: levels.iter().map(open).collect::<Result<_, _>>().map_err(|error| self.meter.explain(error))?,
            remainders: remainders
                .transpose()?
                .flatten()
                .unwrap_or_else(|| columns.iter().map(|_| Pending::default()).collect()),
            rows: self.num_rows(),
            batch_rows,
            columns_per_task: if is_parallel { 1 } else { usize::MAX },
            done: 0,
        })
    }
}

impl RowGroups for Source<'_> {
    fn num_rows(&self) -> usize {
        self.pass
            .keep
            .as_ref()
            .map_or(self.metadata().row_group(self.pass.row_group).num_rows() as usize, BooleanBuffer::count_set_bits)
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        let chunk = self.metadata().row_group(self.pass.row_group).column(leaf);
        let pages = Pages::new(self.blob, chunk, self.meter.clone())
            .map_err(|error| ParquetError::General(error.to_string()))?;
        Ok(Box::new(OneChunk(Some(match self.pass.keep.clone() {
            Some(keep) => Box::new(Sparse { pages, meter: self.meter.clone(), column: chunk.column_descr_ptr(), keep }),
            None => Box::new(pages),
        }))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.metadata().row_group(self.pass.row_group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.file.metadata
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}
