//! Turns exact columns into the types that files hold and every reader opens.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, PrimitiveArray};
use arrow::buffer::Buffer;
use arrow::datatypes::*;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::buffer::Parts;
use super::declared::Declared;
use super::nest::{Nested, Shell};
use super::temporal::{self, Moment};
use super::{Column, Kind, Misfit, MisfitAt, SqlType, name, spatial};

/// How SQL types become file types.
#[derive(Debug, Default, Clone, Copy, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct TypeOptions {
    /// `typed` writes uniqueidentifier as UUID, which Spark refuses.
    #[param(required = false)]
    pub uuid: TextOrTyped,
    /// `typed` writes time as TIME, which Spark refuses.
    #[param(required = false)]
    pub time: TextOrTyped,
    /// `nanos` reaches only from 1677 to 2262, and Spark refuses it. `text` is ISO 8601, with any offset.
    #[param(required = false)]
    pub timestamps: Timestamps,
    /// Marks timestamps that have no offset as instants in UTC, which Fabric needs.
    pub timezone: Option<Timezone>,
    /// `wkb` writes geography and geometry as GeoParquet.
    #[param(required = false)]
    pub spatial: Spatial,
    /// `replace` writes U+FFFD for text that is not valid in its encoding.
    #[param(required = false)]
    pub invalid_text: InvalidText,
    /// `safe` writes `_` for the characters that Data Factory refuses in a column name.
    #[param(required = false)]
    pub column_names: ColumnNames,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum TextOrTyped {
    #[default]
    Text,
    Typed,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Timestamps {
    #[default]
    Micros,
    Nanos,
    Text,
}

#[derive(Debug, Clone, Copy, Deserialize, ToSchema)]
pub enum Timezone {
    #[serde(rename = "UTC")]
    Utc,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Spatial {
    #[default]
    Native,
    Wkb,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum InvalidText {
    #[default]
    Error,
    Replace,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ColumnNames {
    #[default]
    Keep,
    Safe,
}

/// Whether Data Factory and Delta refuse a character in a column's name.
pub fn is_unsafe(c: char) -> bool {
    c.is_whitespace() || ",;{}()=".contains(c)
}

/// What a portable timestamp has no room for: `offset_minutes * 10 + seventh_digit`.
pub type Remainder = i16;

#[derive(Debug)]
pub struct Presented {
    pub array: ArrayRef,
    /// For each leaf of the column, how many values it has, and their remainders unless all are zero.
    pub leaves: Vec<(usize, Vec<Remainder>)>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Form {
    AsIs,
    Text,
    Time(TimeUnit),
    Timestamp(TimeUnit),
    Wkb { srid: Option<i32> },
}

/// One column's way into a file, chosen before rows flow.
#[derive(Debug, Clone)]
pub struct Presenter {
    pub column: Column,
    pub field: FieldRef,
    form: Form,
    /// Of a nested column.
    pub fields: Vec<Presenter>,
}

impl TypeOptions {
    /// As a format has them in which every value is text.
    pub fn as_text(self) -> Self {
        Self { uuid: TextOrTyped::Text, time: TextOrTyped::Text, timestamps: Timestamps::Text, ..self }
    }
}

impl Presenter {
    pub fn all(columns: Vec<Column>, options: &TypeOptions) -> Vec<Self> {
        let spell = |column: &Column| match options.column_names {
            ColumnNames::Keep => column.name.clone(),
            ColumnNames::Safe => column.name.replace(is_unsafe, "_"),
        };
        let names = name::distinct(columns.iter().map(spell).collect());
        columns.into_iter().zip(names).map(|(column, name)| Self::new(column, name, options)).collect()
    }

    fn new(column: Column, name: String, options: &TypeOptions) -> Self {
        if let Some(Nested { layout, fields }) = &column.nested {
            let fields = Self::all(fields.clone(), options);
            let field =
                Field::new(name, layout.data_type(fields.iter().map(|inner| (*inner.field).clone())), column.nullable);
            return Self { column, field: Arc::new(field), form: Form::AsIs, fields };
        }
        let kind = column.ty.kind();
        let form = match kind {
            Kind::Uuid if options.uuid == TextOrTyped::Text => Form::Text,
            Kind::Time(_) if options.time == TextOrTyped::Text => Form::Text,
            Kind::Time(7) => Form::Time(TimeUnit::Nanosecond),
            Kind::Time(_) => Form::Time(TimeUnit::Microsecond),
            Kind::Timestamp(_) | Kind::Moment(_) => match options.timestamps {
                Timestamps::Micros => Form::Timestamp(TimeUnit::Microsecond),
                Timestamps::Nanos => Form::Timestamp(TimeUnit::Nanosecond),
                Timestamps::Text => Form::Text,
            },
            _ if options.spatial == Spatial::Wkb && matches!(column.ty, SqlType::Geography | SqlType::Geometry) => {
                Form::Wkb { srid: None }
            }
            _ => Form::AsIs,
        };
        let data_type = match form {
            Form::AsIs | Form::Wkb { .. } => kind.data_type(),
            Form::Text => DataType::Utf8,
            Form::Time(unit) => DataType::Time64(unit),
            Form::Timestamp(unit) => {
                let instant = options.timezone.is_some() || matches!(kind, Kind::Moment(_));
                DataType::Timestamp(unit, instant.then(|| "UTC".into()))
            }
        };
        let mut field = Field::new(name, data_type, column.nullable);
        if (kind, form) == (Kind::Uuid, Form::AsIs) {
            field = field.with_metadata([("ARROW:extension:name".to_owned(), "arrow.uuid".to_owned())]);
        }
        Self { column, field: Arc::new(field), form, fields: Vec::new() }
    }

    /// What a file records of the column, unless its type is not known.
    pub fn recorded(&self) -> Option<Declared> {
        let mut declared = Declared::from(&self.column);
        (declared.name, declared.srid) = (self.field.name().clone(), self.srid());
        declared.fields = self.fields.iter().filter_map(Self::recorded).collect();
        (!self.column.is_unsized).then_some(declared)
    }

    pub fn is_wkb(&self) -> bool {
        matches!(self.form, Form::Wkb { .. })
    }

    /// The spatial reference that all of a WKB column's values have had so far.
    pub fn srid(&self) -> Option<i32> {
        if let Form::Wkb { srid } = self.form { srid } else { None }
    }

    pub fn present(&mut self, exact: &ArrayRef) -> Result<Presented, MisfitAt> {
        if !self.column.nullable && exact.null_count() > 0 {
            let row = (0..exact.len()).find(|row| exact.is_null(*row)).unwrap_or(0);
            return Err(Misfit::new(
                "it is NULL in a column declared NOT NULL",
                "The table changed during the export. Try again.",
            )
            .at(row));
        }
        if let Some((shell, exact)) = Shell::open(exact) {
            let (mut arrays, mut leaves) = (Vec::new(), Vec::new());
            for (field, exact) in self.fields.iter_mut().zip(&exact) {
                let presented = field.present(exact).map_err(|misfit| misfit.within(&field.column.name, &shell))?;
                arrays.push(presented.array);
                leaves.extend(presented.leaves);
            }
            return Ok(Presented { array: shell.close(self.field.data_type(), arrays), leaves });
        }
        let kind = self.column.ty.kind();
        let ticks = || exact.as_primitive::<Int64Type>();
        let array = match &mut self.form {
            Form::AsIs => exact.clone(),
            Form::Text => text(kind, exact)?,
            Form::Time(TimeUnit::Nanosecond) => Arc::new(ticks().unary::<_, Time64NanosecondType>(|ticks| ticks * 100)),
            Form::Time(_) => Arc::new(ticks().unary::<_, Time64MicrosecondType>(|ticks| ticks / 10)),
            Form::Timestamp(unit) => return timestamps(kind, exact, *unit, self.field.data_type()),
            Form::Wkb { srid } => {
                let (values, latitude_first) = (exact.as_binary::<i32>(), self.column.ty == SqlType::Geography);
                write_each(exact, Kind::Bytes, |row, out| {
                    spatial::write_wkb(values.value(row), latitude_first, srid, out)
                })?
            }
        };
        Ok(Presented { array, leaves: vec![(exact.len(), Vec::new())] })
    }
}

/// The moments in an exact `datetimeoffset` array, NULL rows included.
pub fn moments(exact: &ArrayRef) -> &[[u8; Moment::WIDTH]] {
    exact.as_fixed_size_binary().value_data().as_chunks().0
}

fn write_each(
    like: &ArrayRef,
    kind: Kind,
    mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<(), Misfit>,
) -> Result<ArrayRef, MisfitAt> {
    let nulls = like.nulls();
    let mut values = Vec::new();
    let mut offsets = Vec::with_capacity(like.len() + 1);
    offsets.push(0);
    for row in 0..like.len() {
        if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
            write(row, &mut values).map_err(|misfit| misfit.at(row))?;
        }
        offsets.push(values.len() as i32);
    }
    let parts = Parts { values: Buffer::from_vec(values), offsets, nulls: nulls.cloned() };
    Ok(parts.into_array(kind, like.len()).expect("one value was written for each row, and text as ASCII"))
}

fn text(kind: Kind, exact: &ArrayRef) -> Result<ArrayRef, MisfitAt> {
    fn each<T: Copy>(exact: &ArrayRef, values: &[T], write: impl Fn(&mut Vec<u8>, T)) -> Result<ArrayRef, MisfitAt> {
        write_each(exact, Kind::Text, |row, out| {
            write(out, values[row]);
            Ok(())
        })
    }
    let ticks = || exact.as_primitive::<Int64Type>().values();
    match kind {
        Kind::Time(scale) => each(exact, ticks(), |out, time| temporal::write_time(out, time, scale)),
        Kind::Timestamp(scale) => each(exact, ticks(), |out, ticks| temporal::write_timestamp(out, ticks, scale)),
        Kind::Moment(scale) => {
            each(exact, moments(exact), |out, bytes| temporal::write_moment(out, Moment::from_bytes(bytes), scale))
        }
        _ => each(exact, exact.as_fixed_size_binary().value_data().as_chunks().0, |out, bytes| {
            out.extend_from_slice(uuid::Uuid::from_bytes(bytes).hyphenated().encode_lower(&mut [0; 36]).as_bytes());
        }),
    }
}

fn timestamps(kind: Kind, exact: &ArrayRef, unit: TimeUnit, data_type: &DataType) -> Result<Presented, MisfitAt> {
    let (ticks, mut remainders): (Int64Array, Vec<Remainder>) = match kind {
        Kind::Moment(_) => {
            let moments = moments(exact).iter().map(|bytes| Moment::from_bytes(*bytes));
            let (ticks, offsets): (Vec<_>, _) =
                moments.map(|moment| (moment.utc_ticks, moment.offset_minutes * 10)).unzip();
            (Int64Array::new(ticks.into(), exact.nulls().cloned()), offsets)
        }
        _ => (exact.as_primitive().clone(), Vec::new()),
    };
    let array: ArrayRef = if unit == TimeUnit::Nanosecond {
        if let Some(row) = ticks.values().iter().position(|ticks| ticks.checked_mul(100).is_none()) {
            let reason = "it lies outside 1677 to 2262, the range of a timestamp in nanoseconds";
            return Err(Misfit::new(reason, "Leave out timestamps=nanos, or use timestamps=text.").at(row));
        }
        let nanos: PrimitiveArray<TimestampNanosecondType> = ticks.unary(|ticks| ticks * 100);
        Arc::new(nanos.with_data_type(data_type.clone()))
    } else {
        if matches!(kind, Kind::Timestamp(7) | Kind::Moment(7)) {
            remainders.resize(ticks.len(), 0);
            remainders
                .iter_mut()
                .zip(ticks.values())
                .for_each(|(remainder, ticks)| *remainder += ticks.rem_euclid(10) as Remainder);
        }
        // Floored: rounding would turn the last tick of 9999 into the year 10000.
        let micros: PrimitiveArray<TimestampMicrosecondType> = ticks.unary(|ticks| ticks.div_euclid(10));
        Arc::new(micros.with_data_type(data_type.clone()))
    };
    if remainders.iter().all(|remainder| *remainder == 0) {
        remainders = Vec::new();
    }
    Ok(Presented { array, leaves: vec![(exact.len(), remainders)] })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::table::buffer::ColumnBuffer;
    use crate::table::temporal::{DAYS, TICKS_PER_DAY};

    fn present(moment: Moment, timestamps: Timestamps) -> Result<Presented, MisfitAt> {
        let mut buffer = ColumnBuffer::new(Kind::Moment(7));
        buffer.push_null(0);
        buffer.push_slice(&moment.to_bytes());
        let options = TypeOptions { timestamps, ..Default::default() };
        Presenter::new(Column::new("at", SqlType::DateTimeOffset(7)), "at".into(), &options)
            .present(&buffer.finish(2).unwrap().slice(1, 1))
    }

    #[test]
    fn a_timestamp_past_the_range_of_nanoseconds_is_an_error() {
        let moment = Moment { utc_ticks: temporal::join(*DAYS.end(), 0), offset_minutes: 0 };
        assert!(present(moment, Timestamps::Nanos).unwrap_err().misfit.reason.contains("2262"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_timestamp_and_its_remainder_hold_the_whole_value(day in DAYS, time in 0..TICKS_PER_DAY, offset_minutes in -840..=840_i16) {
            let moment = Moment { utc_ticks: temporal::join(day, time), offset_minutes };
            let Presented { array, leaves } = present(moment, Timestamps::Micros).unwrap();
            let remainder = leaves[0].1.first().copied().unwrap_or(0);
            let micros = array.as_primitive::<TimestampMicrosecondType>().value(0);
            prop_assert_eq!(micros * 10 + i64::from(remainder.rem_euclid(10)), moment.utc_ticks);
            prop_assert_eq!(remainder.div_euclid(10), offset_minutes);
        }
    }
}
