//! What every task has, whatever its type.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::assets::Assets;
use super::checker::Checker;
use super::condition::Condition;
use super::for_each::{ForEach, ForEachForm};
use super::is_default;
use super::poll::PollForm;
use super::process::ProcessKeys;
use super::requirements::RequirementsForm;
use super::resources::ResourcesKeys;
use super::retry::{Retry, RetryForm};
use super::syntax::{At, Description, Lazy, Named, Node, Report, Text, TimeSpan, choices, keys};
use super::tasks::{Body, TypeKeys};
use crate::expr::Expressions;
use crate::{resources::Resources, state::Priority};

/// The group of tasks that name none. It runs on any worker that is not exclusive.
pub const DEFAULT_GROUP: &str = "default";

/// A task, with the workflow's defaults applied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// Indexes into the workflow's tasks, ascending and without repeats.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs: Vec<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: When,
    #[serde(default, skip_serializing_if = "is_default")]
    pub condition: Option<Condition>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub for_each: Option<Box<ForEach>>,
    #[serde(default = "yes", skip_serializing_if = "bool::clone")]
    pub enabled: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_failure: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: Priority,
    #[serde(default = "default_group", skip_serializing_if = "is_default_group")]
    pub group: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry: Retry,
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<Duration>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub delay: Option<Duration>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_lost: OnLost,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pool: Option<String>,
    /// Set if it is a handler.
    #[serde(default, skip_serializing_if = "is_default")]
    pub handles: Option<Occasion>,
    /// The wait after a try that has failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub poll: Option<Duration>,
    /// The assets that its success updates, ascending.
    #[serde(default, skip_serializing_if = "is_default")]
    pub produces: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Option<Box<Resources>>,
    /// The exit code by which it skips itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_code: Option<i32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) outer: Option<Box<Outer>>,
    pub body: Body,
}

/// The tasks outside its group that a task names, ascending.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Outer {
    pub reads: Vec<String>,
    pub inputs: Vec<String>,
}

impl Task {
    /// The room that it needs on a worker.
    pub fn demand(&self) -> Resources {
        self.resources.as_deref().copied().unwrap_or_default()
    }

    /// The tasks outside its group that its expressions name. The scope must hold them.
    pub fn outer_reads(&self) -> &[String] {
        self.outer.as_ref().map_or(&[], |outer| &outer.reads)
    }

    /// Those whose artifacts it gets.
    pub fn outer_inputs(&self) -> &[String] {
        self.outer.as_ref().map_or(&[], |outer| &outer.inputs)
    }

    /// All that it has, under any key.
    pub fn expressions(&self) -> Expressions {
        Expressions::of(&(&self.body, &self.for_each))
            .and(self.condition.as_ref().map(Condition::source))
            .and(self.for_each.as_deref().and_then(ForEach::source))
            .and(self.body.assertion().map(Condition::source))
    }
}

/// Which endings of its needs let a task run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum When {
    /// None failed, and not all were skipped.
    #[default]
    Success,
    /// One of them failed.
    Failure,
    /// None was kept from running by a failure, and not all were skipped. They may have failed themselves.
    Finished,
    /// Any.
    Always,
    /// None failed, and none was skipped.
    AllSucceeded,
}

impl When {
    /// Whether a need that has failed keeps the task from running.
    pub fn stops_at_failure(self) -> bool {
        matches!(self, Self::Success | Self::AllSucceeded)
    }

    /// Whether a failure further up does.
    pub fn stops_at_upstream_failure(self) -> bool {
        self.stops_at_failure() || self == Self::Finished
    }

    /// Whether the task is skipped because this many of all its needs were.
    pub fn follows_skips(self, skipped: usize, all: usize) -> bool {
        skipped > 0 && (self == Self::AllSucceeded || skipped == all && self.stops_at_upstream_failure())
    }
}

/// What happens to a task whose worker is lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnLost {
    /// It runs again elsewhere, without using up a retry.
    #[default]
    Retry,
    /// It fails, and is not retried: for work that must never repeat.
    Fail,
}

/// What a handler is for. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    Late = 0,
    Failure = 1,
    Success = 2,
}

impl Occasion {
    pub const ALL: [Self; 3] = [Self::Late, Self::Failure, Self::Success];

    /// The name of its handler, which no other task can have.
    pub fn task_name(self) -> &'static str {
        ["handlers[late]", "handlers[failure]", "handlers[success]"][self as usize]
    }
}

fn yes() -> bool {
    true
}

fn default_group() -> String {
    DEFAULT_GROUP.to_owned()
}

fn is_default_group(group: &str) -> bool {
    group == DEFAULT_GROUP
}

