//! The hand-over of batches from the thread that reads a database to whoever asked.

use tokio::sync::{mpsc, oneshot};

use super::{Error, Isolation};
use crate::table::{Batch, Column};

enum Event {
    Columns(Vec<Column>),
    Batch(Batch),
    /// The only sign of success: a reader that dies silently has failed.
    End,
}

/// A result being read. The reader keeps a few batches ahead, and stops when this is dropped.
pub struct Rows {
    pub columns: Vec<Column>,
    pub isolation: Isolation,
    pub pending_commit: PendingCommit,
    events: mpsc::Receiver<Result<Event, Error>>,
}

impl Rows {
    /// Runs `read` on a thread of its own, and waits for its columns.
    pub(super) async fn start(isolation: Isolation, read: impl FnOnce(Feed) + Send + 'static) -> Result<Self, Error> {
        Self::fed(isolation, |feed| drop(tokio::task::spawn_blocking(move || read(feed)))).await
    }

    /// `launch` starts a reader, and does not wait for it.
    pub(super) async fn fed(isolation: Isolation, launch: impl FnOnce(Feed)) -> Result<Self, Error> {
        let (sender, mut events) = mpsc::channel(2);
        launch(Feed(sender));
        match events.recv().await.ok_or_else(stopped)?? {
            Event::Columns(columns) => {
                Ok(Self { columns, isolation, pending_commit: PendingCommit::default(), events })
            }
            _ => Err(stopped()),
        }
    }

    pub async fn next(&mut self) -> Result<Option<Batch>, Error> {
        match self.events.recv().await.ok_or_else(stopped)?? {
            Event::Batch(batch) => Ok(Some(batch)),
            Event::End => Ok(None),
            Event::Columns(_) => Err(stopped()),
        }
    }
}

/// Where the reader sends the outcome of its commit.
type CommitReply = oneshot::Sender<Result<(), Error>>;

/// The transaction in which a query ran, if it ran in one. Dropping it rolls back whatever the query changed.
#[derive(Default)]
pub struct PendingCommit(Option<oneshot::Sender<CommitReply>>);

impl PendingCommit {
    /// Also returns the reader's end, which fails if no commit is wanted.
    pub(super) fn new() -> (Self, oneshot::Receiver<CommitReply>) {
        let (sender, receiver) = oneshot::channel();
        (Self(Some(sender)), receiver)
    }

    pub fn is_needed(&self) -> bool {
        self.0.is_some()
    }

    /// Commits once the rows have been stored. Whatever fails here, the job as a whole has then taken effect in part.
    pub async fn commit_after_output(self) -> Result<(), Error> {
        self.commit()
            .await
            .map_err(|error| Error::OutcomeUnknown(format!("the rows are stored, but as for the SQL, {error}")))
    }

    /// The result must have been read to its end.
    pub async fn commit(self) -> Result<(), Error> {
        let Some(request) = self.0 else { return Ok(()) };
        let (reply, outcome) = oneshot::channel();
        request.send(reply).map_err(|_| stopped())?;
        outcome.await.map_err(|_| Error::OutcomeUnknown("the connection's thread stopped".to_owned()))?
    }
}

fn stopped() -> Error {
    Error::Internal("the read stopped before its end".to_owned())
}

/// The reader's end. Sending fails once nobody is listening.
#[derive(Clone)]
pub(super) struct Feed(mpsc::Sender<Result<Event, Error>>);

impl Feed {
    async fn send(&self, event: Event) -> Result<(), Error> {
        self.0.send(Ok(event)).await.map_err(|_| stopped())
    }

    pub async fn columns(&self, columns: Vec<Column>) -> Result<(), Error> {
        self.send(Event::Columns(columns)).await
    }

    pub async fn batch(&self, batch: Batch) -> Result<(), Error> {
        self.send(Event::Batch(batch)).await
    }

    pub async fn end(&self, outcome: Result<(), Error>) {
        let _ = self.0.send(outcome.map(|()| Event::End)).await;
    }

    /// Resolves, with the error to stop on, when nobody is listening any more.
    pub async fn abandoned(&self) -> Error {
        self.0.closed().await;
        stopped()
    }

    pub fn is_abandoned(&self) -> bool {
        self.0.is_closed()
    }
}
