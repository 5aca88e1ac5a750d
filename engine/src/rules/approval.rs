//! Who may answer an approval, and what an answer does to it.
//!
//! The first approval fixes the inputs, and every later one must give the same. None is filled in from another's
//! answer, so nobody is recorded as approving a value that they did not send.

use porpoise_schema::record::{self, Ballot, Run};
use porpoise_schema::workflow::{Approval, Body, Task, same_value};
use porpoise_schema::{Actor, api};
use serde_json::{Map, Value, json};

use super::reason::shorten;
use crate::error::{Error, Result, damaged};

/// The most different names that may retry a run and the runs above it.
pub const MAX_RETRIERS: usize = 100;

/// Someone's answer to an approval.
pub(crate) struct Answer<'a> {
    pub approved: bool,
    pub by: &'a Actor,
    pub verdict: &'a api::Verdict,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Effect {
    /// It counts, and more are needed.
    Counted(Ballot),
    /// A plain approval has no ballot.
    Approved {
        ballot: Option<Ballot>,
        outputs: Value,
        reason: String,
    },
    Rejected {
        reason: String,
    },
}

/// The approval of a task, if that is restricted.
pub(crate) fn restricted(task: &Task) -> Option<&Approval> {
    match &task.body {
        Body::Approval(approval) if task.enabled && approval.is_restricted() => Some(approval),
        _ => None,
    }
}

/// A child has the starter and the retriers of the run above it, and a backfill's run has the backfill's starter.
fn excluded<'a>(approval: &Approval, run: &'a Run) -> Vec<&'a String> {
    let retriers = run.retried_by.iter().filter(|name| **name != run.started_by);
    if approval.not_starter { [&run.started_by].into_iter().chain(retriers).collect() } else { Vec::new() }
}

/// Adds someone to those who have retried a run.
pub(crate) fn add_retrier(run: &mut Run, name: &str) -> Result<()> {
    if run.retried_by.iter().all(|earlier| earlier != name) {
        if run.retried_by.len() >= MAX_RETRIERS {
            return Err(Error::Conflict(format!(
                "a run is limited to retries under {MAX_RETRIERS} different names: start a new one"
            )));
        }
        run.retried_by.push(name.into());
    }
    Ok(())
}

/// Refuses someone who may neither approve nor reject the task `name`.
pub(crate) fn authorize(approval: &Approval, run: &Run, name: &str, by: &Actor) -> Result<()> {
    let why = if !approval.admits(by) {
        shorten(format!("its approvers are {}", approval.approvers.join(", ")))
    } else if excluded(approval, run).contains(&&by.name) {
        let verb = if by.name == run.started_by { "started" } else { "retried" };
        let above = if run.parent.is_some() { " or one above it" } else { "" };
        format!("it has `not_starter`, and {} {verb} this run{above}", by.name)
    } else {
        return Ok(());
    };
    Err(Error::Forbidden(format!("{} may not answer task {name:?}: {why}", by.name)))
}

