//! Object stores. A caller names one and a path in it, and never a URL.

mod dataset;
#[cfg(feature = "lake")]
pub mod delta;
pub mod manifest;
#[cfg(feature = "lake")]
mod open_file;
mod place;
mod upload;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreScheme, RetryConfig};

pub use dataset::Dataset;
pub use place::Place;
pub use upload::Upload;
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

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        // A request's URL can hold a shared access signature.
        let text = error.to_string();
        let words = text
            .split(' ')
            .map(|word| word.split_once('?').filter(|_| word.contains("://")).map_or(word, |(url, _)| url));
        Self::Failed(words.collect::<Vec<_>>().join(" "))
    }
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
    pub is_local: bool,
}

impl Store {
    /// A folder is made if it is not there. A cloud is not contacted.
    pub fn open(name: &str, settings: &Settings) -> anyhow::Result<Self> {
        let (url, options) = match settings {
            Settings::Url(url, options) => (url, options),
            Settings::Folder(folder) => {
                std::fs::create_dir_all(folder)?;
                let objects = LocalFileSystem::new_with_prefix(folder)?.with_automatic_cleanup(true).with_fsync(true);
                return Ok(Self { name: name.to_owned(), objects: Arc::new(objects), is_local: true });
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
        Ok(Self { name: name.to_owned(), objects, is_local: false })
    }
}
