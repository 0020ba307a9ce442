//! Numbers, dates and truth values as people and their programs write them.
//!
//! Text that can be read in two ways is read in neither, unless its [`Notation`] says which.

use chrono::{DateTime, NaiveDate, NaiveDateTime};
use serde::Deserialize;
use utoipa::ToSchema;

use super::temporal::{self, Written};
use super::value::{Value, excerpt};
use super::{Kind, Misfit, fit};

/// What programs write for a value that is missing.
pub const NULL_WORDS: [&str; 6] = ["NA", "NULL", "null", "\\N", "N/A", "n/a"];

/// What stands before a number's fraction.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = DecimalMark)]
pub enum Mark {
    Point,
    Comma,
}

/// Which of two readings a column has: the first or the second [`Mark`], or the day first or the month.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub enum Choice {
    #[default]
    Open,
    Is(usize),
    /// Some values have only the one reading, and some only the other.
    Contradictory,
}

impl Choice {
    /// The reading to take. `Err` is a value that needs a choice, and `None` one that has no reading.
    fn pick<T: PartialEq>(self, mut readings: [Option<T>; 2]) -> Result<Option<T>, ()> {
        match (self, &readings) {
            (Self::Is(index), _) => Ok(readings[index].take()),
            (_, [first, second]) if first == second => Ok(readings[0].take()),
            (Self::Open, [None, _] | [_, None]) => Ok(readings.into_iter().flatten().next()),
            _ => Err(()),
        }
    }
}

#[derive(Debug, Default, Clone)]
pub struct Notation {
    pub mark: Choice,
    pub order: Choice,
    /// A `strftime` pattern, which leaves only ISO 8601 beside it.
    pub pattern: Option<String>,
}

/// A number in its parts.
#[derive(PartialEq)]
pub struct Figure<'a> {
    pub sign: &'a str,
    pub whole: &'a str,
    pub fraction: Option<&'a str>,
    pub exponent: &'a str,
    /// What stands between its thousands.
    pub group: Option<char>,
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

