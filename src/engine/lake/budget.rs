//! The memory, threads and disk that a lake's queries share.

use std::fmt;
use std::sync::Arc;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use tokio::sync::Semaphore;

use crate::engine::LakeSettings;

/// How many queries that hold rows back run at once. Each has an equal share, so none can starve another.
const SHARES: usize = 4;
/// A thread with less than this would spill all the time.
const THREAD_BYTES: usize = 64 << 20;
/// One sort would otherwise take all the memory to merge its runs, and leave none for another.
const MERGED_AT_ONCE: usize = 12;

pub struct Budget {
    pub shares: Semaphore,
    /// Of one share.
    pub memory_bytes: usize,
    spill_bytes: u64,
}

impl Budget {
    pub fn new(settings: &LakeSettings) -> Result<Self, String> {
        if settings.memory_bytes < 128 << 20 {
            return Err("`lake_memory_bytes` is at least 128 MiB".to_owned());
        }
        Ok(Self {
            shares: Semaphore::new(SHARES),
            memory_bytes: settings.memory_bytes / SHARES,
            spill_bytes: settings.spill_bytes / SHARES as u64,
        })
    }

    pub fn threads(&self) -> usize {
        (self.memory_bytes / THREAD_BYTES).clamp(1, rayon::current_num_threads())
    }

    /// For one query. It knows no store, so the query reaches nothing but the tables that it is given.
    pub fn runtime(&self) -> Result<Arc<RuntimeEnv>> {
        RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(Pool {
                fair: FairSpillPool::new(self.memory_bytes / 2),
                bytes: self.memory_bytes,
            }))
            .with_max_temp_directory_size(self.spill_bytes)
            .with_max_spill_merge_fan_in(MERGED_AT_ONCE)
            .with_object_store_registry(Arc::new(NoStores))
            .build_arc()
    }
}

/// Half is shared out fairly. The rest is for those who could only fail without it: what can spill
/// needs room for one batch, and a merge for a few, however much the others hold.
#[derive(Debug)]
struct Pool {
    fair: FairSpillPool,
    bytes: usize,
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fair.fmt(f)
    }
}

impl MemoryPool for Pool {
    fn try_grow(&self, reservation: &MemoryReservation, more: usize) -> Result<()> {
        self.fair.try_grow(reservation, more).or_else(|refusal| {
            let is_needed = reservation.size() == 0 || !reservation.consumer().can_spill();
            let fits = reservation.size() + more <= self.bytes / 4 && self.reserved() + more <= self.bytes;
            (is_needed && fits).then(|| self.grow(reservation, more)).ok_or(refusal)
        })
    }

    fn name(&self) -> &str {
        self.fair.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.fair.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.fair.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, more: usize) {
        self.fair.grow(reservation, more);
    }

    fn shrink(&self, reservation: &MemoryReservation, less: usize) {
        self.fair.shrink(reservation, less);
    }

    fn reserved(&self) -> usize {
        self.fair.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.bytes)
    }
}

/// DataFusion's own registry would offer the local disk.
#[derive(Debug)]
struct NoStores;

impl datafusion::execution::object_store::ObjectStoreRegistry for NoStores {
    fn register_store(
        &self,
        _: &reqwest::Url,
        _: Arc<dyn object_store::ObjectStore>,
    ) -> Option<Arc<dyn object_store::ObjectStore>> {
        None
    }

    fn get_store(&self, _: &reqwest::Url) -> Result<Arc<dyn object_store::ObjectStore>> {
        Err(DataFusionError::Plan("SQL reaches only the lake's tables".to_owned()))
    }
}
