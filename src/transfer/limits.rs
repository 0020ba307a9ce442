//! The `[limits]` of the configuration.

use std::num::NonZeroU32;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// How many run at once.
    pub transfers: NonZeroU32,
    pub transfers_per_caller: NonZeroU32,
    /// How many more may wait for their turn.
    pub queue_length: usize,
    #[serde(with = "humantime_serde")]
    pub queue_wait: Duration,
    /// What all running transfers may hold together.
    pub memory_bytes: ByteSize,
    /// What one lake's sorts, joins and aggregates may hold together, before they spill.
    pub lake_memory_bytes: ByteSize,
    pub upload_bytes: ByteSize,
    /// The decoded pages that one upload may need at once.
    pub page_bytes: ByteSize,
    /// All the files that wait on disk, together.
    pub spool_bytes: ByteSize,
    /// How long a client may take to send a request's headers.
    #[serde(with = "humantime_serde")]
    pub request_headers: Duration,
    /// How long a response's headers wait for the first row group, so that errors get a status.
    #[serde(with = "humantime_serde")]
    pub header_wait: Duration,
    /// How long a client may take or send no bytes before its transfer is ended.
    #[serde(with = "humantime_serde")]
    pub stall: Duration,
    /// How long a statement waits for another session's lock.
    #[serde(with = "humantime_serde")]
    pub lock_wait: Duration,
    #[serde(with = "humantime_serde")]
    pub transfer_time: Duration,
    /// How long running transfers get to finish after SIGTERM.
    #[serde(with = "humantime_serde")]
    pub drain: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        let (seconds, count) = (Duration::from_secs, |count| NonZeroU32::new(count).expect("it is not zero"));
        Self {
            transfers: count(64),
            transfers_per_caller: count(32),
            queue_length: 128,
            queue_wait: seconds(30),
            memory_bytes: ByteSize::mib(320),
            lake_memory_bytes: ByteSize::gib(1),
            upload_bytes: ByteSize::gib(50),
            page_bytes: ByteSize::gib(1),
            spool_bytes: ByteSize::gib(100),
            request_headers: seconds(30),
            header_wait: seconds(5),
            stall: seconds(60),
            lock_wait: seconds(60),
            transfer_time: seconds(12 * 3600),
            drain: seconds(25),
        }
    }
}
