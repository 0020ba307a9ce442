//! What the service is told about a database.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use crate::format::ReadOptions;
use crate::store::Store;
use crate::table::declared::Declared;

pub enum Settings {
    Sql(SqlSettings),
    #[cfg_attr(not(feature = "lake"), expect(dead_code))]
    Lake(LakeSettings),
}

/// Of SQL Server or SQLite.
pub struct SqlSettings {
    pub url: String,
    pub query_url: Option<String>,
    /// By role.
    pub role_query_urls: BTreeMap<String, String>,
    pub max_connections: usize,
    pub lock_wait: Duration,
}

#[cfg_attr(not(feature = "lake"), expect(dead_code))]
pub struct LakeSettings {
    /// It holds the lake and nothing else.
    pub store: Store,
    pub tables: BTreeMap<String, NamedTable>,
    /// For the sorts, joins and aggregates of all its queries.
    pub memory_bytes: usize,
    pub spill_bytes: u64,
    pub page_bytes: usize,
}

/// A table of a lake that its files alone do not describe.
#[derive(Default, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NamedTable {
    /// A file, a folder or a wildcard. By default the one that has the table's name.
    pub path: Option<String>,
    pub columns: Option<Vec<Declared>>,
    pub read: ReadOptions,
    pub round: bool,
}
