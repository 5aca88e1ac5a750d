use std::time::Duration;

use porpoise_engine::{Destination, MAX_OUTBOX, Outgoing, Pace, SessionEnd, TRY_LASTS, Turn, Unsent};
use porpoise_schema::{ChannelKind, api};
use serde_json::{Value, json};

use crate::backups::{back_up, restore};
use crate::rig::{Rig, assert_mentions, failed, flow, succeeded, tester};

const MINUTE: Duration = Duration::from_secs(60);

async fn with_key() -> Rig {
    let mut rig = Rig::new().await;
    rig.engine = rig.engine.with_keyring(format!("{}=", "A".repeat(43)).parse().unwrap());
    rig
}

/// One with the channel `ops`, and these rules for it.
async fn with_rules(rules: impl IntoIterator<Item = Value>) -> Rig {
    let (rig, to) =
        (with_key().await, Destination { kind: ChannelKind::Webhook, url: "there".into(), secret: None });
    rig.engine.channels.set("ops", &to, "host", &tester(), rig.now).await.unwrap();
    for (number, mut rule) in rules.into_iter().enumerate() {
        rule["to"] = "ops".into();
        let rule = &serde_json::from_value(rule).unwrap();
        rig.engine.alert_rules.set(&format!("r{number}"), rule, &tester(), rig.now).await.unwrap();
    }
    rig
}

impl Rig {
    /// Moves the clock until a try may begin.
    async fn begin_try(&mut self) -> Option<Box<Outgoing>> {
        loop {
            let (pace, now) = (|_| Pace { interval: Duration::ZERO, takes_summaries: true }, self.tick());
            match self.engine.outbox.begin_try("ops", pace, now.wall as u64, now).await.unwrap() {
                Turn::Done => return None,
                Turn::Wait(time) => self.now = self.now.after(time),
                Turn::Send(outgoing) => return Some(outgoing),
            }
        }
    }

    async fn send_alerts(&mut self) -> Vec<api::Alert> {
        let mut sent = Vec::new();
        while let Some(outgoing) = self.begin_try().await {
            self.engine.outbox.end_try(&outgoing, &Ok(()), self.now).await.unwrap();
            sent.push(outgoing.alert);
        }
        sent
    }

    async fn titles(&mut self) -> Vec<String> {
        self.send_alerts().await.into_iter().map(|alert| alert.title).collect()
    }
}

fn named(name: &str, keys: Value) -> Value {
    let mut file = flow([("a", json!({}))]);
    file["name"] = name.into();
    file.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    file
}

