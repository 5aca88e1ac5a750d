//! A worker's stream, as the network treats it.
//!
//! A stream keeps its order. Any message may be late, or be the one at which its direction breaks or
//! falls silent. Those that the contract makes up for may also be lost alone, and most may come twice.

use std::{fmt::Debug, sync::Arc, time::Duration};

use porpoise_proto::{
    AttachRequest, AttachResponse, attach_request::Message as Up, attach_response::Message as Down,
};
use tokio::{sync::mpsc, time::sleep};

use crate::world::World;

/// More than a worker sends before it gives up on a stream.
const BUFFER: usize = 1024;
const LATENCY: Duration = Duration::from_millis(3);

pub(crate) struct End<Out, In> {
    pub sender: mpsc::Sender<Out>,
    pub receiver: mpsc::Receiver<In>,
}

pub(crate) type WorkerEnd = End<AttachRequest, AttachResponse>;
pub(crate) type GatewayEnd = End<AttachResponse, AttachRequest>;

trait Message: Clone + Debug + Send + Sync + 'static {
    /// A report or an acknowledgement is sent once a stream, so it is lost only with its stream.
    fn may_be_lost(&self) -> bool;
    /// The copy follows before any other message, so an assignment never comes after its acknowledgement.
    fn may_repeat(&self) -> bool;
}

impl Message for AttachRequest {
    fn may_be_lost(&self) -> bool {
        matches!(self.message, Some(Up::Heartbeat(_) | Up::Credit(_)))
    }

    fn may_repeat(&self) -> bool {
        !matches!(self.message, Some(Up::Hello(_)))
    }
}

impl Message for AttachResponse {
    fn may_be_lost(&self) -> bool {
        matches!(self.message, Some(Down::Renewed(_) | Down::Assignments(_) | Down::Cancels(_)))
    }

    fn may_repeat(&self) -> bool {
        true
    }
}

pub(crate) fn connect(world: &Arc<World>) -> (WorkerEnd, GatewayEnd) {
    let ((up, from_worker), (down, from_gateway)) = (direction(world), direction(world));
    (End { sender: up, receiver: from_gateway }, End { sender: down, receiver: from_worker })
}

fn direction<M: Message>(world: &Arc<World>) -> (mpsc::Sender<M>, mpsc::Receiver<M>) {
    let ((sender, sent), (arrived, receiver)) = (mpsc::channel(BUFFER), mpsc::channel(BUFFER));
    world.spawn(carry(world.clone(), sent, arrived));
    (sender, receiver)
}

/// What was sent before the sender hung up or died is still carried.
async fn carry<M: Message>(world: Arc<World>, mut sent: mpsc::Receiver<M>, arrived: mpsc::Sender<M>) {
    while let Some(message) = sent.recv().await {
        let rates = *world.network.lock();
        let injects = |what, rate| {
            let is_injected = world.rng.within(0..=999) < rate;
            if is_injected {
                world.count(what);
                world.trace(format_args!("{what}: {message:?}"));
            }
            is_injected
        };
        if injects("streams broken", rates.breakage) {
            return;
        }
        if injects("streams silenced", rates.breakage) {
            return arrived.closed().await;
        }
        if message.may_be_lost() && injects("messages lost", rates.loss) {
            continue;
        }
        let copies = 1 + usize::from(message.may_repeat() && injects("messages repeated", rates.repeat));
        let longest = if injects("messages delayed", rates.delay) { world.scenario.lease } else { LATENCY };
        for message in std::iter::repeat_n(message, copies) {
            sleep(world.rng.up_to(longest)).await;
            if arrived.send(message).await.is_err() {
                return;
            }
        }
    }
}
