//! Whether one value fits one column. These are the rules of every import, on every engine.

use super::decimal::Decimal;
use super::param::Param;
use super::temporal::{self, Moment, TICKS_PER_DAY, TICKS_PER_MINUTE};
use super::value::{Value, excerpt};
use super::variant::Variant;
use super::{Column, Kind, Misfit, SqlType, buffer};

/// The changes to values that a caller has allowed.
#[derive(Debug, Default, Clone, Copy)]
pub struct Consent {
    pub round: bool,
    pub nan_as_null: bool,
    /// A file can hold NaN and the infinities, which a database cannot.
    pub keeps_nan: bool,
    /// A struct's fields that its column lacks are left out, and are no error.
    pub drops_fields: bool,
}

const WIDEN: &str = "Widen the column, or mend the value.";
const ROUND: &str = "Use round=true to round it, or give the column more digits.";
const OTHER_TYPE: &str = "Load it into a column of another type, or leave it out with `columns`.";

pub fn null_refused() -> Misfit {
    Misfit::new("it is NULL, and the column is a key or NOT NULL", "Give it a value, or let the column hold NULL.")
}

pub fn not_finite(value: &Value) -> Misfit {
    Misfit::new(format!("{value} is not a number that SQL Server can store"), "Use nan=null to load it as NULL.")
}

