//! Turns a file's column into a table's, a batch at a time, by the rules of [`fit`].

use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::buffer::{Buffer, ScalarBuffer};
use arrow::datatypes::*;

use super::buffer::{ColumnBuffer, MAX_VALUE_BYTES, Parts};
use super::decimal::{Decimal, power_of_ten};
use super::evidence::SAFE_DIGITS;
use super::fit::{self, Consent, fit};
use super::incoming::{self, FileColumn, LEGACY_CALENDAR, WKB};
use super::nest::{Layout, Shell};
use super::notation::{Choice, Notation};
use super::value::Value;
use super::{Column, Error, Kind, Misfit, MisfitAt, SqlType, json, name, temporal};

#[derive(Debug, Clone)]
pub struct Converter {
    pub field: FieldRef,
    notation: Option<Notation>,
    pub column: Column,
    consent: Consent,
    /// For each field of a nested column, where the file has it and its converter.
    fields: Vec<(Option<usize>, Converter)>,
}

impl Converter {
    /// `None` is a file without the column.
    pub fn new(file: Option<&FileColumn>, column: Column, consent: Consent) -> Result<Self, Error> {
        let absent = FileColumn::plain("", DataType::Null, true);
        let (file, name) = (file.unwrap_or(&absent), &column.name);
        if file.field.extension_type_name() == Some(WKB) && matches!(column.ty, SqlType::Geography | SqlType::Geometry)
        {
            let detail =
                format!("column `{}` is WKB, and {} takes only the server's own bytes", file.field.name(), column.ty);
            return Err(Error::mismatch(
                name,
                detail,
                "Load it into varbinary(max) and use STGeomFromWKB, or export without spatial=wkb.",
            ));
        }
        let fields = match (&column.nested, &file.nested) {
            (Some(nested), Some((layout, given))) if nested.layout == *layout => {
                let names = incoming::names(given);
                let field = |(position, field): (usize, &Column)| {
                    let source = if *layout == Layout::Struct {
                        name::position(names.iter().map(String::as_str), &field.name)
                    } else {
                        Some(position)
                    };
                    Ok((source, Self::new(source.map(|source| &given[source]), field.clone(), consent)?))
                };
                let fields = nested.fields.iter().enumerate().map(field).collect::<Result<Vec<_>, Error>>()?;
                if let Some(extra) =
                    (0..given.len()).find(|position| fields.iter().all(|(source, _)| *source != Some(*position)))
                    && !consent.drops_fields
                {
                    let detail = format!("the file's `{name}` has a field `{}` that the schema lacks", names[extra]);
                    return Err(Error::mismatch(name, detail, "Add it to the schema."));
                }
                fields
            }
            (Some(_), _) if file.has_values() => {
                return Err(Error::mismatch(
                    name,
                    format!("the file's `{name}` is not a {}", column.type_name()),
                    "Mend the schema.",
                ));
            }
            _ => Vec::new(),
        };
        let notation = file.reading.as_ref().map(|reading| reading.notation.clone());
        Ok(Self { field: file.field.clone(), notation, column, consent, fields })
    }

    /// The exact array, and the values that do not fit, which it holds as NULL.
    pub fn convert(&self, array: &ArrayRef) -> (ArrayRef, Vec<MisfitAt>) {
        if self.column.nested.is_some() {
            return self.nested(array);
        }
        match self.all_at_once(array) {
            Some(exact) => (exact, Vec::new()),
            None => self.one_by_one(array),
        }
    }

    fn nested(&self, array: &ArrayRef) -> (ArrayRef, Vec<MisfitAt>) {
        let refused =
            (0..array.len()).filter(|row| !self.column.nullable && (self.fields.is_empty() || array.is_null(*row)));
        let (ty, mut misfits): (_, Vec<_>) =
            (self.column.data_type(), refused.map(|row| fit::null_refused().at(row)).collect());
        let Some((shell, given)) = Shell::open(array) else { return (new_null_array(&ty, array.len()), misfits) };
        let convert = |(source, converter): &(Option<usize>, Self)| {
            let (exact, inner) = converter.convert(
                &source.map_or_else(|| new_null_array(&DataType::Null, array.len()), |source| given[source].clone()),
            );
            misfits.extend(inner.into_iter().map(|inner| inner.within(&converter.column.name, &shell)));
            exact
        };
        let fields: Vec<_> = self.fields.iter().map(convert).collect();
        misfits.sort_by_key(|misfit| misfit.index);
        // A map has no room for the NULL that stands in for a key.
        let lacks_key = matches!(ty, DataType::Map(..)) && fields[0].null_count() > 0;
        (if lacks_key { new_null_array(&ty, array.len()) } else { shell.close(&ty, fields) }, misfits)
    }

