//! A configured role, and the databases, tables, queries and stores that it reaches.

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::Scope;
use crate::table::TableName;
use crate::table::matching::Mode;

/// A `[roles.NAME]`.
#[derive(Debug, Default, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Role {
    /// By default, the token's own.
    pub(super) scopes: Option<Vec<Scope>>,
    #[serde(flatten)]
    pub limits: RoleLimits,
}

/// What a role is limited to. If it names any tables, queries or stores, it reaches no others of the three.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RoleLimits {
    pub databases: Option<Vec<String>>,
    modes: Option<Vec<Mode>>,
    tables: Option<Vec<TablePattern>>,
    queries: Option<Vec<String>>,
    stores: Option<Vec<String>>,
}

/// `schema.table`, in which `*` and `?` are wildcards. Without a schema it means `dbo`, but `*` is everything.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct TablePattern {
    schema: String,
    name: String,
}

impl TryFrom<String> for TablePattern {
    type Error = crate::table::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let TableName { schema, name } = TableName::parse(&text)?;
        Ok(Self { schema: schema.unwrap_or(if name == "*" { "*" } else { "dbo" }.to_owned()), name })
    }
}

impl From<TablePattern> for String {
    fn from(TablePattern { schema, name }: TablePattern) -> Self {
        TableName { schema: Some(schema), name }.quoted()
    }
}

impl TablePattern {
    fn matches(&self, table: &TableName) -> bool {
        matches(&self.schema, table.schema.as_deref().unwrap_or("dbo")) && matches(&self.name, &table.name)
    }

    fn is_everything(&self) -> bool {
        self.schema == "*" && self.name == "*"
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    WildMatch::new_case_insensitive(pattern).matches(name)
}

/// One thing that a request reaches. Except for a store, its first field is the database's name.
#[derive(Debug, Clone, Copy)]
pub enum Need<'a> {
    Database(&'a str),
    /// The name must be the one that the database resolved.
    Table(&'a str, &'a TableName, Option<Mode>),
    EveryTable(&'a str),
    Query(&'a str, &'a str),
    /// All that the service's own login can reach.
    Everything(&'a str),
    Store(&'a str),
}

impl RoleLimits {
    /// Whether it names no tables, queries or stores, and so reaches all of them.
    fn is_open(&self) -> bool {
        self.tables.is_none() && self.queries.is_none() && self.stores.is_none()
    }

    pub fn reaches(&self, need: Need) -> bool {
        let lists = |patterns: &Option<Vec<String>>, name| {
            self.is_open() || patterns.iter().flatten().any(|pattern| matches(pattern, name))
        };
        let mut tables = self.tables.iter().flatten();
        let (database, reaches) = match need {
            Need::Store(name) => return lists(&self.stores, name),
            Need::Database(database) => (database, true),
            Need::EveryTable(database) => (database, self.is_open() || tables.any(TablePattern::is_everything)),
            Need::Everything(database) => (database, self.is_open() && self.modes.is_none()),
            Need::Query(database, name) => (database, lists(&self.queries, name)),
            Need::Table(database, table, mode) => {
                let takes_mode = mode.zip(self.modes.as_ref()).is_none_or(|(mode, modes)| modes.contains(&mode));
                (database, takes_mode && (self.is_open() || tables.any(|pattern| pattern.matches(table))))
            }
        };
        reaches && self.databases.as_ref().is_none_or(|names| names.iter().any(|name| name == database))
    }

    /// Whether it reaches all that `other` does. Patterns are compared as text, so this can only err towards no.
    pub(super) fn covers(&self, other: &Self) -> bool {
        fn includes<T: PartialEq>(own: &Option<Vec<T>>, other: &Option<Vec<T>>) -> bool {
            other.iter().flatten().all(|item| own.iter().flatten().any(|own| own == item))
        }
        fn allows<T: PartialEq>(own: &Option<Vec<T>>, other: &Option<Vec<T>>) -> bool {
            own.is_none() || (other.is_some() && includes(own, other))
        }
        let lists_all = !other.is_open()
            && includes(&self.tables, &other.tables)
            && includes(&self.queries, &other.queries)
            && includes(&self.stores, &other.stores);
        allows(&self.databases, &other.databases) && allows(&self.modes, &other.modes) && (self.is_open() || lists_all)
    }
}
