//! Text as the server has it, in UTF-16 or a collation's code page, to and from UTF-8.
//!
//! The driver's own helpers replace what they cannot read and take an unknown collation for
//! Latin1, so they are not used.

use std::borrow::Cow;

use arrow::array::{Array, StringArray};
use arrow::buffer::{Buffer, OffsetBuffer};
use mssql_tds::token::tokens::SqlCollation;

use crate::table::buffer::Parts;
use crate::table::code_page::CodePage;
use crate::table::present::InvalidText;
use crate::table::{Kind, Misfit, MisfitAt, SqlType, utf};

const _: () = assert!(cfg!(target_endian = "little"), "UTF-16LE is read in place");

const UNKNOWN: &str = "its collation's code page is not known";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Charset {
    Utf16,
    Narrow(CodePage),
    /// A collation whose code page is not known. Only ASCII can be trusted.
    Unknown,
}

impl Charset {
    pub const UTF8: Self = Self::Narrow(CodePage::UTF8);

    /// How a column's text travels, or `None` if it is not the server's text.
    pub fn of(ty: &SqlType, collation: Option<SqlCollation>) -> Option<Self> {
        match ty {
            _ if ty.is_narrow_text() => Some(collation.map_or(Self::Unknown, Self::of_collation)),
            SqlType::Json => Some(Self::UTF8),
            SqlType::Variant => None,
            _ => (ty.kind() == Kind::Text).then_some(Self::Utf16),
        }
    }

    pub fn of_collation(collation: SqlCollation) -> Self {
        match collation.utf8() {
            true => Self::UTF8,
            false => code_page(collation).and_then(CodePage::numbered).map_or(Self::Unknown, Self::Narrow),
        }
    }

    pub fn decode(self, bytes: &[u8], invalid_text: InvalidText) -> Result<Cow<'_, str>, Misfit> {
        let (text, damaged) = match self {
            Self::Utf16 => encoding_rs::UTF_16LE.decode_without_bom_handling(bytes),
            Self::Narrow(page) => page.decode(bytes),
            Self::Unknown => {
                let ascii = |byte: &u8| if byte.is_ascii() { char::from(*byte) } else { char::REPLACEMENT_CHARACTER };
                (bytes.iter().map(ascii).collect(), !bytes.is_ascii())
            }
        };
        if !damaged || invalid_text == InvalidText::Replace {
            return Ok(text);
        }
        const REPLACE: &str =
            "Use invalid_text=replace to write U+FFFD in its place, or CAST it to varbinary in a query.";
        Err(match self {
            Self::Utf16 => Misfit::new("its text is not valid UTF-16", REPLACE),
            Self::Narrow(page) => Misfit::new(format!("its text is not valid {page}"), REPLACE),
            Self::Unknown => Misfit::new(UNKNOWN, "CAST it to nvarchar in a query."),
        })
    }

    /// Appends text as the server stores it.
    pub fn encode(self, text: &str, out: &mut Vec<u8>) -> Result<(), Misfit> {
        match self {
            Self::Utf16 => out.extend(text.encode_utf16().flat_map(u16::to_le_bytes)),
            Self::Narrow(page) => out.extend_from_slice(&page.encode(text)?),
            Self::Unknown if text.is_ascii() => out.extend_from_slice(text.as_bytes()),
            Self::Unknown => return Err(Misfit::new(UNKNOWN, "Make the column nvarchar.")),
        }
        Ok(())
    }

    /// Transcodes a whole column. Runs of ASCII are copied across values in one go, and only a
    /// value that ends such a run is decoded on its own.
    pub fn to_utf8(self, parts: Parts, invalid_text: InvalidText) -> Result<Parts, MisfitAt> {
        let (bytes, wide) = (parts.values.as_slice(), self == Self::Utf16);
        if !wide && bytes.is_ascii() {
            return Ok(parts);
        } else if wide && let Some((values, offsets)) = from_utf16(&parts) {
            return Ok(Parts { values: Buffer::from_vec(values), offsets, nulls: parts.nulls });
        }
        let (mut out, mut offsets, mut ascii_end) = (Vec::with_capacity(bytes.len()), vec![0], 0);
        for (row, ends) in parts.offsets.windows(2).enumerate() {
            let value = ends[0] as usize..ends[1] as usize;
            if !wide && ascii_end < value.end {
                ascii_end = value.start + encoding_rs::Encoding::ascii_valid_up_to(&bytes[value.start..]);
            }
            match value.end <= ascii_end {
                true => out.extend_from_slice(&bytes[value]),
                false => out.extend_from_slice(
                    self.decode(&bytes[value], invalid_text).map_err(|misfit| misfit.at(row))?.as_bytes(),
                ),
            }
            offsets.push(out.len() as i32);
        }
        Ok(Parts { values: Buffer::from_vec(out), offsets, nulls: parts.nulls })
    }
}

