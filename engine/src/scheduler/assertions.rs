//! The `assert` of a task whose worker has reported a success.

use porpoise_schema::record::{End, Outcome};
use porpoise_schema::{AttemptId, expr::Scope, keys, workflow::Condition};
use porpoise_store::Direction;
use serde_json::{Map, Value};

use super::{evaluate, transaction::SchedulerTx};
use crate::error::{Error, Result};
use crate::inputs::outputs;
use crate::storage::{self, logs::LogPiece};
use crate::{encryption::Masker, rules::reason::shorten};

/// How many rows the reason has, and how many the log.
const ROWS_IN_REASON: usize = 3;
const ROWS_IN_LOG: usize = 100;

/// Turns `end` into a failure unless the outputs meet it.
pub(super) async fn check(
    stx: &mut SchedulerTx<'_>,
    attempt: AttemptId,
    assertion: &Condition,
    end: &mut End,
) -> Result<()> {
    let (AttemptId { run: id, task, .. }, sizes) = (attempt, (end.outputs_bytes, end.sealed_bytes));
    let plan = stx.records.of(id).plan.clone();
    let answer = match outputs::read(&stx.scheduler.inputs.keyring, stx.tx, id, task, sizes).await {
        Err(Error::Conflict(missing_key)) => Err(missing_key),
        read => {
            let own = read?;
            let holds = |scope: &Scope| assertion.evaluate(&Scope { outputs: Some(&own.values), ..*scope });
            let answer = evaluate::expressions(stx, id, task, plan.task(task).body.reads(), holds).await?;
            answer.map_err(|why| Masker::new(&own.secrets).text(&why))
        }
    };
    let (outcome, reason) = match answer {
        Ok((true, _)) => return Ok(()),
        Ok((false, _)) => {
            let shown = outputs::read_shown(stx.tx, id, task, end.outputs_bytes).await?;
            let failure = format!("`{}` is false", assertion.source());
            let log = format!("{failure}{}\n", rows(&shown, ROWS_IN_LOG, "\n"));
            let last = stx.tx.snapshot_range(keys::log_after(attempt, 0), 1, Direction::Backward).await?;
            let offset = last.first().and_then(|(key, _)| keys::parse_log_end(key)).map_or(0, |(_, end)| end);
            storage::logs::write(stx.tx, &LogPiece { attempt, offset, data: log.as_bytes() });
            (Outcome::Failed, failure + &rows(&shown, ROWS_IN_REASON, " "))
        }
        Err(why) => (Outcome::Unrunnable, format!("its `assert` cannot be evaluated: {why}")),
    };
    outputs::clear(stx.tx, id, task, sizes);
    storage::artifacts::withdraw(stx.tx, id, task).await?;
    *end = End { outcome: outcome.into(), reason: shorten(reason), at: end.at, ..End::default() };
    Ok(())
}

/// The first `limit`, each after `separator`.
fn rows(outputs: &Map<String, Value>, limit: usize, separator: &str) -> String {
    let count = outputs.get("count").and_then(Value::as_u64).unwrap_or_default();
    let rows =
        outputs.get("rows").and_then(Value::as_array).map_or(&[][..], |rows| &rows[..limit.min(rows.len())]);
    let which = match rows.len() as u64 {
        0 => "",
        shown if shown < count => ", and the first are:",
        _ => ":",
    };
    let rows = String::from_iter(rows.iter().map(|row| format!("{separator}{row}")));
    format!("; the count of rows is {count}{which}{rows}")
}
