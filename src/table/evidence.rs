//! What a column of a text file shows about its type and its notation, over all of its values.

use super::decimal::MAX_PRECISION;
use super::fit::{self, Consent};
use super::notation::{self, Choice, Figure, Mark, Notation};
use super::temporal::{self, Written};
use super::{Column, Length, SqlType};

/// A spreadsheet keeps this many digits, and a float too. A longer run of them is an identifier.
pub const SAFE_DIGITS: usize = 15;
/// A longer fraction was a float.
const MAX_DECIMAL_SCALE: usize = 10;
/// Text that is longer is no other kind of value.
const MAX_VALUE_LENGTH: usize = 400;
/// After this many values that are only text, and none that is more, the rest are not looked at.
const PATIENCE: u32 = 64;

// The kinds of value that a column has had.
const BOOL: u32 = 1;
const NUMBER: u32 = 1 << 1;
const DATE: u32 = 1 << 2;
const TIME: u32 = 1 << 3;
const UUID: u32 = 1 << 4;
const TEXT: u32 = 1 << 5;
const KINDS: u32 = (1 << 6) - 1;
/// A number that is better left as text: `007`, `+31`, or a string in JSON.
const CODE: u32 = 1 << 6;
const FRACTION: u32 = 1 << 7;
const GROUPED: u32 = 1 << 8;
const FLOAT: u32 = 1 << 9;
const BEYOND_FLOAT: u32 = 1 << 10;
const BEYOND_BIGINT: u32 = 1 << 11;
const CLOCK: u32 = 1 << 12;
const OFFSET: u32 = 1 << 13;
const NO_OFFSET: u32 = 1 << 14;
const JSON_NUMBER: u32 = 1 << 15;
/// `12E34`, which is a code unless it stands among fractions.
const BARE_EXPONENT: u32 = 1 << 16;
/// These have two bits each, one for each reading: some value has only this mark or order, or has
/// two readings of which this one has the fraction.
const ONLY_MARK: u32 = 1 << 17;
const ONLY_ORDER: u32 = 1 << 19;
const MAYBE_MARK: u32 = 1 << 21;

/// Where a value's text stood.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Token {
    Cell,
    JsonString,
    /// A number, `true` or `false`.
    JsonLiteral,
}

#[derive(Debug, Default, Clone, Copy)]
pub struct Evidence {
    flags: u32,
    /// The most digits before and after each [`Mark`].
    digits: [(usize, usize); 2],
    time_scale: u8,
    texts: u32,
    pub longest: usize,
}

/// What a caller has said about a file's notation.
#[derive(Debug, Default, Clone)]
pub struct Given {
    pub mark: Option<Mark>,
    /// `dmy`, `mdy` or a pattern.
    pub date_format: Option<String>,
}

impl Given {
    fn order(&self) -> Option<usize> {
        ["dmy", "mdy"].iter().position(|order| Some(*order) == self.date_format.as_deref())
    }

    fn pattern(&self) -> Option<&str> {
        self.date_format.as_deref().filter(|format| format.contains('%'))
    }

    pub fn is_valid(&self) -> bool {
        // A zone's name would be passed over.
        let is_pattern =
            |pattern: &str| chrono::format::StrftimeItems::new(pattern).parse().is_ok() && !pattern.contains("%Z");
        self.date_format.is_none() || self.order().is_some() || self.pattern().is_some_and(is_pattern)
    }
}

/// How to read a column of a text file.
#[derive(Debug, Clone)]
pub struct Reading {
    /// `None` where it has no values.
    pub inferred: Option<SqlType>,
    pub notation: Notation,
}

fn choice(flags: u32, first: u32) -> Choice {
    [Choice::Open, Choice::Is(0), Choice::Is(1), Choice::Contradictory][(flags / first % 4) as usize]
}

impl Evidence {
    pub fn merge(&mut self, other: &Self) {
        self.flags |= other.flags;
        for (own, other) in self.digits.iter_mut().zip(other.digits) {
            *own = (own.0.max(other.0), own.1.max(other.1));
        }
        (self.time_scale, self.longest) = (self.time_scale.max(other.time_scale), self.longest.max(other.longest));
    }

    pub fn is_empty(&self) -> bool {
        self.flags == 0
    }

    /// Whether all its values are of one kind that is not text.
    pub fn is_typed(&self) -> bool {
        self.flags & TEXT == 0 && (self.flags & KINDS).is_power_of_two()
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.flags & KINDS == other.flags & KINDS
    }

