//! What a graph that is decided at run time may use: no more than the file that starts it names.

use super::definition::Workflow;
use super::task::Task;
use super::tasks::{Body, Rights};
use crate::name::quote;

/// What these tasks name, and what they allow their own graphs.
fn named<'a>(tasks: impl Iterator<Item = &'a Task>) -> Rights {
    let mut all = Rights::default();
    for task in tasks {
        all.secrets.extend(task.body.script().iter().flat_map(|script| script.secrets.clone()));
        all.groups.insert(task.group.clone());
        all.assets.extend(task.produces.clone());
        if let Body::Workflow(child) = &task.body {
            let Rights { secrets, groups, workflows, assets } = child.allow.clone();
            all.secrets.extend(secrets);
            all.groups.extend(groups);
            all.workflows.extend(workflows.into_iter().chain(child.literal_name().map(Into::into)));
            all.assets.extend(assets);
        }
    }
    all
}

/// Says what `graph` would do that `parent` does not.
pub fn check_rights(graph: &Workflow, parent: &Workflow) -> Result<(), String> {
    for task in graph.every_task() {
        let what = match &task.body {
            Body::Dependent(_) => "is a `dependent`",
            Body::Workflow(child) if !child.is_graph() && child.literal_name().is_none() => {
                "computes its workflow's name"
            }
            _ => continue,
        };
        return Err(format!(
            "its task {} {what}, which only a workflow that is applied can",
            quote(&task.name)
        ));
    }
    let (asked, held) = (named(graph.every_task()), named(parent.every_task()));
    let kinds = [
        ("secret", "secrets", &asked.secrets, &held.secrets),
        ("worker group", "groups", &asked.groups, &held.groups),
        ("workflow", "workflows", &asked.workflows, &held.workflows),
        ("asset", "assets", &asked.assets, &held.assets),
    ];
    for (what, key, asked, held) in kinds {
        if let Some(name) = asked.difference(held).next() {
            let name = quote(name);
            return Err(format!(
                "it names the {what} {name}, and its parent does not: list that under `{key}` in the task's `allow`"
            ));
        }
    }
    Ok(())
}
