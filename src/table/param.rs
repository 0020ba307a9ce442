//! Values that reach SQL as bound parameters, each with the type that it is declared as.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::decimal::Decimal;
use super::name::MAX_NAME_UNITS;
use super::temporal::{self, DAY_1753};
use super::value::Value;
use super::{Error, Kind, Length, Misfit, SqlType};

/// SQL Server takes 2,100 parameters in a request, and the call itself uses some.
pub const MAX_PARAMETERS: usize = 2000;

#[derive(Debug, Clone, PartialEq)]
pub struct Param {
    pub ty: SqlType,
    pub value: Value,
}

impl Param {
    /// A value as the widest type of its kind, so that nothing is rounded on the way in.
    pub fn new(value: Value) -> Self {
        let length = |size: usize, most: u16| if size <= most.into() { Length::Of(most) } else { Length::Max };
        let ty = match &value {
            Value::Null => SqlType::NVarChar(Length::Of(4000)),
            Value::Bool(_) => SqlType::Bit,
            Value::Int(int) if i32::try_from(*int).is_ok() => SqlType::Int,
            Value::Int(_) => SqlType::BigInt,
            Value::Real(_) => SqlType::Real,
            Value::Float(_) => SqlType::Float,
            Value::Decimal(decimal) => SqlType::Decimal(decimal.precision(), decimal.scale),
            Value::Text(text) => SqlType::NVarChar(length(text.encode_utf16().count(), 4000)),
            Value::Bytes(bytes) => SqlType::VarBinary(length(bytes.len(), 8000)),
            Value::Uuid(_) => SqlType::UniqueIdentifier,
            Value::Date(_) => SqlType::Date,
            Value::Time(_) => SqlType::Time(7),
            Value::Timestamp(_) => SqlType::DateTime2(7),
            Value::Moment(_) => SqlType::DateTimeOffset(7),
        };
        Self { ty, value }
    }

    /// Text read as a value to set beside a column of type `ty`.
    pub fn beside(ty: &SqlType, text: &str) -> Result<Self, Misfit> {
        let mut param = Self::new(Value::parse(ty.kind(), text)?);
        match &param.value {
            // Against nvarchar the server would convert every row, and could not seek an index.
            Value::Text(text) if ty.is_narrow_text() && text.is_ascii() && text.len() <= 8000 => {
                param.ty = SqlType::VarChar(Length::Of(8000));
            }
            // Against datetime2 a stored .003 counts as .0033333, and equals nothing that it displays as.
            Value::Timestamp(ticks) if *ty == SqlType::DateTime && is_datetime(*ticks) => param.ty = SqlType::DateTime,
            _ => {}
        }
        Ok(param)
    }

    /// As [`beside`](Self::beside), for text that was read from that column. A `varchar` column's own value fits
    /// its code page, and must be compared as `varchar` too: a SQL collation sorts `nvarchar` in another order.
    pub fn read_from(ty: &SqlType, text: &str) -> Result<Self, Misfit> {
        let mut param = Self::beside(ty, text)?;
        if ty.is_narrow_text() && !param.ty.is_narrow_text() {
            param.ty = SqlType::VarChar(if ty.capacity().is_some() { Length::Of(8000) } else { Length::Max });
        }
        Ok(param)
    }

    pub fn is_narrow_non_ascii(&self) -> bool {
        self.ty.is_narrow_text() && matches!(&self.value, Value::Text(text) if !text.is_ascii())
    }
}

pub const NAME_RULE: &str = "a name is up to 127 letters, digits and underscores";

