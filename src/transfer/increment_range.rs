//! An increment by a column: the range of its values that an export takes, and the position after it.

use std::hash::Hasher;

use twox_hash::XxHash3_64;

use super::Error;
use super::cursor::{Ahead, Position};
use super::increment::refuse;
use super::scan::{values, visit_rows};
use crate::engine::{self, Context, Engine};
use crate::table::filter::{Filter, Test};
use crate::table::param::Param;
use crate::table::present::InvalidText;
use crate::table::select::{Select, Shape, Sort};
use crate::table::temporal::{self, TICKS_PER_DAY};
use crate::table::value::Value;
use crate::table::{Column, Kind, Table};

pub struct ByColumn<'a> {
    pub engine: &'a dyn Engine,
    pub table: &'a Table,
    pub column: &'a Column,
    /// The export, before it is narrowed to the range.
    pub export: &'a Select,
    pub context: &'a Context,
}

/// Whether the clock has yet to pass a date or time, so that rows can still be stamped at or below it.
fn is_ahead(value: &Value, now: i64) -> bool {
    match value {
        // A day lasts until it has ended in the last time zone.
        Value::Date(day) => temporal::join(*day + 1, TICKS_PER_DAY / 2) > now,
        Value::Timestamp(ticks) => *ticks > now,
        Value::Moment(moment) => moment.utc_ticks > now,
        // SQLite has only text for them.
        Value::Text(text) => [Kind::Date, Kind::Moment(7)]
            .into_iter()
            .find_map(|kind| Value::parse(kind, text).ok())
            .is_some_and(|value| is_ahead(&value, now)),
        _ => false,
    }
}

impl ByColumn<'_> {
    fn compare(&self, operator: &'static str, text: &str) -> Result<Test, Error> {
        let param = Param::read_from(&self.column.ty, text);
        Ok(Test::Compare(
            operator,
            param.map_err(|_| refuse(format!("the cursor is not a value of `{}`", self.column.name)))?,
        ))
    }

    fn above(&self, bound: &Option<String>) -> Result<Vec<Test>, Error> {
        bound.iter().map(|bound| self.compare(">", bound)).collect()
    }

    pub fn filters(&self, tests: Vec<Test>) -> impl Iterator<Item = Filter> {
        tests.into_iter().map(|test| Filter { column: self.column.clone(), test })
    }

    /// The values that pass the tests, greatest first.
    fn descending(&self, tests: Vec<Test>) -> Select {
        let mut select = Select::values_of(self.table, self.column, Shape::Rows);
        select.order.push(Sort { column: self.column.clone(), descending: true });
        select.filters.extend(self.filters(tests));
        select
    }

    pub async fn rowversions(&self, from: Option<String>) -> Result<(Vec<Test>, Position), Error> {
        let to = Value::Bytes(self.engine.settled_rowversion().await?).to_string();
        // The counter has gone back, so the database was restored.
        if from.as_ref().is_some_and(|from| *from > to) {
            return Err(engine::Error::CursorExpired.into());
        }
        let tests = from.iter().map(|from| self.compare(">=", from)).chain([self.compare("<", &to)]);
        Ok((tests.collect::<Result<_, _>>()?, Some(to).into()))
    }

    pub async fn growing_values(&self, last: Option<Position>) -> Result<(Vec<Test>, Position), Error> {
        let now = chrono::Utc::now().timestamp_micros() * 10;
        let is_first = last.is_none();
        let last = self.rewound(last.unwrap_or_default(), now).await?;
        let mut tests = self.above(&last.at)?;
        let greatest = Select { limit: Some(1), ..self.descending(tests.clone()) };
        let next = match values(self.engine, greatest, self.context).await?.pop() {
            None => last,
            Some(greatest) if is_ahead(&greatest, now) => {
                let passed = last.ahead.map_or(last.at, |ahead| ahead.after);
                Position {
                    at: Some(greatest.to_string()),
                    ahead: Some(self.ahead(passed, &greatest.to_string(), now).await?),
                }
            }
            Some(greatest) => Some(greatest.to_string()).into(),
        };
        // Rows without a value come once, with the first export.
        match next.at.as_deref().map(|to| self.compare("<=", to)).transpose()? {
            Some(up_to) => tests.push(if is_first { up_to.or_null() } else { up_to }),
            None => tests.extend([Test::Null].into_iter().chain((!is_first).then_some(Test::NotNull))),
        }
        Ok((tests, next))
    }

    fn between(&self, after: &Option<String>, up_to: &str) -> Result<Vec<Test>, Error> {
        let mut tests = self.above(after)?;
        tests.push(self.compare("<=", up_to)?);
        Ok(tests)
    }

    /// Describes the rows above `passed`, and up to `greatest`, whose values the clock has not reached.
    async fn ahead(&self, passed: Option<String>, greatest: &str, now: i64) -> Result<Ahead, Error> {
        let select = self.descending(self.between(&passed, greatest)?);
        let mut after = passed;
        let until_past = |row: &[Value]| {
            let is_past = !is_ahead(&row[0], now);
            if is_past {
                after = Some(row[0].to_string());
            }
            !is_past
        };
        visit_rows(self.engine, select, InvalidText::Error, self.context, until_past).await?;
        Ok(Ahead { digest: self.digest(&after, greatest).await?, after })
    }

    /// A hash of the export's rows in a range, whatever their order.
    async fn digest(&self, after: &Option<String>, up_to: &str) -> Result<String, Error> {
        let mut select = Select { order: Vec::new(), ..self.export.clone() };
        select.columns.retain(|column| column.nested.is_none() && column.name != self.column.name);
        select.columns.push(self.column.clone());
        select.filters.extend(self.filters(self.between(after, up_to)?));
        let mut digest = 0_u64;
        let add = |row: &[Value]| {
            let mut hasher = XxHash3_64::new();
            row.iter().for_each(|value| hasher.write(format!("{value}\0").as_bytes()));
            digest = digest.wrapping_add(hasher.finish());
            true
        };
        visit_rows(self.engine, select, InvalidText::Replace, self.context, add).await?;
        Ok(format!("{digest:016x}"))
    }

    /// Moves a position back to where the clock stood, if rows have since changed between there and the position.
    async fn rewound(&self, last: Position, now: i64) -> Result<Position, Error> {
        let Some(at) = &last.at else { return Ok(last) };
        let is_ahead_of = |time| Value::parse(self.column.ty.kind(), at).is_ok_and(|at| is_ahead(&at, time));
        match &last.ahead {
            // Such a cursor does not say where the clock stood. The margin allows for any time zone.
            None if is_ahead_of(now + 2 * TICKS_PER_DAY) => Err(engine::Error::CursorExpired.into()),
            Some(Ahead { after, digest }) if self.digest(after, at).await? != *digest => Ok(after.clone().into()),
            _ if is_ahead_of(now) => Ok(last),
            _ => Ok(last.at.into()),
        }
    }
}