    /// Whether it holds only JSON's numbers or only its truth values.
    pub fn is_literal(&self) -> bool {
        matches!(self.flags & (KINDS | CODE), NUMBER | BOOL)
    }

    /// Takes the file's word that its values are text, so that none is inferred to be a number.
    pub fn see_string(&mut self) {
        self.flags |= if self.flags & (DATE | TIME | UUID) == 0 { TEXT } else { 0 };
    }

    /// Takes a value that can only be text.
    pub fn see_text(&mut self) {
        self.flags |= TEXT;
    }

    #[inline]
    pub fn see(&mut self, text: &str, token: Token, given: &Given) {
        self.longest = self.longest.max(text.len());
        if self.flags & DATE != 0
            && text.len() == 10
            && given.date_format.is_none()
            && temporal::parse_timestamp(text).is_some()
        {
            self.flags |= NO_OFFSET;
        } else if self.texts < PATIENCE || self.flags != TEXT {
            self.flags |= self.look_at(text.trim(), token, given);
        }
    }

    fn look_at(&mut self, text: &str, token: Token, given: &Given) -> u32 {
        let code = if token == Token::JsonString { CODE } else { 0 };
        let is = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        let is_iso = text.len() >= 10 && text.as_bytes()[4] == b'-';
        let flags = if text.is_empty() {
            return if token == Token::Cell { 0 } else { TEXT };
        } else if text.len() > MAX_VALUE_LENGTH {
            None
        } else if (is_iso || given.pattern().is_some())
            && token != Token::JsonLiteral
            && let Some(flags) = self.date(text, given)
        {
            Some(flags)
        } else if let Some(flags) = self.number(text, token) {
            Some(flags | code)
        } else if is(&["true", "false"]) {
            Some(BOOL | code)
        } else if matches!(text, "NaN" | "inf" | "-inf" | "Inf" | "-Inf" | "Infinity" | "-Infinity") {
            Some(NUMBER | FLOAT)
        } else if text.len() >= 8
            && text.as_bytes()[5] == b':'
            && let Some(time) = temporal::parse_time(text)
        {
            self.see_ticks(text, time);
            Some(TIME)
        } else if text.len() == 36 && !text.contains(char::is_uppercase) && uuid::Uuid::try_parse(text).is_ok() {
            Some(UUID)
        } else {
            self.date(text, given)
        };
        self.texts += u32::from(flags.is_none() && self.texts < PATIENCE);
        flags.unwrap_or(TEXT)
    }

    fn number(&mut self, text: &str, token: Token) -> Option<u32> {
        let plain = text.trim_prefix('-');
        if (1..=SAFE_DIGITS).contains(&plain.len())
            && !plain.starts_with('0')
            && plain.bytes().all(|byte| byte.is_ascii_digit())
        {
            self.digits.iter_mut().for_each(|(whole, _)| *whole = plain.len().max(*whole));
            return Some(NUMBER);
        }
        let mut readings = Figure::readings(text);
        let mut flags = NUMBER;
        if token == Token::JsonLiteral {
            (readings[1], flags) = (None, NUMBER | JSON_NUMBER);
        }
        flags |= match &readings {
            [None, None] => return None,
            [Some(_), None] => ONLY_MARK,
            [None, Some(_)] => 2 * ONLY_MARK,
            [Some(first), Some(second)] if first == second => 0,
            [Some(first), _] => MAYBE_MARK << u32::from(first.fraction.is_none()),
        };
        let has_one_reading = flags < MAYBE_MARK;
        for (figure, most) in
            readings.iter().zip(&mut self.digits).filter_map(|(figure, most)| Some((figure.as_ref()?, most)))
        {
            let (whole, scale) =
                (figure.whole.bytes().filter(u8::is_ascii_digit).count(), figure.fraction.map_or(0, str::len));
            *most = (most.0.max(whole), most.1.max(scale));
            let (is_whole, has_exponent) = (figure.fraction.is_none(), !figure.exponent.is_empty());
            let is_code = figure.sign == "+"
                || (whole > 1 && figure.whole.starts_with('0'))
                || figure.fraction == Some("")
                || (is_whole && (whole > SAFE_DIGITS || figure.group == Some(' ')));
            let fits = |ty: SqlType| {
                fit::parse(ty.kind(), &figure.standard())
                    .and_then(|value| fit::fit(value, 0, &Column::new("", ty), Consent::default()))
                    .is_ok()
            };
            let is_long = whole + scale > SAFE_DIGITS;
            flags |= [
                (is_code && token != Token::JsonLiteral, CODE),
                (has_one_reading && !is_whole, FRACTION),
                (has_one_reading && matches!(figure.group, Some('.' | ',')), GROUPED),
                (has_exponent, FLOAT),
                (
                    has_exponent && is_whole && token != Token::JsonLiteral && !figure.exponent.contains(['+', '-']),
                    BARE_EXPONENT,
                ),
                (
                    whole + scale > MAX_PRECISION.into()
                        && figure.standard().trim_matches(['0', '.', '-']).len() > SAFE_DIGITS + 3,
                    BEYOND_FLOAT,
                ),
                ((is_long || has_exponent) && self.flags & BEYOND_FLOAT == 0 && !fits(SqlType::Float), BEYOND_FLOAT),
                (is_long && is_whole && figure.standard().parse::<i64>().is_err(), BEYOND_BIGINT),
            ]
            .iter()
            .fold(0, |flags, (holds, flag)| if *holds { flags | flag } else { flags });
        }
        Some(flags)
    }

