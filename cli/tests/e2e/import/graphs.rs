//! Which tasks run: CONDITIONS, SWITCH, disabled tasks and stand-ins.

use porpoise_schema::RunState;
use porpoise_schema::TaskState::{self, Failed, Skipped, Succeeded, UpstreamFailed};
use serde_json::{Value, json};

use super::exports::{Shape, Task, code, flow, out, param, shell, task, typed};
use super::{move_in, play, start};
use crate::harness::{Played, Scene, assert_contains};

fn states<const N: usize>(run: &Played, names: [&str; N]) -> [TaskState; N] {
    names.map(|name| run.task(name).state)
}

fn switch(name: &str, cases: &[(&str, &str)], default: Option<&str>) -> Task {
    let cases = cases.iter().map(|(condition, next)| json!({"condition": condition, "nextNode": code(next)}));
    let result =
        json!({"dependTaskList": Vec::from_iter(cases), "nextNode": Vec::from_iter(default.map(code))});
    task(name, "SWITCH", json!({"switchResult": result}))
}

#[test]
fn conditions_take_either_branch_and_forgive_the_task_before_them() {
    let scene = Scene::new();
    for shape in Shape::V1_3.since() {
        let key = if shape == Shape::V1_3 { "depTasks" } else { "depTaskCode" };
        let items = json!([{key: shape.key("try"), "status": "SUCCESS"}, {key: shape.key("first"), "status": "FAILURE"}]);
        let settings = json!({
            "dependence": {"relation": "AND", "dependTaskList": [{"relation": "OR", "dependItemList": items}]},
            "conditionResult": {"successNode": [shape.key("yes")], "failedNode": [shape.key("no")]},
        });
        let tasks = [
            shell("first", "exit ${first}"),
            shell("try", "exit ${code}").after(&["first"]),
            task("judge", "CONDITIONS", settings).after(&["try"]),
            shell("yes", "true").after(&["judge"]),
            shell("no", "true").after(&["judge"]),
            shell("after no", "true").after(&["no"]),
            shell("join", "true").after(&["yes", "after no"]),
        ];
        move_in(&scene, &[flow(shape, "w", tasks).globals([param("code", "0"), param("first", "0")])], &[]);
        for (params, state, expected) in [
            (json!({}), RunState::Succeeded, [Succeeded, Succeeded, Skipped, Skipped, Succeeded]),
            (
                json!({"code": "1"}),
                RunState::Succeeded,
                [Succeeded, Skipped, Succeeded, Succeeded, Succeeded],
            ),
            (json!({"first": "1"}), RunState::Failed, [UpstreamFailed; 5]),
        ] {
            let run = start(&scene, "w", params).ended();
            assert_eq!(states(&run, ["judge", "yes", "no", "after no", "join"]), expected, "{shape:?}");
            assert_eq!(run.api.run(&run.id).state, state);
        }
    }
}

#[test]
fn a_switch_takes_its_first_true_case_and_outputs_come_from_the_branch_that_ran() {
    let scene = Scene::new();
    for shape in Shape::V2_0.since() {
        let giving = |name| {
            shell(name, &format!("echo '${{setValue(way={name})}}'")).locals([out("way", "VARCHAR", "")])
        };
        let tasks = [
            shell("count", "echo '${setValue(n=${given})}'").locals([out("n", "INTEGER", "")]),
            switch("pick", &[("${n} > 10", "many"), ("${n} > 1 && ${mode} == 'a'", "some")], Some("few"))
                .after(&["count"]),
            giving("many").after(&["pick"]),
            giving("some").after(&["pick"]),
            shell("few", "true").after(&["pick"]),
            shell("join", "echo ${way}").after(&["many", "some", "few"]),
        ];
        let globals = [param("given", "0"), param("mode", "a"), param("way", "neither")];
        move_in(&scene, &[flow(shape, "w", tasks).globals(globals)], &[]);
        for (given, expected, way) in [
            ("11", [Succeeded, Skipped, Skipped], "many\n"),
            ("9", [Skipped, Succeeded, Skipped], "some\n"),
            ("no number", [Skipped, Skipped, Succeeded], "neither\n"),
        ] {
            let run = start(&scene, "w", json!({"given": given})).ended();
            assert_eq!(
                (states(&run, ["many", "some", "few"]), run.log("join")),
                (expected, way.into()),
                "{shape:?}"
            );
        }
    }
}

#[test]
fn a_condition_has_the_value_that_javascript_gives_it() {
    let cases = [
        ("${nine} < 10 && ${nine} >= 9.0 && ${nine} != -9", true),
        ("${text} < '10'", false),
        ("${text} < 10 && ${text} == 9 && 9 == ${text}", true),
        ("${text} === 9", false),
        ("${word} != 1 && !(${word} < 1) && !(${word} >= 1)", true),
        ("${empty} == 0 && !${empty}", true),
        ("${flag} && ${flag} == true && !(${flag} == false) && ${flag} == 1", true),
        ("${word} == \"b\" || ${word} == \"a && b\" && (${nine} == 9)", true),
        ("'${nine}' === '9'", true),
        ("'${word}' == 'a && b'", false),
        ("${absent} == 1 || true", false),
        ("${nine}", false),
        ("", false),
    ];
    let mut tasks = vec![switch("nowhere", &[("1 > 2", "yes0")], None)];
    for (number, (condition, _)) in cases.iter().enumerate() {
        let [pick, yes, no] = ["pick", "yes", "no"].map(|name| format!("{name}{number}"));
        tasks.push(switch(&pick, &[(condition, &yes)], Some(&no)));
        tasks.extend([&yes, &no].map(|name| shell(name, "true").after(&[&pick])));
    }
    let texts = [param("text", "9"), param("word", "a && b"), param("empty", "")];
    let globals = texts.into_iter().chain([typed("nine", "INTEGER", "9"), typed("flag", "BOOLEAN", "true")]);
    let scene = Scene::new();
    let run = play(&scene, flow(Shape::V3_2, "w", tasks).globals(globals));
    for (number, (condition, holds)) in cases.into_iter().enumerate() {
        let expected = if holds { [Succeeded, Skipped] } else { [Skipped, Succeeded] };
        assert_eq!(states(&run, [&format!("yes{number}"), &format!("no{number}")]), expected, "{condition}");
    }
    assert_contains(&run.log("nowhere"), "leads to no task");
    assert_eq!(run.task("nowhere").state, Failed);
}

