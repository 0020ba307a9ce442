//! What a token's scopes and roles let it reach.

use std::collections::BTreeMap;

use serde::Deserialize;
use wildmatch::WildMatch;

use super::{Error, Scope};
use crate::table::TableName;
use crate::table::matching::Mode;

/// A `[roles.NAME]`. If it names any tables, queries or stores, it grants no others of the three.
#[derive(Debug, Default, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Role {
    /// By default, the token's own.
    scopes: Option<Vec<Scope>>,
    pub databases: Option<Vec<String>>,
    modes: Option<Vec<Mode>>,
    tables: Option<Vec<Pattern>>,
    queries: Option<Vec<String>>,
    stores: Option<Vec<String>>,
}

/// `schema.table`, in which `*` and `?` are wildcards. Without a schema it means `dbo`, but `*` is everything.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
struct Pattern(String, String);

impl TryFrom<String> for Pattern {
    type Error = crate::table::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let TableName { schema, name } = TableName::parse(&text)?;
        Ok(Self(schema.unwrap_or(if name == "*" { "*" } else { "dbo" }.to_owned()), name))
    }
}

fn fits(pattern: &str, name: &str) -> bool {
    WildMatch::new_case_insensitive(pattern).matches(name)
}

/// One thing that a request reaches. Its first field is the database's name.
#[derive(Debug, Clone, Copy)]
pub enum Need<'a> {
    Database(&'a str),
    /// The name must be the one that the database resolved.
    Table(&'a str, &'a TableName, Option<Mode>),
    Query(&'a str, &'a str),
    /// All that the service's own login can reach.
    Everything(&'a str),
    Store(&'a str),
}

impl Role {
    fn holds(&self, scope: Scope) -> bool {
        self.scopes.iter().flatten().any(|held| [scope, Scope::Admin].contains(held))
    }

    fn reaches(&self, need: Need) -> bool {
        let is_open = self.tables.is_none() && self.queries.is_none() && self.stores.is_none();
        let has = |patterns: &Option<Vec<String>>, name| {
            is_open || patterns.iter().flatten().any(|pattern| fits(pattern, name))
        };
        let (database, reaches) = match need {
            Need::Store(name) => return has(&self.stores, name),
            Need::Database(database) => (database, true),
            Need::Everything(database) => (database, is_open && self.modes.is_none()),
            Need::Query(database, name) => (database, has(&self.queries, name)),
            Need::Table(database, table, mode) => {
                let is_listed = |Pattern(schema, name): &Pattern| {
                    fits(schema, table.schema.as_deref().unwrap_or("dbo")) && fits(name, &table.name)
                };
                let takes_mode = mode.zip(self.modes.as_ref()).is_none_or(|(mode, modes)| modes.contains(&mode));
                (database, takes_mode && (is_open || self.tables.iter().flatten().any(is_listed)))
            }
        };
        reaches && self.databases.as_ref().is_none_or(|names| names.iter().any(|name| name == database))
    }
}

/// The grants for a token's words. A token that holds any configured role gets only what its roles grant.
pub(super) fn of(words: &[&str], roles: &BTreeMap<String, Role>) -> Vec<Role> {
    let own: Vec<Scope> = words.iter().filter_map(|word| clap::ValueEnum::from_str(word, false).ok()).collect();
    let mut held: Vec<_> = words.iter().filter_map(|word| roles.get(*word)).cloned().collect();
    if held.is_empty() {
        held.push(Role::default());
    }
    held.iter_mut().for_each(|role| role.scopes = role.scopes.take().or_else(|| Some(own.clone())));
    held
}

/// Whoever presented a valid token.
#[derive(Debug, Clone)]
pub struct Caller {
    /// Its issuer and subject.
    pub id: String,
    pub subject: String,
    /// Its id with all that decides what it can see. Two tokens with one subject may see different rows.
    pub standing: String,
    pub session_claims: Vec<(String, String)>,
    pub(super) grants: Vec<Role>,
}

impl Caller {
    pub fn require(&self, scope: Scope) -> Result<(), Error> {
        self.grants.iter().any(|role| role.holds(scope)).then_some(()).ok_or(Error::LacksScope(scope))
    }

    /// Grants apply to what the database resolved. A caller learns nothing of a table that it is not
    /// granted, not even whether it is there or what a synonym stands for.
    pub fn permit_table(
        &self,
        database: &str,
        typed: &TableName,
        resolved: Option<&TableName>,
        mode: Option<Mode>,
    ) -> Result<(), Error> {
        let scope = if mode.is_some() { Scope::Write } else { Scope::Read };
        match self.may(scope, Need::Table(database, resolved.unwrap_or(typed), mode)) {
            true => Ok(()),
            false => Err(Error::NotGranted(format!(
                "`{scope}` on {typed}{}",
                mode.map(|mode| format!(" with mode={mode}")).unwrap_or_default()
            ))),
        }
    }

    /// One role must hold both the scope and the thing, so that two do not add up to more than each.
    pub fn may(&self, scope: Scope, need: Need) -> bool {
        self.grants.iter().any(|role| role.holds(scope) && role.reaches(need))
    }

    pub fn permit(&self, scope: Scope, need: Need) -> Result<(), Error> {
        self.require(scope)?;
        let what = || match need {
            Need::Database(name) | Need::Everything(name) => format!("the database `{name}`"),
            Need::Table(_, table, _) => table.to_string(),
            Need::Query(_, name) => format!("the query `{name}`"),
            Need::Store(name) => format!("the store `{name}`"),
        };
        self.may(scope, need).then_some(()).ok_or_else(|| Error::NotGranted(format!("`{scope}` on {}", what())))
    }
}
