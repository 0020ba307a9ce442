//! A path in a store: a file, a folder or a wildcard.

use std::fmt;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectMeta, ObjectStoreExt};
use tokio_util::task::TaskTracker;
use wildmatch::WildMatch;

use super::{DELTA_LOG, Error, RESERVED, Store, is_missing, local};
use crate::table::hive::MAX_NAME_BYTES;

/// A job's claim on a path has a folder for each of its parts, and a cloud limits a name's length.
const MAX_PARTS: usize = 50;
/// The longest name that the clouds take.
const MAX_PATH_BYTES: usize = 1024;

#[derive(Clone)]
pub struct Place {
    pub store: Store,
    pub path: Path,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.store.name, self.path)
    }
}

/// As Spark has it: `_SUCCESS`, `.crc` files and `_temporary`, but not a partition such as `_year=2024`.
pub fn is_marker(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('=')) || name.ends_with("$folder$")
}

impl Store {
    /// A caller's path.
    pub fn place(&self, path: &str) -> Result<Place, Error> {
        let refuse = |reason| Error::Path { path: path.to_owned(), reason };
        if path.starts_with('/') || path.contains(['\\', ':']) || path.trim_matches('/').is_empty() {
            return Err(refuse("it must be relative, with no backslash or colon"));
        }
        if path.split('/').count() > MAX_PARTS || path.split('/').any(|part| part.len() > MAX_NAME_BYTES) {
            return Err(refuse("it has more than 50 parts, or one of more than 255 bytes"));
        }
        if path.len() > MAX_PATH_BYTES {
            return Err(refuse("it is longer than 1,024 bytes"));
        }
        if self.is_local() && path.split('/').any(|part| local::final_name(part) != part) {
            return Err(refuse("a local store keeps names that end in # and a number for unfinished files"));
        }
        if path.to_ascii_lowercase().contains(RESERVED) {
            return Err(refuse("that folder is the service's own"));
        }
        let path =
            Path::parse(path).map_err(|_| refuse("it has an empty, `.` or `..` part, or a control character"))?;
        Ok(Place { store: self.clone(), path })
    }
}

impl Place {
    /// `more` is a relative path that is already fit for a store.
    pub fn join(&self, more: &str) -> Result<Self, Error> {
        let path = format!("{}/{more}", self.path);
        let parsed = Path::parse(&path).map_err(|_| Error::Path { path, reason: "a part of it is not allowed" })?;
        Ok(Self { store: self.store.clone(), path: parsed })
    }

    /// The folder that it is in.
    pub fn parent(&self) -> Self {
        Self { store: self.store.clone(), path: self.path.parent().unwrap_or_default() }
    }

    /// The same place, whose writes this tracker can wait for.
    pub fn tracked_by(mut self, writes: TaskTracker) -> Self {
        self.store.writes = writes;
        self
    }

    /// A store that holds only what is under it.
    pub fn as_store(&self) -> Store {
        let objects = Arc::new(PrefixStore::new(self.store.objects.clone(), self.path.clone()));
        match &self.store.folder {
            Some(folder) => Store::local(&self.store.name, objects, folder.join(self.path.as_ref())),
            None => Store::remote(&self.store.name, objects),
        }
    }

