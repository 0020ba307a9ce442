//! One file's rows, as the columns that a scan wants.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{
    ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch, RecordBatchOptions, StringViewArray, UInt32Array,
};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use rayon::prelude::*;

use super::outlines::{Access, READERS};
use super::stopped;
use super::table::LakeTable;
use super::view::{self, Form, View};
use crate::engine::{Error, Tally};
use crate::format::{self, Outline, Part};
use crate::table::convert::Converter;
use crate::table::incoming::{self, FileColumn, LEGACY_CALENDAR};
use crate::table::{self, Batch, MisfitAt};

/// Some of a table's columns.
pub struct Wanted {
    pub table: Arc<LakeTable>,
    pub views: Vec<View>,
    pub schema: SchemaRef,
}

impl Wanted {
    pub fn new(table: Arc<LakeTable>, views: Vec<View>) -> Self {
        let schema = Arc::new(Schema::new(views.iter().map(|view| view.field.clone()).collect::<Vec<_>>()));
        Self { table, views, schema }
    }

    pub fn converter(&self, view: &View, own: Option<&FileColumn>) -> Result<Converter, table::Error> {
        Converter::new(own, self.table.columns[view.column].column.clone(), self.table.consent())
    }

    /// A view's value in each of these files, as their paths give it.
    pub fn constants(&self, view: &View, files: Range<usize>) -> Result<ArrayRef, Error> {
        let (column, files) = (&self.table.columns[view.column], &self.table.files[files]);
        let texts: ArrayRef = Arc::new(files.iter().map(|file| file.constant(column)).collect::<StringViewArray>());
        let own = FileColumn::plain(
            "",
            if texts.null_count() == texts.len() { DataType::Null } else { DataType::Utf8View },
            true,
        );
        let texts = if own.has_values() { texts } else { arrow::array::new_null_array(&DataType::Null, texts.len()) };
        let converter = self.converter(view, Some(&own)).map_err(|error| self.table.refuse(error))?;
        convert(&converter, view, &texts)
            .map_err(|at| self.table.access(&files[at.index]).explain(at.misfit.at(0).locate(0, &column.column.name)))
    }
}

fn convert(converter: &Converter, view: &View, raw: &ArrayRef) -> Result<ArrayRef, MisfitAt> {
    let (exact, misfits) = converter.convert(raw);
    misfits.into_iter().next().map_or_else(|| view.of_exact(&exact), Err)
}

enum Feed {
    /// From this one of the arrays that are read.
    Own(usize, Box<Converter>),
    /// One value.
    Constant(ArrayRef),
}

pub struct FileReader {
    wanted: Arc<Wanted>,
    /// Its position in the table.
    pub index: usize,
    pub access: Access,
    pub outline: Arc<Outline>,
    /// For each of the table's columns.
    pub found: Vec<Option<(usize, FileColumn)>>,
    /// The positions in the file of the columns that are read.
    columns: Vec<usize>,
    deleted: Vec<u64>,
    is_counted: AtomicBool,
}

impl FileReader {
    pub async fn open(wanted: Arc<Wanted>, index: usize) -> Result<Self, Error> {
        let (table, access) = (wanted.table.clone(), wanted.table.access(&wanted.table.files[index]));
        let outline = table.outlines.get(access.clone()).await?;
        let found = table.find_in(&outline).map_err(|error| access.explain(error))?;
        let columns: BTreeSet<_> =
            wanted.views.iter().filter_map(|view| Some(found[view.column].as_ref()?.0)).collect();
        let mut deleted = Vec::new();
        if table.files[index].deleted.is_some() {
            let read = move || {
                table
                    .delta
                    .iter()
                    .zip(&table.files[index].deleted)
                    .try_fold(deleted, |_, (delta, vector)| delta.deleted_rows(vector))
            };
            deleted = tokio::task::spawn_blocking(read).await.map_err(stopped)??;
        }
        Ok(Self {
            wanted,
            index,
            access,
            outline,
            found,
            columns: Vec::from_iter(columns),
            deleted,
            is_counted: false.into(),
        })
    }

    fn deleted_among(&self, rows: &Range<u64>) -> &[u64] {
        &self.deleted
            [self.deleted.partition_point(|row| *row < rows.start)..self.deleted.partition_point(|row| *row < rows.end)]
    }

