use std::{collections::BTreeMap, sync::Arc, time::Duration};

use porpoise_engine::{
    Batch, Claim, Dispatched, Engine, Error, Launch, Now, Offer, Prepared, Report, Start, StartRequest,
    Started,
};
use porpoise_schema::record::{self, Outcome};
use porpoise_schema::{Actor, Digest, Project, RunId, RunState, SessionId, TaskState, api, workflow};
use porpoise_store::{Direction, Memory, Store};
use serde_json::{Value, json};

pub struct Rig {
    pub memory: Memory,
    pub engine: Engine,
    pub now: Now,
    last_run: Option<RunId>,
    streams: u64,
}

/// The first moment of 2030.
pub const START: Now = Now { wall: 1_893_456_000_000_000, steady: 1_893_456_000_000_000 };

pub fn tester() -> Actor {
    Actor::named("tester")
}

pub fn name(claim: &Claim) -> &str {
    &claim.plan.task(claim.attempt.task).name
}

pub fn names(claims: &[Claim]) -> Vec<&str> {
    claims.iter().map(name).collect()
}

pub fn ended(claim: &Claim, outcome: Outcome) -> Report {
    Report::bare(claim.session, claim.attempt, outcome, "it said so".into())
}

pub fn succeeded(claim: &Claim) -> Report {
    ended(claim, Outcome::Succeeded)
}

pub fn failed(claim: &Claim) -> Report {
    ended(claim, Outcome::Failed)
}

/// A function's success.
pub fn returning(claim: &Claim, result: &Value) -> Report {
    Report { outputs: json!({"result": result}).to_string().into(), ..succeeded(claim) }
}

/// An answer that fails the tasks and items with these names.
pub fn failing(names: &[&str]) -> impl Fn(&Claim) -> Report {
    move |claim| {
        if names.contains(&&*claim.plan.name(claim.attempt.task)) { failed(claim) } else { succeeded(claim) }
    }
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}

/// A workflow of no-op tasks, given as each one's name and other keys.
pub fn flow(tasks: impl IntoIterator<Item = (impl ToString, Value)>) -> Value {
    let with_body = |(name, mut task): (_, Value)| {
        task["noop"] = json!({});
        (ToString::to_string(&name), task)
    };
    json!({"name": "w", "tasks": tasks.into_iter().map(with_body).collect::<serde_json::Map<_, _>>()})
}

/// A function that takes the result of each of its needs, under that one's name.
pub fn calling(needs: &[&str]) -> Value {
    let args = needs.iter().map(|need| (*need, format!("${{{{ tasks.{need}.outputs.result }}}}")));
    json!({"needs": needs, "function": {"call": "m:f", "args": Value::from_iter(args)}})
}

impl Rig {
    pub async fn new() -> Self {
        Self::seeded(0).await
    }

    pub async fn seeded(seed: u64) -> Self {
        let memory = Memory::new(seed);
        let engine = Engine::open(Store::new(memory.clone()), "http://gateway").await.unwrap();
        Self { memory, engine, now: START, last_run: None, streams: 0 }
    }

    /// Another gateway's engine on the same store, with nothing cached.
    pub async fn other_engine(&self) -> Engine {
        Engine::open(Store::new(self.memory.clone()), "http://other").await.unwrap()
    }

    /// Stores a blob that `default` owns.
    pub async fn upload(&self, content: &[u8]) -> Digest {
        let digest = self.engine.blobs.put(content, self.now).await.unwrap();
        self.engine.blob_access.add_owner(&Project::default(), digest, &tester(), self.now).await.unwrap();
        digest
    }

    pub async fn apply(&self, source: impl ToString) -> porpoise_engine::Applied {
        let source = source.to_string();
        let parsed = workflow::parse(source.as_bytes()).unwrap();
        self.engine
            .workflows
            .apply(
                &Project::default(),
                parsed,
                source.as_bytes(),
                Vec::new(),
                &Actor::named("tester"),
                self.now,
            )
            .await
            .unwrap()
    }

    pub async fn prepare(&mut self, body: Value, key: Option<&str>) -> Result<Prepared, Error> {
        self.prepare_of("w", body, key).await
    }

    async fn prepare_of(
        &mut self,
        workflow: &str,
        body: Value,
        key: Option<&str>,
    ) -> Result<Prepared, Error> {
        let id = *self.last_run.insert(RunId::after(self.last_run, 1, [0; 10]));
        let body = &serde_json::from_value(body).unwrap();
        self.engine
            .starts
            .prepare(&StartRequest { id, workflow, body, idempotency_key: key, by: "tester" }, self.now)
            .await
    }

