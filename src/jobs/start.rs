//! From a planned request to a job that holds its claims and runs.

use std::sync::Arc;

use futures_util::future::{BoxFuture, OptionFuture};
use serde_json::Value;
use tokio::sync::oneshot;
use tracing::Instrument;

use super::claims::{Conflict, key_hash};
use super::record::{Counts, VERSION};
use super::records::Versioned;
use super::run::Attempt;
use super::{Error, Event, Jobs, MAX_JOBS, Outcome, Record, State, Target, owner};
use crate::auth::{Caller, Scope};
use crate::transfer;

/// How often a job starts over after another has displaced it, and has then not started either.
const TRIES: usize = 3;

/// A request that is to become a job.
pub struct Spec {
    pub caller: Caller,
    /// The scopes that its work needs. Only a token that still has the caller's grants of these gets the job.
    pub scopes: Vec<Scope>,
    pub idempotency_key: Option<Vec<u8>>,
    pub fingerprint: String,
    pub kind: &'static str,
    pub object: String,
    pub target: Option<Target>,
    pub staged_in: Option<String>,
    /// Refuses a target that is taken. It runs once the path is claimed, and what dead jobs left there is gone.
    pub check: Option<TargetCheck>,
}

pub type TargetCheck = Box<dyn Fn() -> BoxFuture<'static, Result<(), transfer::Error>> + Send + Sync>;

pub struct Failure {
    /// As a client gets it.
    pub problem: Value,
    pub is_outcome_unknown: bool,
}

/// A job that a request has started, or that had its key already.
pub struct Started {
    pub record: Record,
    /// If it runs here: its last record, which is true even while the store cannot take it.
    pub(super) ended: Option<oneshot::Receiver<Record>>,
}

impl From<Record> for Started {
    fn from(record: Record) -> Self {
        Self { record, ended: None }
    }
}

impl Jobs {
    /// Starts the job, unless another has its key. It goes on if the returned future is dropped.
    pub async fn start<F>(
        self: &Arc<Self>,
        spec: Spec,
        run: impl FnOnce(Attempt) -> F + Send + 'static,
    ) -> Result<Started, Error>
    where
        F: Future<Output = Result<Outcome, Failure>> + Send + 'static,
    {
        if self.running.len() >= MAX_JOBS {
            return Err(Error::TooMany);
        }
        let (this, (answer, answered)) = (self.clone(), oneshot::channel());
        let job = async move {
            match this.accept(spec).await {
                Ok(Acceptance::New(known)) => {
                    let (end, ended) = oneshot::channel();
                    let _ = answer.send(Ok(Started { record: known.record.clone(), ended: Some(ended) }));
                    this.run(known, run, end).await;
                }
                Ok(Acceptance::Repeat(record)) => drop(answer.send(Ok(record.into()))),
                Err(error) => drop(answer.send(Err(error))),
            }
        };
        self.running.spawn(job.in_current_span());
        answered.await.unwrap_or(Err(Error::Refused(Box::new(transfer::Error::Stopped))))
    }

    async fn accept(&self, spec: Spec) -> Result<Acceptance, Error> {
        for _ in 0..TRIES {
            let mut known = self.create(self.new_record(&spec)).await?;
            if known.record.state != State::Starting {
                return Ok(Acceptance::New(known));
            }
            let conflict = self.claim_and_check(&mut known, &spec).await;
            if conflict.is_ok() && known.record.state == State::Queued {
                return Ok(Acceptance::New(known));
            }
            self.withdraw(known).await;
            match (conflict?, &spec.target) {
                (Some(Conflict::Key(earlier)), _) => {
                    return earlier.repeated_by(&spec.caller, &spec.fingerprint).map(Acceptance::Repeat);
                }
                (Some(Conflict::Path), Some(Target { store, path, .. })) => {
                    return Err(Error::Claimed(format!("{store}:{path}")));
                }
                _ => {}
            }
        }
        Err(Error::Contended)
    }

    fn new_record(&self, spec: &Spec) -> Record {
        let has_claims = spec.idempotency_key.is_some() || spec.target.is_some();
        let grants = spec.caller.access.grants().iter().filter(|grant| spec.scopes.contains(&grant.scope));
        Record {
            version: VERSION,
            revision: 0,
            id: owner(&spec.caller) + &self.random_hex()[..32],
            kind: spec.kind.to_owned(),
            object: spec.object.clone(),
            target: spec.target.clone(),
            staged_in: spec.staged_in.clone(),
            key: spec.idempotency_key.as_ref().map(|key| key_hash(&spec.caller, key)),
            fingerprint: spec.fingerprint.clone(),
            grants: grants.cloned().collect(),
            secret: self.random_hex(),
            state: if has_claims { State::Starting } else { State::Queued },
            is_cancel_requested: false,
            has_stored_commit: false,
            is_withdrawn: false,
            is_forgotten: false,
            is_swept: false,
            created: self.now(),
            updated: self.now(),
            counts: Counts::default(),
            outcome: Outcome::default(),
            problem: None,
        }
    }

    /// Accepts a starting job, unless it meets a conflict or has been displaced.
    async fn claim_and_check(&self, known: &mut Versioned, spec: &Spec) -> Result<Option<Conflict>, Error> {
        if let Some(conflict) = self.claim(&known.record).await? {
            return Ok(Some(conflict));
        }
        let checked = OptionFuture::from(spec.check.as_ref().map(|check| check())).await;
        if let Some(Err(refusal)) = checked {
            // A job that was displaced may have seen the files of the job that displaced it.
            let is_displaced = self.load(&known.record.id).await?.is_none_or(|own| own.record.state != State::Starting);
            return if is_displaced { Ok(None) } else { Err(Error::Refused(Box::new(refusal))) };
        }
        self.apply(known, &Event::Accepted).await.map(|()| None)
    }

    /// Takes back a job that never ran. If the store fails meanwhile, the job's lease runs out instead.
    async fn withdraw(&self, mut known: Versioned) {
        let withdrawn = async {
            self.apply(&mut known, &Event::Stopped).await?;
            // A repeat under its key may have been handed a job that was accepted, so that one keeps its record.
            if known.record.is_withdrawn { self.remove(&known).await } else { self.settle(&mut known).await }
        };
        if let Err(error) = withdrawn.await {
            tracing::warn!(%error, "cannot withdraw a job");
        }
    }
}

enum Acceptance {
    New(Versioned),
    Repeat(Record),
}
