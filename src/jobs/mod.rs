//! Transfers that outlive a request. All that is known of one is in a store, so any replica can answer for it.
//!
//! `state.rs` has the state machine, `claims.rs` keeps two jobs from one key or path, and `simulation/` tests both.

mod claims;
mod record;
mod records;
mod run;
mod settle;
#[cfg(test)]
mod simulation;
mod start;
mod state;
mod sweep;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures_util::{StreamExt, TryStreamExt};
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use crate::auth::Caller;
use crate::store::{self, Place, RESERVED, Store};
use crate::transfer;
pub use record::{Outcome, Record, Target};
pub use run::Attempt;
pub use start::{Failure, Spec, Started};
use state::Event;
pub use state::State;

/// How many may be queued or running on one replica.
const MAX_JOBS: usize = 1000;

/// The `[jobs]` of the configuration.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// By default a local folder.
    pub store: Option<String>,
    /// How long a job, its result and its idempotency key are kept after it ends.
    #[serde(with = "humantime_serde")]
    pub keep: Duration,
    #[serde(with = "humantime_serde")]
    pub link_lifetime: Duration,
    /// How long a replica may be silent before its jobs count as lost.
    #[serde(with = "humantime_serde")]
    pub lease: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            store: None,
            keep: Duration::from_hours(24),
            link_lifetime: Duration::from_hours(1),
            lease: Duration::from_secs(30),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Of the store that holds the jobs.
    #[error("the jobs cannot be read or recorded, since {0}")]
    Store(#[from] store::Error),
    #[error("the jobs' store did not take a change in time")]
    Contended,
    #[error(transparent)]
    Refused(Box<transfer::Error>),
    #[error("the job is over, so there is nothing to cancel")]
    Finished,
    #[error("the Idempotency-Key was used by a token with grants that this one lacks")]
    KeyOfWiderToken,
    #[error("there is no such job")]
    Unknown,
    #[error("the Idempotency-Key was used for another request")]
    KeyReused,
    #[error("another job is writing to {0}")]
    Claimed(String),
    #[error("this replica has {MAX_JOBS} jobs queued or running")]
    TooMany,
}

pub struct Jobs {
    pub settings: Settings,
    pub stores: BTreeMap<String, Store>,
    /// The folder to use where the settings name no store. It is made when the first job needs it.
    folder: std::path::PathBuf,
    local: OnceLock<Store>,
    pub running: TaskTracker,
    environment: Box<dyn Environment>,
}

/// The clock and the randomness, which a simulation replaces so that a seed decides a whole run.
trait Environment: Send + Sync {
    fn now(&self) -> DateTime<Utc>;

    fn random_bytes(&self) -> [u8; 32];
}

struct System;

impl Environment for System {
    fn now(&self) -> DateTime<Utc> {
        Utc::now()
    }

    fn random_bytes(&self) -> [u8; 32] {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).expect("the system has random bytes");
        bytes
    }
}

pub fn hash(parts: &[&[u8]]) -> String {
    let digests: Vec<u8> = parts.iter().flat_map(|part| digest(&SHA256, part).as_ref().to_vec()).collect();
    hex::encode(digest(&SHA256, &digests))
}

/// A job's id is this, and then 32 more digits.
fn owner(caller: &Caller) -> String {
    hash(&[caller.permission_fingerprint().as_bytes()])[..24].to_owned()
}

impl Jobs {
    pub fn new(
        settings: Settings,
        stores: BTreeMap<String, Store>,
        folder: std::path::PathBuf,
    ) -> Result<Arc<Self>, String> {
        if let Some(name) = settings.store.as_ref().filter(|name| !stores.contains_key(*name)) {
            return Err(format!("[jobs]: there is no store `{name}`"));
        }
        Ok(Arc::new(Self {
            settings,
            stores,
            folder,
            local: OnceLock::new(),
            running: TaskTracker::new(),
            environment: Box::new(System),
        }))
    }

    fn now(&self) -> DateTime<Utc> {
        self.environment.now()
    }

    fn random_hex(&self) -> String {
        hex::encode(self.environment.random_bytes())
    }

    pub fn age(&self, record: &Record) -> Duration {
        record.age(self.now())
    }

