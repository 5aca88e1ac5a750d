//! The keys that all tasks share, and the stand-in for one that cannot be carried over.

mod branch;
mod calls;
mod child;
mod condition;
mod datax;
mod dependent;
mod environment;
mod http;
mod job;
mod login;
mod script;
mod sql;
mod sqoop;
pub(crate) mod words;

use porpoise_schema::workflow::MAX_RETRIES;
use serde_json::Value;

pub(crate) use self::script::set_value_helper;
use crate::branches::Branches;
use crate::catalog::Catalog;
use crate::entry::Entry;
use crate::export::{self, Ancestry, Fields, Task, Version};
use crate::outputs::{self, Outputs};
use crate::report::{Kind, Notes};
use crate::resources::Resource;
use crate::scope::Scope;
use crate::template::Template;
use crate::yaml::{Map, Yaml};
use crate::{names, passwords};

/// Settings that any type may carry: read in one place for all, or filled in by the form whatever the type.
const COMMON: &str = "localParams resourceList dependence conditionResult switchResult varPool";

/// What is known of a task's workflow.
pub(crate) struct WorkflowFacts<'a> {
    pub catalog: &'a Catalog<'a>,
    pub entry: &'a Entry<'a>,
    pub ancestry: &'a Ancestry,
    pub branches: &'a Branches,
    pub outputs: &'a Outputs<'a>,
}

pub(crate) struct Converted {
    /// Its lines under `tasks`.
    pub text: String,
    pub notes: Notes,
    pub files: Vec<String>,
    /// Whether it uses the helper for `${setValue(...)}`.
    pub sets_values: bool,
}

/// One task, while it is being converted.
struct Context<'a> {
    facts: &'a WorkflowFacts<'a>,
    position: usize,
    task: &'a Task,
    scope: Scope<'a>,
    files: Vec<String>,
    sets_values: bool,
    /// For a task that has no timeout of its own.
    timeout: Option<Yaml>,
}

/// The keys of a task's type, or why there can be none.
type Body = Result<Map, String>;

pub(crate) fn convert(facts: &WorkflowFacts, position: usize) -> Converted {
    let mut context = Context::new(facts, position);
    if context.task.is_disabled && facts.branches.is_on_branch(position) {
        return with_other_body(facts, position, |_| Map::default().with("noop", Yaml::Map(Map::default())));
    }
    match context.body() {
        Ok(_) if context.scope.is_exhausted() => {
            stand_in(facts, position, "its parameters name each other too often")
        }
        Ok(body) => {
            let mut keys = context.place_in_graph();
            if facts.branches.may_fail(position) {
                keys.put("allow_failure", Yaml::bare(true));
            }
            keys.append(context.settings());
            keys.append(body);
            context.finish(keys)
        }
        Err(reason) => stand_in(facts, position, &reason),
    }
}

/// A task in the same place that fails at once, and fails its run, with the original's settings as comments.
pub(crate) fn stand_in(facts: &WorkflowFacts, position: usize, reason: &str) -> Converted {
    with_other_body(facts, position, |notes| {
        notes.unsupported(reason);
        let message = words::quote(&format!("This task was not imported from DolphinScheduler: {reason}"));
        let script = Template::text(&format!("printf '%s\\n' {message} >&2\nexit 1")).data();
        Map::default().with("shell", Yaml::script(&script))
    })
}

/// A task with another body, and the original's settings as comments.
fn with_other_body(
    facts: &WorkflowFacts,
    position: usize,
    body: impl FnOnce(&mut Notes) -> Map,
) -> Converted {
    let (mut context, mut written) = (Context::new(facts, position), String::new());
    let (task, mut settings) = (context.task, Context::new(facts, position).settings());
    settings.put_any("environmentCode", &task.environment);
    if task.timeout_minutes > 0 {
        settings.put(
            "timeoutNotifyStrategy",
            format!("{} after {} min", task.timeout_strategy, task.timeout_minutes),
        );
    }
    settings.put_any("also set", Yaml::list(&task.ignored));
    task.settings.iter().for_each(|(key, value)| settings.put(key, as_yaml(value)));
    settings.write(&mut written, 1);
    let (mut keys, state) = (context.place_in_graph(), if task.is_disabled { "disabled " } else { "" });
    keys.comment(format!("In DolphinScheduler this is a {state}task of type {}:\n{written}", task.kind));
    keys.append(body(context.notes()));
    context.finish(keys)
}

fn as_yaml(value: &Value) -> Yaml {
    match value {
        Value::String(_) => export::text(value).trim_end().into(),
        Value::Array(items) => Yaml::List(items.iter().map(as_yaml).collect()),
        Value::Object(entries) => {
            Yaml::Map(entries.iter().fold(Map::default(), |map, (key, value)| map.with(key, as_yaml(value))))
        }
        other => Yaml::bare(other),
    }
}