/// The running total of each value's length, from 0.
fn ends<T>(values: &[T], offsets: impl Iterator<Item = usize>, length: impl Fn(&[T]) -> usize) -> Vec<i32> {
    let (mut start, mut total) = (0, 0);
    let end = |end: usize| {
        total += length(&values[std::mem::replace(&mut start, end)..end]);
        total as i32
    };
    offsets.map(end).collect()
}

/// A whole column at once, unless some value is not UTF-16 by itself.
fn from_utf16(Parts { values, offsets, .. }: &Parts) -> Option<(Vec<u8>, Vec<i32>)> {
    // A value of an odd length, which a cast from binary can make, misaligns all after it.
    let units = (offsets.iter().fold(0, |bits, offset| bits | offset) % 2 == 0).then(|| values.typed_data::<u16>())?;
    let (bytes, starts) = (utf::to_utf8(units)?, offsets.iter().map(|offset| *offset as usize / 2));
    if bytes.len() == units.len() {
        return Some((bytes, starts.map(|start| start as i32).collect()));
    }
    let splits_pair = starts.clone().any(|start| matches!(units.get(start), Some(0xdc00..0xe000)));
    (!splits_pair).then(|| (bytes, ends(units, starts, simdutf::utf8_length_from_utf16)))
}

/// A whole column as UTF-16, with offsets in bytes.
pub fn to_utf16(texts: &StringArray) -> (Buffer, OffsetBuffer<i32>) {
    let offsets = texts.value_offsets();
    let (bytes, starts) = (
        &texts.value_data()[offsets[0] as usize..offsets[texts.len()] as usize],
        offsets.iter().map(|offset| (offset - offsets[0]) as usize),
    );
    let units = utf::to_utf16(bytes);
    let offsets = match units.len() == bytes.len() {
        true => starts.map(|start| 2 * start as i32).collect(),
        false => ends(bytes, starts, |text| 2 * simdutf::utf16_length_from_utf8(text)),
    };
    (Buffer::from_vec(units), OffsetBuffer::new(offsets.into()))
}

