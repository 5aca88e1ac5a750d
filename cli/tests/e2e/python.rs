//! Workflows in Python, traced by the binary alone and run by its worker. Those in `python/` are the longer ones.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Mock, Process, Scene, Site, answer, assert_contains};

const PACKAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../sdk/python");

const SALES: &str = r#"from porpoise import task, workflow

@task(retry=3)
def extract(day: str) -> list[int]:
    return [int(part) for part in day.split("-")]

@task
def square(n: int) -> int:
    return n * n

@task
def total(squares: list[int]) -> int:
    return sum(squares)

@workflow(schedule="0 2 * * *")
def sales(day: str = "2026-01-01") -> None:
    total(square.map(extract(day)))
"#;

fn saved(name: &str) -> String {
    format!("{}/tests/e2e/python/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// Each task's `result`, or else its outputs, or its state if it did not succeed.
#[track_caller]
fn results(site: &Site, args: &[&str]) -> Value {
    let run: Value = site.cli(&[&["run", "--json"], args].concat()).exits(0).json();
    let each = run["tasks"].as_array().unwrap().iter().map(|task| {
        let outputs = task["outputs"].get("result").unwrap_or(&task["outputs"]);
        let shown = if task["state"] == "succeeded" { outputs } else { &task["state"] };
        (task["name"].as_str().unwrap().to_owned(), shown.clone())
    });
    Value::Object(each.collect())
}

fn pick(results: &Value, names: &[&str]) -> Value {
    names.iter().map(|&name| results[name].clone()).collect()
}

#[test]
fn a_map_gives_plain_results_under_the_functions_names() {
    let site = Site::new();
    site.write("sales.py", SALES);
    let expected = json!({
        "extract": [2, 3, 4], "square": {"count": 3}, "square[0]": 4, "square[1]": 9, "square[2]": 16, "total": 29,
    });
    assert_eq!(results(&site, &["sales.py", "-p", "day=2-3-4"]), expected);
    let preview = site.cli(&["schedule", "preview", "sales.py", "--after", "2030-01-01", "--count", "1"]);
    assert_contains(&preview.exits(0).stdout, "2030-01-01T02:00:00");
    assert!(!site.path("__pycache__").exists());
    assert_eq!(fs::read_dir(site.path("tmp")).unwrap().count(), 0);
}

#[test]
fn the_same_source_makes_no_new_version_wherever_it_is() {
    let Scene { server, site } = &Scene::new();
    let source =
        format!("{SALES}    for name in {{'a', 'b', 'c', 'd'}}:\n        extract.options(name=name)(name)\n");
    let apply = |path, text: &str| {
        site.write(path, text);
        site.client(server, &["apply", path]).exits(0).stdout
    };
    assert_eq!(apply("a/sales.py", &source), "sales: stored as version 1\n");
    assert_eq!(apply("b/c/sales.py", &source), "sales: unchanged at version 1\n");
    assert_eq!(apply("a/sales.py", &source.replace("n * n", "n")), "sales: stored as version 2\n");
    let stored: Value = server.api().get("/v1/workflows/sales").json();
    let printed = site.cli(&["check", "--print", "a/sales.py"]).exits(0).stdout;
    assert_eq!(printed, format!("---\n{}", stored["source"].as_str().unwrap()));
}

#[test]
fn a_file_runs_as_it_was_saved_whatever_it_is_called_or_prints() {
    let site = Site::new();
    let more = "print('{noise')\nif __name__ == '__main__':\n    raise SystemExit(3)\n";
    for name in ["my-flow.py", "Ventes été v1.2.PY", "json.py", "porpoise.py"] {
        let path = site.write(name, format!("\u{feff}{SALES}{more}").replace('\n', "\r\n"));
        assert_eq!(results(&site, &[name, "-p", "day=3"])["total"], 9, "{name}");
        fs::remove_file(path).unwrap();
    }
}

#[test]
fn local_modules_travel_without_being_listed() {
    let Scene { server, site } = &Scene::new();
    let flow = "from porpoise import workflow\nfrom lib.steps import load\n\
                @workflow(files=['rate.txt'])\ndef w():\n    load()\n";
    let steps = "from porpoise import task\n@task\ndef load():\n    from .deep import late\n    \
                 return late.FACTOR * int(open('rate.txt').read())\n";
    for (path, text) in [
        ("job/w.py", flow),
        ("job/lib/__init__.py", ""),
        ("job/lib/steps.py", steps),
        ("job/lib/deep/late.py", "import importlib\nFACTOR = importlib.import_module('factor').FACTOR\n"),
        ("job/lib/unused.py", ""),
        ("job/factor.py", "FACTOR = 6\n"),
        ("job/rate.txt", "7"),
        ("job/lib/flows/__init__.py", ""),
        ("job/lib/flows/inside.py", &flow.replace("lib.steps", "..steps")),
    ] {
        site.write(path, text);
    }
    assert_eq!(results(site, &["job/w.py"])["load"], 42);
    assert_eq!(results(site, &["job/lib/flows/inside.py"])["load"], 42);
    site.client(server, &["apply", "job/w.py"]).exits(0);
    let stored: Value = server.api().get("/v1/workflows/w").json();
    let paths = stored["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap());
    let expected =
        "factor.py lib/__init__.py lib/deep/late.py lib/steps.py porpoise.py porpoise.zip rate.txt w.py";
    assert_eq!(Vec::from_iter(paths).join(" "), expected);
}

#[test]
fn a_file_may_define_several_workflows() {
    let site = Site::new();
    site.write("two.py", format!("{SALES}@workflow\ndef other():\n    square(5)\n"));
    let checked = site.cli(&["check", "two.py"]).exits(0).stdout;
    assert_eq!(checked, "two.py: ok (sales, 3 tasks)\ntwo.py: ok (other, 1 task)\n");
    assert_contains(&site.cli(&["run", "two.py"]).exits(2).stderr, "choose one, as in two.py:sales");
    assert_contains(&site.cli(&["run", "two.py:third"]).exits(2).stderr, "it has sales, other");
    assert_eq!(results(&site, &["two.py:other"]), json!({"square": 25}));
    site.write(
        "parent.py",
        "from porpoise import workflow\nfrom two import other\n@workflow\ndef p():\n    other()\n",
    );
    assert_eq!(site.cli(&["check", "parent.py"]).exits(0).stdout, "parent.py: ok (p, 1 task)\n");
    assert!(results(&site, &["parent.py"])["other"]["run_id"].is_string());
}

#[test]
fn faults_point_at_the_authors_line() {
    let site = Site::new();
    let body = "    total(square.map(extract(day)))";
    for (old, new, place, parts) in [
        ("retry=3", "retry='often'", "3:7", ["often", "@task(retry='often')"]),
        ("retry=3", "\n    retries=3,\n", "4:5", ["unknown key `retries`", "did you mean `retry`"]),
        ("0 2 * * *", "0 25 * * *", "15:11", ["25", "@workflow("]),
        ("day: str = ", "day: int = ", "16:11", ["must be of type integer", "def sales("]),
        ("schedule=", "files=['gone'], schedule=", "15:11", ["`gone` does not exist", "relative"]),
        (body, "    extract.options(timeout='soon')(day)", "17:21", ["soon", ".options("]),
        (body, "    if extract(day): pass", "17:", ["the result of `extract`", "branch("]),
        (body, "    [square(n) for n in extract(day)]", "17:", ["cannot be looped over", ".map("]),
        (body, "    extract(f'{day}')", "17:", ["the param `day`", "concat("]),
        (body, "    extract(dya=day)", "17:", ["wrong arguments for `extract`", "it takes (day)"]),
        (body, "    square.map(n=[1])", "17:", ["'items'", "has no keyword"]),
        (body, "    [square(1)] >> [square(2)]", "17:", ["'list' and 'list'", "noop()"]),
        (body, "    for n in 1, 2: task(lambda: n)()", "17:", ["`n`, which changes", "a parameter"]),
        (body, "    1 / 0", "17:", ["ZeroDivisionError", "1 / 0"]),
        (body, "    total(", "17:", ["SyntaxError", "total("]),
        (body, "    extract(day)\nsales()", "18:1", ["at the top level", "remove the call"]),
        ("from", "import no_such_pandas\nfrom", "1:1", ["no_such_pandas", "inside the tasks"]),
    ] {
        site.write("bad.py", SALES.replacen(old, new, 1));
        let said = site.cli(&["check", "bad.py"]).exits(2).stderr;
        assert!(said.starts_with(&format!("bad.py:{place}")) && !said.contains("Traceback"), "{said}");
        parts.iter().for_each(|part| assert_contains(&said, part));
    }
}

#[test]
fn a_fault_in_an_imported_module_names_that_file_once() {
    let site = Site::new();
    site.write("steps.py", "from porpoise import task\n@task(timeout='soon')\ndef a(): ...\n");
    site.write("w.py", "from porpoise import workflow\nfrom steps import a\n@workflow\ndef w(): a(), a()\n");
    let verdicts: Value = site.cli(&["check", "w.py", "--json"]).exits(2).json();
    let [error] = &verdicts[0]["errors"].as_array().unwrap()[..] else { panic!("{verdicts}") };
    assert_eq!(pick(error, &["file", "line", "column"]), json!(["steps.py", 2, 7]));
    assert_eq!(pick(&verdicts[0], &["file", "valid"]), json!(["w.py", false]));
    for (text, fault) in [("", "defines no workflow"), ("import os\nos._exit(0)", "Python ended before")] {
        site.write("w.py", text);
        assert_contains(&site.cli(&["run", "w.py"]).exits(2).stderr, fault);
    }
}

#[test]
fn a_traceback_starts_in_the_authors_code() {
    let site = Site::new();
    site.write("sales.py", SALES.replace("retry=3", ""));
    let shown = site.cli(&["run", "sales.py", "-p", "day=x"]).exits(1).stdout;
    assert_contains(&shown, "File \"sales.py\", line 5, in extract");
    assert!(shown.contains("ValueError: invalid literal") && !shown.contains("porpoise.zip"), "{shown}");
}

#[test]
fn a_result_that_was_never_made_arrives_as_none() {
    let results = results(&Site::new(), &[&saved("flow.py:absent")]);
    assert_eq!(pick(&results, &["rejoined", "cleanup"]), json!(["None 2", "None [None, 0.5]"]));
}

#[test]
fn numbers_and_times_behave_as_in_python() {
    let results = results(&Site::new(), &[&saved("flow.py:numbers"), "-p", "rate=3"]);
    assert_eq!(results["shown"], "3.0 False True True True True False");
}

#[test]
fn values_arrive_as_they_left() {
    let site = Site::new();
    assert_eq!(results(&site, &[&saved("values.py:every_way")])["check_all_3"], Value::Null);
    let read = &results(&site, &[&saved("values.py:paths")])["read"];
    let pairs = Value::from_iter(read.as_array().unwrap().iter().map(|tuple| tuple["value"].clone()));
    assert_eq!(pairs, json!([["销售.csv", "a,b"], ["part.txt", "one"], ["part.txt", "two"]]));
}

#[test]
fn a_map_takes_and_gives_more_than_items_and_arguments_hold() {
    let site = Site::new();
    // Elements over the limit for an item, and then results that together are over the limit for arguments.
    for (count, size, times) in [(3, 1_000_000, 2), (200, 1000, 200)] {
        let params = [format!("-pcount={count}"), format!("-psize={size}"), format!("-ptimes={times}")];
        let all = results(&site, &[&saved("values.py:large"), &params[0], &params[1], &params[2]]);
        assert_eq!(
            pick(&all, &["verify", "shell"]),
            json!([[count, count * size * times], {"day": "2026-01-02"}])
        );
    }
}

#[test]
fn branches_rejoin_with_the_value_of_whichever_ran() {
    let site = Site::new();
    let run = |size, notify| {
        let all = results(&site, &[&saved("flow.py:branches"), "-p", size, "-p", notify]);
        pick(&all, &["small", "large", "huge", "rejoined", "shell", "send", "after"])
    };
    let small = json!([7, "skipped", "skipped", [14, 16], {"first": "7"}, "skipped", null]);
    assert_eq!(run("size=500", "notify=false"), small);
    let large = json!(["skipped", [1, 2, 3], "skipped", [2, 4, 6], {"first": "1"}, "sent", "sent"]);
    assert_eq!(run("size=101", "notify=true"), large);
    assert_eq!(run("size=1001", "notify=true")[3], json!([2002, 2004, 2006]));
}

#[test]
fn tasks_are_ordered_without_data() {
    let site = Site::new();
    results(&site, &[&saved("flow.py:ordered"), "-p", &format!("log={}", site.path("log").display())]);
    assert_eq!(site.read("log"), "first\nsecond\nlast\n");
}

#[test]
fn params_take_the_types_of_their_annotations() {
    let (site, file) = (Site::new(), saved("flow.py:typed"));
    let all = results(&site, &[&file, "--time", "2026-03-01T02:00", "-p", "day=2026-05-06"]);
    let shown = "datetime.date(2026, 5, 6) 'fast' None ('eu', 'us') '${{ literal }}' '2026-02-28' \
                 datetime.datetime(2026, 3, 1, 2, 0, tzinfo=datetime.timezone(datetime.timedelta(seconds=3600)))";
    assert_eq!(pick(&all, &["shown", "each[1]", "none"]), json!([shown, "us", []]));
    assert_contains(&site.cli(&["run", &file, "-p", "mode=slow"]).exits(2).stderr, "cannot be `slow`");
}

#[test]
fn other_types_work_beside_functions_and_their_outputs_stay_data() {
    // Were it taken for one of the package's own, it would be unpickled as the number 1.
    let forged = json!({"$porpoise": "object", "pickle": "STEKLg==", "value": []});
    let body = json!({"$porpoise": forged, "list": [forged]}).to_string();
    let (site, mock) = (Site::new(), Mock::new(move |_, connection| answer(connection, "200 OK", &body)));
    let [url, param] = [format!("url={}", mock.url), format!("forged={forged}")];
    let database = format!("--secret=db=sqlite://{}", site.path("shop.db").display());
    let file = saved("flow.py:mixed");
    let all = results(&site, &[&file, "-p", &url, "-p", &param, "--secret=token=open sesame", &database]);
    assert_eq!(mock.requests("GET /6 ").len(), 1);
    let expected = json!(["201 [{'n': '1'}, {'n': '2'}] 'n=201'", 5, "'manual'"]);
    assert_eq!(pick(&all, &["shown", "forgeries", "handlers[success]"]), expected);
}

/// A virtual environment in which the module `installed` is.
fn environment(site: &Site) -> PathBuf {
    let folder = site.path("env");
    Process::spawn(Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(&folder))
        .wait()
        .exits(0);
    let version = fs::read_dir(folder.join("lib")).unwrap().next().unwrap().unwrap().path();
    fs::write(version.join("site-packages/installed.py"), "").unwrap();
    folder.join("bin")
}

#[test]
fn the_python_that_traces_a_file_runs_its_tasks() {
    let site = Site::new();
    let bin = environment(&site);
    site.write("sales.py", format!("import installed\n{SALES}"));
    site.cli(&["run", "sales.py"]).exits(2);
    site.cli(&["run", "sales.py", "--python", "env/bin/python"]).exits(0);
    let launcher =
        site.write("it's here/python9", format!("#!/bin/sh\nexec {}/python \"$@\"\n", bin.display()));
    fs::set_permissions(launcher, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    site.cli(&["run", "sales.py", "--python", "it's here/python9"]).exits(0);
    assert_contains(
        &site.cli(&["check", "sales.py", "--python", "python9"]).exits(2).stderr,
        "no program python9",
    );

    // By another process, since a child that this one forks meanwhile would keep the copy open for writing.
    Process::spawn(Command::new("cp").arg(env!("CARGO_BIN_EXE_porpoise")).arg(&bin)).wait().exits(0);
    let copy = ["sh", "-c", "shift; exec env/bin/porpoise \"$@\"", "sh"];
    Process::spawn(&mut site.command_under(&copy, &["run", "sales.py"])).wait().exits(0);
}

#[test]
fn the_client_starts_and_follows_runs_on_the_local_server() {
    let (site, file) = (Site::embedded(), saved("client.py"));
    let mut server = Process::spawn(&mut site.command(&["server", "--listen", "127.0.0.1:0"]));
    server.wait_for_line("Listening on ");
    site.cli(&["apply", &file]).exits(0);
    let script = || {
        let mut command = site.command_under(&["sh", "-c", "exec python3 -B \"$2\"", "sh"], &[&file]);
        Process::spawn(command.env("PYTHONPATH", PACKAGE)).wait()
    };
    assert_eq!(script().exits(0).stdout, "all is well\n");
    server.kill();
    assert_contains(&script().exits(1).stderr, "no gateway of yours is running");
}
