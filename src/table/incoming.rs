//! A file's columns as readers hand them over, and their single values.
//!
//! A field gives the logical type, in one of the layouts that [`plain`] leaves. A timestamp's array
//! may be wider than its field says: `Int64` ticks or a [`Moment`] where remainders have come back,
//! or the twelve bytes of an INT96. A text file's values are `Utf8`, and come with a [`Reading`].

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, downcast_integer_array};
use arrow::datatypes::*;

use super::buffer::BATCH_BYTES;
use super::decimal::Decimal;
use super::declared::Declared;
use super::evidence::Reading;
use super::nest::Layout;
use super::temporal::{self, DAY_1900, DAYS, Moment, TICKS_PER_DAY};
use super::value::Value;
use super::{Batch, Column, Kind, Misfit, name};

/// The key of a field's metadata that marks dates as being in the hybrid Julian calendar.
pub const LEGACY_CALENDAR: &str = "parqway.legacy_calendar";
pub const EXTENSION: &str = "ARROW:extension:name";
pub const WKB: &str = "geoarrow.wkb";

#[derive(Debug, Clone)]
pub struct FileColumn {
    pub field: FieldRef,
    /// The SQL column that the file says it came from, or that the caller has declared.
    pub recorded: Option<Column>,
    pub reading: Option<Reading>,
    /// Of a struct, a list or a map.
    pub nested: Option<(Layout, Vec<FileColumn>)>,
    /// Whether some of a JSON file's objects leave this key out.
    pub is_sometimes_absent: bool,
}

impl FileColumn {
    /// A tool that rewrote a file may have kept what was recorded and changed the column, so that
    /// counts only if an export could have given this field.
    pub fn new(field: FieldRef, recorded: &[Declared]) -> Self {
        let declared = recorded.iter().find(|column| column.name == *field.name());
        let column = declared
            .and_then(|declared| declared.column().ok())
            .filter(|column| column.nested.is_none() && could_give(column.ty.kind(), &field));
        let inner = |fields: Vec<FieldRef>| {
            fields
                .into_iter()
                .map(|field| Self::new(field, declared.map_or(&[], |declared| &declared.fields)))
                .collect()
        };
        Self {
            nested: Layout::of(&field).filter(|_| column.is_none()).map(|(layout, fields)| (layout, inner(fields))),
            recorded: column.map(|column| Column { nullable: field.is_nullable(), ..column }),
            reading: None,
            is_sometimes_absent: false,
            field,
        }
    }

    pub fn plain(name: &str, ty: DataType, nullable: bool) -> Self {
        Self::new(Arc::new(Field::new(name, ty, nullable)), &[])
    }

    pub fn text(name: &str, reading: Reading) -> Self {
        Self { reading: Some(reading), ..Self::plain(name, DataType::Utf8, true) }
    }

    pub fn has_values(&self) -> bool {
        *self.field.data_type() != DataType::Null
            && self.reading.as_ref().is_none_or(|reading| reading.inferred.is_some())
    }

    /// The name of this column, or of a field of its structs, that some records leave out.
    /// A list is loaded as a whole, so what its entries leave out does not count.
    pub fn absent_key(&self) -> Option<String> {
        match &self.nested {
            _ if self.is_sometimes_absent => Some(self.field.name().clone()),
            Some((Layout::Struct, fields)) => {
                Some(format!("{}.{}", self.field.name(), fields.iter().find_map(Self::absent_key)?))
            }
            _ => None,
        }
    }

    /// Takes a caller's word for its type, at every depth.
    pub fn declare(&mut self, column: &Column) {
        let (Some((layout, fields)), Some(nested)) = (&mut self.nested, &column.nested) else {
            if column.nested.is_none() {
                (self.recorded, self.nested) = (Some(column.clone()), None);
            }
            return;
        };
        for (position, field) in fields.iter_mut().enumerate() {
            let position = if *layout == Layout::Struct {
                name::find_column(&nested.fields, field.field.name()).ok()
            } else {
                Some(position)
            };
            position.and_then(|position| nested.fields.get(position)).inspect(|declared| field.declare(declared));
        }
    }
}

