//! The errors that callers of this crate see.

use std::{io, net::SocketAddr, path::PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0} is not a loopback address, so tokens would cross the network in the clear: give --tls-cert and --tls-key, or --plaintext behind a proxy that ends TLS"
    )]
    NeedsTls(SocketAddr),
    #[error("--public-url {0:?} is not an http:// or https:// URL")]
    PublicUrl(String),
    #[error("token {name:?} {problem}")]
    Token { name: String, problem: &'static str },
    #[error("cannot use {} for TLS: {cause}", path.display())]
    Tls { path: PathBuf, cause: String },
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("cannot set up signing in: {0}")]
    Oidc(String),
    #[error("cannot set up OpenTelemetry: {0}")]
    Telemetry(String),
    #[error(transparent)]
    Engine(#[from] porpoise_engine::Error),
    #[error("the gateway's loops have stopped: {0}")]
    Loops(String),
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("too many runs are waiting to be stored")]
    Busy,
    #[error(transparent)]
    Engine(#[from] porpoise_engine::Error),
}

/// For work that a shutdown interrupts. Clients take it as a reason to try again.
pub(crate) fn stopping() -> porpoise_engine::Error {
    porpoise_store::Error::Unavailable("the gateway is stopping".into()).into()
}
