//! A query's result as exact batches.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema};

use crate::engine::Error;
use crate::table::convert::Converter;
use crate::table::fit::Consent;
use crate::table::incoming::{self, FileColumn};
use crate::table::{Batch, Column, Misfit, buffer, design};

const REMEDY: &str = "Cast or round it in SQL, or set round = true for its table, or leave the column out.";

/// For each column, the type that its arrays are cast to and their converter, unless they are exact already.
pub struct Output(Vec<(Column, Option<(DataType, Converter)>)>);

impl Output {
    /// A column that is given has its exact arrays in any field of their type.
    pub fn new(schema: &Schema, columns: Vec<(String, Option<Column>)>) -> Result<Self, Error> {
        let plan = |(field, (name, given)): (&Field, (String, Option<Column>))| {
            // A file's dates and decimals may lie outside their column's range.
            let is_exact = |ty: DataType| ty == *field.data_type() && ty != DataType::Date32 && !ty.is_decimal();
            if let Some(column) = given.as_ref().filter(|column| is_exact(column.data_type())) {
                return Ok((column.clone(), None));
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
            let file = FileColumn::new(plain.clone().into(), &[]);
            let column = given.unwrap_or_else(|| design::unsized_column(name.clone(), &file));
            let converter =
                Converter::new(Some(&file), column.clone(), Consent { keeps_nan: true, ..Consent::default() });
            let converter = converter.map_err(|error| Error::File(name, Box::new(error.into())))?;
            Ok((column, Some((plain.data_type().clone(), converter))))
        };
        schema.fields().iter().map(|field| &**field).zip(columns).map(plan).collect::<Result<_, _>>().map(Self)
    }

    pub fn columns(&self) -> Vec<Column> {
        self.0.iter().map(|(column, _)| column.clone()).collect()
    }

    pub fn convert(&self, batch: &RecordBatch, mut rows_before: u64) -> impl Iterator<Item = Result<Batch, Error>> {
        let plain = |((_, conversion), array): (&(Column, Option<(DataType, _)>), &ArrayRef)| match conversion {
            Some((ty, _)) => cast_with_options(array, ty, &CastOptions { safe: false, ..CastOptions::default() }),
            None => Ok(array.clone()),
        };
        let (arrays, error) = match self.0.iter().zip(batch.columns()).map(plain).collect() {
            Ok(arrays) => (Some(arrays), None),
            Err(error) => (None, Some(Err(Error::Refused(error.to_string())))),
        };
        let rows = batch.num_rows();
        let pieces = arrays.into_iter().flat_map(move |arrays| incoming::pieces(Batch { arrays, rows }));
        error.into_iter().chain(pieces.map(move |(piece, weights)| {
            let exact =
                |(((column, conversion), array), weight): ((&(Column, Option<(_, Converter)>), &ArrayRef), usize)| {
                    buffer::check_length(weight).map_err(|misfit| misfit.at(0).locate(rows_before, &column.name))?;
                    let Some((_, converter)) = conversion else { return Ok(array.clone()) };
                    let (exact, misfits) = converter.convert(array);
                    let refuse = |at: crate::table::MisfitAt| {
                        Err(Misfit { remedy: REMEDY, ..at.misfit }
                            .at(at.index)
                            .locate(rows_before, &column.name)
                            .into())
                    };
                    misfits.into_iter().next().map_or(Ok(exact), refuse)
                };
            let arrays = self.0.iter().zip(&piece.arrays).zip(weights).map(exact).collect::<Result<_, Error>>()?;
            rows_before += piece.rows as u64;
            Ok(Batch { arrays, rows: piece.rows })
        }))
    }
}
