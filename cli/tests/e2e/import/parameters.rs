//! Parameters, their precedence, and outputs.

use porpoise_schema::TaskState;
use serde_json::json;

use super::exports::{Flow, Shape, code, flow, out, param, shell, task};
use super::{move_in, play, start};
use crate::harness::{Scene, assert_contains};

#[test]
fn values_are_put_in_as_text_and_unknown_names_reach_the_shell() {
    let scene = Scene::new();
    let script = "D=20220826; echo ${D%0826} ${D} \"${HOME:+home}\" '${absent} ${{ 7 * 7 }} {{ x }} {% y %}'\n\
                  echo '${both} ${spaced}|${empty}|${odd} ${my.name} ${PATH} ${loop} ${table}'\n\
                  echo $[yyyyMMdd-${back}] ${system.workflow.definition.name} ${system.task.definition.name}";
    for shape in Shape::ALL {
        let globals = [
            param("both", "${day}/${region}"),
            param("day", "$[yyyy-MM-dd-1]"),
            param("region", "007"),
            param("spaced", "a  b; c"),
            param("empty", ""),
            param("odd", "${{ run.id }}$"),
            param("my.name", "dotted"),
            param("PATH", "/nowhere"),
            param("loop", "<${loop}>"),
            param("table", "t_${part}"),
            param("back", "2"),
        ];
        let run = play(
            &scene,
            flow(shape, "w", [shell("t", script).locals([param("part", "3")])]).globals(globals),
        );
        let expected = [
            "2022 20220826 home ${absent} ${{ 7 * 7 }} {{ x }} {% y %}",
            "2022-08-25/007 a  b; c||${{ run.id }}$ dotted /nowhere <${loop}> t_3",
            "20220824 w t",
        ];
        assert_eq!(Vec::from_iter(run.log("t").lines()), expected, "{shape:?}: {:?}", run.task("t").reason);
    }
}

#[test]
fn a_start_beats_a_local_which_beats_an_output_which_beats_a_global() {
    let scene = Scene::new();
    scene.site.write("map.yaml", "params: { a: project, p: project }");
    for shape in Shape::V2_0.since() {
        let tasks = [
            shell("up", "echo '${setValue(b=output)} ${setValue(c=output)}'")
                .locals(["b", "c"].map(|it| out(it, "VARCHAR", ""))),
            shell("down", "echo ${p} ${a} ${b} ${c} ${d}")
                .locals([param("c", "local"), param("d", "local")])
                .after(&["up"]),
            shell("aside", "echo ${b} ${c} \"<${e}>\""),
            shell("other", "echo ${e}").locals([param("e", "own")]),
        ];
        let globals = ["a", "b", "c"].map(|name| param(name, "global"));
        move_in(&scene, &[flow(shape, "w", tasks).globals(globals)], &["--map", "map.yaml"]);
        let run = start(&scene, "w", json!({})).ended();
        let logs = ["down", "aside", "other"].map(|name| run.log(name));
        assert_eq!(logs, ["project global output local local\n", "global global <>\n", "own\n"], "{shape:?}");
        let run = start(&scene, "w", json!({"a": "s", "b": "s", "c": "s", "d": "s"})).ended();
        assert_eq!(
            run.log("down"),
            if shape == Shape::V2_0 { "project s output local s\n" } else { "project s s s s\n" }
        );
    }
}

#[test]
fn outputs_pass_down_a_chain() {
    let scene = Scene::new();
    let first = "echo 'x ${setValue(a=old)} y'; v='1=2 é'; echo \"#{setValue(a=$v)} )}\" >&2\n\
                 printf '${setValue(lines=one\\ntwo)}${setValue(undeclared=1)}\\n'; printf '${setValue(b=first)}'";
    let declared = [
        out("a", "VARCHAR", ""),
        out("b", "VARCHAR", ""),
        out("lines", "VARCHAR", ""),
        out("kept", "VARCHAR", r"as\declared"),
    ];
    for shape in Shape::V2_0.since() {
        let python = json!({"rawScript": "print('${setValue(b=%s)}' % '${b}'.upper())"});
        let tasks = [
            shell("first", first).locals(declared.clone()),
            task("second", "PYTHON", python).locals([out("b", "VARCHAR", "")]).after(&["first"]),
            shell("off", "true").locals([out("a", "VARCHAR", "never")]).disabled().after(&["second"]),
            shell("last", "echo '${a}|${b}|${lines}|${kept}|${undeclared}'").after(&["off"]),
            shell("fails", "echo '${setValue(a=1)}'; exit 4").locals([out("a", "VARCHAR", "")]),
        ];
        let run = play(&scene, flow(shape, "w", tasks));
        assert_eq!(
            run.log("last"),
            "1=2 é|FIRST|one\ntwo|as\\declared|${undeclared}\n",
            "{}",
            run.log("first")
        );
        assert_contains(&run.log("first"), "x ${setValue(a=old)} y\n");
        run.assert_failed("fails", "exit code 4");
    }
}

