//! Schedules, on a clock that starts at midnight.

use std::time::Duration;

use porpoise_engine::{Engine, MAX_CATCH_UP, Now};
use porpoise_schema::{Actor, Digest, Project, keys};
use porpoise_store::Faults;
use serde_json::{Value, json};

use crate::{retention::all_keys, rig::Rig};

const HOUR: Duration = Duration::from_secs(3600);
const SECOND: Duration = Duration::from_secs(1);

fn file(name: &str, schedule: Value) -> Value {
    json!({"name": name, "schedule": schedule, "params": {"hour": "${{ run.time | date('%H') }}"}, "tasks": {"a": {"noop": {}}}})
}

async fn fire(engine: &Engine, now: Now) {
    while engine.schedules.fire(now).await.unwrap() {}
}

async fn fire_after(rig: &mut Rig, time: Duration) {
    rig.now = rig.now.after(time);
    fire(&rig.engine, rig.now).await;
}

/// The logical times of a workflow's runs, in the order of their starts.
async fn times(rig: &Rig, workflow: &str) -> Vec<String> {
    let runs =
        rig.engine.runs.list(&Project::default(), Some(workflow), None, None, 2000).await.unwrap().items;
    runs.iter().rev().map(|run| run.time.strftime("%T").to_string()).collect()
}

async fn skipped(rig: &Rig) -> Vec<String> {
    let gaps = rig.engine.schedules.get("w", 0).await.unwrap().skipped;
    gaps.iter().map(|gap| format!("{} to {}", gap.first.strftime("%T"), gap.last.strftime("%T"))).collect()
}

#[tokio::test]
async fn a_run_carries_its_instant_and_a_first_apply_does_not_catch_up() {
    let mut rig = Rig::new().await;
    rig.apply(file("w", json!({"cron": "@hourly", "missed": "all", "start": "2020-01-01"}))).await;
    let preview = rig.engine.schedules.get("w", 2).await.unwrap().next;
    fire_after(&mut rig, HOUR - SECOND).await;
    assert_eq!(
        rig.engine
            .signals
            .first_timer(porpoise_engine::TimerIndex::Schedules, rig.now)
            .await
            .unwrap()
            .unwrap()
            .due_in,
        SECOND
    );
    fire_after(&mut rig, 2 * SECOND).await;
    let [run] = &rig.engine.runs.list(&Project::default(), None, None, None, 9).await.unwrap().items[..]
    else {
        panic!("not one run")
    };
    let run = rig.run(run.id.parse().unwrap()).await;
    assert_eq!((run.time, &*run.trigger, &run.params["hour"]), (preview[0], "schedule", &json!("01")));
    assert_eq!(rig.engine.schedules.get("w", 1).await.unwrap().next, preview[1..]);
}

#[tokio::test]
async fn after_an_outage_the_policy_applies_and_what_is_skipped_is_recorded() {
    for (missed, fired, gaps) in [
        ("skip", &[][..], &["01:00:00 to 05:00:00"][..]),
        ("latest", &["05:00:00"], &["01:00:00 to 04:00:00"]),
        ("all", &["01:00:00", "02:00:00", "03:00:00", "04:00:00", "05:00:00"], &[]),
    ] {
        let mut rig = Rig::new().await;
        rig.apply(file("w", json!({"cron": "@hourly", "missed": missed}))).await;
        fire_after(&mut rig, 5 * HOUR + SECOND).await;
        assert_eq!(times(&rig, "w").await, fired);
        // A restart across the next instant misses nothing.
        fire_after(&mut rig, HOUR + 30 * SECOND).await;
        assert_eq!(times(&rig, "w").await, [fired, &["06:00:00"]].concat());
        assert_eq!(skipped(&rig).await, gaps);
    }
}

#[tokio::test]
async fn a_busy_gateway_misses_nothing_and_a_long_outage_has_a_limit() {
    let mut rig = Rig::new().await;
    rig.apply(file("w", json!({"cron": "* * * * * *", "missed": "skip"}))).await;
    fire_after(&mut rig, 4 * SECOND).await;
    assert_eq!(times(&rig, "w").await.len(), 4);
    rig.apply(file("w", json!({"cron": "* * * * * *", "missed": "all"}))).await;
    fire_after(&mut rig, 24 * 3650 * HOUR).await;
    assert_eq!(
        (times(&rig, "w").await.len(), skipped(&rig).await),
        (4 + MAX_CATCH_UP, vec!["00:00:05 to 23:43:24".into()])
    );
}

