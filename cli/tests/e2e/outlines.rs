//! What the pages draw runs from.

use porpoise_schema::TaskState::{Pending, Succeeded, Waiting};
use porpoise_schema::api::{Outline, Page};
use serde_json::json;

use crate::harness::{Scene, wait_until};

#[test]
fn an_outline_has_more_tasks_than_a_page_and_those_of_several_runs_have_no_items() {
    let scene = Scene::new();
    let run = scene.start(json!({
        "first": {"noop": {}},
        "each": {"needs": ["first"], "for_each": {"items": Vec::from_iter(0..2500), "limit": 1}, "approval": {}},
    }));
    wait_until("the first item", || run.api.tasks(&run.id).get(2).is_some_and(|it| it.state == Waiting));

    let Outline { tasks, is_cut, .. } = run.api.get(&format!("/v1/runs/{}/outline", run.id)).ok().json();
    assert_eq!((tasks.len(), is_cut), (2502, false));
    assert_eq!([0, 2, 2501].map(|at| tasks[at].state), [Succeeded, Waiting, Pending]);
    assert_eq!((&*tasks[2501].name, tasks[2501].item.as_deref()), ("each[2499]", Some("2499")));

    let path = format!("/v1/outlines?runs={},{}", "0".repeat(32), run.id);
    let Page::<Outline> { items, .. } = run.api.get(&path).ok().json();
    let names = items.iter().flat_map(|it| &it.tasks).map(|it| it.name.as_str());
    assert_eq!(Vec::from_iter(names), ["first", "each"]);
}
