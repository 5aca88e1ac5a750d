//! Decides which of DolphinScheduler's parameters become a workflow's `params`, and their defaults.

use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::IndexMap;
use porpoise_schema::workflow::{MAX_EXPRESSIONS, MAX_PARAMS, MAX_PARAMS_BYTES, MAX_SOURCE_BYTES};

use crate::dates::Clock;
use crate::export::{self, Flow, ParamKind, Task};
use crate::mapping::Mapping;
use crate::names;
use crate::params::{Param, Params, is_input};
use crate::scope::{MAX_CHAIN, Scope, is_built_in, name_after};
use crate::template::{Template, literal};

/// A longer list of params is harder to read than values in the tasks.
const MAX_PROMOTED: usize = 32;
const MAX_PROMOTED_BYTES: usize = 512;

/// What the params so far have taken of the format's limits.
#[derive(Clone, Copy, Default)]
struct Usage {
    count: usize,
    bytes: usize,
    expressions: usize,
}

impl Usage {
    /// Whether one more fits, in which case it is counted.
    fn try_add(&mut self, name: &str, default: &Template) -> bool {
        let text = default.data();
        let after = Self {
            count: self.count + 1,
            bytes: self.bytes + literal(name).len() + literal(&text).len() + ":,".len(),
            expressions: self.expressions + text.matches("${{").count(),
        };
        let fits = after.count <= MAX_PARAMS
            && after.bytes < MAX_PARAMS_BYTES
            && after.expressions <= MAX_EXPRESSIONS;
        if fits {
            *self = after;
        }
        fits
    }
}

/// The names in `${name}` and `!{name}`.
fn names_in(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices(['$', '!']).filter_map(|(at, _)| name_after(&text[at + 1..]))
}

fn texts(task: &Task) -> Vec<&str> {
    let mut texts = Vec::new();
    task.settings.values().for_each(|value| export::strings(value, &mut |text| texts.push(text)));
    texts
}

pub(crate) fn mentions(flow: &Flow) -> BTreeSet<&str> {
    let values = flow.globals.iter().map(|param| param.value.as_str());
    values.chain(flow.tasks.iter().flat_map(texts)).flat_map(names_in).collect()
}

pub(crate) fn params(
    flow: &Flow,
    mentions: &BTreeSet<&str>,
    inherited: &BTreeSet<&str>,
    mapping: &Mapping,
    clock: Clock,
) -> Params {
    let mut shared = IndexMap::new();
    let plain = |name: &str, value: &str| export::Param {
        name: name.into(),
        value: value.into(),
        ..Default::default()
    };
    shared.extend(flow.globals.iter().map(|param| (param.name.clone(), param.clone())));
    let mut wanted = Vec::from_iter(mentions.iter().rev().copied());
    while let Some(name) = wanted.pop() {
        if let Some(value) = mapping.params.get(name).filter(|_| !shared.contains_key(name)) {
            shared.insert(name.to_owned(), plain(name, value));
            wanted.extend(names_in(value));
        }
    }
    for &name in inherited {
        // With no parent to give it a value, the name stays as it was written.
        shared.entry(name.to_owned()).or_insert_with(|| plain(name, &format!("${{{name}}}")));
    }
    let shared_count = shared.len();
    let promoted = promotable(flow, mentions).filter(|local| !shared.contains_key(&local.name));
    let promoted =
        Vec::from_iter(promoted.take(MAX_PROMOTED).map(|local| (local.name.clone(), local.clone())));
    shared.extend(promoted);

    let names = names::distinct(&Vec::from_iter(shared.keys().map(String::as_str)), names::param, '_');
    let (mut params, mut order, mut seen) = (Params::default(), Vec::new(), HashSet::new());
    let mut positions = Vec::from_iter(0..shared.len());
    if shared.len() > MAX_PARAMS {
        // Those that something uses have the first claim to a place.
        positions.sort_by_key(|&at| {
            !mentions.contains(&*shared[at].name) && !inherited.contains(&*shared[at].name)
        });
    }
    positions.into_iter().for_each(|position| visit(position, &shared, &mut seen, &mut order, 0));
    let (mut bytes, mut usage) = (0, Usage::default());
    for position in order {
        let param = declare(&mut params, &mut usage, &names[position], &shared[position], flow, clock);
        let param = Param { is_local: position >= shared_count, ..param };
        bytes += param.default.bytes();
        params.is_exhausted |= bytes > MAX_SOURCE_BYTES;
        if params.is_exhausted {
            break;
        }
        params.declared.insert(param.original.name.clone(), param);
    }
    params
}

fn declare(
    params: &mut Params,
    usage: &mut Usage,
    name: &str,
    original: &export::Param,
    flow: &Flow,
    clock: Clock,
) -> Param {
    let mut scope = Scope::of_workflow(flow, params, clock);
    let default = scope.expand(&original.value);
    let (is_exhausted, notes) = (scope.is_exhausted(), scope.notes);
    params.is_exhausted |= is_exhausted;
    params.notes.append(notes);
    let is_inlined = !usage.try_add(name, &default);
    if is_inlined {
        params.notes.differs(format!(
                "the parameter {:?} is past the limits on a workflow's params, so its value is written where it is \
                 used, and a start cannot give another",
                original.name
            ));
    } else if name != original.name {
        params.notes.differs(format!("the parameter {:?} is called {name} here", original.name));
    }
    let mut open = BTreeSet::new();
    for named in names_in(&original.value).filter(|&named| named != original.name) {
        match params.shared(named) {
            Some(param) => open.extend(param.open.iter().cloned()),
            None => _ = open.insert(named.to_owned()),
        }
    }
    Param { name: name.to_owned(), original: original.clone(), default, is_local: false, is_inlined, open }
}

fn visit(
    position: usize,
    all: &IndexMap<String, export::Param>,
    seen: &mut HashSet<usize>,
    order: &mut Vec<usize>,
    depth: usize,
) {
    if depth < MAX_CHAIN && seen.insert(position) {
        let named = names_in(&all[position].value).filter_map(|name| all.get_index_of(name));
        named.for_each(|named| visit(named, all, seen, order, depth + 1));
        order.push(position);
    }
}

/// The local parameters that can be params without any task seeing another value than it did.
fn promotable<'f>(flow: &'f Flow, mentions: &BTreeSet<&str>) -> impl Iterator<Item = &'f export::Param> {
    let mut firsts: IndexMap<&str, &export::Param> = IndexMap::new();
    let mut refused = HashSet::new();
    for task in &flow.tasks {
        let own = HashMap::<&str, _>::from_iter(task.locals.iter().map(|local| (local.name.as_str(), local)));
        for local in &task.locals {
            if *firsts.entry(&local.name).or_insert(local) != local || !is_input(local, flow.version) {
                refused.insert(local.name.as_str());
            }
        }
        // A param is a variable of every process, so `$name` in another task's script would begin to have a value.
        let variables =
            texts(task).into_iter().flat_map(|text| text.split('$').skip(1)).filter_map(|after| {
                after.trim_start_matches('{').split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()
            });
        refused.extend(variables.filter(|variable| !own.contains_key(variable)));
    }
    firsts.into_values().filter(move |local| {
        mentions.contains(local.name.as_str())
            && !refused.contains(local.name.as_str())
            && !is_built_in(&local.name)
            && names::param(&local.name) == local.name
            && local.kind != ParamKind::File
            && local.value.len() <= MAX_PROMOTED_BYTES
            && names_in(&local.value).all(|name| name.starts_with("system.biz.") || name == "system.datetime")
    })
}
