//! A file's values as JSON, which is how nested columns load.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field};
use parquet::variant::{Variant, VariantArray, unshred_variant};

use super::fit::{self, Consent};
use super::nest::Layout;
use super::value::Value;
use super::{Misfit, buffer, incoming};

/// Appends a row's JSON.
pub type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<(), Misfit> + 'a>;

/// The extension type of text that is JSON already.
pub const RAW: &str = "arrow.json";
const MAX_VARIANT_DEPTH: usize = 128;

pub fn write_text(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("a Vec takes any text");
}

fn write_value(value: &Value, nanos: u8, consent: Consent, out: &mut Vec<u8>) -> Result<(), Misfit> {
    let finite = match value {
        Value::Real(real) => real.is_finite(),
        Value::Float(float) => float.is_finite(),
        _ => true,
    };
    match value {
        _ if !finite && !consent.nan_as_null && consent.keeps_nan => write_text(&value.text(0), out),
        _ if !finite && !consent.nan_as_null => return Err(fit::not_finite(value)),
        _ if !finite || *value == Value::Null => out.extend(b"null"),
        Value::Bool(_) | Value::Int(_) | Value::Real(_) | Value::Float(_) | Value::Decimal(_) => {
            out.extend(value.text(0).bytes())
        }
        Value::Text(text) => write_text(text, out),
        _ => write_text(&fit::spell(value, nanos), out),
    }
    Ok(())
}

/// Writes the items between these brackets, with commas.
pub fn write_all<T>(
    [open, close]: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>) -> Result<(), Misfit>,
) -> Result<(), Misfit> {
    out.push(*open);
    for (index, item) in items.into_iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        write(item, out)?;
        buffer::check_length(out.len())?;
    }
    out.push(*close);
    Ok(())
}

pub fn is_variant(field: &Field) -> bool {
    field.extension_type_name() == Some("arrow.parquet.variant")
}

/// A row of a struct, list or map, given the writer of its field at each position.
pub fn container<'a>(array: &'a ArrayRef, field: impl Fn(usize, &'a ArrayRef) -> Writer<'a>) -> Option<Writer<'a>> {
    let span = |offsets: &[i32], row: usize| offsets[row] as usize..offsets[row + 1] as usize;
    Some(match array.data_type() {
        DataType::List(_) => {
            let (list, item) = (array.as_list::<i32>(), field(0, array.as_list::<i32>().values()));
            Box::new(move |row, out| write_all(b"[]", span(list.value_offsets(), row), out, &item))
        }
        DataType::Struct(fields) => {
            let named = fields.iter().zip(array.as_struct().columns()).enumerate();
            object(named.map(|(position, (ty, child))| (ty.name().as_str(), field(position, child))))
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let (key, value) = (field(0, map.keys()), field(1, map.values()));
            let (brackets, [before, between, after]): (_, [&[u8]; 3]) = match map.key_type() {
                DataType::Utf8View | DataType::Utf8 => (b"{}", [b"", b":", b""]),
                _ => (b"[]", [br#"{"key":"#, br#","value":"#, b"}"]),
            };
            Box::new(move |row, out| {
                write_all(brackets, span(map.value_offsets(), row), out, |entry, out| {
                    out.extend(before);
                    key(entry, out)?;
                    out.extend(between);
                    value(entry, out).map(|()| out.extend(after))
                })
            })
        }
        _ => return None,
    })
}

pub fn object<'a, 'n>(members: impl Iterator<Item = (&'n str, Writer<'a>)>) -> Writer<'a> {
    let members: Vec<_> = members.map(|(name, write)| (format!("{}:", serde_json::Value::from(name)), write)).collect();
    Box::new(move |row, out| {
        write_all(b"{}", &members, out, |(key, write), out| {
            out.extend_from_slice(key.as_bytes());
            write(row, out)
        })
    })
}

