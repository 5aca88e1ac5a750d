//! Points out functions whose modules would not reach a worker.

use std::collections::{BTreeMap, HashSet};

use super::read::Source;

/// How many modules are named.
const NAMED: usize = 20;

/// These are no errors, since a module may be installed on the workers.
pub(super) fn warnings(Source { workflow, folder, uploads, .. }: &Source) -> Vec<String> {
    let uploaded: HashSet<_> = uploads.iter().map(|it| top_level(&it.file.path)).collect();
    // For each module, whether all its tasks have somewhere else to find it.
    let mut absent = BTreeMap::new();
    for body in workflow.every_task().map(|task| &task.body) {
        let Some((function, script)) = body.as_function().zip(body.script()) else { continue };
        let module = top_level(function.module());
        if !uploaded.contains(module) {
            *absent.entry(module).or_insert(true) &=
                script.requirements().is_some() || script.runs_other_files();
        }
    }
    let warnings = absent.into_iter().filter_map(|(module, may_be_elsewhere)| {
        let beside =
            [format!("{module}.py"), format!("{module}/")].into_iter().find(|it| folder.join(it).exists());
        let advice = match beside {
            Some(path) => format!("add `{path}` to them"),
            None if may_be_elsewhere => return None,
            None => "it must be installed on the workers".to_owned(),
        };
        Some(format!("the module `{module}` of a `function` is not among `files`: {advice}"))
    });
    warnings.take(NAMED).collect()
}

/// The first name of a module, or that which a file would be imported under.
fn top_level(name: &str) -> &str {
    name.split(['.', '/']).next().unwrap_or(name)
}
