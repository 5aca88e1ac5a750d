//! Backfills, on a clock that starts on 2030-01-01.

use std::time::Duration;

use porpoise_engine::Error;
use porpoise_schema::{Actor, BackfillState, Project, RunId, record::Outcome};
use porpoise_store::Faults;
use serde_json::{Value, json};

use crate::retention::assert_leaves_nothing;
use crate::rig::{Rig, assert_mentions, ended, failed, succeeded};

fn nightly() -> Value {
    json!({
        "name": "w", "timezone": "Europe/Berlin", "deadline": "06:00", "schedule": {"cron": "30 2 * * *", "start": "2030-01-01"},
        "params": {"day": "${{ run.time | shift(days=-1) | date }}", "n": 0}, "tasks": {"a": {"noop": {}}},
    })
}

pub async fn backfill(rig: &mut Rig, request: Value) -> Result<RunId, Error> {
    let now = rig.tick();
    let id = RunId::after(None, now.wall as u64 / 1000, [now.wall as u8; 10]);
    rig.engine
        .backfills
        .start(id, "w", &serde_json::from_value(request).unwrap(), &Actor::named("tester"), now)
        .await
        .map(|()| id)
}

async fn preview(rig: &Rig, request: Value) -> String {
    let preview =
        rig.engine.backfills.preview("w", &serde_json::from_value(request).unwrap(), rig.now).await.unwrap();
    Vec::from_iter(preview.times.iter().map(|time| time.strftime("%dT%H").to_string())).join(" ")
}

#[tokio::test]
async fn which_instants_get_a_run_follows_from_the_runs_that_they_have() {
    let mut rig = Rig::new().await;
    rig.apply(nightly()).await;
    let worker = rig.worker(1).await;
    for (day, outcome) in
        [(1, Outcome::Succeeded), (2, Outcome::Failed), (3, Outcome::Succeeded), (3, Outcome::Failed)]
    {
        rig.start(json!({"time": format!("2029-12-0{day}T01:30:00Z")})).await;
        rig.drain(&worker, |claim| ended(claim, outcome)).await;
    }
    rig.start(json!({"time": "2029-12-04T01:30:00Z"})).await;
    for (which, expected) in [
        ("missing", "05T01"),
        ("failed", "02T01"),
        ("unfinished", "02T01 05T01"),
        ("all", "01T01 02T01 03T01 05T01"),
    ] {
        assert_eq!(
            preview(&rig, json!({"from": "2029-12-01", "to": "2029-12-05", "which": which})).await,
            expected
        );
    }
    assert_eq!(
        preview(&rig, json!({"from": "2029-12-30", "to": "2031-01-01", "newest_first": true})).await,
        "31T01 30T01"
    );
    assert_eq!(
        preview(&rig, json!({"from": "2029-12-30", "to": "2029-12-30", "cron": "0 */12 * * *"})).await,
        "29T23 30T11"
    );

    let id = backfill(&mut rig, json!({"from": "2029-12-01", "to": "2029-12-05", "which": "unfinished"}))
        .await
        .unwrap();
    // The run of the 4th has failed by the time that its instant has its turn.
    assert_eq!(rig.drain(&worker, failed).await.len(), 4);
    let done = rig.engine.backfills.get(id).await.unwrap();
    assert_eq!((done.state, done.total, done.passed_over, done.failed), (BackfillState::Failed, 5, 2, 3));
    assert_leaves_nothing(&mut rig).await;
}

#[tokio::test(start_paused = true)]
async fn through_bad_commits_and_restarts_each_instant_runs_once_with_its_scheduled_params() {
    for seed in 0..4 {
        let mut rig = Rig::seeded(seed).await;
        rig.apply(nightly()).await;
        let worker = rig.worker(50).await;
        let days = (0..300)
            .map(|n| jiff::civil::date(2029, 1, 1).checked_add(jiff::Span::new().days(n % 200)).unwrap());
        let request = json!({"times": Vec::from_iter(days.map(|day| format!("{day}T04:30"))), "limit": 7, "params": {"n": 1}});
        rig.memory.set_faults(Faults { conflict: 0.2, unknown: 0.3, ..Faults::default() });
        let ids =
            [backfill(&mut rig, request.clone()).await.unwrap(), backfill(&mut rig, request).await.unwrap()];
        for turn in 0.. {
            rig.engine = rig.other_engine().await;
            rig.settle().await;
            let held = rig.engine.sessions.held(worker.session, worker.epoch).await.unwrap();
            let reports = held.iter().take(1 + turn % 5).map(|it| {
                porpoise_engine::Report::bare(worker.session, it.0, Outcome::Succeeded, String::new())
            });
            rig.turn(&worker, reports).await;
            let states = [
                rig.engine.backfills.get(ids[0]).await.unwrap(),
                rig.engine.backfills.get(ids[1]).await.unwrap(),
            ];
            assert!(held.len() <= 14 && states.iter().all(|it| it.running <= 7) && turn < 500);
            if states.iter().all(|it| it.state == BackfillState::Succeeded) {
                break;
            }
        }
        let mut runs = rig.engine.runs.list(&Project::default(), None, None, None, 1000).await.unwrap().items;
        runs.sort_by_key(|run| run.time);
        assert!(runs.len() == 200 && runs.windows(2).all(|pair| pair[0].time < pair[1].time));
        assert_eq!(json!(runs[0].params), json!({"day": "2028-12-31", "n": 1}));
        assert!(runs.iter().all(|run| run.trigger == "backfill" && !run.late));
    }
}

