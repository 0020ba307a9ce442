//! A filter on one column, and how callers write one.

use super::name::{self, take_enclosed, take_name};
use super::param::Param;
use super::temporal::{self, DAYS};
use super::{Column, Error, Kind, Length, SqlType};

const SYNTAX: &str = "A filter is COLUMN:OP:VALUE. OP is one of eq, ne, lt, lte, gt, gte, like, in, lt_or_null, null, notnull; the last two take no value.";

#[derive(Debug, Clone, PartialEq)]
pub enum Test {
    /// A SQL operator that every engine spells alike, and its right side.
    Compare(&'static str, Param),
    In(Vec<Param>),
    Null,
    NotNull,
    /// It holds at least one test.
    AnyOf(Vec<Test>),
    /// It holds at least one test.
    AllOf(Vec<Test>),
}

#[derive(Debug, Clone)]
pub struct Filter {
    pub column: Column,
    pub test: Test,
}

impl Test {
    pub fn or_null(self) -> Self {
        Self::AnyOf(vec![self, Self::Null])
    }

    pub fn parameter_count(&self) -> usize {
        match self {
            Self::Compare(..) => 1,
            Self::In(values) => values.len(),
            Self::Null | Self::NotNull => 0,
            Self::AnyOf(tests) | Self::AllOf(tests) => tests.iter().map(Self::parameter_count).sum(),
        }
    }

    /// The condition on `column`. `bind` gives the SQL for a parameter.
    pub fn sql(&self, column: &str, bind: &mut dyn FnMut(&Param) -> String) -> String {
        let mut joined = |tests: &[Self], operator| {
            format!("({})", tests.iter().map(|test| test.sql(column, bind)).collect::<Vec<_>>().join(operator))
        };
        match self {
            Self::AnyOf(tests) => joined(tests, " OR "),
            Self::AllOf(tests) => joined(tests, " AND "),
            Self::Compare(operator, param) => format!("{column} {operator} {}", bind(param)),
            Self::In(list) => format!("{column} IN ({})", list.iter().map(bind).collect::<Vec<_>>().join(", ")),
            Self::Null => format!("{column} IS NULL"),
            Self::NotNull => format!("{column} IS NOT NULL"),
        }
    }

    /// Joins tests in pairs, since engines limit how deep a condition may nest, and a flat list nests to the left.
    fn any_of(mut tests: Vec<Self>) -> Self {
        match tests.len() {
            1 => tests.remove(0),
            count => {
                let second_half = tests.split_off(count / 2);
                Self::AnyOf(vec![Self::any_of(tests), Self::any_of(second_half)])
            }
        }
    }
}

/// A filter's value.
enum Operand {
    Value(Param),
    /// A date beside a column that also has a time. It stands for the whole day, up to the next one's midnight, if any.
    Day {
        start: Param,
        end: Option<Param>,
    },
}

impl Operand {
    fn read(ty: &SqlType, text: &str) -> Result<Self, super::Misfit> {
        let start = Param::beside(ty, text)?;
        let has_time = matches!(ty.kind(), Kind::Timestamp(_) | Kind::Moment(_));
        let Some(written) = temporal::parse_timestamp(text.trim()).filter(|_| has_time && !text.contains(':')) else {
            return Ok(Self::Value(start));
        };
        let next_day = Some(temporal::split(written.ticks).0 + 1).filter(|day| DAYS.contains(day));
        let end = next_day.map(|day| Param::beside(ty, &super::value::Value::Date(day).to_string())).transpose()?;
        Ok(Self::Day { start, end })
    }

    fn compare(self, operator: &'static str) -> Test {
        let (start, end) = match self {
            Self::Value(param) => return Test::Compare(operator, param),
            Self::Day { start, end } => (start, end),
        };
        let up_to_its_end = end.clone().map_or(Test::NotNull, |end| Test::Compare("<", end));
        // Nothing comes after the last day, and no value is both NULL and not NULL.
        let after_it = end.map_or(Test::AllOf(vec![Test::Null, Test::NotNull]), |end| Test::Compare(">=", end));
        match operator {
            "=" => Test::AllOf(vec![Test::Compare(">=", start), up_to_its_end]),
            "<>" => Test::AnyOf(vec![Test::Compare("<", start), after_it]),
            "<=" => up_to_its_end,
            ">" => after_it,
            _ => Test::Compare(operator, start),
        }
    }
}

impl Filter {
    /// Reads `COLUMN:OP:VALUE`.
    pub fn read(columns: &[Column], text: &str) -> Result<Self, Error> {
        let refuse = |reason: &str, hint: &str| Error::option(format!("`filter={text}`: {reason}"), hint);
        let Some((name, Some(rest))) = take_name(text, ':') else {
            return Err(refuse("it has no operator", SYNTAX));
        };
        let column = columns[name::find_column(columns, &name)?].clone();
        let (operator, value) = rest.split_once(':').map_or((rest, None), |(operator, value)| (operator, Some(value)));
        let required = || value.ok_or_else(|| refuse("it has no value", SYNTAX));
        let read = |ty: &SqlType, value: &str| {
            Operand::read(ty, value).map_err(|misfit| refuse(&misfit.reason, misfit.remedy))
        };
        let compare = |sql| Ok(read(&column.ty, required()?)?.compare(sql));
        let test = match operator {
            "eq" => compare("=")?,
            "ne" => compare("<>")?,
            "lt" => compare("<")?,
            "lte" => compare("<=")?,
            "gt" => compare(">")?,
            "gte" => compare(">=")?,
            "lt_or_null" => compare("<")?.or_null(),
            "like" => match column.ty.kind() {
                Kind::Text => compare("LIKE")?,
                Kind::I16 | Kind::I32 | Kind::I64 | Kind::Date => {
                    read(&SqlType::NVarChar(Length::Max), required()?)?.compare("LIKE")
                }
                // Each engine turns the other types into text in its own way, and not as an export spells them.
                _ => {
                    return Err(refuse(
                        &format!("`like` is for text, integers and dates, and the column is {}", column.ty),
                        "Use eq, or gte and lte. Beside a column with a time, a date stands for the whole day.",
                    ));
                }
            },
            "in" => {
                let texts = split_values(required()?)
                    .ok_or_else(|| refuse("a quote is not closed", r#"Write a value that holds a comma as "a,b"."#))?;
                let (mut values, mut tests) = (Vec::new(), Vec::new());
                for text in texts {
                    match read(&column.ty, &text)? {
                        Operand::Value(param) => values.push(param),
                        day => tests.push(day.compare("=")),
                    }
                }
                tests.extend((!values.is_empty()).then_some(Test::In(values)));
                Test::any_of(tests)
            }
            "null" | "notnull" if value.is_some() => return Err(refuse("this operator takes no value", SYNTAX)),
            "null" => Test::Null,
            "notnull" => Test::NotNull,
            _ => return Err(refuse(&format!("`{operator}` is not an operator"), SYNTAX)),
        };
        Ok(Self { column, test })
    }
}

/// Splits at commas, but not inside double quotes. Spaces around a value count only inside quotes.
fn split_values(mut text: &str) -> Option<Vec<String>> {
    let mut values = Vec::new();
    loop {
        text = text.trim_start();
        let (value, rest) = if text.starts_with('"') {
            take_enclosed(text, '"', '"')?
        } else {
            let (value, rest) = text.split_at(text.find(',').unwrap_or(text.len()));
            (value.trim_end().to_owned(), rest)
        };
        values.push(value);
        match rest.trim_start() {
            "" => return Some(values),
            rest => text = rest.strip_prefix(',')?,
        }
    }
}
