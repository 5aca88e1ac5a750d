//! What `${name}` and `$[...]` stand for in one task, or in the defaults of params.

use std::collections::{HashMap, HashSet};

use crate::dates::{self, Clock, MAX_BODY_BYTES};
use crate::entry::Entry;
use crate::export::{Flow, ParamKind, Task, Version};
use crate::outputs::Outputs;
use crate::params::{Params, Value, is_input};
use crate::report::Notes;
use crate::template::{Shape, Template, literal};

/// How long a chain of parameters that name each other may be.
pub(crate) const MAX_CHAIN: usize = 32;
const MAX_NAME_BYTES: usize = 256;
/// What all the values that one task names may come to, since values may name each other.
const MAX_SUBSTITUTED_BYTES: usize = 1 << 20;
/// Past this many unknown names, a script has variables of its own, and no more are reported.
const MAX_UNKNOWN: usize = 32;

struct InTask<'a> {
    entry: &'a Entry<'a>,
    position: usize,
    outputs: &'a Outputs<'a>,
}

pub(crate) struct Scope<'a> {
    flow: &'a Flow,
    params: &'a Params,
    clock: Clock,
    task: Option<InTask<'a>>,
    known: HashMap<String, Value>,
    unknown: HashSet<String>,
    /// The names whose values are being expanded.
    chain: Vec<String>,
    substituted: usize,
    pub notes: Notes,
}

/// The name in the braces that `text` starts with.
pub(crate) fn name_after(text: &str) -> Option<&str> {
    let inside = text.strip_prefix('{')?;
    let end = inside.bytes().take(MAX_NAME_BYTES).position(|byte| b"{}$\n".contains(&byte))?;
    inside[end..].starts_with('}').then(|| &inside[..end])
}

/// Guesses whether a script means a variable of its own, or of its environment.
fn is_the_shells(name: &str, script: &str) -> bool {
    let (assignment, itself) = (format!("{name}="), format!("${{{name}}}"));
    let is_assigned = script.match_indices(&assignment).any(|(at, _)| {
        !script[..at].ends_with(|c: char| !c.is_whitespace() && c != ';')
            && !script[at + assignment.len()..].trim_start_matches(['"', '\'']).starts_with(&itself)
    });
    is_assigned
        || !name.contains(char::is_lowercase) && name.is_ascii()
        || name.contains(|c: char| !c.is_alphanumeric() && !"_.".contains(c))
        || script.contains(&format!("for {name} "))
        || script
            .lines()
            .any(|line| line.contains("read ") && line.split([' ', ';']).any(|word| word == name))
}

pub(crate) fn is_built_in(name: &str) -> bool {
    name.starts_with("system.")
}

impl<'a> Scope<'a> {
    pub fn of_workflow(flow: &'a Flow, params: &'a Params, clock: Clock) -> Self {
        let (known, unknown, chain, notes) = Default::default();
        Self { flow, params, clock, task: None, known, unknown, chain, substituted: 0, notes }
    }

    pub fn of_task(entry: &'a Entry<'a>, position: usize, outputs: &'a Outputs<'a>) -> Self {
        let task = Some(InTask { entry, position, outputs });
        Self { task, ..Self::of_workflow(entry.flow, &entry.params, entry.zone.clock) }
    }

    /// Whether something was left unexpanded because values name each other too much.
    pub fn is_exhausted(&self) -> bool {
        self.substituted > MAX_SUBSTITUTED_BYTES
    }

    /// What is neither a known name nor a date stays as it is written.
    pub fn expand(&mut self, text: &str) -> Template {
        let (mut template, mut rest) = (Template::default(), text);
        while let Some((before, after)) = rest.split_once('$') {
            template.push_text(before);
            let found = match name_after(after) {
                Some(name) => self.named(name, text).map(|value| (value, name.len() + 2)),
                None => self.date(after),
            };
            let (value, length) = found.unwrap_or_else(|| (Template::text("$"), 0));
            template.append(&value);
            rest = &after[length..];
        }
        template.push_text(rest);
        template
    }

