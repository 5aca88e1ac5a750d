//! Groups, graphs that are decided at run time, and what children hand their parents.

use porpoise_schema::RunState;
use serde_json::{Value, json};

use crate::harness::{Scene, Site, assert_contains};

#[test]
fn nested_groups_see_what_is_around_them_and_hand_their_files_on() {
    let scene = Scene::new();
    scene.secret("key", "a-secret-value");
    let month = json!({"inputs": ["seed"], "artifacts": ["part"],
        "shell": "echo ${{ tasks.seed.outputs.n }}-${{ groups.regions.item }}-${{ item }}-$(cat seed)-$AROUND > part; echo m=${{ item }} >> $PORPOISE_OUTPUT"});
    let run = scene.play(json!({
        "seed": {"shell": "echo s > seed; echo n=7 >> $PORPOISE_OUTPUT", "artifacts": ["seed"]},
        "regions": {
            "needs": ["seed"], "for_each": ["eu", "us"], "env": {"AROUND": "e"},
            "tasks": {"months": {"for_each": [1, 2], "tasks": {"month": month}, "outputs": {"m": "${{ tasks.month.outputs.m }}"}}},
            "outputs": {"of": "${{ item }}", "all": "${{ tasks.months.results | map(attribute='m') | join }}"},
        },
        "join": {"needs": ["regions"], "inputs": ["regions"], "env": {"ALL": "${{ tasks.regions.results }}"}, "shell": "grep -r . regions | sort; echo $ALL"},
        "hidden": {"tasks": {"a": {"env": {"K": "${{ secrets.key }}"}, "shell": "echo k=$K >> $PORPOISE_OUTPUT"}}, "outputs": {"k": "${{ tasks.a.outputs.k }}"}},
        "length": {"needs": ["hidden"], "env": {"K": "${{ tasks.hidden.outputs.k }}"}, "shell": "echo ${#K} $K"},
    }));
    run.outputs("join");
    let files = "regions/0/months/0/part:7-eu-1-s-e\nregions/0/months/1/part:7-eu-2-s-e\nregions/1/months/0/part:7-us-1-s-e\nregions/1/months/1/part:7-us-2-s-e\n";
    let (log, results) = (run.log("join"), json!([{"of": "eu", "all": "12"}, {"of": "us", "all": "12"}]));
    assert_eq!(
        serde_json::from_str::<Value>(log.strip_prefix(files).unwrap_or_else(|| panic!("{log}"))).unwrap(),
        results
    );
    assert_eq!((run.outputs("hidden"), run.log("length")), (json!({"k": "***"}), "14 ***\n".into()));
}

#[test]
fn the_commands_reach_into_a_group_and_a_retry_runs_only_what_failed() {
    let scene = Scene::new();
    let (ledger, mended) = (scene.site.path("ledger"), scene.site.path("mended"));
    let first = json!({"shell": format!("echo ${{{{ item }}}} >> {}", ledger.display())});
    let second = json!({"needs": ["first"], "shell": format!("echo trying ${{{{ item }}}}; test ${{{{ item }}}} = a -o -e {}", mended.display())});
    let run =
        scene.play(json!({"each": {"for_each": ["a", "b"], "tasks": {"first": first, "second": second}}}));
    let client =
        |words: &[&str]| scene.site.client(&scene.server, &[&[words[0], &run.id], &words[1..]].concat());
    assert_contains(&client(&["status"]).stdout, "each[1]/second");
    assert_eq!(client(&["logs", "each[1]/second"]).exits(0).stdout, "trying b\n");
    assert_contains(&client(&["why"]).stdout, "second");
    assert_eq!(
        ["", "?trigger=group"].map(|query| run.api.list::<Value>(&format!("/v1/runs{query}")).len()),
        [1, 2]
    );
    scene.site.write("mended", "");
    client(&["retry"]).exits(0);
    assert_eq!(run.api.wait(&run.id).state, RunState::Succeeded);
    assert_eq!(scene.site.read("ledger").lines().count(), 2);
}

#[test]
fn a_child_gives_its_outputs_and_artifacts_and_a_planned_graph_has_no_more_rights() {
    let scene = Scene::new();
    scene.secret("key", "a-secret-value");
    scene.server.api().apply("{name: child, outputs: {n: '${{ tasks.a.outputs.n | int }}'}, tasks: {a: {shell: 'echo f > made; echo n=3 >> $PORPOISE_OUTPUT', artifacts: [made]}}}");
    let plan = |text: &str| json!({"python": format!("import os\nprint('graph=' + {text:?}.replace('@', '$'), file=open(os.environ['PORPOISE_OUTPUT'], 'a'))")});
    let planned = |plan: &str| json!({"needs": [plan], "workflow": {"definition": format!("${{{{ tasks.{plan}.outputs.graph }}}}")}});
    let run = scene.play(json!({
        "child": {"workflow": {"name": "child"}},
        "read": {"needs": ["child"], "inputs": ["child"], "shell": "echo ${{ tasks.child.outputs.n + 1 }} $(cat made)"},
        "plain": plan("{outputs: {n: '@{{ tasks.a.outputs.n }}'}, tasks: {a: {shell: 'echo n=5 >> @PORPOISE_OUTPUT'}}}"),
        "greedy": plan("{tasks: {a: {shell: env, env: {K: '@{{ secrets.key }}'}}}}"),
        "wrong": plan("{tasks: {a: {noop: {}, needs: [a]}}}"),
        "a": planned("plain"), "b": planned("greedy"), "c": planned("wrong"),
    }));
    assert_eq!((run.log("read"), &run.outputs("a")["n"]), ("4 f\n".into(), &json!("5")));
    run.assert_failed("b", "names the secret `key`, and its parent does not");
    run.assert_failed("c", "no valid workflow");
}

#[test]
fn values_of_any_type_pass_into_and_out_of_pythons_groups() {
    let file = format!("{}/tests/e2e/python/groups.py", env!("CARGO_MANIFEST_DIR"));
    let ran = Site::new().cli(&["run", &file, "--json"]);
    let run: Value = ran.json();
    let expected = json!({
        "days": "2030-01-02 x2 2030-01-03 x2", "nested": [[11, 12], [21]], "names": ["a", "b"], "chosen": "big",
        "second": 6, "planned": "made", "seen": 0, "skipped": null, "chained": [[22, 24], [42]],
    });
    assert_eq!(run["outputs"], expected, "{run:#}\n{}", ran.stderr);
}
