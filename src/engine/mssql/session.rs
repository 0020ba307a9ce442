//! The rows lane's connection: logging in, resetting and cancelling.

use std::time::Duration;

use mssql_tds::connection::client_context::{ClientContext, TdsAuthenticationMethod};
use mssql_tds::connection::tds_client::{ResultSet, StatementResult, TdsClient};
use mssql_tds::connection_provider::tds_connection_provider::TdsConnectionProvider;
use mssql_tds::core::{EncryptionOptions, EncryptionSetting};
use mssql_tds::datatypes::column_values::ColumnValues;
use mssql_tds::error::Error as TdsError;
use mssql_tds::message::login_options::ApplicationIntent;

use super::connection_string::{ConnectionString, Encrypt};
use super::pool::{Connection, Lease};
use super::{login_error, server_error, wire};
use crate::engine::{Context, Error};
use crate::table::Quoted;
use crate::table::param::Param;
use crate::table::value::Value;

/// Larger packets mean fewer reads. TLS carries at most 16,383 bytes in one.
const PLAIN_PACKET: u16 = 32_767;
const ENCRYPTED_PACKET: u16 = 16_383;
/// How long a server gets to acknowledge a cancellation or a reset.
const SETTLE: Duration = Duration::from_secs(5);

/// SQL Server keeps the isolation level through a reset. A session that kept more is not used again.
const RESTORE: &str = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; IF @@TRANCOUNT > 0 THROW 51000, 'not reset', 1";

/// Not every server's reset clears session context, and its keys cannot be listed. This key shows whether it did.
const MARK_CONTEXT: &str = "EXEC sp_set_session_context N'parqway reset', 1";
/// Implicit transactions are turned off here too, since under them a later load's COMMIT would commit nothing.
const CHECK_CONTEXT: &str =
    "SET IMPLICIT_TRANSACTIONS OFF; IF SESSION_CONTEXT(N'parqway reset') IS NOT NULL THROW 51000, 'not reset', 1";

pub struct Session {
    pub client: TdsClient,
    /// What follows a reset.
    restore: String,
}

impl Connection for Session {
    async fn open(target: &ConnectionString, token: Option<String>) -> Result<Self, Error> {
        let source = match &target.instance {
            Some(instance) => format!(r"{}\{instance}", target.host),
            None => format!("tcp:{},{}", target.host, target.port.unwrap_or(1433)),
        };
        let mut context = ClientContext::with_data_source(&source);
        context.database = target.database.clone();
        match token {
            Some(_) => {
                (context.tds_authentication_method, context.access_token) =
                    (TdsAuthenticationMethod::AccessToken, token)
            }
            None => (context.user_name, context.password) = (target.user.clone(), target.password.clone()),
        }
        context.application_name = target.application_name.clone();
        context.application_intent =
            if target.read_only { ApplicationIntent::ReadOnly } else { ApplicationIntent::ReadWrite };
        context.multi_subnet_failover = Some(target.multi_subnet_failover);
        context.connect_timeout = target.connect_timeout.as_secs() as u32;
        // The pool replaces a broken connection, so the driver must not quietly make another.
        context.connect_retry_count = 0;
        let (mode, packet_size) = match target.encrypt {
            Encrypt::No => (EncryptionSetting::PreferOff, PLAIN_PACKET),
            Encrypt::Yes => (EncryptionSetting::Required, ENCRYPTED_PACKET),
            Encrypt::Strict => (EncryptionSetting::Strict, ENCRYPTED_PACKET),
        };
        context.packet_size = target.packet_size.unwrap_or(packet_size);
        context.encryption_options = EncryptionOptions {
            mode,
            trust_server_certificate: !target.verifies_certificate(),
            host_name_in_cert: target.host_name_in_certificate.clone(),
            server_certificate: None,
        };
        match TdsConnectionProvider::new().create_client(context, &source, None).await {
            Ok(client) => {
                let home = Some(client.database())
                    .filter(|name| !name.is_empty())
                    .map(|name| format!("USE {}; ", Quoted(name)));
                Ok(Self { restore: home.unwrap_or_default() + RESTORE, client })
            }
            Err(error) => {
                let first = if let TdsError::SqlServerError { diagnostics } = &error {
                    diagnostics.errors.first()
                } else {
                    None
                };
                Err(login_error(first.map(|first| first.number), format!("{source}: {error}")))
            }
        }
    }

    async fn check(&mut self) -> Result<(), Error> {
        self.reset().await
    }
}