    pub fn rows_in(&self, part: &Part) -> u64 {
        part.rows.end - part.rows.start - self.deleted_among(&part.rows).len() as u64
    }

    /// The bytes that a part is read from. Its file now counts as scanned, unless there are none.
    pub fn claim(&self, part: &Part, tally: &Tally) -> Vec<Range<u64>> {
        let ranges = self.outline.ranges(part, &self.columns, self.access.meta.size);
        if !ranges.is_empty() && !self.is_counted.swap(true, Relaxed) {
            tally.files.fetch_add(1, Relaxed);
        }
        ranges
    }

    /// Blocks.
    pub fn read(
        &self,
        part: &Part,
        tally: &Tally,
        mut take: impl FnMut(RecordBatch) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let feed = |view: &View| match &self.found[view.column] {
            Some((position, own)) => {
                let converter = self.wanted.converter(view, Some(own)).map_err(|error| self.access.explain(error))?;
                Ok(Feed::Own(self.columns.partition_point(|other| other < position), Box::new(converter)))
            }
            None => self.wanted.constants(view, self.index..self.index + 1).map(Feed::Constant),
        };
        let feeds = self.wanted.views.iter().map(feed).collect::<Result<Vec<_>, Error>>()?;
        let blob = self.access.open(self.claim(part, tally), tally.bytes.clone())?;
        let mut start = part.rows.start;
        self.outline.read(&blob, &self.access.how, part, &self.columns, |batches| {
            while let Some(batch) = READERS.install(|| batches.next()) {
                for (piece, _) in incoming::pieces(batch.map_err(|error| self.access.explain(error))?) {
                    let rows = start..start + piece.rows as u64;
                    start = rows.end;
                    take(self.present(piece, rows, &feeds).map_err(|error| self.access.explain(error))?)?;
                }
            }
            Ok(())
        })
    }

    /// `rows` are the batch's in the file.
    fn present(&self, mut batch: Batch, rows: Range<u64>, feeds: &[Feed]) -> Result<RecordBatch, format::Error> {
        let deleted = self.deleted_among(&rows);
        if !deleted.is_empty() {
            let mut keep = BooleanBufferBuilder::new(batch.rows);
            keep.append_n(batch.rows, true);
            deleted.iter().for_each(|row| keep.set_bit((row - rows.start) as usize, false));
            batch = batch.filter(&BooleanArray::from(keep.finish()))?;
        }
        let array = |(view, feed): (&View, &Feed)| match feed {
            Feed::Constant(value) => Ok(arrow::compute::take(value, &UInt32Array::from(vec![0; batch.rows]), None)?),
            Feed::Own(position, converter) if self.passes(view, converter, &batch.arrays[*position]) => {
                Ok(batch.arrays[*position].clone())
            }
            Feed::Own(position, converter) => convert(converter, view, &batch.arrays[*position]).map_err(|at| {
                let row = deleted.iter().fold(rows.start + at.index as u64, |row, gone| row + u64::from(*gone <= row));
                at.misfit.at(0).locate(row, &converter.column.name).into()
            }),
        };
        let finished = |(view, feed)| {
            array((view, feed)).map(|array| if view.form == Form::Sql { view::with_one_nan(array) } else { array })
        };
        let each = || self.wanted.views.par_iter().zip(feeds).map(finished).collect::<Result<_, format::Error>>();
        let arrays = format::contained(|| READERS.install(each))?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.rows));
        Ok(RecordBatch::try_new_with_options(self.wanted.schema.clone(), arrays, &options)?)
    }

    /// Whether SQL can take an array as the file has it. What it keeps is checked as part of the result.
    pub fn passes(&self, view: &View, converter: &Converter, raw: &ArrayRef) -> bool {
        let definition = &self.wanted.table.definition;
        view.form == Form::Sql
            && raw.data_type() == view.field.data_type()
            && !raw.data_type().is_nested()
            && (converter.column.nullable || raw.null_count() == 0)
            && !converter.field.metadata().contains_key(LEGACY_CALENDAR)
            && !definition.round
            && definition.declared.is_none()
    }
}
