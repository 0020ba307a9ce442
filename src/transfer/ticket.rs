//! One admitted transfer: what it holds, how far it is, and its line in the audit log.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use tokio::sync::OwnedSemaphorePermit;

use super::{CommitGate, Error, Transfers};
use crate::auth::Caller;
use crate::engine::{Context, Isolation, Tally};
use crate::store::FolderCommit;

#[derive(Clone)]
pub struct Work {
    pub kind: &'static str,
    pub database: String,
    /// A table, a named query, or a hash of callers' SQL, which may hold values.
    pub object: String,
    /// What it needs from the start.
    pub memory: usize,
}

#[derive(Default)]
pub struct Progress {
    pub rows: AtomicU64,
    pub bytes: AtomicU64,
    pub isolation: OnceLock<Isolation>,
    /// About how many rows there will be.
    pub expected_rows: OnceLock<u64>,
    pub tally: Arc<Tally>,
}

impl Progress {
    /// Its rows and its bytes.
    pub fn counts(&self) -> (u64, u64) {
        (self.rows.load(Relaxed), self.bytes.load(Relaxed))
    }

    /// For a transfer that goes through its rows again.
    pub fn restart(&self, bytes: u64) {
        self.rows.store(0, Relaxed);
        self.bytes.store(bytes, Relaxed);
    }
}

pub fn context(caller: &Caller) -> Context {
    Context { caller: caller.subject.clone(), claims: caller.session_claims.clone(), tally: Arc::default() }
}

/// Dropping it ends the transfer's claims and writes its audit line.
pub struct Ticket {
    pub transfers: Arc<Transfers>,
    pub context: Context,
    pub progress: Arc<Progress>,
    /// Whoever must agree before the transfer makes its work last.
    pub gate: Option<CommitGate>,
    work: Work,
    pub(super) started: Instant,
    span: tracing::Span,
    is_committing: AtomicBool,
    outcome: OnceLock<&'static str>,
    memory: Mutex<Vec<OwnedSemaphorePermit>>,
    _places: [OwnedSemaphorePermit; 2],
}

impl Ticket {
    pub(super) fn new(
        transfers: Arc<Transfers>,
        caller: &Caller,
        work: Work,
        places: [OwnedSemaphorePermit; 2],
        memory: OwnedSemaphorePermit,
    ) -> Self {
        let context = context(caller);
        Self {
            transfers,
            progress: Arc::new(Progress { tally: context.tally.clone(), ..Progress::default() }),
            context,
            gate: None,
            work,
            started: Instant::now(),
            span: tracing::Span::current(),
            is_committing: AtomicBool::new(false),
            outcome: OnceLock::new(),
            memory: Mutex::new(vec![memory]),
            _places: places,
        }
    }

    /// Runs the transfer within its deadline, and notes how it ended.
    pub async fn run<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        self.begin(work).await.inspect(|_| self.settle(true))
    }

    /// Runs a first part of the transfer, whose success is not yet the whole's.
    pub(super) async fn begin<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let limit = self.transfers.limits.transfer_time;
        let mut work = std::pin::pin!(work);
        let outcome = match tokio::time::timeout(limit.saturating_sub(self.started.elapsed()), &mut work).await {
            Err(_) if self.is_committing.load(Relaxed) => work.await,
            outcome => outcome.unwrap_or(Err(Error::TimedOut(limit))),
        };
        let outcome = if self.is_committing.load(Relaxed) { outcome.map_err(Error::during_commit) } else { outcome };
        outcome.inspect_err(|_| self.settle(false))
    }

    /// Comes just before the work is made to last. From here on the deadline no longer applies.
    pub(super) async fn begin_commit(&self, commit: Option<&FolderCommit>) -> Result<(), Error> {
        self.is_committing.store(true, Relaxed);
        match &self.gate {
            Some(gate) => gate.pass(commit).await,
            None => Ok(()),
        }
    }

    /// Only the first outcome is recorded.
    pub(super) fn settle(&self, succeeded: bool) {
        self.outcome.get_or_init(|| if succeeded { "ok" } else { "failed" });
    }

    /// Trades the memory that it holds for this much. Holding none while it waits, it cannot deadlock.
    pub(super) async fn hold_memory(&self, bytes: usize) {
        self.memory.lock().unwrap().clear();
        let permit = self.transfers.reserve(bytes).await;
        self.memory.lock().unwrap().push(permit);
    }

    pub(super) fn try_more_memory(&self, bytes: usize) -> bool {
        self.transfers.reserve_spare(bytes).map(|permit| self.memory.lock().unwrap().push(permit)).is_some()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let (Work { kind, database, object, .. }, metrics) = (&self.work, &self.transfers.metrics);
        let ((rows, bytes), seconds) = (self.progress.counts(), self.started.elapsed().as_secs_f64());
        let (outcome, isolation) = (
            *self.outcome.get().unwrap_or(&"cancelled"),
            self.progress.isolation.get().map(|isolation| isolation.name()),
        );
        let (caller, scan) = (self.context.caller.as_str(), self.progress.tally.scanned());
        let figures = scan.map(|scan| [scan.files_scanned, scan.files_skipped, scan.bytes_scanned, scan.bytes_skipped]);
        let [files_scanned, files_skipped, bytes_scanned, bytes_skipped] =
            figures.map_or([None; 4], |figures| figures.map(Some));
        self.span.in_scope(|| {
            tracing::info!(target: "parqway::audit", caller, kind, database, object, rows, bytes, seconds, outcome, isolation,
                files_scanned, files_skipped, bytes_scanned, bytes_skipped, "transfer")
        });

        scan.inspect(|scan| metrics.see_scan(scan));
        let mut labels = vec![("kind", kind.to_string())];
        metrics.rows.get_or_create(&labels).inc_by(rows);
        metrics.bytes.get_or_create(&labels).inc_by(bytes);
        metrics.seconds.get_or_create(&labels).observe(seconds);
        labels.push(("outcome", outcome.to_owned()));
        metrics.ended.get_or_create(&labels).inc();
    }
}