/// The value as the column stores it. A time can come with `nanos` beyond its last tick.
pub fn fit(value: Value, nanos: u8, column: &Column, consent: Consent) -> Result<Value, Misfit> {
    let (ty, kind) = (&column.ty, column.ty.kind());
    let refuse = |what: &str, remedy| Misfit::new(format!("{} {what} {ty}", value.shown()), remedy);
    let other_type = || refuse("is not a value for", OTHER_TYPE);
    let outside = || refuse("lies outside the range of", WIDEN);
    let inexact = || match nanos {
        0 => refuse("has more digits than", ROUND),
        _ => refuse(&format!("and {nanos} ns has more digits than"), "Use round=true to round it."),
    };
    let in_range =
        |count: i128| ty.range().is_some_and(|range| range.contains(&count)).then_some(count).ok_or_else(outside);
    let clock = |ticks: i64| {
        in_range(ticks.into())?;
        match nearest(ticks, nanos, ty) {
            near if (near, nanos) == (ticks, 0) => Ok(near),
            _ if !consent.round => Err(inexact()),
            near if in_range(near.into()).is_ok() => Ok(near),
            // The last moments of a type's range round down, to stay inside it.
            near => Ok(nearest(near - if *ty == SqlType::DateTime { 30_000 } else { resolution(ty) }, 0, ty)),
        }
    };

    Ok(match (kind, &value) {
        (_, Value::Null) if column.nullable => Value::Null,
        (_, Value::Null) => return Err(null_refused()),
        (_, Value::Real(_) | Value::Float(_)) if !float(&value).is_some_and(f64::is_finite) => {
            return match (kind, float(&value)) {
                _ if consent.nan_as_null => fit(Value::Null, 0, column, consent),
                (Kind::F32, Some(special)) if consent.keeps_nan => Ok(Value::Real(special as f32)),
                (Kind::F64, Some(special)) if consent.keeps_nan => Ok(Value::Float(special)),
                _ => Err(not_finite(&value)),
            };
        }
        (Kind::Text, _) if *ty == SqlType::Variant => match &value {
            Value::Text(text) if Variant::from_json(text).is_some() => value,
            _ if nanos > 0 && !consent.round => return Err(inexact()),
            _ => match Param::new(value.clone()) {
                Param { ty, value } if Variant::holds(&ty) => {
                    Value::Text(Variant { ty, value, collation: None }.to_json())
                }
                _ => return Err(refuse("is longer than the 8000 bytes of", WIDEN)),
            },
        },
        (Kind::Text, Value::Text(text)) => check_text(text, column).map(|()| value)?,
        (Kind::Text, Value::Bytes(bytes)) => {
            let text = str::from_utf8(bytes).map_err(|_| refuse("is not UTF-8, so it is no text for", OTHER_TYPE))?;
            return fit(Value::Text(text.to_owned()), 0, column, consent);
        }
        (Kind::Text, _) => return fit(Value::Text(spell(&value, nanos)), 0, column, consent),
        (Kind::Vector(dimensions), Value::Text(json)) => {
            let elements = serde_json::from_str::<Vec<f32>>(json).ok();
            let fits = |all: &Vec<f32>| all.len() == usize::from(dimensions) && all.iter().all(|one| one.is_finite());
            Value::Bytes(elements.filter(fits).ok_or_else(other_type)?.into_iter().flat_map(f32::to_le_bytes).collect())
        }
        (_, Value::Text(text)) => return fit(parse(kind, text)?, 0, column, consent),

        (Kind::Bytes, Value::Bytes(bytes)) => check_bytes(bytes, ty).map(|()| value)?,
        (Kind::Bytes, Value::Uuid(uuid)) => return fit(Value::Bytes(uuid.as_bytes().into()), 0, column, consent),
        (Kind::Uuid, Value::Uuid(_)) => value,
        // Sixteen bytes are a UUID in the order of its text. Older writers leave text unmarked.
        (Kind::Uuid, Value::Bytes(bytes)) => Value::Uuid(
            uuid::Uuid::from_slice(bytes).or_else(|_| uuid::Uuid::try_parse_ascii(bytes)).map_err(|_| other_type())?,
        ),

        (Kind::F64, Value::Float(_)) | (Kind::F32, Value::Real(_)) => value,
        (Kind::F64, &Value::Real(real)) => Value::Float(real.into()),
        (Kind::F32 | Kind::F64, _) => {
            let wide = float(&value).ok_or_else(other_type)?;
            let near = match value {
                Value::Decimal(exact) if kind == Kind::F32 => {
                    Value::Real(exact.to_string().parse().unwrap_or(wide as f32))
                }
                _ if kind == Kind::F32 => Value::Real(wide as f32),
                _ => Value::Float(wide),
            };
            // The double 0.1 fits a real, which shows as 0.1 too.
            let same = match value {
                Value::Float(_) => float(&near) == Some(wide) || near.text(0).parse() == Ok(wide),
                // Its shortest spelling, or one with more digits that are all its own.
                _ => number(&value).zip(float(&near)).is_some_and(|(given, kept)| {
                    let spellings = [near.text(0), format!("{kept:.*}", usize::from(given.scale))];
                    spellings.iter().filter_map(|text| Decimal::parse(text)).any(|kept| given.compare(kept).is_eq())
                }),
            };
            match float(&near).is_some_and(f64::is_finite) {
                true if same || consent.round => near,
                true => return Err(inexact()),
                false => return Err(outside()),
            }
        }
        (Kind::Bool | Kind::I16 | Kind::I32 | Kind::I64 | Kind::Decimal(..), _) => {
            let scale = if let Kind::Decimal(_, scale) = kind { scale } else { 0 };
            let exact = match (number(&value), float(&value)) {
                (Some(exact), _) => exact,
                (None, None) => return Err(other_type()),
                (None, Some(large)) if large.abs() >= 1.0 => return Err(outside()),
                (None, Some(tiny)) => {
                    Decimal::parse(&format!("{tiny:.38}")).filter(|_| consent.round).ok_or_else(inexact)?
                }
            };
            let near = exact.rounded(scale);
            let unscaled = in_range(near.exactly(38, scale).ok_or_else(outside)?)?;
            match kind {
                _ if exact.scale > scale && !consent.round && near.compare(exact).is_ne() => return Err(inexact()),
                Kind::Bool => Value::Bool(unscaled == 1),
                Kind::Decimal(..) => Value::Decimal(Decimal { unscaled, scale }),
                _ => Value::Int(unscaled as i64),
            }
        }

        (Kind::Time(_), &Value::Time(ticks)) => Value::Time(clock(ticks)?),
        (Kind::Date | Kind::Timestamp(_) | Kind::Moment(_), _) => {
            let Moment { utc_ticks, offset_minutes } = match value {
                Value::Date(day) => Moment { utc_ticks: temporal::join(day, 0), offset_minutes: 0 },
                Value::Timestamp(utc_ticks) => Moment { utc_ticks, offset_minutes: 0 },
                Value::Moment(moment) => moment,
                _ => return Err(other_type()),
            };
            match (kind, temporal::split(utc_ticks)) {
                (Kind::Moment(_), _) => {
                    let moment = Moment { utc_ticks: clock(utc_ticks)?, offset_minutes };
                    in_range(moment.local_ticks().into()).map(|_| Value::Moment(moment))?
                }
                _ if offset_minutes != 0 && !consent.round => {
                    let remedy = "Use a datetimeoffset column, or round=true to load it as UTC.";
                    return Err(refuse("has an offset, for which there is no room in", remedy));
                }
                (Kind::Timestamp(_), _) => Value::Timestamp(clock(utc_ticks)?),
                (_, (day, time)) if (time, nanos) == (0, 0) || consent.round => {
                    Value::Date(in_range(day.into())? as i32)
                }
                _ => {
                    return Err(refuse(
                        "has a time of day, for which there is no room in",
                        "Use round=true to drop it.",
                    ));
                }
            }
        }
        _ => return Err(other_type()),
    })
}

