//! One replica's link to the shared store. Any call can be slow, fail, lose its answer, or be the replica's last.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use tokio::time::sleep;

use super::{LEASE, World, history};
use crate::store::manifest::MANIFEST;

#[derive(Clone, Copy)]
enum Fault {
    Refused,
    AnswerLost,
    /// The answer is lost, and the store's client sends the request again.
    SentTwice,
    SlowRequest,
    SlowAnswer,
    /// The call fails at once, and the request takes effect later.
    LandsLate,
    /// The answer is lost, and then the store is out of this replica's reach for a while.
    Outage,
    KilledBefore,
    /// The replica dies with its request on the way.
    KilledDuring,
}

#[derive(Clone)]
pub struct FaultyStore {
    world: Arc<World>,
    is_killed: Arc<AtomicBool>,
    is_cut_off: Arc<AtomicBool>,
    /// Multiplies the rate of faults.
    risk: u32,
}

impl fmt::Debug for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a faulty store")
    }
}

fn failure() -> Error {
    Error::Generic { store: "simulated", source: "no answer".into() }
}

impl FaultyStore {
    pub fn new(world: Arc<World>) -> Self {
        Self { world, is_killed: Arc::default(), is_cut_off: Arc::default(), risk: 1 }
    }

    pub fn is_killed(&self) -> bool {
        self.is_killed.load(Relaxed)
    }

    /// A killed replica's tasks stay, but none gets past this.
    pub async fn unless_killed(&self) {
        if self.is_killed() {
            std::future::pending().await
        }
    }

    fn draw_fault(&self) -> Option<Fault> {
        use Fault::*;
        let faults =
            [Refused, AnswerLost, SentTwice, SlowRequest, SlowAnswer, LandsLate, Outage, KilledBefore, KilledDuring];
        let is_faulty = self.world.below(1000) < self.risk * *self.world.faults_per_mille.lock().unwrap();
        // The last three end so much else that they are drawn less often.
        let choices = if self.world.below(3) < self.risk { faults.len() } else { faults.len() - 3 };
        is_faulty.then(|| faults[self.world.below(choices as u32) as usize])
    }

    /// Makes a request. Once it is sent, it takes effect whether or not anyone waits for its answer.
    pub async fn call<T, F>(&self, request: impl Fn(Arc<World>) -> F + Send + 'static) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send,
    {
        self.unless_killed().await;
        let world = self.world.clone();
        let fault = if self.is_cut_off.load(Relaxed) { Some(Fault::Refused) } else { self.draw_fault() };
        let long_delay = world.up_to(2 * LEASE);
        match fault {
            Some(Fault::KilledBefore | Fault::KilledDuring) => self.is_killed.store(true, Relaxed),
            Some(Fault::Outage) => {
                let is_cut_off = self.is_cut_off.clone();
                is_cut_off.store(true, Relaxed);
                tokio::spawn(async move {
                    sleep(long_delay).await;
                    is_cut_off.store(false, Relaxed);
                });
            }
            _ => {}
        }
        let is_sent = !matches!(fault, Some(Fault::Refused | Fault::KilledBefore));
        let is_slow = matches!(fault, Some(Fault::SlowRequest | Fault::LandsLate | Fault::KilledDuring));
        let delay = if is_slow { long_delay } else { world.up_to(Duration::from_millis(20)) };
        let sent = tokio::spawn(async move {
            sleep(delay).await;
            if let Some(Fault::SentTwice) = fault {
                let _ = request(world.clone()).await;
                sleep(world.up_to(Duration::from_millis(200))).await;
            }
            if is_sent { request(world).await } else { Err(failure()) }
        });
        let answer = match fault {
            Some(Fault::LandsLate) => Err(failure()),
            Some(Fault::AnswerLost | Fault::Outage) => sent.await.unwrap().and(Err(failure())),
            _ => sent.await.unwrap(),
        };
        if let Some(Fault::SlowAnswer) = fault {
            sleep(long_delay).await;
        }
        self.unless_killed().await;
        answer
    }
}

#[async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        // The few writes around a commit decide the most, so they fail more often.
        let is_decisive = location.filename() == Some(MANIFEST)
            || payload.iter().any(|chunk| memchr::memmem::find(chunk, br#""state":"committing""#).is_some());
        let this = Self { risk: if is_decisive { 4 } else { 1 }, ..self.clone() };
        let location = location.clone();
        let put = move |world: Arc<World>| {
            let (location, payload, options) = (location.clone(), payload.clone(), options.clone());
            async move {
                let written = world.objects.put_opts(&location, payload.clone(), options).await?;
                history::see_write(&world, &location, payload.into()).await;
                Ok(written)
            }
        };
        this.call(put).await
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        let location = location.clone();
        let get = move |world: Arc<World>| {
            let (location, options) = (location.clone(), options.clone());
            async move { world.objects.get_opts(&location, options).await }
        };
        self.call(get).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let this = self.clone();
        let delete_one = move |location: Path| {
            let this = this.clone();
            let delete = move |world: Arc<World>| {
                let location = location.clone();
                async move {
                    history::see_delete(&world, &location);
                    world.objects.delete(&location).await.map(|()| location)
                }
            };
            async move { this.call(delete).await }
        };
        locations.and_then(delete_one).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (this, prefix) = (self.clone(), prefix.cloned());
        let list = move |world: Arc<World>| world.objects.list(prefix.as_ref()).try_collect::<Vec<_>>();
        stream::once(async move { this.call(list).await })
            .map_ok(|files| stream::iter(files).map(Ok))
            .try_flatten()
            .boxed()
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        unreachable!("the simulation's files are small")
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        unreachable!("jobs list whole folders")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        unreachable!("jobs copy nothing")
    }
}
