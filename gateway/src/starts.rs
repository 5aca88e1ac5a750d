//! Starting a run, for a request or a webhook's delivery. The dispatcher commits it.

use porpoise_engine::{Error, ExpectedEnd, Prepared, Start, StartRequest, Started};
use porpoise_schema::{Actor, RunId, api, record::Trace};

use crate::{context::Context, error::StartError};

/// Returns once the run is durable, with a way to wait for its end if this request made it.
pub(crate) async fn start<'a>(
    cx: &'a Context,
    workflow: &str,
    body: &api::StartRun,
    idempotency_key: Option<&str>,
    by: &Actor,
    trace: Option<Trace>,
) -> Result<(api::Run, Option<ExpectedEnd<'a>>), StartError> {
    let now = cx.clock.now();
    let request =
        StartRequest { id: cx.random.run_id(now.wall), workflow, body, idempotency_key, by: &by.name };
    let end = cx.engine.starts.expect_end(request.id);
    let mut remembered = cx.engine.starts.prepare_from_memory(&request, now).await;
    let first = loop {
        let (start, is_assumed) = match remembered.take() {
            Some(start) => (start, true),
            None => match Box::pin(cx.engine.starts.prepare(&request, now)).await? {
                Prepared::Repeat(first) => break first,
                Prepared::Start(start) => (*start, false),
            },
        };
        match commit(cx, start.by(by), trace.clone()).await {
            Err(StartError::Engine(Error::Conflict(_))) if is_assumed => {}
            Err(error) => return Err(error),
            Ok(Ok(run)) => return Ok((run, Some(end))),
            Ok(Err(first)) => break first,
        }
    };
    Ok((cx.engine.runs.repeated(first).await?, None))
}

/// The new run once it is durable, or else the one that its idempotency key has made in the meantime.
pub(crate) async fn commit(
    cx: &Context,
    mut start: Start,
    trace: Option<Trace>,
) -> Result<Result<api::Run, RunId>, StartError> {
    if let Some(trace) = trace {
        cx.engine.starts.continue_trace(&mut start, trace);
    }
    let (id, run) = (start.id, cx.engine.runs.describe_start(&start));
    Ok(match cx.dispatcher.start(start).await? {
        // Only the commit knows whether it got a slot. An error now must not hide its id.
        Started::New if run.concurrency_key.is_some() => Ok(cx.engine.runs.get(id).await.unwrap_or(run)),
        Started::New => Ok(run),
        Started::Repeat(first) => Err(first),
    })
}
