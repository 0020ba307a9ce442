//! Clean-up, which any replica may do at any time.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Error, Jobs, State};
use crate::engine::Database;

type Databases = BTreeMap<String, Database>;

impl Jobs {
    /// Never returns.
    pub async fn sweep_for_ever(self: Arc<Self>, databases: &Databases) {
        let pause = (self.settings.keep / 4).min(10 * self.settings.lease);
        // The jobs that this replica lost in a crash count as lost after one lease.
        for pause in std::iter::once(pause.min(self.settings.lease)).chain(std::iter::repeat(pause)) {
            tokio::time::sleep(pause).await;
            if (self.settings.store.is_some() || self.folder.exists())
                && let Err(error) = self.sweep(databases).await
            {
                tracing::warn!(%error, "cannot clean up jobs");
            }
        }
    }

    async fn sweep(&self, databases: &Databases) -> Result<(), Error> {
        for file in self.home()?.join("records")?.list().await? {
            let id: String = file.location.as_ref().split('/').skip(2).collect();
            if let Err(error) = self.tidy(&id, databases).await {
                tracing::warn!(id, %error, "cannot clean up a job");
            }
        }
        Ok(())
    }

    async fn tidy(&self, id: &str, databases: &Databases) -> Result<(), Error> {
        let Some(mut record) = self.load(id).await? else { return Ok(()) };
        let left_stage = record.staged_in.as_ref().filter(|_| record.state.is_over() && record.state != State::Done);
        if let Some(database) = left_stage.and_then(|name| databases.get(name)) {
            match database.engine.drop_stages().await {
                Ok(true) => {
                    record.staged_in = None;
                    self.save(&mut record, true).await?;
                }
                Ok(false) => {}
                Err(error) => tracing::warn!(id, %error, "cannot drop staging tables"),
            }
        }
        if self.is_expired(&record) {
            self.remove(&record).await?;
        } else if record.state == State::Lost && record.target.is_some() {
            self.clean_up(&record).await?;
            record.target = None;
            self.save(&mut record, true).await?;
        }
        Ok(())
    }
}
