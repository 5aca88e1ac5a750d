use std::time::Duration;

use porpoise_schema::Priority;
use porpoise_schema::workflow::{self, DEFAULT_GROUP, OnFailure, OnLost, Retry, When, Workflow};
use serde_json::json;

use crate::{accept, assert_mentions, refuse};

pub const FULL: &str = r#"name: nightly sales
description: Loads yesterday's sales
priority: high
group: etl
timezone: europe/berlin
on_failure: stop
timeout: 2h
files: [scripts/]
params:
  region: {default: eu, enum: [eu, us]}
  day: ${{ run.time | shift(days=-1) | date("%Y-%m-%d") }}
x-careful: &a
  on_lost: fail
  timeout: 1m
defaults:
  retry: {times: 3, delay: 10s, backoff: 2}
  env: {A: one, B: two}
  timeout: 10m
tasks:
  提取:
    priority: highest
    env: {B: "${{ params.day }}"}
    shell: |
      scripts/extract.sh "$region" ${{ params.day }}
      echo "rows=3" >> "$PORPOISE_OUTPUT"
  load:
    <<: *a
    timeout: 5m
    needs: [提取, 提取]
    if: tasks.提取.outputs.rows | int > 0
    group: warehouse
    retry: 0
    python: print("${{ tasks["提取"].state }}")
  done:
    needs: [load]
    when: always
    enabled: false
    allow_failure: true
    delay: 1.5s
    noop: {}
"#;

#[test]
fn every_key_reaches_the_workflow() {
    let workflow = accept(FULL);
    assert_eq!((&*workflow.name, workflow.priority), ("nightly sales", Priority::High));
    assert_eq!(workflow.description.as_deref(), Some("Loads yesterday's sales"));
    assert_eq!((&*workflow.timezone, workflow.on_failure), ("Europe/Berlin", OnFailure::Stop));
    assert_eq!(
        (workflow.timeout, &workflow.files[..]),
        (Some(Duration::from_secs(7200)), &["scripts/".to_owned()][..])
    );

    let [extract, load, done] = &workflow.tasks[..] else { panic!("three tasks") };
    assert_eq!((extract.priority, &*extract.group, extract.retry.times), (Priority::Highest, "etl", 3));
    assert_eq!((extract.timeout, extract.on_lost), (Some(Duration::from_secs(600)), OnLost::Retry));
    assert_eq!((load.priority, &*load.group, load.retry.times), (Priority::Medium, "warehouse", 0));
    assert_eq!((load.timeout, load.on_lost), (Some(Duration::from_secs(300)), OnLost::Fail));
    assert_eq!((&load.needs[..], load.body.reads()), (&[0][..], &[0][..]));
    let condition = load.condition.as_ref().unwrap();
    assert_eq!((condition.source(), condition.reads()), ("tasks.提取.outputs.rows | int > 0", &[0][..]));
    assert_eq!((done.when, done.enabled, done.allow_failure), (When::Always, false, true));
    assert_eq!(done.delay, Some(Duration::from_millis(1500)));
    assert_eq!([extract, load, done].map(|task| task.body.type_name()), ["shell", "python", "noop"]);
}