#[tokio::test]
async fn a_long_backfill_lets_later_work_in_and_a_cancel_stops_its_runs() {
    let mut rig = Rig::new().await;
    rig.apply(nightly()).await;
    let worker = rig.worker(1).await;
    let id = backfill(&mut rig, json!({"from": "2019-01-01", "cron": "@hourly", "limit": 2})).await.unwrap();
    let mut claims = rig.turn(&worker, []).await;
    rig.now = rig.now.after(Duration::from_secs(1));
    let request = porpoise_engine::StartRequest {
        id: RunId::after(None, rig.now.wall as u64 / 1000, [0; 10]),
        workflow: "w",
        body: &Default::default(),
        idempotency_key: None,
        by: "tester",
    };
    let porpoise_engine::Prepared::Start(start) = rig.engine.starts.prepare(&request, rig.now).await.unwrap()
    else {
        panic!()
    };
    rig.engine
        .scheduler
        .dispatch(&porpoise_engine::Batch { starts: vec![*start], ..Default::default() }, rig.now)
        .await
        .unwrap();
    let mut order = Vec::new();
    for _ in 0..3 {
        rig.now = rig.now.after(Duration::from_secs(1));
        claims = rig.turn(&worker, claims.iter().map(succeeded)).await;
        order.push(claims[0].run.trigger.clone());
    }
    assert_eq!(order, ["backfill", "manual", "backfill"]);

    rig.engine.backfills.cancel(id, &Actor::named("lead"), rig.now).await.unwrap();
    rig.settle().await;
    assert!(rig.turn(&worker, [ended(&claims[0], Outcome::Cancelled)]).await.is_empty());
    let done = rig.engine.backfills.get(id).await.unwrap();
    assert_eq!(
        (done.state, done.succeeded, done.cancelled, done.remaining),
        (BackfillState::Cancelled, 2, 2, done.total - 4)
    );
    assert_leaves_nothing(&mut rig).await;
}

#[tokio::test]
async fn a_request_that_cannot_be_met_is_refused_and_a_deleted_workflow_stops_its_backfill() {
    let mut rig = Rig::new().await;
    rig.apply(nightly()).await;
    for (request, cause) in [
        (json!({"from": "2029-01-01", "cron": "* * * * * *"}), "limited to 100000"),
        (json!({"from": "2029-12-02", "to": "2029-12-01"}), "has no instant"),
        (json!({"from": "2029-12-02", "cron": "0 0 30 2 *"}), "bad cron"),
        (json!({"from": "last week"}), "is not a time"),
        (json!({"times": ["2030-06-01"]}), "not in the past"),
        (json!({"times": ["2029-06-01"], "from": "2029-06-01"}), "either a range"),
        (json!({"from": "2029-12-01", "limit": 0}), "from 1 to 1000"),
        (json!({"from": "2029-12-01", "params": {"m": 1}}), "`m`"),
    ] {
        assert_mentions(backfill(&mut rig, request).await.unwrap_err(), cause);
    }
    let (worker, id) =
        (rig.worker(1).await, backfill(&mut rig, json!({"from": "2029-12-01"})).await.unwrap());
    rig.engine.workflows.delete("w", &Actor::named("tester"), rig.now).await.unwrap();
    assert_eq!(rig.drain(&worker, succeeded).await.len(), 1);
    let listed = rig.engine.backfills.list(&Project::default(), None, 9).await.unwrap().items;
    assert_eq!(
        (listed.len(), listed[0].state, listed[0].reason.as_deref()),
        (1, BackfillState::Failed, Some("there is no workflow \"w\""))
    );
    assert!(matches!(
        rig.engine.backfills.cancel(id, &Actor::named("lead"), rig.now).await,
        Err(Error::Conflict(_))
    ));
}
