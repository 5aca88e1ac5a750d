//! What projects keep apart, and what one may share with another.

use porpoise_engine::{Engine, Error, Keyring, repair};
use porpoise_schema::api::NewProject;
use porpoise_schema::{Actor, Priority, Project, RunId, RunState, TaskState, keys, record::Format};
use porpoise_store::Loss;
use prost::Message;
use serde_json::{Value, json};

use crate::retention::{HOUR, all_keys, tidy_after};
use crate::rig::{Rig, assert_mentions, succeeded};

fn admin() -> Actor {
    Actor::named("admin")
}

pub async fn with_projects(names: &[&str]) -> Rig {
    let mut rig = Rig::new().await;
    rig.engine = rig.engine.with_keyring(Keyring::generate().parse().unwrap());
    for name in names {
        rig.engine
            .projects
            .set(&Project::from_stored(name), &NewProject::default(), &admin(), rig.now)
            .await
            .unwrap();
    }
    rig
}

pub async fn apply(rig: &mut Rig, project: &str, file: Value) -> Result<Vec<String>, Error> {
    let (source, project, now) = (file.to_string(), Project::from_stored(project), rig.tick());
    let parsed = porpoise_schema::workflow::parse(source.as_bytes()).unwrap();
    let applied =
        rig.engine.workflows.apply(&project, parsed, source.as_bytes(), vec![], &admin(), now).await?;
    Ok(applied.workflow.warnings)
}

async fn shared_worker(rig: &mut Rig) -> porpoise_engine::Offer {
    rig.worker_with(8, |worker| worker.projects = vec!["*".into()]).await
}

fn close(shared_with: Value) -> Value {
    json!({"name": "close", "shared_with": shared_with, "tasks": {"a": {"noop": {}}}})
}

#[tokio::test]
async fn the_same_file_in_two_projects_has_its_own_secrets_pools_and_limits() {
    let mut rig = with_projects(&["finance"]).await;
    let task =
        json!({"shell": "x", "pool": "db", "env": {"A": "${{ secrets.key }}", "B": "${{ run.workflow }}"}});
    let file = json!({"name": "w", "concurrency": 1, "tasks": {"a": task}});
    for (project, prefix) in [("default", ""), ("finance", "finance/")] {
        rig.engine
            .secrets
            .set(&format!("{prefix}key"), &format!("of {project}"), &admin(), rig.now)
            .await
            .unwrap();
        rig.set_pool(&format!("{prefix}db"), 1).await;
        assert_eq!(apply(&mut rig, project, file.clone()).await, Ok(vec![]));
        rig.start_of(&format!("{prefix}w"), json!({})).await;
    }
    let worker = shared_worker(&mut rig).await;
    let outcome = rig.dispatch(&worker, []).await;
    assert_eq!(outcome.claims.len(), 2);
    assert_ne!(outcome.claims[0].run.definition, outcome.claims[1].run.definition);
    for claim in &outcome.claims {
        let env = rig.launch(&outcome, claim).await.unwrap().unwrap().rendered.process.env;
        assert_eq!(env, [("A".into(), format!("of {}", claim.plan.project)), ("B".into(), "w".into())]);
    }
}

