//! A store of real runs with one page zeroed or one bit flipped: it does no harm, or it is refused by name and repaired.

use std::{collections::BTreeMap, fs, path::Path};

use porpoise_schema::backup::{Action, Decoder};
use porpoise_schema::{RunId, RunState, api::Run, keys};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde_json::{Value, json};

use crate::harness::{Gateway, Process, Site, assert_contains, wait_for};

const FILES: [&str; 5] = ["store.redb", "store.sums", "store.log.0", "store.log.1", "store.count"];

const PAY: &str = r#"
name: pay
params: { n: 0 }
tasks:
  sum:
    shell: echo "amount=pay-1000-$n" >> "$PORPOISE_OUTPUT"; seq 300; seq "$n" > list
    artifacts: [list]
  tell: { needs: [sum], inputs: [sum], shell: 'echo "told=${{ tasks.sum.outputs.amount }}" >> "$PORPOISE_OUTPUT"' }
"#;
const LATER: &str = "name: later\ntasks: { a: { group: elsewhere, noop: {} } }";

/// All that a backup holds of each run: its record, tasks, outputs and logs.
type Runs = BTreeMap<RunId, BTreeMap<Vec<u8>, Vec<u8>>>;

fn runs_in_backup(site: &Site, gateway: &Gateway) -> Runs {
    site.client(gateway, &["backup", "now.backup"]).exits(0);
    let (mut stored, file) = (BTreeMap::new(), fs::read(site.path("now.backup")).unwrap());
    for change in Decoder::default().push(&file).unwrap().into_iter().flat_map(|frame| frame.changes) {
        match change.action() {
            Action::Set => drop(stored.insert(change.key, change.value)),
            Action::Clear => drop(stored.remove(&change.key)),
            Action::ClearRange => stored.retain(|key, _| !(change.key <= *key && *key < change.value)),
        }
    }
    let mut runs = Runs::new();
    for (key, value) in stored {
        if let Some(id) = keys::parse_run_of(&key) {
            runs.entry(id).or_default().insert(key, value);
        }
    }
    runs.retain(|id, stored| stored.contains_key(&keys::run(*id)));
    runs
}

fn copy(from: &Path, to: &Path) {
    let _ = fs::remove_dir_all(to);
    fs::create_dir(to).unwrap();
    for name in FILES {
        fs::copy(from.join(name), to.join(name)).unwrap();
    }
}

/// Leaves a store in `crashed`, with its last runs only in the log, and in `closed`.
fn fill(site: &Site) -> Runs {
    let mut server = site.server(&[]);
    let api = server.api();
    api.apply(PAY);
    api.apply(LATER);
    let started = Vec::from_iter((1..=30).map(|n| api.start("pay", json!({"params": {"n": n}})).id));
    assert!(started.iter().all(|id| api.wait(id).state == RunState::Succeeded));
    (0..10).for_each(|_| drop(api.start("later", json!({}))));
    server.kill();
    copy(&site.path("data"), &site.path("crashed"));
    server.restart();
    let runs = runs_in_backup(site, &server);
    server.terminate().exits(0);
    copy(&site.path("data"), &site.path("closed"));
    runs
}

/// Gives the name of the file.
fn damage(folder: &Path, seed: u64) -> &'static str {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let name = FILES[[0, 0, 0, 0, 0, 1, 2, 3, 4][random.random_range(0..9)]];
    let mut bytes = fs::read(folder.join(name)).unwrap();
    let mut used = Vec::from_iter(bytes.chunks_mut(4096).filter(|page| page.iter().any(|&byte| byte != 0)));
    let page = used.swap_remove(random.random_range(0..used.len()));
    if random.random() {
        page.fill(0);
    } else {
        let end = page.iter().rposition(|&byte| byte != 0).unwrap();
        page[random.random_range(0..=end)] ^= 1 << random.random_range(0..8);
    }
    fs::write(folder.join(name), bytes).unwrap();
    name
}

/// What it says, if it does not start.
fn refusal(site: &Site) -> Option<String> {
    let mut gateway =
        Process::spawn(&mut site.command(&["gateway", "--data", "trial", "--listen", "127.0.0.1:0"]));
    let has_started = wait_for("the gateway to start or not", || {
        let is_running = gateway.is_running();
        (!is_running || gateway.stderr().contains("Listening on")).then_some(is_running)
    });
    (!has_started).then(|| gateway.wait().exits(1).stderr)
}