/// Empty for the default.
pub(crate) fn priority(original: &str, notes: &mut Notes) -> String {
    match original {
        "HIGHEST" | "HIGH" | "LOW" | "LOWEST" => return original.to_ascii_lowercase(),
        "" | "MEDIUM" => {}
        other => notes.differs(format!("the priority {other} is unknown, and is medium here")),
    }
    String::new()
}

/// Empty for the default.
pub(crate) fn group(original: &str, catalog: &Catalog, notes: &mut Notes) -> String {
    let name = match catalog.options.mapping.groups.get(original) {
        Some(mapped) => mapped.clone(),
        None if original.is_empty() || original.parse().is_ok_and(|id: i64| id < 0) => "default".into(),
        None if original.bytes().all(|byte| byte.is_ascii_digit()) => {
            names::legal(&format!("group-{original}"))
        }
        None => names::legal(original),
    };
    if names::legal(original) != original
        && !original.is_empty()
        && !catalog.options.mapping.groups.contains_key(original)
    {
        notes.differs(format!("the worker group {original:?} is called {name:?} here"));
    }
    if name == "default" {
        return String::new();
    }
    notes.supply(Kind::Group, &name, "start a worker with --group for it");
    name
}

impl<'a> Context<'a> {
    fn new(facts: &'a WorkflowFacts<'a>, position: usize) -> Self {
        let (task, scope) =
            (&facts.entry.flow.tasks[position], Scope::of_task(facts.entry, position, facts.outputs));
        Self { facts, position, task, scope, files: Vec::new(), sets_values: false, timeout: None }
    }

    fn version(&self) -> Version {
        self.facts.entry.flow.version
    }

    fn notes(&mut self) -> &mut Notes {
        &mut self.scope.notes
    }

    fn differs(&mut self, message: impl Into<String>) {
        self.scope.notes.differs(message);
    }

    /// One of the task's settings, with its parameters in place.
    fn setting(&mut self, key: &str) -> Template {
        self.scope.expand(&self.task.settings.trimmed(key))
    }

    /// Its path, as the task names it.
    fn resource(&mut self, resource: &Value) -> Option<String> {
        let options = self.facts.catalog.options;
        let resource = Resource::of(resource, self.task, options.mapping)?;
        if resource.is_local() && !(options.has_file)(&resource.path) {
            let advice = match &resource.bare_id {
                Some(id) => format!(
                    "the export has only its id; give the path of {id} under `resources` in the mapping file"
                ),
                None => "put it beside the workflow files, and import again or name it under `files`".into(),
            };
            self.notes().supply(Kind::File, &resource.path, advice);
        }
        if let Some(original) = &resource.moved_from {
            self.differs(format!(
                "the resource {original} is {} here, which a script must name",
                resource.path
            ));
        }
        if self.facts.catalog.shared_paths.contains(&resource.path) {
            self.differs(format!(
                "several resources are all {} here; give each a path under `resources` in the mapping file",
                resource.path
            ));
        }
        self.files.extend(resource.is_local().then(|| resource.path.clone()));
        Some(resource.path)
    }

    fn body(&mut self) -> Body {
        let task = self.task;
        let (body, known) = match task.kind.as_str() {
            "SHELL" | "PYTHON" => (script::body(self)?, script::SETTINGS),
            "HTTP" => (http::body(self)?, http::SETTINGS),
            "SQL" => (sql::query(self)?, sql::QUERY_SETTINGS),
            "PROCEDURE" => (sql::procedure(self)?, sql::PROCEDURE_SETTINGS),
            "MR" => (job::body(self)?, ""),
            "SPARK" => (job::body(self)?, job::SPARK_SETTINGS),
            "FLINK" => (job::body(self)?, job::FLINK_SETTINGS),
            "SQOOP" => (sqoop::body(self)?, sqoop::SETTINGS),
            "DATAX" => (datax::body(self)?, datax::SETTINGS),
            "DEPENDENT" => (dependent::body(self)?, ""),
            "SUB_PROCESS" | "SUB_WORKFLOW" => (child::body(self)?, child::SETTINGS),
            "CONDITIONS" => (branch::conditions(self), ""),
            "SWITCH" => (branch::switch(self)?, "nextBranch"),
            "" => return Err("it has no type".into()),
            other => return Err(format!("Porpoise has no task of type {other}")),
        };
        task.settings.list("resourceList").iter().for_each(|resource| _ = self.resource(resource));
        let shared = if matches!(task.kind.as_str(), "MR" | "SPARK" | "FLINK") { job::SETTINGS } else { "" };
        for key in export::unknown(&task.settings, &[COMMON, shared, known]).iter().chain(&task.ignored) {
            self.differs(match &**key {
                "cpuQuota" | "memoryMax" => {
                    format!("the setting {key} is left out: give the task `resources`")
                }
                _ => format!("the setting {key} has no counterpart, and is left out"),
            });
        }
        export::Param::repeats(task.settings.field("localParams")).for_each(|remark| self.differs(remark));
        let gives_values = matches!(task.kind.as_str(), "SHELL" | "PYTHON" | "SQL" | "PROCEDURE");
        if !gives_values && outputs::declared(task, self.version()).next().is_some() {
            self.differs(format!("the OUT parameters of a {} task keep their declared values", task.kind));
        }
        Ok(body)
    }

