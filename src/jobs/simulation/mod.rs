//! A seeded simulation of two replicas on one store in memory, under a clock that only timers move.
//!
//! The jobs, their claims, the folder commit and the sweep are the real code. Only the rows are made up.
//! `PARQWAY_TEST_HISTORIES` sets the seeds, as in `17..18` to repeat one history.

mod client;
mod faulty_store;
mod history;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use chrono::{DateTime, Utc};
use rayon::prelude::*;
use tokio::time::{Instant, sleep};

use super::{Environment, Jobs, Settings};
use crate::store::Store;
use faulty_store::FaultyStore;
use history::History;

const LEASE: Duration = Duration::from_secs(3);
const KEEP: Duration = Duration::from_secs(60);
const STORE: &str = "lake";

/// All that the replicas and the clients of one history share.
struct World {
    random: Mutex<fastrand::Rng>,
    began: Instant,
    /// Out of a thousand calls to the store.
    faults_per_mille: Mutex<u32>,
    objects: object_store::memory::InMemory,
    history: Mutex<History>,
    replicas: [Mutex<Option<Replica>>; 2],
}

#[derive(Clone)]
struct Replica {
    jobs: Arc<Jobs>,
    store: FaultyStore,
}

impl Environment for Arc<World> {
    fn now(&self) -> DateTime<Utc> {
        DateTime::UNIX_EPOCH + self.began.elapsed()
    }

    fn random_bytes(&self) -> [u8; 32] {
        let mut bytes = [0; 32];
        self.random.lock().unwrap().fill(&mut bytes);
        bytes
    }
}

impl World {
    fn below(&self, limit: u32) -> u32 {
        self.random.lock().unwrap().u32(..limit)
    }

    fn up_to(&self, limit: Duration) -> Duration {
        limit * self.below(1001) / 1000
    }

    /// One of the two replicas, started anew if it has been killed.
    fn replica(self: &Arc<Self>, index: usize) -> Replica {
        let mut slot = self.replicas[index].lock().unwrap();
        slot.take_if(|replica| replica.store.is_killed());
        let start = || {
            let store = FaultyStore::new(self.clone());
            let settings = Settings { store: Some(STORE.to_owned()), lease: LEASE, keep: KEEP, ..Settings::default() };
            let stores = [(STORE.to_owned(), Store::remote(STORE, Arc::new(store.clone())))].into();
            let mut jobs = Jobs::new(settings, stores, Default::default()).unwrap();
            Arc::get_mut(&mut jobs).unwrap().environment = Box::new(self.clone());
            let sweeper = jobs.clone();
            tokio::spawn(async move { sweeper.sweep_for_ever(&BTreeMap::new()).await });
            Replica { jobs, store }
        };
        slot.get_or_insert_with(start).clone()
    }

    fn any_replica(self: &Arc<Self>) -> Replica {
        self.replica(self.below(2) as usize)
    }

    async fn sweep(self: &Arc<Self>) {
        self.replica(0).jobs.sweep(&BTreeMap::new()).await.unwrap();
    }
}

/// Runs one history, and returns what happened in it.
async fn simulate(seed: u64) -> History {
    let mut random = fastrand::Rng::with_seed(seed);
    let world = Arc::new(World {
        faults_per_mille: Mutex::new(random.choice([0, 10, 40, 40, 100, 200]).unwrap()),
        random: Mutex::new(random),
        began: Instant::now(),
        objects: Default::default(),
        history: Mutex::default(),
        replicas: Default::default(),
    });
    history::put_foreign_files(&world).await;
    client::send_requests(&world).await;

    // The faults end, and every lease and every late write runs out.
    *world.faults_per_mille.lock().unwrap() = 0;
    sleep(6 * LEASE).await;
    world.sweep().await;
    history::check_files(&world).await;

    sleep(KEEP + LEASE).await;
    world.sweep().await;
    history::check_nothing_is_kept(&world).await;

    world.replicas.iter().for_each(|replica| drop(replica.lock().unwrap().take()));
    let mut history = std::mem::take(&mut *world.history.lock().unwrap());
    history.check_commits();
    history
}

#[test]
fn every_history_keeps_the_promises() {
    let seeds = std::env::var("PARQWAY_TEST_HISTORIES").unwrap_or("0..10000".to_owned());
    let (first, end) = seeds.split_once("..").expect("the seeds are a range");
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let run = |seed| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let history = runtime.block_on(simulate(seed));
        let History { violations, trace, occurred, .. } = history;
        violations
            .is_empty()
            .then_some(occurred)
            .ok_or_else(|| format!("seed {seed}: {violations:#?}\n{}", trace.join("\n")))
    };
    let histories: Result<Vec<_>, _> = seeds.clone().into_par_iter().map(run).collect();
    let mut totals = BTreeMap::<_, usize>::new();
    for what in histories.unwrap_or_else(|failure| panic!("{failure}")).into_iter().flatten() {
        *totals.entry(what).or_default() += 1;
    }
    println!("{totals:#?}");

    // A simulation in which nothing hard happens proves nothing.
    let hard = [
        "committing -> unknown",
        "unknown -> done",
        "unknown -> lost",
        "running -> cancelled",
        "running -> lost",
        "running -> failed",
        "a folder is overwritten",
        "a key is repeated",
        "a key is used again after its job has expired",
        "a path is claimed",
    ];
    for what in hard.into_iter().filter(|_| seeds.end - seeds.start >= 10_000) {
        assert!(totals.get(what).is_some_and(|histories| *histories >= 10), "{what}: {totals:#?}");
    }
}
