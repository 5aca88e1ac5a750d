//! Requests to the provider.

use std::{path::Path, time::Duration};

use futures::future::BoxFuture;
use openidconnect::{AsyncHttpClient, HttpRequest, HttpResponse};
use porpoise_tls::Trust;
use url::{Host, Url};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 1 << 20;

pub(super) struct Client(reqwest::Client);

#[derive(Debug, thiserror::Error)]
#[error("cannot reach {origin}: {cause}")]
pub(super) struct Unreachable {
    origin: String,
    cause: String,
}

/// Whether a secret that is sent there is safe from the network.
pub(super) fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && is_loopback(url)
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    }
}

impl Client {
    pub fn new(issuer: &Url, ca_cert: Option<&Path>) -> Result<Self, String> {
        let trust = ca_cert.map_or_else(|| Ok(Trust::system()), Trust::file)?;
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(trust.http(None))
            // The client's secret goes where the provider's document says, and nowhere else.
            .redirect(reqwest::redirect::Policy::none())
            // Sign-ins are far apart, and a code cannot be sent again if an old connection turns out to be dead.
            .pool_max_idle_per_host(0)
            .timeout(TIMEOUT)
            .user_agent(concat!("porpoise/", env!("CARGO_PKG_VERSION")));
        let builder = if is_loopback(issuer) { builder.no_proxy() } else { builder };
        builder.build().map(Self).map_err(|error| error.to_string())
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, String> {
        let explain = |error: reqwest::Error| porpoise_tls::root_cause(&error, "--oidc-ca-cert");
        let request = reqwest::Request::try_from(request).map_err(explain)?;
        if !is_private(request.url()) {
            return Err("it is not https://".into());
        }
        let mut response = self.0.execute(request).await.map_err(explain)?;
        let mut answer = HttpResponse::default();
        (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
        while let Some(piece) = response.chunk().await.map_err(explain)? {
            answer.body_mut().extend_from_slice(&piece);
            if answer.body().len() > MAX_ANSWER_BYTES {
                return Err("its answer is over the limit of 1 MiB".into());
            }
        }
        Ok(answer)
    }
}

impl<'c> AsyncHttpClient<'c> for Client {
    type Error = Unreachable;
    type Future = BoxFuture<'c, Result<HttpResponse, Unreachable>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        let origin = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        Box::pin(async move { self.send(request).await.map_err(|cause| Unreachable { origin, cause }) })
    }
}