    pub async fn head(&self) -> Result<Option<ObjectMeta>, Error> {
        match self.store.objects.head(&self.path).await {
            Err(error) if is_missing(&error) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    pub async fn read(&self) -> Result<Option<bytes::Bytes>, Error> {
        Ok(self.read_with_meta().await?.map(|(content, _)| content))
    }

    pub(super) async fn read_with_meta(&self) -> Result<Option<(bytes::Bytes, ObjectMeta)>, Error> {
        let read = async {
            let found = self.store.objects.get(&self.path).await?;
            let meta = found.meta.clone();
            found.bytes().await.map(|content| (content, meta))
        };
        match read.await {
            Err(error) if is_missing(&error) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// Everything under it, at any depth.
    pub async fn list(&self) -> Result<Vec<ObjectMeta>, Error> {
        match self.store.objects.list(Some(&self.path)).try_collect().await {
            Err(error) if self.store.is_local() && is_missing(&error) => Ok(Vec::new()),
            listed => Ok(listed?),
        }
    }

    /// Whether anything lies under it.
    pub async fn is_folder(&self) -> Result<bool, Error> {
        match self.store.objects.list(Some(&self.path)).try_next().await {
            Err(error) if self.store.is_local() && is_missing(&error) => Ok(false),
            first => Ok(first?.is_some()),
        }
    }

    pub async fn is_delta_table(&self) -> Result<bool, Error> {
        self.join(DELTA_LOG)?.is_folder().await
    }

    /// The folder above its first wildcard.
    pub fn fixed(&self) -> Self {
        Self {
            store: self.store.clone(),
            path: self.path.parts().take_while(|part| !part.as_ref().contains(['*', '?'])).collect(),
        }
    }

    /// Tells whether a path is among the data files that it names.
    pub fn matcher(&self) -> impl Fn(&Path) -> bool {
        let fixed = self.fixed().path;
        let patterns: Vec<_> =
            self.path.parts().skip(fixed.parts_count()).map(|part| WildMatch::new(part.as_ref())).collect();
        move |path| {
            let Some(parts) = path.prefix_match(&fixed).map(Vec::from_iter) else { return false };
            parts.len() >= patterns.len()
                && parts.iter().zip(&patterns).all(|(part, pattern)| pattern.matches(part.as_ref()))
                && !parts.iter().any(|part| is_marker(part.as_ref()))
        }
    }

    /// The data files that it names, in order. A wildcard stands for one level, and a folder for all under it.
    pub async fn files(&self) -> Result<Vec<ObjectMeta>, Error> {
        let fixed = self.fixed();
        // With a hierarchical namespace, a folder is itself an empty object.
        if fixed.path == self.path
            && let Some(file) = self.head().await?.filter(|file| file.size > 0)
        {
            return Ok(vec![file]);
        }
        let (mut all, names) = (fixed.list().await?, self.matcher());
        let folders: std::collections::HashSet<_> = all.iter().filter_map(|file| file.location.parent()).collect();
        all.retain(|file| names(&file.location) && !folders.contains(&file.location));
        // Its folder also holds files that it has removed, or has not committed.
        let mut tables = folders.iter().filter(|folder| folder.filename() == Some(DELTA_LOG)).filter_map(Path::parent);
        if let Some(table) = tables.find(|table| all.iter().any(|file| file.location.prefix_matches(table))) {
            let detail = format!("{table} is a Delta table, whose files are not its rows");
            return Err(Error::Invalid { detail, hint: "Read it as a table of a lake, whose `path` is that folder." });
        }
        all.sort_by(|left, right| left.location.cmp(&right.location));
        if all.is_empty() { Err(Error::NotFound(self.to_string())) } else { Ok(all) }
    }

    /// Some of a file, if it is still the one that was listed or written.
    pub async fn range(&self, range: std::ops::Range<u64>, e_tag: Option<String>) -> Result<bytes::Bytes, Error> {
        Ok(self.get(Some(range), e_tag).await?.bytes().await?)
    }

    pub(super) async fn get(
        &self,
        range: Option<std::ops::Range<u64>>,
        e_tag: Option<String>,
    ) -> Result<object_store::GetResult, Error> {
        let options = object_store::GetOptions::new().with_range(range).with_if_match(e_tag);
        match self.store.objects.get_opts(&self.path, options).await {
            Err(object_store::Error::NotFound { .. } | object_store::Error::Precondition { .. }) => {
                Err(Error::NotFound(format!("{self} as it was")))
            }
            found => Ok(found?),
        }
    }

    /// A range of any size, a piece at a time.
    pub fn stream(
        self,
        range: std::ops::Range<u64>,
        e_tag: Option<String>,
    ) -> impl futures_util::Stream<Item = Result<bytes::Bytes, Error>> + Send {
        const PIECE: u64 = 2 << 20;
        let pieces = range.clone().step_by(PIECE as usize).map(move |start| {
            let (this, e_tag) = (self.clone(), e_tag.clone());
            async move { this.range(start..range.end.min(start + PIECE), e_tag).await }
        });
        futures_util::stream::iter(pieces).buffered(2)
    }
}