#[test]
fn a_script_goes_on_after_a_failed_command_and_a_disabled_task_is_passed_through() {
    let scene = Scene::new();
    for shape in Shape::ALL {
        let tasks = [
            shell("lax", "false\r\nfalse | true\r\necho on"),
            shell("off", "exit 1").disabled().after(&["lax"]),
            task("py", "PYTHON", json!({"rawScript": "if True:\r\n\tprint('é', ${n} + 1)"}))
                .locals([param("n", "2")])
                .after(&["off"]),
            shell("last", "exit 3").after(&["py"]),
        ];
        let run = play(&scene, flow(shape, "w", tasks));
        assert_eq!((run.log("lax"), run.log("py")), ("on\n".into(), "é 3\n".into()));
        assert_eq!(states(&run, ["off", "last"]), [Skipped, Failed]);
    }
}

#[test]
fn what_cannot_be_carried_over_keeps_its_place_and_fails_the_run() {
    let scene = Scene::new();
    let tasks = [
        shell("before", "true"),
        task("copy", "SEATUNNEL", json!({"json": "{\n\"job\": \"${{ 1 }}\"\u{85}\rx: 1}"}))
            .after(&["before"]),
        task("hive", "SQL", json!({"datasource": 1, "sql": "show tables"})),
        task("it's", "ODD'$(TOUCH X)", json!({})),
        task("nowhere", "HTTP", json!({"url": "ftp://files.test"})),
        switch("clever", &[("${a}.length > 1", "after")], None),
        shell("after", "true").after(&["copy", "clever"]),
    ];
    let report = move_in(&scene, &[flow(Shape::V3_2, "w", tasks).globals([param("a", "b")])], &[]);
    let run = start(&scene, "w", json!({})).ended();
    let causes = [
        ("copy", "no task of type SEATUNNEL"),
        ("hive", "its database has no type"),
        ("it's", "ODD'$(TOUCH X)"),
        ("nowhere", "a `url` starts with"),
        ("clever", "more than comparisons and logic"),
    ];
    for (name, cause) in causes {
        assert_eq!(run.task(name).state, Failed);
        assert_contains(&run.log(name), cause);
        let is_its = |finding: &&Value| finding["places"][0]["task"] == name;
        assert_contains(
            &report["unsupported"].as_array().unwrap().iter().find(is_its).unwrap().to_string(),
            cause,
        );
    }
    assert_eq!(states(&run, ["before", "after"]), [Succeeded, UpstreamFailed]);
    assert_contains(&scene.site.read("out/w.yaml"), "#   sql: show tables");
}

#[test]
fn disabled_tasks_and_side_ways_change_neither_what_is_forgiven_nor_the_branch() {
    let (scene, shape) = (Scene::new(), Shape::V3_2);
    let items = json!([{"depTaskCode": code("try"), "status": "SUCCESS"}]);
    let settings = json!({
        "dependence": {"dependTaskList": [{"dependItemList": items}]},
        "conditionResult": {"successNode": [code("yes")], "failedNode": [code("no")]},
    });
    for (between, needs) in [
        (shell("between", "true"), &["try", "between"][..]),
        (shell("between", "exit 1").disabled(), &["between"]),
    ] {
        let tasks = [
            shell("try", "exit ${code}"),
            between.after(&["try"]),
            task("judge", "CONDITIONS", settings.clone()).after(needs),
            shell("yes", "true").after(&["judge"]),
            shell("no", "exit 1").disabled().after(&["judge"]),
            shell("undo", "true").after(&["no"]),
        ];
        move_in(&scene, &[flow(shape, "w", tasks).globals([param("code", "0")])], &[]);
        for (code, expected) in [("0", [Succeeded, Skipped]), ("1", [Skipped, Succeeded])] {
            let run = start(&scene, "w", json!({"code": code})).ended();
            assert_eq!(states(&run, ["yes", "undo"]), expected, "{needs:?} {code}");
            assert_eq!(run.api.run(&run.id).state, RunState::Succeeded);
        }
    }
}

#[test]
fn a_condition_of_endless_brackets_is_a_stand_in() {
    let tasks = [switch("deep", &[(&"(".repeat(1999), "a")], None), shell("a", "true").after(&["deep"])];
    let report = move_in(&Scene::new(), &[flow(Shape::V3_2, "w", tasks)], &[]);
    assert_eq!(report["unsupported"][0]["places"][0]["task"], "deep");
}
