//! SQL Server, over two lanes: tiberius for the catalog and mssql-tds for rows.
//!
//! Each lane has its own pool, so a lookup never queues behind a transfer.

mod bulk;
mod catalog;
mod catalog_login;
mod connection_string;
mod decode;
mod definitions;
mod encode;
mod entra;
mod permissions;
mod pool;
mod row_security;
mod scan;
mod session;
mod stage;
mod text;
mod transaction;
mod wire;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::{Change, Context, Engine, Error, Isolation, Listed, Loader, Query, Rows, Source, SqlSettings, Transaction};
use crate::table::present::InvalidText;
use crate::table::{Column, Link, Table, TableName};
use catalog::Catalog;
use connection_string::ConnectionString;
use pool::{Connection, Lease, Login, Pool};
use row_security::RowSecurity;
use session::Session;
pub use transaction::create_statement;

const CATALOG_CONNECTIONS: usize = 4;
/// How long the database's snapshot settings are taken to stay as they were.
const ISOLATION_LIFETIME: Duration = Duration::from_secs(60);

pub struct Mssql {
    catalog: Pool<Catalog>,
    rows: Pool<Session>,
    lock_wait: Duration,
    /// Whether its login can change tables, so that a query needs a transaction around it.
    can_write: bool,
    definitions: definitions::Definitions,
    isolation: Mutex<Option<(Isolation, Instant)>>,
}

impl Mssql {
    pub fn new(target: ConnectionString, settings: &SqlSettings) -> Result<Self, String> {
        let login = Arc::new(Login { entra: entra::Entra::new(&target)?, target });
        Ok(Self {
            catalog: Pool::new(login.clone(), CATALOG_CONNECTIONS, Some(Duration::from_secs(30))),
            // A transfer that was admitted waits for its connection within its own deadline.
            rows: Pool::new(login, settings.max_connections, None),
            lock_wait: settings.lock_wait,
            can_write: true,
            definitions: Default::default(),
            isolation: Mutex::default(),
        })
    }

    /// For a query login. Some reads, as of a memory-optimized table, are refused inside a transaction.
    pub fn read_only(self) -> Self {
        Self { can_write: false, ..self }
    }

    /// Runs a lookup about `what`. Lookups change nothing in their session, so it needs no reset.
    async fn look_up<A: Sync, T>(
        &self,
        what: &A,
        lookup: impl for<'a> Fn(&'a mut Catalog, &'a A) -> BoxFuture<'a, Result<T, Error>> + Sync,
    ) -> Result<T, Error> {
        let lookup = &lookup;
        let work = |mut lease: Lease<Catalog>| async move {
            let answer = lookup(&mut lease, what).await;
            if matches!(answer, Ok(_) | Err(Error::UnknownTable(_) | Error::Lacks { .. } | Error::Cascades { .. })) {
                lease.release();
            }
            answer
        };
        self.catalog.attempt(work).await
    }

    async fn enter(&self, mut lease: Lease<Session>, context: &Context, more: &str) -> Result<Lease<Session>, Error> {
        lease.enter(context, self.lock_wait, more).await.map(|()| lease)
    }

    fn helpers(&self, context: &Context) -> stage::Helpers {
        stage::Helpers { pool: self.rows.clone(), context: context.clone(), lock_wait: self.lock_wait }
    }

    async fn best_isolation(&self) -> Result<Isolation, Error> {
        if let Some((isolation, _)) = self.isolation.lock().unwrap().filter(|(_, at)| at.elapsed() < ISOLATION_LIFETIME)
        {
            return Ok(isolation);
        }
        let isolation = self.look_up(&(), |catalog, ()| Box::pin(catalog.isolation())).await?;
        Ok(self.isolation.lock().unwrap().insert((isolation, Instant::now())).0)
    }

    async fn scan_at(
        &self,
        isolation: Isolation,
        source: &Source,
        invalid_text: InvalidText,
        context: &Context,
    ) -> Result<Rows, Error> {
        let in_transaction = self.can_write && matches!(source, Source::Query(_));
        let more = &[
            if isolation == Isolation::Snapshot { "SET TRANSACTION ISOLATION LEVEL SNAPSHOT; " } else { "" },
            if in_transaction { scan::BEGIN_QUERY } else { "" },
        ]
        .concat();
        let start = |lease| scan::start(lease, source.clone(), invalid_text, isolation, in_transaction);
        match source {
            Source::Table(_) => {
                self.rows.attempt(|lease| async { start(self.enter(lease, context, more).await?).await }).await
            }
            // Other people's SQL may have done something before it failed, so it is sent once.
            Source::Query(_) => start(self.rows.attempt(|lease| self.enter(lease, context, more)).await?).await,
        }
    }
}

#[async_trait]
impl Engine for Mssql {
    async fn ping(&self) -> Result<(), Error> {
        self.look_up(&(), |catalog, ()| Box::pin(catalog.check())).await
    }

    async fn tables(&self) -> Result<Vec<Listed>, Error> {
        self.look_up(&(), |catalog, ()| Box::pin(catalog.tables())).await
    }

    async fn table(&self, name: &TableName) -> Result<Table, Error> {
        self.look_up(name, |catalog, name| Box::pin(catalog.table(name))).await
    }

    async fn columns_of(&self, name: &TableName) -> Result<Table, Error> {
        self.look_up(&(&self.definitions, name), |catalog, (definitions, name)| {
            Box::pin(definitions.get(catalog, name))
        })
        .await
    }