    fn date(&mut self, text: &str, given: &Given) -> Option<u32> {
        let readings = notation::dates(text, given.pattern());
        let Written { ticks, offset_minutes } = readings[0].or(readings[1])?;
        // `10-11-1234` is more likely a part's number.
        let is_plausible = (-98_615..84_006).contains(&temporal::split(ticks).0)
            || given.date_format.is_some()
            || temporal::parse_timestamp(text).is_some();
        let has_clock = text.len() > 10 && text.contains(':') || temporal::split(ticks).1 != 0;
        if has_clock {
            self.see_ticks(text, ticks);
        }
        let only = match readings {
            [Some(_), None] => ONLY_ORDER,
            [None, Some(_)] => 2 * ONLY_ORDER,
            _ => 0,
        };
        is_plausible.then_some(
            DATE | only | if has_clock { CLOCK } else { 0 } | if offset_minutes.is_some() { OFFSET } else { NO_OFFSET },
        )
    }

    /// The scale is as written, zeros included, and at least what the value needs.
    fn see_ticks(&mut self, text: &str, ticks: i64) {
        let fraction =
            text.find(':').and_then(|colon| text[colon..].split_once('.')).map_or("", |(_, fraction)| fraction);
        self.time_scale = self.time_scale.max(fraction.bytes().take_while(u8::is_ascii_digit).take(7).count() as u8);
        while ticks % temporal::step(self.time_scale) != 0 {
            self.time_scale += 1;
        }
    }

    /// The mark that all of a file's fractions have, if they show one.
    pub fn common_mark(all: &[Self]) -> Option<Mark> {
        let numbers = all.iter().filter(|column| column.flags & (KINDS | CODE | FRACTION) == NUMBER | FRACTION);
        match choice(numbers.fold(0, |flags, column| flags | column.flags), ONLY_MARK) {
            Choice::Is(index) => Some([Mark::Point, Mark::Comma][index]),
            _ => None,
        }
    }

