//! Child runs. A `workflow` task ends only when its child has, even after a cancel or a timeout. So a run that has
//! ended has no descendant under way.

use std::collections::BTreeSet;

use porpoise_schema::record::{self, End, Outcome, Restriction};
use porpoise_schema::workflow::{Body, Use};
use porpoise_schema::{AttemptId, RunId, api::StartRun, keys};
use serde_json::{Map, json};

use super::parts::{self, Subject};
use super::transaction::{AT_ONCE, SchedulerTx};
use super::{deadlocks, evaluate, exports, run_state, start::Start};
use crate::error::{Error, Result, damaged};
use crate::inputs::params::{self, Params};
use crate::rules::restrictions::{self, MAX_RESTRICTIONS};
use crate::rules::{self, job::Job, loosening, reason::shorten, start::derived_id};
use crate::storage::{decode_optional, parse_object};
use crate::{encryption::Masker, telemetry::child_trace, time::timestamp};

/// How many runs may be above a child run.
pub const MAX_DEPTH: u32 = 16;

/// The inner error is the task's own fault.
pub(super) async fn prepare(
    stx: &mut SchedulerTx<'_>,
    parent: AttemptId,
    body: &Body,
) -> Result<Result<Start, String>> {
    let run = stx.records.of(parent.run).run();
    if run.depth >= MAX_DEPTH {
        return Ok(Err(format!("child runs are limited to {MAX_DEPTH} levels")));
    }
    let (mut params, mut secrets) = Default::default();
    let subject = match body {
        Body::Workflow(child) => {
            let rendered = evaluate::expressions(stx, parent.run, parent.task, body.reads(), |scope| {
                child.render(scope)
            });
            let text;
            ((text, params), secrets) = match rendered.await? {
                Ok(rendered) => rendered,
                Err(cause) => return Ok(Err(cause)),
            };
            match child.is_graph() {
                false => of_workflow(stx, &run, &text).await?,
                true if Masker::new(&secrets).text(&text) == text => {
                    parts::of_graph(stx, parent, &text).await?
                }
                true => {
                    Err("its `definition` would store a secret: have it name that, as `secrets.NAME`".into())
                }
            }
        }
        Body::Group(group) => parts::of_group(stx, parent, group).await?,
        _ => return Err(damaged("a child run of a task that has none")),
    };
    let refuse = |cause: String| Ok(Err(Masker::new(&secrets).text(&cause)));
    let Subject { version, plan, definition } = match subject {
        Ok(subject) => subject,
        Err(cause) => return refuse(cause),
    };
    let name = if plan.project == run.project() { plan.workflow.name.clone() } else { version.name.clone() };
    let id = derived_id(None, &parent.to_token(), stx.now);
    // How urgent a run is among its own project's is for that project to say.
    let (priority, time) =
        ((plan.project == run.project()).then(|| run.priority()), Some(timestamp(run.time)));
    let request = StartRun { params, priority, time, ..StartRun::default() };
    let origin = record::Run {
        trigger: if matches!(body, Body::Group(_)) { "group" } else { "workflow" }.into(),
        is_in_trial: run.is_trial() && body.runs_a_part(),
        hops: run.hops,
        started_by: run.started_by.clone(),
        retried_by: run.retried_by.clone(),
        held_to: restrictions::for_child(&run, parent.number),
        parent: Some(parent.to_token()),
        depth: run.depth + 1,
        backfill: run.backfill.clone(),
        trace: child_trace(&run, parent),
        ..Default::default()
    };
    let prepared = stx.scheduler.prepare_plan(
        Some(stx.tx),
        id,
        (version, plan),
        &request,
        (origin, Map::new()),
        stx.now,
    );
    let mut start = match prepared.await {
        Err(Error::Invalid(cause)) => return refuse(format!("cannot start workflow {name:?}: {cause}")),
        start => Start { definition, ..start? },
    };
    if !restrictions::approvals(&start.plan).is_empty() {
        start.run.restrictions = vec![restrictions::of(&start.run, None)];
    }
    if let Some(why) = loosened(stx, &run, parent.task, &start).await? {
        return refuse(format!(
            "cannot start the latest version of workflow {name:?}: {why}; start a new run"
        ));
    }
    // What the file itself says is no secret, and masking it would part the run from others with its concurrency key.
    let holds_a_secret = || {
        let (written, mut masker) = (json!(body).to_string(), Masker::new(&secrets));
        request.params.values().any(|it| masker.value(it) != *it && !written.contains(&it.to_string()))
    };
    if let Some(params) = start.params.as_ref().filter(|_| !secrets.is_empty() && holds_a_secret()) {
        let params = Params { values: parse_object(params)?, secrets: secrets.clone() };
        let stored = params::mask(&stx.scheduler.inputs.keyring, id, &mut start.run, &params)?;
        start.terms = rules::search::terms(&start.run, &start.plan.workflow, &parse_object(&stored.shown)?);
        (start.params, start.sealed) = (Some(stored.shown), stored.sealed);
    }
    match deadlocks::never_admitted(stx, parent, &start).await? {
        Some(cause) => refuse(format!("cannot start workflow {name:?}: {cause}")),
        None => Ok(Ok(start)),
    }
}

