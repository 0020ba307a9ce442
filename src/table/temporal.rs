//! Dates and times as ticks of 100 ns, to and from ISO 8601 text.

use std::ops::RangeInclusive;

use chrono::{Datelike, NaiveDate};

pub const TICKS_PER_SECOND: i64 = 10_000_000;
pub const TICKS_PER_MINUTE: i64 = 60 * TICKS_PER_SECOND;
pub const TICKS_PER_DAY: i64 = 86_400 * TICKS_PER_SECOND;
const TICKS_PER_MILLISECOND: i64 = 10_000;
/// 0001-01-01 to 9999-12-31, in days since 1970.
pub const DAYS: RangeInclusive<i32> = -719_162..=2_932_896;
/// 1900-01-01, from which `datetime` and `smalldatetime` count.
pub const DAY_1900: i32 = -25_567;
/// 1753-01-01, the first day of `datetime`.
pub const DAY_1753: i32 = DAY_1900 - 53_690;

/// A `datetimeoffset`: an instant, and the offset from UTC at which it was written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    pub utc_ticks: i64,
    pub offset_minutes: i16,
}

impl Moment {
    pub const WIDTH: usize = 10;

    pub fn local_ticks(self) -> i64 {
        self.utc_ticks + i64::from(self.offset_minutes) * TICKS_PER_MINUTE
    }

    pub fn to_bytes(self) -> [u8; Self::WIDTH] {
        let mut bytes = [0; Self::WIDTH];
        bytes[..8].copy_from_slice(&self.utc_ticks.to_le_bytes());
        bytes[8..].copy_from_slice(&self.offset_minutes.to_le_bytes());
        bytes
    }

    pub fn from_bytes([ticks @ .., low, high]: [u8; Self::WIDTH]) -> Self {
        Self { utc_ticks: i64::from_le_bytes(ticks), offset_minutes: i16::from_le_bytes([low, high]) }
    }
}

/// The ticks in one unit of the last digit, at this many fractional digits.
pub fn step(scale: u8) -> i64 {
    10_i64.pow(7 - u32::from(scale))
}

/// The day, and the ticks since its midnight.
pub fn split(ticks: i64) -> (i32, i64) {
    (ticks.div_euclid(TICKS_PER_DAY) as i32, ticks.rem_euclid(TICKS_PER_DAY))
}

pub fn join(day: i32, time: i64) -> i64 {
    i64::from(day) * TICKS_PER_DAY + time
}

/// A `datetime`'s time of day, which it stores in 300ths of a second, as the millisecond that the
/// server displays.
pub fn from_three_hundredths(stored: u32) -> i64 {
    (i64::from(stored) * 10 + 1) / 3 * TICKS_PER_MILLISECOND
}

/// The nearest time of day that a `datetime` can store.
pub fn to_three_hundredths(time: i64) -> u32 {
    ((time * 3 + 50_000) / 100_000) as u32
}

fn push_digits(out: &mut Vec<u8>, mut number: i64, digits: usize) {
    let start = out.len();
    out.resize(start + digits, b'0');
    for digit in out[start..].iter_mut().rev() {
        *digit += (number % 10) as u8;
        number /= 10;
    }
}

pub fn write_date(out: &mut Vec<u8>, day: i32) {
    let date = NaiveDate::from_epoch_days(day).unwrap_or(NaiveDate::MAX);
    push_digits(out, date.year().into(), 4);
    out.push(b'-');
    push_digits(out, date.month().into(), 2);
    out.push(b'-');
    push_digits(out, date.day().into(), 2);
}

fn write_minutes(out: &mut Vec<u8>, minutes: i64) {
    push_digits(out, minutes / 60, 2);
    out.push(b':');
    push_digits(out, minutes % 60, 2);
}

pub fn write_time(out: &mut Vec<u8>, time: i64, scale: u8) {
    write_minutes(out, time / TICKS_PER_MINUTE);
    out.push(b':');
    push_digits(out, time / TICKS_PER_SECOND % 60, 2);
    if scale > 0 {
        out.push(b'.');
        push_digits(out, time % TICKS_PER_SECOND / step(scale), scale.into());
    }
}

pub fn write_timestamp(out: &mut Vec<u8>, ticks: i64, scale: u8) {
    let (day, time) = split(ticks);
    write_date(out, day);
    out.push(b'T');
    write_time(out, time, scale);
}

pub fn write_moment(out: &mut Vec<u8>, moment: Moment, scale: u8) {
    write_timestamp(out, moment.local_ticks(), scale);
    out.push(if moment.offset_minutes < 0 { b'-' } else { b'+' });
    write_minutes(out, moment.offset_minutes.unsigned_abs().into());
}

/// A date and time as written: its wall clock, and its offset if it gave one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Written {
    pub ticks: i64,
    pub offset_minutes: Option<i16>,
}