/// Every run is as it was, or `report` says otherwise, and a new run does what the file says.
fn assert_in_order(site: &Site, truth: &Runs, report: &Value, seed: u64) {
    let server = site.server(&[]);
    let (api, found, said) = (server.api(), runs_in_backup(site, &server), report.to_string());
    for (id, stored) in truth {
        let is_told = said.contains(&id.to_string())
            || !found.contains_key(id) && said.contains("not named here")
            || said.contains("commits are lost");
        assert!(found.get(id) == Some(stored) || is_told, "seed {seed}: run {id} has changed, and {said}");
    }
    let listed: Vec<Run> = api.list("/v1/runs");
    assert_eq!(listed.len(), found.len(), "seed {seed}");
    listed.iter().for_each(|run| drop(api.tasks(&run.id)));
    if !report.is_null() && api.get("/v1/workflows/pay").status == 404 {
        assert!(
            said.contains("\"pay\"")
                || said.contains("apply them all again")
                || said.contains("commits are lost"),
            "{said}"
        );
        api.apply(PAY);
    }
    let run = api.start("pay", json!({"params": {"n": 7}})).id;
    assert_eq!(api.wait(&run).state, RunState::Succeeded, "seed {seed}");
    assert_eq!(api.task(&run, "tell").outputs["told"], "pay-1000-7", "seed {seed}");
}

/// `PORPOISE_TEST_SEEDS` asks for more than the usual 12.
#[test]
fn damage_is_harmless_or_refused_by_name_and_a_repair_says_what_is_gone() {
    let site = Site::embedded();
    let (truth, data, trial) = (fill(&site), site.path("data"), site.path("trial"));
    let seeds = std::env::var("PORPOISE_TEST_SEEDS").map_or(12, |seeds| seeds.parse().unwrap());
    let mut outcomes = BTreeMap::<&str, u32>::new();
    for seed in 0..seeds {
        copy(&site.path(["crashed", "closed"][seed as usize % 2]), &data);
        let name = damage(&data, seed);
        copy(&data, &trial);
        let (mut report, mut outcome) = (Value::Null, "harmless");
        if let Some(refusal) = refusal(&site) {
            [name, "damaged", "porpoise repair"].iter().for_each(|part| assert_contains(&refusal, part));
            report = site.cli(&["repair", "--data", "data", "--json"]).exits(0).json();
            let kept = site.path(report["kept_in"].as_str().unwrap());
            assert!(fs::read(kept.join(name)).unwrap() == fs::read(trial.join(name)).unwrap(), "seed {seed}");
            let has_lost =
                report.as_object().unwrap().values().any(|it| it.as_array().is_some_and(|it| !it.is_empty()));
            outcome = if has_lost { "repaired with a loss" } else { "repaired whole" };
        }
        assert_in_order(&site, &truth, &report, seed);
        *outcomes.entry(outcome).or_default() += 1;
    }
    println!("{outcomes:?}");
}

#[test]
fn a_log_that_is_deleted_after_a_crash_is_refused_and_its_loss_is_told() {
    let site = Site::embedded();
    let mut gateway = site.gateway(&[]);
    gateway.api().submit(LATER);
    assert_contains(&site.cli(&["repair", "--data", "data"]).exits(1).stderr, "in use");
    gateway.kill();
    fs::remove_file(site.path("data/store.log.0")).unwrap();

    let start = ["gateway", "--data", "data", "--listen", "127.0.0.1:0"];
    assert_contains(&site.cli(&start).exits(1).stderr, "store.log.0 is missing");
    assert_contains(
        &site.cli(&["repair", "--data", "data", "--dry-run"]).exits(0).stdout,
        "Nothing was changed",
    );
    assert_contains(&site.cli(&start).exits(1).stderr, "store.log.0 is missing");
    assert_contains(&site.cli(&["repair", "--data", "data"]).exits(0).stdout, "The store is repaired");
    assert_contains(&site.cli(&["repair", "--data", "data"]).exits(0).stdout, "is sound");
    gateway.restart();
    gateway.api().submit(LATER);
    assert_contains(&site.cli(&["repair", "--data", "nowhere"]).exits(1).stderr, "no store");
}

#[test]
fn a_key_for_secrets_that_is_lost_is_named_at_the_start() {
    let site = Site::embedded();
    let mut gateway = site.gateway(&[]);
    site.client(&gateway, &["secret", "set", "word", "open-sesame"]).exits(0);
    gateway.restart();
    assert!(!gateway.stderr().contains("lacks the key"));
    fs::remove_file(site.path("data/secret-key")).unwrap();
    gateway.restart();
    assert_contains(&gateway.stderr(), "secret-key lacks the key of stored secrets, such as \"word\"");
}