/// Text as a value for a column of this kind, in the looser spellings that files have.
pub fn parse(kind: Kind, text: &str) -> Result<Value, Misfit> {
    // A number keeps its digits until `fit` has seen whether a float can.
    if matches!(kind, Kind::F32 | Kind::F64)
        && let Ok(Value::Float(wide)) = Value::parse(Kind::F64, text)
    {
        return Ok(Decimal::parse(text.trim())
            .filter(|exact| exact.unscaled != 0)
            .map_or(Value::Float(wide), Value::Decimal));
    }
    Value::parse(kind, text).or_else(|misfit| {
        let looser = match kind {
            Kind::Date | Kind::Timestamp(_) => Value::parse(Kind::Moment(7), text).ok(),
            Kind::Bool | Kind::I16 | Kind::I32 | Kind::I64 | Kind::F32 | Kind::F64 | Kind::Decimal(..) => {
                let is_word = !text.contains(|c: char| c.is_ascii_digit());
                let special = || text.trim().parse().ok().filter(|_| is_word).map(Value::Float);
                Decimal::parse(text.trim()).map(Value::Decimal).or_else(special)
            }
            _ => None,
        };
        looser.ok_or(misfit)
    })
}

/// A value's text, with as many fractional digits as a time needs.
pub fn spell(value: &Value, nanos: u8) -> String {
    match value {
        Value::Time(_) | Value::Timestamp(_) | Value::Moment(_) if nanos == 0 => value.shown(),
        _ if nanos == 0 => value.text(0),
        _ => {
            let mut text = value.text(7);
            text.insert_str(text.find('.').map_or(0, |point| point + 8), &format!("{nanos:02}"));
            text
        }
    }
}

#[inline]
pub fn check_text(text: &str, column: &Column) -> Result<(), Misfit> {
    let Some(capacity) = column.ty.capacity() else {
        column.code_page.map(|page| page.encode(text)).transpose()?;
        return buffer::check_length(text.len());
    };
    let length = match column.code_page {
        Some(page) => page.encode(text)?.len(),
        None if text.len() <= capacity => return Ok(()),
        None => simdutf::utf16_length_from_utf8(text.as_bytes()),
    };
    if length <= capacity { Ok(()) } else { Err(too_long(text, length, &column.ty)) }
}

#[cold]
pub fn too_long(text: &str, length: usize, ty: &SqlType) -> Misfit {
    Misfit::new(format!("{} has a length of {length}, too long for {ty}", excerpt(text)), WIDEN)
}

pub fn check_bytes(bytes: &[u8], ty: &SqlType) -> Result<(), Misfit> {
    let (how, remedy) = match (ty, ty.capacity()) {
        (_, Some(capacity)) if bytes.len() > capacity => ("long", WIDEN),
        (SqlType::Binary(_), Some(capacity)) if bytes.len() < capacity => {
            ("short", "The server would pad it with zeros. Make the column varbinary, or pad the value.")
        }
        _ => return buffer::check_length(bytes.len()),
    };
    let shown = Value::Bytes(bytes[..bytes.len().min(31)].to_vec()).shown();
    Err(Misfit::new(format!("{shown} has {} bytes, too {how} for {ty}", bytes.len()), remedy))
}

/// The ticks between two values of a time type. `datetime`'s are uneven, and finer than this.
pub fn resolution(ty: &SqlType) -> i64 {
    if *ty == SqlType::SmallDateTime { TICKS_PER_MINUTE } else { temporal::step(ty.kind().time_scale()) }
}

fn nearest(ticks: i64, nanos: u8, ty: &SqlType) -> i64 {
    let time = ticks.rem_euclid(TICKS_PER_DAY);
    let near = match resolution(ty) {
        _ if *ty == SqlType::DateTime => temporal::from_three_hundredths(temporal::to_three_hundredths(time)),
        1 => time + i64::from(nanos >= 50),
        step => (time + step / 2) / step * step,
    };
    ticks - time + near
}

/// A number's exact value. A float stands for the shortest decimal that reads back as it: 12.3,
/// not 12.3000000000000007.
fn number(value: &Value) -> Option<Decimal> {
    let whole = |unscaled| Some(Decimal { unscaled, scale: 0 });
    match *value {
        Value::Bool(value) => whole(value.into()),
        Value::Int(value) => whole(value.into()),
        Value::Decimal(value) => Some(value),
        Value::Real(_) | Value::Float(_) => match float(value)? {
            integer if integer.fract() == 0.0 && integer.abs() <= u64::MAX as f64 => whole(integer as i128),
            _ => Decimal::parse(&value.text(0)),
        },
        _ => None,
    }
}

