//! Task types, and the one way in which an attempt of any type is carried out.

mod checks;
mod harvest;
mod host;
mod noop;
mod process;
pub(crate) mod programs;
mod python;
mod shebang;
mod shell;
mod typed;

use std::{pin::pin, sync::Arc, time::Duration};

use futures::{FutureExt, Stream, StreamExt, future::BoxFuture, stream};
use porpoise_proto::{Assignment, MAX_REASON_BYTES, Outcome, Report, assignment::Body};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

pub(crate) use self::host::Host;
use self::{noop::Noop, process::Process};
use crate::{Stop, clock};

/// The types that this worker announces, as workflow files spell them: those whose programs it has.
pub(crate) fn types(every_type: bool) -> Vec<String> {
    let found =
        programs::OPTIONAL.into_iter().filter(|(_, need)| every_type || programs::find(*need).is_some());
    ["noop", "shell", "http", "sql", "procedure"]
        .into_iter()
        .chain(found.map(|(name, _)| name))
        .map(Into::into)
        .collect()
}

/// One attempt of one task type.
trait Task {
    type Prepared;
    type Ran;

    /// Gets what the attempt needs. It has no effect that a user could see, and is dropped on a stop.
    /// An error is how the attempt ends.
    async fn prepare(&self) -> Result<Self::Prepared, Report>;

    /// Does the work, and returns once nothing of it goes on. It is never dropped.
    async fn run(&self, prepared: Self::Prepared) -> Self::Ran;

    /// Gathers the outcome, the outputs and the log.
    async fn collect(&self, ran: Self::Ran) -> Report;

    /// Asks `run` and `collect` to end soon. It may be called more than once.
    fn cancel(&self, cause: Stop);
}

#[expect(clippy::large_enum_variant, reason = "it is taken apart at once, and a box would cost every task")]
pub(crate) enum Started {
    /// It had nothing to wait for.
    Ended(Report),
    Running {
        stop: mpsc::UnboundedSender<Stop>,
        report: BoxFuture<'static, Report>,
    },
}

pub(crate) fn start(host: &Arc<Host>, assignment: Assignment) -> Started {
    if assignment.traceparent.is_empty() {
        return begin(host, assignment);
    }
    let started_us = clock::wall();
    let timed = move |report| Report { started_us, ended_us: clock::wall(), ..report };
    match begin(host, assignment) {
        Started::Ended(report) => Started::Ended(timed(report)),
        Started::Running { stop, report } => Started::Running { stop, report: report.map(timed).boxed() },
    }
}

fn begin(host: &Arc<Host>, mut assignment: Assignment) -> Started {
    let (language, script) = match assignment.body.take() {
        Some(Body::Shell(script)) => (shell::language(host, &script), script),
        Some(Body::Python(script)) => (python::language(), script),
        Some(Body::Noop(_)) => {
            let report = carry_out(Noop, assignment.token, stream::pending()).now_or_never();
            return Started::Ended(report.expect("a no-op never waits"));
        }
        Some(body) => (typed::language(body), *assignment.process.take().unwrap_or_default()),
        None => {
            let report = ended(Outcome::Failed, "this worker does not know the task's type; upgrade it");
            return Started::Ended(Report { token: assignment.token, ..report });
        }
    };
    let (stop, stops) = mpsc::unbounded_channel();
    let timeout = (assignment.timeout_ms > 0).then(|| Duration::from_millis(assignment.timeout_ms));
    let timeout =
        stream::iter(timeout).then(|after| tokio::time::sleep(after).map(move |()| Stop::TimedOut(after)));
    let stops = stream::select(UnboundedReceiverStream::new(stops), timeout);
    let token = assignment.token.clone();
    let process = Process::new(host.clone(), assignment, language, script);
    Started::Running { stop, report: carry_out(process, token, stops).boxed() }
}

async fn carry_out(task: impl Task, token: Vec<u8>, stops: impl Stream<Item = Stop>) -> Report {
    let mut stops = pin!(stops);
    let prepared = tokio::select! {
        biased;
        Some(cause) = stops.next() => Err(unstarted(cause.outcome(), cause.reason())),
        prepared = task.prepare() => prepared,
    };
    let mut report = match prepared {
        Err(report) => report,
        Ok(prepared) => {
            let mut work = pin!(async { task.collect(task.run(prepared).await).await });
            loop {
                tokio::select! {
                    biased;
                    report = &mut work => break report,
                    Some(cause) = stops.next() => task.cancel(cause),
                }
            }
        }
    };
    report.reason.truncate(report.reason.floor_char_boundary(MAX_REASON_BYTES));
    Report { token, ..report }
}

/// A report with no token yet.
pub(crate) fn ended(outcome: Outcome, reason: impl Into<String>) -> Report {
    Report { outcome: outcome.into(), reason: reason.into(), ..Report::default() }
}

/// The report of an attempt that was stopped before it did anything, so that no loss is counted.
pub(crate) fn unstarted(outcome: Outcome, reason: impl Into<String>) -> Report {
    ended(if outcome == Outcome::Interrupted { Outcome::Returned } else { outcome }, reason)
}