pub fn or_null<'a>(array: &dyn Array, present: Writer<'a>) -> Writer<'a> {
    let Some(nulls) = array.logical_nulls() else { return present };
    Box::new(move |row, out| {
        if nulls.is_valid(row) {
            return present(row, out);
        }
        out.extend_from_slice(b"null");
        Ok(())
    })
}

pub fn writer<'a>(field: &Field, array: &'a ArrayRef, consent: Consent) -> Writer<'a> {
    let fields = Layout::of(field).map_or_default(|(_, fields)| fields);
    let present: Writer = match field.data_type() {
        _ if is_variant(field) => variants(array, consent),
        _ if let Some(nested) = container(array, |position, child| writer(&fields[position], child, consent)) => nested,
        ty => {
            let values = incoming::values(field, array);
            // Text that is already JSON, or a decimal of more than 38 digits.
            let is_raw = ty.is_numeric() || field.extension_type_name() == Some(RAW);
            Box::new(move |row, out| match values(row)? {
                (Value::Text(json), _) if is_raw && serde_json::from_str::<serde::de::IgnoredAny>(&json).is_ok() => {
                    out.extend(json.bytes());
                    Ok(())
                }
                (value, nanos) => write_value(&value, nanos, consent, out),
            })
        }
    };
    or_null(array, present)
}

fn variants<'a>(array: &ArrayRef, consent: Consent) -> Writer<'a> {
    let whole = VariantArray::try_new(array).and_then(|array| unshred_variant(&array));
    let whole =
        whole.map_err(|error| Misfit::new(format!("it is not a valid VARIANT: {error}"), "Write the file again."));
    Box::new(move |row, out| write_variant(&whole.as_ref().map_err(Misfit::clone)?.value(row), 0, consent, out))
}

fn write_variant(variant: &Variant, depth: usize, consent: Consent, out: &mut Vec<u8>) -> Result<(), Misfit> {
    let decimal = |unscaled: i128, scale| Value::Decimal(super::decimal::Decimal { unscaled, scale });
    let value = match variant {
        _ if depth > MAX_VARIANT_DEPTH => {
            return Err(Misfit::new(format!("it nests deeper than {MAX_VARIANT_DEPTH} levels"), "Flatten the value."));
        }
        Variant::List(list) => {
            return write_all(b"[]", list.iter(), out, |item, out| write_variant(&item, depth + 1, consent, out));
        }
        Variant::Object(object) => {
            return write_all(b"{}", object.iter(), out, |(name, member), out| {
                write_text(name, out);
                out.push(b':');
                write_variant(&member, depth + 1, consent, out)
            });
        }
        Variant::Null => Value::Null,
        Variant::BooleanTrue | Variant::BooleanFalse => Value::Bool(*variant == Variant::BooleanTrue),
        Variant::Int8(_) | Variant::Int16(_) | Variant::Int32(_) | Variant::Int64(_) => {
            variant.as_int64().map_or(Value::Null, Value::Int)
        }
        Variant::Float(real) => Value::Real(*real),
        Variant::Double(float) => Value::Float(*float),
        Variant::Decimal4(number) => decimal(number.integer().into(), number.scale()),
        Variant::Decimal8(number) => decimal(number.integer().into(), number.scale()),
        Variant::Decimal16(number) => decimal(number.integer(), number.scale()),
        Variant::Date(date) => Value::Text(date.to_string()),
        Variant::Time(time) => Value::Text(time.to_string()),
        Variant::TimestampMicros(instant) | Variant::TimestampNanos(instant) => Value::Text(instant.to_rfc3339()),
        Variant::TimestampNtzMicros(clock) | Variant::TimestampNtzNanos(clock) => Value::Text(format!("{clock:?}")),
        Variant::Binary(bytes) => Value::Bytes(bytes.to_vec()),
        Variant::String(text) => Value::Text((*text).to_owned()),
        Variant::ShortString(text) => Value::Text(text.as_str().to_owned()),
        Variant::Uuid(uuid) => Value::Uuid(*uuid),
    };
    write_value(&value, 0, consent, out)
}
