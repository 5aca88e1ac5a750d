//! A workflow as a whole: its keys, their checks, and the form that is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::{path::Path, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::assets::{self, TriggerForm, TriggeredBy};
use super::checker::Checker;
use super::concurrency::{self, Concurrency, ConcurrencyForm};
use super::deadline::{self, Deadline};
use super::exports::Exports;
use super::group::{self, Subgraph};
use super::limits::{MAX_GRAPH_TASKS, MAX_TAGS};
use super::literals::{legal_name, literal_name, timeout};
use super::param::{self, Param, ParamError, ParamForm};
use super::schedule::{self, Schedule, ScheduleForm};
use super::sharing::{self, Sharing, SharingForm};
use super::syntax::{
    self, At, Description, Diagnostics, Lazy, Named, Node, Read, Report, Text, TimeSpan, choices, decode,
    keys, read_file,
};
use super::task::{DEFAULT_GROUP, Task, TaskKeys, When};
use super::task_list::{self, Checked, HandlerKeys};
use super::tasks::{Body, Child};
use super::webhook::{self, Webhook, WebhookKeys};
use super::{include, is_default, paths, renumber};
use crate::name::{self, quote};
use crate::project::Project;
use crate::state::Priority;
use crate::{api, expr};

/// A checked workflow: its graph has no cycle, and every name in it exists.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    /// Files and folders, relative to the workflow file. The tasks' requirements files and dbt projects are among them.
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
    #[serde(default, skip_serializing_if = "is_default")]
    pub groups: Vec<Subgraph>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub outputs: Exports,
    /// What a successful run saves for the next.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: Exports,
    #[serde(default, skip_serializing_if = "is_default")]
    pub triggered_by: Option<TriggeredBy>,
    /// Those that its expressions name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub calendars: BTreeSet<String>,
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
        for task in self.tasks.iter_mut().chain(self.groups.iter_mut().flat_map(|group| &mut group.tasks)) {
            let Body::Dependent(dependent) = &mut task.body else { continue };
            dependent.upstreams.iter_mut().for_each(|it| it.workflow = project.resolve(&it.workflow));
        }
    }

    /// Its tasks, and then its handlers.
    pub fn all_tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().chain(&self.handlers)
    }

    /// Those, and then the tasks of its groups.
    pub fn every_task(&self) -> impl Iterator<Item = &Task> {
        self.all_tasks().chain(self.groups.iter().flat_map(|group| &group.tasks))
    }

    /// The name of what runs for its group or its graph, which no workflow can have.
    pub fn part_name(&self, task: &str) -> String {
        format!("{}[{task}]", self.name)
    }

    /// What runs for one of its groups. It has nothing that a run of a group takes from its parent.
    pub fn group(&self, index: u32) -> Option<Self> {
        let Subgraph { name, tasks, outputs, within } = self.groups.get(index as usize)?.clone();
        let (first, mut groups) = (index.checked_sub(within)? as usize, Vec::new());
        if within > 0 {
            groups.resize_with(first, Subgraph::default);
            groups.extend_from_slice(&self.groups[first..index as usize]);
        }
        let (name, tags, timezone) = (self.part_name(&name), self.tags.clone(), self.timezone.clone());
        Some(Self {
            name,
            tags,
            timezone,
            on_failure: self.on_failure,
            tasks,
            groups,
            outputs,
            ..Self::default()
        })
    }

    /// For the group of a `dbt` task's nodes, with a task for each of those that are `listed`.
    pub fn with_nodes(self, listed: &str) -> Result<Self, String> {
        Ok(Self { tasks: group::dbt_nodes(&self.tasks[0], listed)?, ..self })
    }

    /// Something that it has, and that a gateway of format 4 would run wrongly or not at all.
    pub fn needs_format_5(&self) -> Option<&'static str> {
        let any = |has: fn(&Task) -> bool| self.all_tasks().any(has);
        let has_calendar = |it: &Schedule| it.calendar.is_some() || !it.business_days.is_empty();
        let is_child = |&task: &u32| matches!(self.tasks[task as usize].body, Body::Workflow(_));
        let mut inputs =
            self.all_tasks().flat_map(|task| task.body.script()).flat_map(|script| &script.inputs);
        let features = [
            (any(|task| task.when == When::AllSucceeded), "`when: all_succeeded`"),
            (!self.vars.is_empty(), "`vars`"),
            (!self.outputs.is_empty() || !self.state.is_empty(), "`outputs` or `state`"),
            (self.triggered_by.is_some() || any(|task| !task.produces.is_empty()), "an asset"),
            (!self.calendars.is_empty() || self.schedule.as_ref().is_some_and(has_calendar), "a calendar"),
            (any(|task| task.resources.is_some() || task.body.has_image()), "`resources` or `image`"),
            (any(|task| task.skip_code.is_some()), "`skip_code`"),
            (any(|task| task.poll.is_some()), "`poll`"),
            (
                any(|task| task.body.is_of_format_5()),
                "a group, a `definition`, `dbt`, `email`, `load` or `assert`",
            ),
            (inputs.any(is_child), "a child run in `inputs`"),
        ];
        features.into_iter().find_map(|(has, what)| has.then_some(what))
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

    pub fn describe_graph(&self) -> api::Graph {
        let tasks = self
            .tasks
            .iter()
            .map(|task| api::GraphTask { name: task.name.clone(), needs: task.needs.clone() });
        api::Graph { tasks: tasks.collect() }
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
        let mut workflow = Self { tasks, handlers, ..self.clone() };
        [&mut workflow.outputs, &mut workflow.state]
            .into_iter()
            .for_each(|it| renumber::list(&mut it.reads, &numbers));
        Ok(workflow)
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
        /// Assets whose updates start a run, or the full rule.
        triggered_by: At<TriggerForm>,
        /// What a run that has succeeded gives its parent.
        outputs: At<Named<Node>>,
        /// What a run that has succeeded saves. Later runs read it as `state.NAME`.
        state: At<Named<Node>>,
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
    let workflow = include::merged(text, &mut report).and_then(|root| check(&root, None, &mut report));
    report.finish(workflow)
}

