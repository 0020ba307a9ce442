//! A staging table that several connections fill at once.
//!
//! They cannot share a transaction or a #temp table, so it is a real one. It lies in a schema of its
//! own. One of them holds a lock by its number for as long as it is
//! needed. The server frees that lock when the connection ends, however that happens, so a stage whose
//! lock can be had is one to drop.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use arrow::array::Int64Array;
use futures_util::future::join_all;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::bulk::{self, Target};
use super::pool::{Lease, Pool};
use super::session::Session;
use crate::engine::{Batches, Context, Error};
use crate::table::{Batch, Column, SqlType, TableName};

pub const SCHEMA: &str = "parqway_stage";
/// A load goes on without the connections that it has not got by then, since it may itself hold the one that others wait for.
const CONNECTION_WAIT: Duration = Duration::from_secs(10);

pub fn is_stage(table: &TableName) -> bool {
    table.schema.as_ref().is_some_and(|schema| schema.eq_ignore_ascii_case(SCHEMA))
}

/// Where a load gets more connections.
pub struct Helpers {
    pub pool: Pool<Session>,
    pub context: Context,
    pub lock_wait: Duration,
}

impl Helpers {
    /// The load holds one of the pool's connections already.
    pub async fn gather(&self, most: usize) -> Result<Vec<Lease<Session>>, Error> {
        let enter =
            |mut lease: Lease<Session>| async { lease.enter(&self.context, self.lock_wait, "").await.map(|()| lease) };
        let each = (0..most.min(self.pool.status().max_size - 1))
            .map(|_| tokio::time::timeout(CONNECTION_WAIT, self.pool.attempt(enter)));
        join_all(each).await.into_iter().flatten().collect()
    }
}

async fn try_lock(session: &mut Session, number: u64) -> Result<bool, Error> {
    let sql = format!(
        "DECLARE @got int; EXEC @got = sp_getapplock 'parqway stage {number}', 'Exclusive', 'Session', 0; SELECT CAST(1 AS bigint) WHERE @got >= 0"
    );
    Ok(session.numbers(sql).await? == [1])
}

async fn drop_and_unlock(session: &mut Session, number: u64) -> Result<(), Error> {
    session
        .run(format!(
            "DROP TABLE IF EXISTS {SCHEMA}.s{number}; EXEC sp_releaseapplock 'parqway stage {number}', 'Session'"
        ))
        .await
}

/// Tells whether no stage is left.
pub async fn drop_orphans(session: &mut Session) -> Result<bool, Error> {
    let (mut is_all, mut after) = (true, 0);
    let stages = format!(
        "SELECT TRY_CAST(SUBSTRING(name, 2, 18) AS bigint) AS n FROM sys.tables WITH (READUNCOMMITTED) WHERE schema_id = SCHEMA_ID('{SCHEMA}')"
    );
    while let [number] = session.numbers(format!("SELECT MIN(n) FROM ({stages}) stages WHERE n > {after}")).await?[..] {
        if try_lock(session, number).await? {
            drop_and_unlock(session, number).await?;
        } else {
            is_all = false;
        }
        after = number;
    }
    Ok(is_all)
}

/// Dropping it drops its table, if the load's own transaction has not, and any that crashes have left.
pub struct Stage {
    number: u64,
    /// The first holds the lock.
    leases: Vec<Lease<Session>>,
    /// Whether they are all between two requests.
    is_idle: bool,
    helpers: Pool<Session>,
    runtime: Handle,
}

impl Stage {
    /// `definitions` are those of its columns but the last, the row's number `n`.
    pub async fn create(mut leases: Vec<Lease<Session>>, helpers: &Helpers, definitions: &str) -> Result<Self, Error> {
        let owner = &mut leases[0];
        // Another load may create it at the same moment.
        let has_schema = format!("SELECT COUNT_BIG(SCHEMA_ID('{SCHEMA}'))");
        if owner.numbers(has_schema.clone()).await? == [0]
            && let Err(error) = owner.run(format!("CREATE SCHEMA {SCHEMA}")).await
            && owner.numbers(has_schema).await? == [0]
        {
            return Err(error);
        }
        // No number is used twice. So a load whose lock was lost can find its stage gone, but never another's in its place.
        let random = "SELECT ABS(CAST(CHECKSUM(NEWID()) AS bigint)) * 100000 + ABS(CHECKSUM(NEWID()) % 100000) + 1";
        let number = owner.numbers(random.to_owned()).await?.pop().unwrap_or(0);
        if number == 0 || !try_lock(owner, number).await? {
            return Err(Error::Busy("no staging table could be claimed".to_owned()));
        }
        let mut this =
            Self { number, leases, is_idle: false, helpers: helpers.pool.clone(), runtime: Handle::current() };
        let name = this.name();
        // A login that reads the whole database would see the rows here, past the row-level security of their table.
        // The denial does not bind the schema's owner. A server without `db_datareader` has no such logins, and no DENY.
        let create = format!(
            "CREATE TABLE {name} ({definitions}, n bigint NULL); \
             IF DATABASE_PRINCIPAL_ID('db_datareader') IS NOT NULL EXEC('DENY SELECT, INSERT, UPDATE, DELETE ON {name} TO public')"
        );
        this.leases[0].run(create).await.map(|()| this)
    }