keys! {
    /// A task has exactly one of the keys that give it a type.
    #[schemars(rename = "Task")]
    TaskKeys {
        ..types: TypeKeys,
        /// Makes it a group of these tasks, by name. With `for_each` they run once for each item.
        tasks: At<Named<Lazy<TaskKeys>>>,
        /// What a group gives the tasks that follow it.
        outputs: At<Named<Node>>,
        description: Description,
        /// The tasks that must end first.
        needs: Vec<At<Text>>,
        when: When,
        /// An expression that gives a boolean. If it is false, the task is skipped.
        r#if: At<Text>,
        /// Runs the task once for each element of a list.
        for_each: At<ForEachForm>,
        /// If false, the task does not run, and counts as a success for those that need it.
        enabled: bool,
        /// If true, this task's failure does not fail the run.
        allow_failure: bool,
        /// Its priority among the tasks of its run. The default is medium.
        priority: Priority,
        /// If its process exits with this code, from 1 to 255, the task is skipped and does not fail.
        skip_code: At<i32>,
        /// The worker group that runs it.
        group: At<Text>,
        /// Each attempt needs a place in this pool, which other workflows may share.
        pool: At<Text>,
        /// Environment variables. Any value can be passed here safely.
        env: Named<At<Text>>,
        /// A folder on the worker to run in, in place of a fresh one.
        workdir: At<Text>,
        /// Files, folders and patterns that are kept when the task succeeds, relative to the folder that it ran in.
        artifacts: At<Vec<At<Text>>>,
        /// Ancestors whose artifacts it finds in its folder.
        inputs: At<Vec<At<Text>>>,
        /// The program and arguments that run the script, or the Python that calls the function.
        interpreter: At<Vec<At<Text>>>,
        /// The packages that a `function` or `python` task needs: a list, or the path of a requirements file.
        requirements: At<RequirementsForm>,
        /// The processors, memory and GPUs that it needs.
        resources: At<ResourcesKeys>,
        /// The image of a container that a script or a function runs in.
        image: At<Text>,
        /// The number of attempts after the first, or the full policy.
        retry: RetryForm,
        /// How long one attempt may run. Time in the queue does not count.
        timeout: At<TimeSpan>,
        /// How long to wait before the first attempt.
        delay: TimeSpan,
        on_lost: OnLost,
        /// How long to wait before trying again while it fails, or the full rule. Its `timeout` is then for all tries.
        poll: At<PollForm>,
        /// The assets that are updated when it succeeds.
        produces: Assets,
    }
}

choices!(
    When: "success" => Success, "failure" => Failure, "finished" => Finished, "always" => Always,
    "all_succeeded" => AllSucceeded
);
choices!(OnLost: "retry" => Retry, "fail" => Fail);
choices!(Priority: "highest" => Highest, "high" => High, "medium" => Medium, "low" => Low, "lowest" => Lowest);

impl TaskKeys {
    pub(super) fn check_body(&self, defaults: &Self, checker: &mut Checker, report: &mut Report) -> Body {
        let properties = self.types.properties();
        if let Some(form) =
            self.requirements.as_ref().filter(|_| !properties.runs_python && report.is_clean())
        {
            let message = format!("a task of type `{}` cannot have `requirements`", properties.key);
            report.advise(form.place, message, "they are for `function` and `python` tasks");
        }
        if let Some(list) =
            self.interpreter.as_ref().filter(|_| !properties.is_interpreted && report.is_clean())
        {
            report.advise(list.place, "this task has no script for an `interpreter` to run", "remove it");
        }
        self.check_image(defaults, report);
        let body = self.types.check(&self.process(defaults), checker, report);
        if body.script().is_none() {
            if let Some(list) = self.artifacts.as_ref().or(self.inputs.as_ref()).filter(|_| report.is_clean())
            {
                let help = "remove the key";
                report.advise(list.place, "this task has no folder for `artifacts` or `inputs`", help);
            }
            // A `noop` often stands in for a script, so its settings are checked although no process gets them.
            self.process(&Self::default()).check_settings(checker, report);
        }
        body
    }

    fn check_image(&self, defaults: &Self, report: &mut Report) {
        let (keys, task_type) = (self.process(defaults), self.types.properties().key);
        if keys.image.is_none() {
            if let Some(image) =
                self.image.as_ref().filter(|it| !it.is_empty() && task_type != "noop" && report.is_clean())
            {
                let message = format!("a task of type `{task_type}` cannot have an `image`");
                report.advise(image.place, message, "it is for `shell`, `python` and `function` tasks");
            }
            return;
        }
        if let Some(workdir) = keys.workdir {
            let help = "no folder of the worker's is put into a container: use `cd` in the script";
            report.advise(workdir.place, "a task with an `image` cannot have a `workdir`", help);
        }
        if let Some(form) = keys.requirements {
            let help = "install the packages in the image";
            report.advise(form.place, "a task with an `image` cannot have `requirements`", help);
        }
    }

    fn process<'a>(&'a self, defaults: &'a Self) -> ProcessKeys<'a> {
        let properties = self.types.properties();
        let requirements = self.requirements.as_ref().or(defaults.requirements.as_ref());
        let takes_image = ["shell", "python", "function"].contains(&properties.key);
        ProcessKeys {
            image: self.image.as_ref().or(defaults.image.as_ref()).filter(|it| takes_image && !it.is_empty()),
            is_interpreted: properties.is_interpreted,
            requirements: requirements.filter(|_| properties.runs_python),
            env: [defaults.env.as_ref(), self.env.as_ref()],
            interpreter: self.interpreter.as_ref().or(defaults.interpreter.as_ref()),
            workdir: self.workdir.as_ref().or(defaults.workdir.as_ref()),
            artifacts: self.artifacts.as_ref().or(defaults.artifacts.as_ref()).map_or(&[], |list| list),
            inputs: self.inputs.as_ref().map_or(&[], |list| list),
        }
    }
}
