//! All the workflows of an import, with what must be known of one to convert another.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::entry::Entry;
use crate::export::{Fields, Flow, Located, Task, Version};
use crate::mapping::Options;
use crate::sources::{self, Secret, Source};
use crate::{declare, names, resources, schedule};

pub(crate) struct Catalog<'a> {
    pub options: &'a Options<'a>,
    pub entries: Vec<Entry<'a>>,
    pub secrets: HashMap<Source, Secret>,
    /// Those that several resources come to.
    pub shared_paths: HashSet<String>,
    index: Index<'a>,
}

/// How one workflow names another. 1.x adds the names to the id, and may leave out its own id.
#[derive(Default)]
pub(crate) struct Reference {
    pub code: String,
    pub project: String,
    pub name: String,
}

impl Reference {
    pub fn to_child(task: &Task) -> Option<Self> {
        let keys = ["workflowDefinitionCode", "processDefinitionCode", "processDefinitionId"];
        let code = keys.map(|key| task.settings.code(key)).into_iter().find(|code| !code.is_empty());
        let is_parent = matches!(task.kind.as_str(), "SUB_PROCESS" | "SUB_WORKFLOW");
        is_parent.then(|| Self { code: code.unwrap_or_default(), ..Self::default() })
    }
}

/// Where two workflows share a key, the first has it.
#[derive(Default)]
struct Index<'a> {
    by_code: HashMap<&'a str, usize>,
    by_original_name: HashMap<(&'a str, &'a str), usize>,
    by_name: HashMap<String, usize>,
}

impl Index<'_> {
    fn find(&self, reference: &Reference, options: &Options) -> Option<usize> {
        let Reference { code, project, name } = reference;
        match options.mapping.workflows.get(code) {
            Some(mapped) => self.by_name.get(mapped),
            None => self.by_original_name.get(&(project, name)).or_else(|| self.by_code.get(code.as_str())),
        }
        .copied()
    }
}

/// A workflow that is in several files alike is imported once.
pub(crate) fn drop_repeats(exports: &mut Vec<Located>) {
    let mut firsts = HashMap::new();
    let is_repeat = |(position, export): (usize, &Located)| {
        let key = (export.flow.code.clone(), export.flow.project_name.clone(), export.flow.name.clone());
        let first = *firsts.entry(key).or_insert(position);
        first != position && exports[first].flow == export.flow
    };
    let mut repeats = Vec::from_iter(exports.iter().enumerate().map(is_repeat)).into_iter();
    exports.retain(|_| repeats.next() == Some(false));
}

impl<'a> Catalog<'a> {
    pub fn new(exports: &'a [Located], options: &'a Options) -> Self {
        let flows = Vec::from_iter(exports.iter().map(|export| &export.flow));
        let originals = Vec::from_iter(flows.iter().map(|flow| flow.name.as_str()));
        let workflow_names = names::distinct(&originals, names::legal, '-');
        let legal = Vec::from_iter(workflow_names.iter().map(String::as_str));
        let file_names = crate::file::file_names(&legal);
        let (mut index, mut shared_codes) = (Index::default(), HashSet::new());
        for (position, flow) in flows.iter().enumerate().rev() {
            shared_codes.extend(index.by_code.contains_key(flow.code.as_str()).then_some(position));
            index.by_code.extend((!flow.code.is_empty()).then_some((flow.code.as_str(), position)));
            index
                .by_original_name
                .extend((!flow.name.is_empty()).then_some(((&*flow.project_name, &*flow.name), position)));
            index.by_name.insert(workflow_names[position].clone(), position);
        }
        let mut parent_child = BTreeSet::new();
        for (parent, flow) in flows.iter().enumerate() {
            let children =
                flow.tasks.iter().filter_map(|task| index.find(&Reference::to_child(task)?, options));
            parent_child.extend(children.map(|child| (parent, child)));
        }
        let children = BTreeSet::from_iter(parent_child.iter().map(|&(_, child)| child));
        let mentions = Vec::from_iter(flows.iter().map(|flow| declare::mentions(flow)));
        let inherited = inheritance(&flows, &mentions, &parent_child);
        let fallback = schedule::fallback_zone(&flows, options);
        let entry = |(position, (name, file_name)): (usize, (String, String))| {
            let Located { place, flow } = &exports[position];
            let zone = schedule::zone(flow, &fallback);
            let originals = Vec::from_iter(flow.tasks.iter().map(|task| task.name.as_str()));
            let positions = flow.tasks.iter().enumerate().rev().map(|(at, task)| (task.key.as_str(), at));
            let params =
                declare::params(flow, &mentions[position], &inherited[position], options.mapping, zone.clock);
            Entry {
                place,
                flow,
                name,
                file_name,
                task_names: names::distinct(&originals, names::task, '-'),
                positions: positions.collect(),
                params,
                zone,
                is_child: children.contains(&position),
                shares_code: shared_codes.contains(&position),
            }
        };
        Self {
            options,
            entries: workflow_names.into_iter().zip(file_names).enumerate().map(entry).collect(),
            secrets: sources::secrets(&flows, options.mapping),
            shared_paths: resources::shared_paths(&flows, options.mapping),
            index,
        }
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.index.by_name.contains_key(name)
    }

    pub fn find(&self, reference: &Reference) -> Option<&Entry<'a>> {
        self.index.find(reference, self.options).map(|position| &self.entries[position])
    }
}

/// For each workflow, the names that its parents can hand down and that it or a descendant uses.
fn inheritance<'f>(
    flows: &[&'f Flow],
    mentions: &[BTreeSet<&'f str>],
    parent_child: &BTreeSet<(usize, usize)>,
) -> Vec<BTreeSet<&'f str>> {
    let own = |flow: &&'f Flow| {
        let locals = flow.tasks.iter().flat_map(|task| &task.locals);
        let outputs = locals.filter(|local| local.is_out && flow.version >= Version::V2_0);
        flow.globals.iter().chain(outputs).map(|param| param.name.as_str()).collect()
    };
    let downwards = Vec::from_iter(parent_child.iter().copied());
    let upwards = Vec::from_iter(parent_child.iter().map(|&(parent, child)| (child, parent)));
    let offered = propagate(flows.iter().map(own).collect(), &downwards);
    let wanted = propagate(mentions.to_vec(), &upwards);
    let mut inherited = vec![BTreeSet::new(); flows.len()];
    for &(parent, child) in parent_child {
        inherited[child].extend(offered[parent].intersection(&wanted[child]));
    }
    inherited
}

/// Carries each name along every path of `(from, to)` edges.
fn propagate<'f>(mut sets: Vec<BTreeSet<&'f str>>, edges: &[(usize, usize)]) -> Vec<BTreeSet<&'f str>> {
    let mut targets = vec![Vec::new(); sets.len()];
    edges.iter().for_each(|&(from, to)| targets[from].push(to));
    let mut pending =
        Vec::from_iter(sets.iter().enumerate().flat_map(|(at, set)| set.iter().map(move |&name| (at, name))));
    while let Some((from, name)) = pending.pop() {
        pending.extend(targets[from].iter().filter(|&&to| sets[to].insert(name)).map(|&to| (to, name)));
    }
    sets
}
