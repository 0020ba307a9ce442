//! Writing and deleting at a [`Place`], with or without a condition.

use std::path::PathBuf;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures_util::{StreamExt, TryStreamExt, future};
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutMode, PutPayload, PutResult, UpdateVersion};
use serde::{Deserialize, Serialize};

use super::confined::Confined;
use super::{Error, Place, local, sha256_hex};

/// Tells one content of a small file from every other that the file has had.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Version {
    e_tag: Option<String>,
    version: Option<String>,
}

impl Place {
    /// A local file's tag can repeat, since it is made of a coarse time and a reused inode. A hash stands in for it.
    fn version_of(&self, content: &[u8], e_tag: Option<String>, version: Option<String>) -> Version {
        match self.store.is_local() {
            true => Version { e_tag: Some(sha256_hex(content)), version: None },
            false => Version { e_tag, version },
        }
    }

    pub async fn read_versioned(&self) -> Result<Option<(Bytes, Version)>, Error> {
        let Some((content, meta)) = self.read_with_meta().await? else { return Ok(None) };
        let version = self.version_of(&content, meta.e_tag, meta.version);
        Ok(Some((content, version)))
    }

    /// Writes a small file at once, over any that is there.
    pub async fn write(&self, content: impl Into<PutPayload>) -> Result<(), Error> {
        self.write_in_mode(content.into(), PutMode::Overwrite).await.map(drop)
    }

    pub(super) async fn write_in_mode(&self, content: PutPayload, mode: PutMode) -> Result<PutResult, Error> {
        let this = self.clone();
        self.store.run_write(async move { this.put(content, mode).await }).await
    }

    async fn put(&self, content: PutPayload, mode: PutMode) -> Result<PutResult, Error> {
        use object_store::Error::{AlreadyExists, NotFound, Precondition};
        let is_update = matches!(mode, PutMode::Update(_));
        match self.store.objects.put_opts(&self.path, content, mode.into()).await {
            Err(AlreadyExists { .. } | Precondition { .. }) => Err(Error::Exists(self.to_string())),
            Err(NotFound { .. }) if is_update => Err(Error::Exists(self.to_string())),
            written => Ok(written?),
        }
    }

    /// Writes a small file only if it still has the expected version, or is still absent. Returns the new version.
    ///
    /// `None` means that the file has changed, perhaps by this very write: a request whose answer
    /// is lost is sent again, and then fails its own condition.
    pub async fn write_if(&self, content: Bytes, expected: Option<Version>) -> Result<Option<Version>, Error> {
        let this = self.clone();
        let write = async move {
            let (mode, _lock) = match (expected, this.local_path().await?) {
                (None, _) => (PutMode::Create, None),
                (Some(Version { e_tag, version }), None) => (PutMode::Update(UpdateVersion { e_tag, version }), None),
                (Some(Version { e_tag, .. }), Some(path)) => {
                    let is_expected = move |content: &[u8]| Some(sha256_hex(content)) == e_tag;
                    let Some(lock) = blocking(move || local::lock_if(&path, is_expected)).await? else {
                        return Ok(None);
                    };
                    (PutMode::Overwrite, Some(lock))
                }
            };
            match this.put(content.clone().into(), mode).await {
                Err(Error::Exists(_)) => Ok(None),
                written => written.map(|written| Some(this.version_of(&content, written.e_tag, written.version))),
            }
        };
        self.store.run_write(write).await
    }

    /// Gives a local file another name.
    pub(super) async fn rename(&self, to: &Self, overwrite: bool) -> Result<(), Error> {
        let objects = &self.store.objects;
        let renamed = match overwrite {
            true => objects.rename(&self.path, &to.path).await,
            false => objects.rename_if_not_exists(&self.path, &to.path).await,
        };
        match renamed {
            Err(object_store::Error::AlreadyExists { .. }) => Err(Error::Exists(to.to_string())),
            renamed => Ok(renamed?),
        }
    }

    pub async fn delete(&self) -> Result<(), Error> {
        self.delete_all(vec![self.path.clone()]).await
    }

    /// Deletes these files of its store. Any that is gone already counts as deleted.
    pub async fn delete_all(&self, paths: Vec<Path>) -> Result<(), Error> {
        let deleted = self.store.objects.delete_stream(futures_util::stream::iter(paths).map(Ok).boxed());
        let outcomes = deleted.filter(|outcome| future::ready(!outcome.as_ref().is_err_and(super::is_missing)));
        Ok(outcomes.try_for_each(|_| future::ok(())).await?)
    }

    /// Deletes what a killed writer of this file has left in a local store.
    pub async fn delete_unfinished(&self) -> Result<(), Error> {
        self.tidy_locally(DateTime::UNIX_EPOCH, local::delete_unfinished).await
    }

    /// Deletes the files of this folder and its partitions that `is_unwanted` picks by name, unfinished ones too.
    /// Of the folders that are then empty, it deletes those that were made since `began`.
    pub async fn delete_named(
        &self,
        began: DateTime<Utc>,
        is_unwanted: impl Fn(&str) -> bool + Send + 'static,
    ) -> Result<(), Error> {
        if self.store.is_local() {
            return self
                .tidy_locally(began, move |folder| local::delete_files(folder, began.into(), &is_unwanted))
                .await;
        }
        let paths = self.list().await?.into_iter().map(|file| file.location);
        self.delete_all(paths.filter(|path| path.filename().is_some_and(&is_unwanted)).collect()).await
    }

    /// Runs `tidy` on its path in a local store, and deletes the empty folders above it that were made since `began`.
    pub(super) async fn tidy_locally(
        &self,
        began: DateTime<Utc>,
        tidy: impl FnOnce(&std::path::Path) -> std::io::Result<()> + Send + 'static,
    ) -> Result<(), Error> {
        let Some((path, root)) = self.local_path().await?.zip(self.store.folder.clone()) else { return Ok(()) };
        blocking(move || tidy(&path).map(|()| local::delete_empty_parents(&path, &root, began.into()))).await
    }

    /// Whether it is a folder of a local store, which unlike a cloud's can be empty.
    pub async fn is_local_folder(&self) -> Result<bool, Error> {
        let Some(path) = self.local_path().await? else { return Ok(false) };
        blocking(move || Ok(path.is_dir())).await
    }

    /// Its path in the file system, if its store is local.
    async fn local_path(&self) -> Result<Option<PathBuf>, Error> {
        let Some(folder) = &self.store.folder else { return Ok(None) };
        Confined::new(self.store.objects.clone(), folder.clone()).check(vec![self.path.clone()]).await?;
        Ok(Some(folder.join(self.path.as_ref())))
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> std::io::Result<T> + Send + 'static) -> Result<T, Error> {
    let outcome = tokio::task::spawn_blocking(work).await.map_err(|error| Error::Failed(error.to_string()))?;
    outcome.map_err(|error| Error::Failed(error.to_string()))
}
