//! A worker's stream, as the network treats it.
//!
//! A stream keeps its order. Any message may be late, or be the one at which its direction breaks or
//! falls silent. Those that the contract makes up for may also vanish alone, and most may come twice.

use std::{fmt::Debug, sync::Arc, time::Duration};

use porpoise_proto::{
    AttachRequest, AttachResponse, attach_request::Message as Up, attach_response::Message as Down,
};
use tokio::{sync::mpsc, time::sleep};

use crate::world::{World, lock};

/// More than a worker sends before it gives up on a stream.
const BUFFER: usize = 1024;
const LATENCY: Duration = Duration::from_millis(3);

/// The chance of each mishap, in thousandths of the messages.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Weather {
    pub delay: u64,
    pub loss: u64,
    pub repeat: u64,
    pub breakage: u64,
}

pub(crate) struct End<Out, In> {
    pub sender: mpsc::Sender<Out>,
    pub receiver: mpsc::Receiver<In>,
}

pub(crate) type WorkerEnd = End<AttachRequest, AttachResponse>;
pub(crate) type GatewayEnd = End<AttachResponse, AttachRequest>;

trait Message: Clone + Debug + Send + Sync + 'static {
    /// A report or an acknowledgement is sent once a stream, so it is lost only with its stream.
    fn may_vanish(&self) -> bool;
    /// The copy follows before any other message, so an assignment never comes after its acknowledgement.
    fn may_repeat(&self) -> bool;
}

impl Message for AttachRequest {
    fn may_vanish(&self) -> bool {
        matches!(self.message, Some(Up::Heartbeat(_) | Up::Credit(_)))
    }

    fn may_repeat(&self) -> bool {
        !matches!(self.message, Some(Up::Hello(_)))
    }
}

impl Message for AttachResponse {
    fn may_vanish(&self) -> bool {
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
        let weather = *lock(&world.weather);
        let strikes = |what, chance| {
            let struck = world.chance.within(0..=999) < chance;
            if struck {
                world.count(what);
                world.trace(format_args!("{what}: {message:?}"));
            }
            struck
        };
        if strikes("streams broken", weather.breakage) {
            return;
        }
        if strikes("streams silenced", weather.breakage) {
            return arrived.closed().await;
        }
        if message.may_vanish() && strikes("messages lost", weather.loss) {
            continue;
        }
        let copies = 1 + usize::from(message.may_repeat() && strikes("messages repeated", weather.repeat));
        let longest = if strikes("messages delayed", weather.delay) { world.scenario.lease } else { LATENCY };
        for message in std::iter::repeat_n(message, copies) {
            sleep(world.chance.up_to(longest)).await;
            if arrived.send(message).await.is_err() {
                return;
            }
        }
    }
}
