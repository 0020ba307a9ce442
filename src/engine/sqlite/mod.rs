//! SQLite, the embedded engine. Opening a file is cheap, so each request opens its own.

mod grants;
mod scan;
mod transaction;
pub mod types;

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension};
use tokio_util::sync::CancellationToken;

use super::{Change, Context, Engine, Error, Isolation, Listed, Loader, Query, Rows, Source, Transaction};
use crate::table::present::InvalidText;
use crate::table::select::{Criteria, Projection, Select};
use crate::table::{Column, Link, Origin, SqlType, Table, TableName};

/// SQLite's name for the schema of the file that was opened.
const SCHEMA: &str = "main";

pub struct Sqlite {
    path: PathBuf,
    lock_wait: Duration,
}

impl Sqlite {
    /// Creates the file if there is none.
    pub fn open(path: &Path, lock_wait: Duration) -> Result<Self, Error> {
        if path.as_os_str().is_empty() || path == ":memory:" {
            return Err(Error::Failed("a SQLite database must be a file".to_owned()));
        }
        // In WAL mode an export and a load do not wait for each other. Someone else's file keeps its mode.
        let check = if path.exists() { "PRAGMA schema_version" } else { "PRAGMA journal_mode = WAL" };
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?
            .query_one(check, [], |_| Ok(()))?;
        Ok(Self { path: path.to_owned(), lock_wait })
    }

    async fn look_up<T: Send + 'static>(
        &self,
        lookup: impl FnOnce(&Connection) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let path = self.path.clone();
        blocking(move || lookup(&read_only(&path)?)).await
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Error> + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Internal(error.to_string()))?
}

fn read_only(path: &Path) -> Result<Connection, Error> {
    Ok(Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)?)
}

/// A name as SQLite delimits it. In double quotes, a name that it did not know would be a string.
fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

const OWN_TABLES: &str = r"FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'";

#[async_trait]
impl Engine for Sqlite {
    async fn ping(&self) -> Result<(), Error> {
        self.look_up(|connection| Ok(connection.execute_batch("PRAGMA schema_version")?)).await
    }

    async fn tables(&self) -> Result<Vec<Listed>, Error> {
        self.look_up(|connection| {
            let mut statement =
                connection.prepare(&format!("SELECT name, type = 'view' {OWN_TABLES} ORDER BY name"))?;
            let listed = statement.query_map([], |row| {
                let (name, is_view): (String, bool) = row.try_into()?;
                // One pass over the narrowest index. SQLite keeps no estimate of its own.
                let count = || {
                    connection
                        .query_one(&format!("SELECT count(*) FROM {}", quoted(&name)), [], |row| row.get::<_, i64>(0))
                        .ok()
                };
                let estimated_rows = if is_view { None } else { count().map(i64::unsigned_abs) };
                Ok(Listed { name: TableName { schema: None, name }, is_view, estimated_rows })
            })?;
            Ok(listed.collect::<Result<_, _>>()?)
        })
        .await
    }

    async fn table(&self, wanted: &TableName) -> Result<Table, Error> {
        let wanted = wanted.clone();
        let (mut table, untyped) = self.look_up(move |connection| declared(connection, &wanted)).await?;
        if untyped {
            let everything = Select::plan(&table, &Projection::default(), &Criteria::default())
                .map_err(|error| Error::Internal(error.to_string()))?;
            let inferred = self.describe(&scan::statement(&everything)).await?;
            table.columns.iter_mut().zip(inferred).for_each(|(column, inferred)| column.ty = inferred.ty);
        }
        Ok(table)
    }

    async fn children(&self, table: &TableName) -> Result<Vec<Link>, Error> {
        // A foreign key that names no columns refers to the primary key.
        const LINKS: &str = "SELECT t.name, k.id, k.`from`, coalesce(k.`to`, (SELECT name FROM pragma_table_info(?1) WHERE pk = k.seq + 1), '') \
            FROM sqlite_schema t, pragma_foreign_key_list(t.name) k WHERE k.`table` = ?1 COLLATE NOCASE ORDER BY t.name, k.id, k.seq";
        let table = table.clone();
        self.look_up(move |connection| {
            let column = |row: &rusqlite::Row| {
                Ok((TableName { schema: None, name: row.get(0)? }, row.get(1)?, (row.get(2)?, row.get(3)?)))
            };
            let columns =
                connection.prepare(LINKS)?.query_map([&table.name], column)?.collect::<Result<Vec<_>, _>>()?;
            Ok(super::links(&table, columns.into_iter()))
        })
        .await
    }

    async fn describe(&self, query: &Query) -> Result<Vec<Column>, Error> {
        Ok(self.scan(Source::Query(query.clone()), InvalidText::Replace, &Context::default()).await?.columns)
    }

    async fn scan(&self, source: Source, invalid_text: InvalidText, _: &Context) -> Result<Rows, Error> {
        let path = self.path.clone();
        Rows::start(Isolation::Snapshot, move |feed| {
            let outcome =
                read_only(&path).and_then(|mut connection| scan::read(&mut connection, source, invalid_text, &feed));
            tokio::runtime::Handle::current().block_on(feed.end(outcome));
        })
        .await
    }

