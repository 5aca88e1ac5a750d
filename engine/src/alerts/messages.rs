//! Making the message that a channel gets of what its outbox holds.

use porpoise_schema::record::{Alert, Task};
use porpoise_schema::{AlertEvent, AttemptId, Digest, Project, RunId, api, keys};

use crate::error::{Error, Result};
use crate::storage::decode_optional;
use crate::{inputs::PublicUrl, rules, time::timestamp, workers::Logs};

/// How much of a log's end is read.
const LOG_BYTES: u64 = 4 << 10;

/// A message to `channel` that says nothing yet. Its id follows from `parts`.
pub(super) fn blank(url: &PublicUrl, channel: &str, parts: &[&[u8]], at: i64) -> api::Alert {
    let (project, hash) =
        (Project::of(channel), Digest::of(&[&keys::channel(channel)[..], &parts.concat()].concat()));
    let (event, title, reason, workflow, run, task, worker, log, alerts) = Default::default();
    let (id, url) = (hash.to_string()[..32].into(), url.page(&project, &["runs"]));
    api::Alert {
        id,
        event,
        at: timestamp(at),
        project,
        title,
        reason,
        workflow,
        run,
        task,
        worker,
        log,
        url,
        count: 1,
        alerts,
    }
}

/// Without its log.
pub(super) fn of_alert(url: &PublicUrl, channel: &str, id: &[u8], alert: &Alert) -> api::Alert {
    let (base, run) =
        (blank(url, channel, &[id], alert.at), alert.run.as_deref().and_then(|id| RunId::try_from(id).ok()));
    let page = match (run, &alert.workflow) {
        (Some(run), _) => url.run(run),
        (None, Some(workflow)) => url.page(&base.project, &["workflows", workflow]),
        _ if alert.event() == AlertEvent::WorkerLost => url.page(&base.project, &["workers"]),
        _ => base.url.clone(),
    };
    api::Alert {
        event: alert.event().to_string(),
        title: rules::alerts::title(alert),
        reason: alert.reason.clone(),
        workflow: alert.workflow.clone(),
        run: run.map(|run| run.to_string()),
        task: alert.task.clone(),
        worker: alert.worker.clone(),
        url: page,
        ..base
    }
}

/// Workers have masked it. An alert goes without one that is damaged, or that retention has deleted.
pub(super) async fn log_end(logs: &Logs, alert: &Alert) -> Result<Option<String>> {
    let Some(mut attempt) = alert.log.as_deref().and_then(|token| AttemptId::from_token(token).ok()) else {
        return Ok(None);
    };
    if attempt.number == 0 {
        let item = decode_optional::<Task>(logs.db.get(&keys::task(attempt.run, attempt.task)).await?);
        attempt.number = item.ok().flatten().map_or(0, |item| item.attempt_number());
    }
    match logs.window(attempt, None, LOG_BYTES).await.map(|it| (it.data, it.offset == 0)) {
        Ok((tail, is_whole)) => Ok(rules::alerts::log_end(&tail, is_whole)),
        Err(error @ Error::Store(_)) => Err(error),
        Err(_) => Ok(None),
    }
}
