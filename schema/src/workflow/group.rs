//! The tasks of a group, and which keys of the tasks and defaults around it reach them.

use serde::{Deserialize, Serialize};

use super::exports::Exports;
use super::include::overlay;
use super::is_default;
use super::limits::MAX_GRAPH_TASKS;
use super::syntax::{Content, Entry, Lazy, Node, Report};
use super::task::{Task, TaskKeys};
use super::tasks::{Body, Group};
use crate::Digest;
use crate::expr::{Piece, pieces};
use crate::name::{self, quote};

/// The two tasks that a `dbt` task stands for.
pub(super) const DBT_PARSE: &str = "dbt parse";
pub const DBT_BUILD: &str = "dbt build";

/// Keys that place a task in its graph. As defaults, they are for a group and not for its tasks.
const OF_THE_GRAPH: [&str; 7] =
    ["description", "needs", "when", "if", "for_each", "enabled", "allow_failure"];
/// Keys that a group has no use for, and so gives its tasks as defaults.
const HANDED_DOWN: [&str; 11] = [
    "env",
    "workdir",
    "interpreter",
    "requirements",
    "resources",
    "image",
    "skip_code",
    "group",
    "pool",
    "on_lost",
    "priority",
];
/// Those that a `dbt` task gives its tasks too.
const OF_EACH_NODE: [&str; 4] = ["dbt", "inputs", "retry", "timeout"];

/// The tasks of one group. A workflow lists these for all depths, each after those of the groups within it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subgraph {
    /// That of the group's task.
    pub name: String,
    pub tasks: Vec<Task>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub outputs: Exports,
    /// How many of those before it in the list are within it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub within: u32,
}

impl Subgraph {
    /// Lists it, and gives the body of its task.
    pub(super) fn add_to(self, all: &mut Vec<Self>) -> Group {
        let digest =
            Digest::of(&serde_json::to_vec(&self).expect("a group has only string keys")).to_string();
        all.push(self);
        Group { index: all.len() as u32 - 1, digest, ..Group::default() }
    }
}

fn with_keys(node: &Node, is_kept: impl Fn(&str) -> bool) -> Vec<Entry> {
    node.written_keys().iter().filter(|entry| is_kept(&entry.key)).cloned().collect()
}

/// Of a task that is a group: the keys that stay its own, and the defaults that apply to it.
pub(super) fn own_keys(task: &Node, defaults: &Node, is_dbt: bool) -> [Lazy<TaskKeys>; 2] {
    let is_own = |key: &str| !(HANDED_DOWN.contains(&key) || (is_dbt && OF_EACH_NODE.contains(&key)));
    [with_keys(task, is_own), with_keys(defaults, |key| OF_THE_GRAPH.contains(&key))]
        .map(|entries| Lazy::of(task.place, entries))
}

/// The defaults of its tasks.
pub(super) fn inner_defaults(task: &Node, defaults: &Node, is_dbt: bool) -> Lazy<TaskKeys> {
    let is_inherited = |key: &str| {
        !(OF_THE_GRAPH.contains(&key) || (is_dbt && ["artifacts", "poll", "delay"].contains(&key)))
    };
    let mut entries = with_keys(defaults, is_inherited);
    for mut own in with_keys(task, |key| HANDED_DOWN.contains(&key)) {
        let replaced = entries.extract_if(.., |entry| entry.key == own.key).next();
        if let Some(earlier) =
            replaced.filter(|_| &*own.key == "env" && !matches!(own.value.content, Content::Null))
        {
            own.value = overlay(&earlier.value, &own.value, false);
        }
        entries.push(own);
    }
    Lazy::of(task.place, entries)
}

