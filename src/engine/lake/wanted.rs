//! Some of a table's columns, and how one file's arrays become them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringViewArray, UInt32Array};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use rayon::prelude::*;

use super::table::{LakeColumn, LakeTable};
use super::view::{self, Form, View};
use crate::engine::Error;
use crate::format;
use crate::table::convert::Converter;
use crate::table::incoming::{FileColumn, LEGACY_CALENDAR};
use crate::table::nest::Layout;
use crate::table::{self, Batch, Column, MisfitAt, name};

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

    /// Whether SQL can take an array as the file has it. What it keeps is checked as part of the result.
    pub fn passes(&self, view: &View, converter: &Converter, raw: &ArrayRef) -> bool {
        let definition = &self.table.definition;
        view.form == Form::Sql
            && raw.data_type() == view.field.data_type()
            && !raw.data_type().is_nested()
            && (converter.column.nullable || raw.null_count() == 0)
            && !converter.field.metadata().contains_key(LEGACY_CALENDAR)
            && !definition.round
            && definition.declared.is_none()
    }

    pub fn batch(&self, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch, arrow::error::ArrowError> {
        RecordBatch::try_new_with_options(
            self.schema.clone(),
            arrays,
            &RecordBatchOptions::new().with_row_count(Some(rows)),
        )
    }

    /// The first of these columns, or of their structs' fields, that a file or some of its records leave out.
    /// A Delta table's log defines what its older files lack as NULL, so nothing there counts.
    pub fn absent_key(&self, file: usize, found: &[Option<(usize, FileColumn)>]) -> Option<String> {
        let absent_key = |view: &View| {
            let LakeColumn { column, is_listed, .. } = &self.table.columns[view.column];
            match &found[view.column] {
                Some((_, own)) => own.absent_key().or_else(|| missing_field(own, column)),
                None => (*is_listed && self.table.files[file].partition_value(&column.name).is_none())
                    .then(|| column.name.clone()),
            }
        };
        self.views.iter().filter(|_| self.table.delta.is_none()).find_map(absent_key)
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

/// The name of a field that the column's structs have, at any depth, and a file's own do not.
fn missing_field(own: &FileColumn, column: &Column) -> Option<String> {
    let wanted = column.nested.as_ref().filter(|nested| nested.layout == Layout::Struct)?;
    let (_, own_fields) = own.nested.as_ref()?;
    let missing = wanted.fields.iter().find_map(|field| {
        match name::position(own_fields.iter().map(|own| own.field.name().as_str()), &field.name) {
            Some(position) => missing_field(&own_fields[position], field),
            None => Some(field.name.clone()),
        }
    })?;
    Some(format!("{}.{missing}", column.name))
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

/// The wanted columns, from one file.
pub struct Bound<'a> {
    wanted: &'a Wanted,
    feeds: Vec<Feed>,
}

impl<'a> Bound<'a> {
    /// `found` is as [`LakeTable::find_in`] gives it, and `read` has the file's columns that are read, in order.
    pub fn new(
        wanted: &'a Wanted,
        file: usize,
        found: &[Option<(usize, FileColumn)>],
        read: &[usize],
    ) -> Result<Self, Error> {
        let feed = |view: &View| match &found[view.column] {
            Some((position, own)) => {
                let converter = wanted
                    .converter(view, Some(own))
                    .map_err(|error| wanted.table.access(&wanted.table.files[file]).explain(error))?;
                Ok(Feed::Own(read.partition_point(|other| other < position), Box::new(converter)))
            }
            None => wanted.constants(view, file..file + 1).map(Feed::Constant),
        };
        Ok(Self { wanted, feeds: wanted.views.iter().map(feed).collect::<Result<_, _>>()? })
    }

    /// `rows_before` tells how many of the file's rows come before one of the batch's.
    pub fn present(
        &self,
        raw: &Batch,
        is_parallel: bool,
        rows_before: impl Fn(usize) -> u64 + Sync,
    ) -> Result<RecordBatch, format::Error> {
        let array = |(view, feed): (&View, &Feed)| {
            let array = match feed {
                Feed::Constant(value) => arrow::compute::take(value, &UInt32Array::from(vec![0; raw.rows]), None)?,
                Feed::Own(position, converter) if self.wanted.passes(view, converter, &raw.arrays[*position]) => {
                    raw.arrays[*position].clone()
                }
                Feed::Own(position, converter) => convert(converter, view, &raw.arrays[*position])
                    .map_err(|at| at.misfit.at(0).locate(rows_before(at.index), &converter.column.name))?,
            };
            Ok(if view.form == Form::Sql { view::with_one_nan(array) } else { array })
        };
        let each = self.wanted.views.par_iter().zip(&self.feeds).with_min_len(if is_parallel { 1 } else { usize::MAX });
        Ok(self.wanted.batch(format::contained(|| each.map(array).collect())?, raw.rows)?)
    }
}
