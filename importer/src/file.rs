//! A workflow file that an import has made.

use crate::names;

#[derive(Debug)]
pub struct File {
    /// It holds no `/`, and differs from the others in more than letter case.
    pub file_name: String,
    pub workflow: String,
    pub task_count: usize,
    /// It has passed the checks of a workflow file.
    pub text: String,
}

/// For workflows of these names.
pub(crate) fn file_names(workflows: &[&str]) -> Vec<String> {
    let stems = names::distinct_by(workflows, names::file_stem, '-', str::to_lowercase);
    stems.into_iter().map(|stem| format!("{stem}.yaml")).collect()
}
