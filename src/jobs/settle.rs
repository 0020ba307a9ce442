//! What follows a job's end: finishing its commit, deleting what it left, and freeing its claims.
//! Any replica may do each of these at any time, and several may do so at once.

use super::records::Versioned;
use super::{Error, Event, Jobs, Outcome, Record, State};
use crate::store::manifest::{MANIFEST, is_part_of};
use crate::store::{self, FolderCommit};

/// An error of the store that a job writes to, which must not pass for one of the jobs' own store.
fn of_target(error: store::Error) -> Error {
    Error::Refused(Box::new(error.into()))
}

/// No job can have written through a link that leads out of its store, so there is nothing to delete behind one.
fn ignore_unreachable(deleted: Result<(), store::Error>) -> Result<(), Error> {
    match deleted {
        Err(store::Error::Path { .. }) => Ok(()),
        deleted => deleted.map_err(of_target),
    }
}

impl Jobs {
    /// For a job that is over.
    pub(super) async fn settle(&self, known: &mut Versioned) -> Result<(), Error> {
        if known.record.needs_recovery() {
            self.recover(known).await?;
        }
        self.clean_up(&known.record).await
    }

    /// As [`settle`](Self::settle), where a failure is left for the sweep to mend.
    pub(super) async fn try_settle(&self, known: &mut Versioned) {
        if let Err(error) = self.settle(known).await {
            tracing::warn!(id = known.record.id, %error, "cannot clean up a job");
        }
    }

    /// Finishes a folder's commit that its own replica did not.
    async fn recover(&self, known: &mut Versioned) -> Result<(), Error> {
        let Some(stored) = self.place("commits", &known.record.id)?.read().await? else {
            // Another replica has finished it.
            *known = self.load(&known.record.id).await?.ok_or(Error::Unknown)?;
            return if known.record.needs_recovery() { Err(Error::Contended) } else { Ok(()) };
        };
        let commit: FolderCommit = serde_json::from_slice(&stored)
            .map_err(|error| store::Error::Failed(format!("a job's commit: {error}")))?;
        let folder = self.result_place(&known.record)?;
        let ending = match commit.apply(&folder).await {
            Ok(_) if commit.has_open_transaction => Event::PartlyRecovered,
            Ok(manifest) => {
                let mut counts = known.record.counts.clone();
                (counts.rows, counts.bytes) = (manifest.rows, manifest.bytes);
                let outcome = Outcome { file: Some(manifest), cursor: commit.manifest.cursor, ..Outcome::default() };
                Event::Succeeded(Box::new(outcome), Some(counts))
            }
            Err(error @ store::Error::Failed(_)) => return Err(of_target(error)),
            Err(_) => Event::Failed(None, None),
        };
        ignore_unreachable(folder.join(MANIFEST)?.delete_unfinished().await)?;
        self.apply(known, &ending).await
    }

    async fn clean_up(&self, record: &Record) -> Result<(), Error> {
        let is_unknown_file =
            record.state == State::Unknown && record.target.as_ref().is_some_and(|target| !target.is_folder);
        if (record.state.changed_nothing() && !record.is_withdrawn) || is_unknown_file {
            self.delete_output(record).await?;
        }
        self.release(record).await
    }

    /// Deletes a job's stored commit, and the claims that it no longer needs.
    async fn release(&self, record: &Record) -> Result<(), Error> {
        if !record.is_withdrawn && record.target.as_ref().is_some_and(|target| target.is_folder) {
            self.place("commits", &record.id)?.delete().await?;
        }
        let claims = [self.path_claim(record)?, self.key_claim(record)?.filter(|_| !self.holds_key(record))];
        for claim in claims.into_iter().flatten() {
            claim.delete().await?;
            claim.delete_unfinished().await?;
        }
        Ok(())
    }

    /// Deletes what a job has written and not committed, after which it can no longer commit.
    /// In a named store that is only what has the job's own tag in its name.
    pub(super) async fn delete_output(&self, record: &Record) -> Result<(), Error> {
        let tag = record.tag();
        match (&record.target, self.result_place(record)) {
            (None, _) => self.delete_result(record).await,
            // The store is no longer configured.
            (Some(_), Err(_)) => Ok(()),
            (Some(target), Ok(folder)) if target.is_folder => {
                ignore_unreachable(folder.delete_named(record.created, move |name| is_part_of(&tag, name)).await)
            }
            (Some(_), Ok(file)) => ignore_unreachable(file.delete_staged(&tag, record.created).await),
        }
    }

    /// Deletes the file that is kept with the job.
    pub(super) async fn delete_result(&self, record: &Record) -> Result<(), Error> {
        let place = self.place("results", &record.id)?;
        place.delete().await?;
        Ok(place.delete_staged(&record.tag(), chrono::DateTime::UNIX_EPOCH).await?)
    }

    /// Deletes a job that is over and no longer kept. What it committed to a named store stays.
    pub(super) async fn remove(&self, known: &Versioned) -> Result<(), Error> {
        match self.clean_up(&known.record).await {
            // A store that has refused for all this time must not keep the path claimed for ever.
            Err(error @ Error::Refused(_)) if self.is_expired(&known.record) => {
                tracing::warn!(id = known.record.id, %error, "cannot delete an expired job's files");
                self.release(&known.record).await?;
            }
            cleaned => cleaned?,
        }
        self.delete_result(&known.record).await?;
        // A record of version 1 can have a marker under `cancelled`.
        for kind in ["cancelled", "records"] {
            let place = self.place(kind, &known.record.id)?;
            place.delete_unfinished().await?;
            place.delete().await?;
        }
        Ok(())
    }
}
