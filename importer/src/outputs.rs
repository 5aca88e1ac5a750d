//! The values that tasks pass on. DolphinScheduler passes its `varPool` down the graph; here each use names its source.

use std::collections::HashMap;

use crate::branches::Branches;
use crate::entry::Entry;
use crate::export::{Ancestry, Fields, Param, ParamKind, Task, Version};
use crate::params::Value;
use crate::report::Notes;
use crate::template::{Shape, Template, literal, lookup};

pub(crate) struct Outputs<'a> {
    entry: &'a Entry<'a>,
    ancestry: &'a Ancestry,
    branches: &'a Branches,
    /// For each name, the tasks that give it, in order.
    sources: HashMap<String, Vec<(usize, Value)>>,
}

/// The parameters that a task passes on.
pub(crate) fn declared(task: &Task, version: Version) -> impl Iterator<Item = &Param> {
    task.locals.iter().filter(move |local| local.is_out && version >= Version::V2_0)
}

pub(crate) fn is_query(task: &Task) -> bool {
    task.settings.number("sqlType") == 0
}

impl<'a> Outputs<'a> {
    pub fn new(entry: &'a Entry<'a>, ancestry: &'a Ancestry, branches: &'a Branches) -> Self {
        let mut sources: HashMap<_, Vec<_>> = HashMap::new();
        for (position, task) in entry.flow.tasks.iter().enumerate().filter(|(_, task)| !task.is_disabled) {
            let outputs = || format!("tasks{}.outputs", lookup(&entry.task_names[position]));
            for (rank, param) in declared(task, entry.flow.version).enumerate() {
                sources
                    .entry(param.name.clone())
                    .or_default()
                    .push((position, value(task, param, rank, &outputs())));
            }
            if task.kind == "HTTP" && entry.flow.version >= Version::V2_0 {
                let body =
                    Value::new(Template::expression(outputs() + ".body", Shape::Unknown), ParamKind::Text);
                sources.entry(format!("{}.response", task.name)).or_default().push((position, body));
            }
        }
        Self { entry, ancestry, branches, sources }
    }

    /// What the nearest ancestor that has succeeded gave under this name.
    pub fn find(
        &self,
        task: usize,
        name: &str,
        otherwise: Option<&Value>,
        notes: &mut Notes,
    ) -> Option<Value> {
        let sources =
            self.sources.get(name)?.iter().rev().filter(|(source, _)| self.ancestry.follows(task, *source));
        let (mut uncertain, mut certain) = (Vec::new(), None::<&(usize, Value)>);
        for source in sources {
            match certain {
                None if self.surely_succeeded(source.0, task) => certain = Some(source),
                None => uncertain.push(source),
                Some((winner, _)) if !self.ancestry.follows(*winner, source.0) => notes.differs(format!(
                    "tasks that run side by side give {name}: the one that is later in the file wins, not the one that ends last"
                )),
                Some(_) => {}
            }
        }
        let Some((_, nearest)) = uncertain.first() else { return certain.map(|(_, value)| value.clone()) };
        let last = certain.map(|(_, value)| value).or(otherwise);
        let mut code = String::from("(");
        for (source, value) in &uncertain {
            let source = lookup(&self.entry.task_names[*source]);
            code += &format!("{} if tasks{source}.state == \"succeeded\" else ", value.template.code());
        }
        code += &last.map_or_else(|| literal(&format!("${{{name}}}")), |value| value.template.code());
        Some(Value::new(Template::expression(code + ")", Shape::Unknown), nearest.kind))
    }

    /// Whether `task` can run only after `source` has succeeded.
    fn surely_succeeded(&self, source: usize, task: usize) -> bool {
        let needs = |task: &usize| match self.entry.flow.tasks[*task].needs[..] {
            [only] if only >= source => Some(only),
            _ => None,
        };
        let is_only_way = || std::iter::successors(Some(task), needs).any(|task| task == source);
        !self.branches.may_fail(source) && (!self.branches.may_be_skipped(source) || is_only_way())
    }
}

/// `rank` is its place among the task's OUT parameters. One that gets no value passes on the declared one.
fn value(task: &Task, param: &Param, rank: usize, outputs: &str) -> Value {
    let (key, declared) = (lookup(&param.name), literal(&param.value));
    let of = |code: String| Value::new(Template::expression(code, Shape::Unknown), param.kind);
    match task.kind.as_str() {
        "SHELL" | "PYTHON" => of(format!("{outputs}{key}")),
        "PROCEDURE" => of(format!("{outputs}{key} | default({declared}) | string")),
        "SQL" if is_query(task) => {
            let column = format!("{outputs}.rows | map(attribute={}) | list", literal(&param.name));
            let several = match param.kind {
                ParamKind::List => format!("{column} | map(\"string\") | list | tojson"),
                _ => declared.clone(),
            };
            let others = if several == literal("") {
                several
            } else {
                format!("{several} if {outputs}.count else \"\"")
            };
            let one = format!("{outputs}.row{key} | default({declared}) | string");
            let list = (param.kind == ParamKind::List).then_some(column);
            Value { list, ..of(format!("({one} if {outputs}.count == 1 else {others})")) }
        }
        "SQL" if rank == 0 => of(format!("{outputs}.count | string")),
        _ => Value::new(Template::text(&param.value), param.kind),
    }
}
