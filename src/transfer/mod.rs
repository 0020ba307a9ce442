//! Transfers: the tasks that move rows between an engine and a format, and their deadlines.

mod admission;
mod commit_gate;
mod convert;
mod cursor;
#[cfg(feature = "lake")]
mod delta_export;
#[cfg(feature = "lake")]
mod delta_schema;
#[cfg(feature = "lake")]
mod delta_statistics;
mod download;
mod embed;
mod encoder;
mod export;
mod file_sink;
mod files;
mod folder;
mod import;
mod import_options;
mod import_plan;
mod increment;
mod increment_range;
mod inspect;
mod limits;
mod metrics;
mod nested_plan;
mod parallel;
mod partition;
mod redact;
mod rejects;
mod report;
mod scan;
mod splits;
mod spool;
mod store_export;
mod store_import;
mod ticket;
mod unnest;

use std::time::Duration;

use bytesize::ByteSize;

use crate::{auth, engine, format, store, table};
pub use admission::Transfers;
pub use commit_gate::{CommitGate, CommitRequest};
pub use convert::{Convert, ConvertOptions};
pub use download::Download;
pub use embed::Embed;
pub use export::Export;
pub use files::Input;
pub use import::Import;
pub use import_options::{Absent, FitOptions, ImportOptions, Intake, Nan, Nesting};
pub use increment::Increment;
pub use inspect::{Inspect, InspectOptions, Inspection};
pub use limits::Limits;
pub use parallel::Parallel;
pub use report::Report;
pub use splits::{SplitOptions, Splits};
pub use store_export::{DeltaMode, Destination, FolderOptions};
pub use store_import::{Origin, OriginOptions};
pub use ticket::{Progress, Ticket, Work, context};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Request(#[from] table::Error),
    #[error(transparent)]
    Value(#[from] table::ValueError),
    #[error(transparent)]
    Auth(#[from] auth::Error),
    #[error("more than {0} rows do not fit. The first: {1}")]
    TooManyRejects(u64, Box<Error>),
    #[error(transparent)]
    Engine(#[from] engine::Error),
    #[error(transparent)]
    Format(#[from] format::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error("{0}: {1}")]
    InFile(String, Box<Error>),
    #[error("the client stopped taking or sending bytes")]
    Stalled,
    #[error("this caller has {0} transfers running or waiting, which is its limit")]
    CallerBusy(u32),
    #[error("the service is running all the transfers that it can")]
    Busy,
    #[error("the transfer ran past its limit of {}", humantime::format_duration(*.0))]
    TimedOut(Duration),
    #[error("the body did not arrive whole: {0}")]
    Upload(String),
    #[error("the body is larger than {0}")]
    TooLarge(ByteSize),
    #[error("the file has no rows, so replacing would only empty the table")]
    EmptyReplace,
    #[error("the export has no rows, so overwriting would only delete what {0} holds")]
    EmptyOverwrite(String),
    #[error("cannot keep the file on disk: {0}")]
    Spool(#[from] std::io::Error),
    #[error("the transfer stopped before its end")]
    Stopped,
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        engine::Error::from(error).into()
    }
}

impl Error {
    /// For an error during a commit. A store that failed to answer may have done as it was asked.
    pub fn during_commit(self) -> Self {
        match self {
            Self::Store(store::Error::Failed(_)) | Self::Stopped => {
                engine::Error::OutcomeUnknown(self.to_string()).into()
            }
            refusal => refusal,
        }
    }

    fn in_file(self, name: &Option<String>) -> Self {
        match name {
            Some(name) => Self::InFile(name.clone(), Box::new(self)),
            None => self,
        }
    }
}

/// Runs CPU work off the async threads.
async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Error::Stopped)
}
