//! What a table is, whatever holds it: names, column types, filters and exact conversions.
//!
//! Nothing here does I/O. Engines and file formats meet in a [`Batch`], whose arrays hold every
//! value exactly, in the layout that [`Kind`] describes.

pub mod assemble;
pub mod buffer;
pub mod code_page;
pub mod convert;
pub mod decimal;
pub mod declared;
pub mod design;
pub mod embed;
pub mod evidence;
pub mod filter;
pub mod fit;
pub mod flatten;
pub mod hive;
pub mod incoming;
pub mod json;
pub mod matching;
pub mod name;
pub mod named;
pub mod nest;
pub mod notation;
pub mod param;
pub mod present;
pub mod select;
mod spatial;
pub mod temporal;
mod types;
pub mod utf;
pub mod value;
pub mod variant;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::FilterBuilder;
use arrow::error::ArrowError;

use code_page::CodePage;
pub use name::{Quoted, TableName};
pub use types::{Kind, Length, SqlType};

#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    pub name: String,
    pub ty: SqlType,
    pub nullable: bool,
    pub collation: Option<String>,
    /// Of a `char`, `varchar` or `text` column, where the database has told it.
    pub code_page: Option<CodePage>,
    pub origin: Origin,
    /// Of a struct, list or map, which only files hold. Its `ty` is then that of its JSON.
    pub nested: Option<nest::Nested>,
    /// Its `(max)` stands for a length that nobody has measured.
    pub is_unsized: bool,
}

/// Where a column's values come from, if not from a file.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Origin {
    None,
    Default,
    Identity,
    /// The database always makes them, and this is what it calls such a column.
    Generated(&'static str),
}

impl Column {
    /// A column of which only the name and type are known, so it may hold NULL.
    pub fn new(name: impl Into<String>, ty: SqlType) -> Self {
        Self {
            name: name.into(),
            ty,
            nullable: true,
            collation: None,
            code_page: None,
            origin: Origin::None,
            nested: None,
            is_unsized: false,
        }
    }
}

/// A table or view, under the name that its database resolved.
#[derive(Debug, Clone)]
pub struct Table {
    pub name: TableName,
    pub columns: Vec<Column>,
    /// The columns that `SELECT *` leaves out: hidden and sparse ones, and a lake file's name and path.
    pub unlisted: Vec<Column>,
    /// The primary key's columns.
    pub key: Vec<String>,
    pub storage: Storage,
    /// The foreign key that a new table is created with.
    pub link: Option<Link>,
    /// Text of its engine's choosing that differs once a column is altered. It is empty for a new table.
    pub signature: String,
}

/// A foreign key.
#[derive(Debug, Clone, PartialEq)]
pub struct Link {
    pub child: TableName,
    pub parent: TableName,
    /// Each of the child's columns, and the parent's that it refers to.
    pub columns: Vec<(String, String)>,
}

impl Link {
    /// Its part of `CREATE TABLE`, given how an engine delimits a column and the parent.
    pub fn constraint(&self, quote: impl Fn(&str) -> String, parent: &str) -> String {
        let (own, referenced): (Vec<_>, Vec<_>) =
            self.columns.iter().map(|(own, other)| (quote(own), quote(other))).unzip();
        format!("FOREIGN KEY ({}) REFERENCES {parent} ({})", own.join(", "), referenced.join(", "))
    }

    /// The condition that joins its two tables under these aliases.
    pub fn condition(&self, quote: impl Fn(&str) -> String, child: &str, parent: &str) -> String {
        let each =
            self.columns.iter().map(|(own, other)| format!("{parent}.{} = {child}.{}", quote(other), quote(own)));
        each.collect::<Vec<_>>().join(" AND ")
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Storage {
    Heap,
    Clustered,
    Columnstore,
    View,
    /// A table that takes no locking hints.
    Other,
}

impl Table {
    pub fn new(name: TableName, columns: Vec<Column>) -> Self {
        Self {
            name,
            columns,
            unlisted: Vec::new(),
            key: Vec::new(),
            storage: Storage::Other,
            link: None,
            signature: String::new(),
        }
    }
}

/// Some rows, as one exact array per column.
#[derive(Debug, Clone)]
pub struct Batch {
    pub arrays: Vec<ArrayRef>,
    pub rows: usize,
}

impl Batch {
    /// The second half and then the first, as a stack wants them.
    pub fn halves(&self) -> [Self; 2] {
        let half = self.rows / 2;
        [self.slice(half, self.rows - half), self.slice(0, half)]
    }

    pub fn filter(&self, keep: &BooleanArray) -> Result<Self, ArrowError> {
        let predicate = FilterBuilder::new(keep).optimize().build();
        let arrays = self.arrays.iter().map(|array| predicate.filter(array));
        Ok(Self { arrays: arrays.collect::<Result<_, _>>()?, rows: predicate.count() })
    }

    pub fn slice(&self, offset: usize, rows: usize) -> Self {
        Self { arrays: self.arrays.iter().map(|array| array.slice(offset, rows)).collect(), rows }
    }
}

/// A request that cannot be carried out as written.
#[derive(Debug, thiserror::Error, PartialEq)]
pub enum Error {
    #[error("`{name}` is not a table name: {reason}")]
    TableName { name: String, reason: &'static str },
    #[error("there is no column `{name}`")]
    UnknownColumn { name: String, known: Vec<String> },
    #[error("{detail}")]
    Option { detail: String, hint: String },
    #[error("parameter `{name}`: {reason}")]
    Parameter { name: String, reason: String },
    /// A file's columns do not suit the table's.
    #[error("{detail}")]
    Mismatch { detail: String, hint: String, column: Option<String> },
}

impl Error {
    pub fn option(detail: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Option { detail: detail.into(), hint: hint.into() }
    }

    pub fn mismatch(column: &str, detail: String, hint: impl Into<String>) -> Self {
        Self::Mismatch { detail, hint: hint.into(), column: Some(column.to_owned()) }
    }
}

/// Why a value cannot be kept exactly, and what the caller can do about it.
#[derive(Debug, Clone, thiserror::Error, PartialEq)]
#[error("{reason}")]
pub struct Misfit {
    pub reason: String,
    pub remedy: &'static str,
}

impl Misfit {
    pub fn new(reason: impl Into<String>, remedy: &'static str) -> Self {
        Self { reason: reason.into(), remedy }
    }

    pub fn at(self, index: usize) -> MisfitAt {
        MisfitAt { index, misfit: self }
    }
}

/// A [`Misfit`] at an index of one array.
#[derive(Debug, PartialEq)]
pub struct MisfitAt {
    pub index: usize,
    pub misfit: Misfit,
}

impl MisfitAt {
    /// Of a nested array's field, as a misfit of the row that holds it.
    fn within(self, field: &str, shell: &nest::Shell) -> Self {
        Misfit { reason: format!("in `{field}`: {}", self.misfit.reason), ..self.misfit }.at(shell.row_of(self.index))
    }

    pub fn locate(self, rows_before: u64, column: &str) -> ValueError {
        ValueError { row: rows_before + self.index as u64 + 1, column: column.to_owned(), misfit: self.misfit }
    }
}

/// A [`Misfit`] at its place in a whole transfer. Rows count from 1.
#[derive(Debug, thiserror::Error, PartialEq)]
#[error("row {row}, column `{column}`: {misfit}")]
pub struct ValueError {
    pub row: u64,
    pub column: String,
    pub misfit: Misfit,
}