/// `ballot` has the approvals that the attempt has had.
pub(crate) fn count(approval: &Approval, ballot: &Ballot, answer: &Answer) -> Result<Effect> {
    let (by, api::Verdict { comment, inputs }) = (&answer.by.name, answer.verdict);
    if !answer.approved {
        if !inputs.is_empty() {
            return Err(Error::Invalid("a rejection takes no inputs".into()));
        }
        let colon = if comment.is_empty() { "" } else { ": " };
        return Ok(Effect::Rejected { reason: format!("rejected by {by}{colon}{comment}") });
    }
    let given = approval.resolve_inputs(inputs).map_err(Error::Invalid)?;
    if !approval.is_restricted() {
        let (outputs, reason) = (json!({"by": by, "comment": comment}), format!("approved by {by}"));
        return Ok(Effect::Approved { ballot: None, outputs, reason });
    }

    let (mut approvers, standing) = (ballot.approvers.clone(), values(ballot)?);
    let differs =
        standing.iter().any(|(name, value)| !given.get(name).is_some_and(|it| same_value(it, value)));
    let values = match &approvers[..] {
        [] => given,
        // Nobody else has approved the values, so they can be corrected.
        [only] if only == by && differs => {
            approvers.clear();
            given
        }
        all if all.contains(by) => {
            let missing = approval.required() - all.len() as u32;
            return Err(Error::Conflict(format!(
                "{by} has already approved, and counts once: {missing} more must approve"
            )));
        }
        all if differs => {
            return Err(Error::Conflict(format!(
                "this approval does not count: it has {}, and {} approved {}. Give the same inputs, or reject",
                pairs(&given),
                all.join(", "),
                pairs(&standing)
            )));
        }
        _ => standing,
    };
    approvers.push(by.clone());
    let inputs = Value::from(values);
    let ballot = Ballot { approvers, inputs: inputs.to_string() };
    if ballot.approvers.len() < approval.required() as usize {
        return Ok(Effect::Counted(ballot));
    }
    let outputs = json!({"by": by, "comment": comment, "approvers": ballot.approvers, "inputs": inputs});
    let reason = shorten(format!("approved by {}", ballot.approvers.join(", ")));
    Ok(Effect::Approved { ballot: Some(ballot), outputs, reason })
}

fn values(ballot: &Ballot) -> Result<Map<String, Value>> {
    if ballot.inputs.is_empty() {
        Ok(Map::new())
    } else {
        serde_json::from_str(&ballot.inputs).map_err(damaged)
    }
}

fn pairs(values: &Map<String, Value>) -> String {
    Vec::from_iter(values.iter().map(|(name, value)| format!("{name}={value}"))).join(" ")
}

pub(crate) fn describe(approval: &Approval, run: &Run, record: &record::Task) -> api::Quorum {
    // Between two attempts, the ballot is still that of the first.
    let ballot = record.ballot.as_deref().filter(|_| record.is_awaiting() || record.state().has_ended());
    let approved_by = ballot.map(|ballot| ballot.approvers.clone()).unwrap_or_default();
    api::Quorum {
        approvers: approval.approvers.clone(),
        excluded: excluded(approval, run).into_iter().cloned().collect(),
        required: approval.required(),
        missing: approval.required().saturating_sub(approved_by.len() as u32),
        approved_by,
        inputs: approval.describe_inputs(),
        values: ballot.and_then(|ballot| values(ballot).ok()).unwrap_or_default(),
    }
}

/// What a restricted approval still waits for, in words.
pub(crate) fn progress(task: &Task, run: &Run, record: &record::Task) -> Option<String> {
    let approval = restricted(task).filter(|_| record.is_awaiting())?;
    let api::Quorum { approvers, excluded, required, approved_by, missing, inputs, values } =
        &describe(approval, run, record);
    let mut parts = vec![match &approved_by[..] {
        [] => format!("0 of {required} approvals"),
        all => format!("{} of {required} approvals, by {}", all.len(), all.join(", ")),
    }];
    let is_open = |name: &str| !approved_by.iter().chain(excluded).any(|it| it == name);
    let open = Vec::from_iter(approvers.iter().map(String::as_str).filter(|name| is_open(name)));
    if approval.has_only_names() && open.len() < *missing as usize {
        parts.push(format!(
            "too few of its approvers are left, since `not_starter` excludes {}: someone else must start a new run",
            excluded.join(", ")
        ));
    } else {
        let who = if approvers.is_empty() { "anyone".into() } else { shorten(open.join(", ")) };
        let but =
            if excluded.is_empty() { String::new() } else { format!(", but not {}", excluded.join(", ")) };
        parts.push(format!("{missing} missing, from {who}{but}"));
    }
    if !values.is_empty() {
        parts.push(shorten(format!("each must give the same inputs: {}", pairs(values))));
    } else if !inputs.is_empty() {
        let wanted = inputs.iter().map(|input| format!("{} ({})", input.name, input.r#type));
        parts.push(shorten(format!("inputs: {}", Vec::from_iter(wanted).join(", "))));
    }
    Some(parts.join("; "))
}
