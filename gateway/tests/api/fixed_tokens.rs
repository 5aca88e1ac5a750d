//! Restarts with another list of workers' tokens.

use porpoise_proto::{Assignment, Outcome, attach_request::Message as Up};
use porpoise_store::Memory;
use serde_json::json;
use tonic::Code;

use crate::site::{Site, heartbeat, hello, resume};

type List<'a> = &'a [(&'a str, &'a [&'a str])];

const GROUPS: &[&str] = &["etl", "gpu"];

/// Has session 1, with the second token, run a task of group `etl`, and restarts the gateway with another list.
async fn restart(after: List<'_>, is_upgrade: bool) -> (Site, String, Assignment) {
    let site = Site::with_workers(Memory::new(0), &[("first", &["other"]), ("own", GROUPS)]).await;
    site.apply(json!({"a": {"shell": "true", "group": "etl", "on_lost": "fail"}})).await;
    let mut worker = site.attach("own", hello(1, GROUPS)).await.unwrap();
    let run = site.start().await;
    let running = worker.assignment().await;
    site.stop.cancel();
    worker.next().await.unwrap_err();
    if is_upgrade {
        site.forget_token_of(1).await;
    }
    (Site::with_workers(site.memory, after).await, run, running)
}

#[tokio::test]
async fn a_worker_keeps_its_task_and_its_log_through_any_edit_that_leaves_its_token() {
    let edits: [(List, &[&str]); 5] = [
        (&[("own", GROUPS)], GROUPS),
        (&[("own", GROUPS), ("first", &["other"])], GROUPS),
        (&[("first", &["other"]), ("new", &["other"]), ("own", &["*"])], GROUPS),
        (&[("own", &["etl"])], &["etl"]),
        (&[("own", &["gpu", "more"])], &["gpu"]),
    ];
    for (after, served) in edits {
        for is_upgrade in [false, true] {
            let (site, run, running) = restart(after, is_upgrade).await;
            site.append_log("own", 1, &running, 0, b"before ").await;
            let worker = site.attach("own", resume(1, GROUPS, &running)).await.unwrap();
            site.append_log("own", 1, &running, 7, b"after").await;
            assert_eq!(site.get("/v1/workers").await["items"][0]["groups"], json!(served));
            worker.report(&running, Outcome::Succeeded, |_| {});
            assert_eq!(site.get(&format!("{run}?wait=1m")).await["state"], "succeeded");
            assert_eq!(site.text(&format!("{run}/tasks/a/logs")).await, "before after");
        }
    }
}

#[tokio::test]
async fn a_token_that_takes_anothers_place_or_name_does_not_get_its_session() {
    for is_upgrade in [false, true] {
        let after: List = &[("own", GROUPS), ("first", &["other"]), ("twin", GROUPS)];
        let (site, run, running) = restart(after, is_upgrade).await;
        let take = async |token: &str| {
            site.append_log(token, 1, &running, 0, b"forged").await;
            site.attach(token, resume(1, GROUPS, &running)).await.err().unwrap().message().to_owned()
        };
        assert_eq!(take("first").await, "expired");
        let _worker = site.attach("own", resume(1, GROUPS, &running)).await.unwrap();
        for token in ["first", "twin", &site.token("worker-2", "worker", GROUPS).await] {
            assert_eq!(take(token).await, "expired");
        }
        assert_eq!(site.text(&format!("{run}/tasks/a/logs")).await, "");
    }
}

#[tokio::test]
async fn a_worker_with_no_group_left_finishes_its_task_and_is_then_refused() {
    let (site, run, running) = restart(&[("own", &["other"])], false).await;
    let mut worker = site.attach("own", resume(1, GROUPS, &running)).await.unwrap();
    let next = site.start().await;
    worker.send(Up::Heartbeat(heartbeat(&[&running])));
    worker.next().await.unwrap();
    worker.report(&running, Outcome::Succeeded, |_| {});
    assert_eq!(site.get(&format!("{run}?wait=1m")).await["state"], "succeeded");
    worker.send(Up::Heartbeat(heartbeat(&[])));
    assert_eq!(worker.news().await.unwrap_err().code(), Code::PermissionDenied);
    assert_eq!(site.get(&format!("{next}/tasks/a")).await["state"], "queued");
}