impl<'a> Figure<'a> {
    /// The text read with each [`Mark`].
    pub fn readings(text: &'a str) -> [Option<Self>; 2] {
        let rest = text.trim_prefix(['-', '+', '\u{2212}']);
        let sign = &text[..text.len() - rest.len()];
        let (mantissa, exponent) =
            rest.split_at(rest.bytes().position(|byte| byte.is_ascii_alphabetic()).unwrap_or(rest.len()));
        if !exponent.is_empty() && exponent.strip_prefix(['e', 'E']).is_none_or(|power| power.parse::<i16>().is_err()) {
            return [None, None];
        }
        [('.', ','), (',', '.')].map(|(mark, other)| {
            let (whole, fraction) =
                mantissa.split_once(mark).map_or((mantissa, None), |(whole, fraction)| (whole, Some(fraction)));
            let group = whole.chars().find(|c| !c.is_ascii_digit());
            let is_grouped = |by: char| {
                let has_length = |(index, part): (usize, &str)| {
                    is_digits(part) && (part.len() == 3 || (index == 0 && (1..3).contains(&part.len())))
                };
                [other, ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'].contains(&by)
                    && !whole.starts_with('0')
                    && whole.split(by).enumerate().all(has_length)
            };
            let has_digits = !whole.is_empty() || fraction.is_some_and(|fraction| !fraction.is_empty());
            (has_digits && fraction.is_none_or(is_digits) && group.is_none_or(is_grouped)).then_some(Self {
                sign,
                whole,
                fraction,
                exponent,
                group,
            })
        })
    }

    /// With a point, and no groups.
    pub fn standard(&self) -> String {
        let sign = if matches!(self.sign, "" | "+") { "" } else { "-" };
        let whole: String = self.whole.chars().filter(char::is_ascii_digit).collect();
        format!(
            "{sign}{whole}{}{}{}",
            if self.fraction.is_some() { "." } else { "" },
            self.fraction.unwrap_or_default(),
            self.exponent
        )
    }
}

/// `1:05 PM` or `13:05:00,5 UTC` as ISO 8601 has it.
fn standard_clock(text: &str) -> Option<String> {
    let text = text.to_ascii_uppercase().replace("UTC", "Z").replace(',', ".").replace('\u{202f}', " ");
    let (hours, rest) = text.split_once(':')?;
    let hours: u8 = Some(hours).filter(|hours| hours.len() <= 2 && is_digits(hours))?.parse().ok()?;
    let half = [("AM", 0), ("PM", 12)].into_iter().find_map(|(word, more)| Some((rest.split_once(word)?, more)));
    match half {
        Some(((before, after), more)) => {
            (1..=12).contains(&hours).then(|| format!("{:02}:{}{after}", hours % 12 + more, before.trim_end()))
        }
        None => Some(format!("{hours:02}:{rest}")),
    }
}

/// The text as a date with any time of day, read with the day first and with the month first.
pub fn dates(text: &str, pattern: Option<&str>) -> [Option<Written>; 2] {
    if let Some(written) =
        pattern.and_then(|pattern| patterned(text, pattern)).or_else(|| temporal::parse_timestamp(text))
    {
        return [Some(written); 2];
    } else if pattern.is_some() {
        return [None, None];
    }
    let split = text.find(':').and_then(|colon| text[..colon].rfind([' ', 'T']));
    let (date, clock) = split.map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])));
    let mut parts = date.split(['/', '.', '-', ' ', ',']).filter(|part| !part.is_empty());
    let (Some(first), Some(second), Some(third), None) = (parts.next(), parts.next(), parts.next(), parts.next())
    else {
        return [None, None];
    };
    let number = |text: &str| (text.len() <= 2 && is_digits(text)).then(|| text.parse::<u32>().ok())?;
    let named = |text: &str| text.parse::<chrono::Month>().ok().map(|month| month.number_from_month());
    let read = |year: &str, month: Option<u32>, day: &str| {
        let (month, day) = month.zip(number(day)).filter(|_| year.len() == 4)?;
        let clock = clock.map_or(Some("00:00".to_owned()), standard_clock)?;
        temporal::parse_timestamp(&format!("{year}-{month:02}-{day:02}T{clock}"))
    };
    match (named(first), named(second)) {
        (None, month) if first.len() == 4 => [read(first, month.or(number(second)), third); 2],
        (None, None) => [read(third, number(second), first), read(third, number(first), second)],
        (None, month) => [read(third, month, first); 2],
        (month, _) => [read(third, month, second); 2],
    }
}

fn patterned(text: &str, pattern: &str) -> Option<Written> {
    let iso = DateTime::parse_from_str(text, pattern)
        .map(|moment| moment.to_rfc3339())
        .or_else(|_| NaiveDateTime::parse_from_str(text, pattern).map(|clock| format!("{clock:?}")))
        .or_else(|error| match error.kind() {
            // A date alone, and not an hour without its minutes.
            chrono::format::ParseErrorKind::NotEnough if !pattern.contains(['H', 'I']) => {
                NaiveDate::parse_from_str(text, pattern).map(|date| date.to_string())
            }
            _ => Err(error),
        });
    // To the library, %Y takes 24 for the year 24.
    temporal::parse_timestamp(&iso.ok().filter(|iso| !iso.starts_with("00") || text.contains(&iso[..4]))?)
}

