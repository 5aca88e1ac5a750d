//! Teams that share one server, through the commands.

use porpoise_schema::api::{Project, Run};
use porpoise_schema::{RunState, TaskState};
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Api, Gateway, Outcome, Process, Site, assert_contains};

const CLOSE: &str = "
name: close
files: [close.sh]
schedule: 0 0 1 1 *
webhook: { verify: token, secret: hook }
tasks:
  sum: { shell: sh close.sh, env: { KEY: '${{ secrets.key }}' }, artifacts: [out] }
  gate: { needs: [sum], approval: { message: 'Close the month?' } }
";

struct Team<'a> {
    site: &'a Site,
    server: &'a Gateway,
    project: &'a str,
    token: String,
}

impl<'a> Team<'a> {
    fn new(site: &'a Site, server: &'a Gateway, project: &'a str, role: &str) -> Self {
        site.client(server, &["project", "set", project]).exits(0);
        let create = ["token", "create", &format!("{project}-{role}"), "--role", role, "--project", project];
        Self { site, server, project, token: site.client(server, &create).exits(0).stdout.trim().into() }
    }

    fn cli(&self, args: &[&str]) -> Outcome {
        let mut command = self.site.command(args);
        command.env("PORPOISE_URL", &self.server.url).env("PORPOISE_TOKEN", &self.token);
        Process::spawn(command.env("PORPOISE_PROJECT", self.project)).wait()
    }

    /// Applies the one workflow that all teams have, and runs it up to its approval.
    fn close(&self, key: &str) -> String {
        for (name, value) in [("key", key), ("hook", &format!("hook-{}", key.len()))] {
            self.site.write("value", value);
            self.cli(&["secret", "set", name, "@value"]).exits(0);
        }
        self.cli(&["apply", "close.yaml"]).exits(0);
        let run = self.cli(&["start", "close"]).exits(0).stdout.trim().to_owned();
        self.server.api().wait_for_task(&run, "gate", TaskState::Waiting);
        run
    }
}

fn site_with_close() -> Site {
    let site = Site::new();
    site.write("close.yaml", CLOSE);
    site.write("close.sh", "printf %s \"$KEY\" | wc -c > out");
    site
}

#[test]
fn teams_use_the_same_names_and_reach_nothing_of_each_other() {
    let site = site_with_close();
    let server = site.server(&[]);
    let [finance, analytics] =
        ["finance", "análisis 2"].map(|name| Team::new(&site, &server, name, "operator"));
    let (theirs, own) = (finance.close("ledger-key"), analytics.close("another, longer key"));

    for (team, run, size) in [(&finance, &theirs, "10\n"), (&analytics, &own, "19\n")] {
        team.cli(&["artifacts", run, "sum", "--out", team.project]).exits(0);
        assert_eq!(site.read(&format!("{}/out", team.project)), size);
        let listed: Vec<Run> = team.cli(&["runs", "--json"]).exits(0).json();
        assert_eq!(Vec::from_iter(listed.iter().map(|it| (&it.id, &*it.workflow))), [(run, "close")]);
    }
    for command in ["approve", "cancel", "logs", "why"] {
        assert_contains(&analytics.cli(&[command, &theirs]).exits(2).stderr, "there is no run");
    }
    let refused = analytics.cli(&["schedule", "off", "close", "--project", "finance"]).exits(1);
    assert_contains(&refused.stderr, "has no role in project \"finance\"");
    assert_eq!(site.client(&server, &["workflows", "--json"]).exits(0).json::<Value>(), json!([]));

    let deliver = |path: &str, secret: &str| {
        let sender = Api::new(&server.url, secret);
        sender.send(sender.request(Method::POST, path).body("{}")).status
    };
    assert_eq!(deliver("/hooks/finance/close", "hook-19"), 401);
    assert_eq!(deliver("/hooks/close", "hook-10"), 404);
    assert_eq!(deliver("/hooks/finance/close", "hook-10"), 202);

    let runner = Team::new(&site, &server, "finance", "runner");
    assert_contains(&runner.cli(&["apply", "close.yaml"]).exits(1).stderr, "has the role runner");
    runner.cli(&["approve", &theirs[theirs.len() - 8..]]).exits(0);
    assert_eq!(server.api().wait(&theirs).state, RunState::Succeeded);
}