/// Refuses an expression that a group hands down, if it would mean something else for one of the tasks `within` it.
pub(super) fn refuse_captures(task: &Node, within: &[&Task], report: &mut Report) {
    let has_items = within.iter().any(|task| task.for_each.is_some());
    let mut nodes =
        Vec::from_iter(with_keys(task, |key| HANDED_DOWN.contains(&key)).into_iter().map(|it| it.value));
    while let Some(Node { content, place, .. }) = nodes.pop() {
        let text = match content {
            Content::Plain(text) | Content::Quoted(text) => text,
            Content::List(items) => {
                nodes.extend(items.iter().cloned());
                continue;
            }
            Content::Mapping(entries) => {
                nodes.extend(entries.iter().map(|entry| entry.value.clone()));
                continue;
            }
            Content::Null => continue,
        };
        for source in pieces(&text)
            .filter_map(|it| if let Ok(Piece::Expression(source, _)) = it { Some(source) } else { None })
        {
            let code = source.split(['"', '\'']).step_by(2);
            let paths = Vec::from_iter(
                code.flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && !"_.".contains(c))),
            );
            let starts = |first: &[&str]| {
                paths.iter().any(|path| path.split('.').take(first.len()).eq(first.iter().copied()))
            };
            let is_named = |name: &str| {
                starts(&["tasks", name])
                    || ['"', '\''].iter().any(|q| source.contains(&format!("tasks[{q}{name}{q}]")))
            };
            if has_items && (starts(&["item"]) || starts(&["index"])) {
                let help = "name the group, as in `groups.NAME.item`";
                report.advise(place, "this would be the item of a `for_each` within the group", help);
            } else if let Some(inner) = within.iter().find(|task| is_named(&task.name)) {
                let message = format!("this would be the task {} within the group", quote(&inner.name));
                report.advise(place, message, "give one of the two another name");
            }
        }
    }
}

/// The task that lists the nodes of a `dbt` task.
pub(super) fn dbt_parse(task: &Node) -> Lazy<TaskKeys> {
    Lazy::of(task.place, with_keys(task, |key| OF_EACH_NODE.contains(&key)))
}

/// The task that follows that one, and runs each node as that is run.
pub(super) fn dbt_build(parse: &Task, all: &mut Vec<Subgraph>) -> Task {
    let pattern = Subgraph { name: DBT_BUILD.into(), tasks: vec![parse.clone()], ..Subgraph::default() };
    let group = Group { reads: vec![0], is_of_nodes: true, ..pattern.add_to(all) };
    Task {
        name: DBT_BUILD.into(),
        needs: vec![0],
        retry: Default::default(),
        timeout: None,
        pool: None,
        resources: None,
        skip_code: None,
        outer: None,
        body: Body::Group(group.into()),
        ..parse.clone()
    }
}

#[derive(Deserialize)]
struct DbtNode {
    name: String,
    /// Places in the list, before its own.
    needs: Vec<u32>,
    select: Vec<String>,
}

/// A task like `pattern` for each of the nodes that a worker has listed, as JSON.
pub(super) fn dbt_nodes(pattern: &Task, listed: &str) -> Result<Vec<Task>, String> {
    let nodes: Vec<DbtNode> =
        serde_json::from_str(listed).map_err(|error| format!("the list of dbt's nodes: {error}"))?;
    if !(1..=MAX_GRAPH_TASKS).contains(&nodes.len()) {
        return Err(format!(
            "a `dbt` task has from 1 to {MAX_GRAPH_TASKS} nodes, and this has {}",
            nodes.len()
        ));
    }
    let mut names = std::collections::HashSet::new();
    let each = (0..).zip(nodes).map(|(at, DbtNode { name, mut needs, select })| {
        let name = name::check(&name).map_err(|error| format!("dbt's node {}: {error}", quote(&name)))?;
        if needs.iter().any(|&need| need >= at) || select.is_empty() || !names.insert(name.clone()) {
            return Err(format!("dbt's node {} is listed wrongly", quote(&name)));
        }
        needs.sort_unstable();
        needs.dedup();
        let mut task = Task { name, needs, ..pattern.clone() };
        if let Body::Dbt(typed) = &mut task.body {
            typed.work.nodes = select;
        }
        Ok(task)
    });
    each.collect()
}
