//! Whether each event makes one alert, and each alert reaches its channel.

use std::collections::{BTreeMap, BTreeSet};

use porpoise_schema::record::Alert;
use porpoise_schema::{AlertEvent, RunId, RunState, TaskState, api};

use super::{Checker, mirror::Change};
use crate::violation::CheckResult;

/// An event's name and time, and its run, task and worker.
type Event = (String, i64, Option<String>, Option<String>, Option<String>);

#[derive(Default)]
pub(super) struct Received {
    /// What each message has stood for, by its id.
    messages: BTreeMap<String, Vec<Event>>,
    events: BTreeSet<Event>,
    /// The runs, with their generations, that have been called stuck.
    stuck: BTreeSet<(RunId, u32)>,
}

fn run_of(alert: &Alert) -> Option<RunId> {
    RunId::try_from(alert.run.as_deref()?).ok()
}

impl Checker {
    /// A channel has taken a message.
    pub fn handle_alert(&mut self, message: &api::Alert) -> CheckResult {
        let each = if message.alerts.is_empty() { std::slice::from_ref(message) } else { &message.alerts };
        let events = each.iter().map(|it| {
            (it.event.clone(), it.at.as_microsecond(), it.run.clone(), it.task.clone(), it.worker.clone())
        });
        let events = Vec::from_iter(events);
        self.history.events.push(if each.len() > 1 { "alerts folded" } else { "alerts sent" });
        if let Some(first) = self.received.messages.get(&message.id) {
            self.history.events.push("alerts repeated");
            // A try that has been overtaken may find its alerts gone.
            ensure!(
                *first == events || message.alerts.len() < first.len() && message.event == "summary",
                Alerts,
                "message {} was {first:?}, and is {events:?}",
                message.id
            );
            return Ok(());
        }
        self.received.events.extend(events.iter().cloned());
        self.received.messages.insert(message.id.clone(), events);
        Ok(())
    }

    pub(super) fn check_alerts(&mut self, changes: &[Change]) -> CheckResult {
        let (mut expected, mut raised) = (Vec::new(), Vec::new());
        for change in changes {
            match change {
                Change::Task((run, task), before, after)
                    if after.state() == TaskState::Failed && before != after =>
                {
                    expected.extend(
                        self.workflow(*run)
                            .item(*task)
                            .is_none()
                            .then_some((AlertEvent::TaskFailure, Some(*run))),
                    );
                }
                Change::Run(id, before, run) => {
                    let before = before.as_deref();
                    let is_new =
                        before.is_none_or(|it| it.verdict.is_none() || it.generation < run.generation);
                    expected.extend(
                        (is_new && run.verdict() == RunState::Failed)
                            .then_some((AlertEvent::Failure, Some(*id))),
                    );
                    expected.extend(
                        (run.late && before.is_none_or(|it| !it.late))
                            .then_some((AlertEvent::Late, Some(*id))),
                    );
                }
                Change::Raised(alert) => match (alert.event(), run_of(alert)) {
                    (event @ (AlertEvent::TaskFailure | AlertEvent::Failure | AlertEvent::Late), run) => {
                        raised.push((event, run))
                    }
                    (AlertEvent::Stuck, Some(run)) => {
                        let generations = 1..=self.store.runs[&run].generation;
                        let is_first =
                            generations.into_iter().any(|it| self.received.stuck.insert((run, it)));
                        ensure!(is_first, Alerts, "run {run} is called stuck twice");
                    }
                    _ => {}
                },
                Change::Sent(alert) => {
                    let Alert { at, task, worker, .. } = alert.clone();
                    let event =
                        (alert.event().to_string(), at, run_of(alert).map(|it| it.to_string()), task, worker);
                    ensure!(
                        self.received.events.contains(&event),
                        Alerts,
                        "{event:?} leaves the outbox unsent"
                    );
                }
                _ => {}
            }
        }
        expected.retain(|(_, run)| {
            self.scenario.has_alerts && !run.is_some_and(|run| self.workflow(run).is_group)
        });
        expected.sort();
        raised.sort();
        ensure!(raised == expected, Alerts, "a commit has the events {expected:?}, and raises {raised:?}");
        Ok(())
    }
}
