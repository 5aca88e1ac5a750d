//! What one call leaves, the next does not see.

use serde_json::json;

use super::{apply, call, in_turn, pid, play, result, scene, start, with};
use crate::harness::{assert_contains, is_alive};
use crate::processes::scripts::{living, wait_for_pids};

#[test]
fn the_next_call_in_a_process_finds_it_as_the_first_did() {
    let own = json!({"env": {"OWN": "${{ run.id }}"}});
    let tasks = in_turn([
        ("before", call("look", json!({}))),
        ("disturb", with(call("disturb", json!({})), own)),
        ("after", call("look", json!({}))),
    ]);
    let scene = scene(&[]);
    let run = play(&scene, tasks);
    assert_eq!(result(&run, "before")[0], pid(&run, "disturb"));
    assert_eq!(run.outputs("after"), run.outputs("before"));
    assert_eq!(run.log("after"), "looked\n");
}

#[test]
fn a_call_that_leaves_something_running_is_the_last_of_its_process() {
    let scene = scene(&["--kill-grace", "300ms"]);
    let kinds = ["thread", "child", "orphan", "stream", "environ", "file"];
    let leaving = kinds.map(|what| (what, call("leave", json!({"what": what}))));
    let rest = [("task", call("leave_task", json!({}))), ("after", call("pid", json!({})))];
    let run = play(&scene, in_turn(leaving.into_iter().chain(rest)));
    for task in kinds.into_iter().chain(["task"]) {
        assert!(!is_alive(pid(&run, task)), "{task}");
    }
    assert!(is_alive(pid(&run, "after")));
    assert_eq!(run.outputs("file")["buffered"], "yes");
    assert_eq!(living(&wait_for_pids(&scene.site, 2)), 0);
    assert_contains(&run.log("thread"), "left a thread running (sleeper), so its process ends with it");
}

#[test]
fn what_a_call_does_to_the_event_loop_does_not_reach_the_next() {
    let scene = scene(&[]);
    let nap = call("nap", json!({"seconds": 0.2}));
    let tasks = in_turn([
        ("timer", call("leave_timer", json!({}))),
        ("a", nap.clone()),
        ("closed", call("close_loop", json!({}))),
        ("b", nap),
    ]);
    let run = play(&scene, tasks);
    assert_eq!(run.log("a"), "");
    assert_eq!([pid(&run, "closed"), pid(&run, "b")], [pid(&run, "a"); 2]);
}

#[test]
fn a_call_may_use_a_pool_of_processes() {
    let tasks = ["fork", "spawn", "forkserver"]
        .map(|method| (method, call("use_processes", json!({"method": method}))));
    let scene = scene(&[]);
    let run = play(&scene, in_turn(tasks.clone()));
    for (task, _) in tasks {
        assert_eq!(result(&run, task), json!([1, 4, 9]));
    }
}

#[test]
fn a_module_is_imported_again_when_a_variable_that_it_read_differs() {
    let scene = scene(&[]);
    let body =
        "def get(): return [DAY, os.environ['MODE'], os.getpid()]\nos.environ['MODE'] = 'set at import'\n";
    scene.site.write("named.py", format!("import os\nDAY = os.environ['day']\n{body}"));
    scene.site.write("listed.py", format!("import os\nDAY = dict(os.environ)['day']\n{body}"));
    scene.site.write("lazy.py", "def get():\n    import named\n    return named.get()\n");
    let modules = ["named", "listed", "lazy"];
    apply(&scene, in_turn(modules.map(|name| (name, json!({"function": format!("{name}:get")})))));
    let runs = ["monday", "monday", "friday"].map(|day| start(&scene, json!({"day": day})).ended());
    for task in modules {
        let [first, same, other] = runs.each_ref().map(|run| result(run, task));
        assert_eq!([&first[0], &first[1], &other[0]], ["monday", "set at import", "friday"]);
        assert_eq!(first, same);
    }
}

