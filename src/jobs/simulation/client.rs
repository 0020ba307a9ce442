//! The clients of a history, and the made-up transfers that they ask for.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{KEEP, LEASE, Replica, STORE, World};
use crate::auth::{Access, Caller, Policy, Scope};
use crate::engine;
use crate::jobs::{self, Attempt, Failure, Outcome, Spec, Target};
use crate::store::manifest::{Manifest, Stored};
use crate::store::{EarlierExport, FolderCommit, Place, Upload};
use crate::transfer::{self, Destination, Error, FolderOptions};

#[derive(Debug, Clone, Copy)]
enum Work {
    Import,
    Folder { path: &'static str, overwrite: bool },
    File { path: &'static str, overwrite: bool },
}

/// `shared` holds a file that is not ours. `out/inner` and `out/one.csv` lie within `out`.
const WORKS: [Work; 9] = [
    Work::Import,
    Work::Import,
    Work::Folder { path: "out", overwrite: true },
    Work::Folder { path: "out", overwrite: true },
    Work::Folder { path: "out", overwrite: false },
    Work::Folder { path: "out/inner", overwrite: true },
    Work::Folder { path: "shared", overwrite: true },
    Work::File { path: "out/one.csv", overwrite: false },
    Work::File { path: "two.csv", overwrite: true },
];

/// Sends a few requests, most of them alike and close together, and returns once every client has left.
pub async fn send_requests(world: &Arc<World>) {
    let any_work = || world.below(WORKS.len() as u32) as usize;
    let usual = any_work();
    let is_keyed = world.below(2) == 0;
    let client = |_| {
        let index = if world.below(4) == 0 { any_work() } else { usual };
        let starts =
            [Duration::ZERO, Duration::ZERO, world.up_to(LEASE), world.up_to(4 * LEASE), KEEP + world.up_to(2 * LEASE)];
        let start = starts[world.below(starts.len() as u32) as usize];
        async move {
            sleep(start).await;
            for _ in 0..=world.below(2) {
                // A client whose replica has died gets no answer.
                let _ =
                    timeout(4 * LEASE, request(world, WORKS[index], is_keyed.then(|| format!("key {index}")))).await;
            }
        }
    };
    join_all((0..2 + world.below(3)).map(client)).await;
}

/// One caller, with either of two tokens.
fn caller(world: &World) -> Caller {
    let claims = json!({"scope": (["admin", "read write"][world.below(2) as usize])});
    let access = Access::of(claims.as_object().unwrap(), false, &Policy::default()).unwrap();
    Caller { id: "client".to_owned(), subject: "client".to_owned(), session_claims: Vec::new(), access }
}

async fn request(world: &Arc<World>, work: Work, key: Option<String>) {
    let replica = world.any_replica();
    let destination = match work {
        Work::Import => None,
        Work::Folder { path, overwrite } | Work::File { path, overwrite } => Some(Destination {
            place: replica.jobs.stores[STORE].place(path).unwrap(),
            options: serde_json::from_value::<FolderOptions>(json!({"overwrite": overwrite})).unwrap(),
            is_folder: matches!(work, Work::Folder { .. }),
        }),
    };
    let spec = Spec {
        caller: caller(world),
        scopes: vec![Scope::Write],
        idempotency_key: key.map(String::into_bytes),
        fingerprint: String::new(),
        kind: "simulated",
        object: format!("{work:?}"),
        target: destination.as_ref().map(|to| Target {
            store: STORE.to_owned(),
            path: to.place.path.to_string(),
            is_folder: to.is_folder,
        }),
        staged_in: None,
        check: destination.map(|to| Box::new(move || to.clone().check_place().boxed()) as _),
    };
    let transfer = Transfer { world: world.clone(), replica: replica.clone(), is_committing: false };
    let started = match replica.jobs.start(spec, move |attempt| transfer.run(work, attempt)).await {
        Ok(started) => started,
        Err(jobs::Error::Claimed(_)) => return world.history.lock().unwrap().note("a path is claimed"),
        Err(_) => return,
    };
    if started.ended.is_none() {
        world.history.lock().unwrap().note("a key is repeated");
    }

    let id = started.record.id.clone();
    if world.below(3) == 0 {
        sleep(world.up_to(LEASE / 3)).await;
        if let Ok(record) = world.any_replica().jobs.cancel(&id).await {
            world.history.lock().unwrap().see_answer(&record);
        }
    }
    let waited = match world.below(2) {
        0 => replica.jobs.wait(started).await,
        _ => world.any_replica().jobs.wait(started.record.into()).await,
    };
    if let Ok(record) = waited {
        world.history.lock().unwrap().see_answer(&record);
        if world.below(8) == 0 {
            let _ = world.any_replica().jobs.forget(&id).await;
        }
    }
}

/// Writes and commits in the order that real transfers do.
struct Transfer {
    world: Arc<World>,
    replica: Replica,
    is_committing: bool,
}

impl Transfer {
    async fn run(mut self, work: Work, attempt: Attempt) -> Result<Outcome, Failure> {
        let Attempt { tag, place, gate, progress } = attempt;
        progress.get_or_init(Arc::default);
        let place = place.unwrap();
        let outcome = match work {
            Work::Import => self.import(&tag, place, &gate).await,
            Work::Folder { overwrite, .. } => self.write_folder(&tag, place, overwrite, &gate).await,
            Work::File { overwrite, .. } => self.write_file(&tag, place, overwrite, &gate).await,
        };
        outcome.map(|()| Outcome::default()).map_err(|error| {
            let error = if self.is_committing { error.during_commit() } else { error };
            Failure {
                is_outcome_unknown: matches!(error, Error::Engine(engine::Error::OutcomeUnknown(_))),
                problem: json!(error.to_string()),
            }
        })
    }

    /// Reads rows for a while, which sometimes fails.
    async fn read_rows(&self) -> Result<(), Error> {
        sleep(self.world.up_to(LEASE / 6)).await;
        if self.world.below(12) == 0 { Err(engine::Error::NoResult.into()) } else { Ok(()) }
    }

    async fn upload(&self, tag: &str, place: Place) -> Result<Upload, Error> {
        self.read_rows().await?;
        let mut upload = Upload::new(place);
        upload.write(vec![tag.to_owned().into()]).await?;
        Ok(upload)
    }

    async fn begin_commit(&mut self, gate: &transfer::CommitGate, commit: Option<&FolderCommit>) -> Result<(), Error> {
        self.is_committing = true;
        gate.pass(commit).await
    }

    async fn import(&mut self, tag: &str, rejects: Place, gate: &transfer::CommitGate) -> Result<(), Error> {
        self.upload(tag, rejects).await?.finish().await?;
        self.begin_commit(gate, None).await?;
        // The link to the database has the same faults. A commit that is sent twice takes effect once.
        let tag = tag.to_owned();
        let commit = move |world: Arc<World>| {
            world.history.lock().unwrap().see_commit(&tag, world.began.elapsed());
            std::future::ready(Ok(()))
        };
        Ok(self.replica.store.call(commit).await.map_err(|error| engine::Error::OutcomeUnknown(error.to_string()))?)
    }

    async fn write_file(
        &mut self,
        tag: &str,
        place: Place,
        overwrite: bool,
        gate: &transfer::CommitGate,
    ) -> Result<(), Error> {
        let mut upload = self.upload(tag, place).await?;
        upload.prepare(overwrite).await?;
        self.begin_commit(gate, None).await?;
        Ok(upload.finish().await.map(drop)?)
    }

    async fn write_folder(
        &mut self,
        tag: &str,
        folder: Place,
        overwrite: bool,
        gate: &transfer::CommitGate,
    ) -> Result<(), Error> {
        let mut files = Vec::new();
        for number in 0..=self.world.below(2) {
            let path = format!("p={number}/part-{number:05}-{tag}.csv");
            self.upload(tag, folder.join(&path)?).await?.finish().await?;
            files.push(Stored { path, rows: 1, bytes: tag.len() as u64, sha256: tag.to_owned(), e_tag: None });
        }
        let replaces = EarlierExport::find(&folder, Some(tag), overwrite).await?;
        if replaces.exists() {
            self.world.history.lock().unwrap().note("a folder is overwritten");
        }
        let manifest = Manifest { version: 1, rows: files.len() as u64, partition_by: Vec::new(), cursor: None, files };
        let commit = FolderCommit { manifest, replaces, has_open_transaction: false };
        self.begin_commit(gate, Some(&commit)).await?;
        Ok(commit.apply(&folder).await.map(drop)?)
    }
}