pub fn is_name(name: &str) -> bool {
    (1..MAX_NAME_UNITS).contains(&name.encode_utf16().count()) && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// A request's parameters: each a JSON scalar, or `{"type": "date", "value": "2024-01-31"}`.
/// Numbers keep every digit. Names come back without their `@`, and safe to put in a declaration.
pub fn from_json(given: &BTreeMap<String, Box<RawValue>>) -> Result<Vec<(String, Param)>, Error> {
    let mut seen = HashSet::new();
    let read = |(name, json): (&String, &str)| {
        let bare = name.trim_prefix('@');
        let param = if !is_name(bare) {
            Err(NAME_RULE.to_owned())
        } else if !seen.insert(bare.to_lowercase()) {
            Err("it is given twice".to_owned())
        } else if seen.len() > MAX_PARAMETERS {
            Err(format!("there are more than {MAX_PARAMETERS} parameters"))
        } else {
            read_json(json)
        };
        param.map(|param| (bare.to_owned(), param)).map_err(|reason| Error::Parameter { name: name.clone(), reason })
    };
    given.iter().map(|(name, json)| (name, json.get())).map(read).collect()
}

fn is_datetime(ticks: i64) -> bool {
    let (day, time) = temporal::split(ticks);
    day >= DAY_1753 && temporal::from_three_hundredths(temporal::to_three_hundredths(time)) == time
}

fn read_json(json: &str) -> Result<Param, String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Typed<'a> {
        r#type: String,
        #[serde(borrow)]
        value: &'a RawValue,
    }

    if !json.starts_with('{') {
        return read_scalar(json).map(Param::new);
    }
    let typed: Typed = serde_json::from_str(json).map_err(|error| error.to_string())?;
    let ty = typed.r#type.parse::<SqlType>().map_err(|error| error.to_string())?;
    match read_scalar(typed.value.get())? {
        Value::Null => Ok(Param { ty, value: Value::Null }),
        value => Param::beside(&ty, &value.to_string()).map_err(|misfit| format!("{misfit}. {}", misfit.remedy)),
    }
}

fn read_scalar(json: &str) -> Result<Value, String> {
    Ok(match serde_json::from_str(json).map_err(|error| error.to_string())? {
        serde_json::Value::Null => Value::Null,
        serde_json::Value::Bool(value) => Value::Bool(value),
        serde_json::Value::String(text) => Value::Text(text),
        serde_json::Value::Number(number) => match (number.as_i64(), Decimal::parse(json)) {
            (Some(int), _) => Value::Int(int),
            (None, Some(decimal)) => Value::Decimal(decimal),
            (None, None) if json.contains(['e', 'E']) => {
                Value::parse(Kind::F64, json).map_err(|misfit| misfit.reason)?
            }
            (None, None) => return Err("the number has more than 38 digits".to_owned()),
        },
        _ => return Err("a value is a string, number, boolean or null".to_owned()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bound(json: &str) -> String {
        let param = read_json(json).unwrap();
        format!("{} {}", param.ty, param.value)
    }

    #[test]
    fn json_numbers_never_pass_through_a_float() {
        assert_eq!(bound("9007199254740993"), "bigint 9007199254740993");
        assert_eq!(bound("922337203685477.5807"), "decimal(19,4) 922337203685477.5807");
        assert_eq!(bound("1e300"), "float 1e300");
    }

    #[test]
    fn a_typed_value_is_read_as_its_type() {
        assert_eq!(bound(r#"{"type": "date", "value": "2024-01-31"}"#), "date 2024-01-31");
        assert_eq!(bound(r#"{"type": "varbinary(8)", "value": null}"#), "varbinary(8) NULL");
        assert!(read_json(r#"{"type": "date", "value": "31/01/2024"}"#).is_err());
        assert!(read_json("[1]").is_err());
    }

    #[test]
    fn a_datetime_is_compared_as_one_only_when_it_can_be_one() {
        let ty = |text| Param::beside(&SqlType::DateTime, text).unwrap().ty;
        assert_eq!(ty("1753-01-01 00:00:00.003"), SqlType::DateTime);
        assert_eq!(ty("1752-12-31"), SqlType::DateTime2(7));
        assert_eq!(ty("2024-01-01 00:00:00.001"), SqlType::DateTime2(7));
    }
}
