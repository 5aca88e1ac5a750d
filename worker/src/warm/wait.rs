//! A call's wait for a host.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::FutureExt;
use porpoise_proto::Report;
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

use super::batch;
use super::pool::{Grant, Key, Member, Pool, Turn};
use crate::{environments::Environment, session::LeaseDeadlines, supervisor::Supervisor};

/// How often a call that waits asks whether to start a host, if nothing else has happened.
const LOOK_AGAIN: Duration = Duration::from_millis(25);

pub(crate) struct Request {
    pub key: Key,
    pub environment: Option<Arc<Environment>>,
    /// The encoded [`Call`](crate::supervisor::Call), if it may be made in a batch.
    pub call: Option<Vec<u8>>,
}

pub(crate) enum Waited<'a> {
    /// It is to start a host.
    Start(Turn<'a>),
    Warm(Turn<'a>, Supervisor),
    /// A batch has begun the call, and the supervisor goes on with it as with any other.
    Running(Turn<'a>, Supervisor),
    /// A batch has made the call.
    Ended(Report),
    /// It was stopped before it began.
    Withdrawn,
}

/// It must not be dropped, since a batch may have the call: `stopped` is the way to end it early.
pub(crate) async fn wait<'a>(
    pool: &'a Pool,
    Request { key, environment, call }: Request,
    lease: &watch::Sender<LeaseDeadlines>,
    stopped: impl Future<Output = ()>,
) -> Waited<'a> {
    let (grant, mut granted) = oneshot::channel();
    let id = pool.next_id();
    pool.enqueue(&key, environment.clone(), Member { id, call, grant });
    let (mut stopped, mut is_stopped) = (pin!(stopped.fuse()), false);
    loop {
        let grant = tokio::select! {
            biased;
            () = &mut stopped => {
                is_stopped = true;
                None
            }
            grant = timeout(LOOK_AGAIN, &mut granted) => grant.ok(),
        };
        let Some(grant) = grant else {
            if pool.look_again(&key, is_stopped.then_some(id)) {
                return Waited::Withdrawn;
            }
            continue;
        };
        match grant.expect("every call that waits gets a grant") {
            Grant::Start(host) if is_stopped => drop(pool.turn(key, host)),
            Grant::Start(host) => return Waited::Start(pool.turn(key, host)),
            Grant::Warm(host, supervisor) if is_stopped => pool.turn(key, host).keep_unused(supervisor),
            Grant::Warm(host, supervisor) => return Waited::Warm(pool.turn(key, host), supervisor),
            Grant::Running(host, supervisor) => return Waited::Running(pool.turn(key, host), supervisor),
            Grant::Ended(report) => return Waited::Ended(report),
            Grant::Again(_) if is_stopped => {}
            Grant::Again(call) => {
                let grant;
                (grant, granted) = oneshot::channel();
                pool.enqueue(&key, environment.clone(), Member { id, call, grant });
                continue;
            }
            Grant::Batch { host, supervisor, others, .. } if is_stopped => {
                others.into_iter().for_each(Member::send_back);
                pool.turn(key, host).keep_unused(supervisor);
            }
            Grant::Batch { host, supervisor, own, mut others } => {
                let grant;
                (grant, granted) = oneshot::channel();
                others.insert(0, Member { id, call: Some(own), grant });
                let lease = *lease.borrow();
                Box::pin(batch::carry_out(pool.turn(key.clone(), host), supervisor, others, lease)).await;
                continue;
            }
        }
        return Waited::Withdrawn;
    }
}