    /// Pushes text that is in the standard spelling of a number or a time and fits as it is.
    fn push_standard(&self, notation: &Notation) -> impl Fn(&mut ColumnBuffer, &str) -> Option<()> {
        let (ty, kind) = (&self.column.ty, self.column.ty.kind());
        let (range, step, has_point) = (ty.range(), fit::resolution(ty), notation.mark == Choice::Is(0));
        let is_iso = notation.pattern.is_none() && *ty != SqlType::DateTime;
        move |buffer, text| {
            let number = || Some(text).filter(|text| has_point || !text.contains('.'));
            let clock = || {
                temporal::parse_timestamp(text)
                    .filter(|written| is_iso && written.offset_minutes.is_none())
                    .map(|written| written.ticks)
            };
            let count = match kind {
                Kind::I16 | Kind::I32 | Kind::I64 => text.parse::<i64>().ok()?.into(),
                Kind::Decimal(precision, scale) => Decimal::parse(number()?)?.exactly(precision, scale)?,
                Kind::Date => clock().map(temporal::split).filter(|(_, time)| *time == 0)?.0.into(),
                Kind::Timestamp(_) => clock().filter(|ticks| ticks % step == 0)?.into(),
                Kind::F64 => {
                    let is_safe = |text: &&str| text.len() <= SAFE_DIGITS && text.bytes().all(|byte| byte <= b'9');
                    return number().filter(is_safe)?.parse::<f64>().ok().map(|float| buffer.push(float));
                }
                _ => return None,
            };
            range
                .as_ref()?
                .contains(&count)
                .then(|| if kind == Kind::I16 { buffer.push(count as i16) } else { buffer.push_decimal(count) })
        }
    }

    fn one_by_one(&self, array: &ArrayRef) -> (ArrayRef, Vec<MisfitAt>) {
        let (column, kind) = (&self.column, self.column.ty.kind());
        let push = |buffer: &mut ColumnBuffer, row, value, nanos| {
            fit(value, nanos, column, self.consent).map(|value| buffer.push_fitted(row, &value))
        };
        let is_text = kind == Kind::Text && column.ty != SqlType::Variant;
        match self.field.data_type() {
            DataType::Utf8
                if let Some(notation) =
                    self.notation.as_ref().filter(|_| !matches!(kind, Kind::Text | Kind::Vector(_))) =>
            {
                let (texts, standard) = (array.as_string::<i32>(), self.push_standard(notation));
                self.each(array, |buffer, row| match standard(buffer, texts.value(row)) {
                    Some(()) => Ok(()),
                    None => push(buffer, row, notation.read(kind, texts.value(row))?, 0),
                })
            }
            DataType::Utf8View if is_text => {
                let texts = array.as_string_view();
                self.each(array, |buffer, row| {
                    let text = texts.value(row);
                    fit::check_text(text, column).map(|()| buffer.push_bytes(text.as_bytes()))
                })
            }
            DataType::Utf8View if !matches!(kind, Kind::Text | Kind::Vector(_)) => {
                let texts = array.as_string_view();
                self.each(array, |buffer, row| push(buffer, row, fit::parse(kind, texts.value(row))?, 0))
            }
            DataType::BinaryView if kind == Kind::Bytes => {
                let values = array.as_binary_view();
                self.each(array, |buffer, row| {
                    fit::check_bytes(values.value(row), &column.ty).map(|()| buffer.push_bytes(values.value(row)))
                })
            }
            ty if ty.is_nested() => {
                let write = json::writer(&self.field, array, self.consent);
                self.each(array, |buffer, row| {
                    let mut json = Vec::new();
                    write(row, &mut json)?;
                    push(buffer, row, Value::Text(String::from_utf8(json).expect("JSON is UTF-8")), 0)
                })
            }
            _ => {
                let values = incoming::values(&self.field, array);
                self.each(array, |buffer, row| values(row).and_then(|(value, nanos)| push(buffer, row, value, nanos)))
            }
        }
    }

