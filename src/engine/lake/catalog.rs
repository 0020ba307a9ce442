//! Which tables a lake has. It is listed anew for each request, and only what files held is remembered.

use std::collections::{BTreeMap, HashMap};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use object_store::path::Path;
use twox_hash::XxHash3_64;

use super::delta;
use super::error::stopped;
use super::outlines::Outlines;
use super::table::{Definition, LakeTable};
use crate::engine::{Error, LakeSettings};
use crate::store::{self, DELTA_LOG, Place, Store};
use crate::table::{TableName, declared, name};

const EXTENSIONS: [&str; 6] = ["parquet", "csv", "tsv", "jsonl", "ndjson", "json"];

/// A table as it last was, with a hash of its files and when their listing began. Whoever holds the lock is bringing it up to date.
type Last = Arc<tokio::sync::Mutex<Option<(u64, Instant, Arc<LakeTable>)>>>;

pub struct Catalog {
    store: Store,
    named: BTreeMap<String, (Option<Place>, Definition)>,
    outlines: Arc<Outlines>,
    last: Mutex<HashMap<String, Last>>,
}

impl Catalog {
    pub fn new(LakeSettings { store, tables, page_bytes, .. }: LakeSettings) -> Result<Self, String> {
        let mut named = BTreeMap::new();
        for (name, table) in tables {
            let define = || {
                table.read.check()?;
                let declared =
                    table.columns.as_deref().map(declared::columns).transpose().map_err(anyhow::Error::msg)?;
                let place = table.path.map(|path| store.place(&path)).transpose()?;
                anyhow::Ok((place, Definition { declared, read: table.read, round: table.round }))
            };
            named.insert(name.clone(), define().map_err(|error| format!("table `{name}`: {error}"))?);
        }
        Ok(Self { outlines: Arc::new(Outlines::new(store.clone(), page_bytes)), store, named, last: Mutex::default() })
    }

    /// A file is named without its extension, unless something else would then have its name.
    pub async fn names(&self) -> Result<BTreeMap<String, Place>, Error> {
        let top = self.store.objects.list_with_delimiter(None).await.map_err(store::Error::from)?;
        if top.common_prefixes.contains(&DELTA_LOG.into()) {
            let detail = "the lake's own folder is a Delta table".to_owned();
            return Err(store::Error::Invalid { detail, hint: "Make the folder above it the lake." }.into());
        }
        let is_data = |path: &Path| {
            path.extension().is_some_and(|own| EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(own)))
        };
        let whole = |path: &Path| path.as_ref().to_owned();
        let stem = |path: &Path| path.as_ref().rsplit_once('.').map_or(path.as_ref(), |(stem, _)| stem).to_owned();
        let files = top.objects.into_iter().map(|file| file.location).filter(is_data).map(|path| (stem(&path), path));
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for (name, path) in top.common_prefixes.into_iter().map(|path| (whole(&path), path)).chain(files) {
            if !store::is_marker(path.as_ref()) {
                found.entry(name).or_default().push(path);
            }
        }
        let mut names = BTreeMap::new();
        for (name, paths) in found {
            for path in &paths {
                let place = Place { store: self.store.clone(), path: path.clone() };
                names.insert(if paths.len() == 1 { name.clone() } else { whole(path) }, place);
            }
        }
        for (name, place) in self.named.iter().filter_map(|(name, (place, _))| Some((name, place.as_ref()?))) {
            names.insert(name.clone(), place.clone());
        }
        Ok(names)
    }

    /// The table as it was listed at most this long ago.
    pub fn last(&self, name: &str, age: Duration) -> Option<Arc<LakeTable>> {
        let (_, listed, table) = self.last.lock().unwrap().get(name)?.try_lock().ok()?.clone()?;
        (listed.elapsed() <= age).then_some(table)
    }

    pub async fn table(&self, wanted: &TableName) -> Result<Arc<LakeTable>, Error> {
        self.table_among(&self.names().await?, wanted).await
    }

    /// `sales@v3` is version 3 of the Delta table `sales`.
    pub async fn table_among(
        &self,
        names: &BTreeMap<String, Place>,
        wanted: &TableName,
    ) -> Result<Arc<LakeTable>, Error> {
        let find = |name: &str| names.iter().nth(name::position(names.keys().map(String::as_str), name)?);
        let earlier = || {
            let (name, version) = wanted.name.rsplit_once('@')?;
            Some((find(name)?, Some(version.strip_prefix(['v', 'V'])?.parse::<u64>().ok()?)))
        };
        let ((name, place), version) = (find(&wanted.name).map(|found| (found, None)).or_else(earlier))
            .filter(|_| wanted.schema.as_ref().is_none_or(|schema| schema.eq_ignore_ascii_case("dbo")))
            .ok_or_else(|| Error::UnknownTable(wanted.clone()))?;
        let own = name::position(self.named.keys().map(String::as_str), name)
            .and_then(|index| self.named.values().nth(index));
        let (definition, outlines) =
            (own.map(|(_, definition)| definition.clone()).unwrap_or_default(), self.outlines.clone());

        self.last.lock().unwrap().retain(|known, _| names.contains_key(known));
        let last = if version.is_some() {
            Last::default()
        } else {
            self.last.lock().unwrap().entry(name.clone()).or_default().clone()
        };
        let (asked, mut last) = (Instant::now(), last.lock().await);
        // Those who waited for one listing share the next.
        if let Some((.., table)) = last.as_ref().filter(|(_, listed, _)| *listed > asked) {
            return Ok(table.clone());
        }
        let listed = Instant::now();
        if place.is_delta_table().await? {
            let (name, place) =
                (version.map_or_else(|| name.clone(), |version| format!("{name}@v{version}")), place.clone());
            let read = move || delta::table(name, place, version, definition, outlines);
            let table = Arc::new(tokio::task::spawn_blocking(read).await.map_err(stopped)??);
            *last = Some((0, listed, table.clone()));
            return Ok(table);
        } else if version.is_some() {
            return Err(Error::Refused(format!("{name} is not a Delta table, so it has no versions")));
        }

        let (dataset, mut hasher) = (place.dataset().await?, XxHash3_64::new());
        dataset.files.iter().for_each(|(file, _)| Outlines::identity(file).hash(&mut hasher));
        let table = match last.as_ref().filter(|(hash, ..)| *hash == hasher.finish()) {
            Some((.., table)) => table.clone(),
            None => Arc::new(LakeTable::of_files(name.clone(), dataset, definition, outlines).await?),
        };
        *last = Some((hasher.finish(), listed, table.clone()));
        Ok(table)
    }
}
