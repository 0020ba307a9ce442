//! Keeps a local store inside its folder, whatever symbolic links lie there.

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path as FilePath, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, RenameOptions, Result,
};

use super::RESERVED;

/// The name of the store in every error that this one makes.
const LOCAL: &str = "local";

/// The cause of a refusal, with the path that was refused.
#[derive(Debug, thiserror::Error)]
#[error("a symbolic link leads out of the store")]
pub struct OutsideLink(pub String);

#[derive(Debug, Clone)]
pub struct Confined {
    inner: Arc<dyn ObjectStore>,
    /// The folder that `inner` has as its root.
    folder: PathBuf,
}

impl fmt::Display for Confined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(LOCAL)
    }
}

fn failure(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::Generic { store: LOCAL, source: cause.into() }
}

/// Where a path leads once its links are followed, whether or not its last parts exist.
/// `None` for a link that leads nowhere, since its target could be made later.
fn resolve(path: &FilePath) -> io::Result<Option<PathBuf>> {
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Err(error), Some((parent, name)))
            if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
        {
            if path.is_symlink() {
                Ok(None)
            } else {
                Ok(resolve(parent)?.map(|parent| parent.join(name)))
            }
        }
        (resolved, _) => resolved.map(Some),
    }
}

/// Creates a file. A delete nearby removes folders that are empty, and so can remove one that was just made for it.
async fn create<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    let is_race = |error: &io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists);
    for _ in 0..10 {
        match attempt().await {
            Err(error @ Error::Generic { .. }) if super::cause(&error).is_some_and(is_race) => {}
            outcome => return outcome,
        }
    }
    attempt().await
}

impl Confined {
    pub fn new(inner: Arc<dyn ObjectStore>, folder: PathBuf) -> Self {
        Self { inner, folder }
    }

    /// Refuses a path that leads out of the folder, or by a link into the jobs' own state.
    pub async fn check(&self, locations: Vec<Path>) -> Result<()> {
        let folder = self.folder.clone();
        let check = move || {
            let root = resolve(&folder).map_err(failure)?;
            for location in locations {
                let target = resolve(&folder.join(location.as_ref())).map_err(failure)?;
                let inner =
                    target.as_ref().zip(root.as_ref()).and_then(|(target, root)| target.strip_prefix(root).ok());
                let enters_reserved = |inner: &FilePath| {
                    inner.iter().any(|part| part == RESERVED) && !location.as_ref().contains(RESERVED)
                };
                if inner.is_none_or(enters_reserved) {
                    return Err(failure(OutsideLink(location.to_string())));
                }
            }
            Ok(())
        };
        tokio::task::spawn_blocking(check).await?
    }
}

#[async_trait]
impl ObjectStore for Confined {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.check(vec![location.clone()]).await?;
        create(|| self.inner.put_opts(location, payload.clone(), options.clone())).await
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.check(vec![location.clone()]).await?;
        create(|| self.inner.put_multipart_opts(location, options.clone())).await
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.check(vec![location.clone()]).await?;
        self.inner.get_opts(location, options).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let this = self.clone();
        let checked = locations.and_then(move |location| {
            let this = this.clone();
            async move { this.check(vec![location.clone()]).await.map(|()| location) }
        });
        self.inner.delete_stream(checked.boxed())
    }

    /// Fails at the first file that lies outside, since leaving it out would pass part of a folder off as all of it.
    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (this, prefix) = (self.clone(), prefix.cloned().unwrap_or_default());
        let listing = async move {
            this.check(vec![prefix.clone()]).await?;
            let batches = this.inner.list(Some(&prefix)).try_ready_chunks(1024).map_err(|error| error.1);
            let checked = batches.and_then(move |files| {
                let (this, prefix) = (this.clone(), prefix.clone());
                // A file's own path can hold a partition's value.
                let name_folder = move |error| match super::cause::<OutsideLink>(&error) {
                    Some(_) => failure(OutsideLink(prefix.to_string())),
                    None => error,
                };
                async move {
                    this.check(files.iter().map(|file| file.location.clone()).collect()).await.map_err(name_folder)?;
                    Ok(stream::iter(files).map(Ok))
                }
            });
            Ok::<_, Error>(checked.try_flatten())
        };
        stream::once(listing).try_flatten().boxed()
    }

    /// This gives only the names in one folder. Whoever follows one of them is checked then.
    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.check(prefix.into_iter().cloned().collect()).await?;
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.check(vec![from.clone(), to.clone()]).await?;
        self.inner.copy_opts(from, to, options).await
    }

    async fn rename_opts(&self, from: &Path, to: &Path, options: RenameOptions) -> Result<()> {
        self.check(vec![from.clone(), to.clone()]).await?;
        self.inner.rename_opts(from, to, options).await
    }
}
