//! Which calls share a process, and how long processes stay.

use std::collections::BTreeSet;

use serde_json::json;

use super::{apply, call, in_turn, pid, play, scene, start, with};
use crate::harness::{Mock, answer, is_alive, wait_until};
use crate::processes::scripts::{living, release, wait_for_pids};

#[test]
fn runs_of_one_version_share_a_process_and_a_new_version_has_its_own() {
    let scene = scene(&[]);
    let first = pid(&play(&scene, json!({"a": call("pid", json!({}))})), "a");
    assert_eq!(pid(&start(&scene, json!({"day": "friday"})).ended(), "a"), first);
    let described = with(call("pid", json!({})), json!({"description": "The same code."}));
    assert_ne!(pid(&play(&scene, json!({"a": described})), "a"), first);
}

#[test]
fn calls_that_wait_each_get_a_process() {
    let scene = scene(&[]);
    apply(&scene, json!({"a": with(call("hold", json!({})), json!({"for_each": "range(6)"}))}));
    let run = start(&scene, json!({}));
    assert_eq!(BTreeSet::from_iter(wait_for_pids(&scene.site, 6)).len(), 6);
    release(&scene.site);
    run.ended().outputs("a");
}

#[test]
fn an_idle_process_retires_and_runs_its_exit_handlers() {
    let scene = scene(&["--warm-for", "500ms"]);
    let code = "[__import__('atexit').register(site('exited').write_text, 'yes'), os.getpid()][1]";
    let warm = pid(&play(&scene, json!({"a": call("evaluate", json!({"code": code}))})), "a");
    wait_until("its end", || !is_alive(warm));
    assert_eq!(scene.site.read("exited"), "yes");
}

#[test]
fn the_longest_idle_process_makes_room() {
    let scene = scene(&["--slots", "1"]);
    let names = Vec::from_iter((0..10).map(|number| number.to_string()));
    let tasks = names.iter().map(|name| (&**name, with(call("pid", json!({})), json!({"env": {"N": name}}))));
    let run = play(&scene, in_turn(tasks));
    let pids = Vec::from_iter(names.iter().map(|name| pid(&run, name)));
    wait_until("the end of the first two", || living(&pids[..2]) == 0);
    assert_eq!(living(&pids), 8);
}

#[test]
fn a_process_that_leaks_or_passes_the_limit_on_memory_is_not_kept() {
    let tasks = [
        ("a", call("pid", json!({}))),
        ("b", call("leave", json!({"what": "memory"}))),
        ("c", call("pid", json!({}))),
    ];
    let scene = scene(&[]);
    let run = play(&scene, in_turn(tasks.clone()));
    assert!(pid(&run, "a") == pid(&run, "b") && pid(&run, "b") != pid(&run, "c"));
    let scene = super::scene(&["--warm-memory", "1MB"]);
    let run = play(&scene, in_turn([tasks[0].clone(), tasks[2].clone()]));
    assert_ne!(pid(&run, "a"), pid(&run, "c"));
}

#[test]
fn requests_and_queries_share_a_runner_but_no_connection_or_file() {
    let (scene, mock) = (scene(&[]), Mock::new(|path, it| answer(it, "200 OK", path)));
    scene.secret("db", &format!("sqlite://{}", scene.site.path("a.db").display()));
    let query = |query: &str| json!({"sql": {"connection": "db", "query": query}});
    let request = |path: &str| json!({"http": {"url": format!("{}/{path}", mock.url), "into": path}, "artifacts": ["?"]});
    // The runners are the children of the other supervisors.
    let runners = r#"for each in /proc/[0-9]*; do
        read -r pid name _ parent _ < $each/stat 2> /dev/null && [ "$name" = "(task-runner)" ] &&
        [ "$(cut -d' ' -f4 /proc/$parent/stat)" = "$(cut -d' ' -f4 /proc/$PPID/stat)" ] && echo $pid
    done; true"#;
    let tasks = in_turn([
        ("temporary", query("create temporary table t (n)")),
        ("unseen", query("select * from t")),
        ("limit", query("pragma soft_heap_limit = 1000000")),
        ("unlimited", query("pragma soft_heap_limit")),
        ("a", request("a")),
        ("b", request("b")),
        ("runners", json!({"shell": runners})),
    ]);
    let run = play(&scene, tasks);
    run.assert_failed("unseen", "no such table");
    assert_eq!(run.outputs("unlimited")["row"]["soft_heap_limit"], 0);
    let artifacts = run.api.list::<serde_json::Value>(&format!("/v1/runs/{}/tasks/b/artifacts", run.id));
    assert_eq!(Vec::from_iter(artifacts.iter().map(|file| &file["path"])), ["b"]);
    assert_eq!(run.log("b").lines().count(), 1);
    assert!((1..=2).contains(&run.log("runners").lines().filter(|line| line.parse::<u32>().is_ok()).count()));
}

#[test]
fn the_wait_for_a_process_uses_none_of_the_timeout() {
    let scene = scene(&[]);
    // While the first import hangs, another begins only once a second.
    scene.site.write("slow.py", "import calls\ncalls.hold()\ndef get(): pass\n");
    apply(&scene, json!({"a": {"function": "slow:get", "for_each": "range(8)", "timeout": "5s"}}));
    let run = start(&scene, json!({}));
    assert_eq!(BTreeSet::from_iter(wait_for_pids(&scene.site, 8)).len(), 8);
    run.api.cancel(&run.id);
}

#[test]
fn among_many_quick_calls_each_has_its_own_end_and_log() {
    let scene = scene(&["--slots", "64"]);
    let item = with(call("be_numbered", json!({"number": "${{ item }}"})), json!({"for_each": "range(300)"}));
    let run = play(&scene, in_turn([("warm", call("pid", json!({}))), ("a", item)]));
    for number in 0..300 {
        let name = format!("a[{number}]");
        assert_eq!(run.task(&name).attempt, 1);
        let times = if number % 50 == 10 { 9000 } else { 1 };
        assert!(run.log(&name).starts_with(&format!("{number}\n").repeat(times)), "{name}");
        match number % 50 {
            20 => run.assert_failed(&name, &format!("ValueError: {number}")),
            30 => run.assert_failed(&name, "exit code 3"),
            _ => assert_eq!(run.outputs(&name)["result"], json!([name, []])),
        }
    }
    let called = Vec::from_iter(scene.site.read("pids").lines().map(|line| line.parse::<u32>().unwrap()));
    assert_eq!((called.len(), BTreeSet::from_iter(&called).len()), (300, 300));
}