    fn each(
        &self,
        array: &ArrayRef,
        push: impl Fn(&mut ColumnBuffer, usize) -> Result<(), Misfit>,
    ) -> (ArrayRef, Vec<MisfitAt>) {
        let (mut buffer, mut misfits) = (ColumnBuffer::new(self.column.ty.kind()), Vec::new());
        buffer.reserve(array.len(), incoming::weight(array));
        let nulls = array.logical_nulls();
        for row in 0..array.len() {
            let misfit = match nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                true => (!self.column.nullable).then(fit::null_refused),
                false => match push(&mut buffer, row) {
                    Ok(()) => continue,
                    Err(misfit) => Some(misfit),
                },
            };
            buffer.push_null(row);
            misfits.extend(misfit.map(|misfit| misfit.at(row)));
        }
        (buffer.finish(array.len()).expect("each row got one value of the column's kind"), misfits)
    }

    /// The usual pairs of types, checked as whole arrays. `None` leaves the verdict to [`fit`].
    fn all_at_once(&self, array: &ArrayRef) -> Option<ArrayRef> {
        let (ty, kind) = (&self.column.ty, self.column.ty.kind());
        if (!self.column.nullable && array.null_count() > 0) || self.field.metadata().contains_key(LEGACY_CALENDAR) {
            return None;
        }
        let is_timestamp = matches!(self.field.data_type(), DataType::Timestamp(..));
        let to_scale = match kind {
            Kind::I16 | Kind::I32 | Kind::I64 => Some(0),
            Kind::Decimal(_, scale) => Some(scale),
            _ => None,
        };
        let rescale = |from: i8| Some((power_of_ten(to_scale?.checked_sub(from.try_into().ok()?)?), 1, 1));
        let ticks = |nanos: i64| {
            let step = (fit::resolution(ty) * 100 / nanos).max(1);
            (*ty != SqlType::DateTime).then_some((i128::from((nanos / 100).max(1)), (100 / nanos).max(1), step))
        };
        let takes_any_text = || {
            *ty != SqlType::Variant
                && ty.capacity().is_none()
                && self.column.code_page.is_none()
                && incoming::weight(array) <= MAX_VALUE_BYTES
        };
        // A count must be a multiple of `step`, and becomes `count / divisor * factor`.
        let (factor, divisor, step) = match (array.data_type(), kind) {
            (DataType::Boolean, Kind::Bool) => return Some(array.clone()),
            (DataType::Utf8View, Kind::Text) if takes_any_text() => {
                return arrow::compute::cast(array, &DataType::Utf8).ok();
            }
            (DataType::Utf8, Kind::Text) if *ty != SqlType::Variant => {
                let mut texts = array.as_string::<i32>().iter().flatten();
                return (takes_any_text() || texts.all(|text| fit::check_text(text, &self.column).is_ok()))
                    .then(|| array.clone());
            }
            (DataType::Float32, Kind::F32) => {
                return array
                    .as_primitive::<Float32Type>()
                    .values()
                    .iter()
                    .all(|real| real.is_finite())
                    .then(|| array.clone());
            }
            (DataType::Float64, Kind::F64) => {
                return array
                    .as_primitive::<Float64Type>()
                    .values()
                    .iter()
                    .all(|float| float.is_finite())
                    .then(|| array.clone());
            }
            (DataType::Timestamp(unit, _), Kind::Timestamp(_)) | (DataType::Time64(unit), Kind::Time(_)) => {
                ticks(incoming::nanos_per(*unit))?
            }
            (DataType::Timestamp(..), Kind::Moment(scale)) => {
                let clock = Self { column: Column::new("", SqlType::DateTime2(scale)), ..self.clone() };
                let ticks = incoming::counts::<i64>(&clock.all_at_once(array)?);
                let moments =
                    ticks.iter().map(|&utc_ticks| temporal::Moment { utc_ticks, offset_minutes: 0 }.to_bytes());
                let values = Buffer::from_vec(moments.collect::<Vec<_>>().into_flattened());
                return Parts { values, offsets: vec![0], nulls: array.nulls().cloned() }
                    .into_array(kind, array.len())
                    .ok();
            }
            (DataType::Int64, Kind::Timestamp(_)) if is_timestamp => ticks(100)?,
            (DataType::Int16 | DataType::Int32 | DataType::Int64, _) if !is_timestamp => rescale(0)?,
            (DataType::Decimal32(_, scale) | DataType::Decimal64(_, scale) | DataType::Decimal128(_, scale), _) => {
                rescale(*scale)?
            }
            (DataType::Date32, Kind::Date) => (1, 1, 1),
            _ => return None,
        };
        let range = ty.range()?;
        let (range, width) = (range.start() / factor..=range.end() / factor, kind.width()?);
        let values = match array.data_type().primitive_width()? {
            2 => scaled(incoming::counts::<i16>(array), range, factor, width),
            4 => scaled(incoming::counts::<i32>(array), range, factor, width),
            8 => {
                let mut counts = incoming::counts::<i64>(array);
                if step > 1 && counts.iter().any(|count| count % step != 0) {
                    return None;
                }
                if divisor > 1 {
                    counts = counts.iter().map(|count| count / divisor).collect();
                }
                scaled(counts, range, factor, width)
            }
            _ => scaled(incoming::counts::<i128>(array), range, factor, width),
        }?;
        Parts { values, offsets: vec![0], nulls: array.nulls().cloned() }.into_array(kind, array.len()).ok()
    }
}

