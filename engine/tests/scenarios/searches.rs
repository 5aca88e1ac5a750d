use porpoise_engine::RunFilter;
use porpoise_schema::{Project, RunId};
use serde_json::json;

use crate::retention::assert_leaves_nothing;
use crate::rig::{Rig, failed, flow, succeeded};

/// Oldest first, from pages of two.
pub async fn found(rig: &Rig, filter: &RunFilter) -> Vec<RunId> {
    let (mut ids, mut before) = (Vec::new(), None);
    loop {
        let page = rig.engine.runs.search(&Project::default(), filter, before, 2).await.unwrap();
        ids.splice(..0, page.items.iter().rev().map(|run| run.id.parse().unwrap()));
        let Some(next) = page.next else { return ids };
        before = next.parse().ok();
    }
}

fn at(time: &str) -> RunFilter {
    RunFilter { time: Some(time.parse().unwrap()), ..RunFilter::default() }
}

pub fn with_param(name: &str, value: &str) -> RunFilter {
    RunFilter { params: vec![(name.into(), value.into())], ..RunFilter::default() }
}

async fn sales() -> (Rig, Vec<RunId>) {
    let (mut rig, mut ids) = (Rig::new().await, Vec::new());
    for (tags, day) in [(json!([]), 1), (json!(["prod"]), 2), (json!(["prod", "eu"]), 3)] {
        let mut file = flow([("a", json!({}))]);
        (file["tags"], file["timezone"]) = (tags, "Asia/Tokyo".into());
        file["params"] = json!({"customer": "", "count": day, "release": "1.10", "sizes": [1.0, day]});
        rig.apply(file).await;
        for customer in ["cafe\u{301}", "acme"] {
            let time = format!("2026-03-0{day}T20:00:00Z");
            ids.push(rig.start(json!({"time": time, "params": {"customer": customer}})).await);
        }
    }
    (rig, ids)
}

#[tokio::test(start_paused = true)]
async fn runs_are_found_by_each_thing_and_by_several() {
    let (mut rig, ids) = sales().await;
    let (any, tags) =
        (RunFilter::default, |tags: &[&str]| Vec::from_iter(tags.iter().map(ToString::to_string)));
    for (filter, expected) in [
        (at("2026-03-02"), &[0, 1][..]),
        (at("2026-03-03..2026-03-09"), &[2, 3, 4, 5]),
        (at("2026-03-03T05:00"), &[2, 3]),
        (at("2026-03-03T20:00:00Z"), &[4, 5]),
        (at("2026-03-01"), &[]),
        (with_param("customer", "café"), &[0, 2, 4]),
        (with_param("count", "2.0"), &[2, 3]),
        (with_param("sizes", "[1, 3]"), &[4, 5]),
        (with_param("release", "1.1"), &[]),
        (RunFilter { tags: tags(&["prod"]), ..with_param("customer", "acme") }, &[3, 5]),
        (RunFilter { tags: tags(&["prod", "eu"]), ..any() }, &[4, 5]),
        (RunFilter { name: Some("w".into()), trigger: Some("manual".into()), ..any() }, &[0, 1, 2, 3, 4, 5]),
        (RunFilter { name: Some("x".into()), ..any() }, &[]),
        (RunFilter { trigger: Some("schedule".into()), ..any() }, &[]),
    ] {
        assert_eq!(
            found(&rig, &filter).await,
            Vec::from_iter(expected.iter().map(|&at| ids[at])),
            "{filter:?}"
        );
    }
    let worker = rig.worker(8).await;
    rig.drain(&worker, succeeded).await;
    assert_leaves_nothing(&mut rig).await;
}

#[tokio::test(start_paused = true)]
async fn a_search_reads_no_more_beside_many_runs_that_do_not_fit() {
    let ((mut rig, _), mut reads) = (sales().await, Vec::new());
    for _ in 0..2 {
        for _ in 0..200 {
            rig.start(json!({})).await;
        }
        let (before, filter) = (
            rig.engine.store().stats(),
            RunFilter { tags: vec!["prod".into()], ..with_param("customer", "acme") },
        );
        assert_eq!(found(&rig, &filter).await.len(), 2);
        reads.push((rig.engine.store().stats() - before).keys_read);
    }
    assert_eq!(reads[0], reads[1]);
}

#[tokio::test(start_paused = true)]
async fn a_run_is_listed_as_failing_only_while_it_is_under_way() {
    let mut rig = Rig::new().await;
    let id = rig.run_of(flow([("a", json!({})), ("b", json!({"group": "nobody"}))])).await;
    let (worker, failing) = (rig.worker(1).await, &RunFilter { failing: true, ..RunFilter::default() });
    assert_eq!(found(&rig, failing).await, []);
    rig.drain(&worker, failed).await;
    assert_eq!(found(&rig, failing).await, [id]);
    rig.cancel(id).await;
    assert_eq!(found(&rig, failing).await, []);
}