#[tokio::test]
async fn a_child_run_crosses_projects_only_while_its_workflow_is_shared() {
    let mut rig = with_projects(&["finance", "sales"]).await;
    let parent = json!({"name": "w", "tasks": {"a": {"workflow": {"name": "${{ 'finance/' ~ 'close' }}"}}}});
    apply(&mut rig, "sales", parent).await.unwrap();
    let (worker, mut reasons) = (shared_worker(&mut rig).await, Vec::new());
    let closed = [Value::Null, json!(["default"]), json!({"dependents": ["*"]})];
    for shared_with in closed.into_iter().chain([json!({"child_runs": ["sales"]}), json!(["*"])]) {
        if !shared_with.is_null() {
            apply(&mut rig, "finance", close(shared_with)).await.unwrap();
        }
        let run = rig.start_of("sales/w", json!({"priority": "highest"})).await;
        rig.drain(&worker, succeeded).await;
        reasons.push((rig.state(run).await, rig.reason(run, "a").await));
    }
    assert_mentions(&reasons[0].1, "no workflow \"finance/close\" whose `shared_with` allows its child runs");
    assert!(reasons[..3].iter().all(|it| *it == reasons[0] && it.0 == RunState::Failed), "{reasons:?}");
    assert!(reasons[3..].iter().all(|it| it.0 == RunState::Succeeded), "{reasons:?}");
    let finance = Project::from_stored("finance");
    let children = rig.engine.runs.list(&finance, None, None, None, 9).await.unwrap().items;
    assert_eq!(Vec::from_iter(children.iter().map(|it| it.priority)), [Priority::Medium; 2]);

    let parent = rig.start_of("sales/w", json!({})).await;
    rig.set_paused(parent, true).await;
    rig.drain(&worker, succeeded).await;
    assert_eq!(rig.task(parent, "a").await.state, TaskState::Succeeded, "the pause stays in its project");
}

#[tokio::test]
async fn a_dependent_sees_its_own_project_and_what_is_shared_with_it() {
    let mut rig = with_projects(&["finance", "sales"]).await;
    let worker = shared_worker(&mut rig).await;
    let waits_for = |name: &str| json!({"name": "w", "tasks": {"a": {"dependent": {"workflow": name}}}});
    let warned = apply(&mut rig, "sales", waits_for("finance/close")).await.unwrap();
    assert_mentions(&warned[0], "what depends on it will fail");
    apply(&mut rig, "finance", close(json!([]))).await.unwrap();
    assert_eq!(apply(&mut rig, "sales", waits_for("finance/close")).await, Ok(warned));
    assert_eq!(rig.stored(&keys::subscriptions("finance/close")).await, None);
    let early = rig.start_of("sales/w", json!({})).await;
    assert_mentions(rig.reason(early, "a").await, "`shared_with`");
    apply(&mut rig, "finance", close(json!(["sales"]))).await.unwrap();
    let stale = rig.start_of("sales/w", json!({})).await;
    assert_mentions(rig.reason(stale, "a").await, "apply it again");
    let made_up =
        json!({"name": "w", "tasks": {"a": {"dependent": {"workflow": "finance/close", "task": "none"}}}});
    apply(&mut rig, "sales", made_up).await.unwrap();
    assert_eq!(rig.stored(&keys::subscriptions("finance/close")).await, None);

    apply(&mut rig, "default", close(json!([]))).await.unwrap();
    apply(&mut rig, "sales", waits_for("close")).await.unwrap();
    let plain = rig.start_of("sales/w", json!({})).await;
    apply(&mut rig, "finance", close(json!({"dependents": ["sales"]}))).await.unwrap();
    apply(&mut rig, "sales", waits_for("finance/close")).await.unwrap();
    let shared = rig.start_of("sales/w", json!({})).await;
    let tomorrow = rig.start_of("sales/w", json!({"time": "2030-01-02T00:00:00Z"})).await;
    for upstream in ["close", "finance/close"] {
        rig.start_of(upstream, json!({})).await;
    }
    rig.drain(&worker, succeeded).await;
    assert_eq!(rig.run_states(&[plain, shared, tomorrow]).await, "running succeeded running");

    apply(&mut rig, "finance", close(json!([]))).await.unwrap();
    rig.start_of("finance/close", json!({"time": "2030-01-02T00:00:00Z"})).await;
    rig.drain(&worker, succeeded).await;
    assert_eq!(rig.state(tomorrow).await, RunState::Failed);
    assert_mentions(rig.reason(tomorrow, "a").await, "`shared_with`");
}