#[test]
fn a_child_gets_its_parents_values_in_place_of_its_own() {
    let scene = Scene::new();
    scene
        .site
        .write("map.yaml", format!("workflows: {{ {}: middle, {}: leaf }}", code("middle"), code("leaf")));
    for shape in Shape::ALL {
        let child = |name| match shape {
            Shape::V1_2 | Shape::V1_3 => {
                task("go", "SUB_PROCESS", json!({"processDefinitionId": code(name)}))
            }
            Shape::Later => {
                task("go", "SUB_WORKFLOW", json!({"workflowDefinitionCode": code(name).to_string()}))
            }
            _ => task("go", "SUB_PROCESS", json!({"processDefinitionCode": code(name)})),
        };
        let giver = shell("give", "echo '${setValue(given=output)}'").locals([out("given", "VARCHAR", "")]);
        let leaf = shell("t", "echo '${shared} ${own} ${deep} ${given} $[yyyyMMdd]'; exit ${code}");
        let flows = [
            flow(shape, "top", [giver, child("middle").after(&["give"])]).globals(
                ["shared", "deep", "unused"]
                    .map(|it| param(it, "top"))
                    .into_iter()
                    .chain([param("code", "0")]),
            ),
            flow(shape, "middle", [child("leaf")]),
            flow(shape, "leaf", [leaf]).globals([param("shared", "leaf"), param("own", "leaf")]),
        ];
        // Only the mapping file can tell which workflow an id of 1.x stands for.
        move_in(&scene, &flows, if shape < Shape::V2_0 { &["--map", "map.yaml"] } else { &[] });
        let run = start(&scene, "top", json!({})).ended();
        let leaf = run.api.task(&run.task("go").child_run.unwrap(), "go").child_run.unwrap();
        let given = if shape < Shape::V2_0 { "${given}" } else { "output" };
        assert_eq!(run.api.logs(&leaf, "t"), format!("top leaf top {given} 20220826\n"), "{shape:?}");
        assert_eq!(start(&scene, "top", json!({"code": "1"})).ended().task("go").state, TaskState::Failed);
    }
}

#[test]
fn an_environment_and_resources_come_from_the_mapping_file() {
    let scene = Scene::new();
    let mapping = "environments:\r\n  7: |\r\n    export WHERE=inherited\r\n  8: export WHERE=own\r\nresources: { 4: lib/é.txt }\r\n";
    scene.site.write("map.yaml", format!("\u{feff}{mapping}"));
    let resources = json!([{"id": 4}, {"resourceName": "file:/ds/default/resources/a/b.txt"}]);
    let python = json!({"rawScript": "import os; print(os.environ['WHERE'])"});
    let tasks = [
        task(
            "sh",
            "SHELL",
            json!({"rawScript": "echo $WHERE; cat lib/é.txt a/b.txt", "resourceList": resources}),
        ),
        task("py", "PYTHON", python).with(json!({"environmentCode": "8"})),
    ];
    let export = Flow { schedule: json!({"environmentCode": 7}), ..flow(Shape::V3_2, "w", tasks) }.export();
    scene.site.write("out/lib/é.txt", "1");
    scene.site.write("out/a/b.txt", "2");
    super::import(&scene.site, export, &["--map", "map.yaml"]).exits(0);
    scene.site.client(&scene.server, &["apply", "out/w.yaml"]).exits(0);
    let run = start(&scene, "w", json!({})).ended();
    assert_eq!([run.log("sh").trim(), run.log("py").trim()], ["inherited\n12", "own"]);
}

#[test]
fn names_that_nothing_gives_are_reported_and_texts_that_look_empty_are_kept() {
    let request = json!({"url": "http://127.0.0.1:1/?day=${DAY}", "httpCheckCondition": "BODY_CONTAINS", "condition": "[]"});
    let tasks = [shell("t", "own=1; echo dt=${dt} ${own} ${HOME} ${global}"), task("get", "HTTP", request)];
    let scene = Scene::new();
    let report =
        move_in(&scene, &[flow(Shape::V3_2, "w", tasks).globals([param("global", "${project}")])], &[]);
    let is_reported = |name| report.to_string().contains(&format!("${{{name}}} names no parameter"));
    assert_eq!(["dt", "DAY", "project", "own", "HOME"].map(is_reported), [true, true, true, false, false]);
    assert_contains(&scene.site.read("out/w.yaml"), r#"contains: "[]""#);
}
