//! A job's states, and every way in which its record can change. Nothing here does I/O.
//!
//! A record is only ever replaced on the condition that it is still the one that was read. So of two
//! events that exclude each other, such as a cancel and the start of a commit, exactly one takes effect.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::record::{Counts, Outcome, Record};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = JobState)]
pub enum State {
    /// It is claiming its key and its path. No answer shows a job in this state.
    Starting,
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
        !matches!(self, Self::Starting | Self::Queued | Self::Running | Self::Committing)
    }

    pub fn changed_nothing(self) -> bool {
        matches!(self, Self::Failed | Self::Cancelled | Self::Lost)
    }
}

#[derive(Debug, Clone)]
pub enum Event {
    /// No other job holds its key or its path.
    Accepted,
    /// Another job that was starting too has taken precedence.
    Displaced,
    /// Its replica is alive. The counts are there once its transfer has been admitted.
    Renewed(Option<Counts>),
    CancelRequested,
    /// Its replica asks to commit. A stored commit is one that any replica can finish.
    CommitRequested {
        is_stored: bool,
    },
    /// Its lease has run out, if its last sign of life is older than this.
    Lapsed(Duration),
    /// Its replica has given up without being allowed to commit.
    Stopped,
    Succeeded(Box<Outcome>, Option<Counts>),
    /// It is certain that it changed nothing.
    Failed(Option<Value>, Option<Counts>),
    /// Its commit failed in a way that may have let it take effect.
    Doubted(Option<Value>),
    /// Another replica has committed its folder, but cannot tell whether its query's transaction was committed.
    PartlyRecovered,
    Forgotten,
    StagesDropped,
    /// Its files have been cleaned up, long enough after its end for no write to be still on its way.
    Swept,
}

impl Record {
    /// The record after an event, or `None` if the event does not apply or changes nothing.
    /// An event may be applied again after an answer was lost, so none has an effect of its own the second time.
    pub fn after(&self, event: &Event, now: DateTime<Utc>) -> Option<Self> {
        use State::*;
        let mut next = self.clone();
        let stopped = if self.is_cancel_requested { Cancelled } else { Lost };
        next.state = match (self.state, event) {
            (Starting, Event::Accepted) => Queued,
            (Queued, Event::Renewed(Some(_))) => Running,
            (Queued | Running | Committing, Event::Renewed(_)) => self.state,
            (Queued | Running, Event::CancelRequested) if !self.is_cancel_requested => self.state,
            (Queued | Running, Event::CommitRequested { .. }) if !self.is_cancel_requested => Committing,

            (_, Event::Lapsed(lease)) if self.age(now) <= *lease => return None,
            (Starting, Event::Displaced | Event::Lapsed(_) | Event::Stopped) => Lost,
            (Queued | Running, Event::Lapsed(_) | Event::Stopped) => stopped,
            (Committing, Event::Lapsed(_)) | (Committing | Unknown, Event::Doubted(_)) => Unknown,
            // The request to commit took effect, and its replica never learned so.
            (Committing | Unknown, Event::Stopped) if !self.has_stored_commit => Lost,
            (Committing, Event::Stopped) => Unknown,

            // A dry run commits nothing, and so ends without asking.
            (Queued | Running | Committing | Unknown, Event::Succeeded(..)) => Done,
            (Queued | Running | Committing, Event::Failed(..)) => Failed,
            // Once its path is free, a refusal may come from a later job having replaced what this one did commit.
            (Unknown, Event::Failed(..)) if self.target.is_none() || self.has_stored_commit => Failed,
            (Unknown, Event::PartlyRecovered) if self.has_stored_commit => Unknown,

            (state, Event::Forgotten) if state.is_over() && !self.is_forgotten => state,
            (state, Event::StagesDropped | Event::Swept) if state.is_over() => state,
            _ => return None,
        };
        next.note(event, now);
        next.is_withdrawn |= self.state == Starting && next.state.is_over();
        next.is_forgotten |= next.is_withdrawn;
        next.revision += 1;
        Some(next)
    }

    /// Records what an event brings beside the state.
    fn note(&mut self, event: &Event, now: DateTime<Utc>) {
        match event.clone() {
            // These come from other replicas, so they are no sign of life.
            Event::Displaced | Event::Lapsed(_) => return,
            Event::CancelRequested => return self.is_cancel_requested = true,
            Event::PartlyRecovered => return self.has_stored_commit = false,
            Event::Forgotten => return self.is_forgotten = true,
            Event::StagesDropped => return self.staged_in = None,
            Event::Swept => return self.is_swept = true,

            Event::Accepted | Event::Stopped => {}
            Event::Renewed(counts) => self.set_counts(counts),
            Event::CommitRequested { is_stored } => self.has_stored_commit = is_stored,
            Event::Succeeded(outcome, counts) => {
                self.outcome = *outcome;
                self.problem = None;
                self.set_counts(counts);
            }
            Event::Failed(problem, counts) => {
                self.problem = problem;
                self.set_counts(counts);
            }
            Event::Doubted(problem) => self.problem = problem,
        }
        self.updated = now;
        self.is_swept = false;
    }

    fn set_counts(&mut self, counts: Option<Counts>) {
        if let Some(counts) = counts {
            self.counts = counts;
        }
    }

    /// Whether its replica fell silent during a commit that another replica can finish.
    pub fn needs_recovery(&self) -> bool {
        self.state == State::Unknown && self.has_stored_commit
    }
}
