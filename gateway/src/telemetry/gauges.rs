//! The gauges. They are read from the store when someone asks, so every gateway gives the same.

use std::sync::Arc;
use std::time::{Duration, Instant};

use opentelemetry::{KeyValue, metrics::Meter};
use parking_lot::Mutex;
use porpoise_engine::{Engine, Error, Now};
use porpoise_schema::api::{Pool, Queue, Worker};
use tokio::runtime::Handle;

use crate::clock::Clock;

/// How many groups, pools and workers have series of their own.
const MAX_SERIES: usize = 500;
/// One reading serves all the gauges of a collection.
const FRESH_FOR: Duration = Duration::from_millis(250);

struct Reading {
    now: Now,
    queues: Vec<Queue>,
    pools: Vec<Pool>,
    workers: Vec<Worker>,
    unsent_bytes: i64,
}

type Series = Vec<(f64, Vec<KeyValue>)>;
type Gauge = (&'static str, &'static str, &'static str, fn(&Reading) -> Series);

/// Each with its name, unit and description.
const GAUGES: [Gauge; 12] = [
    ("porpoise.queue.depth", "", "Tasks that wait for a worker", |all| all.by_group(|it| it.depth as f64)),
    ("porpoise.queue.oldest_wait", "s", "How long a task at a queue's head has waited", |all| {
        all.by_group(|it| it.oldest.map_or(0, |at| (all.now.wall - at.as_microsecond()).max(0)) as f64 / 1e6)
    }),
    ("porpoise.pool.limit", "", "A pool's places", |all| all.by_pool(|it| it.limit.unwrap_or(0).into())),
    ("porpoise.pool.in_use", "", "A pool's places in use", |all| all.by_pool(|it| it.in_use.into())),
    ("porpoise.pool.waiting", "", "Tasks that wait for a place", |all| all.by_pool(|it| it.waiting as f64)),
    ("porpoise.workers", "", "Workers that have a lease", Reading::worker_states),
    ("porpoise.worker.slots", "", "A worker's slots", |all| all.by_worker(|it| it.slots.into())),
    ("porpoise.worker.running", "", "A worker's slots in use", |all| all.by_worker(|it| it.running.into())),
    ("porpoise.worker.load", "", "A worker's load average", |all| all.by_worker(|it| it.load_average.into())),
    ("porpoise.worker.cores", "", "A worker's cores", |all| all.by_worker(|it| it.cores.into())),
    ("porpoise.worker.memory.available", "By", "A worker's available memory", |all| {
        all.by_worker(|it| it.memory_available as f64)
    }),
    ("porpoise.spans.unsent", "By", "What is stored of spans still to be sent", |all| {
        vec![(all.unsent_bytes as f64, Vec::new())]
    }),
];

impl Reading {
    async fn read(engine: &Engine, now: Now) -> Result<Self, Error> {
        let project = porpoise_schema::Project::default();
        let (queues, pools, workers, unsent_bytes) = tokio::try_join!(
            engine.waiting.all_queues(MAX_SERIES),
            engine.pools.list(&project, None, MAX_SERIES),
            engine.workers.list(None, None, 100 * MAX_SERIES, now),
            engine.spans.unsent_bytes(),
        )?;
        let queues = queues.into_iter().filter(|(project, _)| project.is_default()).map(|it| it.1).collect();
        Ok(Self { now, queues, pools: pools.items, workers: workers.items, unsent_bytes })
    }

    /// A group that has workers and nothing queued reads 0.
    fn by_group(&self, value: impl Fn(&Queue) -> f64) -> Series {
        let idle = self.workers.iter().flat_map(|worker| &worker.groups).map(|group| (group, 0.0));
        let mut groups = std::collections::BTreeMap::from_iter(idle.take(MAX_SERIES));
        groups.extend(self.queues.iter().map(|queue| (&queue.group, value(queue))));
        let label = |group: &String| vec![KeyValue::new("group", group.clone())];
        groups.into_iter().map(|(group, value)| (value, label(group))).collect()
    }

    fn by_pool(&self, value: fn(&Pool) -> f64) -> Series {
        self.pools.iter().map(|pool| (value(pool), vec![KeyValue::new("pool", pool.name.clone())])).collect()
    }

    fn by_worker(&self, value: fn(&Worker) -> f64) -> Series {
        let labels = |it: &Worker| {
            let name = KeyValue::new("cicd.worker.name", it.name.clone());
            vec![name, KeyValue::new("cicd.worker.id", it.id.clone())]
        };
        self.workers.iter().take(MAX_SERIES).map(|worker| (value(worker), labels(worker))).collect()
    }

    fn worker_states(&self) -> Series {
        let state = |worker: &Worker| match worker.responding {
            false => "offline",
            true if worker.running < worker.capacity => "available",
            true => "busy",
        };
        let count = |wanted| self.workers.iter().filter(|worker| state(worker) == wanted).count() as f64;
        ["available", "busy", "offline"]
            .map(|it| (count(it), vec![KeyValue::new("cicd.worker.state", it)]))
            .into()
    }
}

/// Collections must not run on the runtime's own threads, which these block.
pub(super) fn register(meter: &Meter, engine: &Engine, clock: &Clock) {
    let (engine, clock, runtime) = (engine.clone(), clock.clone(), Handle::current());
    let last = Mutex::new(None::<(Instant, Option<Arc<Reading>>)>);
    let reading = Arc::new(move || {
        let mut last = last.lock();
        if last.as_ref().is_none_or(|(at, _)| at.elapsed() > FRESH_FOR) {
            // While the store is away the gauges are absent, which is truer than old values.
            let read = runtime.block_on(Reading::read(&engine, clock.now())).ok();
            *last = Some((Instant::now(), read.map(Arc::new)));
        }
        last.as_ref()?.1.clone()
    });
    for (name, unit, about, read) in GAUGES {
        let reading = reading.clone();
        let gauge = meter.f64_observable_gauge(name).with_unit(unit).with_description(about);
        let series = move || reading().map(|reading| read(&reading)).unwrap_or_default();
        gauge
            .with_callback(move |it| series().iter().for_each(|(value, labels)| it.observe(*value, labels)))
            .build();
    }
}
