//! Ends what a token or a sign-in has under way once it is revoked, expires or loses a role, through whichever gateway.

use std::task::{Context, Poll};
use std::{collections::BTreeMap, pin::Pin, time::Duration};

use axum::body::{Body, Bytes, HttpBody};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared, WeakShared};
use hyper::body::{Frame, SizeHint};
use parking_lot::Mutex;
use porpoise_engine::Engine;
use porpoise_schema::{Actor, Digest};

use super::{caller::Caller, policy::Roles};
use crate::{clock::Clock, random::Random};

/// Most requests end sooner, and so cost the store no watch.
const WATCH_AFTER: Duration = Duration::from_millis(100);

/// Why what a caller has under way must end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Ending {
    #[error("the {0} has been revoked")]
    Revoked(&'static str),
    #[error("the {0} has expired")]
    Expired(&'static str),
    /// The roles that are left may still allow it, so it is worth sending again.
    #[error("a role has been taken back since the request began")]
    Demoted,
}

type Watch = BoxFuture<'static, Ending>;

/// All that one secret has under way with the same roles shares one watch, which lasts as long as any of it does.
pub(crate) struct Revocations {
    engine: Engine,
    watches: Mutex<BTreeMap<Digest, (Roles, WeakShared<Watch>)>>,
}

/// A future that ends when a caller's access does, and so never for a fixed token.
#[derive(Clone)]
pub(crate) struct Revoked(Option<Shared<Watch>>);

impl Revocations {
    pub fn new(engine: &Engine) -> Self {
        Self { engine: engine.clone(), watches: Mutex::default() }
    }

    pub fn watch(&self, caller: &Caller, clock: &Clock, random: &Random) -> Revoked {
        if caller.is_fixed {
            return Revoked(None);
        }
        let mut watches = self.watches.lock();
        let shared = watches.get(&caller.secret).filter(|(roles, _)| *roles == caller.roles);
        if let Some(watch) =
            shared.and_then(|(_, watch)| watch.upgrade()).filter(|watch| watch.peek().is_none())
        {
            return Revoked(Some(watch));
        }
        let (engine, watched, clock, poll) =
            (self.engine.clone(), caller.clone(), clock.clone(), random.poll_interval());
        let watch = async move {
            tokio::time::sleep(WATCH_AFTER).await;
            Box::pin(ending(&engine, &watched, &clock, poll)).await
        };
        let watch = watch.boxed().shared();
        watches.retain(|_, (_, watch)| watch.upgrade().is_some());
        watches.extend(watch.downgrade().map(|watch| (caller.secret, (caller.roles.clone(), watch))));
        Revoked(Some(watch))
    }
}

async fn ending(engine: &Engine, caller: &Caller, clock: &Clock, poll: Duration) -> Ending {
    let Actor { name, is_person, groups, .. } = &caller.actor;
    let what = if *is_person { "sign-in" } else { "token" };
    let expires_at = caller.expires_at.map_or(i64::MAX, |at| at.as_microsecond());
    let expired = async {
        // In steps, since the wall clock may be set.
        while let left @ 1.. = expires_at.saturating_sub(clock.now().wall) {
            tokio::time::sleep(poll.min(Duration::from_micros(left as u64))).await;
        }
    };
    let is_enough = |grants| Roles::granted(grants).cover(&caller.roles);
    tokio::select! {
        biased;
        () = expired => Ending::Expired(what),
        () = engine.tokens.revoked(caller.secret, poll), if !is_person => Ending::Revoked(what),
        () = engine.sign_ins.revoked(caller.secret, poll), if *is_person => Ending::Revoked(what),
        () = engine.grants.until_short(name, groups, is_enough, poll), if *is_person => Ending::Demoted,
    }
}

impl Future for Revoked {
    type Output = Ending;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Ending> {
        self.0.as_mut().map_or(Poll::Pending, |watch| watch.poll_unpin(context))
    }
}

impl Revoked {
    pub(crate) async fn before<T>(self, work: impl Future<Output = T>) -> Result<T, Ending> {
        tokio::select! {
            biased;
            ending = self => Err(ending),
            done = work => Ok(done),
        }
    }

    /// Has a request's body fail then.
    pub(crate) fn ends(&self, body: Body) -> Body {
        if self.0.is_none() || body.is_end_stream() {
            return body;
        }
        Body::new(Revocable { body, revoked: Ok(self.clone()) })
    }

    /// The same for an answer that is made as it is read.
    pub(crate) fn ends_stream(&self, body: Body) -> Body {
        if body.size_hint().exact().is_some() { body } else { self.ends(body) }
    }
}

struct Revocable {
    body: Body,
    revoked: Result<Revoked, Ending>,
}

impl HttpBody for Revocable {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        if let Ok(Poll::Ready(ending)) = self.revoked.as_mut().map(|revoked| revoked.poll_unpin(context)) {
            self.revoked = Err(ending);
        }
        if let Err(ending) = self.revoked {
            return Poll::Ready(Some(Err(axum::Error::new(ending))));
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
