//! A job as its store holds it. Users keep these, so the fields are a format: `docs/jobs.md` has it.

use std::time::Duration;

use chrono::{DateTime, Utc};
use ring::hmac;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Error, State};
use crate::auth::{Caller, Grant};
use crate::engine::Scanned;
use crate::format::Format;
use crate::store::manifest::Stored;
use crate::transfer::Report;

/// Version 1 lacks the members that have a default here.
pub const VERSION: u32 = 2;

/// Where an export was asked to go.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Target {
    pub store: String,
    pub path: String,
    pub is_folder: bool,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Outcome {
    /// An export's, or an import's rejects.
    pub file: Option<Stored>,
    #[serde(default)]
    pub format: Format,
    pub cursor: Option<String>,
    pub import: Option<Report>,
}

/// How far its transfer has come.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Counts {
    pub rows: u64,
    pub bytes: u64,
    pub expected_rows: Option<u64>,
    pub isolation: Option<String>,
    pub scan: Option<Scanned>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    /// Counts its changes, so that no two of them have the same content.
    #[serde(default)]
    pub revision: u64,
    pub id: String,
    pub kind: String,
    pub object: String,
    pub target: Option<Target>,
    /// The database in which it may have left a staging table.
    pub staged_in: Option<String>,
    /// A hash of its caller and its idempotency key.
    pub key: Option<String>,
    /// A hash of the request.
    pub fingerprint: String,
    /// Those of its caller's grants that it may have used.
    #[serde(default)]
    pub grants: Vec<Grant>,
    /// Signs this job's links, and nothing else.
    pub secret: String,
    pub state: State,
    #[serde(default)]
    pub is_cancel_requested: bool,
    /// Whether all that is left to do for its commit lies in the jobs' store.
    #[serde(default)]
    pub has_stored_commit: bool,
    /// It ended before it was accepted, so it has written nothing and nobody was told of it.
    #[serde(default)]
    pub is_withdrawn: bool,
    /// No request finds it any more. The record stays until nothing that the job wrote can still appear.
    #[serde(default)]
    pub is_forgotten: bool,
    #[serde(default)]
    pub is_swept: bool,
    pub created: DateTime<Utc>,
    /// Its replica's last sign of life, and so also when it ended.
    pub updated: DateTime<Utc>,
    #[serde(flatten)]
    pub counts: Counts,
    pub outcome: Outcome,
    pub problem: Option<Value>,
}

impl Record {
    pub fn age(&self, now: DateTime<Utc>) -> Duration {
        (now - self.updated).to_std().unwrap_or_default()
    }

    /// Whether the caller is still granted all that the job may have read or written.
    pub fn is_granted_to(&self, caller: &Caller) -> bool {
        !caller.access.grants().is_empty() && caller.access.covers(&self.grants)
    }

    /// The job, for a request that came with its idempotency key.
    pub fn repeated_by(self, caller: &Caller, fingerprint: &str) -> Result<Self, Error> {
        match (self.fingerprint == fingerprint, self.is_granted_to(caller)) {
            (false, _) => Err(Error::KeyReused),
            (true, false) => Err(Error::KeyOfWiderToken),
            (true, true) => Ok(self),
        }
    }

    /// What its files in a folder have in their names.
    pub fn tag(&self) -> String {
        self.sign("tag")[..12].to_owned()
    }

    fn key(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, self.secret.as_bytes())
    }

    pub fn sign(&self, what: &str) -> String {
        hex::encode(hmac::sign(&self.key(), what.as_bytes()))
    }

    pub fn has_signed(&self, what: &str, signature: &str) -> bool {
        hex::decode(signature).is_ok_and(|signature| hmac::verify(&self.key(), what.as_bytes(), &signature).is_ok())
    }
}
