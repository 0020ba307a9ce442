//! A file on its way into a store. Nobody sees it until it is finished, and dropping it leaves nothing.

use std::collections::VecDeque;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use object_store::{MultipartUpload, ObjectStoreExt, PutMode, PutPayload, UpdateVersion};
use tokio_util::task::AbortOnDropHandle;

use super::{Error, Place, local};

/// S3 takes 10,000 parts of at least 5 MiB, so they grow as a file does.
const PART_BYTES: usize = 8 << 20;
const PARTS_PER_STEP: usize = 1000;

pub struct Upload {
    /// Where the bytes go.
    place: Place,
    /// The name that the file then gets, if that is another.
    final_place: Option<Place>,
    /// What may be there when the file appears.
    mode: PutMode,
    /// Once all the bytes are stored under another name: the store's tag for them.
    completed: Option<Option<String>>,
    gathered: Vec<Bytes>,
    gathered_bytes: usize,
    parts: usize,
    multipart: Option<Box<dyn MultipartUpload>>,
    sending: VecDeque<AbortOnDropHandle<object_store::Result<()>>>,
}

impl Place {
    /// Where the job with this tag writes this file before it is renamed. Only a local store needs that: there
    /// a killed writer leaves a file, and its name must tell whose it was.
    fn staged(&self, tag: &str) -> Result<Option<Self>, Error> {
        self.store.is_local().then(|| self.parent().join(&format!(".parqway-{tag}"))).transpose()
    }

    /// Deletes what the job with this tag has left of its [`Upload::staged`] of this file, and the empty folders
    /// above it that were made since the job began.
    pub async fn delete_staged(&self, tag: &str, began: DateTime<Utc>) -> Result<(), Error> {
        let Some(staged) = self.staged(tag)? else { return Ok(()) };
        staged.tidy_locally(began, |file| local::delete_file(file).and_then(|()| local::delete_unfinished(file))).await
    }
}

impl Upload {
    /// For a file that has its job's tag in its name.
    pub fn new(place: Place) -> Self {
        Self {
            place,
            final_place: None,
            mode: PutMode::Overwrite,
            completed: None,
            gathered: Vec::new(),
            gathered_bytes: 0,
            parts: 0,
            multipart: None,
            sending: VecDeque::new(),
        }
    }

    /// For a file whose name other jobs may use too.
    pub fn staged(place: Place, tag: &str) -> Result<Self, Error> {
        let Some(staged) = place.staged(tag)? else { return Ok(Self::new(place)) };
        let mut upload = Self::new(staged);
        upload.final_place = Some(place);
        Ok(upload)
    }

    /// Where the file will be.
    pub fn place(&self) -> &Place {
        self.final_place.as_ref().unwrap_or(&self.place)
    }

    pub async fn write(&mut self, chunks: Vec<Bytes>) -> Result<(), Error> {
        for chunk in chunks {
            self.gathered_bytes += chunk.len();
            self.gathered.push(chunk);
            if self.gathered_bytes >= PART_BYTES * (1 + self.parts / PARTS_PER_STEP) {
                self.send_part().await?;
            }
        }
        Ok(())
    }

    async fn await_parts(&mut self, leave: usize) -> Result<(), Error> {
        while self.sending.len() > leave
            && let Some(part) = self.sending.pop_front()
        {
            part.await.map_err(|error| Error::Failed(error.to_string()))??;
        }
        Ok(())
    }

    async fn send_part(&mut self) -> Result<(), Error> {
        self.await_parts(2).await?;
        let payload: PutPayload = self.gathered.drain(..).collect();
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            none => none.insert(self.place.store.objects.put_multipart(&self.place.path).await?),
        };
        self.sending.push_back(AbortOnDropHandle::new(tokio::spawn(multipart.put_part(payload))));
        (self.gathered_bytes, self.parts) = (0, self.parts + 1);
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), Error> {
        if self.multipart.is_some() && !self.gathered.is_empty() {
            self.send_part().await?;
        }
        self.await_parts(0).await
    }

    /// Does all that can be done before the file appears, and returns whether it will replace one.
    /// It will then replace no other, so a replica that wakes from a long pause cannot undo a later job.
    pub async fn prepare(&mut self, overwrite: bool) -> Result<bool, Error> {
        self.flush().await?;
        if self.final_place.is_some() {
            // Whoever finds the job silent deletes this file, and so keeps it from being renamed.
            self.completed = Some(self.complete(PutMode::Overwrite).await?);
        }
        self.mode = match self.place().head().await? {
            None => PutMode::Create,
            Some(there) if overwrite => PutMode::Update(UpdateVersion { e_tag: there.e_tag, version: there.version }),
            Some(_) => return Err(Error::Exists(self.place().to_string())),
        };
        Ok(self.mode != PutMode::Create)
    }

    /// Makes the file appear, and returns the store's tag for it.
    pub async fn finish(mut self) -> Result<Option<String>, Error> {
        self.flush().await?;
        let store = self.place.store.clone();
        let finish = async move {
            let Some(final_place) = self.final_place.take() else { return self.complete(self.mode.clone()).await };
            let e_tag = match self.completed.take() {
                Some(e_tag) => e_tag,
                None => self.complete(PutMode::Overwrite).await?,
            };
            self.place.rename(&final_place, self.mode != PutMode::Create).await.map(|()| e_tag)
        };
        store.run_write(finish).await
    }

    async fn complete(&mut self, mode: PutMode) -> Result<Option<String>, Error> {
        let Some(multipart) = &mut self.multipart else { return self.put_whole(mode).await };
        // Completing has no condition of its own.
        let is_allowed = match mode {
            PutMode::Overwrite => true,
            PutMode::Create => self.place.head().await?.is_none(),
            PutMode::Update(expected) => self.place.head().await?.is_some_and(|there| there.e_tag == expected.e_tag),
        };
        is_allowed.ok_or_else(|| Error::Exists(self.place.to_string()))?;
        let e_tag = multipart.complete().await?.e_tag;
        self.multipart = None;
        Ok(e_tag)
    }

    async fn put_whole(&mut self, mode: PutMode) -> Result<Option<String>, Error> {
        let content: PutPayload = self.gathered.drain(..).collect();
        match self.place.write_in_mode(content.clone(), mode).await {
            // A write whose answer was lost is sent again, and then meets its own file.
            Err(taken @ Error::Exists(_)) => match self.place.head().await? {
                Some(there) if there.size == content.content_length() as u64 => {
                    let is_ours = self.place.read().await?.is_some_and(|there| there == Bytes::from(content));
                    if is_ours { Ok(there.e_tag) } else { Err(taken) }
                }
                _ => Err(taken),
            },
            written => Ok(written?.e_tag),
        }
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut multipart) = self.multipart.take() {
            self.place.store.writes.spawn(async move { multipart.abort().await });
        }
    }
}