#[tokio::test(start_paused = true)]
async fn an_event_goes_to_a_channel_once_if_it_meets_any_of_its_rules() {
    let on = json!(["failure", "recovered"]);
    let mut rig = with_rules([json!({"on": on, "match": "sales-*"}), json!({"on": on, "tag": "prod"})]).await;
    let worker = rig.worker(8).await;
    for (name, tags) in [("sales-eu", json!(["prod"])), ("stock", json!(["prod"])), ("scratch", json!([]))] {
        rig.apply(named(name, json!({"tags": tags}))).await;
        for answer in [succeeded, failed, succeeded, succeeded] {
            rig.start_of(name, json!({})).await;
            rig.tick();
            rig.drain(&worker, answer).await;
        }
    }
    assert_eq!(
        rig.titles().await,
        ["sales-eu failed", "sales-eu has recovered", "stock failed", "stock has recovered"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_recovery_follows_its_failure_though_its_clock_is_behind() {
    let mut rig = with_rules([json!({"on": ["failure", "recovered"]})]).await;
    let worker = rig.worker(1).await;
    rig.run_of(named("w", json!({}))).await;
    rig.drain(&worker, failed).await;
    rig.now.wall -= 1_000_000;
    rig.start(json!({})).await;
    rig.drain(&worker, succeeded).await;
    assert_eq!(rig.titles().await, ["w failed", "w has recovered"]);
}

#[tokio::test(start_paused = true)]
async fn lateness_a_skipped_instant_and_a_lost_worker_need_no_worker_to_be_told() {
    let mut rig = with_rules([json!({"on": ["late", "worker_lost", "skipped_schedule"]})]).await;
    rig.run_of(named("w", json!({"deadline": "1m"}))).await;
    let worker = rig.worker(1).await;
    rig.turn(&worker, []).await;
    rig.engine.sessions.end(worker.session, SessionEnd::Dead, rig.now).await.unwrap();
    rig.apply(named("tick", json!({"schedule": {"cron": "1 0 1 1 *", "missed": "skip"}}))).await;
    rig.pass(60 * MINUTE).await;
    rig.tick();
    rig.engine.schedules.fire(rig.now).await.unwrap();
    assert_eq!(rig.titles().await, ["worker w1 is lost", "w is late", "a scheduled run of tick was skipped"]);
}

#[tokio::test(start_paused = true)]
async fn a_stuck_run_is_told_of_once_however_far_back_it_is_in_the_queue() {
    let mut rig = with_rules([json!({"on": ["stuck"], "match": "billing"})]).await;
    rig.run_of(flow([("each", json!({"for_each": "range(200)"}))])).await;
    rig.apply(named("w", json!({}))).await;
    for _ in 0..1100 {
        rig.start(json!({})).await;
    }
    rig.apply(named("billing", json!({}))).await;
    rig.start_of("billing", json!({})).await;
    for (minutes, count) in [(14, 0), (1, 1), (60, 0)] {
        rig.pass(minutes * MINUTE).await;
        for _ in 0..2 {
            rig.engine.stuck_runs.check(rig.now).await.unwrap();
        }
        let sent = rig.send_alerts().await;
        assert_eq!(sent.len(), count);
        sent.iter().for_each(|it| assert_mentions(&it.reason, "task a has waited 15m: no worker"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_keeps_its_id_through_a_crash_an_outage_and_a_restore() {
    let mut rig = with_rules([json!({"on": ["failure"]})]).await;
    let (id, worker) = (rig.run_of(named("w", json!({}))).await, rig.worker(1).await);
    rig.drain(&worker, failed).await;
    let (first, began) = (rig.begin_try().await.unwrap().alert, rig.now);
    assert_eq!((&*first.reason, first.url.clone()), ("task a failed: it said so", rig.engine.runs.url(id)));
    let down = Err(Unsent { reason: "it is down".into(), is_refusal: false, retry_after: None });
    for _ in 0..20 {
        let again = rig.begin_try().await.unwrap();
        assert!(again.alert == first && rig.now.steady >= began.after(TRY_LASTS).steady);
        rig.engine.outbox.end_try(&again, &down, rig.now).await.unwrap();
    }
    let channel = rig.engine.channels.get("ops").await.unwrap();
    assert_eq!((channel.waiting, channel.error.as_deref()), (1, Some("it is down")));

    let mut restored = with_key().await;
    restore(&restored.engine, &back_up(&rig.engine).await, 2).await.unwrap();
    assert_eq!(restored.begin_try().await.unwrap().to.unwrap().url, "there");
    assert_eq!(restored.send_alerts().await, [first]);
    let channel = restored.engine.channels.get("ops").await.unwrap();
    assert_eq!((channel.waiting, channel.sent, channel.error), (0, 1, None));
}

#[tokio::test(start_paused = true)]
async fn a_message_that_is_refused_goes_without_its_details_before_it_is_given_up() {
    let mut rig = with_rules([json!({"on": ["failure"]})]).await;
    let worker = rig.worker(1).await;
    rig.run_of(named("w", json!({}))).await;
    rig.drain(&worker, failed).await;
    let mut has_details = Vec::new();
    while let Some(outgoing) = rig.begin_try().await {
        has_details.push(outgoing.alert.reason.contains("it said so"));
        // An outage brings it no nearer to being given up.
        let unsent = Unsent { reason: "no".into(), is_refusal: has_details.len() > 10, retry_after: None };
        rig.engine.outbox.end_try(&outgoing, &Err(unsent), rig.now).await.unwrap();
    }
    assert_eq!(has_details, [&[true; 12][..], &[false; 6]].concat());
    assert_eq!(rig.engine.channels.get("ops").await.unwrap().refused, 1);
}

#[tokio::test(start_paused = true)]
async fn a_flood_is_folded_and_what_the_outbox_has_no_room_for_is_counted() {
    let (mut rig, count) = (with_rules([json!({"on": ["task_failure"]})]).await, MAX_OUTBOX as u64 + 100);
    let worker = rig.worker(1000).await;
    rig.run_of(flow((0..count).map(|task| (task, json!({}))))).await;
    rig.drain(&worker, failed).await;
    let sent = rig.send_alerts().await;
    assert_eq!((sent.len(), sent.iter().map(|it| it.count).sum()), (20, count));
    assert_mentions(&sent[0].reason, "task_failure: 500\nnot kept, since too many were waiting: 100\n");
}

#[tokio::test(start_paused = true)]
async fn a_trial_raises_nothing_and_ends_no_series_of_failures() {
    let mut rig = with_rules([json!({"on": ["failure", "task_failure", "recovered"]})]).await;
    let worker = rig.worker(1).await;
    rig.run_of(named("w", json!({}))).await;
    rig.drain(&worker, failed).await;
    assert_eq!(rig.titles().await, ["task a of w failed", "w failed"]);
    for body in [json!({"mocks": {"a": {}}}), json!({"only": ["a"]})] {
        rig.start(body).await;
        rig.drain(&worker, failed).await;
    }
    rig.start(json!({})).await;
    rig.drain(&worker, succeeded).await;
    assert_eq!(rig.titles().await, ["w has recovered"]);
}