fn could_give(kind: Kind, field: &Field) -> bool {
    use DataType::*;
    match (kind, field.data_type()) {
        (Kind::Text | Kind::Uuid | Kind::Time(_) | Kind::Timestamp(_) | Kind::Moment(_), Utf8View) => true,
        (Kind::Bytes, BinaryView) => field.extension_type_name() != Some(WKB),
        (Kind::Time(_), Time64(_))
        | (Kind::Timestamp(_) | Kind::Moment(_), Timestamp(..))
        | (Kind::Vector(_), List(_)) => true,
        (Kind::Decimal(precision, scale), &(Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s))) => {
            (precision, scale as i8) == (p, s)
        }
        (kind, given) => kind.data_type() == *given,
    }
}

/// The one layout of each logical type that converters read. Text and bytes are views, so that a
/// dictionary's value is not copied for every row.
pub fn plain(field: &Field, leaf: &mut impl FnMut(Field) -> Field) -> Field {
    use DataType::*;
    let mut child = |field: &FieldRef| Arc::new(plain(field, leaf));
    let with = |ty: DataType| field.clone().with_data_type(ty);
    match field.data_type() {
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
            with(List(child(item)))
        }
        Struct(fields) => with(Struct(fields.iter().map(child).collect())),
        Map(entries, _) => with(Map(child(entries), false)),
        Dictionary(_, values) => plain(&with((**values).clone()), leaf),
        RunEndEncoded(_, values) => plain(&with(values.data_type().clone()), leaf),
        Utf8 | LargeUtf8 => leaf(with(Utf8View)),
        Binary | LargeBinary => leaf(with(BinaryView)),
        Duration(_) => leaf(with(Int64)),
        _ => leaf(field.clone()),
    }
}

/// The same type, but a decimal in 128 bits.
pub fn widened(ty: &DataType) -> DataType {
    match *ty {
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            DataType::Decimal128(precision, scale)
        }
        _ => ty.clone(),
    }
}

/// About how many bytes these rows take once each has its own copy of its values.
pub fn weight(array: &dyn Array) -> usize {
    let span = |offsets: &[i32]| (offsets[offsets.len() - 1] - offsets[0]) as usize;
    let nested = |values: &dyn Array, offsets: &[i32]| weight(&values.slice(offsets[0] as usize, span(offsets)));
    let own = match array.data_type() {
        DataType::Utf8 => span(array.as_string::<i32>().value_offsets()),
        DataType::Utf8View => array.as_string_view().lengths().map(|length| length as usize).sum(),
        DataType::BinaryView => array.as_binary_view().lengths().map(|length| length as usize).sum(),
        DataType::FixedSizeBinary(width) => array.len() * *width as usize,
        DataType::List(_) => nested(array.as_list::<i32>().values(), array.as_list::<i32>().value_offsets()),
        DataType::Map(..) => nested(array.as_map().entries(), array.as_map().value_offsets()),
        DataType::Struct(fields) => {
            let named = fields.iter().zip(array.as_struct().columns());
            named.map(|(field, child)| field.name().len() * array.len() + weight(child)).sum()
        }
        _ => 0,
    };
    own + 8 * array.len()
}

/// A batch in pieces that are small enough to convert, each with its columns' weights. A dictionary's
/// long value is small in the file, and large once every row has it.
pub fn pieces(batch: Batch) -> impl Iterator<Item = (Batch, Vec<usize>)> {
    let mut pending = vec![batch];
    std::iter::from_fn(move || {
        loop {
            let piece = pending.pop()?;
            let weights: Vec<_> = piece.arrays.iter().map(|array| weight(array)).collect();
            if piece.rows <= 1 || weights.iter().sum::<usize>() <= 3 * BATCH_BYTES {
                return Some((piece, weights));
            }
            pending.extend(piece.halves());
        }
    })
}

/// The names that a file's columns go by.
pub fn names(columns: &[FileColumn]) -> Vec<String> {
    name::distinct(columns.iter().map(|column| column.field.name().clone()).collect())
}

/// All the names that these files have, and where each file has each.
pub fn merge_names<'a>(files: impl Iterator<Item = &'a [FileColumn]>) -> (Vec<String>, Vec<Vec<Option<usize>>>) {
    let (mut all, mut positions) = (Vec::<String>::new(), Vec::new());
    for columns in files {
        let (known, mut found) = (all.len(), vec![None; all.len()]);
        for (position, name) in names(columns).into_iter().enumerate() {
            match name::position(all[..known].iter().map(String::as_str), &name) {
                Some(index) => found[index] = Some(position),
                None => {
                    all.push(name);
                    found.push(Some(position));
                }
            }
        }
        positions.push(found);
    }
    positions.iter_mut().for_each(|found| found.resize(all.len(), None));
    (all, positions)
}

