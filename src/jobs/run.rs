//! Runs a job, and keeps its record alive while it does.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{Error, Jobs, MAX_JOBS, Outcome, Record, State, Target, hash, random_hex};
use crate::store::{self, Place};
use crate::transfer::{Progress, Ticket, Work};

pub struct Spec {
    pub id: String,
    pub fingerprint: String,
    pub work: Work,
    pub target: Option<Target>,
    pub staged_in: Option<String>,
}

pub struct Failure {
    /// As a client gets it.
    pub problem: Value,
    pub is_outcome_unknown: bool,
}

type Gate = mpsc::Receiver<oneshot::Sender<()>>;

impl Jobs {
    /// Starts the job, unless another request has just started it. `turn` waits for its admission.
    pub async fn start<F>(
        self: &Arc<Self>,
        Spec { id, fingerprint, work, target, staged_in }: Spec,
        turn: impl Future<Output = Ticket> + Send + 'static,
        run: impl FnOnce(Record, Arc<Ticket>) -> F + Send + 'static,
    ) -> Result<Record, Error>
    where
        F: Future<Output = Result<Outcome, Failure>> + Send,
    {
        if self.running.len() >= MAX_JOBS {
            return Err(Error::TooMany);
        }
        let now = chrono::Utc::now();
        let mut record = Record {
            version: 1,
            id,
            kind: work.kind.to_owned(),
            object: work.object,
            target,
            staged_in,
            fingerprint,
            secret: random_hex(),
            state: State::Queued,
            created: now,
            updated: now,
            rows: 0,
            bytes: 0,
            expected_rows: None,
            isolation: None,
            scan: None,
            outcome: Outcome::default(),
            problem: None,
        };
        match self.save(&mut record, false).await {
            Err(store::Error::Exists(_)) => return self.get(&record.id).await?.same_request(&record.fingerprint),
            saved => saved?,
        }
        let claim = match self.claim(&record).await {
            Ok(claim) => claim,
            Err(error) => return self.remove(&record).await.and(Err(error)),
        };

        let ((ask, gate), progress, started) =
            (mpsc::channel(1), Arc::<OnceLock<Arc<Progress>>>::default(), record.clone());
        let (this, shown, seen) = (self.clone(), progress.clone(), record.clone());
        let transfer = async move {
            let mut ticket = turn.await;
            ticket.gate = Some(ask);
            shown.get_or_init(|| ticket.progress.clone());
            run(seen, Arc::new(ticket)).await
        };
        let job = async move {
            let transfer = AbortOnDropHandle::new(tokio::spawn(transfer.in_current_span()));
            record.state = this.supervise(&mut record, transfer, gate, &progress).await;
            let end = async {
                let cleaned = this.clean_up(&record).await;
                futures_util::future::OptionFuture::from(claim.as_ref().map(Place::delete)).await;
                let give_up = Instant::now() + this.settings.lease;
                loop {
                    match this.save(&mut record, true).await {
                        Err(_) if Instant::now() < give_up => tokio::time::sleep(Duration::from_secs(1)).await,
                        saved => return saved.and(cleaned),
                    }
                }
            };
            if let Err(error) = end.await {
                tracing::error!(%error, "cannot record the end of a job");
            }
        };
        self.running.spawn(job.in_current_span());
        Ok(started)
    }

    /// Only one job at a time may write to a path, on whatever replica.
    async fn claim(&self, record: &Record) -> Result<Option<Place>, Error> {
        let Some(Target { store, path, .. }) = &record.target else { return Ok(None) };
        let place = self.home()?.join(&format!("claims/{}", hash(&[store.as_bytes(), path.as_bytes()])))?;
        match place.write(record.id.clone(), false).await {
            Err(store::Error::Exists(_)) => {
                let holder = place.read().await?.unwrap_or_default();
                match self.load(&String::from_utf8_lossy(&holder)).await? {
                    Some(holder) if !holder.state.is_over() => return Err(Error::Claimed(format!("{store}:{path}"))),
                    _ => place.write(record.id.clone(), true).await?,
                }
            }
            written => written?,
        };
        Ok(Some(place))
    }

    /// Returns how the job ended. Others take it for lost once its lease has run out, so it stops
    /// before that if it cannot renew it, and commits only after its record says that it does.
    async fn supervise(
        &self,
        record: &mut Record,
        mut transfer: AbortOnDropHandle<Result<Outcome, Failure>>,
        mut gate: Gate,
        progress: &OnceLock<Arc<Progress>>,
    ) -> State {
        let (safe, beat) = (self.settings.lease * 2 / 3, (self.settings.lease / 10).min(Duration::from_secs(1)));
        let mut deadline = Instant::now() + safe;
        loop {
            let (mut ended, mut asking) = (None, None);
            tokio::select! {
                outcome = &mut transfer => ended = Some(outcome),
                Some(ask) = gate.recv() => asking = Some(ask),
                () = tokio::time::sleep(beat) => {}
            }
            if let Some(progress) = progress.get() {
                (record.rows, record.bytes) = (progress.rows.load(Relaxed), progress.bytes.load(Relaxed));
                record.expected_rows = progress.expected_rows.get().copied();
                record.scan = progress.tally.scanned();
                record.isolation = progress.isolation.get().map(|isolation| isolation.name().to_owned());
            }
            let is_committing = record.state == State::Committing;
            match ended {
                Some(Ok(Ok(outcome))) => {
                    record.outcome = outcome;
                    return State::Done;
                }
                Some(Ok(Err(Failure { problem, is_outcome_unknown }))) => {
                    // A store that failed to answer may have done as it was asked.
                    let may_have_written =
                        is_committing && record.target.is_some() && problem["code"] == "store_failed";
                    record.problem = Some(problem);
                    return if is_outcome_unknown || may_have_written { State::Unknown } else { State::Failed };
                }
                Some(Err(_)) => return if is_committing { State::Unknown } else { State::Lost },
                None if is_committing => {
                    let _ = tokio::time::timeout(safe, self.save(record, true)).await;
                    continue;
                }
                None => {}
            }
            let (began, must_save) = (Instant::now(), asking.is_some());
            let renew = async {
                if self.place("cancelled", &record.id)?.head().await?.is_some() {
                    return Ok(false);
                }
                record.state = if must_save {
                    State::Committing
                } else if progress.get().is_some() {
                    State::Running
                } else {
                    State::Queued
                };
                self.save(record, true).await.map(|()| true)
            };
            let stopped = match timeout_at(deadline, renew).await {
                Ok(Ok(true)) if Instant::now() < deadline => {
                    deadline = began + safe;
                    asking.map(|ask| ask.send(()));
                    continue;
                }
                Ok(Ok(false)) => State::Cancelled,
                Ok(Err(_)) if !must_save && Instant::now() < deadline => continue,
                _ => State::Lost,
            };
            transfer.abort();
            let _ = transfer.await;
            return stopped;
        }
    }

    /// The job once it is over, wherever it runs.
    pub async fn wait(&self, mut record: Record) -> Result<Record, Error> {
        let mut pause = Duration::from_millis(5);
        while !record.state.is_over() {
            tokio::time::sleep(pause).await;
            (record, pause) = (self.get(&record.id).await?, (pause * 5 / 4).min(Duration::from_secs(1)));
        }
        Ok(record)
    }
}

impl Record {
    pub fn same_request(self, fingerprint: &str) -> Result<Self, Error> {
        if self.fingerprint == fingerprint { Ok(self) } else { Err(Error::KeyReused) }
    }
}