    fn named(&mut self, name: &str, text: &str) -> Option<Template> {
        let value = self.value(name);
        if value.is_none() {
            self.note_unknown(name, text);
        }
        value.map(|value| value.template)
    }

    fn note_unknown(&mut self, name: &str, text: &str) {
        let Some(task) = self.own_task() else { return };
        let has_shell = matches!(task.kind.as_str(), "SHELL" | "MR" | "SPARK" | "FLINK");
        if self.unknown.len() < MAX_UNKNOWN
            && self.unknown.insert(name.into())
            && !(has_shell && is_the_shells(name, text))
        {
            self.notes.differs(format!(
                "${{{name}}} names no parameter, so it stays as written; if it is the project's, or is given at \
                 the start, name it under `params` in the mapping file"
            ));
        }
    }

    /// The date that `text` starts with, after its `$`, and the length of its brackets.
    fn date(&mut self, text: &str) -> Option<(Template, usize)> {
        let inside = text.strip_prefix('[')?;
        let written = &inside[..inside.bytes().take(MAX_BODY_BYTES).position(|byte| byte == b']')?];
        if written.is_empty() || matches!(written.as_bytes(), [b'0'..=b'9']) {
            return None;
        }
        let body = self.with_usual_values(written).filter(|body| body.len() <= MAX_BODY_BYTES);
        let Some(date) = body.and_then(|body| dates::translate(&body, self.clock)) else {
            self.notes.differs(format!("$[{written}] cannot be read as a date, so it stays as written"));
            return None;
        };
        if written.contains('$') {
            self.notes.differs(format!("$[{written}] has the parameter's present value written into it"));
        }
        if written.contains("YY") {
            self.notes.differs("YYYY in a date is the calendar's year here; in Java it is the week's");
        }
        self.notes.reads_the_clock = true;
        Some((date, written.len() + 2))
    }

    fn with_usual_values(&mut self, body: &str) -> Option<String> {
        let mut pieces = body.split('$');
        let mut body = pieces.next()?.to_owned();
        for piece in pieces {
            let name = name_after(piece)?;
            body.extend([&self.value(name)?.usual?, &piece[name.len() + 2..]]);
        }
        Some(body)
    }

    /// The strongest of a task's own parameter, an upstream output, a global and a built-in.
    pub fn value(&mut self, name: &str) -> Option<Value> {
        if self.chain.len() >= MAX_CHAIN {
            self.substituted = usize::MAX;
        }
        if self.is_exhausted() {
            return None;
        }
        // A value that names itself means the weaker parameter of that name.
        let is_nested = self.chain.iter().any(|outer| outer == name);
        let value = match self.known.get(name) {
            _ if is_nested => self.handed_down(name)?,
            Some(known) => known.clone(),
            None => {
                self.chain.push(name.to_owned());
                let value =
                    self.local(name).or_else(|| self.inlined(name)).or_else(|| self.handed_down(name));
                self.chain.pop();
                let value = value.or_else(|| self.built_in(name))?;
                let value = self.unless_given(name, value);
                self.known.insert(name.to_owned(), value.clone());
                value
            }
        };
        self.substituted = self.substituted.saturating_add(value.template.bytes() + 1);
        Some(value)
    }

    /// An upstream output, or else a global: what a child workflow gets.
    pub fn handed_down(&mut self, name: &str) -> Option<Value> {
        let global = self.params.shared(name).map(Value::of_param);
        self.output(name, global.as_ref()).or(global)
    }

    /// `otherwise` is its value if none of the tasks that give it has succeeded.
    pub fn output(&mut self, name: &str, otherwise: Option<&Value>) -> Option<Value> {
        let InTask { position, outputs, .. } = self.task.as_ref()?;
        outputs.find(*position, name, otherwise, &mut self.notes)
    }

