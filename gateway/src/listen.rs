//! Accepting connections, with or without TLS, for HTTP/1.1 and HTTP/2 alike.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::Path,
    sync::Arc,
    time::Duration,
};

use axum::Router;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
    service::TowerToHyperService,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{Error, Tls};

/// Further connections wait in the operating system's backlog.
const MAX_CONNECTIONS: usize = 20_000;
/// How long a connection may say nothing at its start, and between requests. It is longer than the
/// 60 s that load balancers and clients commonly keep an idle one, so that they close it first.
const IDLE: Duration = Duration::from_secs(120);
const KEEP_ALIVE: Duration = Duration::from_secs(20);
const STREAMS_PER_CONNECTION: u32 = 1024;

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
        connections: &TaskTracker,
        stop: &CancellationToken,
    ) {
        let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let accepting = async {
            while let Ok(place) = room.clone().acquire_owned().await {
                // axum's accept waits out errors such as running out of file descriptors.
                let (stream, _) = axum::serve::Listener::accept(&mut self.socket).await;
                let connection = connect(stream, self.tls.clone(), router.clone(), stop.clone());
                connections.spawn(async move { (connection.await, place).0 });
            }
        };
        stop.run_until_cancelled(accepting).await;
    }
}

async fn connect(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    router: Router,
    stop: CancellationToken,
) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    stop.run_until_cancelled(timeout(IDLE, stream.readable())).await?.ok()?.ok()?;
    match tls {
        None => speak(stream, router, stop).await,
        Some(tls) => speak(timeout(KEEP_ALIVE, tls.accept(stream)).await.ok()?.ok()?, router, stop).await,
    }
}

async fn speak(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    stop: CancellationToken,
) -> Option<()> {
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(KEEP_ALIVE)
        .max_concurrent_streams(STREAMS_PER_CONNECTION);
    let mut connection =
        std::pin::pin!(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)));
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        connection.await.ok()?;
    }
    Some(())
}

fn acceptor(Tls { cert, key }: &Tls) -> Result<TlsAcceptor, Error> {
    let failed =
        |path: &Path, cause: &dyn ToString| Error::Tls { path: path.into(), cause: cause.to_string() };
    let chain = CertificateDer::pem_file_iter(cert).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let chain = chain.map_err(|error| failed(cert, &error))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| failed(key, &error))?;
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds in seconds with a C compiler alone"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let mut config = rustls::ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
        .map_err(|error| failed(cert, &error))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}
