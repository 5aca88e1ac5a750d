//! A workflow as a whole: its keys, their checks, and the form that is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::{path::Path, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::concurrency::{self, Concurrency, ConcurrencyForm};
use super::deadline::{self, Deadline};
use super::limits::MAX_TAGS;
use super::literals::{legal_name, literal_name, timeout};
use super::param::{self, Param, ParamError, ParamForm};
use super::schedule::{self, Schedule, ScheduleForm};
use super::sharing::{self, Sharing, SharingForm};
use super::syntax::{
    At, Description, Diagnostics, Lazy, Named, Node, Read, Report, Text, TimeSpan, choices, decode, keys,
    read_file,
};
use super::task::{DEFAULT_GROUP, Task, TaskKeys, When};
use super::task_list::{self, HandlerKeys};
use super::tasks::{Body, Child};
use super::webhook::{self, Webhook, WebhookKeys};
use super::{include, is_default, paths, renumber};
use crate::name::{self, quote};
use crate::project::Project;
use crate::state::Priority;
use crate::{api, expr};

/// A checked workflow: its graph has no cycle, and every name in it exists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workflow {
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// Ascending.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    /// Those that its expressions name, each with whether a run cannot start without it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vars: BTreeMap<String, bool>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: Priority,
    pub timezone: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub schedule: Option<Schedule>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub webhook: Option<Webhook>,
    /// Files and folders, relative to the workflow file. The tasks' requirements files are among them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<Duration>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub concurrency: Option<Concurrency>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deadline: Option<Deadline>,
    #[serde(default, skip_serializing_if = "is_default")]
    params: Vec<Param>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub shared_with: Sharing,
    /// In the order of the file.
    pub tasks: Vec<Task>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub handlers: Vec<Task>,
}

/// What a failed task does to the rest of its run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnFailure {
    /// Unrelated branches finish.
    #[default]
    Continue,
    /// All tasks are cancelled but those with `when: failure` or `when: always`.
    Stop,
}

impl Workflow {
    /// The form to store. Equal workflows give equal bytes.
    pub fn to_stored(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a workflow has only string keys")
    }

    pub fn from_stored(stored: &[u8]) -> Result<Self, serde_json::Error> {
        serde_json::from_slice(stored)
    }

    /// Gives the workflows that its dependents name the stored names that they have for `project`. Call it once.
    pub fn resolve_upstreams(&mut self, project: &Project) {
        for task in &mut self.tasks {
            let Body::Dependent(dependent) = &mut task.body else { continue };
            dependent.upstreams.iter_mut().for_each(|it| it.workflow = project.resolve(&it.workflow));
        }
    }

    /// Its tasks, and then its handlers.
    pub fn all_tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().chain(&self.handlers)
    }

    /// Something that it has, and that a gateway of format 4 would run wrongly or not at all.
    pub fn needs_format_5(&self) -> Option<&'static str> {
        let has_new_rule = self.tasks.iter().any(|task| task.when == When::AllSucceeded);
        has_new_rule.then_some("`when: all_succeeded`").or((!self.vars.is_empty()).then_some("`vars`"))
    }

    pub fn has_params(&self) -> bool {
        !self.params.is_empty()
    }

    /// Whether both declare the same params.
    pub fn has_params_of(&self, other: &Self) -> bool {
        self.params == other.params
    }

    /// The declared params, in order. A default that holds an expression is shown as written.
    pub fn describe_params(&self) -> Vec<api::Param> {
        self.params.iter().map(Param::describe).collect()
    }

    /// The value of every param for one run, in the order of their declarations.
    pub fn resolve_params(
        &self,
        given: &Map<String, Value>,
        run: &expr::RunFacts,
    ) -> Result<Map<String, Value>, ParamError> {
        param::resolve(&self.params, given, &self.timezone, run)
    }

    /// Why it would refuse the params of a task that starts it, whatever their expressions give.
    pub fn param_errors(&self, child: &Child) -> Vec<ParamError> {
        param::errors(&self.params, &child.params)
    }

    /// This workflow, with each task of `earlier` at its place there and the new ones after those. A task
    /// or a handler that is gone stays, switched off, so that its attempts can still be read.
    pub fn numbered_as(&self, earlier: &Self) -> Result<Self, String> {
        let (tasks, numbers) = renumber::tasks(&self.tasks, &earlier.tasks)?;
        let handlers = renumber::handlers(&self.handlers, &earlier.handlers, &numbers);
        Ok(Self { tasks, handlers, ..self.clone() })
    }
}