impl Session {
    /// Readies a session that has been reset. `more` is SQL of our own to run in the same round trip.
    pub async fn enter(&mut self, context: &Context, lock_wait: Duration, more: &str) -> Result<(), Error> {
        // A DBA sees this in sys.dm_exec_sessions.
        let caller = hex::encode(&context.caller.as_bytes()[..context.caller.floor_char_boundary(128)]);
        let lock_wait = lock_wait.as_millis().min(i32::MAX as u128);
        self.run(format!("SET LOCK_TIMEOUT {lock_wait}; SET CONTEXT_INFO 0x{caller:0<2}; {more}")).await?;
        if context.claims.is_empty() {
            return Ok(());
        }
        let (mut sql, mut params) = (String::new(), Vec::new());
        for (index, (key, value)) in context.claims.iter().enumerate() {
            sql += &format!("EXEC sp_set_session_context @k{index}, @v{index}, 1;");
            for (prefix, text) in [("k", key), ("v", value)] {
                params.push(wire::parameter(&format!("{prefix}{index}"), &Param::new(Value::Text(text.clone())))?);
            }
        }
        let set = async {
            self.client.execute_sp_executesql(sql, params, ()).await?;
            self.client.close_query().await
        };
        // Not every server's reset clears read-only keys. Such a session is as good as lost.
        set.await.map_err(|error| Error::Lost(format!("its session context cannot be set: {error}")))
    }

    /// Ends whatever the last request left: transactions, #temp tables, settings and context.
    async fn reset(&mut self) -> Result<(), Error> {
        self.client.prepare_reset_connection(false);
        self.run(self.restore.clone()).await
    }

    /// Runs a batch of our own and discards what it returns.
    pub async fn run(&mut self, sql: impl Into<String>) -> Result<(), Error> {
        self.client.execute(sql.into(), ()).await?;
        Ok(self.client.close_query().await?)
    }

    /// Runs a batch of our own, and hands on each row of each of its results.
    async fn for_each_row(&mut self, sql: String, mut take: impl FnMut(Vec<ColumnValues>)) -> Result<(), Error> {
        let mut has_rows =
            self.client.execute(sql, ()).await? == StatementResult::Rows || self.client.advance_to_rows().await?;
        while has_rows {
            while let Some(row) = self.client.next_row().await? {
                take(row);
            }
            has_rows = self.client.advance_to_rows().await?;
        }
        Ok(())
    }

    /// Runs a batch of our own, and returns the `bigint`s of its last row. A trigger's rows may come before.
    pub async fn numbers(&mut self, sql: String) -> Result<Vec<u64>, Error> {
        let mut last = Vec::new();
        self.for_each_row(sql, |row| last = row).await?;
        Ok(last
            .into_iter()
            .filter_map(|value| if let ColumnValues::BigInt(number) = value { Some(number as u64) } else { None })
            .collect())
    }

    /// Runs a batch of our own, and returns the texts of all its rows.
    pub async fn texts(&mut self, sql: String) -> Result<Vec<String>, Error> {
        let text = |value| if let ColumnValues::String(text) = value { Some(text.to_utf8_string()) } else { None };
        let mut texts = Vec::new();
        self.for_each_row(sql, |row| texts.extend(row.into_iter().filter_map(text))).await.map(|()| texts)
    }

    /// Runs a batch that commits. If no answer comes, the commit may have taken effect.
    pub async fn commit(&mut self, sql: &str) -> Result<(), Error> {
        self.run(sql).await.map_err(|error| match error {
            Error::Lost(cause) | Error::Transient(cause) | Error::Failed(cause) | Error::Internal(cause) => {
                Error::OutcomeUnknown(cause)
            }
            refusal => refusal,
        })
    }
}

impl Lease<Session> {
    /// After a clean finish: resets the session, and returns it to the pool if that worked.
    pub async fn finish(mut self) {
        if let Ok(Ok(())) = tokio::time::timeout(SETTLE, self.reset()).await {
            self.release();
        }
    }

    /// As [`finish`](Self::finish), after SQL that is not ours, and so may have left anything in the session.
    pub async fn finish_after_query(mut self) {
        let reset = async {
            self.run(MARK_CONTEXT).await?;
            self.reset().await?;
            self.run(CHECK_CONTEXT).await
        };
        if let Ok(Ok(())) = tokio::time::timeout(SETTLE, reset).await {
            self.release();
        }
    }

    /// Tells the server to stop whatever it is running, and closes the connection.
    pub async fn cancel(mut self) {
        let _ = self.client.send_attention_with_timeout(SETTLE).await;
    }
}

impl From<TdsError> for Error {
    fn from(error: TdsError) -> Self {
        match error {
            TdsError::SqlServerError { diagnostics } if !diagnostics.errors.is_empty() => {
                let first = &diagnostics.errors[0];
                server_error(first.number, first.class, &first.message, first.line_number.unwrap_or(0) as u32)
            }
            TdsError::UsageError(_) | TdsError::ImplementationError(_) | TdsError::UnimplementedFeature { .. } => {
                Self::Internal(error.to_string())
            }
            TdsError::ProtocolError(message) => Self::Failed(format!("its reply could not be read: {message}")),
            other => Self::Lost(other.to_string()),
        }
    }
}
