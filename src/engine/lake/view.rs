//! A table's column as DataFusion is given it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Field, FieldRef, Float32Type, Float64Type};

use super::table::{LakeColumn, LakeTable};
use crate::table::incoming;
use crate::table::present::{self, Presenter, TextOrTyped, Timestamps, TypeOptions};
use crate::table::temporal::Moment;
use crate::table::{Column, Kind, Misfit, MisfitAt};

const NO_ROOM: &str = "SQL computes with seven digits only from 1677 to 2262. An export's `filter` and `order` reach every year. \
    Or set round = true for the table, which gives SQL six digits.";

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// The type that SQL has for it.
    Sql,
    /// As a batch holds it. No Arrow timestamp has room for every `datetime2` or for an offset.
    Exact,
    /// A timestamp's ticks, in UTC if it has an offset.
    Ticks,
}

#[derive(Clone)]
pub struct View {
    /// Its position in the table.
    pub column: usize,
    pub form: Form,
    pub field: FieldRef,
    presenter: Presenter,
    drops_digits: bool,
}

fn presenter(column: &LakeColumn, round: bool) -> Presenter {
    let timestamps = if column.needs_nanos && !round { Timestamps::Nanos } else { Timestamps::Micros };
    let options = TypeOptions { time: TextOrTyped::Typed, timestamps, ..TypeOptions::default() };
    Presenter::all(vec![Column { nullable: true, ..column.column.clone() }], &options).remove(0)
}

pub fn sql_type(column: &LakeColumn, round: bool) -> DataType {
    let mut widen = |leaf: Field| match leaf.data_type() {
        // A map is looked up only by a key of its own type.
        DataType::Utf8View if column.column.nested.is_some() => leaf.with_data_type(DataType::Utf8),
        // A sum of narrow decimals would stay narrow, and overflow.
        ty => leaf.clone().with_data_type(incoming::widened(ty)),
    };
    incoming::plain(&presenter(column, round).field, &mut widen).data_type().clone()
}

impl View {
    pub fn new(table: &LakeTable, position: usize, form: Form, name: &str) -> Self {
        let (column, round) = (&table.columns[position], table.definition.round);
        let presenter = presenter(column, round);
        let ty = match form {
            Form::Sql => sql_type(column, round),
            Form::Exact => column.column.data_type(),
            Form::Ticks => DataType::Int64,
        };
        let field = Field::new(name, ty, column.column.nullable);
        Self { column: position, form, field: Arc::new(field), presenter, drops_digits: round }
    }

    pub fn of_exact(&self, exact: &ArrayRef) -> Result<ArrayRef, MisfitAt> {
        match (self.form, self.presenter.column.ty.kind()) {
            (Form::Ticks, Kind::Moment(_)) => {
                let ticks = present::moments(exact).iter().map(|bytes| Moment::from_bytes(*bytes).utc_ticks);
                Ok(Arc::new(Int64Array::new(ticks.collect(), exact.nulls().cloned())))
            }
            (Form::Exact | Form::Ticks, _) => Ok(exact.clone()),
            (Form::Sql, _) => {
                let presented = self
                    .presenter
                    .clone()
                    .present(exact)
                    .map_err(|at| Misfit { remedy: NO_ROOM, ..at.misfit }.at(at.index))?;
                let lost = presented
                    .leaves
                    .iter()
                    .find_map(|(_, remainders)| remainders.iter().position(|remainder| remainder % 10 != 0));
                if let Some(row) = lost.filter(|_| !self.drops_digits) {
                    return Err(Misfit::new("it has a seventh digit, and its column has six in SQL", NO_ROOM).at(row));
                }
                arrow::compute::cast(&presented.array, self.field.data_type())
                    .map_err(|error| Misfit::new(error.to_string(), "Leave the column out.").at(0))
            }
        }
    }
}

/// Every NaN as one, which sorts last. Arrow would sort one with a sign first, and tell it from the others.
pub fn with_one_nan(array: ArrayRef) -> ArrayRef {
    fn replace<T: ArrowPrimitiveType>(array: &ArrayRef, nan: T::Native) -> Option<ArrayRef> {
        let (floats, is_nan) = (array.as_primitive_opt::<T>()?, |value: T::Native| value.partial_cmp(&value).is_none());
        let has_any = floats.values().iter().fold(false, |any, value| any | is_nan(*value));
        has_any.then(|| Arc::new(floats.unary::<_, T>(|value| if is_nan(value) { nan } else { value })) as _)
    }
    replace::<Float64Type>(&array, f64::NAN).or_else(|| replace::<Float32Type>(&array, f32::NAN)).unwrap_or(array)
}