/// The same for a graph that a task of `parent` has decided. It takes its name, and by default its worker group and its
/// time zone, from those.
pub fn parse_graph(source: &str, parent: &Workflow, task: &Task) -> Result<Workflow, Diagnostics> {
    const REFUSED: [&str; 9] = [
        "schedule",
        "webhook",
        "triggered_by",
        "state",
        "concurrency",
        "shared_with",
        "priority",
        "files",
        "include",
    ];
    let text = decode(source.as_bytes())?;
    let mut report = Report::new(text);
    let root = syntax::parse((0, text), &mut Default::default(), &mut report);
    for entry in root.iter().flat_map(Node::written_keys).filter(|entry| REFUSED.contains(&&*entry.key)) {
        let message = format!("a graph that is decided at run time cannot have `{}`", entry.key);
        report.advise(entry.place, message, "that is for its parent to say");
    }
    if let Some(extra) = root.as_ref().and_then(|root| root.get("tasks")?.written_keys().get(MAX_GRAPH_TASKS))
    {
        let message = format!("a graph that is decided at run time is limited to {MAX_GRAPH_TASKS} tasks");
        report.advise(extra.place, message, "use `for_each`");
    }
    let graph =
        root.filter(|_| report.is_clean()).and_then(|root| check(&root, Some((parent, task)), &mut report));
    report.finish(graph)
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
fn check(root: &Node, parent: Option<(&Workflow, &Task)>, report: &mut Report) -> Option<Workflow> {
    let keys = WorkflowKeys::read(root, report)?;
    // A key that was misspelled or refused has been reported, and is not missing as well.
    if report.is_clean() {
        if keys.name.is_none() && parent.is_none() {
            report.advise(root.place, "the workflow has no `name`", "add one, as in `name: nightly-sales`");
        }
        if keys.tasks.as_ref().is_none_or(|tasks| tasks.0.is_empty()) {
            let help = "add one, as in `tasks: {hello: {shell: echo hello}}`";
            report.advise(root.place, "the workflow has no `tasks`", help);
        }
    }
    let name = keys.name.and_then(|name| legal_name(&name, report));
    let name = parent.map(|(parent, task)| parent.part_name(&task.name)).or(name);
    let timezone = keys.timezone.and_then(|zone| timezone(&zone, report));
    let timezone =
        timezone.unwrap_or_else(|| parent.map_or("UTC", |(parent, _)| &parent.timezone).to_owned());
    report.state = keys.state.iter().flat_map(|state| &state.0).map(|(key, _)| key.to_string()).collect();
    let mut files: Vec<_> =
        keys.files.iter().flatten().filter_map(|path| paths::check("files", path, report)).collect();
    let tags = tags(&keys.tags.unwrap_or_default(), report);
    let timeout = keys.timeout.and_then(|span| timeout(&span, report));
    let group = keys.group.and_then(|name| literal_name("group", &name, report));
    let group = group.unwrap_or_else(|| parent.map_or(DEFAULT_GROUP, |(_, task)| &task.group).to_owned());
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
    let declared = keys.tasks?;
    let Checked { tasks, handlers, groups, names } =
        task_list::check(&declared.0, handlers, keys.defaults.as_ref(), &group, &param_names, report)?;
    let every_task = || tasks.iter().chain(&handlers).chain(groups.iter().flat_map(|group| &group.tasks));
    files.extend(unlisted_files(&files, every_task()));
    let amounts =
        std::collections::BTreeSet::from_iter(every_task().filter_map(|task| task.resources.as_deref()));
    if let Some((first, _)) = declared.0.first().filter(|_| amounts.len() > super::MAX_AMOUNTS) {
        let message = format!(
            "its tasks ask for {} different `resources`; the limit is {}",
            amounts.len(),
            super::MAX_AMOUNTS
        );
        report.advise(first.place, message, "round them to a few sizes");
    }
    let produced = Vec::from_iter(every_task().flat_map(|task| &task.produces));
    let triggered_by =
        keys.triggered_by.and_then(|form| assets::check_trigger(&form, &params, &produced, report));
    let [outputs, state] = [keys.outputs, keys.state].map(|written| {
        let checker = &mut Checker::new(&param_names, Some(&names));
        written.map(|written| Exports::check(&written, checker, report)).unwrap_or_default()
    });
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
        groups,
        outputs,
        state,
        triggered_by,
        calendars: std::mem::take(&mut report.calendars),
    })
}

/// The requirements files and the folders of dbt that `files` does not name.
fn unlisted_files<'a>(files: &[String], tasks: impl Iterator<Item = &'a Task>) -> Vec<String> {
    let mut named = BTreeSet::new();
    for task in tasks {
        named.extend(task.body.script().and_then(|script| script.requirements()?.file()));
        // With a `workdir` or `inputs`, the project may be there.
        if let Body::Dbt(typed) = &task.body
            && typed.process.workdir.is_none()
            && task.outer_inputs().is_empty()
        {
            let is_beside =
                |path: &&str| !path.is_empty() && !path.starts_with('/') && !expr::has_expression(path);
            named.extend([&*typed.work.project, &typed.work.profiles_dir].into_iter().filter(is_beside));
        }
    }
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
