//! Reading records from the jobs' store, and applying events to them.

use bytes::Bytes;

use super::record::VERSION;
use super::{Error, Event, Jobs, Record};
use crate::store::{self, Version};

/// How often an event is tried against a record that others keep changing.
const TRIES: usize = 10;

/// A record, and the version that it had in the store.
#[derive(Clone)]
pub struct Versioned {
    pub record: Record,
    version: Version,
}

fn encode(record: &Record) -> Bytes {
    serde_json::json!(record).to_string().into()
}

impl Jobs {
    /// The record as it was last written.
    pub(super) async fn load(&self, id: &str) -> Result<Option<Versioned>, Error> {
        if id.len() != 56 || !id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')) {
            return Ok(None);
        }
        let Some((bytes, version)) = self.place("records", id)?.read_versioned().await? else { return Ok(None) };
        let record: Record =
            serde_json::from_slice(&bytes).map_err(|error| store::Error::Failed(format!("a job's record: {error}")))?;
        if record.version > VERSION {
            return Err(store::Error::Failed("a job's record is from a later parqway".to_owned()).into());
        }
        Ok(Some(Versioned { record, version }))
    }

    pub(super) async fn create(&self, record: Record) -> Result<Versioned, Error> {
        match self.place("records", &record.id)?.write_if(encode(&record), None).await? {
            Some(version) => Ok(Versioned { record, version }),
            // Its id is random, so the write has met its own first try.
            None => self.load(&record.id).await?.ok_or(Error::Contended),
        }
    }

    /// Applies an event, if it applies to the record as it now stands. Either way, `known` is then that record.
    pub(super) async fn apply(&self, known: &mut Versioned, event: &Event) -> Result<(), Error> {
        let place = self.place("records", &known.record.id)?;
        for _ in 0..TRIES {
            let Some(record) = known.record.after(event, self.now()) else { return Ok(()) };
            if let Some(version) = place.write_if(encode(&record), Some(known.version.clone())).await? {
                *known = Versioned { record, version };
                return Ok(());
            }
            *known = self.load(&known.record.id).await?.ok_or(Error::Unknown)?;
        }
        Err(Error::Contended)
    }

    /// The record, once what follows from its replica's silence has been made true in the store.
    /// So a job that is reported as lost can no longer commit.
    pub(super) async fn observe(&self, id: &str) -> Result<Option<Versioned>, Error> {
        let Some(mut known) = self.load(id).await? else { return Ok(None) };
        let was_over = known.record.state.is_over();
        match self.apply(&mut known, &Event::Lapsed(self.settings.lease)).await {
            Err(Error::Unknown) => return Ok(None),
            applied => applied?,
        }
        if known.record.state.is_over() && (!was_over || known.record.needs_recovery()) {
            self.try_settle(&mut known).await;
        }
        Ok(Some(known))
    }
}