#[test]
fn a_backup_keeps_projects_with_what_each_owns() {
    let site = site_with_close();
    let server = site.server(&[]);
    let (finance, other) =
        (Team::new(&site, &server, "finance", "operator"), Team::new(&site, &server, "other", "viewer"));
    let run = finance.close("ledger-key");
    site.client(&server, &["backup", "saved"]).exits(0);

    let fresh = Site::new();
    let restored = fresh.server(&[]);
    fresh.client(&restored, &["restore", site.path("saved").to_str().unwrap()]).exits(0);
    let artifacts: Vec<Value> = restored.api().list(&format!("/v1/runs/{run}/tasks/sum/artifacts"));
    let blob = format!("/v1/blobs/{}", artifacts[0]["sha256"].as_str().unwrap());
    assert_eq!(Api::new(&restored.url, &finance.token).get(&blob).ok().text, "10\n");
    assert_eq!(Api::new(&restored.url, &other.token).get(&blob).status, 404);
    Team { site: &fresh, server: &restored, ..finance }.cli(&["approve", &run]).exits(0);
    assert_eq!(restored.api().wait(&run).state, RunState::Succeeded);
}

#[test]
fn project_set_changes_only_what_it_is_given() {
    let site = Site::new();
    let server = site.gateway(&[]);
    let set = |flags: &[&str]| {
        let outcome =
            site.client(&server, &[&["project", "set", "finance", "--json"], flags].concat()).exits(0);
        assert_contains(&outcome.stderr, "can read each other");
        let Project { groups, limit, weight, .. } = outcome.json();
        (groups.join(","), limit, weight)
    };
    assert_eq!(set(&["--group", "b", "--group", "a", "--weight", "3"]), ("a,b".into(), None, 3));
    assert_eq!(set(&["--limit", "0"]), ("a,b".into(), Some(0), 3));
    assert_eq!(set(&["--no-groups", "--no-limit"]), (String::new(), None, 3));

    let refusal = |args: &[&str], code| site.client(&server, args).exits(code).stderr;
    assert_contains(&refusal(&["project", "set", "finance", "--weight", "0"], 2), "from 1 to 1000");
    assert_contains(&refusal(&["project", "set", "a/b"], 2), "cannot hold '/'");
    assert_contains(&refusal(&["runs", "--project", "Finance"], 2), "there is no project \"Finance\"");
    assert_contains(
        &refusal(&["token", "create", "t", "--role", "viewer", "--projects", "nobody"], 2),
        "there is no project",
    );
    site.client(&server, &["token", "create", "t", "--role", "viewer", "--projects", "finance"]).exits(0);
    assert_contains(&refusal(&["project", "delete", "finance"], 1), "still has tokens");
    site.client(&server, &["token", "revoke", "t"]).exits(0);
    site.client(&server, &["project", "delete", "finance"]).exits(0);
    let left: Vec<Project> = site.client(&server, &["project", "list", "--json"]).exits(0).json();
    assert_eq!(Vec::from_iter(left.iter().map(|it| &it.name)), ["default"]);
}

#[test]
fn project_set_says_when_it_drops_a_group_or_claims_default() {
    let site = Site::new();
    let server = site.gateway(&[]);
    let set = |groups| site.client(&server, &["project", "set", "a", "--group", groups]).exits(0).stderr;
    for groups in ["vault", "vault,gpu"] {
        assert!(!set(groups).contains("claims"));
    }
    assert_contains(&set("gpu"), "Project a no longer claims vault.");
    assert_contains(&set("gpu,default"), "run no task of any project that does not list default too");
}