impl Notation {
    /// Text as a value for a column of this kind, which is not text.
    pub fn read(&self, kind: Kind, text: &str) -> Result<Value, Misfit> {
        let bare = text.trim();
        let is = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(bare));
        let undecided = |choice, two_ways, remedy| {
            let reason = if choice == Choice::Open {
                "and nothing in its column tells which"
            } else {
                "and its column has both"
            };
            Misfit::new(format!("{} may have {two_ways}, {reason}", excerpt(bare)), remedy)
        };
        match kind {
            _ if bare.is_empty() || NULL_WORDS.contains(&bare) => Ok(Value::Null),
            Kind::Bool if is(&["yes", "y", "t"]) => Ok(Value::Bool(true)),
            Kind::Bool if is(&["no", "n", "f"]) => Ok(Value::Bool(false)),
            Kind::Bool | Kind::I16 | Kind::I32 | Kind::I64 | Kind::F32 | Kind::F64 | Kind::Decimal(..) => {
                const DECIMAL: &str = "Say which with decimal=point or decimal=comma.";
                let readings = Figure::readings(bare);
                let is_number = readings.iter().any(Option::is_some);
                match self.mark.pick(readings) {
                    Ok(Some(figure)) => fit::parse(kind, &figure.standard()),
                    Ok(None) if is_number => {
                        Err(Misfit::new(format!("{} has another decimal mark than the file", excerpt(bare)), DECIMAL))
                    }
                    Ok(None) => fit::parse(kind, bare),
                    Err(()) => Err(undecided(self.mark, "a decimal point or a decimal comma", DECIMAL)),
                }
            }
            Kind::Date | Kind::Timestamp(_) | Kind::Moment(_) => {
                let compact = (bare.len() == 8 && is_digits(bare)).then_some("%Y%m%d");
                match self.order.pick(dates(bare, self.pattern.as_deref().or(compact))) {
                    Ok(Some(Written { ticks, offset_minutes: None })) => Ok(Value::Timestamp(ticks)),
                    Ok(Some(written)) => Ok(Value::Moment(written.moment())),
                    Ok(None) => Err(Misfit::new(
                        format!("{} is not a date", excerpt(bare)),
                        "Write it as 2024-01-31, or give its pattern, as in date_format=%d/%m/%y. In a spreadsheet, format serial numbers as dates.",
                    )),
                    Err(()) => Err(undecided(
                        self.order,
                        "the day or the month first",
                        "Say which with date_format=dmy or date_format=mdy.",
                    )),
                }
            }
            Kind::Time(_) => fit::parse(kind, standard_clock(bare).as_deref().unwrap_or(bare)),
            _ => fit::parse(kind, bare),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(choice: Choice, kind: Kind, text: &str) -> String {
        let notation = Notation { mark: choice, order: choice, pattern: None };
        notation.read(kind, text).map_or_else(|misfit| misfit.reason, |value| value.shown())
    }

    #[test]
    fn a_number_that_has_one_reading_needs_no_choice() {
        for (text, value) in [
            ("1,234.5", "1234.5"),
            ("1.234,5", "1234.5"),
            ("1\u{a0}234,5", "1234.5"),
            ("\u{2212}0,125", "-0.125"),
            ("1'000", "1000"),
            ("1,5E+3", "1500"),
        ] {
            assert_eq!(read(Choice::Open, Kind::Decimal(18, 3), text), value);
        }
        for text in ["1,23,4", "12,34.5", ".", "1e", "--1", "1 2"] {
            assert!(read(Choice::Open, Kind::Decimal(18, 3), text).contains("is not a number"), "{text}");
        }
    }

    #[test]
    fn two_readings_need_a_choice() {
        let each = |kind, text| [Choice::Is(0), Choice::Is(1)].map(|choice| read(choice, kind, text));
        assert_eq!(each(Kind::Decimal(9, 3), "1,234"), ["1234", "1.234"]);
        assert_eq!(each(Kind::Date, "1/2/2024"), ["2024-02-01T00:00:00", "2024-01-02T00:00:00"]);
        assert!(read(Choice::Open, Kind::I32, "1.234").contains("decimal comma"));
        assert!(read(Choice::Open, Kind::Date, "01.02.2024").contains("month first"));
        assert!(read(Choice::Contradictory, Kind::Date, "31/01/2024").contains("has both"));
    }

    #[test]
    fn dates_come_in_many_spellings() {
        for text in [
            "2024/1/31 0:05",
            "31.01.2024 00:05:00",
            "1/31/2024 12:05 AM",
            "31-Jan-2024 00:05",
            "January 31, 2024, 12:05:00 am",
        ] {
            assert_eq!(read(Choice::Open, Kind::Timestamp(0), text), "2024-01-31T00:05:00");
        }
        for text in ["45322", "31/1/24", "30/2/2024", "1/31/2024 13:05 PM"] {
            assert!(read(Choice::Open, Kind::Date, text).contains("is not a date"), "{text}");
        }
    }
}
