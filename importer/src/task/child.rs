//! SUB_PROCESS, and the names of the workflows that a task refers to.

use super::{Body, Context};
use crate::catalog::Reference;
use crate::entry::Entry;
use crate::names;
use crate::report::Kind;
use crate::yaml::{Map, Yaml};

pub(super) const SETTINGS: &str = "processDefinitionId processDefinitionCode workflowDefinitionCode";

/// Its name here, and the workflow itself if it is part of this import.
pub(super) fn resolve<'a>(
    context: &mut Context<'a>,
    reference: &Reference,
) -> Result<(String, Option<&'a Entry<'a>>), String> {
    let catalog = context.facts.catalog;
    if let Some(entry) = catalog.find(reference) {
        if entry.shares_code {
            context.differs(format!(
                "several exports hold the workflow that it names; it gets the first, {}",
                entry.name
            ));
        }
        return Ok((entry.name.clone(), Some(entry)));
    }
    let (name, advice) = match (catalog.options.mapping.workflows.get(&reference.code), reference) {
        (Some(mapped), _) => (mapped.clone(), "it is not in these exports, so apply it as well".to_owned()),
        (None, Reference { name, project, .. }) if !name.is_empty() => {
            // An imported workflow of this name is another project's.
            let is_taken = catalog.has_name(&names::legal(name));
            let own = names::legal(&if is_taken { format!("{project}-{name}") } else { name.clone() });
            (own, format!("{name:?} of the project {project:?} is not in these exports, so apply it as well"))
        }
        (None, Reference { code, .. }) if !code.is_empty() => (
            names::legal(&format!("workflow-{code}")),
            format!("give its export too, or the name of {code} under `workflows` in the mapping file"),
        ),
        _ => return Err("it names no workflow".into()),
    };
    context.notes().supply(Kind::Workflow, &name, advice);
    Ok((name, None))
}

pub(super) fn body(context: &mut Context) -> Body {
    let (name, child) = resolve(context, &Reference::to_child(context.task).unwrap_or_default())?;
    let mut params = Map::default();
    let declared = child.into_iter().flat_map(|child| child.params.declared.values());
    for param in declared.filter(|param| !param.is_local) {
        match context.scope.handed_down(&param.original.name) {
            Some(_) if param.is_inlined => context.differs(format!(
                "the child has no room for the parameter {:?}, and keeps its own value",
                param.original.name
            )),
            Some(value) => params.put(&param.name, value.template.data()),
            None => {}
        }
    }
    if !matches!(&*context.task.group, "" | "default") || !context.task.environment.is_empty() {
        context.differs("a child run takes no worker group or environment from the task that starts it");
    }
    if child.is_none() {
        context.differs("a child that is not in these exports gets none of its parent's parameters");
    }
    let mut keys = Map::default().with("name", crate::template::Template::text(&name).data());
    keys.put_any("params", Yaml::Map(params));
    Ok(Map::default().with("workflow", Yaml::Map(keys)))
}
