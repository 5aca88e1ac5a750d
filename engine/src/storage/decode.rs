//! Decoding records, with the checks that protobuf lacks. It reads a number that an enum does not have as the
//! enum's first variant, and those mean something here: `Succeeded`, `Running`, `Viewer`.

use std::any::Any;

use porpoise_schema::record::{
    Alert, AlertRule, Attempt, Backfill, Channel, End, Grant, Halt, Hold, Job, JobKind, Outcome, Pause, Run,
    SpanBatch, SpanResult, Stage, Task, Token,
};
use porpoise_schema::{AlertEvent, BackfillState, ChannelKind, Priority, Role, RunState, TaskState, Which};
use prost::Message;
use serde_json::{Map, Value};

use crate::error::{Result, damaged};

/// Also refuses a record that decodes, but holds a value that this build does not know.
pub(crate) fn decode<T: Message + Default + 'static>(bytes: &[u8]) -> Result<T> {
    let record = T::decode(bytes).map_err(damaged)?;
    check(&record).map_err(damaged)?;
    Ok(record)
}

pub(crate) fn decode_optional<T: Message + Default + 'static>(bytes: Option<Vec<u8>>) -> Result<Option<T>> {
    bytes.as_deref().map(decode).transpose()
}

/// Params and outputs that are empty are stored as nothing at all.
pub(crate) fn parse_object(json: &[u8]) -> Result<Map<String, Value>> {
    if json.is_empty() { Ok(Map::new()) } else { serde_json::from_slice(json).map_err(damaged) }
}

/// Says what a decoded record holds that this build cannot act on. Every field with an enum is named here.
pub(super) fn check(record: &dyn Any) -> Result<(), String> {
    if let Some(run) = record.downcast_ref::<Run>() {
        known::<RunState>("state of a run", [run.state].into_iter().chain(run.verdict))?;
        known::<Priority>("priority", [run.priority])?;
        known::<Halt>("halt", [run.halt])?;
        known::<Stage>("stage", [run.stage])?;
        known::<Pause>("pause", [run.pause])?;
        // No bytes at all decode too.
        if run.workflow.is_empty() && !run.abandoned {
            return Err("the run names no workflow".into());
        }
    } else if let Some(task) = record.downcast_ref::<Task>() {
        known::<TaskState>("state of a task", [task.state])?;
        known::<Hold>("hold", [task.hold])?;
        outcome(task.attempt.as_ref().and_then(|attempt| attempt.end.as_ref()))?;
    } else if let Some(attempt) = record.downcast_ref::<Attempt>() {
        outcome(attempt.end.as_ref())?;
    } else if let Some(job) = record.downcast_ref::<Job>() {
        known::<JobKind>("kind of work", [job.kind])?;
        outcome(job.end.as_deref())?;
    } else if let Some(backfill) = record.downcast_ref::<Backfill>() {
        known::<BackfillState>("state of a backfill", [backfill.state])?;
        known::<Which>("choice of instants", [backfill.which])?;
        known::<Priority>("priority", backfill.priority)?;
    } else if let Some(token) = record.downcast_ref::<Token>() {
        known::<Role>("role", [token.role])?;
    } else if let Some(grant) = record.downcast_ref::<Grant>() {
        known::<Role>("role", [grant.role])?;
    } else if let Some(channel) = record.downcast_ref::<Channel>() {
        known::<ChannelKind>("kind of channel", [channel.kind])?;
    } else if let Some(rule) = record.downcast_ref::<AlertRule>() {
        known::<AlertEvent>("event", rule.on.iter().copied())?;
    } else if let Some(alert) = record.downcast_ref::<Alert>() {
        known::<AlertEvent>("event", [alert.event])?;
    } else if let Some(batch) = record.downcast_ref::<SpanBatch>() {
        known::<SpanResult>("result of a span", batch.all.iter().map(|span| span.fate))?;
    }
    Ok(())
}

fn outcome(end: Option<&End>) -> Result<(), String> {
    known::<Outcome>("outcome", end.map(|end| end.outcome))
}

fn known<T: TryFrom<i32>>(what: &str, numbers: impl IntoIterator<Item = i32>) -> Result<(), String> {
    match numbers.into_iter().find(|&number| T::try_from(number).is_err()) {
        Some(number) => Err(format!("{number} is no {what} that this build knows")),
        None => Ok(()),
    }
}
