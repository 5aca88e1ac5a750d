//! A gateway's settings, and the checks on them.

use std::{net::SocketAddr, path::PathBuf};

use axum::http::Uri;

use crate::{auth::FixedToken, error::Error};

pub struct Config {
    pub listen: SocketAddr,
    /// One more address, which serves webhooks and nothing else.
    pub hooks_listen: Option<SocketAddr>,
    /// The base of `run.url`. The listening address by default.
    pub public_url: Option<String>,
    pub tls: Option<Tls>,
    /// Allows listening off loopback without TLS.
    pub plaintext: bool,
    pub tokens: Vec<FixedToken>,
}

/// PEM files.
pub struct Tls {
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl Config {
    pub(crate) fn check(&self) -> Result<(), Error> {
        let exposed = self.hooks_listen.into_iter().chain([self.listen]).find(|it| !it.ip().is_loopback());
        if let Some(address) = exposed.filter(|_| self.tls.is_none() && !self.plaintext) {
            return Err(Error::NeedsTls(address));
        }
        let is_web = |url: &str| {
            url.parse::<Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")))
        };
        if let Some(url) = self.public_url.as_ref().filter(|url| !is_web(url)) {
            return Err(Error::PublicUrl(url.clone()));
        }
        for (index, FixedToken { secret, name, .. }) in self.tokens.iter().enumerate() {
            let problem = if secret.is_empty() || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
                "must be printable ASCII without spaces, and not empty"
            } else if self.tokens[..index].iter().any(|earlier| earlier.secret == *secret) {
                "has the same secret as another"
            } else {
                continue;
            };
            return Err(Error::Token { name: name.clone(), problem });
        }
        Ok(())
    }
}