    pub async fn prepared(&mut self, body: Value, key: Option<&str>) -> Start {
        let Ok(Prepared::Start(start)) = self.prepare(body, key).await else {
            panic!("the start is refused")
        };
        *start
    }

    pub async fn prepared_of(&mut self, workflow: &str) -> Start {
        let Ok(Prepared::Start(start)) = self.prepare_of(workflow, json!({}), None).await else {
            panic!("the start is refused")
        };
        *start
    }

    pub async fn start(&mut self, body: Value) -> RunId {
        self.start_of("w", body).await
    }

    pub async fn start_of(&mut self, workflow: &str, body: Value) -> RunId {
        let Prepared::Start(start) = self.prepare_of(workflow, body, None).await.unwrap() else {
            panic!("a repeat")
        };
        let batch = Batch { starts: vec![*start.clone()], ..Batch::default() };
        assert_eq!(
            self.engine.scheduler.dispatch(&batch, self.now).await.unwrap().starts,
            [Ok(Started::New)]
        );
        start.id
    }

    pub async fn run_of(&mut self, source: impl ToString) -> RunId {
        self.apply(source).await;
        self.start(json!({})).await
    }

    pub async fn worker(&mut self, slots: u32) -> Offer {
        self.worker_with(slots, |_| {}).await
    }

    pub async fn worker_with(&mut self, slots: u32, change: impl FnOnce(&mut record::Worker)) -> Offer {
        self.streams += 1;
        let mut worker = record::Worker {
            name: format!("w{}", self.streams),
            groups: vec!["default".into()],
            task_types: vec!["noop".into(), "shell".into(), "function".into()],
            slots,
            lease_ms: 60_000,
            epoch: self.streams,
            status: record::Status { at: self.now.wall, capacity: slots, ..Default::default() },
            ..Default::default()
        };
        change(&mut worker);
        let session = SessionId([self.streams as u8; 16]);
        self.engine.sessions.attach(session, &worker, false).await.unwrap();
        let capacity = worker.status.capacity;
        Offer::new(session, Arc::new(worker), capacity)
    }

    /// One commit that records `reports` and claims for `worker`.
    pub async fn turn(&self, worker: &Offer, reports: impl IntoIterator<Item = Report>) -> Vec<Claim> {
        self.dispatch(worker, reports).await.claims
    }

    /// The same, with all its outcome.
    pub async fn dispatch(&self, worker: &Offer, reports: impl IntoIterator<Item = Report>) -> Dispatched {
        let batch = Batch {
            starts: vec![],
            reports: reports.into_iter().collect(),
            offers: vec![worker.clone()],
            ..Batch::default()
        };
        self.commit(&batch).await
    }

    /// As a gateway does it.
    pub async fn commit(&self, batch: &Batch) -> Dispatched {
        let staged = self.engine.scheduler.pipeline().stage(batch, self.now).await;
        staged.finish(batch, self.now).await.unwrap()
    }

    /// Launches one of the claims of `outcome`, as a gateway does.
    pub async fn launch(&self, outcome: &Dispatched, claim: &Claim) -> Result<Option<Launch>, Error> {
        let script = claim.plan.task(claim.attempt.task).body.script().unwrap();
        self.engine.launcher.launch_from(outcome.prefetched.as_ref(), claim, script).await
    }

    /// Moves the clock and fires all that is due. Returns the time to the next timer.
    pub async fn pass(&mut self, time: Duration) -> Option<Duration> {
        self.now = self.now.after(time);
        loop {
            match self.engine.scheduler.fire_timers(self.now).await.unwrap() {
                Some(Duration::ZERO) => {}
                next => return next,
            }
        }
    }

    pub async fn settle(&mut self) {
        self.pass(Duration::ZERO).await;
    }

    /// Runs all that can run without the clock moving, and returns the names in the order claimed.
    pub async fn drain(&mut self, worker: &Offer, mut answer: impl FnMut(&Claim) -> Report) -> Vec<String> {
        let (mut order, mut reports) = (Vec::new(), Vec::new());
        loop {
            self.settle().await;
            let had_reports = !reports.is_empty();
            let claims = self.turn(worker, reports).await;
            if claims.is_empty() && !had_reports {
                return order;
            }
            order.extend(claims.iter().map(|claim| name(claim).to_owned()));
            reports = claims.iter().map(&mut answer).collect();
        }
    }

    pub async fn run(&self, id: RunId) -> api::Run {
        self.engine.runs.get(id).await.unwrap()
    }

