//! The answer to an import. Jobs store it, so a field that is added needs a default.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::import_plan::Plan;
use super::rejects::Reject;
use crate::format::Dialect;
use crate::table::matching::{Mode, Skipped};
use crate::table::{Column, Origin};

/// What an import did, or in a dry run would do.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = ImportReport)]
pub struct Report {
    /// The rows that were loaded.
    pub rows: u64,
    pub(super) table: String,
    pub(super) mode: Mode,
    pub(super) dry_run: bool,
    /// Of an upsert.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) inserted: Option<u64>,
    /// Of an upsert.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) updated: Option<u64>,
    pub(super) columns: Vec<Matched>,
    /// The file's columns that were not loaded.
    pub(super) skipped: Vec<Skipped>,
    /// The table's columns that the file, or one of several, lacks.
    #[serde(default)]
    pub(super) missing: Vec<Missing>,
    /// The statements that create the table and its children.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) ddl: Option<String>,
    /// The child tables of `nested=tables`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) children: Vec<Child>,
    /// How a CSV file was read, or the first of several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) dialect: Option<Dialect>,
    /// How many rows `max_rejects` set aside.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) rejected: Option<u64>,
    /// The first few values that did not fit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) rejects: Vec<Reject>,
    /// A Parquet file of them all. It needs no token, and lasts for `link_lifetime`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) rejects_url: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Matched {
    file_column: String,
    column: String,
    sql_type: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = ChildTable)]
pub struct Child {
    pub table: String,
    pub rows: u64,
    pub columns: Vec<Matched>,
    pub skipped: Vec<Skipped>,
    #[serde(default)]
    pub missing: Vec<Missing>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = MissingColumn)]
pub struct Missing {
    column: String,
    /// What new rows get in it: `null`, `default` or `identity`. The rows that an upsert updates keep their values.
    #[schema(example = "null")]
    filled_with: String,
}

impl Report {
    pub fn linking(self, rejects_url: Option<String>) -> Self {
        Self { rejects_url, ..self }
    }
}

impl Plan {
    pub fn report(&self, rows: u64) -> Child {
        let matched = |(source, column): &(usize, Column)| Matched {
            file_column: self.files.names[*source].clone(),
            column: column.name.clone(),
            sql_type: column.ty.to_string(),
        };
        Child {
            table: self.load.table.name.to_string(),
            rows,
            columns: self.pairs.iter().map(matched).collect(),
            skipped: self.skipped.clone(),
            missing: self
                .load
                .table
                .columns
                .iter()
                .chain(&self.load.table.unlisted)
                .filter_map(|column| self.missing(column))
                .collect(),
        }
    }

    fn missing(&self, column: &Column) -> Option<Missing> {
        let source = self.pairs.iter().find(|(_, loaded)| loaded.name == column.name).map(|(source, _)| *source);
        let filled_with = match (source, column.origin) {
            (Some(source), _) if self.files.each_file(source).all(|column| column.is_some()) => return None,
            (_, Origin::Generated(_)) => return None,
            (Some(_), _) | (None, Origin::None) => "null",
            (None, Origin::Default) => "default",
            (None, Origin::Identity) => "identity",
        };
        Some(Missing { column: column.name.clone(), filled_with: filled_with.to_owned() })
    }
}