/// Gives a row's value, and the nanoseconds of a time beyond its last tick. The row is not NULL.
pub type Values<'a> = Box<dyn Fn(usize) -> Result<(Value, u8), Misfit> + 'a>;

pub fn nanos_per(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    }
}

/// An array of 32 or 64 bits, whatever they count.
pub fn counts<T: ArrowNativeType>(array: &dyn Array) -> arrow::buffer::ScalarBuffer<T> {
    let data = array.to_data();
    arrow::buffer::ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// The values of a column that is not nested.
pub fn values<'a>(field: &Field, array: &'a ArrayRef) -> Values<'a> {
    fn each<'a>(read: impl Fn(usize) -> Value + 'a) -> Values<'a> {
        Box::new(move |row| Ok((read(row), 0)))
    }
    let whole =
        |number: i128| i64::try_from(number).map_or(Value::Decimal(Decimal { unscaled: number, scale: 0 }), Value::Int);
    let decimal = |unscaled: i256, scale: i8| match (unscaled.to_i128(), u8::try_from(scale)) {
        (Some(unscaled), Ok(scale @ ..=38)) if unscaled.unsigned_abs() < 10_u128.pow(38) => {
            Value::Decimal(Decimal { unscaled, scale })
        }
        _ => Value::Text(Decimal256Type::format_decimal(unscaled, 76, scale)),
    };
    let (fixed, array) = (array.as_fixed_size_binary_opt(), array.as_ref());
    match *field.data_type() {
        DataType::Null => each(|_| Value::Null),
        DataType::Boolean => each(|row| Value::Bool(array.as_boolean().value(row))),
        ref ty if ty.is_integer() => {
            downcast_integer_array!(array => each(move |row| whole(array.value(row).into())), _ => unreachable!("it is an integer"))
        }
        DataType::Float16 => each(|row| Value::Real(array.as_primitive::<Float16Type>().value(row).into())),
        DataType::Float32 => each(|row| Value::Real(array.as_primitive::<Float32Type>().value(row))),
        DataType::Float64 => each(|row| Value::Float(array.as_primitive::<Float64Type>().value(row))),
        DataType::Decimal32(_, scale) => {
            each(move |row| decimal(array.as_primitive::<Decimal32Type>().value(row).into(), scale))
        }
        DataType::Decimal64(_, scale) => {
            each(move |row| decimal(array.as_primitive::<Decimal64Type>().value(row).into(), scale))
        }
        DataType::Decimal128(_, scale) => {
            each(move |row| decimal(i256::from_i128(array.as_primitive::<Decimal128Type>().value(row)), scale))
        }
        DataType::Decimal256(_, scale) => {
            each(move |row| decimal(array.as_primitive::<Decimal256Type>().value(row), scale))
        }
        DataType::Utf8 => each(|row| Value::Text(array.as_string::<i32>().value(row).to_owned())),
        DataType::Utf8View => each(|row| Value::Text(array.as_string_view().value(row).to_owned())),
        DataType::BinaryView => each(|row| Value::Bytes(array.as_binary_view().value(row).to_vec())),
        DataType::FixedSizeBinary(16) if field.extension_type_name() == Some("arrow.uuid") => each(|row| {
            Value::Uuid(uuid::Uuid::from_bytes(array.as_fixed_size_binary().value_data().as_chunks().0[row]))
        }),
        DataType::FixedSizeBinary(_) => each(|row| Value::Bytes(array.as_fixed_size_binary().value(row).to_vec())),
        // Parquet's three unsigned counts, as an ISO 8601 duration.
        DataType::Interval(_) if fixed.is_some() => each(|row| {
            let parts = array.as_fixed_size_binary().value(row).as_chunks().0;
            let [months, days, millis] = [0, 1, 2].map(|index| u32::from_le_bytes(parts[index]));
            Value::Text(format!("P{months}M{days}DT{}.{:03}S", millis / 1000, millis % 1000))
        }),
        DataType::Date32 | DataType::Date64 | DataType::Time32(_) | DataType::Time64(_) | DataType::Timestamp(..) => {
            times(field, array)
        }
        ref other => {
            let misfit = Misfit::new(
                format!("it is of the type {other}, which has no SQL type"),
                "Leave it out with `columns`.",
            );
            Box::new(move |_| Err(misfit.clone()))
        }
    }
}

