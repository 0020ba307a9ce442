//! The databases, behind one small trait.

mod database;
mod error;
#[cfg(feature = "lake")]
mod lake;
mod links;
mod mssql;
mod rows;
mod settings;
pub mod sqlite;
mod tally;

use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use crate::table::param::Param;
use crate::table::present::InvalidText;
use crate::table::select::Select;
use crate::table::{Batch, Column, Link, Table, TableName};
pub use database::{Database, QueryLogins};
pub use error::Error;
use links::{ancestors, links};
pub use rows::{PendingCommit, Rows};
pub use settings::{LakeSettings, NamedTable, Settings, SqlSettings};
pub use tally::{Scanned, Tally};

#[async_trait]
pub trait Engine: Send + Sync {
    async fn ping(&self) -> Result<(), Error>;

    async fn tables(&self) -> Result<Vec<Listed>, Error>;

    async fn table(&self, name: &TableName) -> Result<Table, Error>;

    /// As [`table`](Self::table), but quicker. Its key and its columns' origins may be a minute old.
    async fn columns_of(&self, name: &TableName) -> Result<Table, Error> {
        self.table(name).await
    }

    /// Whether a name can stand for a table of another name, or in a schema that it does not tell.
    fn has_aliases(&self) -> bool {
        true
    }

    /// The foreign keys that refer to a table.
    async fn children(&self, table: &TableName) -> Result<Vec<Link>, Error>;

    /// The columns that a query would return.
    async fn describe(&self, query: &Query) -> Result<Vec<Column>, Error>;

    /// Starts reading, and returns once the columns are known. Dropping the rows, or this
    /// future, cancels the read.
    async fn scan(&self, source: Source, invalid_text: InvalidText, context: &Context) -> Result<Rows, Error>;

    /// What a scan would read at most, where that can be told.
    async fn estimate(&self, _: Source) -> Result<Option<Scanned>, Error> {
        Ok(None)
    }

    fn create_statement(&self, table: &Table) -> String;

    /// The side of it that changes tables.
    fn loader(&self) -> Result<&dyn Loader, Error>;

    /// The rowversion below which every transaction has ended.
    async fn settled_rowversion(&self) -> Result<Vec<u8>, Error> {
        Err(Error::Refused("this kind of database has no rowversion".to_owned()))
    }

    /// The oldest and the newest version that change tracking has for a table, if it tracks it.
    async fn tracked_versions(&self, _: &TableName) -> Result<Option<(i64, i64)>, Error> {
        Ok(None)
    }

    /// Whether row-level security hides some of a table's rows. Fails if the login cannot tell.
    async fn has_row_security(&self, _: &TableName) -> Result<bool, Error> {
        Ok(false)
    }

    /// Something that the login could change, if there is any.
    async fn writable(&self) -> Result<Option<String>, Error> {
        Ok(None)
    }

    /// Drops the staging tables that no load holds, and tells whether that was all of them.
    async fn drop_stages(&self) -> Result<bool, Error> {
        Ok(true)
    }

    /// Each pool's name and state.
    fn pools(&self) -> Vec<(&'static str, deadpool::Status)> {
        Vec::new()
    }
}

#[async_trait]
pub trait Loader: Sync {
    /// The full name that a new table would get.
    async fn new_name(&self, name: &TableName) -> Result<TableName, Error>;

    /// Refuses a change that the login may not make, or that would reach into another table.
    async fn check_change(&self, table: &TableName, change: Change) -> Result<(), Error>;

    /// Once `cancel` fires, the transaction's work fails, unless that is its commit.
    async fn begin(&self, context: &Context, cancel: CancellationToken) -> Result<Box<dyn Transaction>, Error>;
}

/// On whose behalf a session works.
#[derive(Debug, Default, Clone)]
pub struct Context {
    pub caller: String,
    /// For row-level security.
    pub claims: Vec<(String, String)>,
    pub tally: Arc<Tally>,
}

/// What a read saw of changes that were made while it ran.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Isolation {
    Snapshot,
    /// Each statement read a snapshot of its own.
    ReadCommittedSnapshot,
    ReadCommitted,
    /// Ranges of the rows were read on their own connections, each as it stood at its own time.
    PerRange,
}

impl Isolation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Snapshot => "snapshot",
            Self::ReadCommittedSnapshot => "read-committed-snapshot",
            Self::ReadCommitted => "read-committed",
            Self::PerRange => "per-range",
        }
    }
}

/// What a load does to its table, beside inserting.
#[derive(Debug, Default, Clone, Copy)]
pub struct Change {
    pub creates: bool,
    pub clears: bool,
    pub updates: bool,
    pub keeps_identity: bool,
    pub stages: bool,
}

/// Exact batches for a load. An error ends the load with it.
pub type Batches<'a> = &'a mut (dyn Iterator<Item = Result<Batch, Error>> + Send);

/// The columns of a table that a load fills, in the table's order.
#[derive(Debug, Clone)]
pub struct Load {
    pub table: Table,
    pub columns: Vec<Column>,
    /// About how many rows are coming.
    pub rows: u64,
    /// The most connections that may carry them.
    pub parallel: usize,
}

#[derive(Debug, Clone, Copy)]
pub struct Upserted {
    pub inserted: u64,
    pub updated: u64,
}

/// Its methods block. Dropping it rolls everything back.
pub trait Transaction: Send {
    fn create(&mut self, table: &Table) -> Result<(), Error>;

    /// Waits for other loads that decide what to write by what the table holds, and makes later ones wait.
    fn take_turn(&mut self, table: &Table) -> Result<(), Error>;

    fn clear(&mut self, table: &Table) -> Result<(), Error>;

    fn insert(&mut self, load: &Load, batches: Batches) -> Result<(), Error>;

    fn upsert(&mut self, load: &Load, keys: &[String], batches: Batches) -> Result<Upserted, Error>;

    /// Deletes the descendants of the rows that have these keys. Each chain leads from the load's table to another.
    fn clear_below(&mut self, keys: &Load, chains: &[Vec<Link>], batches: Batches) -> Result<(), Error>;

    /// The greatest value of a `bigint` key, or 0. No other transaction can add a greater one.
    fn greatest(&mut self, table: &Table, column: &str) -> Result<u64, Error>;

    /// Fails if the table is no longer as it was looked up, or if it was emptied and a foreign key to it cascades.
    /// This comes after the writes, whose locks keep the definition as it was when they ran.
    fn verify(&mut self, table: &Table, is_cleared: bool) -> Result<(), Error>;

    fn commit(self: Box<Self>) -> Result<(), Error>;
}

#[derive(Debug)]
pub struct Listed {
    pub name: TableName,
    pub is_view: bool,
    pub estimated_rows: Option<u64>,
}

/// SQL that a caller wrote. It is never spliced into other SQL.
#[derive(Clone)]
pub struct Query {
    pub sql: String,
    /// Names are letters, digits and underscores, without the `@`.
    pub params: Vec<(String, Param)>,
    /// The tables that it may name, unless it may name any. Only for an engine that checks them.
    pub granted_tables: Option<TableFilter>,
}

pub type TableFilter = Arc<dyn Fn(&TableName) -> bool + Send + Sync>;

impl Query {
    pub fn new(sql: String, params: Vec<(String, Param)>) -> Self {
        Self { sql, params, granted_tables: None }
    }
}

#[derive(Clone)]
pub enum Source {
    Table(Select),
    Query(Query),
}
