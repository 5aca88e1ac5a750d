//! What runs for a group, or for a graph that is decided at run time. Such a *part* is a child run of no workflow, and counts
//! as a run of its parent's version.

use std::sync::Arc;

use porpoise_schema::record::Version;
use porpoise_schema::workflow::{self, Group, Workflow};
use porpoise_schema::{AttemptId, Digest, units::format_size};

use super::{evaluate, transaction::SchedulerTx};
use crate::error::{Error, Result, damaged};
use crate::{inputs::lineage, plan::Plan};

/// The commit that starts a part stores its definition.
const MAX_DEFINITION_BYTES: usize = 4 << 20;

/// What a child is to be a run of.
pub(super) struct Subject {
    pub version: Version,
    pub plan: Arc<Plan>,
    /// Its stored definition, if that is not in the store yet.
    pub definition: Vec<u8>,
}

fn subject(
    stx: &mut SchedulerTx,
    parent: AttemptId,
    plan: Arc<Plan>,
    (digest, definition): (Vec<u8>, Vec<u8>),
) -> Subject {
    let version = Version {
        name: plan.project.qualify(&plan.workflow.name),
        number: stx.records.of(parent.run).run().version,
        definition: digest,
        task_count: plan.workflow.tasks.len() as u32,
        ..Version::default()
    };
    Subject { version, plan, definition }
}

fn with_own_definition(
    stx: &mut SchedulerTx,
    parent: AttemptId,
    workflow: Workflow,
) -> Result<Subject, String> {
    stx.budget.spend(workflow.tasks.len());
    let plan = Arc::new(stx.records.of(parent.run).plan.part(workflow));
    let definition = plan.encode();
    if definition.len() > MAX_DEFINITION_BYTES {
        return Err(format!(
            "its tasks are over the limit of {} together",
            format_size(MAX_DEFINITION_BYTES as u64)
        ));
    }
    let digest = Digest::of(&definition);
    stx.scheduler.plans.insert(digest, plan.clone());
    Ok(subject(stx, parent, plan, (digest.0.into(), definition)))
}

/// The inner error is the task's own fault.
pub(super) async fn of_group(
    stx: &mut SchedulerTx<'_>,
    parent: AttemptId,
    group: &Group,
) -> Result<Result<Subject, String>> {
    let (above, run) = stx.records.plan_and_run(parent.run);
    if group.is_of_nodes {
        let pattern =
            above.workflow.group(group.index).ok_or_else(|| damaged("a group that its workflow lacks"))?;
        let listed = evaluate::expressions(stx, parent.run, parent.task, &group.reads, |scope| {
            Ok(scope.tasks.iter().find_map(|task| Some(task.outputs.get("nodes")?.as_str()?.to_owned())))
        });
        let nodes = listed.await?.and_then(|(listed, _)| pattern.with_nodes(&listed.unwrap_or_default()));
        return Ok(nodes.and_then(|workflow| with_own_definition(stx, parent, workflow)));
    }
    let definition = [&run.definition[..], &group.index.to_be_bytes()].concat();
    let plan = stx.scheduler.plans.get(&definition).await?;
    Ok(Ok(subject(stx, parent, plan, (definition, Vec::new()))))
}

/// The same for the text of a graph.
pub(super) async fn of_graph(
    stx: &mut SchedulerTx<'_>,
    parent: AttemptId,
    text: &str,
) -> Result<Result<Subject, String>> {
    let (plan, run) = stx.records.plan_and_run(parent.run);
    let above = match lineage::read(&stx.scheduler.plans, stx.tx, &stx.records, &run, &[]).await {
        Err(Error::Conflict(why)) => return Ok(Err(why)),
        read => read?,
    };
    let mut graph = match workflow::parse_graph(text, &plan.workflow, plan.task(parent.task)) {
        Ok(graph) => graph,
        Err(faults) => {
            return Ok(Err(format!(
                "its `definition` is no valid workflow: {}",
                faults.to_string().replace('\n', "; ")
            )));
        }
    };
    graph.tags.clone_from(&plan.workflow.tags);
    let allowed = workflow::check_rights(&graph, &above.last().map_or(&plan, |top| &top.plan).workflow);
    Ok(allowed
        .map_err(|why| format!("its `definition` is refused: {why}"))
        .and_then(|()| with_own_definition(stx, parent, graph)))
}
