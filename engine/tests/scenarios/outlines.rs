//! A run's tasks in outline.

use porpoise_schema::{RunId, TaskState, api};
use serde_json::json;

use crate::rig::{Rig, failing, flow};

/// Holds it against the tasks in full.
async fn checked_outline(rig: &mut Rig, run: RunId) -> Vec<api::TaskOutline> {
    let now = rig.tick();
    let outline = rig.engine.tasks.outline(run, true, 100).await.unwrap();
    let tasks = rig.engine.tasks.list(run, 0, 100, now).await.unwrap().items;
    assert_eq!((outline.tasks.len(), outline.is_cut), (tasks.len(), false));
    for (it, task) in outline.tasks.iter().zip(&tasks) {
        assert_eq!(
            (&it.name, it.state, it.attempt, &it.item, it.allow_failure, it.is_marked),
            (&task.name, task.state, task.attempt, &task.item, task.allow_failure, task.is_marked)
        );
        let times =
            [task.queued_at, task.started_at, task.ended_at].map(|at| at.map(|at| at.as_millisecond()));
        assert_eq!([it.queued_ms, it.started_ms, it.ended_ms], times, "{}", it.name);
    }
    outline.tasks
}

fn named(tasks: &[api::TaskOutline], is_wanted: impl Fn(&api::TaskOutline) -> bool) -> Vec<&str> {
    tasks.iter().filter(|it| is_wanted(it)).map(|it| it.name.as_str()).collect()
}

#[tokio::test]
async fn an_outline_agrees_with_the_tasks_in_full() {
    let mut rig = Rig::new().await;
    let mut source = flow([
        ("broken", json!({})),
        ("each", json!({"for_each": {"items": ["x", "y", "z"], "limit": 1}, "needs": ["broken"]})),
        ("optional", json!({"allow_failure": true})),
    ]);
    source["tasks"]["ask"] = json!({"approval": {}});
    source["tasks"]["part"] = json!({"tasks": {"inner": {"approval": {}}}});
    let (worker, run) = (rig.worker(2).await, rig.run_of(source).await);
    checked_outline(&mut rig, run).await;
    rig.drain(&worker, failing(&["broken", "optional"])).await;
    rig.mark(run, "broken", json!({})).await.unwrap();
    rig.settle().await;

    let tasks = checked_outline(&mut rig, run).await;
    assert_eq!(named(&tasks, |it| it.is_marked), ["broken"]);
    assert_eq!(named(&tasks, |it| it.is_idle), ["ask"]);
    assert_eq!(named(&tasks, |it| it.has_child_run), ["part"]);
    assert_eq!(named(&tasks, |it| it.item.as_deref() == Some("z")), ["each[2]"]);

    rig.cancel(run).await;
    rig.settle().await;
    let tasks = checked_outline(&mut rig, run).await;
    assert!(named(&tasks, |it| it.state == TaskState::Cancelled).contains(&"each[2]"));
}

#[tokio::test]
async fn a_long_outline_has_each_task_once_and_says_where_it_is_cut() {
    let mut rig = Rig::new().await;
    let each = json!({"for_each": {"items": Vec::from_iter(0..2500), "limit": 1}});
    let run = rig.run_of(flow([("each", each), ("last", json!({}))])).await;
    rig.settle().await;
    let items = (0..2500).map(|index| format!("each[{index}]"));
    let all = Vec::from_iter(["each".into()].into_iter().chain(items).chain(["last".into()]));
    for (most, is_cut) in [(2000, true), (2501, true), (2502, false)] {
        let outline = rig.engine.tasks.outline(run, true, most).await.unwrap();
        assert_eq!(named(&outline.tasks, |_| true), all[..most]);
        assert_eq!(outline.is_cut, is_cut);
    }
    let outline = rig.engine.tasks.outline(run, false, 2).await.unwrap();
    assert_eq!((named(&outline.tasks, |_| true), outline.is_cut), (vec!["each", "last"], false));
}
