//! Opens a lake's files, and remembers what the latest were found to hold.

use std::hash::Hash;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, LazyLock, Mutex};

use hashlink::LruCache;
use object_store::ObjectMeta;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use twox_hash::XxHash3_64;

use super::error::stopped;
use crate::engine::Error;
use crate::format::{self, Blob, Format, Opening, Outline, ReadOptions};
use crate::store::{self, OpenFile, Store};

const KEPT_BYTES: usize = 64 << 20;
/// Most footers are shorter.
const TAIL_BYTES: u64 = 64 << 10;

/// Readers wait for the store on the threads that they compute on, so those are not the service's own.
pub static READERS: LazyLock<rayon::ThreadPool> = LazyLock::new(|| {
    let threads = rayon::current_num_threads().max(4);
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().expect("threads can be started")
});

pub struct Outlines {
    store: Store,
    page_limit: usize,
    /// With the sum of their sizes.
    kept: Mutex<(LruCache<u64, Arc<Outline>>, usize)>,
}

/// One file, as a table reads it.
#[derive(Clone)]
pub struct Access {
    store: Store,
    pub meta: ObjectMeta,
    pub how: Opening,
    /// The one that waits for stores.
    runtime: Handle,
}

impl Access {
    /// Blocks.
    pub fn open(&self, ranges: Vec<std::ops::Range<u64>>, tally: Arc<AtomicU64>) -> Result<Blob, Error> {
        let file = OpenFile::new(&self.store, &self.meta, &self.runtime, tally)?;
        file.expect(ranges)?;
        Ok(Blob::new(Arc::new(file), 0, self.meta.size))
    }

    pub fn explain(&self, error: impl Into<format::Error>) -> Error {
        match error.into() {
            format::Error::Cancelled => Error::Cancelled,
            format::Error::Io(error) => error
                .downcast()
                .unwrap_or_else(|error| store::Error::Failed(format!("{}: {error}", self.meta.location)))
                .into(),
            error => Error::File(self.meta.location.to_string(), Box::new(error)),
        }
    }
}

impl Outlines {
    pub fn new(store: Store, page_limit: usize) -> Self {
        Self { store, page_limit, kept: Mutex::new((LruCache::new_unbounded(), 0)) }
    }

    /// It changes whenever the file does.
    pub fn identity(file: &ObjectMeta) -> impl Hash + std::fmt::Debug {
        (&file.location, file.size, file.last_modified, &file.e_tag)
    }

    pub fn access(&self, meta: &ObjectMeta, options: &ReadOptions, runtime: &Handle) -> Access {
        let options = options.for_file(meta.location.as_ref());
        let how = Opening { options, page_limit: self.page_limit, is_nested: true, cancel: CancellationToken::new() };
        Access { store: self.store.clone(), meta: meta.clone(), how, runtime: runtime.clone() }
    }

    pub async fn get(&self, mut access: Access) -> Result<Arc<Outline>, Error> {
        let key = XxHash3_64::oneshot(format!("{:?}", (Self::identity(&access.meta), &access.how.options)).as_bytes());
        if let Some(outline) = self.kept.lock().unwrap().0.get(&key) {
            return Ok(outline.clone());
        }
        access.how.cancel = CancellationToken::new();
        let _cancel_on_drop = access.how.cancel.clone().drop_guard();
        let read = move || {
            let (size, is_parquet) = (access.meta.size, access.how.options.input_format == Some(Format::Parquet));
            let ranges = if is_parquet {
                vec![0..16, size.saturating_sub(TAIL_BYTES)..size]
            } else {
                std::iter::once(0..size).collect()
            };
            let blob = access.open(ranges, Arc::default())?;
            READERS.install(|| Outline::new(blob, &access.how)).map_err(|error| access.explain(error))
        };
        let outline = Arc::new(tokio::task::spawn_blocking(read).await.map_err(stopped)??);

        let (kept, bytes) = &mut *self.kept.lock().unwrap();
        *bytes += outline.size();
        *bytes -= kept.insert(key, outline.clone()).map_or(0, |twin| twin.size());
        while *bytes > KEPT_BYTES
            && let Some((_, oldest)) = kept.remove_lru()
        {
            *bytes -= oldest.size();
        }
        Ok(outline)
    }
}
