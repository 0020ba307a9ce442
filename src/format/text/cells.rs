//! Presented values as text. Each column's way is chosen once for a batch.

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::datatypes::*;

use super::{formula, is_total};
use crate::table::json::{self, Writer};
use crate::table::notation::NULL_WORDS;
use crate::table::temporal;

fn each<'a>(write: impl Fn(usize, &mut Vec<u8>) + 'a) -> Writer<'a> {
    Box::new(move |row, out| {
        write(row, out);
        Ok(())
    })
}

fn primitive<'a, T: ArrowPrimitiveType>(
    array: &'a ArrayRef,
    write: impl Fn(T::Native, &mut Vec<u8>) + 'a,
) -> Writer<'a> {
    let values = &array.as_primitive::<T>().values()[..];
    each(move |row, out| write(values[row], out))
}

fn integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

fn decimal(is_negative: bool, magnitude: impl itoa::Integer, scale: i8, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let (digits, scale) = (buffer.format(magnitude).as_bytes(), scale as usize);
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    out.extend(is_negative.then_some(b'-'));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

/// The shortest digits that read back as it. JSON has no number for NaN, so there it is a string.
fn float(value: impl zmij::Float + Into<f64> + Copy, quote: &[u8], out: &mut Vec<u8>) {
    let word = match value.into() {
        wide if wide.is_finite() => return out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes()),
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    };
    out.extend([quote, word.as_bytes(), quote].concat());
}

/// A value that is neither text nor nested. `quote` goes around any that is not a number or a truth value.
fn scalar<'a>(array: &'a ArrayRef, quote: &'static [u8]) -> Option<Writer<'a>> {
    Some(match *array.data_type() {
        DataType::Boolean => {
            each(|row, out| out.extend_from_slice(if array.as_boolean().value(row) { b"true" } else { b"false" }))
        }
        DataType::Int16 => primitive::<Int16Type>(array, integer),
        DataType::Int32 => primitive::<Int32Type>(array, integer),
        DataType::Int64 => primitive::<Int64Type>(array, integer),
        DataType::Float32 => primitive::<Float32Type>(array, move |value, out| float(value, quote, out)),
        DataType::Float64 => primitive::<Float64Type>(array, move |value, out| float(value, quote, out)),
        DataType::Decimal32(_, scale) => {
            primitive::<Decimal32Type>(array, move |value, out| decimal(value < 0, value.unsigned_abs(), scale, out))
        }
        DataType::Decimal64(_, scale) => {
            primitive::<Decimal64Type>(array, move |value, out| decimal(value < 0, value.unsigned_abs(), scale, out))
        }
        DataType::Decimal128(_, scale) => {
            primitive::<Decimal128Type>(array, move |value, out| decimal(value < 0, value.unsigned_abs(), scale, out))
        }
        DataType::Date32 => primitive::<Date32Type>(array, move |day, out| {
            out.extend_from_slice(quote);
            temporal::write_date(out, day);
            out.extend_from_slice(quote);
        }),
        DataType::Binary => each(move |row, out| {
            let bytes = array.as_binary::<i32>().value(row);
            out.extend(quote.iter().chain(b"0x"));
            let start = out.len();
            out.resize(start + 2 * bytes.len(), 0);
            hex::encode_to_slice(bytes, &mut out[start..]).expect("there are two digits for each byte");
            out.extend_from_slice(quote);
        }),
        _ => return None,
    })
}

pub fn json(array: &ArrayRef) -> Writer<'_> {
    let present =
        scalar(array, b"\"").or_else(|| json::container(array, |_, field| json(field))).unwrap_or_else(|| match array
            .as_fixed_size_list_opt()
        {
            Some(vectors) => {
                let (element, dimensions) = (json(vectors.values()), vectors.value_length() as usize);
                Box::new(move |row, out| {
                    json::write_all(b"[]", row * dimensions..(row + 1) * dimensions, out, &element)
                })
            }
            None => {
                let texts = array.as_string::<i32>();
                each(|row, out| json::write_text(texts.value(row), out))
            }
        });
    json::or_null(array, present)
}

/// A cell that is not NULL. Nested values are their JSON.
pub fn csv(array: &ArrayRef, guards: bool, is_first: bool) -> Writer<'_> {
    match (scalar(array, b""), array.as_string_opt::<i32>()) {
        (Some(scalar), _) => scalar,
        (_, Some(texts)) => {
            // Most columns have nothing to quote, which one pass over all their bytes shows.
            let offsets = texts.value_offsets();
            let is_plain = !has_specials(&texts.value_data()[offsets[0] as usize..offsets[texts.len()] as usize]);
            each(move |row, out| match texts.value(row) {
                text if (is_plain || !has_specials(text.as_bytes())) && !is_misread(text, is_first) => {
                    out.extend_from_slice(text.as_bytes())
                }
                text => quoted(text, guards, out),
            })
        }
        _ => {
            let json = json(array);
            Box::new(move |row, out| {
                let mut text = Vec::new();
                json(row, &mut text).map(|()| quoted(&String::from_utf8_lossy(&text), false, out))
            })
        }
    }
}

/// Other delimiters than the comma too, since a spreadsheet in another locale would split at them.
fn has_specials(bytes: &[u8]) -> bool {
    memchr::memchr3(b',', b'"', b'\n', bytes).or_else(|| memchr::memchr3(b'\r', b';', b'\t', bytes)).is_some()
        || bytes.contains(&b'|')
}

/// Whether text without quotes would be taken for something else.
#[inline]
fn is_misread(text: &str, is_first: bool) -> bool {
    match text.as_bytes() {
        [] | [..=b' ', ..] | [.., ..=b' '] => true,
        [first, ..] => {
            (!first.is_ascii_alphanumeric() && formula::begins_like_one(text))
                || (text.len() <= 4 && NULL_WORDS.contains(&text))
                || (is_first && is_total(text))
                || is_number(text)
        }
    }
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-'))
        && text.parse::<f64>().is_ok()
        || matches!(text, "true" | "false" | "TRUE" | "FALSE" | "True" | "False")
}

pub fn quoted(text: &str, guards: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if guards && formula::needs_guard(text) { b"\"'" } else { b"\"" });
    for (index, part) in text.split('"').enumerate() {
        out.extend_from_slice(if index > 0 { b"\"\"" } else { b"" });
        out.extend_from_slice(part.as_bytes());
    }
    out.push(b'"');
}