    fn own_task(&self) -> Option<&'a Task> {
        self.task.as_ref().map(|task| &self.flow.tasks[task.position])
    }

    fn local(&mut self, name: &str) -> Option<Value> {
        let version = self.flow.version;
        let local =
            self.own_task()?.locals.iter().find(|local| local.name == name && is_input(local, version))?;
        if local.kind == ParamKind::File {
            self.notes.differs("a FILE parameter passes no file here; use `artifacts` and `inputs`");
        }
        Some(match self.params.declared.get(name).filter(|param| param.is_local) {
            Some(param) => Value::of_param(param),
            None => Value::new(self.expand(&local.value), local.kind),
        })
    }

    /// A global whose value names something that only this task has.
    fn inlined(&mut self, name: &str) -> Option<Value> {
        let param = self.params.shared(name).filter(|_| self.task.is_some())?;
        if param.open.iter().all(|open| self.value(open).is_none()) {
            param.open.iter().for_each(|open| self.note_unknown(open, ""));
            return None;
        }
        let value = Value::new(self.expand(&param.original.value), param.original.kind);
        Some(self.output(name, Some(&value)).unwrap_or(value))
    }

    /// From 3.2 on, a value that is given at the start beats all others. It shows by differing from the default.
    fn unless_given(&mut self, name: &str, value: Value) -> Value {
        let Some(task) = self.task.as_ref().filter(|_| self.flow.version >= Version::V3_2) else {
            return value;
        };
        let param = self.params.declared.get(name).filter(|param| !param.is_inlined);
        let given = param.map(Value::of_param);
        if is_built_in(name) || given.as_ref().is_some_and(|given| given.template == value.template) {
            return value;
        }
        // A parent's value would look like a start's.
        match given.filter(|_| !task.entry.is_child && value.list.is_none()) {
            Some(Value { template, usual: Some(default), .. }) => {
                let (own, given, default) = (value.template.code(), template.code(), literal(&default));
                let code = format!("({own} if {given} == {default} else {given})");
                Value { template: Template::expression(code, value.template.shape()), ..value }
            }
            _ => {
                self.notes.differs("a start cannot replace an upstream output, or a local parameter that is written into its task");
                value
            }
        }
    }

    fn built_in(&mut self, name: &str) -> Option<Value> {
        let known = |text: &str| (!text.is_empty()).then(|| Template::text(text));
        let template = match name.strip_prefix("system.")? {
            time @ ("biz.date" | "biz.curdate" | "datetime") => {
                if self.flow.version < Version::V2_0 {
                    self.notes.differs(
                        "in a 1.x backfill system.biz.date was the date itself; here it is always the day before, so \
                         backfill from one day later",
                    );
                }
                self.notes.reads_the_clock = true;
                let filters = match time {
                    "biz.date" => r#"shift(days=-1) | date("%Y%m%d")"#,
                    "biz.curdate" => r#"date("%Y%m%d")"#,
                    _ => r#"date("%Y%m%d%H%M%S")"#,
                };
                Template::expression(format!("run.time | {filters}"), Shape::Word)
            }
            "workflow.definition.name" => known(&self.flow.name)?,
            "workflow.definition.code" => known(&self.flow.code)?,
            "project.name" => known(&self.flow.project_name)?,
            "project.code" => known(&self.flow.project_code)?,
            "task.definition.name" => known(&self.own_task()?.name)?,
            "task.definition.code" => known(&self.own_task()?.key)?,
            "task.execute.path" if self.own_task()?.kind == "SHELL" => {
                self.notes.differs("system.task.execute.path is a variable here, which single quotes hide");
                Template::text("${PORPOISE_FILES}")
            }
            "task.execute.path" => Template::text("."),
            id @ ("workflow.instance.id" | "task.instance.id") => {
                let mut template = Template::expression("run.id", Shape::Word);
                if id.starts_with("task") {
                    template.push_text(&format!("-{}", self.task.as_ref()?.position + 1));
                }
                self.notes.differs("an instance id is made of the run's id here, which is no number");
                template
            }
            _ => return None,
        };
        Some(Value::new(template, ParamKind::Text))
    }
}