fn times<'a>(field: &Field, array: &'a dyn Array) -> Values<'a> {
    const NANOS_PER_DAY: i64 = TICKS_PER_DAY * 100;
    const JULIAN_1970: i128 = 2_440_588;
    const DAY_1582_10_15: i32 = -141_427;
    let ty = field.data_type().clone();
    let unit = match (&ty, array.data_type()) {
        (_, DataType::Int64) => 100,
        (DataType::Time32(unit) | DataType::Time64(unit) | DataType::Timestamp(unit, _), _) => nanos_per(*unit),
        (DataType::Date64, _) => 1_000_000,
        _ => NANOS_PER_DAY,
    };
    let bytes = || array.as_fixed_size_binary().value_data();
    // Nanoseconds since 1970 or since midnight, and an offset.
    let read: Box<dyn Fn(usize) -> (i128, i16)> = match array.data_type() {
        DataType::FixedSizeBinary(12) => Box::new(move |row| {
            let [nanos @ .., a, b, c, d] = bytes().as_chunks::<12>().0[row];
            let day = i128::from(i32::from_le_bytes([a, b, c, d])) - JULIAN_1970;
            (day * i128::from(NANOS_PER_DAY) + i128::from(i64::from_le_bytes(nanos)), 0)
        }),
        DataType::FixedSizeBinary(_) => Box::new(move |row| {
            let moment = Moment::from_bytes(bytes().as_chunks().0[row]);
            (i128::from(moment.utc_ticks) * 100, moment.offset_minutes)
        }),
        DataType::Date32 | DataType::Time32(_) => {
            let counts = counts::<i32>(array);
            Box::new(move |row| (i128::from(counts[row]) * i128::from(unit), 0))
        }
        _ => {
            let counts = counts::<i64>(array);
            Box::new(move |row| (i128::from(counts[row]) * i128::from(unit), 0))
        }
    };
    // Spark's old calendar differs from ours before these days, by amounts that need its time zone rules.
    let first_safe = field.metadata().contains_key(LEGACY_CALENDAR).then_some(if ty == DataType::Date32 {
        DAY_1582_10_15
    } else {
        DAY_1900
    });
    Box::new(move |row| {
        let (total, offset_minutes) = read(row);
        let whole_ticks = total.div_euclid(100);
        let nanos = (total - whole_ticks * 100) as u8;
        let ticks = i64::try_from(whole_ticks).unwrap_or(i64::MAX);
        let (day, time) = temporal::split(ticks);
        let value = match ty {
            DataType::Time32(_) | DataType::Time64(_) if day == 0 => Value::Time(ticks),
            DataType::Time32(_) | DataType::Time64(_) => {
                return Err(Misfit::new(format!("{total} ns is not a time of day"), "Mend the value."));
            }
            _ if !DAYS.contains(&day) => {
                let year = 1970 + total.div_euclid(i128::from(NANOS_PER_DAY)) * 400 / 146_097;
                let reason = format!("it lies near the year {year}, and SQL Server's years run from 1 to 9999");
                return Err(Misfit::new(reason, "Mend the value, or leave the column out with `columns`."));
            }
            _ if first_safe.is_some_and(|first| day < first) => {
                return Err(Misfit::new(
                    format!(
                        "Spark wrote it in its legacy calendar, in which {} stands for another day or time",
                        Value::Date(day)
                    ),
                    "Write the file again with spark.sql.parquet.datetimeRebaseModeInWrite and int96RebaseModeInWrite set to CORRECTED.",
                ));
            }
            DataType::Date32 | DataType::Date64 if time == 0 => Value::Date(day),
            DataType::Timestamp(_, Some(_)) => Value::Moment(Moment { utc_ticks: ticks, offset_minutes }),
            _ => Value::Timestamp(ticks),
        };
        Ok((value, nanos))
    })
}
