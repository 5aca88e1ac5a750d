use std::sync::Arc;

use futures::future::{BoxFuture, join};
use futures::{FutureExt, Stream};
use porpoise_engine::{Engine, Error, Retention, Shards, Start, TimerIndex, Unsent};
use porpoise_proto::{AttachRequest, AttachResponse};
use porpoise_schema::{Actor, RunId, api, record::Trace};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::auth::{Authenticator, Caller, FixedToken, Revocations, WorkerScope};
use crate::dispatcher::{Dispatcher, Inbox};
use crate::{
    channels::Sender, clock::Clock, context::Context, error::StartError, loops, random::Random, session,
    starts,
};

/// One gateway's logic, apart from the network. It spawns nothing and takes its time and its randomness from
/// its arguments, so that a simulation can run, freeze and drop it at will.
pub struct Node {
    pub(crate) cx: Arc<Context>,
}

impl Node {
    /// A node and its loops, which never end and must be polled for anything to happen. Once
    /// `stopping` is cancelled, workers' streams and long requests end.
    pub fn new(
        engine: Engine,
        tokens: &[FixedToken],
        clock: Clock,
        seed: u64,
        stopping: CancellationToken,
    ) -> (Arc<Self>, impl Future<Output = ()> + Send + use<>) {
        let (node, inbox) = Self::with_issuer(engine, tokens, None, clock, seed, stopping);
        let both = join(loops::dispatch(node.cx.clone(), inbox), loops::keep_time(node.cx.clone()));
        (node, both.map(drop))
    }

    /// One that also accepts the sign-ins of this provider, and leaves its loops to the caller.
    pub(crate) fn with_issuer(
        engine: Engine,
        tokens: &[FixedToken],
        issuer: Option<String>,
        clock: Clock,
        seed: u64,
        stopping: CancellationToken,
    ) -> (Arc<Self>, Inbox) {
        let ((dispatcher, inbox), random) = (Dispatcher::new(), Random::new(seed));
        engine.scheduler.set_shards(Shards::new(random.shard(), []));
        let cx = Arc::new(Context {
            auth: Authenticator::new(&engine, tokens, issuer),
            revocations: Revocations::new(&engine),
            worker_scope: WorkerScope::new(&engine),
            webhook_limits: Default::default(),
            refusal_limits: Default::default(),
            sender: Sender::new(),
            engine,
            clock,
            random,
            dispatcher,
            stopping,
        });
        (Arc::new(Self { cx }), inbox)
    }

    /// Never ends. Without it, this gateway starts no scheduled run.
    pub async fn run_schedules(&self) {
        loops::fire_timers(&self.cx, TimerIndex::Schedules).await;
    }

    /// Never ends. Every gateway runs it, and whichever gets to something first deletes it.
    pub async fn run_retention(&self, retention: Retention) {
        tokio::join!(biased; loops::delete_old_data(&self.cx, retention), loops::end_abandoned_backups(&self.cx));
    }

    /// Never ends. Without it, this gateway sends no alert.
    pub async fn run_alerts(&self) {
        let cx = &*self.cx;
        let send = |to, alert| async move { cx.sender.send(to, &alert, cx.clock.timestamp()).await }.boxed();
        tokio::join!(biased; loops::send_alerts(cx, &send), loops::find_stuck_runs(cx));
    }

    /// The same without a network: `send` takes the place of every channel's service.
    pub async fn run_alerts_with(
        &self,
        send: impl Fn(api::Alert) -> BoxFuture<'static, Result<(), Unsent>> + Sync,
    ) {
        let send = |_, alert| send(alert).boxed();
        tokio::join!(biased; loops::send_alerts(&self.cx, &send), loops::find_stuck_runs(&self.cx));
    }

    pub async fn authenticate(&self, secret: &str) -> Result<Option<Caller>, Error> {
        self.cx.auth.authenticate(secret, self.cx.clock.now()).await.map(Result::ok)
    }

    /// Serves a worker's stream until it ends. `Ok` means that the session is over and the worker has
    /// been told.
    pub async fn serve_worker(
        &self,
        caller: &Caller,
        up: impl Stream<Item = AttachRequest> + Unpin,
        down: &mpsc::Sender<AttachResponse>,
    ) -> Result<(), Status> {
        session::serve(&self.cx, caller, up, down).await
    }

    /// Returns once the run is durable, with whether this request made it.
    pub async fn start_run(
        &self,
        workflow: &str,
        body: &api::StartRun,
        idempotency_key: Option<&str>,
        by: &str,
        caller: Option<Trace>,
    ) -> Result<(api::Run, bool), StartError> {
        let (run, end) =
            starts::start(&self.cx, workflow, body, idempotency_key, &Actor::named(by), caller).await?;
        Ok((run, end.is_some()))
    }

    /// The new run once it is durable, or else the one that its idempotency key has made in the meantime.
    pub async fn commit_start(
        &self,
        start: Start,
        caller: Option<Trace>,
    ) -> Result<Result<api::Run, RunId>, StartError> {
        starts::commit(&self.cx, start, caller).await
    }

    /// It sorts after all that this node has made.
    pub fn new_run_id(&self, wall: i64) -> RunId {
        self.cx.random.run_id(wall)
    }
}
