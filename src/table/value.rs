//! Single values, for the places that are not worth an array: parameters, filters and variants.

use std::fmt;

use arrow::array::{Array, AsArray};
use arrow::datatypes::*;
use uuid::Uuid;

use super::decimal::Decimal;
use super::temporal::{self, Moment};
use super::{Kind, Misfit};

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Real(f32),
    Float(f64),
    Decimal(Decimal),
    Text(String),
    Bytes(Vec<u8>),
    Uuid(Uuid),
    Date(i32),
    Time(i64),
    Timestamp(i64),
    Moment(Moment),
}

/// The start of a caller's text, to quote in a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

impl Value {
    /// Reads text as a value of this kind, whatever the column's size or scale.
    pub fn parse(kind: Kind, text: &str) -> Result<Self, Misfit> {
        let bare = text.trim();
        let clock = || temporal::parse_timestamp(bare).filter(|written| written.offset_minutes.is_none());
        let (value, expected, remedy) = match kind {
            Kind::Text => return Ok(Self::Text(text.to_owned())),
            Kind::Bool => {
                let value = match bare.to_ascii_lowercase().as_str() {
                    "true" | "1" => Some(true),
                    "false" | "0" => Some(false),
                    _ => None,
                };
                (value.map(Self::Bool), "a bit", "Write true, false, 1 or 0.")
            }
            Kind::I16 | Kind::I32 | Kind::I64 => {
                (bare.parse().ok().map(Self::Int), "an integer", "Write digits alone, as in -42.")
            }
            Kind::F32 => (bare.parse().ok().filter(|real: &f32| real.is_finite()).map(Self::Real), "a real", NUMBER),
            Kind::F64 => {
                (bare.parse().ok().filter(|float: &f64| float.is_finite()).map(Self::Float), "a float", NUMBER)
            }
            Kind::Decimal(..) => (Decimal::parse(bare).map(Self::Decimal), "a number of at most 38 digits", NUMBER),
            Kind::Bytes => {
                let bytes = hex::decode(bare.strip_prefix("0x").or(bare.strip_prefix("\\x")).unwrap_or(bare)).ok();
                (bytes.map(Self::Bytes), "hexadecimal", "Write two digits a byte, as in 0x00ff.")
            }
            Kind::Uuid => (
                bare.parse().ok().map(Self::Uuid),
                "a uniqueidentifier",
                "Write it as 01234567-89ab-cdef-0123-456789abcdef.",
            ),
            Kind::Date => {
                let day = clock().map(|written| temporal::split(written.ticks)).filter(|(_, time)| *time == 0);
                (day.map(|(day, _)| Self::Date(day)), "a date", "Write it as 2024-01-31.")
            }
            Kind::Time(_) => (
                temporal::parse_time(bare).map(Self::Time),
                "a time",
                "Write it as 13:45:00, with up to 7 fractional digits.",
            ),
            Kind::Timestamp(_) => (
                clock().map(|written| Self::Timestamp(written.ticks)),
                "a date and time without an offset",
                "Write it as 2024-01-31T13:45:00, with up to 7 fractional digits.",
            ),
            Kind::Moment(_) => (
                temporal::parse_timestamp(bare).map(|written| Self::Moment(written.moment())),
                "a date and time",
                "Write it as 2024-01-31T13:45:00+01:00. In a URL, + is %2B.",
            ),
            Kind::Vector(_) => (None, "a value that a vector can be compared with", "Use a query."),
        };
        value.ok_or_else(|| Misfit::new(format!("{} is not {expected}", excerpt(text)), remedy))
    }