    fn place_in_graph(&mut self) -> Map {
        let (task, entry, mut keys) = (self.task, self.facts.entry, Map::default());
        keys.describe(&task.description);
        keys.put_any("needs", Yaml::list(task.needs.iter().map(|&need| &entry.task_names[need])));
        for absent in task.after.iter().filter(|key| entry.position(key).is_none()) {
            self.differs(format!(
                "it follows {absent:?}, which is not in the export, so that edge is left out"
            ));
        }
        if task.after.contains(&task.key)
            && task.needs.iter().all(|&need| entry.flow.tasks[need].key != task.key)
        {
            self.differs("it follows itself, so that edge is left out");
        }
        if task.kind == "CONDITIONS" && !task.is_disabled && !task.needs.is_empty() {
            keys.put("when", self.facts.branches.when(self.position));
        }
        keys.put_any("if", self.facts.branches.condition(entry, self.position));
        // A task that is not enabled passes whatever its `if`, and would let a branch that was not chosen go on.
        if task.is_disabled && !self.facts.branches.is_on_branch(self.position) {
            keys.put("enabled", Yaml::bare(false));
        }
        keys
    }

    fn settings(&mut self) -> Map {
        let (task, catalog, mut keys) = (self.task, self.facts.catalog, Map::default());
        let is_child = matches!(task.kind.as_str(), "SUB_PROCESS" | "SUB_WORKFLOW");
        let needs_no_worker = is_child || task.kind == "DEPENDENT";
        keys.put_any("priority", priority(&task.priority, self.notes()));
        if !needs_no_worker {
            keys.put_any("group", group(&task.group, catalog, self.notes()));
        }
        if !task.pool.is_empty() && needs_no_worker {
            self.differs("a task that only waits takes no place in a pool, so its task group is left out");
        } else if !task.pool.is_empty() {
            let mapped = catalog.options.mapping.pools.get(&task.pool).cloned();
            let pool = mapped.unwrap_or_else(|| names::legal(&format!("task-group-{}", task.pool)));
            self.notes().supply(Kind::Pool, &pool, "give it the task group's size with `porpoise pool set`");
            keys.put("pool", pool);
        }
        if task.retries > 0 && !is_child {
            if task.retries > MAX_RETRIES.into() {
                self.differs(format!("a task is retried at most {MAX_RETRIES} times"));
            }
            let times = Yaml::bare(task.retries.min(MAX_RETRIES.into()));
            let spaced =
                |times| Map::default().with("times", times).with("delay", Yaml::minutes(task.retry_minutes));
            keys.put("retry", if task.retry_minutes > 0 { Yaml::Map(spaced(times)) } else { times });
        }
        let is_timed = |by: &str| task.timeout_minutes > 0 && task.timeout_strategy.contains(by);
        if let Some(timeout) =
            is_timed("FAILED").then(|| Yaml::minutes(task.timeout_minutes)).or(self.timeout.take())
        {
            keys.put("timeout", timeout);
        }
        if is_timed("WARN") {
            self.differs("a task's timeout sends no warning here; a workflow's `deadline` can");
        }
        if is_timed("") && !is_timed("WARN") && !is_timed("FAILED") {
            self.differs("a timeout with no strategy did nothing, and is left out");
        }
        if task.delay_minutes > 0 {
            keys.put("delay", Yaml::minutes(task.delay_minutes));
        }
        keys
    }

    fn finish(mut self, keys: Map) -> Converted {
        let (task, name, mut text) = (self.task, &self.facts.entry.task_names[self.position], String::new());
        if *name != task.name {
            self.differs(format!("the task {:?} is called {name:?} here", task.name));
        }
        passwords::in_task(task, self.notes());
        keys.write_under(name, &mut text, 1);
        Converted { text, notes: self.scope.notes, files: self.files, sets_values: self.sets_values }
    }
}
