//! Calendars, in schedules, backfills and expressions. The clock starts on Tuesday, 1 January 2030.

use std::time::Duration;

use serde_json::{Value, json};

use crate::rig::{Rig, assert_mentions, succeeded, tester};

const DAY: Duration = Duration::from_secs(24 * 3600);

async fn set(rig: &Rig, dates: &[&str]) {
    let new = serde_json::from_value(json!({"dates": dates})).unwrap();
    rig.engine.calendars.set("office", &new, &tester(), rig.now).await.unwrap();
}

fn file(business_day: Value) -> Value {
    let schedule =
        json!({"cron": "0 6 * * *", "calendar": "office", "business_day": business_day, "missed": "all"});
    json!({"name": "w", "schedule": schedule, "tasks": {"a": {"noop": {}}}})
}

async fn days_after(rig: &mut Rig, days: u32) -> Vec<String> {
    rig.now = rig.now.after(DAY * days);
    while rig.engine.schedules.fire(rig.now).await.unwrap() {}
    let runs = futures::future::join_all(rig.runs_of("w").await.into_iter().map(|id| rig.run(id))).await;
    runs.iter().map(|run| run.time.strftime("%y-%m-%d").to_string()).collect()
}

#[tokio::test]
async fn business_days_count_from_either_end_and_follow_a_changed_calendar() {
    let mut rig = Rig::new().await;
    set(&rig, &["2030-01-01"]).await;
    rig.apply(file(json!([1, -1]))).await;
    assert_eq!(days_after(&mut rig, 5).await, ["30-01-02"]);
    set(&rig, &["2030-01-01", "2030-01-31", "2030-02-01"]).await;
    assert_eq!(days_after(&mut rig, 35).await, ["30-01-02", "30-01-30", "30-02-04"]);
    let worker = rig.worker(1).await;
    rig.drain(&worker, succeeded).await;
    let request =
        serde_json::from_value(json!({"from": "2030-01-01", "to": "2030-01-31", "which": "all"})).unwrap();
    assert_eq!(rig.engine.backfills.preview("w", &request, rig.now).await.unwrap().times.len(), 2);
    rig.engine.calendars.delete("office", &tester(), rig.now).await.unwrap();
    assert_mentions(rig.engine.schedules.get("w", 1).await.unwrap().warning.unwrap(), "there is no calendar");
}

#[tokio::test]
async fn a_calendar_that_has_run_out_is_said_so_until_it_gets_more_dates() {
    let mut rig = Rig::new().await;
    set(&rig, &["2030-01-01"]).await;
    rig.apply(file(json!(1))).await;
    assert_eq!(days_after(&mut rig, 375).await.len(), 12);
    let schedule = rig.engine.schedules.get("w", 1).await.unwrap();
    assert_mentions(schedule.warning.unwrap(), "has run out");
    assert_mentions(&schedule.skipped[0].reason, "add the dates of 2031");
    set(&rig, &["2030-01-01", "2031-01-01"]).await;
    assert_eq!(days_after(&mut rig, 30).await[12..], ["31-02-03"]);
}

#[tokio::test]
async fn an_expression_counts_by_a_calendar_within_its_years() {
    let mut rig = Rig::new().await;
    set(&rig, &["2030-01-01", "2030-01-31"]).await;
    let params = json!({
        "last": "${{ run.time | business_day(-1, 'office') | date }}",
        "next": "${{ run.time | shift(business_days=4, calendar='office') | date }}",
        "open": "${{ run.time is business_day('office') }}",
    });
    let run = rig.run_of(json!({"name": "w", "params": params, "tasks": {"a": {"noop": {}}}})).await;
    assert_eq!(
        json!(rig.run(run).await.params),
        json!({"last": "2030-01-30", "next": "2030-01-07", "open": false})
    );
    let Err(error) = rig.prepare(json!({"time": "2031-01-01T00:00:00Z"}), None).await else {
        panic!("it starts")
    };
    assert_mentions(error, "has run out");
}