/// The counts times `factor`, each in `width` bytes, if all lie in the range.
fn scaled<T>(counts: ScalarBuffer<T>, range: RangeInclusive<i128>, factor: i128, width: usize) -> Option<Buffer>
where
    T: ArrowNativeType + Ord + Into<i128>,
{
    let first = *counts.first()?;
    let (least, most) = counts.iter().fold((first, first), |(least, most), &count| (least.min(count), most.max(count)));
    let products = counts.iter().map(|&count| count.into().wrapping_mul(factor));
    (range.contains(&least.into()) && range.contains(&most.into())).then(|| match width {
        _ if (factor, width) == (1, size_of::<T>()) => counts.inner().clone(),
        2 => Buffer::from_vec(products.map(|product| product as i16).collect()),
        4 => Buffer::from_vec(products.map(|product| product as i32).collect()),
        8 => Buffer::from_vec(products.map(|product| product as i64).collect()),
        _ => Buffer::from_vec(products.collect()),
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 20_000, ..crate::seeded() })]
        #[test]
        fn the_whole_array_path_agrees_with_the_rules(
            count in (any::<i64>(), 0..64, 0..10_u32).prop_map(|(count, shift, zeros)| (count >> shift) / 10_i64.pow(zeros) * 10_i64.pow(zeros)),
            from in select(vec![
                "Int16", "Int32", "Int64", "Date32", "Decimal128(30, 2)", "Time64(µs)", "Time64(ns)",
                "Timestamp(s)", "Timestamp(ms)", "Timestamp(µs)", "Timestamp(ns)",
            ]),
            to in select(vec![
                "tinyint", "int", "bigint", "decimal(9,2)", "decimal(38,20)", "money", "smallmoney", "date", "time(3)",
                "time(7)", "smalldatetime", "datetime", "datetime2(0)", "datetime2(7)", "datetimeoffset(3)",
            ]),
        ) {
            let from: DataType = from.parse().unwrap();
            let array = arrow::compute::cast(&Int64Array::from(vec![Some(count), None]), &from).unwrap();
            let converter = Converter::new(Some(&FileColumn::new(Arc::new(Field::new("c", from, true)), &[])), Column::new("c", to.parse().unwrap()), Consent::default()).unwrap();
            prop_assert_eq!(converter.convert(&array), converter.one_by_one(&array));
        }
    }
}
