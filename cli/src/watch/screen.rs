//! What a watcher sees: lines on standard output, above a progress bar if that is a terminal.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use console::{measure_text_width, style};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;
use porpoise_schema::TaskState;
use porpoise_schema::api::{Attempt, Task};
use reqwest::Response;

use super::live::LiveLog;
use crate::client::Client;
use crate::error::Result;
use crate::terminal::{output, report, text};

/// In a run of more tasks than this, only those with a failure or outputs get a line.
const MAX_LISTED: u64 = 1000;
const MAX_NAME_WIDTH: usize = 28;
/// Without a bar, a line of progress is printed after this long without output.
const SILENCE: Duration = Duration::from_secs(5);

pub struct Screen {
    live: LiveLog,
    bar: ProgressBar,
    name_width: AtomicUsize,
    last_line: Mutex<Instant>,
}

impl Screen {
    pub fn new(task_count: u32) -> Self {
        let template = ProgressStyle::with_template(
            "{spinner:.cyan} {bar:20.cyan/dim} {pos}/{len} {elapsed:.dim} {wide_msg}",
        );
        let footer = MultiProgress::with_draw_target(ProgressDrawTarget::stdout());
        let live = LiveLog::new(footer.add(ProgressBar::no_length()));
        let bar = footer
            .add(ProgressBar::new(task_count.into()))
            .with_style(template.expect("the template is valid").progress_chars("━╸─"))
            .with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(100));
        Self { live, bar, name_width: AtomicUsize::new(0), last_line: Mutex::new(Instant::now()) }
    }

    /// The tasks, and the items that are known so far.
    fn total(&self) -> u64 {
        self.bar.length().unwrap_or_default()
    }

    /// Counts the run's new items, and widens the column of names for tasks whose names follow `prefix`.
    pub fn fit(&self, prefix: &str, tasks: &[Task]) {
        if prefix.is_empty() {
            self.bar.set_length(self.total().max(tasks.len() as u64));
        }
        if self.name_width.load(Ordering::Relaxed) == 0 || !prefix.is_empty() {
            let widest = tasks.iter().map(|task| measure_text_width(&task.name)).max().unwrap_or(0);
            self.name_width
                .fetch_max(MAX_NAME_WIDTH.min(measure_text_width(prefix) + widest), Ordering::Relaxed);
        }
    }

    /// Whether what happens within this task is shown.
    pub fn lists(&self, task: &Task) -> bool {
        self.total() <= MAX_LISTED || task.state == TaskState::Failed
    }

    /// Shows a task's log, up to its end.
    pub async fn follow(&self, client: &Client, task: &str, log: Response) -> Result<()> {
        let prefix = format!("{} ", style(format!("{} |", self.name(task))).dim());
        self.live.follow(client, &prefix, log, |lines| self.write(lines).map(|()| true)).await
    }

    pub fn retried(&self, task: &Task, attempt: &Attempt) -> Result<()> {
        let what = style(format!("attempt {} {}", attempt.attempt, text::clean(&attempt.outcome))).yellow();
        let reason = text::clean(&attempt.reason);
        self.write(&format!("{}   {what}: {reason}; retrying\n", self.name(&task.name)))
    }

    pub fn waits(&self, task: &Task) -> Result<()> {
        if self.total() > MAX_LISTED {
            return Ok(());
        }
        self.write(&format!("{}   {}\n", self.name(&task.name), style(report::reason(task)).yellow()))
    }

    pub fn ended(&self, task: &Task) -> Result<()> {
        if !self.lists(task) && task.outputs.is_empty() {
            return Ok(());
        }
        let mut line =
            format!("{}   {}", style(self.name(&task.name)).bold(), report::state(task.state.as_str()));
        if let Some(start) = task.started_at {
            let word = if task.state == TaskState::Succeeded { "in" } else { "after" };
            line += &style(format!(" {word} {}", report::duration(start, task.ended_at))).dim().to_string();
        }
        match report::detail(task).as_str() {
            "" => self.write(&format!("{line}\n")),
            detail => self.write(&format!("{line}: {detail}\n")),
        }
    }

    pub fn progress(&self, tasks: &[Task]) -> Result<()> {
        let ended = tasks.iter().filter(|task| task.state.has_ended()).count();
        self.bar.set_position(ended as u64);
        if !self.bar.is_hidden() {
            self.bar.set_message(activity(tasks));
        } else if self.last_line.lock().elapsed() > SILENCE {
            self.write(&format!("[{ended}/{}] {}\n", self.total(), activity(tasks)))?;
        }
        Ok(())
    }

    pub fn clear(&self) {
        self.live.clear();
        self.bar.finish_and_clear();
    }

    fn name(&self, task: &str) -> String {
        output::pad(&text::clean(task), self.name_width.load(Ordering::Relaxed))
    }

    fn write(&self, lines: &str) -> Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        *self.last_line.lock() = Instant::now();
        self.live.write(lines).map(drop)
    }
}

/// What is running or, if nothing is, why the first task that could run does not.
fn activity(tasks: &[Task]) -> String {
    let mut running = tasks.iter().filter(|task| task.state == TaskState::Running);
    let named: Vec<_> = running.by_ref().take(4).map(|task| text::clean(&task.name)).collect();
    if named.is_empty() {
        let blocked = tasks.iter().find(|task| matches!(task.state, TaskState::Waiting | TaskState::Queued));
        return blocked
            .map(|task| format!("{}: {}", text::clean(&task.name), report::reason(task)))
            .unwrap_or_default();
    }
    match running.count() {
        0 => format!("running {}", named.join(", ")),
        more => format!("running {} and {more} more", named.join(", ")),
    }
}