#[test]
fn a_module_is_imported_again_when_an_input_that_it_loaded_differs() {
    let scene = scene(&[]);
    scene.site.write("lazy.py", "def get():\n    import made\n    return made.DAY\n");
    scene.site.write("eager.py", "DAY = open('day.txt').read().strip()\ndef get(): return DAY\n");
    scene
        .site
        .write("writer.py", "open('cache', 'w').write('kept')\ndef get(): return open('cache').read()\n");
    let user = |module: &str, input| json!({"function": format!("{module}:get"), "needs": [input], "inputs": [input]});
    apply(
        &scene,
        json!({
            "code": {"shell": r#"echo "DAY = '$day'" > made.py"#, "artifacts": ["made.py"]},
            "data": {"shell": "echo $day > day.txt", "artifacts": ["day.txt"]},
            "lazy": user("lazy", "code"), "eager": user("eager", "data"), "writer": {"function": "writer:get"},
        }),
    );
    // Without times of access, a worker cannot tell which files an import has read.
    let mount = rustix::fs::statvfs(scene.site.path("")).unwrap().f_flag;
    for day in ["monday", "friday"] {
        let run = start(&scene, json!({"day": day})).ended();
        assert_eq!([result(&run, "lazy"), result(&run, "writer")], [day, "kept"]);
        assert!(result(&run, "eager") == day || mount.contains(rustix::fs::StatVfsMountFlags::NOATIME));
    }
}

#[test]
fn calls_with_other_secrets_or_settings_have_other_processes() {
    let scene = scene(&[]);
    scene.secret("key", "marlin-7351");
    let with_env = |env| with(call("pid", json!({})), json!({"env": env}));
    let tasks = in_turn([
        ("plain", call("pid", json!({}))),
        ("varying", with_env(json!({"A": "${{ run.id }}"}))),
        ("constant", with_env(json!({"A": "1"}))),
        ("threads", with_env(json!({"OMP_NUM_THREADS": "${{ 1 }}"}))),
        ("secret", with_env(json!({"A": "${{ secrets.key }}"}))),
        ("fresh", json!({"function": {"call": "calls:pid", "fresh": true}})),
    ]);
    let run = play(&scene, tasks);
    assert_eq!(pid(&run, "varying"), pid(&run, "plain"));
    for task in ["constant", "threads", "secret", "fresh"] {
        assert_ne!(pid(&run, task), pid(&run, "plain"), "{task}");
    }
    assert!(!is_alive(pid(&run, "fresh")));
}

#[test]
fn a_file_may_have_the_name_of_a_standard_module() {
    let scene = scene(&[]);
    scene.site.write("resource.py", "raise SystemExit('the host took this for its own')\n");
    scene.site.write("größe.py", "\u{feff}def maß():\r\n    return 'é'\r\n");
    let run = play(&scene, json!({"a": {"function": "größe:maß"}, "b": {"function": "resource:f"}}));
    assert_eq!(result(&run, "a"), "é");
    run.assert_failed("b", "rename the file");
}

#[test]
fn a_copy_of_the_environment_hides_no_read_of_the_attempts_own_variables() {
    let scene = scene(&[]);
    let source =
        "import os\nALL = os.environ.copy()\nRUN = os.environ['PORPOISE_RUN_ID']\ndef get(): return RUN\n";
    scene.site.write("both.py", source);
    apply(&scene, json!({"a": {"function": "both:get"}}));
    for _ in 0..2 {
        let run = start(&scene, json!({})).ended();
        assert_eq!(result(&run, "a"), run.id);
    }
}

#[test]
fn a_call_follows_a_workdir_whose_link_has_moved() {
    let scene = scene(&[]);
    let link = scene.site.path("current");
    apply(&scene, json!({"a": with(call("read", json!({"path": "name"})), json!({"workdir": link}))}));
    for release in ["one", "two"] {
        scene.site.write(&format!("{release}/name"), release);
        let _ = std::fs::remove_file(&link);
        std::os::unix::fs::symlink(release, &link).unwrap();
        assert_eq!(result(&start(&scene, json!({})).ended(), "a"), release);
    }
}

#[test]
fn a_forked_copy_keeps_its_exit_code_and_gives_no_result() {
    let scene = scene(&[]);
    let code = "os.waitstatus_to_exitcode(os.wait()[1]) if os.fork() else sys.exit(3)";
    assert_eq!(result(&play(&scene, json!({"a": call("evaluate", json!({"code": code}))})), "a"), 3);
}
