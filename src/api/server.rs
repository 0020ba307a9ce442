//! Connections: accepting them, TLS, their deadlines, and draining.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use hyper::service::Service;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, Sleep, sleep, timeout};
use tokio_native_tls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;

use super::App;
use crate::transfer::Limits;

/// How long a closing connection goes on reading what its client still sends, in all and at a stretch.
const LINGER: Duration = Duration::from_secs(30);
const LINGER_QUIET: Duration = Duration::from_millis(500);

/// Serves until `stop`, and then gives running requests and jobs the time of `drain`.
pub async fn serve(app: Arc<App>, listener: TcpListener, tls: Option<TlsAcceptor>, stop: impl Future<Output = ()>) {
    let (router, limits, connections) = (super::router(app.clone()), &app.transfers.limits, GracefulShutdown::new());
    let accept = async {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(converse(
                    stream,
                    tls.clone(),
                    router.clone(),
                    limits.clone(),
                    connections.watcher(),
                ))),
                // Out of file descriptors, most likely. Those that are open will close.
                Err(error) => {
                    tracing::error!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(200)).await;
                }
            }
        }
    };
    tokio::select! {
        () = accept => {}
        () = app.jobs.clone().sweep_for_ever(&app.databases) => {}
        () = stop => drop(listener),
    }
    tracing::info!("draining");
    app.jobs.running.close();
    let _ = timeout(limits.drain, async { (connections.shutdown().await, app.jobs.running.wait().await) }).await;
}

async fn converse(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    router: Router,
    limits: Limits,
    watcher: Watcher,
) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let (stream, has_request) =
        (Guarded { stream, stall: limits.stall, timer: None, closed_at: None }, CancellationToken::new());
    let serve = async {
        let stream = match tls {
            Some(tls) => Either::Left(tls.accept(stream).await.ok()?),
            None => Either::Right(stream),
        };
        let (routes, has_request) = (TowerToHyperService::new(router), has_request.clone());
        let service = hyper::service::service_fn(move |request| {
            has_request.cancel();
            routes.call(request)
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http1().timer(TokioTimer::new()).header_read_timeout(limits.request_headers);
        builder.http2().timer(TokioTimer::new()).keep_alive_interval(limits.stall).keep_alive_timeout(limits.stall);
        watcher.watch(builder.serve_connection(TokioIo::new(stream), service)).await.ok()
    };
    // hyper's own deadline starts only once the handshake is done and the version known.
    tokio::select! {
        ended = serve => ended,
        Some(()) = has_request.run_until_cancelled(sleep(limits.request_headers)) => None,
    }
}

/// A socket that fails a write which its client takes nothing of, and that closes gently: closing
/// with unread bytes would reset the connection, and a client in mid-upload would never see its refusal.
struct Guarded {
    stream: TcpStream,
    stall: Duration,
    timer: Option<Pin<Box<Sleep>>>,
    closed_at: Option<Instant>,
}

impl Guarded {
    fn poll_timer(&mut self, context: &mut Context, duration: Duration) -> Poll<()> {
        self.timer.get_or_insert_with(|| Box::pin(sleep(duration))).as_mut().poll(context)
    }
}

impl AsyncRead for Guarded {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, into: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, into)
    }
}

impl AsyncWrite for Guarded {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[io::IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[io::IoSlice],
    ) -> Poll<io::Result<usize>> {
        let (written, stall) = (Pin::new(&mut self.stream).poll_write_vectored(context, slices), self.stall);
        if written.is_pending() {
            return self.poll_timer(context, stall).map(|()| Err(io::ErrorKind::TimedOut.into()));
        }
        self.timer = None;
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        if self.closed_at.is_none() {
            ready!(Pin::new(&mut self.stream).poll_shutdown(context))?;
        }
        let (closed_at, mut scratch) = (*self.closed_at.get_or_insert_with(Instant::now), [0; 16 << 10]);
        loop {
            let mut unwanted = ReadBuf::new(&mut scratch);
            match Pin::new(&mut self.stream).poll_read(context, &mut unwanted) {
                Poll::Pending => return self.poll_timer(context, LINGER_QUIET).map(Ok),
                Poll::Ready(Ok(())) if !unwanted.filled().is_empty() && closed_at.elapsed() < LINGER => {
                    self.timer = None
                }
                Poll::Ready(_) => return Poll::Ready(Ok(())),
            }
        }
    }
}
