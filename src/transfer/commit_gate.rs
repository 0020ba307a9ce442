//! How a transfer asks its job for leave to commit.

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};

use super::Error;
use crate::store::FolderCommit;

pub struct CommitRequest {
    /// What another replica needs to finish the commit, if one can.
    pub stored_commit: Option<Bytes>,
    /// Dropping it refuses the commit.
    pub permit: oneshot::Sender<()>,
}

#[derive(Clone)]
pub struct CommitGate(mpsc::Sender<CommitRequest>);

impl CommitGate {
    pub fn new() -> (Self, mpsc::Receiver<CommitRequest>) {
        let (sender, receiver) = mpsc::channel(1);
        (Self(sender), receiver)
    }

    pub async fn pass(&self, commit: Option<&FolderCommit>) -> Result<(), Error> {
        let (permit, permitted) = oneshot::channel();
        let stored_commit = commit.map(|commit| serde_json::json!(commit).to_string().into());
        self.0.send(CommitRequest { stored_commit, permit }).await.map_err(|_| Error::Stopped)?;
        permitted.await.map_err(|_| Error::Stopped)
    }
}
