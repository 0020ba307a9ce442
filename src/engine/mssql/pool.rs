//! A pool for either lane, whose connections come back only when their user says so.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use deadpool::Runtime;
use deadpool::managed::{self, Metrics, Object, PoolError, RecycleResult, TimeoutType};

use super::entra::Entra;
use super::{ConnectionString, Error, connect_error};

const CHECK: Duration = Duration::from_secs(5);
/// A connection that was idle for longer may have been dropped by a firewall, without a word.
const TRUSTED_IDLE: Duration = Duration::from_secs(30);
/// The pauses before each further try, after an error that the server calls transient.
const BACKOFF: [Duration; 3] = [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(3)];

/// Where to log in, and as whom.
pub struct Login {
    pub target: ConnectionString,
    pub entra: Option<Entra>,
}

pub trait Connection: Sized + Send + 'static {
    fn open(target: &ConnectionString, token: Option<String>) -> impl Future<Output = Result<Self, Error>> + Send;

    /// A round trip, to find a connection that died while it was idle.
    fn check(&mut self) -> impl Future<Output = Result<(), Error>> + Send;
}

struct Manager<C>(Arc<Login>, PhantomData<fn() -> C>);

impl<C: Connection> managed::Manager for Manager<C> {
    type Type = C;
    type Error = Error;

    async fn create(&self) -> Result<C, Error> {
        let token =
            futures_util::future::OptionFuture::from(self.0.entra.as_ref().map(Entra::token)).await.transpose()?;
        Box::pin(C::open(&self.0.target, token)).await
    }

    async fn recycle(&self, connection: &mut C, metrics: &Metrics) -> RecycleResult<Error> {
        if metrics.last_used() > TRUSTED_IDLE {
            connection.check().await?;
        }
        Ok(())
    }
}

pub struct Pool<C: Connection>(managed::Pool<Manager<C>>);

impl<C: Connection> Clone for Pool<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C: Connection> Pool<C> {
    pub fn new(login: Arc<Login>, size: usize, wait: Option<Duration>) -> Self {
        let connect_timeout = login.target.connect_timeout;
        let pool = managed::Pool::builder(Manager(login, PhantomData))
            .max_size(size)
            .queue_mode(managed::QueueMode::Lifo)
            .runtime(Runtime::Tokio1)
            .wait_timeout(wait)
            .create_timeout(Some(connect_timeout))
            .recycle_timeout(Some(CHECK));
        Self(pool.build().expect("the timeouts have their runtime"))
    }

    pub fn status(&self) -> deadpool::Status {
        self.0.status()
    }

    /// Does work that is safe to repeat: again on another connection if a pooled one had died, and
    /// again after a pause if the server says so.
    pub async fn attempt<T, F: Future<Output = Result<T, Error>>>(
        &self,
        work: impl Fn(Lease<C>) -> F,
    ) -> Result<T, Error> {
        let mut pauses = BACKOFF.iter();
        loop {
            let (mut was_idle, lease) = (false, self.lease().await);
            let outcome = match lease {
                Ok(lease) => {
                    was_idle = lease.0.as_ref().is_some_and(|object| Object::metrics(object).recycle_count > 0);
                    work(lease).await
                }
                Err(error) => Err(error),
            };
            match outcome {
                Err(Error::Lost(_)) if was_idle => {}
                Err(Error::Transient(_)) if let Some(pause) = pauses.next() => tokio::time::sleep(*pause).await,
                outcome => return outcome,
            }
        }
    }

    async fn lease(&self) -> Result<Lease<C>, Error> {
        match self.0.get().await {
            Ok(object) => Ok(Lease(Some(object))),
            Err(PoolError::Backend(error)) => Err(error),
            Err(PoolError::Timeout(TimeoutType::Wait)) => {
                Err(Error::Busy("every pooled connection is in use".to_owned()))
            }
            Err(PoolError::Timeout(_)) => Err(connect_error("the server did not answer in time")),
            Err(other) => Err(Error::Internal(other.to_string())),
        }
    }
}

/// A connection that is closed when dropped, unless it was [released](Self::release) first.
pub struct Lease<C: Connection>(Option<Object<Manager<C>>>);

impl<C: Connection> Lease<C> {
    /// Returns it to the pool. Its work must have finished cleanly.
    pub fn release(mut self) {
        self.0 = None;
    }
}

impl<C: Connection> Drop for Lease<C> {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

impl<C: Connection> Deref for Lease<C> {
    type Target = C;

    fn deref(&self) -> &C {
        self.0.as_ref().expect("only release empties a lease")
    }
}

impl<C: Connection> DerefMut for Lease<C> {
    fn deref_mut(&mut self) -> &mut C {
        self.0.as_mut().expect("only release empties a lease")
    }
}
