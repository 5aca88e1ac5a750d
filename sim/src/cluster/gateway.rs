//! A gateway's process: a real [`Node`] that can be frozen, killed and started again.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use futures::future::{BoxFuture, join};
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt};
use porpoise_engine::{Engine, Error};
use porpoise_gateway::{Clock, Node};
use porpoise_store::Memory;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{channel::receive_alert, link::GatewayEnd, store::open_engine};
use crate::{scenario::EPOCH, world::World};

const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

/// What a request finds in a gateway that is up.
pub(crate) struct Serving {
    pub node: Arc<Node>,
    pub engine: Engine,
    pub clock: Clock,
}

enum Command {
    Call(Box<dyn FnOnce(Arc<Serving>) -> BoxFuture<'static, ()> + Send>),
    Freeze(Duration),
    Kill(Duration),
}

#[derive(Clone)]
pub(crate) struct Gateway {
    commands: mpsc::UnboundedSender<Command>,
    /// How far its wall clock is ahead, in microseconds.
    offset: Arc<AtomicI64>,
}

impl Gateway {
    pub fn start(world: &Arc<World>, memory: &Memory) -> Self {
        let (commands, inbox) = mpsc::unbounded_channel();
        let gateway = Self { commands, offset: Arc::default() };
        gateway.step_clock(world);
        let process =
            Process { world: world.clone(), memory: memory.clone(), offset: gateway.offset.clone() };
        world.spawn(process.run(inbox));
        gateway
    }

    /// Runs `request` inside the gateway, where it freezes and dies with it. A gateway that is down
    /// closes the channel.
    pub fn call<T, F>(&self, request: impl FnOnce(Arc<Serving>) -> F + Send + 'static) -> oneshot::Receiver<T>
    where
        T: Send + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        let (reply, replied) = oneshot::channel();
        let call = |serving| request(serving).map(|answer| drop(reply.send(answer))).boxed();
        self.send(Command::Call(Box::new(call)));
        replied
    }

    /// A worker's secret is its name.
    pub fn attach(&self, mut link: GatewayEnd, secret: String) {
        // The worker learns of the stream's end from the link.
        drop(self.call(|serving| async move {
            let Ok(caller) = serving.node.authenticate(&secret).await else { return Ok(()) };
            let caller = caller.expect("each worker has a token");
            let up = stream::poll_fn(|context| link.receiver.poll_recv(context));
            serving.node.serve_worker(&caller, up, &link.sender).await
        }));
    }

    pub fn freeze(&self, time: Duration) {
        self.send(Command::Freeze(time));
    }

    pub fn kill(&self, down_for: Duration) {
        self.send(Command::Kill(down_for));
    }

    pub fn step_clock(&self, world: &World) {
        let skew = world.scenario.skew;
        let offset = world.rng.up_to(2 * skew).as_micros() as i64 - skew.as_micros() as i64;
        self.offset.store(offset, Ordering::Relaxed);
    }

    fn send(&self, command: Command) {
        // The process is gone only after a panic, which has been reported.
        let _ = self.commands.send(command);
    }
}

struct Process {
    world: Arc<World>,
    memory: Memory,
    offset: Arc<AtomicI64>,
}

impl Process {
    async fn run(self, mut inbox: mpsc::UnboundedReceiver<Command>) {
        let mut down_for = Duration::ZERO;
        loop {
            let refuse = async { while inbox.recv().await.is_some() {} };
            let (serving, loops) = tokio::select! {
                biased;
                booted = self.boot(down_for) => booted,
                () = refuse => return,
            };
            let mut work = FuturesUnordered::from_iter([loops]);
            let mut outdated = pin!(self.until_outdated(&serving.engine));
            down_for = loop {
                tokio::select! {
                    biased;
                    command = inbox.recv() => match command {
                        Some(Command::Call(call)) => work.push(call(serving.clone())),
                        Some(Command::Freeze(time)) => sleep(time).await,
                        Some(Command::Kill(down_for)) => break down_for,
                        None => return,
                    },
                    _ = work.next() => {}
                    () = &mut outdated => break Duration::ZERO,
                }
            };
        }
    }

    /// Keeps the gateway registered, and helps with a migration, in a seed that has an upgrade.
    async fn until_outdated(&self, engine: &Engine) {
        if self.world.scenario.upgrade_at.is_none() {
            return std::future::pending().await;
        }
        let registration = engine.upgrades.registration(self.world.rng.seed(), String::new(), String::new());
        let mut registration = registration.expect("the store is shared");
        while !matches!(engine.upgrades.follow(RENEWAL_INTERVAL).await, Err(Error::Format { .. })) {
            // As a real gateway does, it tries again.
            let _ = registration.renew().await;
        }
        self.world.count("gateways fenced");
    }

    async fn boot(&self, after: Duration) -> (Arc<Serving>, BoxFuture<'static, ()>) {
        sleep(after).await;
        let engine = loop {
            let is_next = self.world.scenario.upgrade_at.is_some_and(|at| at <= self.world.now());
            match open_engine(&self.world, &self.memory, is_next).await {
                Err(Error::Store(_)) => {}
                Err(Error::Format { .. }) if !is_next => {}
                opened => break opened.expect("the store has this build's format"),
            }
        };
        let seed = self.world.rng.seed();
        let (node, loops) = Node::new(engine.clone(), &[], self.clock(), seed, CancellationToken::new());
        let (own, world) = (node.clone(), self.world.clone());
        let send = move |alert| receive_alert(world.clone(), alert).boxed();
        let loops = join(loops, async move { join(own.run_schedules(), own.run_alerts_with(send)).await })
            .map(|_| panic!("a gateway's loops have ended"));
        (Arc::new(Serving { node, engine, clock: self.clock() }), loops.boxed())
    }

    fn clock(&self) -> Clock {
        let (world, offset) = (self.world.clone(), self.offset.clone());
        Clock::new(move || EPOCH + world.now().as_micros() as i64 + offset.load(Ordering::Relaxed))
    }
}
