//! The `requirements` of a task.

use porpoise_schema::workflow::{MAX_REQUIREMENTS_BYTES, Requirements};
use serde_json::json;

use crate::{accept, assert_mentions, file_with, refuse};

#[test]
fn a_default_applies_to_python_only_and_sends_it_to_workers_that_know_functions() {
    let workflow = accept(
        "name: w
defaults: { requirements: [six] }
tasks:
  call: { function: 'etl:f' }
  script: { python: pass, interpreter: [python3.12] }
  none: { python: pass, requirements: [] }
  shell: { shell: 'true' }
  request: { http: { url: 'http://example.test' } }
handlers: { failure: { python: pass } }",
    );
    let six = Some(&Requirements::Lines(vec!["six".into()]));
    let found =
        workflow.all_tasks().map(|it| (it.body.script().unwrap().requirements(), it.body.worker_type()));
    let given = (six, "function");
    assert_eq!(
        Vec::from_iter(found),
        [given, given, (None, "python"), (None, "shell"), (None, "http"), given]
    );
}

#[test]
fn a_file_joins_the_workflows_files_once() {
    let workflow = accept(
        "name: w
files: [listed.txt]
defaults: { requirements: unused.txt }
tasks:
  a: { python: pass, requirements: ./deps/a.txt }
  b: { python: pass, requirements: deps/a.txt }
  c: { python: pass, requirements: listed.txt }
handlers: { failure: { python: pass, requirements: handler.txt } }",
    );
    assert_eq!(workflow.files, ["listed.txt", "deps/a.txt", "handler.txt"]);
}

#[test]
fn mistakes_are_refused_with_the_fix() {
    for (requirements, help) in [
        (json!("pandas==2.2.3"), "as a list"),
        (json!("pandas\nnumpy\n"), "as a list"),
        (json!({ "pandas": "2.2.3" }), "write a list"),
        (json!("../requirements.txt"), "without `..`"),
        (json!("pyproject.toml"), "export it"),
        (json!(["requirements.txt"]), "without a list"),
        (json!(["pandas>=2", "<3"]), "in quotes"),
        (json!(["a\nb"]), "an entry of its own"),
        (json!(["a==${{ params.v }}"]), "write them out"),
        (json!(["a".repeat(MAX_REQUIREMENTS_BYTES)]), "in a file"),
    ] {
        let problem = refuse(&file_with(json!({ "python": "pass", "requirements": requirements })));
        assert_mentions(problem.help.unwrap(), help);
    }
    let problem = refuse(&file_with(json!({ "shell": "true", "requirements": ["six"] })));
    assert_eq!(problem.message, "a task of type `shell` cannot have `requirements`");
}