    /// A row of an exact array of this kind. A vector is its JSON.
    pub fn at(kind: Kind, exact: &dyn Array, row: usize) -> Self {
        let decimal = |unscaled, scale| Self::Decimal(Decimal { unscaled, scale });
        let long = || exact.as_primitive::<Int64Type>().value(row);
        match kind {
            _ if exact.is_null(row) => Self::Null,
            Kind::Bool => Self::Bool(exact.as_boolean().value(row)),
            Kind::I16 => Self::Int(exact.as_primitive::<Int16Type>().value(row).into()),
            Kind::I32 => Self::Int(exact.as_primitive::<Int32Type>().value(row).into()),
            Kind::I64 => Self::Int(long()),
            Kind::F32 => Self::Real(exact.as_primitive::<Float32Type>().value(row)),
            Kind::F64 => Self::Float(exact.as_primitive::<Float64Type>().value(row)),
            Kind::Decimal(..=9, scale) => decimal(exact.as_primitive::<Decimal32Type>().value(row).into(), scale),
            Kind::Decimal(..=18, scale) => decimal(exact.as_primitive::<Decimal64Type>().value(row).into(), scale),
            Kind::Decimal(_, scale) => decimal(exact.as_primitive::<Decimal128Type>().value(row), scale),
            Kind::Text => Self::Text(exact.as_string::<i32>().value(row).to_owned()),
            Kind::Bytes => Self::Bytes(exact.as_binary::<i32>().value(row).to_vec()),
            Kind::Uuid => Self::Uuid(Uuid::from_bytes(exact.as_fixed_size_binary().value_data().as_chunks().0[row])),
            Kind::Date => Self::Date(exact.as_primitive::<Date32Type>().value(row)),
            Kind::Time(_) => Self::Time(long()),
            Kind::Timestamp(_) => Self::Timestamp(long()),
            Kind::Moment(_) => {
                Self::Moment(Moment::from_bytes(exact.as_fixed_size_binary().value_data().as_chunks().0[row]))
            }
            Kind::Vector(_) => {
                let elements = exact.as_fixed_size_list().value(row);
                Self::Text(format!("{:?}", &elements.as_primitive::<Float32Type>().values()[..]).replace(' ', ""))
            }
        }
    }

    /// How a message shows it.
    pub fn shown(&self) -> String {
        let ticks = match self {
            Self::Text(text) => return excerpt(text),
            Self::Bytes(bytes) if bytes.len() > 30 => return format!("0x{}...", hex::encode(&bytes[..30])),
            Self::Time(ticks) | Self::Timestamp(ticks) | Self::Moment(Moment { utc_ticks: ticks, .. }) => *ticks,
            _ => 0,
        };
        self.text((0..7).find(|scale| ticks % temporal::step(*scale) == 0).unwrap_or(7))
    }

    /// Its text, which [`Value::parse`] reads back. Times get `scale` fractional digits.
    pub fn text(&self, scale: u8) -> String {
        let mut out = Vec::new();
        match self {
            Self::Null => return "NULL".to_owned(),
            Self::Bool(value) => return value.to_string(),
            Self::Int(value) => return value.to_string(),
            Self::Real(value) => return format!("{value:?}"),
            Self::Float(value) => return format!("{value:?}"),
            Self::Decimal(value) => return value.to_string(),
            Self::Text(value) => return value.clone(),
            Self::Bytes(value) => return format!("0x{}", hex::encode(value)),
            Self::Uuid(value) => return value.to_string(),
            Self::Date(day) => temporal::write_date(&mut out, *day),
            Self::Time(time) => temporal::write_time(&mut out, *time, scale),
            Self::Timestamp(ticks) => temporal::write_timestamp(&mut out, *ticks, scale),
            Self::Moment(moment) => temporal::write_moment(&mut out, *moment, scale),
        }
        out.into_iter().map(char::from).collect()
    }
}

const NUMBER: &str = "Write digits with a decimal point, as in -12.5.";

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(7))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_reads_its_own_text() {
        for (kind, text) in [
            (Kind::Bool, "true"),
            (Kind::I64, "-9223372036854775808"),
            (Kind::F32, "0.1"),
            (Kind::F64, "1.7976931348623157e308"),
            (Kind::Decimal(10, 2), "-0.005"),
            (Kind::Text, " padded "),
            (Kind::Bytes, "0x00ff"),
            (Kind::Uuid, "01234567-89ab-cdef-0123-456789abcdef"),
            (Kind::Date, "0001-01-01"),
            (Kind::Time(7), "23:59:59.9999999"),
            (Kind::Timestamp(7), "1969-12-31T23:59:59.0000001"),
            (Kind::Moment(7), "2024-01-01T00:00:00.0000000-00:30"),
        ] {
            assert_eq!(Value::parse(kind, text).unwrap().to_string(), text);
        }
    }

    #[test]
    fn nothing_is_dropped_to_make_text_fit() {
        for (kind, text) in [
            (Kind::Date, "2024-01-01 10:00"),
            (Kind::Timestamp(7), "2024-01-01T10:00Z"),
            (Kind::I32, "1.5"),
            (Kind::F32, "1e39"),
        ] {
            assert!(Value::parse(kind, text).is_err(), "{text}");
        }
    }
}
