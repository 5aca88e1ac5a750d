//! Ends what a token has under way once it is revoked, through whichever gateway.

use std::task::{Context, Poll};
use std::{collections::BTreeMap, pin::Pin, time::Duration};

use axum::body::{Body, Bytes, HttpBody};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared, WeakShared};
use hyper::body::{Frame, SizeHint};
use parking_lot::Mutex;
use porpoise_engine::Engine;
use porpoise_schema::Digest;

use super::caller::Caller;
use crate::random::Random;

pub(crate) const REVOKED: &str = "the token has been revoked";
/// Most requests end sooner, and so cost the store no watch.
const WATCH_AFTER: Duration = Duration::from_millis(100);

/// All that one token has under way shares one watch, which lasts as long as any of it does.
pub(crate) struct Revocations {
    engine: Engine,
    watches: Mutex<BTreeMap<Digest, WeakShared<BoxFuture<'static, ()>>>>,
}

/// A future that ends when a token is revoked, and so never for a fixed one.
#[derive(Clone)]
pub(crate) struct Revoked(Option<Shared<BoxFuture<'static, ()>>>);

impl Revocations {
    pub fn new(engine: &Engine) -> Self {
        Self { engine: engine.clone(), watches: Mutex::default() }
    }

    pub fn watch(&self, caller: &Caller, random: &Random) -> Revoked {
        if caller.is_fixed {
            return Revoked(None);
        }
        let mut watches = self.watches.lock();
        if let Some(watch) = watches.get(&caller.secret).and_then(WeakShared::upgrade) {
            return Revoked(Some(watch));
        }
        let (engine, secret, poll) = (self.engine.clone(), caller.secret, random.poll_interval());
        let watch = async move {
            tokio::time::sleep(WATCH_AFTER).await;
            Box::pin(engine.tokens.revoked(secret, poll)).await
        };
        let watch = watch.boxed().shared();
        watches.retain(|_, watch| watch.upgrade().is_some());
        watches.extend(watch.downgrade().map(|watch| (secret, watch)));
        Revoked(Some(watch))
    }
}

impl Future for Revoked {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        self.0.as_mut().map_or(Poll::Pending, |watch| watch.poll_unpin(context))
    }
}

impl Revoked {
    /// `None` if the token is revoked first.
    pub(crate) async fn before<T>(self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self => None,
            done = work => Some(done),
        }
    }

    /// Has a request's body fail then.
    pub(crate) fn ends(&self, body: Body) -> Body {
        if self.0.is_none() || body.is_end_stream() {
            return body;
        }
        Body::new(Revocable { body, revoked: Some(self.clone()) })
    }

    /// The same for an answer that is made as it is read.
    pub(crate) fn ends_stream(&self, body: Body) -> Body {
        if body.size_hint().exact().is_some() { body } else { self.ends(body) }
    }
}

struct Revocable {
    body: Body,
    /// `None` once it has ended.
    revoked: Option<Revoked>,
}

impl HttpBody for Revocable {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        self.revoked.take_if(|revoked| revoked.poll_unpin(context).is_ready());
        if self.revoked.is_none() {
            return Poll::Ready(Some(Err(axum::Error::new(REVOKED))));
        }
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
