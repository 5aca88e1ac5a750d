//! `function` tasks on a real worker: what a call gets and gives, and how it fails. The module that they call is
//! `functions/calls.py`.

mod ends;
mod isolation;
mod pool;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use porpoise_schema::TaskState;
use rustix::process::geteuid;
use serde_json::{Value, json};

use crate::harness::{Played, Scene, Site, assert_contains, wait_until};
use crate::processes::scripts::{not_run, release};

/// A server whose site holds `calls.py`.
fn scene(flags: &[&str]) -> Scene {
    let site = Site::new();
    site.write("calls.py", include_str!("functions/calls.py"));
    Scene { server: site.server(flags), site }
}

fn call(name: &str, args: Value) -> Value {
    json!({"function": {"call": format!("calls:{name}"), "args": args}})
}

fn with(mut task: Value, keys: Value) -> Value {
    task.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    task
}

/// Tasks that run one after another, however each ends.
fn in_turn<'a>(tasks: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let mut before = None;
    let chained = tasks.into_iter().map(|(name, task)| {
        (
            name.to_owned(),
            with(task, json!({"needs": Vec::from_iter(before.replace(name)), "when": "always"})),
        )
    });
    Value::Object(chained.collect())
}

/// Applies a workflow whose files are all of the site's modules.
fn apply(scene: &Scene, tasks: Value) {
    let names = fs::read_dir(scene.site.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    let files =
        Vec::from_iter(names.flat_map(|name| name.into_string()).filter(|name| name.ends_with(".py")));
    let params = json!({"site": scene.site.path(""), "day": "monday"});
    scene
        .site
        .write("w.json", json!({"name": "w", "params": params, "files": files, "tasks": tasks}).to_string());
    scene.site.client(&scene.server, &["apply", "w.json"]).exits(0);
}

fn start(scene: &Scene, params: Value) -> Played {
    let api = scene.server.api();
    Played { id: api.start("w", json!({"params": params})).id, api }
}

fn play(scene: &Scene, tasks: Value) -> Played {
    apply(scene, tasks);
    start(scene, json!({})).ended()
}

#[track_caller]
fn result(run: &Played, task: &str) -> Value {
    run.outputs(task)["result"].clone()
}

#[track_caller]
fn pid(run: &Played, task: &str) -> u32 {
    result(run, task).as_u64().unwrap() as u32
}

#[test]
fn arguments_and_results_keep_their_json_types() {
    let value =
        json!({"n": [1, 1.0, -0.5, u64::MAX, i64::MIN], "text": "é 汉 \u{0} 🐬", "none": null, "yes": true});
    let passed = |task: &str| json!({"value": format!("${{{{ tasks.{task}.outputs.result }}}}")});
    let tasks = in_turn([
        ("plain", call("echo", json!({"value": value}))),
        ("async", call("echo_later", passed("plain"))),
        ("method", call("Tools.echo", passed("async"))),
        ("large", call("text", json!({"length": 900_000}))),
        ("passed", call("echo", passed("large"))),
        ("nothing", call("echo", json!({"value": null}))),
        ("both", call("write_output", json!({"line": "rows=3"}))),
        ("twice", call("write_output", json!({"line": "result=3"}))),
        ("input", call("read_input", json!({}))),
    ]);
    let scene = scene(&[]);
    let run = play(&scene, tasks);
    assert_eq!(result(&run, "method"), value);
    assert_eq!(result(&run, "passed").as_str().unwrap().len(), 900_000);
    assert_eq!(run.outputs("nothing"), json!({"result": null}));
    assert_eq!(run.outputs("both"), json!({"rows": "3", "result": "written"}));
    run.assert_failed("twice", "sets `result`");
    let input = result(&run, "input");
    assert_eq!([&input["params"]["day"], &input["tasks"]["twice"]["state"]], ["monday", "failed"]);
}

#[test]
fn a_result_that_json_would_change_is_refused_with_its_place() {
    let cases = [
        ("{'a': [1, float('nan')]}", "result['a'][1] is the number nan"),
        ("[{1: 2}]", "result[0] is a dict with a key of the type int"),
        ("1 << 64", "an integer beyond 64 bits"),
        ("b'x'", "result is of the type bytes"),
        ("chr(0xd800)", "lone surrogate"),
        ("'x' * (1 << 20)", "over the limit of 1 MiB"),
        ("(lambda a: a.append(a) or a)([])", "nested more than 64 deep"),
    ];
    let tasks = cases
        .iter()
        .zip(0..)
        .map(|((code, _), n)| (format!("t{n}"), call("evaluate", json!({"code": code}))));
    let scene = scene(&[]);
    let run = play(&scene, Value::Object(tasks.collect()));
    for ((_, cause), number) in cases.iter().zip(0..) {
        run.assert_failed(&format!("t{number}"), cause);
    }
}

#[test]
fn an_exception_is_the_reason_and_its_traceback_starts_at_the_users_line() {
    let scene = scene(&[]);
    scene.site.write("broken.py", "import calls\nimport no_such_package\n");
    let tasks = in_turn([
        ("before", call("pid", json!({}))),
        ("sync", call("fail", json!({"message": "no rows"}))),
        ("async", call("fail_later", json!({}))),
        ("argument", call("pid", json!({"extra": 1}))),
        ("name", call("missing", json!({}))),
        ("module", json!({"function": "absent:f"})),
        ("import", json!({"function": "broken:f"})),
        ("after", call("pid", json!({}))),
    ]);
    let run = play(&scene, tasks);
    assert_eq!(run.task("sync").reason.unwrap(), "ValueError: no rows");
    for (task, first_frame) in [("sync", "calls.py"), ("async", "calls.py"), ("import", "broken.py")] {
        let start = format!("Traceback (most recent call last):\n  File \"{first_frame}\", line ");
        assert!(run.log(task).starts_with(&start), "{}", run.log(task));
    }
    run.assert_failed("argument", "TypeError: pid() got an unexpected keyword argument 'extra'");
    run.assert_failed("name", "calls.py has no `missing`");
    run.assert_failed("module", "No module named 'absent'; list its file in the workflow's `files`");
    run.assert_failed("import", "No module named 'no_such_package'; name it in `requirements`");
    assert_eq!(pid(&run, "before"), pid(&run, "after"));
}

#[test]
fn a_call_has_its_own_live_log_with_secrets_masked() {
    let scene = scene(&[]);
    scene.secret("key", "marlin-7351");
    let secret = json!({"env": {"KEY": "${{ secrets.key }}"}});
    let tasks = in_turn([
        ("noisy", with(call("print_everywhere", json!({})), secret.clone())),
        ("held", with(call("hold", json!({})), json!({"interpreter": ["python3", "-I"]}))),
        ("raised", call("fail", json!({"message": "${{ secrets.key }}"}))),
        ("returned", with(call("variable", json!({"name": "KEY"})), secret)),
        ("length", call("length", json!({"value": "${{ tasks.returned.outputs.result }}"}))),
    ]);
    apply(&scene, tasks);
    let run = start(&scene, json!({}));
    run.api.wait_for_task(&run.id, "held", TaskState::Running);
    wait_until("the live log", || run.log("held") == "holding\n");
    release(&scene.site);
    let run = run.ended();
    assert_eq!(run.log("noisy"), "print ***\nstderr\nC ***\nchild ***\nno line end");
    run.assert_failed("raised", "ValueError: ***");
    assert_contains(&run.log("raised"), "ValueError: ***");
    assert_eq!([result(&run, "returned"), result(&run, "length")], [json!("***"), json!(11)]);
}

#[test]
fn calls_hand_on_artifacts_and_unnamed_values() {
    let scene = scene(&[]);
    let tasks = in_turn([
        (
            "make",
            with(call("write", json!({"path": "out/a.txt", "text": "one"})), json!({"artifacts": ["out"]})),
        ),
        ("use", with(call("read", json!({"path": "out/a.txt"})), json!({"inputs": ["make"]}))),
        ("without", call("read", json!({"path": "out/a.txt"}))),
        ("value", call("write_value", json!({"text": "two"}))),
        ("use value", call("read_value", json!({"reference": "${{ tasks.value.outputs.result }}"}))),
    ]);
    let run = play(&scene, tasks);
    assert_eq!([result(&run, "use"), result(&run, "use value")], ["one", "two"]);
    run.assert_failed("without", "FileNotFoundError");
    let listed = |task| run.api.list::<Value>(&format!("/v1/runs/{}/tasks/{task}/artifacts", run.id)).len();
    assert_eq!([listed("value"), listed("use%20value")], [1, 0]);
}

#[test]
fn a_call_is_in_its_runs_trace() {
    let scene = scene(&[]);
    apply(&scene, json!({"a": call("variable", json!({"name": "TRACEPARENT"}))}));
    let (api, trace) = (scene.server.api(), "4bf92f3577b34da6a3ce929d0e0e4736");
    let request = api.request(reqwest::Method::POST, "/v1/workflows/w/runs").json(&json!({}));
    let started: Value =
        api.send(request.header("traceparent", format!("00-{trace}-00f067aa0ba902b7-01"))).ok().json();
    let traced = Played { id: started["id"].as_str().unwrap().into(), api }.ended();
    assert_contains(result(&traced, "a").as_str().unwrap(), trace);
    assert_eq!(result(&start(&scene, json!({})).ended(), "a"), Value::Null);
}

#[test]
fn calls_run_as_the_task_user() {
    if !geteuid().is_root() || !fs::exists("/usr/bin/python3").unwrap() {
        return not_run("functions under --task-user can be tested only as root, with a /usr/bin/python3");
    }
    let scene = scene(&["--task-user", "nobody"]);
    fs::set_permissions(scene.site.path(""), Permissions::from_mode(0o711)).unwrap();
    let task = with(
        call("evaluate", json!({"code": "[os.getresuid(), os.getpid()]"})),
        json!({"interpreter": ["/usr/bin/python3"]}),
    );
    let run = play(&scene, in_turn([("a", task.clone()), ("b", task)]));
    assert_eq!(result(&run, "a")[0], json!([65534, 65534, 65534]));
    assert_eq!(result(&run, "a"), result(&run, "b"));
}
