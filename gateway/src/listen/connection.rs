//! Counts a connection's buffers against the budget, and gives each of its requests an account of its own.

use std::io::{self, IoSlice};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::{convert::Infallible, pin::Pin};

use axum::http::{Request, Response, Version};
use axum::{Router, body::Body};
use hyper::{body::Incoming, service::Service};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::sync::CancellationToken;

use super::bodies::{self, ResponseBody};
use crate::audit::Peer;
use crate::memory::{Abort, Account, Budget, Change, REQUEST};

/// A request's line and headers in HTTP/1.1, and what either version buffers of a response.
pub(super) const MAX_HEAD_BYTES: usize = 64 << 10;
pub(super) const STREAMS_PER_CONNECTION: u32 = 1024;
/// What HTTP/2 adds to a connection, and what a request costs besides its headers' text.
const HTTP2_BYTES: usize = 32 << 10;
const REQUEST_BYTES: usize = 8 << 10;
const HEADER_BYTES: usize = 128;
/// With HTTP/1.1, the buffer for reading grows in such steps with the longest request, and never shrinks.
const BUFFER_STEP: usize = 16 << 10;
/// With HTTP/2, a response without a body may wait in the connection after its request has ended.
const BARE_RESPONSE_BYTES: usize = 2 << 10;

tokio::task_local! {
    /// Ends the task of one HTTP/2 stream.
    static STREAM: CancellationToken;
}

pub(super) struct Connection {
    pub account: Account,
    pub abort: CancellationToken,
    peer: Peer,
    /// Bytes that have been read since the last request began.
    unparsed: AtomicUsize,
    http2_requests: AtomicUsize,
}

impl Connection {
    pub fn new(budget: &Arc<Budget>, bytes: usize, peer: Peer) -> Arc<Self> {
        let abort = CancellationToken::new();
        let account = budget.open(None, bytes, Abort { task: abort.clone(), connection: abort.clone() });
        Arc::new(Self {
            account,
            abort,
            peer,
            unparsed: AtomicUsize::new(0),
            http2_requests: AtomicUsize::new(0),
        })
    }

    pub async fn respond(
        self: Arc<Self>,
        router: Router,
        request: Request<Incoming>,
    ) -> Result<Response<ResponseBody>, Infallible> {
        self.unparsed.store(0, Relaxed);
        if request.version() == Version::HTTP_2 && self.http2_requests.fetch_add(1, Relaxed) == 0 {
            self.account.force(HTTP2_BYTES);
        }
        let headers =
            request.headers().iter().map(|(name, value)| name.as_str().len() + value.len() + HEADER_BYTES);
        let target = request.uri().path_and_query().map_or(0, |target| target.as_str().len());
        let abort = Abort {
            task: STREAM.try_get().unwrap_or_else(|_| self.abort.clone()),
            connection: self.abort.clone(),
        };
        let account = Arc::new(self.account.request(REQUEST_BYTES + target + headers.sum::<usize>(), abort));
        let request: Request<Body> = bodies::watch(self.peer.label(request), &account);
        let response = REQUEST.scope(account.clone(), TowerToHyperService::new(router).call(request)).await?;
        Ok(response.map(|body| ResponseBody::new(body, account)))
    }
}

/// Spawns the streams of an HTTP/2 connection so that each can be aborted, and all are with the connection.
#[derive(Clone)]
pub(super) struct Streams(pub CancellationToken);

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Streams {
    fn execute(&self, stream: F) {
        let (abort, stream) = (self.0.child_token(), Box::pin(stream));
        tokio::spawn(STREAM.scope(abort.clone(), async move {
            abort.run_until_cancelled(stream).await;
            abort.cancel();
        }));
    }
}

/// The socket beneath HTTP, which shows how far the buffers above it can have grown.
pub(super) struct Metered<S> {
    socket: S,
    connection: Arc<Connection>,
    for_reading: usize,
    for_writing: usize,
}

impl<S> Metered<S> {
    pub fn new(socket: S, connection: Arc<Connection>) -> Self {
        Self { socket, connection, for_reading: 0, for_writing: 0 }
    }

    fn count_write<T>(&mut self, written: Poll<T>) -> Poll<T> {
        let Connection { account, http2_requests, .. } = &*self.connection;
        let waiting = if written.is_pending() { http2_requests.load(Relaxed) } else { 0 };
        let bytes = waiting.min(STREAMS_PER_CONNECTION as usize) * BARE_RESPONSE_BYTES;
        match std::mem::replace(&mut self.for_writing, bytes) {
            before if before < bytes => account.force(bytes - before),
            before if before > bytes => account.change(Change::Released(before - bytes)),
            _ => {}
        }
        written
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Metered<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let (this, before) = (&mut *self, buffer.filled().len());
        ready!(Pin::new(&mut this.socket).poll_read(context, buffer))?;
        if this.connection.http2_requests.load(Relaxed) == 0 {
            let read = buffer.filled().len() - before;
            let longest = (this.connection.unparsed.fetch_add(read, Relaxed) + read).min(MAX_HEAD_BYTES);
            // It doubles as it grows.
            let bytes = 2 * (longest - longest % BUFFER_STEP);
            if bytes > this.for_reading {
                this.connection.account.force(bytes - std::mem::replace(&mut this.for_reading, bytes));
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Metered<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write_vectored(context, slices);
        self.count_write(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut self.socket).poll_flush(context);
        self.count_write(flushed)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
