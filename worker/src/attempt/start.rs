//! Turns an assignment into a running attempt.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use porpoise_proto::{Assignment, MAX_REASON_BYTES, Outcome, Report};
use tokio::sync::mpsc;

use super::{shared::Shared, stops::Stops, supervised::Supervised};
use crate::executors::{self, Plan};
use crate::{clock, report::ended, session::Stop};

#[expect(clippy::large_enum_variant, reason = "it is taken apart at once, and a box would cost every task")]
pub(crate) enum Started {
    /// It had nothing to wait for.
    Ended(Report),
    Running {
        stop: mpsc::UnboundedSender<Stop>,
        report: BoxFuture<'static, Report>,
    },
}

pub(crate) fn start(shared: &Arc<Shared>, mut assignment: Assignment) -> Started {
    let started_us = (!assignment.traceparent.is_empty()).then(clock::wall);
    let complete = move |token, mut report: Report| {
        report.reason.truncate(report.reason.floor_char_boundary(MAX_REASON_BYTES));
        let (started_us, ended_us) = started_us.map_or((0, 0), |started| (started, clock::wall()));
        Report { token, started_us, ended_us, ..report }
    };
    let plan = match assignment.body.take() {
        Some(body) => executors::plan(body, assignment.process.take(), &shared.installed),
        None => Plan::Ended(ended(Outcome::Failed, "this worker does not know the task's type; upgrade it")),
    };
    let launch = match plan {
        Plan::Ended(report) => return Started::Ended(complete(assignment.token, report)),
        Plan::Supervised(launch) if launch.script.image.is_empty() => launch,
        Plan::Supervised(launch) => executors::in_image(launch),
    };
    let (stop, stops) = mpsc::unbounded_channel();
    let timeout = (assignment.timeout_ms > 0).then(|| Duration::from_millis(assignment.timeout_ms));
    let token = assignment.token.clone();
    let report = Supervised::new(shared.clone(), assignment, launch).run(Stops::new(stops, timeout));
    Started::Running { stop, report: report.map(move |report| complete(token, report)).boxed() }
}
