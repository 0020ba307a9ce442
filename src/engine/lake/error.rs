//! Errors on their way into DataFusion and out of it.

use std::sync::Mutex;

use datafusion::error::DataFusionError;

use crate::engine::Error;

pub fn stopped(_: tokio::task::JoinError) -> Error {
    Error::Internal("a lake's task stopped before its end".to_owned())
}

/// One of our errors on its way through DataFusion, which may share it between threads.
#[derive(Debug, thiserror::Error)]
#[error("a scan failed")]
struct Lifted(Mutex<Option<Error>>);

pub fn lift(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(Lifted(Mutex::new(Some(error)))))
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        match error.find_root() {
            DataFusionError::External(inner) if let Some(Lifted(own)) = inner.downcast_ref() => {
                own.lock().unwrap().take().unwrap_or(Self::Cancelled)
            }
            DataFusionError::ResourcesExhausted(detail) => Self::TooLarge(detail.clone()),
            DataFusionError::IoError(error) => Self::TooLarge(error.to_string()),
            // Some quote a whole syntax tree.
            root => Self::Refused(root.strip_backtrace().chars().take(1000).collect()),
        }
    }
}
