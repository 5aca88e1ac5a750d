use porpoise_schema::{Actor, Project, workflow};
use serde_json::json;

use super::{owners, wide};
use crate::rig::{Rig, assert_mentions};

#[tokio::test]
async fn a_worker_gets_only_the_projects_that_list_its_claimed_groups_and_that_its_token_has() {
    let cases: [(&[_], &[_], _); 7] = [
        (&["*"], &["plain"], "default a b c"),
        (&["*"], &["x"], "a b"),
        (&["*"], &["x", "y"], "b"),
        (&[], &["x"], "a b"),
        (&[], &["plain"], "default"),
        (&["a", "c"], &[], "a c"),
        (&["a", "c"], &["x"], "a"),
    ];
    for (token, groups, expected) in cases {
        let mut rig = Rig::new().await;
        for (project, listed) in
            [("default", json!([])), ("a", json!(["x"])), ("b", json!(["x", "y"])), ("c", json!([]))]
        {
            rig.backlog(project, json!({"groups": listed}), 1).await;
        }
        let worker = rig.worker_for(9, token, groups).await;
        assert_eq!(owners(&rig.turn(&worker, []).await), expected, "{token:?} in {groups:?}");
    }
}

#[tokio::test]
async fn a_token_for_another_project_gets_nothing_while_there_is_only_default() {
    let mut rig = Rig::new().await;
    rig.run_of(wide(1, json!({}))).await;
    let worker = rig.worker_for(1, &["finance"], &[]).await;
    assert_eq!(owners(&rig.turn(&worker, []).await), "");
}

#[tokio::test]
async fn claims_obey_a_change_of_groups_for_tasks_that_were_queued_before_it() {
    let mut rig = Rig::new().await;
    rig.backlog("a", json!({}), 2).await;
    rig.backlog("b", json!({}), 2).await;
    let mut worker = rig.worker_for(9, &["*"], &["x"]).await;
    let changes =
        [("b", json!(["x"]), "b"), ("a", json!(["x"]), "a"), ("a", json!([]), "b"), ("b", json!([]), "a")];
    for ((project, groups, expected), capacity) in changes.into_iter().zip(1..) {
        rig.set_project(project, json!({"groups": groups})).await;
        (worker.capacity, worker.held) = (capacity, capacity - 1);
        assert_eq!(owners(&rig.turn(&worker, []).await), expected);
    }
}

#[tokio::test]
async fn a_project_is_told_why_workers_are_closed_to_it_and_sees_nothing_of_them() {
    let mut rig = Rig::new().await;
    rig.set_project("finance", json!({"groups": ["vault"]})).await;
    rig.set_project("sales", json!({})).await;
    rig.worker_for(1, &["*"], &["vault"]).await;
    let source =
        json!({"name": "w", "tasks": {"own": {"noop": {}, "group": "vault"}, "plain": {"noop": {}}}});
    let run = rig.run_in("sales", source.clone(), json!({})).await;
    rig.run_in("finance", wide(3, json!({})), json!({})).await;
    assert_eq!(
        rig.reason(run, "own").await,
        "no worker in group vault may run tasks of project sales: the group is claimed, and this project does \
         not list it; an admin can add it with `porpoise project set sales --group vault`"
    );
    assert_eq!(
        rig.reason(run, "plain").await,
        "no worker in group default may run tasks of project sales: \
         they also have a claimed group that this project does not list; start one that has none"
    );
    rig.worker(1).await;
    assert_mentions(rig.reason(run, "plain").await, "their tokens are for other projects");

    let (sales, source) = (Project::from_stored("sales"), source.to_string());
    let (parsed, by) = (workflow::parse(source.as_bytes()).unwrap(), Actor::named("tester"));
    let applied =
        rig.engine.workflows.apply(&sales, parsed, source.as_bytes(), Vec::new(), &by, rig.now).await;
    assert_eq!(
        applied.unwrap().workflow.warnings,
        [r#"no worker serves group "vault" for project "sales": its tasks will wait for one"#]
    );
    for (project, expected) in
        [(Some("sales"), ""), (Some("finance"), "w1"), (Some("default"), "w2"), (None, "w1 w2")]
    {
        let only = project.map(|it| [Project::from_stored(it)].into());
        let workers = rig.engine.workers.list(only.as_ref(), None, 9, rig.now).await.unwrap().items;
        assert_eq!(Vec::from_iter(workers.into_iter().map(|it| it.name)).join(" "), expected);
    }
    for (project, expected) in [("sales", "default=1 vault=1"), ("finance", "default=3"), ("default", "")] {
        let queues = rig.engine.waiting.queues(&Project::from_stored(project), None, 9).await.unwrap().items;
        assert_eq!(
            Vec::from_iter(queues.iter().map(|it| format!("{}={}", it.group, it.depth))).join(" "),
            expected
        );
    }
}

#[tokio::test]
async fn the_advice_to_list_a_group_keeps_the_others_that_the_project_claims() {
    let mut rig = Rig::new().await;
    rig.set_project("a", json!({"groups": ["own", "vault"]})).await;
    rig.set_project("b", json!({"groups": ["gpu"]})).await;
    rig.worker_for(1, &["*"], &["gpu"]).await;
    let run = rig.run_in("a", wide(1, json!({"group": "gpu"})), json!({})).await;
    assert_mentions(
        rig.reason(run, "0").await,
        "`porpoise project set a --group own --group vault --group gpu`",
    );
}
