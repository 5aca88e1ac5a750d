//! Where the artifacts of a child run are, once they are those of the task that started it.

use std::collections::{BTreeMap, BTreeSet};

use porpoise_schema::{VALUES_FOLDER, record::File};

use crate::plan::Plan;

/// The most artifacts that one child run hands on.
pub const MAX_GATHERED: usize = 2000;

/// `NAME/`, or `NAME/INDEX/` for an item.
pub(crate) fn folder(plan: &Plan, task: u32) -> String {
    let index = plan.item(task).map(|(_, index)| format!("{index}/")).unwrap_or_default();
    format!("{}/{index}", plan.task(task).name)
}

/// `files` come with their tasks in `plan`, and go beneath `prefix`. A path that several have goes into a folder for each.
pub(crate) fn place(plan: &Plan, files: Vec<(u32, File)>, prefix: &str) -> Result<Vec<File>, String> {
    let mut owners = BTreeMap::<_, usize>::new();
    files.iter().for_each(|(_, file)| *owners.entry(file.path.clone()).or_default() += 1);
    let (mut placed, mut taken) = (Vec::new(), BTreeSet::new());
    for (task, file) in files {
        // A value between functions is named after its content, and is looked for by that.
        let is_value = file.path.starts_with(VALUES_FOLDER);
        let path = match owners[&file.path] {
            _ if is_value => file.path.clone(),
            1 => format!("{prefix}{}", file.path),
            _ => format!("{prefix}{}{}", folder(plan, task), file.path),
        };
        if taken.insert(path.clone()) {
            placed.push(File { path, ..file });
        } else if !is_value {
            return Err(format!("two of its artifacts would both be {path:?}"));
        }
    }
    Ok(placed)
}
