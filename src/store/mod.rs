//! Object stores. A caller names one and a path in it, and never a URL.

mod confined;
mod dataset;
#[cfg(feature = "lake")]
pub mod delta;
mod folder_commit;
mod local;
pub mod manifest;
#[cfg(feature = "lake")]
mod open_file;
mod place;
mod upload;
mod writing;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreScheme, RetryConfig};
use tokio_util::task::TaskTracker;

use confined::{Confined, OutsideLink};
pub use dataset::Dataset;
pub use folder_commit::{EarlierExport, FolderCommit};
pub use place::Place;
pub use upload::Upload;
pub use writing::Version;
#[cfg(feature = "lake")]
pub use {dataset::Constants, open_file::OpenFile, place::is_marker};

/// The folder in which jobs keep their state. No caller's path can name it.
pub const RESERVED: &str = "_parqway_jobs";

/// The folder that makes the one above it a Delta table.
pub const DELTA_LOG: &str = "_delta_log";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("`{path}` is not a path in a store: {reason}")]
    Path { path: String, reason: &'static str },
    #[error("{0} is there already")]
    Exists(String),
    #[error("{folder} holds {file}, which is not part of an export to that folder")]
    Foreign { folder: String, file: String },
    #[error("no file matches {0}")]
    NotFound(String),
    /// The files are there, and cannot be read as they stand.
    #[error("{detail}")]
    Invalid { detail: String, hint: &'static str },
    #[error("{0}")]
    #[cfg(feature = "lake")]
    Unsupported(String),
    #[error("the store failed: {0}")]
    Failed(String),
}

/// The first error of this type among an error's causes.
fn cause<T: std::error::Error + 'static>(error: &object_store::Error) -> Option<&T> {
    std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source())
        .find_map(|error| error.downcast_ref())
}

/// Whether an error says only that there is no such file. In a local store, a folder on its path may be a file.
fn is_missing(error: &object_store::Error) -> bool {
    matches!(error, object_store::Error::NotFound { .. })
        || cause::<std::io::Error>(error).is_some_and(|error| error.kind() == std::io::ErrorKind::NotADirectory)
}

impl From<object_store::Error> for Error {
    /// The message is logged and shown, so it keeps no path: a local one tells of the server, a partition's
    /// folder holds a row's value, and a request's URL can hold a shared access signature.
    fn from(error: object_store::Error) -> Self {
        if let Some(OutsideLink(path)) = cause(&error) {
            return Self::Path { path: path.clone(), reason: "a symbolic link there leads out of the store" };
        }
        let text = match &error {
            object_store::Error::Generic { store: "LocalFileSystem", .. } => cause::<std::io::Error>(&error)
                .map_or("its folder cannot be used".to_owned(), |error| error.kind().to_string()),
            _ => error.to_string(),
        };
        let without_path = |word: &str| match word.split_once("://") {
            Some((scheme, rest)) => format!("{scheme}://{}", rest.split(['/', '?']).next().unwrap_or_default()),
            None if word.starts_with('/') || (word.contains('/') && (word.contains('=') || word.contains("%3D"))) => {
                "(a path)".to_owned()
            }
            None => word.to_owned(),
        };
        Self::Failed(text.split_whitespace().map(without_path).collect::<Vec<_>>().join(" "))
    }
}

fn sha256_hex(content: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, content))
}

pub enum Settings {
    Folder(PathBuf),
    /// With the library's own options for that kind of store.
    Url(String, BTreeMap<String, String>),
}

#[derive(Clone)]
pub struct Store {
    pub name: String,
    pub objects: Arc<dyn ObjectStore>,
    /// Of a local store.
    folder: Option<PathBuf>,
    /// The writes that are on their way. Each runs to its end, even if its caller no longer waits for it.
    writes: TaskTracker,
}

impl Store {
    pub fn remote(name: &str, objects: Arc<dyn ObjectStore>) -> Self {
        Self { name: name.to_owned(), objects, folder: None, writes: TaskTracker::new() }
    }

    /// `objects` has `folder` as its root.
    fn local(name: &str, objects: Arc<dyn ObjectStore>, folder: PathBuf) -> Self {
        Self { folder: Some(folder.clone()), ..Self::remote(name, Arc::new(Confined::new(objects, folder))) }
    }

    pub fn is_local(&self) -> bool {
        self.folder.is_some()
    }

    async fn run_write<T: Send + 'static>(
        &self,
        write: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        self.writes.spawn(write).await.map_err(|error| Error::Failed(error.to_string()))?
    }

    /// A folder is made if it is not there. A cloud is not contacted.
    pub fn open(name: &str, settings: &Settings) -> anyhow::Result<Self> {
        let (url, options) = match settings {
            Settings::Url(url, options) => (url, options),
            Settings::Folder(folder) => {
                std::fs::create_dir_all(folder)?;
                let objects = LocalFileSystem::new_with_prefix(folder)?.with_automatic_cleanup(true).with_fsync(true);
                return Ok(Self::local(name, Arc::new(objects), folder.canonicalize()?));
            }
        };
        let (scheme, prefix) = ObjectStoreScheme::parse(&url.parse()?)?;
        let retry =
            RetryConfig { max_retries: 5, retry_timeout: std::time::Duration::from_secs(60), ..Default::default() };
        macro_rules! build {
            ($builder:ty) => {{
                let mut builder = <$builder>::from_env().with_url(url).with_retry(retry);
                for (key, value) in options {
                    builder = builder.with_config(key.parse()?, value);
                }
                Arc::new(PrefixStore::new(builder.build()?, prefix))
            }};
        }
        let objects: Arc<dyn ObjectStore> = match scheme {
            ObjectStoreScheme::MicrosoftAzure => build!(MicrosoftAzureBuilder),
            ObjectStoreScheme::AmazonS3 => build!(AmazonS3Builder),
            ObjectStoreScheme::GoogleCloudStorage => build!(GoogleCloudStorageBuilder),
            _ => anyhow::bail!("`url` begins with az://, abfss://, s3:// or gs://. A local store has `folder`"),
        };
        Ok(Self::remote(name, objects))
    }
}
