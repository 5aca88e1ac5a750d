//! A port that serves HTTP/1.1 and HTTP/2 alike.

use std::net::{Ipv4Addr, SocketAddr};
use std::{sync::Arc, time::Duration};

use axum::Router;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use ipnet::IpNet;
use porpoise_tls::Identity;
use rustix::process::{Resource, getrlimit};
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::connection::{Connection, MAX_HEAD_BYTES, Metered, STREAMS_PER_CONNECTION, Streams};
use crate::memory::{BUDGET_BYTES, Budget};
use crate::{audit::Peer, config::Tls, error::Error};

/// What a connection is taken to cost, and what TLS adds once its client has spoken.
const CONNECTION_BYTES: usize = 24 << 10;
const TLS_BYTES: usize = 64 << 10;
/// What the system takes of a response beyond what is in flight. It would take megabytes, and hide a slow reader's progress.
const UNSENT_BYTES: u32 = 128 << 10;
/// Connections that may wait to be accepted. Past this, a burst costs every new client a second.
const BACKLOG: i32 = 4096;
const KEEP_ALIVE: Duration = Duration::from_secs(20);

pub(crate) struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    url: String,
}

impl Listener {
    pub(crate) async fn bind(address: SocketAddr, tls: Option<&Tls>) -> Result<Self, Error> {
        let tls = tls.map(acceptor).transpose()?;
        let failed = |cause| Error::Listen { address, cause };
        let socket = TcpListener::bind(address).await.map_err(failed)?;
        SockRef::from(&socket).listen(BACKLOG).map_err(failed)?;
        let mut local = socket.local_addr().map_err(failed)?;
        if local.ip().is_unspecified() {
            local.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        Ok(Self { url: format!("{}://{local}", if tls.is_some() { "https" } else { "http" }), socket, tls })
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// Accepts until `stop`. Each connection then finishes its requests, tracked by `connections`.
    pub(crate) async fn serve(
        mut self,
        router: &Router,
        proxies: &Arc<[IpNet]>,
        budget: &Arc<Budget>,
        connections: &TaskTracker,
        stop: &CancellationToken,
    ) {
        // Where files are scarcer than memory, the budget is spent while a quarter of them are still free.
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4 * 3;
        let bytes = CONNECTION_BYTES.max((BUDGET_BYTES as u64 / files.max(1)) as usize);
        let accepting = async {
            loop {
                // axum's accept waits out errors such as running out of file descriptors.
                let (stream, peer) = axum::serve::Listener::accept(&mut self.socket).await;
                let connection =
                    Connection::new(budget, bytes, Peer { address: peer.ip(), trusted: proxies.clone() });
                let abort = connection.abort.clone();
                let serving = connect(stream, connection, self.tls.clone(), router.clone(), stop.clone());
                connections.spawn(abort.run_until_cancelled_owned(serving));
            }
        };
        stop.run_until_cancelled(accepting).await;
    }
}

async fn connect(
    stream: TcpStream,
    connection: Arc<Connection>,
    tls: Option<TlsAcceptor>,
    router: Router,
    stop: CancellationToken,
) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    // Without it only the system's buffers are larger.
    let _ = SockRef::from(&stream).set_tcp_notsent_lowat(UNSENT_BYTES);
    stop.run_until_cancelled(stream.readable()).await?.ok()?;
    let Some(tls) = tls else { return Box::pin(serve_http(stream, connection, router, stop)).await };
    connection.account.force(TLS_BYTES);
    let stream = Box::pin(timeout(KEEP_ALIVE, tls.accept(stream))).await.ok()?.ok()?;
    Box::pin(serve_http(stream, connection, router, stop)).await
}

/// The budget limits how long a client may keep it waiting.
async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    connection: Arc<Connection>,
    router: Router,
    stop: CancellationToken,
) -> Option<()> {
    let mut builder = auto::Builder::new(Streams(connection.abort.clone()));
    builder.http1().header_read_timeout(None).max_buf_size(MAX_HEAD_BYTES);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(KEEP_ALIVE)
        .max_send_buf_size(MAX_HEAD_BYTES)
        .max_concurrent_streams(STREAMS_PER_CONNECTION);
    let stream = TokioIo::new(Metered::new(stream, connection.clone()));
    let service = service_fn(move |request| Box::pin(connection.clone().respond(router.clone(), request)));
    let mut serving = std::pin::pin!(builder.serve_connection(stream, service));
    if stop.run_until_cancelled(serving.as_mut()).await.is_none() {
        serving.as_mut().graceful_shutdown();
        serving.await.ok()?;
    }
    Some(())
}

fn acceptor(Tls { cert, key }: &Tls) -> Result<TlsAcceptor, Error> {
    let config = Identity::read(cert, key).map_err(|cause| Error::Tls { path: cert.clone(), cause })?.serve();
    Ok(Arc::new(config).into())
}