async fn of_workflow(
    stx: &SchedulerTx<'_>,
    parent: &record::Run,
    name: &str,
) -> Result<Result<Subject, String>> {
    // This read conflicts with whatever could let retention delete the version.
    let (project, workflow) = (parent.project(), parent.project().resolve(name));
    let stored = stx.tx.get(&keys::workflow(&workflow)).await?;
    match stx.scheduler.plans.of_version_for((&project, Use::ChildRun), &workflow, stored).await {
        Err(Error::NotFound(cause)) => Ok(Err(cause)),
        found => found.map(|(version, plan)| Ok(Subject { version, plan, definition: Vec::new() })),
    }
}

/// Says how a child of `task` would ask for less than the children that it takes the place of.
async fn loosened(
    stx: &SchedulerTx<'_>,
    parent: &record::Run,
    task: u32,
    start: &Start,
) -> Result<Option<String>> {
    let held_to = &start.run.held_to;
    if held_to.is_empty() {
        return Ok(None);
    }
    if held_to.len() >= MAX_RESTRICTIONS {
        return Ok(Some(loosening::too_many()));
    }
    let own = restrictions::of(&start.run, None);
    let mut earlier =
        BTreeSet::from_iter(held_to.iter().filter(|it| it.workflow == own.workflow).map(|it| &it.definition));
    if earlier.is_empty() && parent.restrictions.contains(&restrictions::of(parent, Some(task))) {
        return Ok(Some("the task has waited for a restricted approval of another workflow".into()));
    }
    earlier.remove(&own.definition);
    for definition in earlier {
        let why = match stx.scheduler.plans.get(definition).await {
            Err(Error::Damaged(_) | Error::NotFound(_)) => {
                Some("the version that had a restricted approval is no longer stored".into())
            }
            old => loosening::find_in_child(&*old?, &start.plan, &restrictions::asked(held_to, definition)),
        };
        if why.is_some() {
            return Ok(why);
        }
    }
    Ok(None)
}

/// Records that a task has asked for a restricted approval, or that its child run had those `below`.
pub(super) fn record_restrictions(stx: &mut SchedulerTx, id: RunId, task: u32, below: Vec<Restriction>) {
    let (plan, run) = stx.records.plan_and_run(id);
    let (own, mut all) =
        (restrictions::of(&run, Some(restrictions::owner(&plan, task))), run.restrictions.clone());
    restrictions::add(&mut all, [own].into_iter().chain(below));
    if !plan.is_handler(task) && all.len() > run.restrictions.len() {
        stx.records.of(id).run_mut().restrictions = all;
    }
}

/// Passes the end of a run on to the attempt that started it, if one did.
pub(super) async fn notify_parent(stx: &mut SchedulerTx<'_>, id: RunId, run: &record::Run) -> Result<()> {
    let Some(token) = &run.parent else { return Ok(()) };
    let parent = AttemptId::from_token(token).map_err(damaged)?;
    let (outcome, reason) = rules::run::child_outcome(id, run);
    let mut end = End { outcome: outcome.into(), reason, at: stx.now.wall, ..End::default() };
    end.restrictions.clone_from(&run.restrictions);
    if outcome == Outcome::Succeeded {
        match Box::pin(exports::hand_over(stx, id, parent)).await? {
            Ok(sizes) => (end.outputs_bytes, end.sealed_bytes) = sizes,
            Err(why) => {
                (end.outcome, end.reason) =
                    (Outcome::Unrunnable.into(), shorten(format!("{}, but {why}", end.reason)))
            }
        }
    }
    let finish = Job::Finish { task: parent.task, attempt: parent.number, end: Box::new(end) };
    // It may halt the parent, which must not happen in a commit that has claimed for that.
    if stx.has_claimed {
        stx.set_timer(AT_ONCE, parent.run, &finish);
    } else {
        stx.push(parent.run, finish);
    }
    Ok(())
}

/// It reads the parent as that is stored, so that these jobs may come in any order.
pub(super) async fn follow_parent(stx: &mut SchedulerTx<'_>, id: RunId) -> Result<()> {
    let run = stx.records.of(id).run();
    let Some(parent) = rules::run::waiting_parent(&run)? else { return Ok(()) };
    let parent: record::Run = decode_optional(stx.tx.get(&keys::run(parent.run)).await?)?.unwrap_or_default();
    // A paused run keeps its slots, which another project must not be able to tie up.
    let pause =
        rules::run::follow_pause(run.pause(), parent.pause()).filter(|_| parent.project() == run.project());
    if let Some(pause) = pause {
        run_state::pause(stx, id, pause);
    }
    Ok(())
}