#[tokio::test]
async fn a_project_is_deleted_only_when_empty_and_retention_leaves_nothing_of_it() {
    let mut rig = with_projects(&["finance"]).await;
    let (finance, worker) = (Project::from_stored("finance"), shared_worker(&mut rig).await);
    apply(&mut rig, "finance", close(json!([]))).await.unwrap();
    rig.start_of("finance/close", json!({})).await;
    let refusal = rig.engine.projects.delete(&finance, &admin(), rig.now).await.unwrap_err();
    assert_mentions(refusal, "still has workflows, runs that have not ended");

    rig.drain(&worker, succeeded).await;
    rig.engine.workflows.delete("finance/close", &admin(), rig.now).await.unwrap();
    rig.engine.projects.delete(&finance, &admin(), rig.now).await.unwrap();
    assert_mentions(apply(&mut rig, "finance", close(json!([]))).await.unwrap_err(), "there is no project");
    rig.engine.sessions.end(worker.session, porpoise_engine::SessionEnd::Left, rig.now).await.unwrap();
    for _ in 0..2 {
        tidy_after(&mut rig, 25 * HOUR, porpoise_engine::Retention { age: Some(HOUR), runs: None }).await;
    }
    let left = [keys::format(), keys::last_version("finance/close"), keys::project_count()];
    assert_eq!(all_keys(&rig).await, left.into());
}

#[tokio::test]
async fn a_damaged_run_stays_its_projects_and_a_lost_project_comes_back_held() {
    let mut rig = with_projects(&["finance"]).await;
    let finance = Project::from_stored("finance");
    apply(&mut rig, "finance", close(json!([]))).await.unwrap();
    let run = rig.start_of("finance/close", json!({})).await;
    rig.overwrite(keys::run(run), b"\xff\xff").await;
    assert_eq!(rig.engine.runs.project(run).await, Ok(finance.clone()));
    rig.cancel(run).await;
    assert_eq!((rig.run(run).await.project, rig.state(run).await), (finance.clone(), RunState::Cancelled));

    let lose = |tx: porpoise_store::Transaction| async move {
        tx.clear_range(keys::projects());
        Ok::<_, Error>(())
    };
    rig.engine.store().transact(lose).await.unwrap();
    let loss = Loss { ranges: vec![keys::projects()], ..Loss::default() };
    let gone = repair(rig.engine.store().clone(), &loss, rig.now).await.unwrap();
    assert_mentions(gone.other.join("; "), "project \"finance\" has lost its settings");
    assert_eq!(rig.engine.projects.get(&finance).await.unwrap().limit, Some(0));
}

#[tokio::test]
async fn backfills_are_listed_by_project_and_those_of_format_4_under_default() {
    let mut rig = with_projects(&["finance"]).await;
    let request = serde_json::from_value(json!({"from": "2020-01-01", "to": "2020-01-02"})).unwrap();
    let projects = ["default", "finance"].map(Project::from_stored);
    let ids = [RunId([1; 16]), RunId([2; 16])];
    for (project, id) in projects.iter().zip(ids) {
        apply(&mut rig, project.as_str(), close(json!([]))).await.unwrap();
        rig.engine.backfills.start(id, &project.qualify("close"), &request, &admin(), rig.now).await.unwrap();
    }
    let listed = async |engine: &Engine, project| {
        Vec::from_iter(
            engine.backfills.list(project, None, 9).await.unwrap().items.into_iter().map(|it| it.id),
        )
    };
    for (project, id) in projects.iter().zip(ids) {
        assert_eq!(listed(&rig.engine, project).await, [id.to_string()]);
    }

    let older = Rig::new().await;
    let format = Format { version: 4, migrating_at: None };
    older.overwrite(keys::backfill(ids[0]), &rig.stored(&keys::backfill(ids[0])).await.unwrap()).await;
    older.overwrite(keys::format(), &format.encode_to_vec()).await;
    assert_eq!(listed(&older.other_engine().await, &projects[0]).await, [ids[0].to_string()]);
}
