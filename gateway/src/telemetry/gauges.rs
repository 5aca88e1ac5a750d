//! The gauges. They are read from the store when someone asks, so every gateway gives the same.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use opentelemetry::{KeyValue, metrics::Meter};
use parking_lot::Mutex;
use porpoise_engine::{Engine, Error, Now};
use porpoise_schema::Project;
use porpoise_schema::api::{Channel, MAX_PROJECTS, Pool, Queue, Worker};
use tokio::runtime::Handle;

use super::series::labelled;
use crate::clock::Clock;

/// How many workers, and how many of a project's groups and pools, have series of their own.
const MAX_SERIES: usize = 500;
/// How many workers are counted.
pub(crate) const MAX_WORKERS: usize = 100 * MAX_SERIES;
const PROJECTS_AT_ONCE: usize = 32;
/// One reading serves all the gauges of a collection.
const FRESH_FOR: Duration = Duration::from_millis(250);

struct Reading {
    now: Now,
    waiting: Vec<Waiting>,
    /// The groups of the workers that serve `default`.
    served: BTreeSet<String>,
    workers: Vec<Worker>,
    unsent_bytes: i64,
}

struct Waiting {
    project: Project,
    queues: Vec<Queue>,
    pools: Vec<Pool>,
    channels: Vec<Channel>,
}

type Series = Vec<(f64, Vec<KeyValue>)>;
type Gauge = (&'static str, &'static str, &'static str, fn(&Reading) -> Series);

/// Each with its name, unit and description.
const GAUGES: [Gauge; 14] = [
    ("porpoise.queue.depth", "", "Tasks that wait for a worker", |all| all.by_group(|it| it.depth as f64)),
    ("porpoise.queue.oldest_wait", "s", "How long a task at a queue's head has waited", |all| {
        all.by_group(|it| it.oldest.map_or(0, |at| (all.now.wall - at.as_microsecond()).max(0)) as f64 / 1e6)
    }),
    ("porpoise.pool.limit", "", "A pool's places", |all| all.by_pool(|it| it.limit.unwrap_or(0).into())),
    ("porpoise.pool.in_use", "", "A pool's places in use", |all| all.by_pool(|it| it.in_use.into())),
    ("porpoise.pool.waiting", "", "Tasks that wait for a place", |all| all.by_pool(|it| it.waiting as f64)),
    ("porpoise.channel.waiting", "", "Alerts that are still to be sent", |all| {
        all.by_channel(|it| it.waiting as f64)
    }),
    ("porpoise.channel.failing", "", "1 if the last try to send to a channel failed", |all| {
        all.by_channel(|it| it.error.is_some().into())
    }),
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
        let default = BTreeSet::from([Project::default()]);
        let (projects, workers, of_default, unsent_bytes) = tokio::try_join!(
            engine.projects.list(|_| true, None, MAX_PROJECTS + 1),
            engine.workers.list(None, None, MAX_WORKERS, now),
            engine.workers.list(Some(&default), None, MAX_WORKERS, now),
            engine.spans.unsent_bytes(),
        )?;
        // Each by itself, so that one with many groups or pools hides none of another's.
        let waiting = stream::iter(projects.items).map(|listed| async move {
            let project = Project::from_stored(&listed.name);
            let (queues, pools, channels) = tokio::try_join!(
                engine.waiting.queues(&project, None, MAX_SERIES),
                engine.pools.list(&project, None, MAX_SERIES),
                engine.channels.list(&project, None, MAX_SERIES),
            )?;
            Ok::<_, Error>(Waiting {
                project,
                queues: queues.items,
                pools: pools.items,
                channels: channels.items,
            })
        });
        Ok(Self {
            now,
            waiting: waiting.buffered(PROJECTS_AT_ONCE).try_collect().await?,
            served: of_default.items.into_iter().flat_map(|worker| worker.groups).collect(),
            workers: workers.items,
            unsent_bytes,
        })
    }

    /// A group that has workers for `default` and nothing queued there reads 0.
    fn by_group(&self, value: impl Fn(&Queue) -> f64) -> Series {
        let of_project = |Waiting { project, queues, .. }: &Waiting| {
            let idle = self.served.iter().take(if project.is_default() { MAX_SERIES } else { 0 });
            let mut groups = BTreeMap::from_iter(idle.map(|group| (group, 0.0)));
            groups.extend(queues.iter().map(|queue| (&queue.group, value(queue))));
            let labels = |group: &String| labelled(project, [KeyValue::new("group", group.clone())]);
            Series::from_iter(groups.into_iter().map(|(group, value)| (value, labels(group))))
        };
        self.waiting.iter().flat_map(of_project).collect()
    }

    fn by_pool(&self, value: fn(&Pool) -> f64) -> Series {
        let pools = self.waiting.iter().flat_map(|it| it.pools.iter().map(|pool| (&it.project, pool)));
        pools
            .map(|(project, pool)| {
                (value(pool), labelled(project, [KeyValue::new("pool", pool.name.clone())]))
            })
            .collect()
    }

    fn by_channel(&self, value: fn(&Channel) -> f64) -> Series {
        let all = self.waiting.iter().flat_map(|it| it.channels.iter().map(|channel| (&it.project, channel)));
        all.map(|(project, it)| (value(it), labelled(project, [KeyValue::new("channel", it.name.clone())])))
            .collect()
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
