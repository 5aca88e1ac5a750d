//! The keys of a workflow file. One declaration gives the reader, its hints and the JSON Schema, whose
//! descriptions are the comments here.

use schemars::JsonSchema;

use self::bodies::{ApprovalKeys, ChildKeys, FlinkKeys, HttpKeys, MrKeys, ProcedureKeys, SparkKeys, SqlKeys};
use self::dependent::DependentKeys;
use self::runs::{ConcurrencyForm, HandlerKeys};
use self::triggers::{ScheduleForm, WebhookKeys};
use super::diagnostic::Report;
use super::node::{Content, Node};
use super::param::Type;
use super::read::{At, Named, Prose, Read, Span, Text, Unread, choice, entries, unknown_key};
use super::{OnFailure, OnLost, When};
use crate::Priority;

/// Declares a mapping with fixed keys. A key that is absent, or whose value was refused, is `None`.
macro_rules! keys {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $key:ident: $type:ty,)* }) => {
        #[derive(Default, JsonSchema)]
        #[schemars(deny_unknown_fields, extend("patternProperties" = { "^(x-|\\$schema$)": true }))]
        $(#[$meta])*
        pub(in crate::workflow) struct $name {
            $($(#[$doc])* pub $key: Option<$type>,)*
        }

        impl Read for $name {
            fn read(node: &Node, report: &mut Report) -> Option<Self> {
                let mut keys = Self::default();
                for entry in entries(node, report)? {
                    match &*entry.key {
                        $(key if key == stringify!($key).strip_prefix("r#").unwrap_or(stringify!($key)) => {
                            keys.$key = Read::read(&entry.value, report);
                        })*
                        _ => unknown_key(entry, &[$(stringify!($key)),*], report),
                    }
                }
                Some(keys)
            }
        }
    };
}

// After the macro, which it uses.
pub(super) mod bodies;
pub(super) mod dependent;
pub(super) mod runs;
pub(super) mod triggers;

keys! {
    /// A Porpoise workflow: tasks, and the order in which they run.
    #[schemars(rename = "Workflow", extend("required" = ["name", "tasks"]))]
    WorkflowKeys {
        /// In any script, and with spaces if you like, but without `/` or `[`.
        name: At<Text>,
        description: Prose,
        /// The priority of its runs. The default is medium.
        priority: Priority,
        /// The worker group of the tasks that name none.
        group: At<Text>,
        /// The IANA zone of the schedule and of `run.time`, such as Europe/Berlin. The default is UTC.
        timezone: At<Text>,
        /// Each param's default, or its full declaration.
        params: Named<ParamForm>,
        /// Files and folders, relative to this file, that every attempt finds in its folder.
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
        timeout: At<Span>,
        /// Settings for the tasks that do not give their own.
        defaults: Unread<TaskKeys>,
        /// The tasks, by name.
        tasks: Named<Unread<TaskKeys>>,
        handlers: HandlerKeys,
    }
}

keys! {
    /// A task has exactly one of the keys that give it a type.
    #[schemars(rename = "Task")]
    TaskKeys {
        /// A script for `bash -eo pipefail`.
        shell: At<Text>,
        /// A script for `python3`.
        python: At<Text>,
        /// Does nothing, on a worker.
        noop: Nothing,
        http: At<Box<HttpKeys>>,
        sql: At<Box<SqlKeys>>,
        procedure: At<Box<ProcedureKeys>>,
        spark: At<Box<SparkKeys>>,
        flink: At<Box<FlinkKeys>>,
        mr: At<Box<MrKeys>>,
        workflow: At<Box<ChildKeys>>,
        approval: At<Box<ApprovalKeys>>,
        dependent: At<Box<DependentKeys>>,
        description: Prose,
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
        /// The program and arguments that run the script.
        interpreter: At<Vec<At<Text>>>,
        /// The number of attempts after the first, or the full policy.
        retry: RetryForm,
        /// How long one attempt may run. Time in the queue does not count.
        timeout: At<Span>,
        /// How long to wait before the first attempt.
        delay: Span,
        on_lost: OnLost,
    }
}

keys! {
    #[schemars(rename = "ForEach", extend("required" = ["items"]))]
    ForEachKeys {
        /// A list, or an expression that gives one.
        items: Node,
        /// How many items may be under way at once. The default and the most is 1000.
        limit: At<u32>,
    }
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub(super) enum ForEachForm {
    Full(ForEachKeys),
    #[schemars(extend("type" = ["array", "string"]))]
    Items(Node),
}

impl Read for ForEachForm {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        match node.content {
            Content::Mapping(_) => ForEachKeys::read(node, report).map(Self::Full),
            _ => Some(Self::Items(node.clone())),
        }
    }
}

keys! {
    #[schemars(rename = "Retry", extend("required" = ["times"]))]
    RetryKeys {
        /// The number of attempts after the first.
        times: At<u32>,
        /// The wait before the first retry. The default is none.
        delay: Span,
        /// What each wait is multiplied by to give the next. The default is 1.
        backoff: At<f64>,
        /// The longest wait. The default is 1h, or `delay` if that is longer.
        max_delay: At<Span>,
    }
}

keys! {
    #[schemars(rename = "Param")]
    ParamKeys {
        /// The default is the type of `default`.
        r#type: Type,
        /// May hold expressions, which can use `run` and the params above this one.
        default: Node,
        /// If true, every start must give a value.
        required: At<bool>,
        /// The only values allowed.
        r#enum: At<Vec<Node>>,
        description: Prose,
    }
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub(super) enum ParamForm {
    Full(ParamKeys),
    #[schemars(extend("not" = { "type": "object" }))]
    Default(Node),
}

impl Read for ParamForm {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        match node.content {
            Content::Mapping(_) => ParamKeys::read(node, report).map(Self::Full),
            _ => Some(Self::Default(node.clone())),
        }
    }
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub(super) enum RetryForm {
    Full(RetryKeys),
    Times(At<u32>),
}

impl Read for RetryForm {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        if !matches!(node.content, Content::Mapping(_)) {
            return At::read(node, report).map(Self::Times);
        }
        let keys = RetryKeys::read(node, report)?;
        if keys.times.is_none() && report.is_clean() {
            return report.refuse(
                node.place,
                "`retry` has no `times`",
                "add the number of attempts after the first",
            );
        }
        Some(Self::Full(keys))
    }
}

#[derive(JsonSchema)]
#[schemars(inline, deny_unknown_fields)]
pub(super) struct Nothing {}

impl Read for Nothing {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        if !matches!(node.content, Content::Null | Content::Mapping(_)) {
            return report.refuse(node.place, "`noop` takes no value", "write `noop: {}`");
        }
        entries(node, report)?.for_each(|entry| unknown_key(entry, &[], report));
        Some(Self {})
    }
}

impl Read for Priority {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        let ranked = [Self::Highest, Self::High, Self::Medium, Self::Low, Self::Lowest];
        choice(node, &ranked.map(|priority| (priority.as_str(), priority)), report)
    }
}

impl Read for OnFailure {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        choice(node, &[("continue", Self::Continue), ("stop", Self::Stop)], report)
    }
}

impl Read for When {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        let choices = [
            ("success", Self::Success),
            ("failure", Self::Failure),
            ("finished", Self::Finished),
            ("always", Self::Always),
        ];
        choice(node, &choices, report)
    }
}

impl Read for OnLost {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        choice(node, &[("retry", Self::Retry), ("fail", Self::Fail)], report)
    }
}

impl Read for Type {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        choice(node, &Self::ALL.map(|kind| (kind.as_str(), kind)), report)
    }
}