    fn create_statement(&self, table: &Table) -> String {
        transaction::create_statement(table)
    }

    fn loader(&self) -> Result<&dyn Loader, Error> {
        Ok(self)
    }
}

#[async_trait]
impl Loader for Sqlite {
    async fn new_name(&self, name: &TableName) -> Result<TableName, Error> {
        let local = || TableName { schema: None, name: name.name.clone() };
        is_local(name).then(local).ok_or_else(|| Error::Refused("SQLite has no schemas".to_owned()))
    }

    async fn check_change(&self, table: &TableName, change: Change) -> Result<(), Error> {
        let table = table.clone();
        self.look_up(move |connection| if change.clears { refuse_cascades(connection, &table) } else { Ok(()) }).await
    }

    async fn begin(&self, _: &Context, cancel: CancellationToken) -> Result<Box<dyn Transaction>, Error> {
        let (path, lock_wait) = (self.path.clone(), self.lock_wait);
        Ok(Box::new(blocking(move || transaction::Open::begin(&path, lock_wait, cancel)).await?))
    }
}

fn refuse_cascades(connection: &Connection, table: &TableName) -> Result<(), Error> {
    const CASCADING: &str = "SELECT t.name FROM sqlite_schema t, pragma_foreign_key_list(t.name) k \
        WHERE k.`table` = ?1 COLLATE NOCASE AND t.name <> ?1 AND k.on_delete NOT IN ('NO ACTION', 'RESTRICT')";
    match connection.query_row(CASCADING, [&table.name], |row| row.get(0)).optional()? {
        Some(name) => Err(Error::Cascades { table: table.clone(), other: Some(TableName { schema: None, name }) }),
        None => Ok(()),
    }
}

fn is_local(name: &TableName) -> bool {
    name.schema.as_ref().is_none_or(|schema| schema.eq_ignore_ascii_case(SCHEMA) || schema.eq_ignore_ascii_case("dbo"))
}

/// A table as it is declared, and whether some column's type has to come from its values.
fn declared(connection: &Connection, wanted: &TableName) -> Result<(Table, bool), Error> {
    let name = connection.query_one(
        &format!("SELECT name, sql {OWN_TABLES} AND name = ?1 COLLATE NOCASE"),
        [&wanted.name],
        |row| row.try_into(),
    );
    let (name, signature): (String, String) =
        name.optional()?.filter(|_| is_local(wanted)).ok_or_else(|| Error::UnknownTable(wanted.clone()))?;
    let (mut untyped, mut key) = (false, Vec::new());
    let mut statement = connection.prepare(
        "SELECT name, type, `notnull`, dflt_value IS NOT NULL, hidden, pk, pk * sum(pk) OVER () = 1 AND upper(type) = 'INTEGER' \
         FROM pragma_table_xinfo(?1) WHERE hidden <> 1 ORDER BY cid",
    )?;
    let columns = statement.query_map([&name], |row| {
        let (name, declaration, required, has_default, is_generated, in_key, is_rowid): (
            String,
            String,
            bool,
            _,
            _,
            u16,
            _,
        ) = row.try_into()?;
        let ty = types::read_declaration(&declaration);
        untyped |= ty.is_none();
        key.extend((in_key > 0).then(|| (in_key, name.clone())));
        let origin = match (is_generated, is_rowid, has_default) {
            (true, ..) => Origin::Generated("computed"),
            (_, true, _) => Origin::Identity,
            (.., true) => Origin::Default,
            _ => Origin::None,
        };
        Ok(Column { nullable: !required && !is_rowid, origin, ..Column::new(name, ty.unwrap_or(SqlType::Variant)) })
    })?;
    let table = Table::new(TableName { schema: None, name }, columns.collect::<Result<_, _>>()?);
    key.sort();
    Ok((Table { key: key.into_iter().map(|(_, name)| name).collect(), signature, ..table }, untyped))
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let (code, message) = match error {
            rusqlite::Error::MultipleStatement => {
                return Self::Refused("SQLite runs one statement in a request".to_owned());
            }
            rusqlite::Error::SqlInputError { error, msg, .. } => (Some(error.code), msg),
            other => (other.sqlite_error_code(), other.to_string()),
        };
        match code {
            // Its message has the file's path.
            Some(ErrorCode::CannotOpen) => Self::Connect {
                cause: "unable to open the database file".to_owned(),
                hint: "Check that the file is there and can be read.",
            },
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::Busy(message),
            Some(ErrorCode::AuthorizationForStatementDenied | ErrorCode::ReadOnly) => {
                Self::Denied(format!("this connection can only read ({message})"))
            }
            Some(ErrorCode::ConstraintViolation) => Self::Constraint(message),
            Some(ErrorCode::OperationInterrupted) => Self::Cancelled,
            None | Some(ErrorCode::Unknown | ErrorCode::TooBig | ErrorCode::TypeMismatch) => Self::Refused(message),
            Some(_) => Self::Failed(message),
        }
    }
}
