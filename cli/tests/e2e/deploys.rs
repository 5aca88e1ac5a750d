//! From a git repository to a server: `apply DIR`, `include`, vars, rollback, and trying a workflow.

use std::{fs, process::Command};

use porpoise_schema::api::Workflow;
use serde_json::{Value, json};

use crate::harness::{Outcome, Scene, Site, assert_contains};

fn repository(site: &Site, folder: &str, remote: &str) {
    fs::create_dir_all(site.path(folder)).unwrap();
    for args in [&["init", "--quiet"][..], &["remote", "add", "origin", remote]] {
        assert!(Command::new("git").args(args).current_dir(site.path(folder)).status().unwrap().success());
    }
}

fn plain(name: &str) -> String {
    format!("name: {name}\nschedule: 0 2 1 1 *\ntasks: {{a: {{noop: {{}}}}}}\n")
}

impl Scene {
    fn apply(&self, args: &[&str]) -> Outcome {
        self.site.client(&self.server, &[&["apply"], args].concat())
    }

    /// Each as `name:version`.
    fn stored(&self) -> String {
        let all = self.server.api().list::<Workflow>("/v1/workflows");
        Vec::from_iter(all.iter().map(|it| format!("{}:{}", it.name, it.version))).join(" ")
    }
}

#[test]
fn a_folder_is_applied_whole_or_not_at_all_and_prunes_only_its_own() {
    let scene @ Scene { site, server } = &Scene::new();
    repository(site, "one", "https://git.example/one.git");
    server.api().apply(&plain("by-hand"));
    site.write("one/flows/a.yaml", plain("a"));
    site.write("one/flows/deep/B.YML", format!("\u{feff}{}", plain("b").replace('\n', "\r\n")));
    site.write("one/flows/settings.yaml", "name: not a workflow\n");
    site.write("one/flows/bad.yaml", "name: bad\ntasks: {a: {shel: x}}");
    site.write("one/flows/worse.json", r#"{"name": "worse", "tasks": {"a": {"noop": {}, "needs": ["z"]}}}"#);
    site.write("one/flows/compose.yaml", "name: app\ninclude: [other.yaml]\nservices: {}");
    site.write("one/flows/misspelt.yaml", "name: c\ntaks: {a: {noop: {}}}");
    site.write("one/flows/unparsed.yaml", "  \"name\": d\n  \"tasks\": {a: {shell: [}");
    site.write("one/flows/twin.yaml", plain("a"));
    let bad = ["bad.yaml", "worse.json", "misspelt.yaml", "unparsed.yaml", "twin.yaml"];
    let refused = scene.apply(&["one/flows"]).exits(2).stderr;
    assert!(bad.iter().all(|file| refused.contains(file)), "{refused}");
    assert_eq!(site.cli(&["check", "one/flows"]).exits(2).stderr, refused);
    assert_eq!(scene.stored(), "by-hand:1");
    bad.iter().for_each(|it| fs::remove_file(site.path("one/flows").join(it)).unwrap());
    assert_contains(&scene.apply(&["one/flows"]).exits(0).stdout, "2 new, 0 changed");

    site.write("one/flows/a.yaml", plain("renamed"));
    site.write("one/flows/deep/B.YML", plain("b").replace("0 2", "0 3"));
    let preview = scene.apply(&["one/flows", "--prune", "--dry-run"]).exits(0).stdout;
    for part in ["a: would be deleted", "-schedule: 0 2 1 1 *", "+schedule: 0 3 1 1 *", "+name: renamed"] {
        assert_contains(&preview, part);
    }
    assert_eq!(scene.stored(), "a:1 b:1 by-hand:1");
    assert_contains(&scene.apply(&["one/flows", "--dry-run"]).exits(0).stderr, "a: it is still stored");
    scene.apply(&["one/flows", "--prune"]).exits(0);
    assert_eq!(scene.stored(), "b:2 by-hand:1 renamed:1");
    assert_eq!(server.api().list::<Value>("/v1/schedules").len(), 3);

    site.write("one/flows/a.yaml", "name: renamed");
    assert_contains(
        &scene.apply(&["one/flows", "--prune"]).exits(2).stderr,
        "one/flows/a.yaml is still there",
    );

    repository(site, "two", "https://git.example/two.git");
    fs::create_dir(site.path("two/flows")).unwrap();
    assert_contains(&scene.apply(&["two/flows", "--prune", "--set", "flows"]).exits(2).stderr, "no workflow");
    site.write("two/flows/c.yaml", plain("c"));
    assert_contains(&scene.apply(&["two/flows", "--prune"]).exits(1).stderr, "from another repository");
    assert_eq!(scene.stored(), "b:2 by-hand:1 renamed:1");
    let taking = site.write("two/flows/b.yaml", "name: b\ntasks: {a: {workflow: {name: c}, if: vars.go}}");
    let warnings = scene.apply(&["two/flows", "--dry-run"]).exits(0).stderr;
    assert!(
        warnings.contains("another repository")
            && warnings.contains("no var")
            && !warnings.contains("no workflow"),
        "{warnings}"
    );
    fs::remove_file(taking).unwrap();
    scene.apply(&["two/flows", "--prune", "--set", "flows"]).exits(0);
    assert_eq!(scene.stored(), "by-hand:1 c:1");
}

#[test]
fn a_rollback_brings_back_the_shared_files_and_includes_of_its_version() {
    let scene @ Scene { site, server } = &Scene::new();
    repository(site, "repo", "https://git.example/repo.git");
    site.write("repo/flows/w.yaml", "name: w\ninclude: [../common.yaml]\ntasks: {a: {shell: sh lib/say.sh}}");
    for word in ["old", "new"] {
        let common = json!({"files": ["lib"], "tags": [word], "defaults": {"env": {"STAGE": "${{ vars.stage }}", "WORD": word}}});
        site.write("repo/common.yaml", common.to_string());
        site.write("repo/lib/say.sh", format!("echo {word} $WORD $STAGE"));
        scene.apply(&["repo/flows"]).exits(0);
    }
    assert_contains(&site.client(server, &["start", "w"]).exits(2).stderr, "there is no var \"stage\"");
    site.client(server, &["var", "set", "stage", "prod; exit 1"]).exits(0);
    let said = || {
        let api = server.api();
        api.logs(&api.wait(&api.start("w", json!({})).id).id, "a")
    };
    assert_eq!(said(), "new new prod; exit 1\n");
    site.client(server, &["rollback", "w", "--to", "1"]).exits(0);
    assert_eq!((&*said(), &*scene.stored()), ("old old prod; exit 1\n", "w:3"));
    let tagged: Value = site.client(server, &["runs", "--tag", "old", "--json"]).exits(0).json();
    assert_eq!((tagged.as_array().unwrap().len(), &tagged[0]["version"]), (1, &json!(3)));
}

#[test]
fn nothing_is_read_from_outside_the_repository() {
    let site = Site::embedded();
    repository(&site, "repo", "https://git.example/repo.git");
    let outside = site.write("outside.yaml", "priority: high");
    std::os::unix::fs::symlink(outside, site.path("repo/link.yaml")).unwrap();
    for key in ["include: [../outside.yaml]", "include: [link.yaml]", "files: [../outside.yaml]"] {
        site.write("repo/w.yaml", plain("w") + key);
        assert_contains(&site.cli(&["check", "repo/w.yaml"]).exits(2).stderr, "outside the repository");
    }
}

#[test]
fn one_task_is_tried_with_a_var_and_a_mock() {
    let site = Site::embedded();
    let tasks = json!({
        "fetch": {"shell": "exit 1"},
        "sum": {"needs": ["fetch"], "shell": "echo ${{ tasks.fetch.outputs.rows }} in ${{ vars.stage }}"},
        "publish": {"needs": ["sum"], "shell": "exit 1"},
    });
    site.write("w.json", json!({"name": "w", "tasks": tasks}).to_string());
    site.write("fetch.json", "\u{feff}{\"rows\": 3}\r\n");
    let args = ["run", "w.json", "--only", "sum", "--mock", "fetch=fetch.json", "--var", "stage=dev"];
    assert_contains(&site.cli(&args).exits(0).stdout, "3 in dev");
    site.write("fetch.json", "[3]");
    assert_contains(&site.cli(&args).exits(2).stderr, "must be a JSON object");
}
