//! Polls a run's tasks, and streams the log of each attempt.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use porpoise_schema::TaskState;
use porpoise_schema::api::{Attempt, Run, Task};
use tokio_util::task::AbortOnDropHandle;

use super::screen::Screen;
use super::tasks::TaskCache;
use crate::client::Client;
use crate::error::{Context, Error, Result};
use crate::parts;
use crate::terminal::output;
use crate::terminal::report::{self, RunWithTasks};

const MIN_PAUSE: Duration = Duration::from_millis(100);
/// The pause after a poll, in multiples of the time that it took, so that watching never starves the run.
const PAUSE_PER_COST: u32 = 6;
/// How many logs are streamed at once, each on a connection. Other tasks' logs are shown when they end.
const MAX_STREAMS: usize = 64;
/// The same for groups and graphs, each of which is polled.
const MAX_PARTS: usize = 16;

type Stream = AbortOnDropHandle<Result<()>>;

/// Waits for a run's end, and reports only that.
pub async fn wait(client: &Client, run: &str, json: bool) -> Result<()> {
    let run = client.wait(run).await?;
    let tasks = parts::at_end(client, &run.id).await?;
    if json {
        output::json(&RunWithTasks { run: &run, tasks: &tasks })?;
    } else if output::is_terminal() {
        output::line(report::summary(&run, &tasks))?;
    } else {
        // A script that captures the output gets the id alone.
        output::note(report::summary(&run, &tasks));
    }
    report::outcome(&run)
}

pub struct Watch {
    printer: Printer,
    cache: TaskCache,
    /// The logs being streamed, by the task's index in the cache and the attempt.
    streams: HashMap<(usize, u32), Stream>,
    /// How many of a task's attempts have been shown as retried.
    retries_shown: HashMap<usize, u32>,
    /// The groups and graphs that are under way, by the task's index.
    parts: BTreeMap<usize, Watch>,
}

#[derive(Clone)]
struct Printer {
    client: Client,
    run: String,
    /// What stands before the names of its tasks.
    prefix: String,
    screen: Arc<Screen>,
}

impl Watch {
    pub fn new(client: &Client, run: &Run) -> Self {
        let screen = Arc::new(Screen::new(run.task_count));
        Self::with(Printer { client: client.clone(), run: run.id.clone(), prefix: String::new(), screen })
    }

    fn with(printer: Printer) -> Self {
        let (streams, retries_shown, parts) = Default::default();
        Self { printer, cache: TaskCache::default(), streams, retries_shown, parts }
    }

    pub async fn until_ended(mut self) -> Result<(Run, Vec<Task>)> {
        let Printer { client, run, screen, .. } = self.printer.clone();
        let waiting = {
            let (client, run) = (client.clone(), run.clone());
            async move { client.wait(&run).await }
        };
        let mut waiting = AbortOnDropHandle::new(tokio::spawn(waiting));
        let mut ended: Option<Run> = None;
        loop {
            let pause = MIN_PAUSE.max(self.poll(ended.is_some()).await? * PAUSE_PER_COST);
            if let Some(run) = ended {
                screen.clear();
                let has_failed_part =
                    self.cache.tasks.iter().any(|it| it.is_part && it.state == TaskState::Failed);
                let tasks =
                    if has_failed_part { parts::at_end(&client, &run.id).await? } else { self.cache.tasks };
                return Ok((run, tasks));
            }
            screen.progress(&self.cache.tasks)?;
            if let Ok(joined) = tokio::time::timeout(pause, &mut waiting).await {
                ended = Some(joined.context("the wait crashed")??);
            }
        }
    }

    /// Shows what has changed, and gives the time that it took to find out.
    async fn poll(&mut self, everything: bool) -> Result<Duration> {
        let began = Instant::now();
        let mut changed = self.cache.refresh(&self.printer.client, &self.printer.run, everything).await?;
        let mut cost = began.elapsed();
        self.printer.screen.fit(&self.printer.prefix, &self.cache.tasks);
        changed.sort_by_key(|&index| order(&self.cache.tasks[index]));
        for index in changed {
            self.follow_part(index).await?;
            self.show(index).await?;
        }
        for part in self.parts.values_mut() {
            cost += Box::pin(part.poll(false)).await?;
        }
        Ok(cost)
    }

