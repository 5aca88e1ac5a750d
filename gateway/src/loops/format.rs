//! Follows the store's format, and tells the other gateways which formats this one can serve.

use std::{convert::Infallible, time::Duration};

use porpoise_engine::{Error, Registration};
use tokio::time::{sleep, timeout};

use crate::{backoff::ErrorBackoff, context::Context};

/// A stop is not held up for longer by a store that is away.
const DEREGISTER_TIMEOUT: Duration = Duration::from_secs(2);

/// Ends when a newer gateway has begun to migrate the store, which from then on refuses this one.
pub(crate) async fn until_outdated(cx: &Context) -> Error {
    let mut backoff = ErrorBackoff::new("follow the store's format");
    loop {
        match cx.engine.upgrades.follow(cx.random.poll_interval()).await {
            Err(error @ Error::Format { .. }) => return error,
            result => backoff.check(result).await,
        };
    }
}

/// Keeps the gateway registered until `serving` ends.
pub(crate) async fn registered(cx: &Context, url: String, serving: impl Future<Output = ()>) {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let Some(mut registration) = cx.engine.upgrades.registration(rand::random(), host, url) else {
        return serving.await;
    };
    tokio::select! {
        () = serving => {}
        never = renew(cx, &mut registration) => match never {},
    }
    // If this fails, the entry expires.
    let _ = timeout(DEREGISTER_TIMEOUT, registration.remove()).await;
}

async fn renew(cx: &Context, registration: &mut Registration) -> Infallible {
    let mut backoff = ErrorBackoff::new("register this gateway");
    loop {
        if backoff.check(registration.renew().await).await.is_some() {
            sleep(cx.random.poll_interval()).await;
        }
    }
}
