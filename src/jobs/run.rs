//! Runs a job's transfer, keeps its lease, and records how it ended.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use tracing::Instrument;

use super::record::Counts;
use super::records::Versioned;
use super::{Error, Event, Failure, Jobs, Outcome, Record, State};
use crate::store::{self, Place};
use crate::transfer::{CommitGate, CommitRequest, Progress, Ticket};

/// For how many leases a replica goes on trying to record a job's end.
const LEASES_TO_RECORD_END: u32 = 10;

/// What a job's transfer is given.
pub struct Attempt {
    /// For the names of its files.
    pub tag: String,
    /// Where its file or folder goes. The job waits for the writes to this place before it cleans up.
    pub place: Result<Place, store::Error>,
    pub(super) gate: CommitGate,
    pub(super) progress: Arc<OnceLock<Arc<Progress>>>,
}

impl Attempt {
    /// Makes an admitted transfer report its progress to the job, and ask it before it commits.
    pub fn supervise(&self, mut ticket: Ticket) -> Arc<Ticket> {
        ticket.gate = Some(self.gate.clone());
        self.progress.get_or_init(|| ticket.progress.clone());
        Arc::new(ticket)
    }
}

/// The replica's side of one running job.
struct Runner<'a> {
    jobs: &'a Jobs,
    known: Versioned,
    progress: Arc<OnceLock<Arc<Progress>>>,
    /// When its lease runs out, unless it is renewed.
    lease_end: Instant,
    /// Once it has asked, the record may say `committing`, whatever answer came.
    commit_request: Option<Event>,
    may_commit: bool,
}

impl Jobs {
    pub(super) async fn run<F>(&self, known: Versioned, run: impl FnOnce(Attempt) -> F, end: oneshot::Sender<Record>)
    where
        F: Future<Output = Result<Outcome, Failure>> + Send + 'static,
    {
        let (gate, requests) = CommitGate::new();
        let writes = TaskTracker::new();
        let place = self.result_place(&known.record).map(|place| place.tracked_by(writes.clone()));
        let attempt = Attempt { tag: known.record.tag(), place, gate, progress: Arc::default() };
        let mut runner = Runner {
            jobs: self,
            known,
            progress: attempt.progress.clone(),
            lease_end: Instant::now() + self.settings.lease,
            commit_request: None,
            may_commit: false,
        };
        let transfer = AbortOnDropHandle::new(tokio::spawn(run(attempt).in_current_span()));
        let ending = runner.supervise(transfer, requests).await;

        // A write that is still on its way would land after the clean-up. If one takes too long, the sweep finds its file.
        writes.close();
        let _ = timeout(self.settings.lease / 3, writes.wait()).await;
        if runner.commit_request.is_none() && !matches!(ending, Event::Succeeded(..)) {
            // So a client that sees the end finds nothing left. A failure here is made up for as the job is settled.
            let _ = timeout(self.settings.lease / 3, self.delete_output(&runner.known.record)).await;
        }
        runner.record_end(&ending, end).await;
    }
}

impl Runner<'_> {
    fn beat(&self) -> Duration {
        (self.jobs.settings.lease / 10).min(Duration::from_secs(1))
    }

    fn counts(&self) -> Option<Counts> {
        self.progress.get().map(|progress| Counts {
            rows: progress.rows.load(Relaxed),
            bytes: progress.bytes.load(Relaxed),
            expected_rows: progress.expected_rows.get().copied(),
            isolation: progress.isolation.get().map(|isolation| isolation.name().to_owned()),
            scan: progress.tally.scanned(),
        })
    }

    /// One request that stalls leaves time for others before the lease runs out.
    async fn apply(&mut self, event: &Event) -> Result<(), Error> {
        let (began, lease) = (Instant::now(), self.jobs.settings.lease);
        timeout(lease / 3, self.jobs.apply(&mut self.known, event)).await.unwrap_or(Err(Error::Contended))?;
        self.lease_end = began + lease;
        Ok(())
    }

    /// Returns the event that ends the job.
    async fn supervise(
        &mut self,
        mut transfer: AbortOnDropHandle<Result<Outcome, Failure>>,
        mut requests: mpsc::Receiver<CommitRequest>,
    ) -> Event {
        loop {
            let goes_on = tokio::select! {
                biased;
                outcome = &mut transfer => return self.ending(outcome.ok()),
                Some(request) = requests.recv() => self.begin_commit(request).await,
                () = sleep(self.beat()) => self.renew().await,
            };
            if !goes_on {
                transfer.abort();
                let _ = transfer.await;
                return self.ending(None);
            }
        }
    }

    /// `None` stands for a transfer that was stopped, or that panicked.
    fn ending(&self, outcome: Option<Result<Outcome, Failure>>) -> Event {
        match outcome {
            Some(Ok(outcome)) => Event::Succeeded(Box::new(outcome), self.counts()),
            Some(Err(Failure { problem, is_outcome_unknown: true })) if self.may_commit => {
                Event::Doubted(Some(problem))
            }
            Some(Err(Failure { problem, .. })) => Event::Failed(Some(problem), self.counts()),
            None if self.may_commit => Event::Doubted(None),
            None => Event::Stopped,
        }
    }

    /// Returns whether the transfer is to go on.
    async fn renew(&mut self) -> bool {
        let renewed = self.apply(&Event::Renewed(self.counts())).await;
        let Record { state, is_cancel_requested, .. } = self.known.record;
        let is_wanted = !state.is_over() && !is_cancel_requested && !matches!(renewed, Err(Error::Unknown));
        self.may_commit || (is_wanted && Instant::now() < self.lease_end)
    }

    /// Lets the transfer commit once the record says `committing`, and returns whether it did.
    async fn begin_commit(&mut self, CommitRequest { stored_commit, permit }: CommitRequest) -> bool {
        let event = Event::CommitRequested { is_stored: stored_commit.is_some() };
        let mut unwritten = stored_commit;
        loop {
            let ask = async {
                if let Some(commit) = &unwritten {
                    self.jobs.place("commits", &self.known.record.id)?.write(commit.clone()).await?;
                    unwritten = None;
                }
                self.commit_request = Some(event.clone());
                self.apply(&event).await
            };
            match ask.await {
                Ok(()) if self.known.record.state == State::Committing => break,
                Ok(()) | Err(Error::Unknown) => return false,
                Err(_) if Instant::now() >= self.lease_end => return false,
                Err(_) => sleep(self.beat()).await,
            }
        }
        self.may_commit = true;
        let _ = permit.send(());
        true
    }

    /// Whoever waits here learns the end after the first try, since the store's failure does not change it.
    async fn record_end(mut self, ending: &Event, end: oneshot::Sender<Record>) {
        let give_up = Instant::now() + LEASES_TO_RECORD_END * self.jobs.settings.lease;
        let mut recorded = self.apply(ending).await;
        let mut last = self.known.record.clone();
        // The record in the store may also hold a request to commit whose answer was lost.
        for event in self.commit_request.iter().chain([ending]).filter(|_| recorded.is_err()) {
            last = last.after(event, self.jobs.now()).unwrap_or(last);
        }
        let _ = end.send(last);
        while !matches!(recorded, Ok(()) | Err(Error::Unknown)) && Instant::now() < give_up {
            sleep(self.beat()).await;
            recorded = self.apply(ending).await;
        }
        match recorded {
            Ok(()) => self.jobs.try_settle(&mut self.known).await,
            Err(error) => tracing::error!(%error, "cannot record the end of a job"),
        }
    }
}