/// A SQL collation names its code page by sort id, and a Windows collation by its language.
fn code_page(collation: SqlCollation) -> Option<u16> {
    let locale = collation.info & 0xffff;
    Some(match (collation.sort_id, locale & 0x3ff) {
        (30..=35, _) => 437,
        (40..=49 | 55..=62, _) => 850,
        (50..=54 | 71..=75 | 183..=186 | 210..=217, _) => 1252,
        (80..=98, _) => 1250,
        (104..=108, _) => 1251,
        (112..=114 | 120..=124, _) => 1253,
        (128..=130, _) => 1254,
        (136..=138, _) => 1255,
        (144..=146, _) => 1256,
        (152..=160, _) => 1257,
        (192 | 193 | 200, _) => 932,
        (194 | 195 | 201, _) => 949,
        (196 | 197 | 202, _) => 950,
        (198 | 199 | 203, _) => 936,
        (204..=206, _) => 874,
        // Languages that are written in two scripts: Serbian, Bosnian, Azeri, Uzbek and Chinese.
        _ if matches!(locale, 0x0c1a | 0x1c1a | 0x201a | 0x281a | 0x082c | 0x0843) => 1251,
        _ if matches!(locale, 0x0804 | 0x1004) => 936,
        (_, 0x04) => 950,
        (_, 0x11) => 932,
        (_, 0x12) => 949,
        (_, 0x1e) => 874,
        (_, 0x05 | 0x0e | 0x15 | 0x18 | 0x1a | 0x1b | 0x1c | 0x24 | 0x42) => 1250,
        (_, 0x02 | 0x19 | 0x22 | 0x23 | 0x2f | 0x3f | 0x40 | 0x44 | 0x50 | 0x6d | 0x85) => 1251,
        (
            _,
            0x03
            | 0x06
            | 0x07
            | 0x09..=0x0c
            | 0x0f
            | 0x10
            | 0x13
            | 0x14
            | 0x16
            | 0x17
            | 0x1d
            | 0x2e
            | 0x37
            | 0x38
            | 0x3b,
        ) => 1252,
        (_, 0x52 | 0x5f | 0x62 | 0x7a | 0x7c | 0x7e | 0x83) => 1252,
        (_, 0x08) => 1253,
        (_, 0x1f | 0x2c | 0x43) => 1254,
        (_, 0x0d) => 1255,
        (_, 0x01 | 0x20 | 0x29 | 0x80 | 0x8c) => 1256,
        (_, 0x25..=0x27) => 1257,
        (_, 0x2a) => 1258,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use arrow::array::AsArray;
    use proptest::prelude::*;

    use super::*;
    use crate::table::buffer::ColumnBuffer;

    fn column(charset: Charset, values: &[Vec<u8>], invalid_text: InvalidText) -> Result<Vec<String>, usize> {
        let mut buffer = ColumnBuffer::new(Kind::Text);
        values.iter().for_each(|value| buffer.push_bytes(value));
        let parts = charset.to_utf8(buffer.take(values.len()), invalid_text).map_err(|misfit| misfit.index)?;
        let array = parts.into_array(Kind::Text, values.len()).unwrap();
        Ok(array.as_string::<i32>().iter().flatten().map(str::to_owned).collect())
    }

    fn collation(locale: u32, sort_id: u8) -> Charset {
        let bytes = [&locale.to_le_bytes()[..], &[sort_id]].concat();
        Charset::of_collation(bytes.as_slice().try_into().unwrap())
    }

    #[test]
    fn each_collation_has_its_own_code_page() {
        let read = |locale, sort_id, bytes: &[u8]| {
            collation(locale, sort_id).decode(bytes, InvalidText::Error).map(Cow::into_owned).ok()
        };
        let byte_e0 = [(0x409, 52), (0x409, 106), (0x419, 0), (0x81a, 0), (0xc1a, 0), (0x409, 32), (0x41e, 0)]
            .map(|(locale, sort_id)| read(locale, sort_id, b"\xe0").unwrap());
        assert_eq!(byte_e0, ["à", "а", "а", "ŕ", "а", "α", "เ"]);
        assert_eq!([read(0x411, 0, b"\x93\xfa"), read(0x412, 0, b"\xc7\xd1")], [Some("日".into()), Some("한".into())]);
        assert_eq!(read(0x0400_0409, 0, "é".as_bytes()).unwrap(), "é");
        assert_eq!([read(0x439, 0, b"a"), read(0x439, 0, b"\xe0")], [Some("a".into()), None]);
    }

    #[test]
    fn a_surrogate_pair_split_across_rows_is_invalid() {
        let values = [vec![b'a', 0], vec![0x3d, 0xd8], vec![0x00, 0xde]];
        assert_eq!(column(Charset::Utf16, &values, InvalidText::Error), Err(1));
        assert_eq!(column(Charset::Utf16, &values, InvalidText::Replace).unwrap(), ["a", "\u{fffd}", "\u{fffd}"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn utf16_round_trips(texts in prop::collection::vec(prop_oneof!["[ -~]{0,40}", any::<String>()], 0..20)) {
            let values: Vec<_> = texts.iter().map(|text| text.encode_utf16().flat_map(u16::to_le_bytes).collect()).collect();
            let (bytes, offsets) = to_utf16(&StringArray::from(texts.clone()));
            prop_assert!(offsets.windows(2).map(|ends| &bytes[ends[0] as usize..ends[1] as usize]).eq(values.iter().map(Vec::as_slice)));
            prop_assert_eq!(column(Charset::Utf16, &values, InvalidText::Error), Ok(texts));
        }

        #[test]
        fn a_column_decodes_as_its_values_do_one_by_one(
            values in prop::collection::vec(prop::collection::vec(prop_oneof![0..128_u8, Just(0), any::<u8>()], 0..9), 0..12),
            charset in prop::sample::select(vec![Charset::Utf16, Charset::UTF8, Charset::Unknown, collation(0x411, 0), collation(0x409, 52)]),
        ) {
            let expected = values.iter().map(|value| charset.decode(value, InvalidText::Replace).unwrap().into_owned()).collect();
            prop_assert_eq!(column(charset, &values, InvalidText::Replace), Ok(expected));
        }
    }
}
