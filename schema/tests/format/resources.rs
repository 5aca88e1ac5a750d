//! The `resources` and the `image` of a task.

use porpoise_schema::workflow::MAX_AMOUNTS;
use serde_json::{Value, json};

use crate::{accept, assert_mentions, file_with, refuse};

#[test]
fn defaults_and_groups_give_them_to_the_tasks_that_can_have_them() {
    let workflow = accept(
        "name: w
defaults: { image: 'python:3.12', resources: { cpu: 0.5, memory: 1gb } }
tasks:
  script: { shell: x }
  bare: { python: x, image: '', resources: {} }
  request: { http: { url: 'http://example.test' }, resources: { gpu: 2 } }
  gate: { approval: {} }
  group: { resources: { cpu: 2 }, image: other, tasks: { call: { function: 'm:f' } } }
handlers: { failure: { shell: x } }",
    );
    let found =
        workflow.every_task().map(|it| format!("{}: {} {}", it.name, it.body.worker_type(), it.demand()));
    assert_eq!(
        Vec::from_iter(found),
        [
            "script: image 0.5 cores and 1 GB of memory",
            "bare: python ",
            "request: http 2 GPUs",
            "gate: approval ",
            "group: group ",
            "handlers[failure]: image ",
            "call: image 2 cores",
        ]
    );
    assert_eq!(workflow.needs_format_5(), Some("`resources` or `image`"));
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    for (task, cause) in [
        (json!({"shell": "x", "resources": {"cpu": "500m"}}), "as in 2 or 0.5"),
        (json!({"shell": "x", "resources": {"memory": "4Gi"}}), "is not a size"),
        (json!({"shell": "x", "resources": {"memory": 512}}), "this is 512 B"),
        (json!({"shell": "x", "resources": {"gpu": 1000}}), "at most 256 GPUs"),
        (json!({"approval": {}, "resources": {"cpu": 1}}), "takes no `resources`"),
        (json!({"http": {"url": "http://example.test"}, "image": "a"}), "cannot have an `image`"),
        (json!({"http": {"url": "http://example.test"}, "skip_code": 3}), "has a `skip_code`"),
        (json!({"shell": "x", "image": "--privileged"}), "is a reference"),
        (json!({"shell": "x", "image": "${{ secrets.name }}"}), "secret"),
        (json!({"shell": "x", "image": "a", "workdir": "/run"}), "cannot have a `workdir`"),
        (json!({"python": "x", "image": "a", "requirements": ["six"]}), "cannot have `requirements`"),
        (json!({"flink": {"app": "a.jar", "reattach": "never"}}), "true or false"),
    ] {
        assert_mentions(&refuse(&file_with(task)).message, cause);
    }
    let sizes = |count| {
        let tasks =
            (1..=count).map(|cores| (format!("t{cores}"), json!({"noop": {}, "resources": {"cpu": cores}})));
        json!({"name": "w", "tasks": Value::from_iter(tasks)}).to_string()
    };
    accept(&sizes(MAX_AMOUNTS));
    assert_mentions(&refuse(&sizes(MAX_AMOUNTS + 1)).message, "65 different `resources`");
}
