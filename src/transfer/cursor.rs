//! Where an incremental export stopped. Users store it, so it is a format: `docs/increments.md` has it.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde::{Deserialize, Serialize};
use serde_json::json;
use twox_hash::XxHash3_64;

use crate::table::TableName;
use crate::table::filter::Filter;
use crate::table::param::Param;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Cursor {
    version: u32,
    pub database: String,
    pub table: String,
    pub by: String,
    #[serde(flatten)]
    pub position: Position,
    /// A hash of what decided which rows the export saw. A cursor without one goes with any filter.
    pub scope: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Position {
    /// `None` while the column has had no value.
    pub at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ahead: Option<Ahead>,
}

/// The values up to a position that were still in the future. Later changes can be stamped among them.
#[derive(Serialize, Deserialize)]
pub struct Ahead {
    /// The greatest value that was in the past, if any.
    pub after: Option<String>,
    /// Of the rows above `after`, up to the position.
    pub digest: String,
}

impl From<Option<String>> for Position {
    fn from(at: Option<String>) -> Self {
        Self { at, ahead: None }
    }
}

impl Cursor {
    pub fn new(database: &str, table: &TableName, by: String, scope: String) -> Self {
        let position = Position::default();
        Self {
            version: VERSION,
            database: database.to_owned(),
            table: table.to_string(),
            by,
            position,
            scope: Some(scope),
        }
    }

    pub fn decode(text: &str) -> Option<Self> {
        serde_json::from_slice::<Self>(&BASE64.decode(text).ok()?).ok().filter(|cursor| cursor.version == VERSION)
    }

    pub fn encode(&self) -> String {
        BASE64.encode(json!(self).to_string())
    }
}

/// The same for the same filters and claims, in any order and however their names and values were spelled.
pub fn scope_of(filters: &[Filter], claims: &[(String, String)]) -> String {
    let mut literal = |param: &Param| json!(param.value.to_string()).to_string();
    let conditions =
        filters.iter().map(|Filter { column, test }| test.sql(&json!(column.name).to_string(), &mut literal));
    let mut parts: Vec<_> = conditions.chain(claims.iter().map(|claim| json!(claim).to_string())).collect();
    parts.sort();
    parts.dedup();
    format!("{:016x}", XxHash3_64::oneshot(parts.join("\n").as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::{Column, SqlType};

    /// Stored cursors hold this hash, so a change to how conditions are spelled must not reach it.
    #[test]
    fn a_scope_is_the_hash_of_a_fixed_spelling() {
        let columns = [Column::new("id", SqlType::Int), Column::new("at", SqlType::DateTime2(0))];
        let filters =
            ["ID:in:1, 2", "at:eq:2024-01-02", "id:lt_or_null:09"].map(|text| Filter::read(&columns, text).unwrap());
        let spelling = [
            r#""id" IN ("1", "2")"#,
            r#"("at" >= "2024-01-02T00:00:00.0000000" AND "at" < "2024-01-03T00:00:00.0000000")"#,
            r#"("id" < "9" OR "id" IS NULL)"#,
            r#"["tenant","a"]"#,
        ];
        assert_eq!(
            scope_of(&filters, &[("tenant".to_owned(), "a".to_owned())]),
            format!("{:016x}", XxHash3_64::oneshot(spelling.join("\n").as_bytes()))
        );
    }
}