    async fn children(&self, table: &TableName) -> Result<Vec<Link>, Error> {
        self.look_up(table, |catalog, table| Box::pin(catalog.children(table))).await
    }

    async fn describe(&self, query: &Query) -> Result<Vec<Column>, Error> {
        self.look_up(query, |catalog, query| Box::pin(catalog.describe(query))).await
    }

    async fn scan(&self, source: Source, invalid_text: InvalidText, context: &Context) -> Result<Rows, Error> {
        match (self.scan_at(self.best_isolation().await?, &source, invalid_text, context).await, &source) {
            // A view of another database, or a memory-optimized table.
            (Err(Error::NoSnapshot(_)), Source::Table(_)) => {
                self.scan_at(Isolation::ReadCommitted, &source, invalid_text, context).await
            }
            (outcome, _) => outcome,
        }
    }

    async fn settled_rowversion(&self) -> Result<Vec<u8>, Error> {
        self.look_up(&(), |catalog, ()| Box::pin(catalog.settled_rowversion())).await
    }

    async fn tracked_versions(&self, table: &TableName) -> Result<Option<(i64, i64)>, Error> {
        self.look_up(table, |catalog, table| Box::pin(catalog.tracked_versions(table))).await
    }

    async fn has_row_security(&self, table: &TableName) -> Result<bool, Error> {
        match self.look_up(table, |catalog, table| Box::pin(catalog.row_security(table))).await? {
            RowSecurity::Absent => Ok(false),
            RowSecurity::Present => Ok(true),
            RowSecurity::Unknown => {
                Err(self.look_up(&(), |catalog, ()| Box::pin(permissions::lacks_view_definition(catalog))).await?)
            }
        }
    }

    async fn writable(&self) -> Result<Option<String>, Error> {
        self.look_up(&(), |catalog, ()| Box::pin(permissions::writable(catalog))).await
    }

    async fn drop_stages(&self) -> Result<bool, Error> {
        self.rows
            .attempt(|lease| async {
                let mut lease = self.enter(lease, &Context::default(), "").await?;
                let is_all = stage::drop_orphans(&mut lease).await?;
                lease.finish().await;
                Ok(is_all)
            })
            .await
    }

    fn pools(&self) -> Vec<(&'static str, deadpool::Status)> {
        vec![("catalog", self.catalog.status()), ("rows", self.rows.status())]
    }

    fn create_statement(&self, table: &Table) -> String {
        create_statement(table)
    }

    fn loader(&self) -> Result<&dyn Loader, Error> {
        Ok(self)
    }
}

#[async_trait]
impl Loader for Mssql {
    async fn new_name(&self, name: &TableName) -> Result<TableName, Error> {
        self.look_up(name, |catalog, name| Box::pin(catalog.new_name(name))).await
    }

    async fn check_change(&self, table: &TableName, change: Change) -> Result<(), Error> {
        self.look_up(table, |catalog, table| Box::pin(permissions::check(catalog, table, change))).await
    }

    async fn begin(&self, context: &Context, cancel: CancellationToken) -> Result<Box<dyn Transaction>, Error> {
        let lease = self.rows.attempt(|lease| self.enter(lease, context, transaction::BEGIN)).await?;
        Ok(Box::new(transaction::Open::new(lease, self.helpers(context), cancel)))
    }
}

/// The T-SQL for a table's id, in a batch that takes no parameters.
fn object_id(table: &TableName) -> String {
    format!("OBJECT_ID(N'{}')", table.quoted().replace('\'', "''"))
}

/// Those that Azure SQL's documents say to retry, and a deadlock's victim.
const TRANSIENT: [u32; 13] =
    [615, 926, 1205, 4060, 4221, 10_928, 10_929, 40_197, 40_501, 40_613, 49_918, 49_919, 49_920];

fn login_error(number: Option<u32>, cause: String) -> Error {
    if number.is_some_and(|number| TRANSIENT.contains(&number)) {
        Error::Transient(cause)
    } else {
        connect_error(cause)
    }
}

/// The error for a message from the server, by its number and severity.
fn server_error(number: u32, severity: i32, message: &str, line: u32) -> Error {
    let text = format!("{message} (error {number}, line {line})");
    match number {
        229 | 230 | 262 | 297 | 300 | 916 | 1088 | 15247 => Error::Denied(text),
        _ if TRANSIENT.contains(&number) => Error::Transient(text),
        51_410 => Error::CursorExpired,
        3952 | 41_332 => Error::NoSnapshot(text),
        1222 | 51_222 => Error::Busy(text),
        547 => Error::Conflict(text),
        515 | 550 | 2601 | 2627 | 3609 => Error::Constraint(text),
        // From 17 up, the fault is the server's and not the statement's.
        _ if severity >= 17 => Error::Failed(text),
        _ => Error::Refused(text),
    }
}

/// The error for a connection that could not be made, with a hint that suits its cause.
fn connect_error(cause: impl ToString) -> Error {
    let cause = cause.to_string();
    let mentions = |words: &[&str]| words.iter().any(|word| cause.to_lowercase().contains(word));
    let hint = if mentions(&["certificate"]) {
        "Name the issuing CA's PEM file in SSL_CERT_FILE, or set HostNameInCertificate, or TrustServerCertificate=true to skip the check."
    } else if mentions(&["login", "password", "database"]) {
        "Check User Id, Password and Database in the connection string."
    } else {
        "Check that the server is up, and Server and Encrypt in the connection string."
    };
    Error::Connect { cause, hint }
}
