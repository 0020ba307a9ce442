//! What a query reads of a lake's files.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The files of a lake's tables that a query read, and their stored bytes. The rest it skipped.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct Scanned {
    pub files_scanned: u64,
    pub files_skipped: u64,
    pub bytes_scanned: u64,
    pub bytes_skipped: u64,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub(super) is_used: AtomicBool,
    pub(super) all_files: AtomicU64,
    pub(super) all_bytes: AtomicU64,
    pub(super) files: AtomicU64,
    pub(super) bytes: Arc<AtomicU64>,
    pub(super) absent_key: OnceLock<String>,
}

impl Tally {
    /// A column or a struct's field that was read as NULL because a file or a record left it out.
    pub fn absent_key(&self) -> Option<&str> {
        self.absent_key.get().map(String::as_str)
    }

    /// `None` unless the database is a lake.
    pub fn scanned(&self) -> Option<Scanned> {
        let (files_scanned, bytes_scanned) = (self.files.load(Relaxed), self.bytes.load(Relaxed));
        self.is_used.load(Relaxed).then(|| Scanned {
            files_scanned,
            files_skipped: self.all_files.load(Relaxed).saturating_sub(files_scanned),
            bytes_scanned,
            bytes_skipped: self.all_bytes.load(Relaxed).saturating_sub(bytes_scanned),
        })
    }
}
