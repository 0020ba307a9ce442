//! Whoever presented a valid token.

use serde_json::json;

use super::{Access, Error, Need, Scope};
use crate::table::TableName;
use crate::table::matching::Mode;

#[derive(Debug, Clone)]
pub struct Caller {
    /// Its issuer and subject.
    pub id: String,
    pub subject: String,
    pub session_claims: Vec<(String, String)>,
    pub access: Access,
}

impl Caller {
    /// Its id with all in its token that decides what it can see. Two tokens with one subject may see
    /// different rows. Stored job ids begin with a hash of this text, so its form must not change.
    pub fn permission_fingerprint(&self) -> String {
        json!([self.id, self.access.words, self.session_claims]).to_string()
    }

    pub fn require(&self, scope: Scope) -> Result<(), Error> {
        self.access.require(scope)
    }

    pub fn may(&self, scope: Scope, need: Need) -> bool {
        self.access.may(scope, need)
    }

    /// Whether it may read or write this, so that a message may name it.
    pub fn may_know_of(&self, need: Need) -> bool {
        [Scope::Read, Scope::Write, Scope::Query].into_iter().any(|scope| self.may(scope, need))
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

    pub fn permit(&self, scope: Scope, need: Need) -> Result<(), Error> {
        self.require(scope)?;
        let what = || match need {
            Need::Database(name) | Need::EveryTable(name) | Need::Everything(name) => format!("the database `{name}`"),
            Need::Table(_, table, _) => table.to_string(),
            Need::Query(_, name) => format!("the query `{name}`"),
            Need::Store(name) => format!("the store `{name}`"),
        };
        self.may(scope, need).ok_or_else(|| Error::NotGranted(format!("`{scope}` on {}", what())))
    }
}
