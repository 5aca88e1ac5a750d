//! The series that every task and run adds to.
//!
//! Commits only note what has ended. It is counted a little later on another thread, a project at a time, since the
//! series of a thousand projects do not fit a processor's cache. Whoever reads the series has the rest counted first.

use std::{mem, sync::Arc, time::Duration};

use opentelemetry::metrics::{BoundCounter, BoundHistogram};
use parking_lot::Mutex;
use porpoise_engine::{Event, Notification, Plan};
use tokio::{runtime::Handle, time::sleep};

use super::series::Series;

const DELAY: Duration = Duration::from_millis(100);

pub(super) struct Instruments {
    /// Their number and their duration.
    pub runs: Series<(BoundCounter<u64>, BoundHistogram<f64>)>,
    pub late_runs: Series<BoundCounter<u64>>,
    pub tasks: Series<BoundCounter<u64>>,
    pub attempt_duration: Series<BoundHistogram<f64>>,
    pub queue_wait: Series<BoundHistogram<f64>>,
}

pub(super) struct Counts {
    /// Locked while they count, so that a reader waits for that.
    instruments: Mutex<Instruments>,
    uncounted: Mutex<Vec<Sample>>,
    runtime: Handle,
}

struct Sample {
    plan: Arc<Plan>,
    result: &'static str,
    ended: Ended,
}

/// Times are in seconds.
enum Ended {
    Run {
        took: f64,
    },
    /// Only the time that the run was to take.
    Deadline,
    Task {
        task: u32,
    },
    Attempt {
        task: u32,
        took: f64,
        waited: Option<f64>,
    },
}

pub(super) fn seconds(from: i64, to: i64) -> f64 {
    (to - from).max(0) as f64 / 1e6
}

impl Sample {
    fn of(notification: &Notification) -> Option<Self> {
        let Notification { run, plan, event, .. } = notification;
        let ended = match event {
            Event::RunStarted => return None,
            Event::RunLate => Ended::Deadline,
            Event::RunEnded => Ended::Run { took: seconds(run.created_at, run.ended_at()) },
            &Event::TaskEnded { task, .. } => Ended::Task { task },
            Event::AttemptEnded { task, queued_at, attempt, .. } => Ended::Attempt {
                task: *task,
                took: seconds(attempt.started_at, attempt.end.as_ref().map_or(0, |end| end.at)),
                waited: queued_at.map(|at| seconds(at, attempt.started_at)),
            },
        };
        let result = notification.result().map_or("", |(result, _)| result.as_str());
        Some(Self { plan: plan.clone(), result, ended })
    }
}

impl Counts {
    pub fn new(instruments: Instruments) -> Arc<Self> {
        Arc::new(Self {
            instruments: instruments.into(),
            uncounted: Mutex::default(),
            runtime: Handle::current(),
        })
    }

    pub fn note(self: &Arc<Self>, notifications: &[Notification]) {
        let mut uncounted = self.uncounted.lock();
        let was_empty = uncounted.is_empty();
        uncounted.extend(notifications.iter().filter_map(Sample::of));
        if was_empty && !uncounted.is_empty() {
            let counts = self.clone();
            self.runtime.spawn(async move {
                sleep(DELAY).await;
                counts.catch_up();
            });
        }
    }

    pub fn catch_up(&self) {
        let mut instruments = self.instruments.lock();
        let mut samples = mem::take(&mut *self.uncounted.lock());
        samples.sort_unstable_by_key(|sample| Arc::as_ptr(&sample.plan));
        samples.iter().for_each(|sample| instruments.count(sample));
    }
}

impl Instruments {
    fn count(&mut self, Sample { plan, result, ended }: &Sample) {
        let project = &plan.project;
        match *ended {
            Ended::Run { took } => self.runs.with(project, &plan.workflow.name, result, |(count, time)| {
                count.add(1);
                time.record(took);
            }),
            Ended::Deadline => self.late_runs.with(project, &plan.workflow.name, "", |count| count.add(1)),
            Ended::Task { task } => {
                self.tasks.with(project, plan.task(task).body.type_name(), result, |count| count.add(1))
            }
            Ended::Attempt { task, took, waited } => {
                let task = plan.task(task);
                self.attempt_duration.with(project, task.body.type_name(), result, |it| it.record(took));
                if let Some(waited) = waited {
                    self.queue_wait.with(project, &task.group, "", |it| it.record(waited));
                }
            }
        }
    }
}