#[test]
fn the_stored_form_is_compact_and_can_grow() {
    let workflow = accept("name: w\ntasks: {a: {noop: }, b: {needs: [a], shell: true}}");
    let stored = r#"{"name":"w","timezone":"UTC","tasks":[{"name":"a","body":"noop"},{"name":"b","needs":[0],"body":{"shell":{"text":"true"}}}]}"#;
    assert_eq!(String::from_utf8(workflow.to_stored()).unwrap(), stored);
    assert_eq!(workflow.tasks[0].group, DEFAULT_GROUP);
    assert_eq!(
        Workflow::from_stored(stored.replace(r#""body""#, r#""newer":1,"body""#).as_bytes()).unwrap(),
        workflow
    );
    assert_eq!(Workflow::from_stored(&accept(FULL).to_stored()).unwrap(), accept(FULL));
}

#[test]
fn line_endings_and_a_byte_order_mark_change_nothing() {
    for variant in [
        FULL.replace('\n', "\r\n"),
        FULL.replace('\n', "\r"),
        format!("\u{feff}{FULL}"),
        format!("---\n{FULL}...\n"),
    ] {
        assert_eq!(accept(&variant).to_stored(), accept(FULL).to_stored());
    }
    let problem = refuse("\u{feff}name: w\r\ntasks:\r\n  a: {nop: {}}\r\n");
    assert_eq!((problem.line, problem.column), (3, 7));
}

#[test]
fn json_in_any_layout_is_the_same_workflow() {
    let yaml = accept("name: w\ntasks:\n  a: {shell: echo 🐬 /}\n  b: {needs: [a], noop: {}, retry: 2}");
    let json = json!({"name": "w", "tasks": {"a": {"shell": "echo 🐬 /"}, "b": {"needs": ["a"], "noop": {}, "retry": 2}}});
    let escaped = json.to_string().replace('🐬', r"\ud83d\udc2c").replace('/', r"\/");
    for text in [json.to_string(), format!("{json:#}"), format!("{json:#}").replace("  ", "\t"), escaped] {
        assert_eq!(accept(&text), yaml);
    }
}

#[test]
fn a_blank_description_and_a_count_with_a_point_are_understood() {
    let workflow = accept("name: w\ndescription:\ntasks: {a: {noop: {}, retry: 2.0}}");
    assert_eq!((workflow.description, workflow.tasks[0].retry.times), (None, 2));
    for count in ["2.5", "-1", "1e10"] {
        assert_mentions(
            refuse(&format!("name: w\ntasks: {{a: {{noop: , retry: {count}}}}}")),
            "expected a count",
        );
    }
}

#[test]
fn another_encoding_is_refused_where_it_shows() {
    let latin1 = workflow::parse(b"name: w\ndescription: caf\xe9\n").unwrap_err();
    assert_eq!(latin1.to_string(), "2:17: the file is not UTF-8 text (save it as UTF-8)");
    let utf16: Vec<_> = "name: w".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_mentions(workflow::parse(&utf16).unwrap_err(), "save it as UTF-8");
}

#[test]
fn a_default_need_spares_the_task_it_names() {
    let workflow = accept(
        "name: w\ndefaults: {needs: [setup]}\ntasks: {setup: {noop: }, a: {noop: }, b: {noop: , needs: []}}",
    );
    assert_eq!(
        workflow.tasks.iter().map(|task| task.needs.clone()).collect::<Vec<_>>(),
        [vec![], vec![0], vec![]]
    );
}

#[test]
fn a_path_in_files_is_relative_and_climbs_only_at_its_start() {
    assert_eq!(
        workflow::placed(&accept("{name: w, files: [../../lib/a], tasks: {a: {noop: }}}").files[0]),
        "lib/a"
    );
    for path in ["/etc/passwd", "..", "../.", "a/../../b", "", r"a\b", "${{ run.id }}"] {
        let file = json!({"name": "w", "files": [path], "tasks": {"a": {"noop": {}}}});
        assert_mentions(refuse(&file.to_string()), "bad path");
    }
}

#[test]
fn names_are_compared_in_nfc() {
    let workflow = accept("name: w\ntasks: {cafe\u{301}: {noop: }, b: {noop: , needs: [café]}}");
    assert_eq!((&*workflow.tasks[0].name, &workflow.tasks[1].needs[..]), ("café", &[0][..]));
    assert_mentions(
        refuse("name: w\ntasks: {cafe\u{301}: {noop: }, café: {noop: }}"),
        "two tasks are named `café`",
    );
}

#[test]
fn the_retry_delay_grows_and_saturates() {
    let retry = accept(FULL).tasks[0].retry;
    assert_eq!(
        [1, 2, 3, 10, u32::MAX].map(|failures| retry.delay_after(failures).as_secs()),
        [10, 20, 40, 3600, 3600]
    );
    assert_eq!(Retry { backoff: 2.0, ..Retry::default() }.delay_after(u32::MAX), Duration::ZERO);
    let slow = accept("name: w\ntasks: {a: {noop: , retry: {times: 1, delay: 2h}}}").tasks[0].retry;
    assert_eq!(slow.delay_after(1), Duration::from_secs(7200));
    assert_mentions(refuse("name: w\ntasks: {a: {noop: , retry: {times: 1, backoff: 0.5}}}"), "at least 1");
    assert_mentions(
        refuse("name: w\ntasks: {a: {noop: , retry: {times: 1, delay: 2s, max_delay: 1s}}}"),
        "shorter",
    );
}

#[test]
fn the_workflows_in_the_reference_are_valid() {
    let blocks = include_str!("../../../docs/workflows.md").split("```yaml\n").skip(1);
    let files: Vec<_> = blocks.filter_map(|block| Some(block.split_once("```")?.0)).collect();
    assert!(files.len() >= 3);
    assert!(files.into_iter().all(|file| !accept(file).tasks.is_empty()));
}
