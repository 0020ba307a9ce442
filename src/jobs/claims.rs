//! A job's claims on its idempotency key and on the path that it writes to.
//!
//! A claim is an empty file that is named after its job, so no name is used twice and a late delete can
//! remove no later claim. A job writes its claims, and only then looks for others'. Of two jobs, at least one
//! therefore sees the other. Whether a claim still counts follows from its job's record alone.

use std::time::Duration;

use object_store::path::Path;
use serde_json::json;

use super::records::Versioned;
use super::{Error, Event, Jobs, Record, State, Target, hash, owner};
use crate::auth::Caller;
use crate::store::{Place, Store};

pub const KEYS: &str = "keys";
pub const PATHS: &str = "claims";

/// Why a job cannot start.
pub enum Conflict {
    /// This job has its idempotency key.
    Key(Box<Record>),
    Path,
}

/// A key belongs to a caller whatever its scopes and roles. Session claims pick whose rows it works on.
pub fn key_hash(caller: &Caller, key: &[u8]) -> String {
    hash(&[json!([caller.id, caller.session_claims]).to_string().as_bytes(), key])
}

impl Jobs {
    /// The folder of the claims on a path. Its own folders mirror the path's, so that a path within another can be told.
    fn path_folder(&self, Target { store, path, .. }: &Target) -> String {
        // A file system may ignore case.
        let path = if self.stores.get(store).is_some_and(Store::is_local) { path.to_lowercase() } else { path.clone() };
        let parts =
            [store.as_str()].into_iter().chain(path.split('/')).map(|part| hash(&[part.as_bytes()])[..12].to_owned());
        format!("{PATHS}/{}", parts.collect::<Vec<_>>().join("/"))
    }

    pub(super) fn key_claim(&self, record: &Record) -> Result<Option<Place>, Error> {
        let home = self.home()?;
        Ok(record.key.as_ref().map(|key| home.join(&format!("{KEYS}/{key}/{}", record.id))).transpose()?)
    }

    pub(super) fn path_claim(&self, record: &Record) -> Result<Option<Place>, Error> {
        let home = self.home()?;
        Ok(record
            .target
            .as_ref()
            .map(|target| home.join(&format!("{}/{}", self.path_folder(target), record.id)))
            .transpose()?)
    }

    /// Whether a repeat of its request must get this job, and not start another.
    pub(super) fn holds_key(&self, record: &Record) -> bool {
        !record.state.changed_nothing() && self.is_kept(record)
    }

    /// The job that a repeat under this key gets, if there is one.
    pub async fn find_by_idempotency_key(&self, caller: &Caller, key: &[u8]) -> Result<Option<Record>, Error> {
        for claim in self.home()?.join(&format!("{KEYS}/{}", key_hash(caller, key)))?.list().await? {
            if let Some(Versioned { record, .. }) = self.claimant(&claim.location).await?
                && record.state != State::Starting
                && self.holds_key(&record)
            {
                return Ok(Some(record));
            }
        }
        // A record of version 1 has no claim. Its id is its key's hash and the number of the try.
        for attempt in 0_u32.. {
            match self.observe(&format!("{}{}{attempt:08x}", owner(caller), &hash(&[key])[..24])).await? {
                Some(Versioned { record, .. }) if self.holds_key(&record) => return Ok(Some(record)),
                Some(_) => {}
                None => break,
            }
        }
        Ok(None)
    }

    pub(super) async fn claimant(&self, claim: &Path) -> Result<Option<Versioned>, Error> {
        self.observe(claim.filename().unwrap_or_default()).await
    }

    /// Claims a starting job's key, and then its path.
    pub(super) async fn claim(&self, record: &Record) -> Result<Option<Conflict>, Error> {
        if let Some(own) = self.key_claim(record)? {
            let folder = own.parent();
            if let Some(holder) = self.contend(record, &own, &folder, |other| self.holds_key(other)).await? {
                return Ok(Some(Conflict::Key(Box::new(holder))));
            }
        }
        if let Some(own) = self.path_claim(record)? {
            // Every path that overlaps this one has the same store and the same first part.
            let folder =
                Place { path: own.path.parts().take(self.home()?.path.parts_count() + 3).collect(), ..own.clone() };
            let may_write = |other: &Record| !other.state.is_over() || other.needs_recovery();
            if self.contend(record, &own, &folder, may_write).await?.is_some() {
                return Ok(Some(Conflict::Path));
            }
        }
        Ok(None)
    }

    /// Writes a claim, and returns any started job whose claim under `folder` overlaps it and still counts.
    /// Of two that are both starting, the one with the lower id displaces the other, and the other waits for that.
    async fn contend(
        &self,
        record: &Record,
        own: &Place,
        folder: &Place,
        counts: impl Fn(&Record) -> bool,
    ) -> Result<Option<Record>, Error> {
        own.write("").await?;
        let own_folder = own.parent().path;
        let overlaps = |claim: &Path| {
            claim.parent().is_some_and(|other| other.prefix_matches(&own_folder) || own_folder.prefix_matches(&other))
        };
        let claims = folder.list().await?.into_iter().map(|file| file.location);
        for claim in claims.filter(|claim| *claim != own.path && overlaps(claim)).collect::<Vec<_>>() {
            let mut pause = Duration::from_millis(5);
            while let Some(mut other) = self.claimant(&claim).await? {
                match other.record.state {
                    State::Starting if other.record.id > record.id => {
                        match self.apply(&mut other, &Event::Displaced).await {
                            Ok(()) | Err(Error::Unknown) => {}
                            Err(error) => return Err(error),
                        }
                    }
                    State::Starting => {
                        tokio::time::sleep(pause).await;
                        pause = (pause * 2).min(Duration::from_secs(1));
                    }
                    _ if counts(&other.record) => return Ok(Some(other.record)),
                    // Its files must be gone before this job looks at the path.
                    _ => {
                        self.settle(&mut other).await?;
                        break;
                    }
                }
            }
        }
        Ok(None)
    }
}
