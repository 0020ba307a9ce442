//! A query's result as exact batches.

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema};

use crate::engine::Error;
use crate::table::buffer::{BATCH_BYTES, BATCH_ROWS};
use crate::table::convert::Converter;
use crate::table::fit::Consent;
use crate::table::incoming::{self, FileColumn};
use crate::table::{Batch, Column, Misfit, MisfitAt, buffer, design};

const REMEDY: &str = "Cast or round it in SQL, or set round = true for its table, or leave the column out.";

pub struct Output(Vec<Outlet>);

struct Outlet {
    column: Column,
    /// It takes arrays of its field's type. `None` where they are exact already.
    converter: Option<Converter>,
}

impl Outlet {
    fn plain(&self, array: &ArrayRef) -> Result<ArrayRef, Error> {
        let ty = self.converter.as_ref().map_or(array.data_type(), |converter| converter.field.data_type());
        cast_with_options(array, ty, &CastOptions { safe: false, ..CastOptions::default() })
            .map_err(|error| Error::Refused(format!("column `{}`: {error}", self.column.name)))
    }

    fn exact(&self, plain: &ArrayRef, weight: usize) -> Result<ArrayRef, MisfitAt> {
        buffer::check_length(weight).map_err(|misfit| misfit.at(0))?;
        let Some(converter) = &self.converter else { return Ok(plain.clone()) };
        let (exact, misfits) = converter.convert(plain);
        misfits.into_iter().next().map_or(Ok(exact), |at| Err(Misfit { remedy: REMEDY, ..at.misfit }.at(at.index)))
    }
}

impl Output {
    /// A column that is given has its exact arrays in any field of their type.
    pub fn new(schema: &Schema, columns: Vec<(String, Option<Column>)>) -> Result<Self, Error> {
        let plan = |(field, (name, given)): (&Field, (String, Option<Column>))| {
            // A file's dates and decimals may lie outside their column's range.
            let is_exact = |ty: DataType| ty == *field.data_type() && ty != DataType::Date32 && !ty.is_decimal();
            if let Some(column) = given.as_ref().filter(|column| is_exact(column.data_type())) {
                return Ok(Outlet { column: column.clone(), converter: None });
            }
            // Only SQL's own functions give these. A duration would otherwise be a count with no unit.
            let field = if matches!(field.data_type(), DataType::Duration(_)) {
                &field.clone().with_data_type(DataType::Utf8)
            } else {
                field
            };
            let plain = incoming::plain(field, &mut |leaf| match *leaf.data_type() {
                DataType::UInt64 => leaf.with_data_type(DataType::Int64),
                DataType::Interval(_) => leaf.with_data_type(DataType::Utf8View),
                DataType::Decimal128(_, ..0) => leaf.with_data_type(DataType::Decimal128(38, 0)),
                // An average. As in T-SQL, its places give way to its whole digits, down to six.
                DataType::Decimal256(precision, scale) => leaf.with_data_type(DataType::Decimal128(
                    38,
                    (38 - (precision as i8 - scale)).max(6).min(scale).max(0),
                )),
                _ => leaf,
            });
            let file = FileColumn::new(plain.into(), &[]);
            let column = given.unwrap_or_else(|| design::unsized_column(name.clone(), &file));
            let converter =
                Converter::new(Some(&file), column.clone(), Consent { keeps_nan: true, ..Consent::default() });
            let converter = converter.map_err(|error| Error::File(name, Box::new(error.into())))?;
            Ok(Outlet { column, converter: Some(converter) })
        };
        schema.fields().iter().map(|field| &**field).zip(columns).map(plan).collect::<Result<_, _>>().map(Self)
    }

    pub fn columns(&self) -> Vec<Column> {
        self.0.iter().map(|outlet| outlet.column.clone()).collect()
    }

    pub fn convert(
        &self,
        batch: &RecordBatch,
        mut rows_before: u64,
    ) -> Result<impl Iterator<Item = Result<Batch, Error>>, Error> {
        let arrays =
            self.0.iter().zip(batch.columns()).map(|(outlet, array)| outlet.plain(array)).collect::<Result<_, _>>()?;
        Ok(incoming::pieces(Batch { arrays, rows: batch.num_rows() }).map(move |(piece, weights)| {
            let exact = |(position, outlet): (usize, &Outlet)| {
                outlet
                    .exact(&piece.arrays[position], weights[position])
                    .map_err(|at| at.locate(rows_before, &outlet.column.name))
            };
            let arrays = self.0.iter().enumerate().map(exact).collect::<Result<_, _>>()?;
            rows_before += piece.rows as u64;
            Ok(Batch { arrays, rows: piece.rows })
        }))
    }
}

/// Joins small batches. A filter leaves many, and each costs a writer as much in threads and caches as a large one.
#[derive(Default)]
pub struct Gathered {
    batches: Vec<Batch>,
    rows: usize,
    bytes: usize,
}

impl Gathered {
    /// Returns those before it, if it would make them too many.
    pub fn add(&mut self, batch: Batch) -> Result<Option<Batch>, Error> {
        let bytes: usize = batch.arrays.iter().map(|array| array.get_buffer_memory_size()).sum();
        let is_full = self.rows + batch.rows > 2 * BATCH_ROWS || self.bytes + bytes > 3 * BATCH_BYTES;
        let full = if is_full { self.take()? } else { None };
        (self.rows, self.bytes) = (self.rows + batch.rows, self.bytes + bytes);
        self.batches.push(batch);
        Ok(full)
    }

    pub fn take(&mut self) -> Result<Option<Batch>, Error> {
        let Self { batches, rows, .. } = std::mem::take(self);
        let join = |column: usize| {
            arrow::compute::concat(
                &batches.iter().map(|batch| &*batch.arrays[column] as &dyn Array).collect::<Vec<_>>(),
            )
        };
        batches
            .first()
            .map(|first| Ok(Batch { arrays: (0..first.arrays.len()).map(join).collect::<Result<_, _>>()?, rows }))
            .transpose()
    }
}
