//! TLS for MySQL. The driver takes no verifier but its own, which reads no X.509 version 1 and cannot check an
//! authority without a name. On a Unix socket it asks the server for TLS and then goes on in the clear. So it is
//! given a socket of this process, and the TLS is added here.

use std::{sync::Arc, time::Duration};

use mysql_async::{Conn, Opts, OptsBuilder, SslOpts};
use rustix::net::sockopt::{set_socket_keepalive, set_tcp_keepidle};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional_with_sizes};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio::task::JoinHandle;
use tokio_rustls::TlsConnector;

use super::KEEPALIVE;
use crate::executors::sql::tls::{Tls, explain};
use crate::runner::Result;

const BUFFER_BYTES: usize = 64 << 10;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

/// The task that carries a connection's bytes, if it has one.
#[derive(Default)]
pub(super) struct Relay(Option<JoinHandle<()>>);

impl Relay {
    /// The inner error is the driver's own.
    pub async fn connect(options: &Opts, tls: &Tls) -> Result<mysql_async::Result<(Conn, Self)>> {
        // An abstract name needs no file, and so no short path.
        let name = format!("\0porpoise-{:032x}", rand::random::<u128>());
        let listener = UnixListener::bind(&name)?;
        let mut driver = Conn::new(
            OptsBuilder::from_opts(options.clone()).socket(Some(name)).ssl_opts(SslOpts::default()),
        );
        let (connection, relay) = tokio::select! {
            refused = &mut driver => (refused, None),
            relay = serve(listener, options, tls) => {
                let relay = relay?;
                (driver.await, Some(relay))
            }
        };
        Ok(connection.map(|connection| (connection, Self(relay))))
    }

    /// Lets the last bytes of a connection that has been closed reach the server.
    pub async fn drain(self) {
        if let Some(task) = self.0 {
            let _ = tokio::time::timeout(DRAIN_TIMEOUT, task).await;
        }
    }
}

async fn serve(listener: UnixListener, options: &Opts, tls: &Tls) -> Result<JoinHandle<()>> {
    let driver = loop {
        // An abstract socket has no permissions.
        let (peer, _) = listener.accept().await?;
        if peer.peer_cred()?.pid() == Some(rustix::process::getpid().as_raw_pid()) {
            break peer;
        }
    };
    let host = options.ip_or_hostname().trim_matches(['[', ']']);
    if let Some(path) = options.socket() {
        return secure(driver, UnixStream::connect(path).await?, host, tls).await;
    }
    let server = TcpStream::connect((host, options.tcp_port())).await?;
    server.set_nodelay(true)?;
    set_socket_keepalive(&server, true)?;
    set_tcp_keepidle(&server, KEEPALIVE)?;
    secure(driver, server, host, tls).await
}

async fn secure(
    mut driver: UnixStream,
    mut server: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    host: &str,
    tls: &Tls,
) -> Result<JoinHandle<()>> {
    // Only the server's greeting and the request for TLS travel in the clear.
    pass_packet(&mut server, &mut driver).await?;
    pass_packet(&mut driver, &mut server).await?;
    let connector = TlsConnector::from(Arc::new(tls.config()?));
    let mut server =
        connector.connect(ServerName::try_from(host.to_owned())?, server).await.map_err(explain)?;
    Ok(tokio::spawn(async move {
        // The driver sees any failure as a closed connection.
        if let Err(error) =
            copy_bidirectional_with_sizes(&mut driver, &mut server, BUFFER_BYTES, BUFFER_BYTES).await
            && error.kind() == std::io::ErrorKind::InvalidData
        {
            println!("the connection to the database broke: {}", explain(error).0);
        }
    }))
}

/// A packet starts with three bytes of length and one of sequence.
async fn pass_packet(from: &mut (impl AsyncRead + Unpin), to: &mut (impl AsyncWrite + Unpin)) -> Result<()> {
    let header = from.read_u32_le().await?;
    let mut packet = header.to_le_bytes().to_vec();
    from.take((header & 0xff_ffff).into()).read_to_end(&mut packet).await?;
    Ok(to.write_all(&packet).await?)
}
