//! `check`, `schema`, and what every command does with a bad command line.

use serde_json::Value;

use crate::harness::{Process, Site, assert_contains};

const GOOD: &str = "name: good\ntasks:\n  a: { noop: {} }\n";
const MISSPELT: &str = "name: bad\ntasks:\n  a:\n    noop: {}\n    neds: []\n";

#[test]
fn a_fault_is_shown_with_its_place_its_line_and_the_fix() {
    let site = Site::new();
    site.write("good.yaml", GOOD);
    site.write("bad.yaml", MISSPELT);
    assert_eq!(site.cli(&["check", "good.yaml"]).exits(0).stdout, "good.yaml: ok (good, 1 task)\n");
    for command in
        [&["check", "bad.yaml", "good.yaml"][..], &["run", "bad.yaml"], &["apply", "good.yaml", "bad.yaml"]]
    {
        let said = site.cli(command).exits(2).stderr;
        for part in ["bad.yaml:5:5: error:", " 5 |     neds: []\n   |     ^\n", "needs"] {
            assert_contains(&said, part);
        }
    }
}

#[test]
fn json_gives_a_verdict_for_each_file() {
    let site = Site::new();
    site.write("good.json", r#"{"name": "good", "tasks": {"a": {"noop": {}}}}"#);
    site.write("bad.yaml", MISSPELT);
    let verdicts: Value = site.cli(&["check", "--json", "good.json", "bad.yaml"]).exits(2).json();
    assert_eq!((&verdicts[0]["valid"], &verdicts[1]["valid"]), (&true.into(), &false.into()));
    assert_eq!(verdicts[1]["errors"][0]["line"], 5);
}

#[test]
fn what_is_no_workflow_is_refused_clearly() {
    let site = Site::new();
    site.write("empty.yaml", "");
    site.write("binary.yaml", b"\xff\xfe\x00\x1b[2J");
    site.write("huge.yaml", vec![b'#'; porpoise_schema::workflow::MAX_SOURCE_BYTES + 1]);
    site.write(
        "cycle.yaml",
        "name: c\ntasks:\n  hen: {noop: {}, needs: [egg]}\n  egg: {noop: {}, needs: [hen]}\n",
    );
    let cases = [
        ("absent.yaml", "cannot read"),
        ("home", "the folder holds no workflow"),
        ("empty.yaml", "error"),
        ("binary.yaml", "UTF-8"),
        ("huge.yaml", "limit"),
        ("cycle.yaml", "cycle"),
    ];
    for (file, part) in cases {
        let said = site.cli(&["check", file]).exits(2).stderr;
        assert!(said.starts_with(file) && said.len() < 1000 && !said.contains('\x1b'), "{said}");
        assert_contains(&said, part);
    }
}

#[test]
fn the_schema_describes_workflow_files() {
    let schema: Value = Site::new().cli(&["schema"]).exits(0).json();
    assert!(schema["properties"]["tasks"].is_object(), "{schema}");
}

#[test]
fn init_writes_a_workflow_that_runs_and_never_overwrites() {
    let site = Site::new();
    site.cli(&["init"]).exits(0);
    assert_contains(&site.cli(&["run", "hello.yaml", "-p", "who=you"]).exits(0).stdout, "has 3 letters");
    site.write("hello.yaml", "mine");
    assert_contains(&site.cli(&["init", "hello.yaml"]).exits(2).stderr, "is there already");
    assert_eq!(site.read("hello.yaml"), "mine");

    site.cli(&["init", "销售: #1"]).exits(0);
    assert_eq!(
        site.cli(&["run", "销售: #1.yaml", "--json"]).exits(0).json::<Value>()["workflow"],
        "销售: #1"
    );
    site.cli(&["init", "../up"]).exits(2);
}

#[test]
fn completions_and_man_pages_know_the_flags() {
    let site = Site::new();
    for shell in ["bash", "zsh", "fish"] {
        assert_contains(&site.cli(&["completions", shell]).exits(0).stdout, "task-user");
    }
    site.cli(&["man", "pages"]).exits(0);
    assert_contains(&site.read("pages/porpoise-worker.1"), "PORPOISE_TASK_USER");
}

#[test]
fn bad_flags_are_named() {
    let site = Site::new();
    let cases: [(&[&str], &str); 10] = [
        (&["stats"], "status"),
        (&["run", "a.yaml", "-p", "region"], "NAME=VALUE"),
        (&["run", "a.yaml", "--time", "yesterday"], "--time"),
        (&["start", "a", "--priority", "urgent"], "highest"),
        (&["status", ".."], "expected a name"),
        (&["runs", "--url", "127.0.0.1:1"], "http://HOST:PORT"),
        (&["worker", "--slots", "0"], "--slots"),
        (&["worker", "--lease", "soon"], "--lease"),
        (&["worker", "--exclusive"], "--group"),
        (&["gateway", "--listen", "127.0.0.1:0", "--worker-token", ":etl"], "--worker-token"),
    ];
    for (line, part) in cases {
        assert_contains(&site.cli(line).exits(2).stderr, part);
    }
}

#[test]
fn help_names_the_variables_and_hides_tokens() {
    let site = Site::new();
    for command in ["server", "worker", "runs"] {
        let mut help = site.command(&[command, "--help"]);
        help.env("PORPOISE_TOKEN", "marker").env("PORPOISE_WORKER_TOKEN", "marker");
        let shown = Process::spawn(&mut help).wait().exits(0).stdout;
        assert!(shown.contains("PORPOISE_TOKEN") && !shown.contains("marker"), "{shown}");
    }
}
