//! Reads anyone's Parquet file in bounded memory, columns in parallel.

use arrow::array::ArrayRef;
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
use super::{footer, metadata, schema};
use crate::format::remainders::Pending;
use crate::format::{Batches, Blob, Error, Facts, Reader, Storage, contained, until_error};
use crate::table::Batch;
use crate::table::buffer::{BATCH_BYTES, BATCH_ROWS};
use crate::table::incoming::FileColumn;

pub struct ParquetReader {
    blob: Blob,
    facts: Facts,
    metadata: ParquetMetaData,
    columns: Vec<FileColumn>,
    unabridged: SchemaDescriptor,
    blocks: Vec<Block>,
    page_limit: usize,
    /// For each row group.
    batch_rows: Vec<usize>,
    memory: usize,
}

impl ParquetReader {
    /// Checks the footer and every page's header. `page_limit` bounds the decoded pages that are held at once.
    pub fn open(blob: Blob, page_limit: usize) -> Result<Self, Error> {
        contained(|| {
            let metadata = metadata::read(&blob)?;
            let file = metadata.file_metadata();
            let unreadable = |error: ParquetError| Error::Unsupported {
                detail: format!("the file's schema cannot be read: {error}"),
                hint: "Write the file again without that column.",
            };
            let fields = schema::fields(file).map_err(unreadable)?;
            let recorded = footer::recorded(file)?;
            let mut this = Self {
                columns: fields.iter().map(|field| FileColumn::new(field.clone(), &recorded)).collect(),
                unabridged: SchemaDescriptor::new(
                    schema::unabridged(&file.schema_descr().root_schema_ptr()).map_err(unreadable)?,
                ),
                blocks: footer::blocks(file)?,
                facts: facts(&metadata),
                metadata: metadata.clone(),
                blob,
                page_limit,
                batch_rows: Vec::new(),
                memory: 0,
            };
            if this.columns.len() != this.unabridged.root_schema().get_fields().len() {
                return Err(unreadable(ParquetError::General("a column is a struct with no fields".to_owned())));
            }
            let sizes = metadata.row_groups().iter().map(|group| this.measure(group)).collect::<Result<Vec<_>, _>>()?;
            this.memory = sizes.iter().map(|(_, held)| *held).max().unwrap_or(0) + metadata.memory_size();
            this.batch_rows = sizes.into_iter().map(|(rows, _)| rows).collect();
            Ok(this)
        })
    }

    /// How many rows make a batch where the row group is densest, and what its largest pages hold together.
    fn measure(&self, group: &RowGroupMetaData) -> Result<(usize, usize), Error> {
        let (meter, rows) = (Meter::new(self.page_limit), usize::try_from(group.num_rows()).map_err(Error::damaged)?);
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

    fn open_group(
        &self,
        index: usize,
        columns: &[usize],
        levels: &[FieldLevels],
        meter: &Meter,
    ) -> Result<Group, Error> {
        let (source, group) = (Source { reader: self, index, meter }, self.metadata.row_group(index));
        let open =
            |levels| ParquetRecordBatchReader::try_new_with_row_groups(levels, &source, self.batch_rows[index], None);
        let block = self.blocks.iter().find(|block| block.row_group == index);
        Ok(Group {
            readers: levels.iter().map(open).collect::<Result<_, _>>().map_err(|error| meter.explain(error))?,
            remainders: block
                .map(|block| block.read(&self.blob, group, columns))
                .transpose()?
                .flatten()
                .unwrap_or_else(|| columns.iter().map(|_| Pending::default()).collect()),
            rows: group.num_rows() as usize,
            batch_rows: self.batch_rows[index],
            done: 0,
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
        &self.facts
    }

    fn columns(&self) -> &[FileColumn] {
        &self.columns
    }

    fn rows(&self) -> u64 {
        self.metadata.row_groups().iter().fold(0, |rows, group| rows.saturating_add(group.num_rows() as u64))
    }

    fn memory(&self) -> usize {
        self.memory
    }

    fn batches(&self, columns: &[usize]) -> Batches<'_> {
        let fields: Fields = self.columns.iter().map(|column| column.field.clone()).collect();
        let (columns, meter) = (columns.to_vec(), Meter::new(self.page_limit.saturating_add(8 * BATCH_BYTES)));
        let (mut levels, mut indexes, mut group) = (Vec::new(), 0..self.metadata.num_row_groups(), Group::default());
        until_error(move || {
            for column in &columns[levels.len()..] {
                let mask = ProjectionMask::roots(&self.unabridged, [*column]);
                levels.push(
                    parquet_to_arrow_field_levels(&self.unabridged, mask, Some(&fields)).map_err(Error::damaged)?,
                );
            }
            while group.done == group.rows {
                let Some(index) = indexes.next() else { return Ok(None) };
                group = self.open_group(index, &columns, &levels, &meter)?;
            }
            group.next(&meter).map(Some)
        })
    }
}

#[derive(Default)]
struct Group {
    readers: Vec<ParquetRecordBatchReader>,
    remainders: Vec<Pending>,
    rows: usize,
    batch_rows: usize,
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
            arrays: self.readers.par_iter_mut().zip(&mut self.remainders).map(read).collect::<Result<_, _>>()?,
            rows,
        })
    }
}

/// One row group, as the library asks for it.
struct Source<'a> {
    reader: &'a ParquetReader,
    index: usize,
    meter: &'a Meter,
}

impl RowGroups for Source<'_> {
    fn num_rows(&self) -> usize {
        self.metadata().row_group(self.index).num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        let pages =
            Pages::new(&self.reader.blob, self.metadata().row_group(self.index).column(leaf), self.meter.clone());
        Ok(Box::new(OneChunk(Some(pages.map_err(|error| ParquetError::General(error.to_string()))?))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.metadata().row_group(self.index)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.reader.metadata
    }
}

struct OneChunk(Option<Pages>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(Ok(Box::new(self.0.take()?)))
    }
}

impl PageIterator for OneChunk {}