    pub fn home(&self) -> Result<Place, store::Error> {
        let store = match (&self.settings.store, self.local.get()) {
            (Some(name), _) => &self.stores[name],
            (None, Some(local)) => local,
            (None, None) => {
                let mut private = std::fs::DirBuilder::new();
                #[cfg(unix)]
                std::os::unix::fs::DirBuilderExt::mode(&mut private, 0o700);
                let made = private.recursive(true).create(&self.folder).map_err(anyhow::Error::from);
                let local = made.and_then(|()| Store::open("jobs", &store::Settings::Folder(self.folder.clone())));
                let local =
                    local.map_err(|error| store::Error::Failed(format!("its folder cannot be made: {error}")))?;
                self.local.get_or_init(|| local)
            }
        };
        Ok(Place { store: store.clone(), path: RESERVED.into() })
    }

    /// Where a job's record, result or stored commit is.
    fn place(&self, kind: &str, id: &str) -> Result<Place, store::Error> {
        self.home()?.join(&format!("{kind}/{}/{}", &id[..24], &id[24..]))
    }

    /// Where an export's file goes, or has gone.
    pub fn result_place(&self, record: &Record) -> Result<Place, store::Error> {
        match &record.target {
            None => self.place("results", &record.id),
            Some(Target { store, path, .. }) => {
                self.stores.get(store).ok_or_else(|| store::Error::NotFound(store.clone()))?.place(path)
            }
        }
    }

    fn is_expired(&self, record: &Record) -> bool {
        record.state.is_over() && self.age(record) > self.settings.keep
    }

    fn is_kept(&self, record: &Record) -> bool {
        !record.is_forgotten && !self.is_expired(record)
    }

    async fn find(&self, id: &str) -> Result<Option<records::Versioned>, Error> {
        Ok(self.observe(id).await?.filter(|known| known.record.state != State::Starting && self.is_kept(&known.record)))
    }

    /// Any caller's job.
    pub async fn get(&self, id: &str) -> Result<Record, Error> {
        self.find(id).await?.map(|known| known.record).ok_or(Error::Unknown)
    }

    /// One of this caller's jobs.
    pub async fn get_own(&self, caller: &Caller, id: &str) -> Result<Record, Error> {
        if !id.starts_with(&owner(caller)) {
            return Err(Error::Unknown);
        }
        Some(self.get(id).await?).filter(|record| record.is_granted_to(caller)).ok_or(Error::Unknown)
    }

    /// The caller's newest jobs.
    pub async fn list(&self, caller: &Caller, most: usize) -> Result<Vec<Record>, Error> {
        let owner = owner(caller);
        let mut files = self.home()?.join(&format!("records/{owner}"))?.list().await?;
        files.sort_by_key(|file| std::cmp::Reverse(file.last_modified));
        let ids: Vec<_> =
            files.iter().map(|file| format!("{owner}{}", file.location.filename().unwrap_or_default())).collect();
        let found = futures_util::stream::iter(ids).map(|id| async move { self.find(&id).await }).buffered(16);
        let shown = found.try_filter_map(|known| {
            std::future::ready(Ok(known.map(|known| known.record).filter(|record| record.is_granted_to(caller))))
        });
        let mut records: Vec<_> = shown.take(most).try_collect().await?;
        records.sort_by_key(|record| std::cmp::Reverse(record.created));
        Ok(records)
    }

    /// Asks whichever replica runs the job to stop it. Unless it is committing already, it then never commits.
    pub async fn cancel(&self, id: &str) -> Result<Record, Error> {
        let mut known = self.find(id).await?.ok_or(Error::Unknown)?;
        self.apply(&mut known, &Event::CancelRequested).await?;
        if known.record.state.is_over() { Err(Error::Finished) } else { Ok(known.record) }
    }

    /// Forgets a job that is over, with its result and its idempotency key. What it wrote to a named store stays.
    pub async fn forget(&self, id: &str) -> Result<(), Error> {
        let mut known = self.find(id).await?.ok_or(Error::Unknown)?;
        self.apply(&mut known, &Event::Forgotten).await?;
        if known.record.is_forgotten {
            self.delete_result(&known.record).await?;
        }
        Ok(())
    }

    /// The job once it is over, wherever it runs.
    pub async fn wait(&self, Started { mut record, ended }: Started) -> Result<Record, Error> {
        if let Some(ended) = ended
            && let Ok(record) = ended.await
        {
            return Ok(record);
        }
        let (mut pause, mut last_read) = (Duration::from_millis(5), Instant::now());
        while !record.state.is_over() {
            tokio::time::sleep(pause).await;
            pause = (pause * 5 / 4).min(Duration::from_secs(1));
            match self.get(&record.id).await {
                Err(Error::Store(_) | Error::Contended) if last_read.elapsed() < self.settings.lease => {}
                polled => (record, last_read) = (polled?, Instant::now()),
            }
        }
        Ok(record)
    }
}
