//! Transfers that outlive a request. All that is known of one is in a store, so any replica can answer for it.

mod record;
mod run;
mod sweep;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use tokio_util::task::TaskTracker;

use crate::auth::Caller;
use crate::store::{self, Place, RESERVED, Store};
pub use record::{Outcome, Record, State, Target};
pub use run::{Failure, Spec};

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
    #[error(transparent)]
    Store(#[from] store::Error),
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
}

pub fn hash(parts: &[&[u8]]) -> String {
    let digests: Vec<u8> = parts.iter().flat_map(|part| digest(&SHA256, part).as_ref().to_vec()).collect();
    hex::encode(digest(&SHA256, &digests))
}

fn random_hex() -> String {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the system has random bytes");
    hex::encode(bytes)
}

/// A job's id is this, and then 32 more digits.
fn owner(caller: &Caller) -> String {
    hash(&[caller.standing.as_bytes()])[..24].to_owned()
}

pub fn is_owner(caller: &Caller, id: &str) -> bool {
    id.starts_with(&owner(caller))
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
        Ok(Arc::new(Self { settings, stores, folder, local: OnceLock::new(), running: TaskTracker::new() }))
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
                    local.map_err(|error| store::Error::Failed(format!("{}: {error}", self.folder.display())))?;
                self.local.get_or_init(|| local)
            }
        };
        Ok(Place { store: store.clone(), path: RESERVED.into() })
    }

    /// Where a job's record, cancellation or result is.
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

    async fn save(&self, record: &mut Record, overwrite: bool) -> Result<(), store::Error> {
        record.updated = chrono::Utc::now();
        self.place("records", &record.id)?.write(serde_json::json!(record).to_string(), overwrite).await.map(drop)
    }

    /// The record as it stands, expired or not.
    async fn load(&self, id: &str) -> Result<Option<Record>, store::Error> {
        if id.len() != 56 || !id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')) {
            return Ok(None);
        }
        let Some(bytes) = self.place("records", id)?.read().await? else { return Ok(None) };
        let mut record: Record =
            serde_json::from_slice(&bytes).map_err(|error| store::Error::Failed(format!("a job's record: {error}")))?;
        if record.version != 1 {
            return Err(store::Error::Failed("a job's record is from a later parqway".to_owned()));
        }
        record.state = match record.state {
            State::Queued | State::Running if record.age() > self.settings.lease => State::Lost,
            State::Committing if record.age() > self.settings.lease => State::Unknown,
            state => state,
        };
        Ok(Some(record))
    }

    fn is_expired(&self, record: &Record) -> bool {
        record.state.is_over() && record.age() > self.settings.keep
    }

    pub async fn get(&self, id: &str) -> Result<Record, Error> {
        self.load(id).await?.filter(|record| !self.is_expired(record)).ok_or(Error::Unknown)
    }

    /// The caller's newest jobs.
    pub async fn list(&self, caller: &Caller, most: usize) -> Result<Vec<Record>, Error> {
        let owner = owner(caller);
        let mut files = self.home()?.join(&format!("records/{owner}"))?.list().await?;
        files.sort_by_key(|file| std::cmp::Reverse(file.last_modified));
        let ids: Vec<_> = files
            .iter()
            .take(most)
            .map(|file| format!("{owner}{}", file.location.filename().unwrap_or_default()))
            .collect();
        let records: Vec<_> = futures_util::stream::iter(ids)
            .map(|id| async move { self.load(&id).await })
            .buffered(16)
            .try_collect()
            .await?;
        let mut records: Vec<_> = records.into_iter().flatten().filter(|record| !self.is_expired(record)).collect();
        records.sort_by_key(|record| std::cmp::Reverse(record.created));
        Ok(records)
    }

    /// The id for a request, and the job that has it already, if any. Under one key, each try that is
    /// known to have changed nothing is followed by another.
    pub async fn recall(&self, caller: &Caller, key: Option<&[u8]>) -> Result<(String, Option<Record>), Error> {
        let Some(key) = key else { return Ok((owner(caller) + &random_hex()[..32], None)) };
        let mut attempt = 0_u32;
        loop {
            let id = format!("{}{}{attempt:08x}", owner(caller), &hash(&[key])[..24]);
            match self.load(&id).await? {
                Some(record) if record.state.changed_nothing() || self.is_expired(&record) => attempt += 1,
                record => return Ok((id, record)),
            }
        }
    }

    /// Asks whichever replica runs the job to stop it.
    pub async fn cancel(&self, id: &str) -> Result<(), Error> {
        Ok(self.place("cancelled", id)?.write("", true).await.map(drop)?)
    }

    /// Forgets a job that is over. What it wrote to a named store stays.
    pub async fn remove(&self, record: &Record) -> Result<(), Error> {
        self.clean_up(record).await?;
        for kind in ["results", "cancelled"] {
            self.place(kind, &record.id)?.delete().await?;
        }
        // A later try under the same key is found by way of this one.
        let (key, attempt) = record.id.split_at(48);
        let next = format!("{key}{:08x}", u32::from_str_radix(attempt, 16).unwrap_or_default().wrapping_add(1));
        if self.place("records", &next)?.head().await?.is_none() {
            self.place("records", &record.id)?.delete().await?;
        }
        Ok(())
    }

    /// Deletes the files of a folder that was not finished.
    async fn clean_up(&self, record: &Record) -> Result<(), store::Error> {
        if record.state.changed_nothing() && record.target.as_ref().is_some_and(|target| target.is_folder) {
            self.result_place(record)?.clear(|path| store::manifest::is_part_of(&record.tag(), path)).await?;
        }
        Ok(())
    }
}
