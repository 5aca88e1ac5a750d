//! One gateway's logic, apart from the network.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use porpoise_engine::{Engine, Error, ExpectedEnd, Prepared, Shards, Start, StartRequest, Started};
use porpoise_schema::{Digest, RunId, api, record::Trace};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use tokio_util::sync::CancellationToken;

use crate::{
    Caller, Clock, FixedToken, auth::Tokens, dispatcher, expiry, grants::Grants, hooks::limits::Limits,
    http::admission::Admission, revocation::Revocations, timers,
};

/// How often, on average, whoever waits on a watch looks again in case it was lost.
const POLL: Duration = Duration::from_secs(5);

/// It spawns nothing and takes its time and its chance from its arguments, so that a simulation can
/// run, freeze and drop it at will.
pub struct Node {
    pub(crate) engine: Engine,
    pub(crate) clock: Clock,
    pub(crate) dispatcher: dispatcher::Handle,
    pub(crate) stopping: CancellationToken,
    pub(crate) hooks: Limits,
    pub(crate) admission: Admission,
    pub(crate) grants: Grants,
    pub(crate) revocations: Revocations,
    tokens: Tokens,
    chance: Mutex<Chance>,
}

struct Chance {
    random: Xoshiro256PlusPlus,
    last_run: Option<RunId>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("too many runs are waiting to be stored")]
    Busy,
    #[error(transparent)]
    Engine(#[from] Error),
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
        let (dispatcher, inbox) = dispatcher::channel();
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        engine.set_shards(Shards::new(random.random(), []));
        let chance = Mutex::new(Chance { random, last_run: None });
        let node = Arc::new(Self {
            engine,
            clock,
            dispatcher,
            stopping,
            hooks: Limits::default(),
            admission: Admission::default(),
            grants: Grants::default(),
            revocations: Revocations::default(),
            tokens: Tokens::new(tokens),
            chance,
        });
        let own = node.clone();
        let loops = async move {
            tokio::join!(
                dispatcher::run(&own, inbox),
                dispatcher::watch_queue(&own),
                timers::run(&own),
                expiry::run(&own)
            );
        };
        (node, loops)
    }

    pub async fn authenticate(&self, secret: &str) -> Result<Option<Caller>, Error> {
        self.tokens.find(&self.engine, Digest::of(secret.as_bytes())).await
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
        let (run, end) = self.start_expecting(workflow, body, idempotency_key, by, caller).await?;
        Ok((run, end.is_some()))
    }

    /// The same, with a way to wait for the run if this request made it.
    pub(crate) async fn start_expecting(
        &self,
        workflow: &str,
        body: &api::StartRun,
        idempotency_key: Option<&str>,
        by: &str,
        caller: Option<Trace>,
    ) -> Result<(api::Run, Option<ExpectedEnd<'_>>), StartError> {
        let now = self.clock.now();
        let request = StartRequest { id: self.new_run_id(now.wall), workflow, body, idempotency_key, by };
        let end = self.engine.expect_end(request.id);
        let first = match self.engine.prepare_start(&request, now).await? {
            Prepared::Repeat(first) => first,
            Prepared::Start(start) => match self.commit_start(*start, caller).await? {
                Ok(run) => return Ok((run, Some(end))),
                Err(first) => first,
            },
        };
        Ok((self.engine.repeated_run(first).await?, None))
    }

    /// The new run once it is durable, or else the one that its idempotency key has made in the meantime.
    pub async fn commit_start(
        &self,
        mut start: Start,
        caller: Option<Trace>,
    ) -> Result<Result<api::Run, RunId>, StartError> {
        if let Some(caller) = caller {
            self.engine.continue_trace(&mut start, caller);
        }
        let (id, run) = (start.id, self.engine.describe_start(&start));
        Ok(match self.dispatcher.start(start).await? {
            // Only the commit knows whether there was a place for it. Trouble now must not hide its id.
            Started::New if run.concurrency_key.is_some() => Ok(self.engine.run(id).await.unwrap_or(run)),
            Started::New => Ok(run),
            Started::Repeat(first) => Err(first),
        })
    }

    fn chance(&self) -> MutexGuard<'_, Chance> {
        self.chance.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// It sorts after all that this node has made.
    pub fn new_run_id(&self, wall: i64) -> RunId {
        let chance = &mut *self.chance();
        let id = RunId::after(chance.last_run, (wall / 1000).unsigned_abs(), chance.random.random());
        *chance.last_run.insert(id)
    }

    pub(crate) fn new_epoch(&self) -> u64 {
        self.chance().random.random()
    }

    /// Jittered, so that gateways do not all look at once.
    pub(crate) fn poll(&self) -> Duration {
        POLL.mul_f64(self.chance().random.random_range(0.75..1.25))
    }
}

/// Logs a loop's trouble with the store when it begins and when it ends, not at every pass.
pub(crate) struct Trouble {
    doing: &'static str,
    failing: bool,
}

impl Trouble {
    /// Keeps a loop from spinning on a store that refuses at once.
    const PAUSE: Duration = Duration::from_millis(200);

    pub(crate) fn new(doing: &'static str) -> Self {
        Self { doing, failing: false }
    }

    /// After an error, also pauses.
    pub(crate) async fn note<T>(&mut self, result: Result<T, impl std::fmt::Display>) -> Option<T> {
        match (&result, std::mem::replace(&mut self.failing, result.is_err())) {
            (Err(error), false) => tracing::warn!(%error, "cannot {}; still trying", self.doing),
            (Ok(_), true) => tracing::info!("can {} again", self.doing),
            _ => {}
        }
        if result.is_err() {
            tokio::time::sleep(Self::PAUSE).await;
        }
        result.ok()
    }
}