    pub fn name(&self) -> String {
        format!("{SCHEMA}.s{}", self.number)
    }

    /// Gives each connection an equal share of every batch. Unless the rows are numbered, `n` stays NULL. Blocks.
    pub fn fill(
        &mut self,
        names: &[String],
        columns: &[Column],
        is_numbered: bool,
        batches: Batches,
        cancel: &CancellationToken,
    ) -> Result<(), Error> {
        let (table, runtime, failed) = (&self.name(), &self.runtime, cancel.child_token());
        let number = is_numbered.then(|| Column::new("n", SqlType::BigInt));
        let (names, columns) = (
            &[names, number.as_ref().map(|number| number.name.clone()).as_slice()].concat(),
            &[columns, number.as_slice()].concat(),
        );
        // Bulk loads share a heap's table lock, which would keep a later look at the table waiting.
        let (failed, target) =
            (&failed, &Target { table, names: names.clone(), columns, lock_table: true, keep_nulls: false });
        let describing = join_all(self.leases.iter_mut().map(|lease| bulk::describe(&mut lease.client, target)));
        let described = runtime.block_on(failed.run_until_cancelled(Box::pin(describing))).ok_or(Error::Cancelled)?;
        let described = described.into_iter().collect::<Result<Vec<_>, _>>()?;
        let outcomes = std::thread::scope(|scope| {
            let (mut senders, mut workers) = (Vec::new(), Vec::new());
            for (lease, described) in self.leases.iter_mut().zip(described) {
                let (sender, receiver) = mpsc::sync_channel(2);
                senders.push(sender);
                workers.push(scope.spawn(move || {
                    // Only the dealer's own word ends the rows: if it stops, they have failed.
                    let shares =
                        std::iter::from_fn(move || receiver.recv().map_err(|_| Error::Cancelled).transpose()).fuse();
                    let outcome = runtime.block_on(failed.run_until_cancelled(Box::pin(bulk::send(
                        &mut lease.client,
                        target,
                        described,
                        shares,
                    ))));
                    outcome.unwrap_or(Err(Error::Cancelled)).inspect_err(|_| failed.cancel())
                }));
            }
            let dealt = deal(batches, is_numbered, senders).inspect_err(|_| failed.cancel());
            workers
                .into_iter()
                .map(|worker| worker.join().unwrap_or(Err(Error::Cancelled)))
                .chain([dealt])
                .collect::<Vec<_>>()
        });
        self.is_idle = outcomes.iter().all(Result::is_ok);
        // One failure cancels the rest.
        outcomes
            .into_iter()
            .filter_map(Result::err)
            .min_by_key(|error| matches!(error, Error::Cancelled))
            .map_or(Ok(()), Err)
    }
}

fn deal(
    batches: Batches,
    is_numbered: bool,
    senders: Vec<mpsc::SyncSender<Option<(u64, Batch)>>>,
) -> Result<(), Error> {
    let mut turns = senders.iter().cycle();
    for batch in bulk::numbered(batches) {
        let (before, mut batch) = batch?;
        if is_numbered {
            batch
                .arrays
                .push(Arc::new(Int64Array::from_iter_values((1..=batch.rows as i64).map(|row| before as i64 + row))));
        }
        let share = batch.rows.div_ceil(senders.len()).max(1);
        for (start, sender) in (0..batch.rows).step_by(share).zip(&mut turns) {
            sender
                .send(Some((before + start as u64, batch.slice(start, share.min(batch.rows - start)))))
                .map_err(|_| Error::Cancelled)?;
        }
    }
    senders.iter().try_for_each(|sender| sender.send(None).map_err(|_| Error::Cancelled))
}

impl Drop for Stage {
    fn drop(&mut self) {
        let (number, pool, mut leases) = (self.number, self.helpers.clone(), std::mem::take(&mut self.leases));
        let is_idle = self.is_idle;
        self.runtime.spawn(async move {
            if is_idle
                && drop_and_unlock(&mut leases[0], number).await.is_ok()
                && drop_orphans(&mut leases[0]).await.is_ok()
            {
                return drop(join_all(leases.into_iter().map(Lease::finish)).await);
            }
            // The server takes a moment to see that the connections are closed, and to free the lock.
            drop(leases);
            for pause in [50, 200, 1000, 5000].map(Duration::from_millis) {
                tokio::time::sleep(pause).await;
                let attempt = |mut lease: Lease<Session>| async move {
                    let is_ours = try_lock(&mut lease, number).await?;
                    if is_ours {
                        drop_and_unlock(&mut lease, number).await?;
                    }
                    lease.finish().await;
                    Ok(is_ours)
                };
                if let Ok(true) = pool.attempt(attempt).await {
                    return;
                }
            }
        });
    }
}
