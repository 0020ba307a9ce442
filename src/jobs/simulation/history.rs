//! What took effect in one history, and the promises that it must keep. Each of a job's files holds the job's tag.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use serde_json::json;

use super::{KEEP, World};
use crate::jobs::{Record, State};
use crate::store::RESERVED;
use crate::store::manifest::{MANIFEST, Manifest};

/// Another program's files. One has a name like those of our parts.
const FOREIGN: [&str; 2] = ["shared/notes.txt", "shared/part-00000-000000000000.csv"];

#[derive(Default)]
pub struct History {
    /// Each job's last record, by its tag.
    records: BTreeMap<String, Record>,
    /// The jobs' tags, in the order in which they were accepted.
    accepted: Vec<String>,
    /// When each job's commit first took effect, by its tag.
    commits: BTreeMap<String, Duration>,
    /// The jobs of which a client or the store was told that they changed nothing, or that they would not commit.
    promised_nothing: BTreeSet<String>,
    pub violations: Vec<String>,
    pub trace: Vec<String>,
    /// The kinds of thing that happened.
    pub occurred: BTreeSet<String>,
}

impl History {
    pub fn note(&mut self, what: &str) {
        self.occurred.insert(what.to_owned());
    }

    fn require(&mut self, holds: bool, promise: &str, subject: impl std::fmt::Display) {
        if !holds {
            self.violations.push(format!("{promise}: {subject}"));
        }
    }

    pub fn see_commit(&mut self, tag: &str, at: Duration) {
        self.trace.push(format!("{at:?} {tag} commits"));
        self.commits.entry(tag.to_owned()).or_insert(at);
    }

    /// Of a record that a client or the store has been given.
    pub fn see_answer(&mut self, record: &Record) {
        let tag = record.tag();
        if record.state == State::Done {
            self.require(self.commits.contains_key(&tag), "a job that is done has committed", &tag);
        } else if record.state.changed_nothing() || record.is_cancel_requested {
            self.promised_nothing.insert(tag);
        }
    }

    pub fn check_commits(&mut self) {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for (tag, at) in self.commits.clone() {
            self.require(
                !self.promised_nothing.contains(&tag),
                "a failed, lost or cancelled job commits nothing",
                &tag,
            );
            let record = self.records[&tag].clone();
            by_key.entry(record.key.clone()).or_default().push((at, record));
        }
        for mut commits in by_key.into_iter().filter_map(|(key, commits)| key.and(Some(commits))) {
            commits.sort_by_key(|(_, record)| self.accepted.iter().position(|tag| *tag == record.tag()));
            for [(_, first), (at, second)] in commits.array_windows() {
                let has_expired = first.age(chrono::DateTime::UNIX_EPOCH + *at) > KEEP;
                if has_expired {
                    self.note("a key is used again after its job has expired");
                }
                let both = format!("{} and {}", first.tag(), second.tag());
                self.require(has_expired || first.is_forgotten, "one key commits at most once while it is kept", both);
            }
        }
    }
}

pub async fn put_foreign_files(world: &World) {
    for path in FOREIGN {
        world.objects.put(&path.into(), "theirs".into()).await.unwrap();
    }
}

/// The tag of a folder's export, if the folder has a manifest and all the files that it lists.
async fn whole_export(world: &World, folder: &str) -> Option<String> {
    let content = world.objects.get(&format!("{folder}/{MANIFEST}").into()).await.ok()?.bytes().await.unwrap();
    let manifest = Manifest::parse(&content).unwrap();
    for file in &manifest.files {
        world.objects.head(&Path::parse(format!("{folder}/{}", file.path)).unwrap()).await.ok()?;
    }
    Some(manifest.files[0].sha256.clone())
}

