//! `python`: a script whose output is live, and which can import the workflow's files.

use super::process::Language;
use crate::fitness::Need;

pub(super) fn language() -> Language {
    Language {
        script_name: "porpoise-task.py",
        interpreter: vec!["python3".into()],
        // A variable and not `-u`, so that it holds for a task's own `interpreter` too.
        env: vec![("PYTHONUNBUFFERED".into(), "1".into())],
        search_path: Some("PYTHONPATH"),
        program: Some(Need::Python),
        ..Language::default()
    }
}
