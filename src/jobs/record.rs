//! A job as its store holds it. Users keep these, so the fields are a format: `docs/jobs.md` has it.

use std::time::Duration;

use chrono::{DateTime, Utc};
use ring::hmac;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::engine::Scanned;
use crate::format::Format;
use crate::store::manifest::Stored;
use crate::transfer::Report;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = JobState)]
pub enum State {
    Queued,
    Running,
    /// Its work is being made to last, and can no longer be cancelled.
    Committing,
    Done,
    Failed,
    Cancelled,
    /// Its replica fell silent before it committed.
    Lost,
    /// It is not known whether its commit took effect.
    Unknown,
}

impl State {
    pub fn is_over(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Committing)
    }

    pub fn changed_nothing(self) -> bool {
        matches!(self, Self::Failed | Self::Cancelled | Self::Lost)
    }
}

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

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    pub id: String,
    pub kind: String,
    pub object: String,
    pub target: Option<Target>,
    /// The database in which it may have left a staging table.
    pub staged_in: Option<String>,
    /// A hash of the request.
    pub fingerprint: String,
    /// Signs this job's links, and nothing else.
    pub secret: String,
    pub state: State,
    pub created: DateTime<Utc>,
    /// Its replica's last sign of life, and so also when it ended.
    pub updated: DateTime<Utc>,
    pub rows: u64,
    pub bytes: u64,
    pub expected_rows: Option<u64>,
    pub isolation: Option<String>,
    pub scan: Option<Scanned>,
    pub outcome: Outcome,
    pub problem: Option<Value>,
}

impl Record {
    pub fn age(&self) -> Duration {
        (Utc::now() - self.updated).to_std().unwrap_or_default()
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
