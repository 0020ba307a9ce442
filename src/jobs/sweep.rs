//! The periodic clean-up, for what no request comes to look at.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::claims::{KEYS, PATHS};
use super::{Error, Event, Jobs, State};
use crate::engine::Database;
use crate::store::Place;

type Databases = BTreeMap<String, Database>;

/// After this many leases, the last write of a job that is over is taken to have landed.
const LEASES_UNTIL_QUIET: u32 = 4;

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

    pub(super) async fn sweep(&self, databases: &Databases) -> Result<(), Error> {
        let home = self.home()?;
        // A job's record is written before its claims, so these are listed first.
        let mut claims = home.join(PATHS)?.list().await?;
        claims.extend(home.join(KEYS)?.list().await?);
        let records = home.join("records")?.list().await?;
        let ids: Vec<String> = records.iter().map(|file| file.location.as_ref().split('/').skip(2).collect()).collect();
        for id in &ids {
            if let Err(error) = self.tidy(id, databases).await {
                tracing::warn!(id, %error, "cannot clean up a job");
            }
        }
        let ids: std::collections::HashSet<_> = ids.iter().map(String::as_str).collect();
        for claim in claims.into_iter().map(|file| file.location) {
            // A listing of a local folder can miss a record that is being replaced.
            if !ids.contains(claim.filename().unwrap_or_default()) && self.claimant(&claim).await?.is_none() {
                Place { path: claim, ..home.clone() }.delete().await?;
            }
        }
        Ok(())
    }

    async fn tidy(&self, id: &str, databases: &Databases) -> Result<(), Error> {
        let Some(mut known) = self.observe(id).await?.filter(|known| known.record.state.is_over()) else {
            return Ok(());
        };
        let left_stage = known.record.staged_in.as_ref().filter(|_| known.record.state != State::Done);
        if let Some(database) = left_stage.and_then(|name| databases.get(name)) {
            match database.engine.drop_stages().await {
                Ok(true) => self.apply(&mut known, &Event::StagesDropped).await?,
                Ok(false) => {}
                Err(error) => tracing::warn!(id, %error, "cannot drop staging tables"),
            }
        }
        let record = &known.record;
        let is_quiet = self.age(record) > LEASES_UNTIL_QUIET * self.settings.lease;
        if self.is_expired(record) || (record.is_forgotten && is_quiet && !record.needs_recovery()) {
            self.remove(&known).await?;
        } else if !record.is_swept && (record.state != State::Done || record.target.is_some()) {
            self.settle(&mut known).await?;
            if is_quiet {
                self.apply(&mut known, &Event::Swept).await?;
            }
        }
        Ok(())
    }
}