fn float(value: &Value) -> Option<f64> {
    match *value {
        Value::Real(value) => Some(value.into()),
        Value::Float(value) => Some(value),
        Value::Bool(value) => Some(value.into()),
        Value::Int(value) => Some(value as f64),
        Value::Decimal(value) => value.to_string().parse().ok(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The stored value, or the reason that there is none.
    fn stored(value: Value, ty: &str, round: bool) -> String {
        let column = Column::new("c", ty.parse().unwrap());
        fit(value, 0, &column, Consent { round, nan_as_null: round, ..Consent::default() })
            .map_or_else(|misfit| misfit.reason, |value| value.shown())
    }

    fn text(text: &str) -> Value {
        Value::Text(text.to_owned())
    }

    #[test]
    fn every_value_that_fits_is_taken() {
        for (value, ty, expected) in [
            (Value::Int(1), "bit", "true"),
            (Value::Float(1.0), "int", "1"),
            (Value::Float(12.3), "decimal(10,2)", "12.30"),
            (Value::Real(12.3), "money", "12.3000"),
            (Value::Float(0.1), "real", "0.1"),
            (Value::Float(2_f64.powi(60)), "bigint", "1152921504606846976"),
            (Value::Int(1 << 53), "float", "9007199254740992.0"),
            (text("0.10000000000000001"), "float", "0.1"),
            (text(" 7.0 "), "tinyint", "7"),
            (text("2024-01-31T00:00Z"), "date", "2024-01-31"),
            (text("2024-01-31 16:33:33.123"), "datetime", "2024-01-31T16:33:33.123"),
            (Value::Date(0), "datetimeoffset(0)", "1970-01-01T00:00:00+00:00"),
            (Value::Int(42), "varchar(2)", r#""42""#),
            (text("😀"), "nchar(2)", r#""😀""#),
        ] {
            assert_eq!(stored(value, ty, false), expected);
        }
    }

    #[test]
    fn a_value_changes_only_with_consent() {
        for (value, ty, reason, rounded) in [
            (Value::Float(-2.675), "decimal(10,2)", "more digits", "-2.68"),
            (Value::Float(1e-300), "int", "more digits", "0"),
            (Value::Float(0.123456789), "real", "more digits", "0.12345679"),
            (Value::Int((1 << 53) + 1), "float", "more digits", "9007199254740992.0"),
            (text("16777217"), "real", "more digits", "16777216.0"),
            (text("1e-60"), "real", "more digits", "0.0"),
            (Value::Float(f64::NAN), "float", "NaN", "NULL"),
            (text("-inf"), "real", "-inf", "NULL"),
            (text("2024-01-31 23:59:59.999"), "datetime", "more digits", "2024-02-01T00:00:00"),
            (text("9999-12-31 23:59:59.999"), "datetime", "more digits", "9999-12-31T23:59:59.997"),
            (text("9999-12-31 23:59:59.9999999"), "datetime2(0)", "more digits", "9999-12-31T23:59:59"),
            (text("2024-01-31 10:00:30"), "smalldatetime", "more digits", "2024-01-31T10:01:00"),
            (text("2024-01-31 23:00"), "date", "time of day", "2024-01-31"),
            (text("2024-01-31 10:00+02:00"), "datetime2(0)", "offset", "2024-01-31T08:00:00"),
        ] {
            assert!(stored(value.clone(), ty, false).contains(reason), "{value} into {ty}");
            assert_eq!(stored(value, ty, true), rounded);
        }
    }

    #[test]
    fn no_consent_lets_a_value_out_of_its_range_or_length() {
        for (value, ty, reason) in [
            (Value::Int(2_147_483_648), "int", "2147483648 lies outside the range of int"),
            (Value::Int(-1), "tinyint", "outside"),
            (Value::Float(99.999), "decimal(4,2)", "outside"),
            (Value::Float(1e39), "real", "outside"),
            (text("922337203685477.5808"), "money", "outside"),
            (text("1752-12-31"), "datetime", "outside"),
            (text("0001-01-01 00:00+01:00"), "datetimeoffset(7)", "outside"),
            (text("😀"), "nvarchar(1)", "too long"),
            (Value::Bytes(vec![1]), "binary(2)", "too short"),
            (Value::Date(0), "int", "not a value for int"),
        ] {
            assert!(stored(value.clone(), ty, true).contains(reason), "{value} into {ty}");
        }
    }
}