pub async fn see_write(world: &World, path: &Path, content: Bytes) {
    let at = world.began.elapsed();
    if path.as_ref().starts_with(&format!("{RESERVED}/records/")) {
        return see_record(world, serde_json::from_slice(&content).unwrap()).await;
    }
    let mut history = world.history.lock().unwrap();
    history.trace.push(format!("{at:?} write {path}"));
    history.require(!FOREIGN.contains(&path.as_ref()), "another program's file is never overwritten", path);
    match path.filename().unwrap() {
        MANIFEST => history.see_commit(&Manifest::parse(&content).unwrap().files[0].sha256, at),
        "one.csv" | "two.csv" => history.see_commit(str::from_utf8(&content).unwrap(), at),
        _ => {}
    }
}

async fn see_record(world: &World, record: Record) {
    let tag = record.tag();
    let before = world.history.lock().unwrap().records.insert(tag.clone(), record.clone());
    // The first write of a record can land again after the record has been removed.
    let before = before.filter(|before| before.revision < record.revision).map(|before| before.state);
    if before == Some(record.state) && !record.is_cancel_requested {
        return;
    }
    let is_whole = match record.target.as_ref().filter(|_| record.state == State::Done) {
        Some(target) if target.is_folder => whole_export(world, &target.path).await.as_ref() == Some(&tag),
        // A later job may have replaced the file of one that was taken for dead.
        Some(target) => world.objects.head(&target.path.as_str().into()).await.is_ok(),
        None => true,
    };
    let mut history = world.history.lock().unwrap();
    let name = |state| json!(state).as_str().unwrap_or("none").to_owned();
    let change = format!("{} -> {}", name(before), name(Some(record.state)));
    history.trace.push(format!("{:?} {tag} {} {}: {change}", world.began.elapsed(), record.id, record.object));
    history.note(&change);
    history.accepted.extend((record.state == State::Queued).then(|| tag.clone()));
    history.require(is_whole, "when a job becomes done, all its files are there", &tag);
    let was_final = before.is_some_and(|before| before != record.state && before.is_over() && before != State::Unknown);
    history.require(!was_final, "a known outcome never changes", &tag);
    history.see_answer(&record);
}

pub fn see_delete(world: &World, path: &Path) {
    let mut history = world.history.lock().unwrap();
    history.trace.push(format!("{:?} delete {path}", world.began.elapsed()));
    history.require(!FOREIGN.contains(&path.as_ref()), "another program's file is never deleted", path);
}

async fn paths(world: &World) -> Vec<Path> {
    world.objects.list(None).map_ok(|file| file.location).try_collect().await.unwrap()
}

/// Once all is quiet, each folder holds one whole export, and no failed job has a file anywhere.
pub async fn check_files(world: &World) {
    for path in paths(world).await.into_iter().filter(|path| !FOREIGN.contains(&path.as_ref())) {
        let content = world.objects.get(&path).await.unwrap().bytes().await.unwrap();
        let (tag, name) = (String::from_utf8_lossy(&content).into_owned(), path.as_ref());
        let folder = name.split_once("/p=").map(|(folder, _)| folder).or(name.strip_suffix(&format!("/{MANIFEST}")));
        let is_listed = match folder {
            Some(folder) => {
                whole_export(world, folder).await.is_some_and(|whole| whole == tag || name.ends_with(MANIFEST))
            }
            None => true,
        };
        let mut history = world.history.lock().unwrap();
        history.require(is_listed, "a folder holds one whole export and nothing else", &path);
        let is_of_failed_job = history.records.get(&tag).is_some_and(|record| record.state.changed_nothing());
        history.require(!is_of_failed_job, "a failed, lost or cancelled job leaves no file", &path);
        history.require(!name.starts_with(&format!("{RESERVED}/claims")), "no path stays claimed", &path);
    }
}

pub async fn check_nothing_is_kept(world: &World) {
    for path in paths(world).await {
        world.history.lock().unwrap().require(
            !path.as_ref().starts_with(RESERVED),
            "an expired job leaves nothing",
            &path,
        );
    }
}