#[tokio::test]
async fn a_change_just_as_it_falls_due_neither_adds_nor_loses_a_run() {
    let mut rig = Rig::new().await;
    let (hourly, engine) = (file("w", json!({"cron": "@hourly", "missed": "all"})), rig.engine.clone());
    let saved_again = |note: u32| format!("{hourly}\n# {note}");
    rig.apply(&hourly).await;
    rig.now = rig.now.after(HOUR);
    rig.apply(saved_again(1)).await;
    fire_after(&mut rig, Duration::ZERO).await;
    // This gateway's clock is behind.
    rig.now.wall -= 2_000_000;
    rig.apply(saved_again(2)).await;
    fire_after(&mut rig, 2 * SECOND).await;
    assert_eq!(times(&rig, "w").await, ["01:00:00"]);

    rig.now = rig.now.after(HOUR);
    engine.schedules.switch("w", false, &Actor::named("night shift"), rig.now).await.unwrap();
    fire_after(&mut rig, Duration::ZERO).await;
    rig.apply(saved_again(3)).await;
    fire_after(&mut rig, 3 * HOUR).await;
    assert_eq!(engine.schedules.get("w", 1).await.unwrap().switched_by.unwrap(), "night shift");
    engine.schedules.switch("w", true, &Actor::named("day shift"), rig.now).await.unwrap();
    fire_after(&mut rig, HOUR).await;
    assert_eq!(times(&rig, "w").await, ["01:00:00", "02:00:00", "06:00:00"]);
    assert_eq!(engine.runs.list(&Project::default(), None, None, None, 1).await.unwrap().items[0].version, 4);

    rig.apply(json!({"name": "w", "tasks": {"a": {"noop": {}}}})).await;
    fire_after(&mut rig, HOUR).await;
    assert!(
        times(&rig, "w").await.len() == 3
            && engine.schedules.list(&Project::default(), None, 9).await.unwrap().items.is_empty()
    );
    rig.apply(&hourly).await;
    engine.workflows.delete("w", &Actor::named("tester"), rig.now).await.unwrap();
    assert!(
        all_keys(&rig)
            .await
            .iter()
            .all(|key| !keys::schedules().contains(key) && !keys::schedule_timers().contains(key))
    );
}

#[tokio::test(start_paused = true)]
async fn many_that_fall_due_together_fire_once_each_under_gateways_that_are_cut_short() {
    let mut rig = Rig::new().await;
    for number in 0..2000 {
        rig.apply(file(&number.to_string(), json!("@hourly"))).await;
    }
    let gateways = [rig.engine.clone(), rig.other_engine().await, rig.other_engine().await];
    rig.now = rig.now.after(HOUR);
    rig.memory.set_faults(Faults {
        conflict: 0.1,
        unknown: 0.2,
        late: 0.1,
        latency: Duration::from_millis(2),
        down: false,
    });
    for cut in 1..30 {
        let firing =
            gateways.iter().zip(0..).map(|(engine, skew)| fire(engine, rig.now.after(skew * SECOND)));
        let _ = tokio::time::timeout(Duration::from_millis(cut * 3), futures::future::join_all(firing)).await;
    }
    rig.memory.set_faults(Faults::default());
    fire_after(&mut rig, 3 * SECOND).await;
    let runs = rig.engine.runs.list(&Project::default(), None, None, None, 3000).await.unwrap().items;
    let workflows = std::collections::BTreeSet::from_iter(runs.iter().map(|run| &run.workflow));
    assert_eq!((runs.len(), workflows.len()), (2000, 2000));
}

#[tokio::test]
async fn one_that_cannot_start_says_why_and_holds_up_no_other() {
    let mut rig = Rig::new().await;
    let mut failing = file("w", json!("@hourly"));
    failing["params"]["hour"] = json!("${{ run.id | fromjson }}");
    for source in [failing, file("damaged", json!("@hourly")), file("sound", json!("@hourly"))] {
        rig.apply(source).await;
    }
    let lost =
        porpoise_schema::record::Version { definition: Digest::of(b"").0.into(), ..Default::default() };
    rig.overwrite(keys::workflow("damaged"), &prost::Message::encode_to_vec(&lost)).await;
    for _ in 0..2 {
        fire_after(&mut rig, HOUR).await;
    }
    assert_eq!(
        (times(&rig, "sound").await.len(), skipped(&rig).await),
        (2, vec!["01:00:00 to 02:00:00".into()])
    );
    assert!(rig.engine.schedules.get("w", 0).await.unwrap().skipped[0].reason.contains("hour"));
}