impl Written {
    /// The instant, taking a clock without an offset as UTC.
    pub fn moment(self) -> Moment {
        let offset_minutes = self.offset_minutes.unwrap_or(0);
        Moment { utc_ticks: self.ticks - i64::from(offset_minutes) * TICKS_PER_MINUTE, offset_minutes }
    }
}

#[inline]
fn number(text: &str, digits: usize, most: u32) -> Option<u32> {
    let digit = |sum: u32, byte: u8| byte.is_ascii_digit().then(|| sum * 10 + u32::from(byte - b'0'));
    Some(text).filter(|text| text.len() == digits)?.bytes().try_fold(0, digit).filter(|number| *number <= most)
}

#[inline]
fn parse_date(text: &str) -> Option<i32> {
    let [_, _, _, _, b'-', _, _, b'-', _, _] = text.as_bytes() else { return None };
    let date = NaiveDate::from_ymd_opt(
        number(&text[..4], 4, 9999)? as i32,
        number(&text[5..7], 2, 12)?,
        number(&text[8..], 2, 31)?,
    )?;
    Some(date.to_epoch_days()).filter(|day| DAYS.contains(day))
}

/// Reads `HH:MM[:SS[.fffffff]]`. Digits past the seventh must be zeros.
pub fn parse_time(text: &str) -> Option<i64> {
    let (hours, rest) = text.split_once(':')?;
    let (minutes, rest) = rest.split_once(':').unwrap_or((rest, "00"));
    let (seconds, fraction) = rest.split_once('.').unwrap_or((rest, ""));
    let seconds = (number(hours, 2, 23)? * 60 + number(minutes, 2, 59)?) * 60 + number(seconds, 2, 59)?;
    let fraction = match fraction.trim_end_matches('0') {
        "" => 0,
        digits if digits.len() <= 7 => i64::from(number(digits, digits.len(), u32::MAX)?) * step(digits.len() as u8),
        _ => return None,
    };
    Some(i64::from(seconds) * TICKS_PER_SECOND + fraction)
}

fn parse_offset(text: &str) -> Option<i16> {
    if text.eq_ignore_ascii_case("z") {
        return Some(0);
    }
    let (sign, rest) = text.split_at_checked(1)?;
    let (hours, minutes) = rest.split_at_checked(2)?;
    let minutes = if minutes.is_empty() { "00" } else { minutes.trim_prefix(':') };
    let minutes = (number(hours, 2, 14)? * 60 + number(minutes, 2, 59)?) as i16;
    (minutes <= 14 * 60).then_some(if sign == "-" { -minutes } else { minutes })
}

/// Reads `YYYY-MM-DD`, then optionally `T` or a space and a time, then `Z` or an offset.
#[inline]
pub fn parse_timestamp(text: &str) -> Option<Written> {
    let (date, rest) = text.split_at_checked(10)?;
    let day = parse_date(date)?;
    if rest.is_empty() {
        return Some(Written { ticks: join(day, 0), offset_minutes: None });
    }
    let clock = rest.strip_prefix(['T', 't', ' '])?;
    let (time, offset_minutes) = match clock.find(['Z', 'z', '+', '-']) {
        Some(at) => (clock[..at].trim_end(), Some(parse_offset(&clock[at..])?)),
        None => (clock, None),
    };
    Some(Written { ticks: join(day, parse_time(time)?), offset_minutes })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_calendar_ends_where_the_servers_does() {
        let ticks = |text| parse_timestamp(text).map(|written| written.ticks);
        assert_eq!(ticks("0001-01-01"), Some(join(*DAYS.start(), 0)));
        assert_eq!(ticks("9999-12-31 23:59:59.9999999"), Some(join(*DAYS.end(), TICKS_PER_DAY - 1)));
        assert_eq!(ticks("1900-01-01T00:00"), Some(join(DAY_1900, 0)));
        for text in [
            "0000-12-31",
            "2023-02-29",
            "01/02/2024",
            "2024-01-01T24:00",
            "2024-01-01 00:00:00.00000001",
            "2024-01-01 10:00+15",
        ] {
            assert_eq!(ticks(text), None, "{text}");
        }
    }

    #[test]
    fn every_stored_datetime_survives_its_displayed_millisecond() {
        let shown: Vec<_> = (0..4).map(|stored| from_three_hundredths(stored) / TICKS_PER_MILLISECOND).collect();
        assert_eq!(shown, [0, 3, 7, 10]);
        for stored in (0..900).chain(25_919_000..25_920_000) {
            assert_eq!(to_three_hundredths(from_three_hundredths(stored)), stored);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn text_round_trips(day in DAYS, time in 0..TICKS_PER_DAY, scale in 0..=7_u8, offset in -840..=840_i16) {
            let written = Written { ticks: join(day, time - time % step(scale)), offset_minutes: Some(offset) };
            let mut text = Vec::new();
            write_moment(&mut text, Moment::from_bytes(written.moment().to_bytes()), scale);
            prop_assert_eq!(parse_timestamp(str::from_utf8(&text).unwrap()), Some(written));
        }
    }
}
