//! What can go wrong in any engine.

use crate::store;
use crate::table::{TableName, ValueError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot connect to the database: {cause}")]
    Connect { cause: String, hint: &'static str },
    /// The server says to try again, as Azure SQL does while it moves a database.
    #[error("the database is not available: {0}")]
    Transient(String),
    #[error("the database cannot give a snapshot: {0}")]
    NoSnapshot(String),
    #[error("the database is busy: {0}")]
    Busy(String),
    #[error("the connection to the database broke: {0}")]
    Lost(String),
    #[error("the database failed: {0}")]
    Failed(String),
    #[error("there is no table or view {0}")]
    UnknownTable(TableName),
    /// Whether or not there is such a table.
    #[error("the token's roles do not grant `query` on {0}")]
    NotGranted(String),
    #[error("the database denied permission: {0}")]
    Denied(String),
    #[error("the database login lacks the {permission} permission on {object}")]
    Lacks { permission: &'static str, object: String, grant: String },
    #[error("{0} exists already")]
    Exists(TableName),
    #[error("the rows break a rule of the table: {0}")]
    Constraint(String),
    /// A foreign key or a check constraint. SQL Server has one error for both.
    #[error("the rows break a rule of the table: {0}")]
    Conflict(String),
    #[error("several of the table's rows have the key of row {row}")]
    AmbiguousKey { keys: Vec<String>, row: u64 },
    #[error("the definition of {0} changed after the load was planned")]
    TableChanged(String),
    #[error("row {second} has the same key as row {first}")]
    RepeatedKey { keys: Vec<String>, first: u64, second: u64 },
    /// `other` is `None` for a caller who must not learn its name.
    #[error("emptying {table} would also change {}, whose foreign key cascades", cascade_target(table, other))]
    Cascades { table: TableName, other: Option<TableName> },
    #[error("the commit was sent and not confirmed, so it may or may not have taken effect: {0}")]
    OutcomeUnknown(String),
    #[error("the changes since the cursor are no longer kept")]
    CursorExpired,
    #[error("this copy of the database is read-only, so it cannot tell which rowversions are settled")]
    NotPrimary,
    #[error("the work was cancelled")]
    Cancelled,
    #[error("the database refused the statement: {0}")]
    Refused(String),
    #[error("the SQL returned no result")]
    NoResult,
    #[error("the SQL returned a second result, and a file holds one")]
    SecondResult,
    #[error("a lake can only be read")]
    #[cfg(feature = "lake")]
    ReadOnly,
    #[error("the query needs more memory or disk than it may have: {0}")]
    #[cfg(feature = "lake")]
    TooLarge(String),
    /// Of one of a lake's files, or of its table.
    #[error("{0}: {1}")]
    #[cfg(feature = "lake")]
    File(String, Box<crate::format::Error>),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Value(#[from] ValueError),
    #[error("{0}")]
    Internal(String),
}

fn cascade_target(table: &TableName, other: &Option<TableName>) -> String {
    match other {
        Some(other) if other == table => "the rows that its row-level security hides".to_owned(),
        Some(other) => other.to_string(),
        None => "another table".to_owned(),
    }
}

impl Error {
    /// Whether it tells nothing but that the database cannot be reached.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Connect { .. } | Self::Transient(_) | Self::Lost(_))
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::Internal(error.to_string())
    }
}