    /// Oldest first.
    pub async fn runs_of(&self, workflow: &str) -> Vec<RunId> {
        let listed =
            self.engine.runs.list(&Project::default(), Some(workflow), None, None, 1000).await.unwrap();
        listed.items.iter().rev().map(|run| run.id.parse().unwrap()).collect()
    }

    pub async fn state(&self, id: RunId) -> RunState {
        self.run(id).await.state
    }

    /// The states of runs, as words.
    pub async fn run_states(&self, ids: &[RunId]) -> String {
        let states = futures::future::join_all(ids.iter().map(|&id| self.state(id))).await;
        Vec::from_iter(states.into_iter().map(RunState::as_str)).join(" ")
    }

    /// The time of a new request, which is never that of the one before.
    pub fn tick(&mut self) -> Now {
        self.now = self.now.after(Duration::from_micros(1));
        self.now
    }

    pub async fn cancel(&mut self, id: RunId) {
        let now = self.tick();
        self.engine.control.cancel(id, &Actor::named("tester"), now).await.unwrap();
        self.settle().await;
    }

    pub async fn set_paused(&mut self, id: RunId, paused: bool) {
        let now = self.tick();
        self.engine.control.set_paused(id, paused, &Actor::named("tester"), now).await.unwrap();
    }

    pub async fn retry(&mut self, id: RunId, request: Value) -> Result<Vec<String>, Error> {
        let now = self.tick();
        self.engine
            .retries
            .retry(id, &serde_json::from_value(request).unwrap(), &Actor::named("tester"), now)
            .await
    }

    pub async fn mark(&mut self, id: RunId, task: &str, request: Value) -> Result<Vec<String>, Error> {
        let (now, task) = (self.tick(), self.engine.tasks.find(id, task).await?);
        self.engine
            .retries
            .mark(id, task, &serde_json::from_value(request).unwrap(), &Actor::named("tester"), now)
            .await
    }

    pub async fn set_pool(&self, name: &str, limit: u32) {
        self.engine.pools.set(name, limit, &Actor::named("tester"), self.now).await.unwrap();
    }

    /// Its places in use, and the tasks that wait.
    pub async fn pool(&self, name: &str) -> (u32, u64) {
        let pool = self.engine.pools.get(name).await.unwrap();
        (pool.in_use, pool.waiting)
    }

    pub async fn task(&self, id: RunId, name: &str) -> api::Task {
        let index = self.engine.tasks.find(id, name).await.unwrap();
        self.engine.tasks.list(id, index, 1, self.now).await.unwrap().items.remove(0)
    }

    pub async fn reason(&self, id: RunId, name: &str) -> String {
        self.task(id, name).await.reason.unwrap()
    }

    pub async fn states(&self, id: RunId) -> BTreeMap<String, TaskState> {
        let (mut states, mut first) = (BTreeMap::new(), Some(0));
        while let Some(from) = first {
            let page = self.engine.tasks.list(id, from, 1000, self.now).await.unwrap();
            states.extend(page.items.into_iter().map(|task| (task.name, task.state)));
            first = page.next.map(|next| next.parse().unwrap());
        }
        states
    }

    /// Each task as `name=state`, in the order of the names.
    pub async fn summary(&self, id: RunId) -> String {
        self.states(id)
            .await
            .iter()
            .map(|(name, state)| format!("{name}={state}"))
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub async fn stored(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.engine.store().transact(|tx| async move { tx.snapshot_get(key).await }).await.unwrap()
    }

    pub async fn overwrite(&self, key: Vec<u8>, value: &[u8]) {
        let write = self.engine.store().transact(|tx| {
            tx.set(key.clone(), value.to_vec());
            async { Ok::<_, Error>(()) }
        });
        write.await.unwrap();
    }

    /// Nothing is queued, held or waiting under a timer.
    pub async fn assert_at_rest(&mut self) {
        assert_eq!(self.pass(Duration::ZERO).await, None, "a timer is left");
        let queue = self.engine.store().transact(|tx| async move {
            tx.snapshot_range(porpoise_schema::keys::ready("default"), 1, Direction::Forward).await
        });
        assert_eq!(queue.await.unwrap(), []);
        for (session, worker) in self.engine.sessions.all().await.unwrap() {
            assert_eq!(self.engine.sessions.held(session, worker.epoch).await.unwrap(), []);
        }
        assert!(
            self.engine
                .workers
                .list(None, None, 1000, self.now)
                .await
                .unwrap()
                .items
                .iter()
                .all(|worker| worker.running == 0)
        );
    }
}