    /// Begins to follow the tasks within a task, or shows the last of them.
    async fn follow_part(&mut self, index: usize) -> Result<()> {
        let task = &self.cache.tasks[index];
        let Some(run) = parts::run_of(task) else { return Ok(()) };
        let prefix = parts::prefix(&format!("{}{}", self.printer.prefix, task.name));
        let known = self.parts.remove(&index).filter(|part| part.printer.run == run);
        let mut part =
            known.unwrap_or_else(|| Self::with(Printer { run: run.into(), prefix, ..self.printer.clone() }));
        // A retry goes on in the same part.
        part.cache.reopen();
        if !task.state.has_ended() && self.parts.len() < MAX_PARTS {
            self.parts.insert(index, part);
        } else if task.state.has_ended() && self.printer.screen.lists(task) {
            Box::pin(part.poll(true)).await?;
        }
        Ok(())
    }

    async fn show(&mut self, index: usize) -> Result<()> {
        let (task, printer) = (&self.cache.tasks[index], &self.printer);
        let shown = &Task { name: format!("{}{}", printer.prefix, task.name), ..task.clone() };
        if is_between_polls(task) {
            self.retries_shown.insert(index, task.attempt);
            self.streams.retain(|&(of, _), _| of != index);
            return printer.screen.waits(shown);
        }
        let reported = self.retries_shown.get(&index).copied().unwrap_or(0);
        let unreported = reported + 1..=retried_attempts(task);
        if !unreported.is_empty() {
            let path = ["runs", &printer.run, "tasks", &task.name, "attempts"];
            let attempts: Vec<Attempt> = printer.client.all(&path).await?;
            for attempt in attempts.iter().filter(|attempt| unreported.contains(&attempt.attempt)) {
                let stream = self.streams.remove(&(index, attempt.attempt));
                printer.finish_log(stream, &task.name, attempt.attempt).await?;
                printer.screen.retried(shown, attempt)?;
            }
            self.retries_shown.insert(index, retried_attempts(task));
        }
        let has_log = task.r#type != "noop" && task.worker.is_some() && task.attempt > reported;
        if task.state.has_ended() {
            if has_log {
                let stream = self.streams.remove(&(index, task.attempt));
                printer.finish_log(stream, &task.name, task.attempt).await?;
            }
            printer.screen.ended(shown)?;
        } else if task.state == TaskState::Waiting && task.worker.is_none() && !task.is_part {
            printer.screen.waits(shown)?;
        } else if task.state == TaskState::Running && has_log && self.streams.len() < MAX_STREAMS {
            let (printer, name, attempt) = (printer.clone(), task.name.clone(), task.attempt);
            let stream = tokio::spawn(async move { printer.log(&name, attempt).await });
            self.streams.insert((index, attempt), AbortOnDropHandle::new(stream));
        }
        Ok(())
    }
}

impl Printer {
    /// Shows what is left of the log of an attempt that has ended.
    async fn finish_log(&self, stream: Option<Stream>, task: &str, attempt: u32) -> Result<()> {
        match stream {
            Some(stream) => stream.await.context("the log stream crashed")?,
            None => self.log(task, attempt).await,
        }
    }

    async fn log(&self, task: &str, attempt: u32) -> Result<()> {
        match self.client.log(&self.run, task, Some(attempt), true).await {
            // The next try of a poll has taken its place.
            Err(Error::Refused(problem)) if problem.status == 404 => Ok(()),
            log => self.screen.follow(&self.client, &format!("{}{task}", self.prefix), log?).await,
        }
    }
}

fn is_between_polls(task: &Task) -> bool {
    task.state == TaskState::Waiting
        && task.reason.as_ref().is_some_and(|reason| reason.starts_with("not yet"))
}

/// The number of attempts that ended without ending the task.
fn retried_attempts(task: &Task) -> u32 {
    match task.state {
        // An attempt without a worker is under way while it waits.
        TaskState::Waiting | TaskState::Queued if task.worker.is_some() => task.attempt,
        _ => task.attempt.saturating_sub(1),
    }
}

/// Ended tasks come first, by time. A task that never ran ends with its need, and is shown after it.
fn order(task: &Task) -> impl Ord + use<> {
    (task.ended_at.is_none(), task.ended_at, task.attempt == 0)
}