    /// `common` is the mark of the file's other columns, and `usual` any that goes with its delimiter.
    pub fn reading(&self, given: &Given, common: Option<Mark>, usual: Option<Mark>) -> Reading {
        let (has, usual) = (|flag: u32| self.flags & flag != 0, usual.or(common));
        let shown = choice(self.flags, ONLY_MARK);
        let mark = match (given.mark, shown, choice(self.flags, MAYBE_MARK)) {
            (Some(mark), ..) if self.flags & JSON_NUMBER == 0 => Choice::Is(mark as usize),
            // One sign alone does not make a mark stand between thousands.
            (_, Choice::Open, _) if let Some(mark) = common.filter(|_| common == usual) => Choice::Is(mark as usize),
            (_, Choice::Is(index), _)
                if has(MAYBE_MARK << (1 - index))
                    && !has(GROUPED)
                    && usual.is_none_or(|usual| usual as usize != index) =>
            {
                Choice::Contradictory
            }
            (_, Choice::Open, Choice::Is(0)) if [usual, common].contains(&Some(Mark::Point)) => Choice::Is(0),
            (_, Choice::Open, Choice::Is(1)) if common == Some(Mark::Comma) => Choice::Is(1),
            _ => shown,
        };
        let order = given.order().map_or(choice(self.flags, ONLY_ORDER), Choice::Is);
        let is_mark_sure = has(FRACTION) || given.mark.or(common).is_some_and(|sure| mark == Choice::Is(sure as usize));
        let inferred = match self.flags & KINDS {
            _ if has(CODE) || (has(BARE_EXPONENT) && !has(FRACTION)) => None,
            BOOL => Some(SqlType::Bit),
            UUID => Some(SqlType::UniqueIdentifier),
            TIME => Some(SqlType::Time(self.time_scale)),
            // Groups alone may be an address or a list: 192.168.100.200.
            NUMBER if mark != Choice::Contradictory && (is_mark_sure || !has(GROUPED)) => self.number_type(mark),
            DATE if has(OFFSET) => (!has(NO_OFFSET)).then_some(SqlType::DateTimeOffset(self.time_scale)),
            DATE if has(CLOCK) => Some(SqlType::DateTime2(self.time_scale)),
            DATE => Some(SqlType::Date),
            _ => None,
        };
        Reading {
            inferred: inferred.or((!self.is_empty()).then_some(SqlType::NVarChar(Length::Max))),
            notation: Notation { mark, order, pattern: given.pattern().map(str::to_owned) },
        }
    }

    fn number_type(&self, mark: Choice) -> Option<SqlType> {
        let [first, second] = self.digits;
        let (whole, scale) = if let Choice::Is(index) = mark {
            self.digits[index]
        } else {
            (first.0.max(second.0), first.1.max(second.1))
        };
        let float = (self.flags & BEYOND_FLOAT == 0).then_some(SqlType::Float);
        // The precision is one of two, so that the next file of its kind is likely to get the same.
        let decimal = [18, MAX_PRECISION].into_iter().find(|precision| whole + scale <= usize::from(*precision));
        let decimal = decimal.map(|precision| SqlType::Decimal(precision, scale as u8));
        match scale {
            _ if self.flags & FLOAT != 0 => float,
            0 if self.flags & BEYOND_BIGINT == 0 => Some(SqlType::BigInt),
            ..=MAX_DECIMAL_SCALE => decimal.or(float),
            _ => float.or(decimal),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inferred(token: Token, values: &str) -> String {
        let mut evidence = Evidence::default();
        values.split('|').for_each(|value| evidence.see(value, token, &Given::default()));
        evidence.reading(&Given::default(), None, Some(Mark::Point)).inferred.unwrap().to_string()
    }

    #[test]
    fn a_type_holds_every_value_exactly() {
        for (values, ty) in [
            ("1|-20|0", "bigint"),
            ("1.50|100", "decimal(18,2)"),
            ("1.234,5|1.234", "decimal(18,1)"),
            ("1012.3|1e3", "float"),
            ("12345678901234567.89", "decimal(38,2)"),
            ("0.30000000000000004|1", "float"),
            ("0.12345678901234567890123", "decimal(38,23)"),
            ("1e-07|NaN", "float"),
            ("TRUE|false", "bit"),
            ("2024-01-31|0001-01-01", "date"),
            ("2024-01-31|2024-01-31 10:00:00.120", "datetime2(3)"),
            ("2024-01-31T10:00:00Z", "datetimeoffset(0)"),
            ("10:00:00.5", "time(1)"),
        ] {
            assert_eq!(inferred(Token::Cell, values), ty, "{values}");
        }
        assert_eq!(inferred(Token::JsonLiteral, "9223372036854775807|1"), "bigint");
        assert_eq!(inferred(Token::JsonLiteral, "9223372036854775808"), "decimal(38,0)");
    }

    #[test]
    fn codes_stay_text() {
        for values in [
            "1|007",
            "4111111111111111",
            "+3120555",
            "12E34",
            "192.168.100.200",
            "555 123 456",
            "1|x",
            "1.5|2,5",
            "1.250|3,5",
            "0.1234567890123456789012345678901234567890123",
            "10:05",
            "10-11-1234",
            "1.",
            "2024-01-31T10:00Z|2024-01-31T10:00",
        ] {
            assert_eq!(inferred(Token::Cell, values), "nvarchar(max)", "{values}");
        }
        assert_eq!(inferred(Token::JsonString, "12"), "nvarchar(max)");
    }
}
