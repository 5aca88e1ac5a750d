//! A model of many gateways on one FoundationDB: the real gateway, engine and worker session, on virtual time.
//!
//! The store has FoundationDB's round trips and conflict rules and no limit of its own, and each gateway has one core.
//! `docs/simulation.md` says what the model leaves out.

mod store;
mod touches;
mod worker;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use porpoise_engine::{Engine, Now};
use porpoise_gateway::{Clock, FixedToken, Node};
use porpoise_schema::{Actor, Project, Role, api::StartRun, workflow};
use porpoise_store::{Memory, Store};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

pub use self::store::Costs;
use self::store::Remote;
pub use self::touches::SharedKey;
use self::touches::Touches;
use crate::scenario::EPOCH;

const WORKFLOW: &str = "w";
const TOKEN: &str = "worker";
/// For how long the first gateways and the last have been there when runs begin, and how long those have to spread out.
const FIRST_AGE: Duration = Duration::from_secs(8);
const LAST_AGE: Duration = Duration::from_millis(200);
const WARM_UP: Duration = Duration::from_millis(300);

/// Every gateway has one worker, whose functions return at once, and starts a run as one of its own ends.
#[derive(Clone, Debug)]
pub struct Model {
    /// At most 64.
    pub gateways: usize,
    /// For each gateway.
    pub slots: u32,
    pub runs_in_flight: usize,
    /// How many tasks each layer of the workflow has. Each needs all of the layer before, and the last layer has one.
    pub layers: Vec<usize>,
    pub costs: Costs,
    pub measured_for: Duration,
}

#[derive(Debug)]
pub struct Figures {
    pub tasks_a_second: f64,
    /// Conflicts, as a percentage of conflicts and commits.
    pub aborted: f64,
    pub keys_read_a_task: f64,
    pub keys_written_a_task: f64,
    /// Those that every gateway has touched.
    pub shared_keys: Vec<SharedKey>,
}

impl Model {
    pub fn run(&self) -> Figures {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.expect("a runtime without I/O needs nothing of the system").block_on(self.measure())
    }

    async fn measure(&self) -> Figures {
        let (memory, touches, done) =
            (Memory::new(0), Arc::<Touches>::default(), Arc::<AtomicU64>::default());
        self.apply(&memory).await;
        let (began, mut engines, mut clients) = (Instant::now(), Vec::new(), Vec::new());
        for number in 0..self.gateways {
            if number > 0 && number + 1 == self.gateways {
                sleep_until(began + FIRST_AGE - LAST_AGE).await;
            }
            let store = Store::new(Remote::new(&memory, self.costs, number, &touches));
            let engine = Engine::open(store, "http://modelled").await.expect("the store opens");
            let clock = Clock::new(move || EPOCH + began.elapsed().as_micros() as i64);
            let token = FixedToken {
                secret: TOKEN.into(),
                name: TOKEN.into(),
                role: Role::Worker,
                groups: Vec::new(),
            };
            let (node, loops) =
                Node::new(engine.clone(), &[token], clock, number as u64, CancellationToken::new());
            let (client, wanted) = mpsc::unbounded_channel();
            let (last, ended, done) = (name(self.layers.len() - 1, 0), client.clone(), done.clone());
            tokio::spawn(loops);
            tokio::spawn(start_runs(node.clone(), wanted));
            tokio::spawn(worker::run(node, TOKEN, number, self.slots, move |task| {
                done.fetch_add(1, Relaxed);
                if task == last {
                    ended.send(()).expect("the client lasts as long");
                }
            }));
            engines.push(engine);
            clients.push(client);
        }
        sleep_until(began + FIRST_AGE).await;
        for client in &clients {
            (0..self.runs_in_flight).for_each(|_| client.send(()).expect("the client lasts as long"));
        }
        sleep(WARM_UP).await;

        let before = Vec::from_iter(engines.iter().map(|engine| engine.store().stats()));
        touches.forget();
        done.store(0, Relaxed);
        sleep(self.measured_for).await;
        let stats = Vec::from_iter(
            engines.iter().zip(before).map(|(engine, before)| engine.store().stats() - before),
        );
        let sum = |part: fn(&porpoise_store::Stats) -> u64| stats.iter().map(part).sum::<u64>() as f64;
        let tasks = done.load(Relaxed) as f64;
        Figures {
            tasks_a_second: tasks / self.measured_for.as_secs_f64(),
            aborted: 100.0 * sum(|it| it.conflicts) / sum(|it| it.conflicts + it.commits),
            keys_read_a_task: sum(|it| it.keys_read) / tasks,
            keys_written_a_task: sum(|it| it.keys_written) / tasks,
            shared_keys: touches.shared_by(self.gateways, WORKFLOW, self.measured_for),
        }
    }

    async fn apply(&self, memory: &Memory) {
        let mut tasks = serde_json::Map::new();
        for (layer, &width) in self.layers.iter().enumerate() {
            let before = layer.checked_sub(1).map_or(0, |before| self.layers[before]);
            let needs = Vec::from_iter((0..before).map(|place| name(layer - 1, place)));
            let args =
                needs.iter().take(2).map(|need| (need, format!("${{{{ tasks.{need}.outputs.result }}}}")));
            let task = json!({"needs": needs, "function": {"call": "m:f", "args": Value::from_iter(args)}});
            tasks.extend((0..width).map(|place| (name(layer, place), task.clone())));
        }
        let source = json!({"name": WORKFLOW, "tasks": tasks}).to_string();
        let parsed = workflow::parse(source.as_bytes()).expect("the workflow is valid");
        let engine =
            Engine::open(Store::new(memory.clone()), "http://modelled").await.expect("an empty store opens");
        let (project, by, now) =
            (Project::default(), Actor::named("model"), Now { wall: EPOCH, steady: EPOCH });
        let applied = engine.workflows.apply(&project, parsed, source.as_bytes(), Vec::new(), &by, now).await;
        applied.expect("it is stored");
    }
}

fn name(layer: usize, place: usize) -> String {
    format!("t{layer}_{place}")
}

async fn start_runs(node: Arc<Node>, mut wanted: mpsc::UnboundedReceiver<()>) {
    let (node, body) = (&node, &StartRun::default());
    let start = |()| async move {
        drop(node.start_run(WORKFLOW, body, None, "model", None).await.expect("it starts"))
    };
    stream::poll_fn(|context| wanted.poll_recv(context)).for_each_concurrent(None, start).await;
}