keys! {
    /// A Porpoise workflow: tasks, and the order in which they run.
    #[schemars(rename = "Workflow", extend("required" = ["name"], "anyOf" = [{"required": ["tasks"]}, {"required": ["include"]}]))]
    WorkflowKeys {
        /// In any script, and with spaces if you like, but without `/` or `[`.
        name: At<Text>,
        description: Description,
        /// Files, relative to this one, whose keys it gets. Its own win, and then those of the later file.
        include: Vec<Text>,
        /// Labels, by which to find it and its runs.
        tags: Vec<At<Text>>,
        /// The priority of its runs. The default is medium.
        priority: Priority,
        /// The worker group of the tasks that name none.
        group: At<Text>,
        /// The IANA zone of the schedule and of `run.time`, such as Europe/Berlin. The default is UTC.
        timezone: At<Text>,
        /// Each param's default, or its full declaration.
        params: Named<ParamForm>,
        /// Files and folders, relative to this file, that every attempt finds in its folder. There `../lib` is `lib`.
        files: Vec<At<Text>>,
        /// A cron expression, or the full schedule.
        schedule: At<ScheduleForm>,
        webhook: At<WebhookKeys>,
        /// How many runs may be under way at once, or the full rule.
        concurrency: At<ConcurrencyForm>,
        on_failure: OnFailure,
        /// A time of day such as "06:00", or a duration. A run that has not ended by then is late, and goes on.
        deadline: At<Text>,
        /// How long a run may last before it is stopped and failed.
        timeout: At<TimeSpan>,
        /// Other projects that may start it as a child run, and depend on it, or a list for each of those. `"*"` is all projects.
        shared_with: SharingForm,
        /// Settings for the tasks that do not give their own.
        defaults: Lazy<TaskKeys>,
        /// The tasks, by name.
        tasks: Named<Lazy<TaskKeys>>,
        handlers: HandlerKeys,
    }
}

choices!(OnFailure: "continue" => Continue, "stop" => Stop);

/// Reads and checks a workflow file, in YAML or JSON, to which [what it includes](super::add_included) has been added.
pub fn parse(source: &[u8]) -> Result<Workflow, Diagnostics> {
    let text = decode(source)?;
    let mut report = Report::new(text);
    let workflow = include::merged(text, &mut report).and_then(|root| check(&root, &mut report));
    report.finish(workflow)
}

/// Reads any YAML or JSON file, with the syntax and limits of a workflow file.
pub fn parse_data(source: &[u8]) -> Result<Value, Diagnostics> {
    read_file(source, Value::read)
}

/// The keys at the top of a YAML or JSON file, if it can be read as one.
pub fn top_level_keys(source: &[u8]) -> Option<Vec<String>> {
    read_file(source, |root, _| Some(root.written_keys().iter().map(|entry| entry.key.to_string()).collect()))
        .ok()
}

/// The JSON Schema of a workflow file, for editors.
pub fn json_schema() -> Value {
    schemars::generate::SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<WorkflowKeys>()
        .to_value()
}

