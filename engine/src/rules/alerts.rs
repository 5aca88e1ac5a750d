//! Which rules an event meets, and what its alert says.

use std::collections::BTreeMap;
use std::time::Duration;

use glob::Pattern;
use porpoise_schema::record::{Alert, AlertRule};
use porpoise_schema::units::{MAX_DURATION, parse_duration};
use porpoise_schema::{AlertEvent, Project, api, name, workflow};

use crate::error::{Error, Result};

const DEFAULT_STUCK_AFTER: Duration = Duration::from_secs(15 * 60);
/// How many events a summary spells out.
const SPELLED_OUT: usize = 10;
/// How much of each reason it keeps.
const REASON_BYTES: usize = 200;
/// How many lines of a log an alert shows.
const LOG_LINES: usize = 20;

/// All but its name, and who has set it when.
pub(crate) fn check(project: &Project, new: &api::NewAlertRule) -> Result<AlertRule> {
    let invalid = |key: &str, why: &dyn ToString| Error::Invalid(format!("{key}: {}", why.to_string()));
    let mut on = new.on.clone();
    on.sort_unstable();
    on.dedup();
    if on.is_empty() {
        return Err(invalid("on", &"it names no event"));
    }
    let pattern = name::normalize(new.r#match.as_deref().unwrap_or("*"));
    if !(1..=name::MAX_BYTES).contains(&pattern.len()) {
        return Err(invalid("match", &format!("it has from 1 to {} bytes", name::MAX_BYTES)));
    }
    Pattern::new(&pattern).map_err(|error| invalid("match", &error.msg))?;
    let stuck_after = new.stuck_after.as_deref().map(parse_duration).transpose();
    let stuck_after = stuck_after.map_err(|error| invalid("stuck_after", &error))?;
    if stuck_after.is_some() && !on.contains(&AlertEvent::Stuck) {
        return Err(invalid("stuck_after", &"it is for a rule that is on `stuck`"));
    }
    Ok(AlertRule {
        on: on.into_iter().map(Into::into).collect(),
        pattern,
        tag: new.tag.as_deref().map(workflow::check_tag).transpose().map_err(Error::Invalid)?,
        channel: project.qualify(&name::check(&new.to).map_err(|error| invalid("to", &error))?),
        stuck_after_ms: stuck_after.unwrap_or(DEFAULT_STUCK_AFTER).min(MAX_DURATION).as_millis() as u64,
        ..AlertRule::default()
    })
}

/// `tags` are those of the alert's workflow. An alert that is of none meets every rule that is on its event.
pub(crate) fn meets(rule: &AlertRule, alert: &Alert, tags: &[String]) -> bool {
    let covers = |workflow: &String| {
        Pattern::new(&rule.pattern)
            .is_ok_and(|pattern| pattern.matches(workflow.split('[').next().unwrap_or_default()))
            && rule.tag.as_ref().is_none_or(|tag| tags.contains(tag))
    };
    rule.on.contains(&alert.event) && alert.workflow.as_ref().is_none_or(covers)
}

pub(crate) fn title(alert: &Alert) -> String {
    let workflow = alert.workflow.as_deref().unwrap_or("a run");
    match alert.event() {
        AlertEvent::Failure => format!("{workflow} failed"),
        AlertEvent::TaskFailure => format!("task {} of {workflow} failed", alert.task()),
        AlertEvent::Late => format!("{workflow} is late"),
        AlertEvent::Recovered => format!("{workflow} has recovered"),
        AlertEvent::Stuck => format!("{workflow} is stuck"),
        AlertEvent::SkippedSchedule => format!("a scheduled run of {workflow} was skipped"),
        AlertEvent::WorkerLost => format!("worker {} is lost", alert.worker()),
    }
}

/// The last lines of `tail`, which `is_whole` if the log has nothing before it.
pub(crate) fn log_end(tail: &[u8], is_whole: bool) -> Option<String> {
    let text = String::from_utf8_lossy(tail);
    let mut lines = Vec::from_iter(text.trim_end().lines());
    let cut = usize::from(!is_whole && lines.len() > 1).max(lines.len().saturating_sub(LOG_LINES));
    Some(lines.split_off(cut).join("\n")).filter(|end| !end.is_empty())
}

/// Fills `base` as one message for `alerts`, and for `overflow` more that were only counted.
pub(crate) fn summary(base: api::Alert, mut alerts: Vec<api::Alert>, overflow: u64) -> api::Alert {
    let (count, mut kinds) = (alerts.len() as u64 + overflow, BTreeMap::<String, u64>::new());
    for alert in &mut alerts {
        *kinds.entry(alert.event.clone()).or_default() += 1;
        if alert.reason.len() > REASON_BYTES {
            alert.reason.replace_range(alert.reason.floor_char_boundary(REASON_BYTES).., "...");
        }
    }
    let mut lines = Vec::from_iter(kinds.iter().map(|(event, count)| format!("{event}: {count}")));
    lines.extend((overflow > 0).then(|| format!("not kept, since too many were waiting: {overflow}")));
    lines.extend(alerts.iter().take(SPELLED_OUT).map(|it| format!("{}: {}", it.title, it.reason)));
    lines.extend((alerts.len() > SPELLED_OUT).then(|| format!("and {} more", alerts.len() - SPELLED_OUT)));
    let (event, title) = ("summary".into(), format!("{count} alerts"));
    api::Alert { event, title, reason: lines.join("\n"), count, alerts, ..base }
}

/// Without all that a service may have found too long, or not allowed.
pub(crate) fn bare(alert: api::Alert) -> api::Alert {
    let reason = "the details are left out, since this service refused them".into();
    api::Alert { reason, log: None, alerts: Vec::new(), ..alert }
}
