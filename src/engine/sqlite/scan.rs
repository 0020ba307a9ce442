//! Runs one read-only statement and feeds its result on in batches.

use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::types::{Value as Stored, ValueRef};
use rusqlite::{Connection, Statement};
use tokio::runtime::Handle;

use super::{grants, quoted, types};
use crate::engine::rows::Feed;
use crate::engine::{Error, Query, Source};
use crate::table::buffer::{self, BATCH_BYTES, BATCH_ROWS, ColumnBuffer};
use crate::table::present::InvalidText;
use crate::table::select::{Select, Shape};
use crate::table::value::Value;
use crate::table::{Batch, Column, embed, name};

pub fn statement(select: &Select) -> Query {
    let list = select.columns.iter().map(|column| quoted(&column.name)).collect::<Vec<_>>().join(", ");
    let operand = |column: &Column| match types::collation(column.ty.kind()) {
        Some(collation) => format!("{} COLLATE {collation}", quoted(&column.name)),
        None => quoted(&column.name),
    };
    let (clauses, params) = select.clauses(operand, |_, _, marker| marker);
    let from = quoted(&select.table.name) + &clauses;
    let sql = match (&select.shape, select.limit) {
        (Shape::SplitPoints(parts), _) => {
            Select::split_points(&list, &operand(&select.columns[0]), &from, *parts, "count")
        }
        (Shape::Joined(members), _) => embed::join(
            select,
            members,
            &statement(&select.of_root(members)).sql,
            |table| quoted(&table.name),
            quoted,
            operand,
        ),
        (_, Some(limit)) => format!("SELECT {list} FROM {from} LIMIT {limit}"),
        (_, None) => format!("SELECT {list} FROM {from}"),
    };
    Query::new(sql, params)
}

pub fn read(connection: &mut Connection, source: Source, invalid_text: InvalidText, feed: &Feed) -> Result<(), Error> {
    types::add_collations(connection)?;
    if let Source::Query(Query { sql, granted_tables: Some(granted), .. }) = &source {
        grants::check(connection, sql, granted)?;
    }
    // The file is open read-only, but ATTACH and VACUUM INTO would reach others.
    connection.authorizer(Some(|context: AuthContext<'_>| match context.action {
        AuthAction::Attach { .. } | AuthAction::Pragma { .. } => Authorization::Deny,
        _ => Authorization::Allow,
    }))?;
    let watched = feed.clone();
    connection.progress_handler(100_000, Some(move || watched.is_abandoned()))?;

    let (query, declared) = match source {
        Source::Table(select) => (statement(&select), Some(select.columns)),
        Source::Query(query) => (query, None),
    };
    let mut statement = prepare(connection, &query, declared.is_none())?;
    let heads: Vec<_> = statement
        .columns()
        .map(|head| (head.name().to_owned(), head.decl_type().and_then(types::read_declaration)))
        .collect();
    let mut rows = statement.raw_query();

    // An expression has no declared type, so its first values are held back to choose one.
    let mut held: Vec<Vec<Stored>> = Vec::new();
    let (mut held_bytes, mut ended) = (0, false);
    while declared.is_none()
        && heads.iter().any(|(_, ty)| ty.is_none())
        && held.len() < BATCH_ROWS
        && held_bytes < BATCH_BYTES
    {
        let Some(row) = rows.next()? else {
            ended = true;
            break;
        };
        held_bytes += (0..heads.len()).map(|index| size(row.get_ref_unwrap(index))).sum::<usize>();
        held.push((0..heads.len()).map(|index| row.get(index)).collect::<Result<_, _>>()?);
    }
    let typed = |(index, (name, ty)): (usize, (String, Option<_>))| {
        Column::new(name, ty.unwrap_or_else(|| types::infer(held.iter().map(|row| &row[index]))))
    };
    let columns = declared.unwrap_or_else(|| heads.into_iter().enumerate().map(typed).collect());

    let mut batches = Batches::new(columns, invalid_text, feed)?;
    held.iter().try_for_each(|row| batches.push(|index| (&row[index]).into()))?;
    while !ended && let Some(row) = rows.next()? {
        batches.push(|index| row.get_ref_unwrap(index))?;
    }
    batches.send()
}

fn prepare<'a>(connection: &'a Connection, query: &Query, is_callers: bool) -> Result<Statement<'a>, Error> {
    let mut statement = connection.prepare(&query.sql)?;
    if !statement.readonly() {
        return Err(Error::Denied("callers' SQL can only read".to_owned()));
    }
    if statement.column_count() == 0 {
        return Err(Error::NoResult);
    }
    for index in 1..=statement.parameter_count() {
        let marker = statement.parameter_name(index).unwrap_or("?");
        let position = name::position(query.params.iter().map(|(name, _)| name.as_str()), &marker[1..]);
        let (_, param) =
            &query.params[position.ok_or_else(|| Error::Refused(format!("the parameter {marker} has no value")))?];
        let stored = match &param.value {
            // Beside an expression, which has no affinity, text would not compare as a number.
            Value::Decimal(decimal) if is_callers => decimal.to_string().parse().map_or(Stored::Null, Stored::Real),
            value => types::stored(value.clone(), 7),
        };
        statement.raw_bind_parameter(index, stored)?;
    }
    Ok(statement)
}

fn size(value: ValueRef) -> usize {
    if let ValueRef::Text(bytes) | ValueRef::Blob(bytes) = value { bytes.len() } else { 8 }
}

struct Batches<'a> {
    columns: Vec<Column>,
    buffers: Vec<ColumnBuffer>,
    invalid_text: InvalidText,
    rows: usize,
    max_rows: usize,
    bytes: usize,
    rows_before: u64,
    feed: &'a Feed,
}

impl<'a> Batches<'a> {
    fn new(columns: Vec<Column>, invalid_text: InvalidText, feed: &'a Feed) -> Result<Self, Error> {
        Handle::current().block_on(feed.columns(columns.clone()))?;
        let kinds = columns.iter().map(|column| column.ty.kind());
        let (buffers, max_rows) = (kinds.clone().map(ColumnBuffer::new).collect(), buffer::batch_rows(kinds));
        Ok(Self { columns, buffers, invalid_text, rows: 0, max_rows, bytes: 0, rows_before: 0, feed })
    }

    fn push<'v>(&mut self, value: impl Fn(usize) -> ValueRef<'v>) -> Result<(), Error> {
        for (index, (buffer, column)) in self.buffers.iter_mut().zip(&self.columns).enumerate() {
            match value(index) {
                ValueRef::Null => buffer.push_null(self.rows),
                value => {
                    self.bytes += size(value);
                    types::push(buffer, column, value, self.invalid_text)
                        .map_err(|misfit| misfit.at(self.rows).locate(self.rows_before, &column.name))?;
                }
            }
        }
        self.rows += 1;
        if self.rows == self.max_rows || self.bytes >= BATCH_BYTES { self.send() } else { Ok(()) }
    }

    fn send(&mut self) -> Result<(), Error> {
        let rows = std::mem::take(&mut self.rows);
        if rows == 0 {
            return Ok(());
        }
        let arrays = self.buffers.iter_mut().map(|buffer| buffer.finish(rows)).collect::<Result<_, _>>()?;
        self.bytes = 0;
        self.rows_before += rows as u64;
        Handle::current().block_on(self.feed.batch(Batch { arrays, rows }))
    }
}