/// What this returns is valid only if the report is still clean.
fn check(root: &Node, report: &mut Report) -> Option<Workflow> {
    let keys = WorkflowKeys::read(root, report)?;
    // A key that was misspelled or refused has been reported, and is not missing as well.
    if report.is_clean() {
        if keys.name.is_none() {
            report.advise(root.place, "the workflow has no `name`", "add one, as in `name: nightly-sales`");
        }
        if keys.tasks.as_ref().is_none_or(|tasks| tasks.0.is_empty()) {
            let help = "add one, as in `tasks: {hello: {shell: echo hello}}`";
            report.advise(root.place, "the workflow has no `tasks`", help);
        }
    }
    let name = keys.name.and_then(|name| legal_name(&name, report));
    let timezone = keys.timezone.and_then(|zone| timezone(&zone, report)).unwrap_or_else(|| "UTC".to_owned());
    let mut files: Vec<_> =
        keys.files.iter().flatten().filter_map(|path| paths::check("files", path, report)).collect();
    let tags = tags(&keys.tags.unwrap_or_default(), report);
    let timeout = keys.timeout.and_then(|span| timeout(&span, report));
    let group = keys.group.and_then(|name| literal_name("group", &name, report));
    let group = group.unwrap_or_else(|| DEFAULT_GROUP.to_owned());
    let deadline = keys.deadline.and_then(|text| deadline::check(&text, report));
    let shared_with = keys.shared_with.map(|form| sharing::check(&form, report)).unwrap_or_default();
    let handlers = keys.handlers.unwrap_or_default();
    if let Some(late) = handlers.late.as_ref().filter(|_| deadline.is_none() && report.is_clean()) {
        report.advise(late.place, "no run can be late without a `deadline`", "add one to the workflow");
    }

    let declared = keys.params.map_or_else(Vec::new, |params| params.0);
    let param_names: Vec<_> = declared.iter().map(|(name, _)| name.value.clone()).collect();
    let params = param::check(declared, &param_names, report)?;
    let schedule = keys.schedule.and_then(|form| schedule::check(&form, &timezone, &params, report));
    let webhook = keys.webhook.and_then(|keys| webhook::check(&keys, &params, report));
    let concurrency = keys.concurrency.and_then(|form| concurrency::check(&form, &param_names, report));
    let (tasks, handlers) =
        task_list::check(&keys.tasks?.0, handlers, keys.defaults.as_ref(), &group, &param_names, report)?;
    files.extend(unlisted_requirements(&files, tasks.iter().chain(&handlers)));
    Some(Workflow {
        name: name?,
        description: keys.description.and_then(|text| text.to_text()),
        tags,
        vars: std::mem::take(&mut report.vars),
        priority: keys.priority.unwrap_or_default(),
        timezone,
        schedule,
        webhook,
        files,
        on_failure: keys.on_failure.unwrap_or_default(),
        timeout,
        concurrency,
        deadline,
        params,
        shared_with,
        tasks,
        handlers,
    })
}

/// The requirements files that `files` does not name.
fn unlisted_requirements<'a>(files: &[String], tasks: impl Iterator<Item = &'a Task>) -> Vec<String> {
    let named = BTreeSet::from_iter(tasks.filter_map(|task| task.body.script()?.requirements()?.file()));
    let is_listed = |path: &str| {
        let shared = files.iter().filter(|entry| entry.starts_with("../")).map(|entry| paths::placed(entry));
        files.iter().any(|entry| entry == path)
            || shared.into_iter().any(|it| Path::new(path).starts_with(it))
    };
    named.into_iter().filter(|path| !is_listed(path)).map(Into::into).collect()
}

fn timezone(text: &At<Text>, report: &mut Report) -> Option<String> {
    match expr::zone(text) {
        Some(zone) => Some(zone.iana_name().unwrap_or(text).to_owned()),
        None => report.refuse(
            text.place,
            format!("unknown time zone {}", quote(text)),
            "use an IANA name, such as Europe/Berlin or UTC",
        ),
    }
}

fn tags(written: &[At<Text>], report: &mut Report) -> Vec<String> {
    let mut tags = BTreeSet::new();
    for tag in written {
        tags.extend(check_tag(tag).map_err(|why| report.add(tag.place, why, None)));
        if tags.len() > MAX_TAGS {
            report.add(tag.place, format!("a workflow is limited to {MAX_TAGS} tags"), None);
            break;
        }
    }
    tags.into_iter().collect()
}

/// A tag in the form that is stored and compared.
pub fn check_tag(text: &str) -> Result<String, String> {
    let tag = name::normalize(text);
    let why = if tag.trim().is_empty() || tag.len() > name::MAX_BYTES {
        format!("a tag has from 1 to {} bytes", name::MAX_BYTES)
    } else if tag.contains(char::is_control) || expr::has_expression(&tag) {
        "a tag cannot hold a control character or an expression".into()
    } else {
        return Ok(tag);
    };
    Err(format!("bad tag {}: {why}", quote(text)))
}
