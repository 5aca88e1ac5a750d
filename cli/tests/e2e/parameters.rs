//! Params and outputs stay data, and mean the same however a run starts.

use porpoise_schema::api::Run;
use porpoise_schema::{RunState, TaskState};
use serde_json::{Value, json};

use crate::harness::{Site, assert_contains};

const AWKWARD: &str =
    "it's \"quoted\" $HOME `touch ~/ran` $(touch ~/ran) \\n a=b\n${{ run.id }} {{ 1 + 1 }} 销售";

#[test]
fn a_scripts_own_syntax_keeps_its_meaning_beside_params() {
    let site = Site::new();
    site.write(
        "w.yaml",
        r#"
name: w
params: { region: europe }
tasks:
  a:
    shell: |
      own=mine
      echo "${own} ${unset:-fallback} ${region:0:2} ${#region} $(echo p q | awk '{ print $2 }') {{ region }} ${{ params.region }}"
"#,
    );
    assert_contains(
        &site.cli(&["run", "w.yaml"]).exits(0).stdout,
        "| mine fallback eu 6 q {{ region }} europe\n",
    );
}

#[test]
fn an_awkward_value_arrives_unchanged_by_every_road() {
    let site = Site::new();
    site.write(
        "w.yaml",
        r#"
name: it's $(a) `name`
params: { value: plain }
tasks:
  first `task` $x:
    shell: |
      printf %s "$value" > ~/as_param
      printf %s "$PORPOISE_TASK" > ~/task_name
      printf 'copy<<END\n%s\nEND\n' "$value" >> "$PORPOISE_OUTPUT"
  second:
    needs: [first `task` $x]
    env:
      COPY: ${{ tasks["first `task` $x"].outputs.copy }}
    python: |
      import os, pathlib, shutil
      pathlib.Path.home().joinpath("as_output").write_bytes(os.environb[b"COPY"])
      shutil.copy(os.environ["PORPOISE_INPUT"], pathlib.Path.home() / "input")
"#,
    );
    site.cli(&["run", "w.yaml", "-p", &format!("value={AWKWARD}")]).exits(0);
    assert_eq!([site.read("home/as_param"), site.read("home/as_output")], [AWKWARD; 2]);
    assert_eq!(site.read("home/task_name"), "first `task` $x");
    let input: Value = serde_json::from_str(&site.read("home/input")).unwrap();
    assert_eq!(input["params"]["value"], AWKWARD);
    assert_eq!(input["tasks"]["first `task` $x"]["outputs"]["copy"], AWKWARD);
    assert!(!site.path("home/ran").exists());
}

#[test]
fn an_awkward_value_is_never_spliced_into_a_script() {
    let site = Site::new();
    site.write(
        "w.yaml",
        "name: w\nparams: { value: plain }\ntasks:\n  a:\n    shell: echo ${{ params.value }}",
    );
    assert_contains(&site.cli(&["run", "w.yaml", "-p", &format!("value={AWKWARD}")]).exits(1).stdout, "env");
    assert!(!site.path("home/ran").exists());
}

#[test]
fn every_start_attempt_and_task_type_sees_the_same_values() {
    let site = Site::new();
    let server = site.server(&[]);
    let api = server.api();
    let file = site.write(
        "w.yaml",
        r#"
name: w
timezone: Asia/Tokyo
params:
  kept: default
  given: default
  day: ${{ run.time | shift(days=-1) | date("%Y-%m-%d") }}
tasks:
  up: { shell: echo n=5 >> "$PORPOISE_OUTPUT" }
  shell:
    needs: [up]
    env: { N: "${{ tasks.up.outputs.n }}" }
    retry: { times: 1, delay: 10ms }
    shell: echo "$kept $given $day $N" >> ~/seen; [ "$PORPOISE_ATTEMPT" = 2 ]
  python:
    needs: [shell]
    env: { N: "${{ tasks.up.outputs.n }}" }
    python: |
      import os
      with open(os.path.expanduser("~/seen"), "a") as seen:
          print(*(os.environ[name] for name in ["kept", "given", "day", "N"]), file=seen)
"#,
    );
    api.apply(&std::fs::read_to_string(file).unwrap());
    let flags = ["-p", "given=flag", "--time", "2026-03-01T00:30"];
    site.cli(&[&["run", "w.yaml"], &flags[..]].concat()).exits(0);
    site.client(&server, &[&["start", "w", "--wait"], &flags[..]].concat()).exits(0);
    let run = api.start("w", json!({"params": {"given": "flag"}, "time": "2026-02-28T15:30:00Z"}));
    assert_eq!(api.wait(&run.id).state, RunState::Succeeded);
    assert_eq!(site.read("home/seen"), "default flag 2026-02-28 5\n".repeat(9));
}

#[test]
fn an_undefined_or_missing_param_is_an_error() {
    let site = Site::new();
    site.write("undefined.yaml", "name: w\ntasks:\n  a:\n    shell: echo ${{ params.region }}");
    assert_contains(&site.cli(&["check", "undefined.yaml"]).exits(2).stderr, "undefined.yaml:4:");
    site.write(
        "required.yaml",
        "name: w\nparams: { region: { type: string, required: true } }\ntasks: { a: { noop: {} } }",
    );
    assert_contains(&site.cli(&["run", "required.yaml"]).exits(2).stderr, "region");
    let run: Run = site.cli(&["run", "required.yaml", "-p", "region=1", "--json"]).exits(0).json();
    assert_eq!(run.params["region"], "1");
}

#[test]
fn outputs_do_not_depend_on_finishing_order_and_failed_attempts_publish_none() {
    let site = Site::new();
    let server = site.server(&[]);
    let api = server.api();
    api.apply(
        r#"
name: w
tasks:
  left: { shell: 'until [ -e ~/$PORPOISE_RUN_ID.left ]; do sleep 0.02; done; echo n=1 >> "$PORPOISE_OUTPUT"' }
  right: { shell: 'until [ -e ~/$PORPOISE_RUN_ID.right ]; do sleep 0.02; done; echo n=2 >> "$PORPOISE_OUTPUT"' }
  flaky:
    retry: { times: 1, delay: 10ms }
    shell: echo "attempt$PORPOISE_ATTEMPT=yes" >> "$PORPOISE_OUTPUT"; [ "$PORPOISE_ATTEMPT" = 2 ]
  broken: { allow_failure: true, shell: 'echo n=3 >> "$PORPOISE_OUTPUT"; exit 1' }
  join:
    needs: [left, right]
    shell: echo ${{ tasks.left.outputs.n }} ${{ tasks.right.outputs.n }}
"#,
    );
    for order in [["left", "right"], ["right", "left"]] {
        let id = api.start("w", json!({})).id;
        for side in order {
            site.write(&format!("home/{id}.{side}"), "");
            api.wait_for_task(&id, side, TaskState::Succeeded);
        }
        assert_eq!(api.wait(&id).state, RunState::Succeeded);
        assert_eq!(api.logs(&id, "join"), "1 2\n");
        assert_eq!(Value::from(api.task(&id, "flaky").outputs), json!({"attempt2": "yes"}));
        assert!(api.task(&id, "broken").outputs.is_empty());
    }
}
