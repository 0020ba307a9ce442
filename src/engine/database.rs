//! A configured database, and the engine for each of its logins.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Engine, Settings, mssql, sqlite};

/// One database, with the logins that callers' own SQL runs under.
#[derive(Clone)]
pub struct Database {
    pub engine: Arc<dyn Engine>,
    /// `None` where the engine itself holds callers' SQL to reading the tables that they are granted.
    pub query_logins: Option<QueryLogins>,
}

/// Only database permissions can limit T-SQL.
#[derive(Clone)]
pub struct QueryLogins {
    /// For callers who are granted every table.
    pub general: Option<Arc<dyn Engine>>,
    pub by_role: BTreeMap<String, Arc<dyn Engine>>,
}

impl Database {
    /// Checks the settings. SQL Server is not contacted until a request needs it.
    pub fn open(settings: Settings) -> Result<Self, String> {
        let settings = match settings {
            Settings::Sql(settings) => settings,
            #[cfg(feature = "lake")]
            Settings::Lake(settings) => {
                return Ok(Self { engine: Arc::new(super::lake::Lake::new(settings)?), query_logins: None });
            }
            #[cfg(not(feature = "lake"))]
            Settings::Lake(_) => return Err("this build has no lake. Build it with `--features lake`".to_owned()),
        };
        if let Some(path) = settings.url.strip_prefix("sqlite:") {
            if settings.query_url.is_some() || !settings.role_query_urls.is_empty() {
                return Err("SQLite takes no query login: callers' SQL opens the file read-only".to_owned());
            }
            let engine = Arc::new(
                sqlite::Sqlite::open(path.as_ref(), settings.lock_wait).map_err(|error| format!("{path}: {error}"))?,
            );
            return Ok(Self { engine, query_logins: None });
        }
        let engine = Arc::new(mssql::Mssql::new(settings.url.parse()?, &settings)?);
        let open = |url: &str| {
            Ok::<Arc<dyn Engine>, String>(Arc::new(mssql::Mssql::new(url.parse()?, &settings)?.read_only()))
        };
        let general =
            settings.query_url.as_deref().map(open).transpose().map_err(|error| format!("query login: {error}"))?;
        let mut by_role = BTreeMap::new();
        for (role, url) in &settings.role_query_urls {
            by_role.insert(role.clone(), open(url).map_err(|error| format!("query login of role `{role}`: {error}"))?);
        }
        Ok(Self { engine, query_logins: Some(QueryLogins { general, by_role }) })
    }
}
