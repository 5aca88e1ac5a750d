//! The small vocabularies that files, records and the API share. Their numbers are stored.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Declares an enum with one spelling for people and one number for the store.
macro_rules! vocabulary {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $number:literal as $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, JsonSchema, ToSchema, prost::Enumeration)]
        #[serde(rename_all = "snake_case")]
        #[repr(i32)]
        pub enum $name {
            $($(#[$doc])* $variant = $number,)+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().find(|value| value.as_str().eq_ignore_ascii_case(text));
                found.copied().ok_or_else(|| format!("expected one of {}", [$($text),+].join(", ")))
            }
        }
    };
}

vocabulary! {
    /// How urgent a run or a task is.
    // The first variant is the default; the numbers give the order, most urgent first.
    Priority {
        Medium = 0 as "medium",
        Highest = -2 as "highest",
        High = -1 as "high",
        Low = 1 as "low",
        Lowest = 2 as "lowest",
    }
}

vocabulary! {
    /// Where a run stands. It is `running` even while its tasks wait.
    RunState {
        Running = 0 as "running",
        Waiting = 1 as "waiting",
        Paused = 2 as "paused",
        Succeeded = 3 as "succeeded",
        Failed = 4 as "failed",
        Cancelled = 5 as "cancelled",
        Skipped = 6 as "skipped",
    }
}

vocabulary! {
    /// Where a task stands.
    TaskState {
        /// Some of its needs have not ended.
        Pending = 0 as "pending",
        /// Held by a delay, a pool or a pause, or waiting for a person or another run.
        Waiting = 1 as "waiting",
        /// Runnable, and waiting for a worker.
        Queued = 2 as "queued",
        Running = 3 as "running",
        Succeeded = 4 as "succeeded",
        Failed = 5 as "failed",
        UpstreamFailed = 6 as "upstream_failed",
        Skipped = 7 as "skipped",
        Cancelled = 8 as "cancelled",
    }
}

vocabulary! {
    /// Where a backfill stands.
    BackfillState {
        Running = 0 as "running",
        /// Each instant has had its turn, and all its runs succeeded.
        Succeeded = 1 as "succeeded",
        /// One of its runs did not succeed, or could not be started.
        Failed = 2 as "failed",
        Cancelled = 3 as "cancelled",
    }
}

vocabulary! {
    /// Which instants of a backfill get a run. One that has a run under way never does.
    Which {
        /// Those that have had no run.
        Missing = 0 as "missing",
        /// Those whose runs all failed or were cancelled.
        Failed = 1 as "failed",
        /// Both of those.
        Unfinished = 2 as "unfinished",
        All = 3 as "all",
    }
}

vocabulary! {
    /// What a token or a person may do in a project.
    Role {
        /// Reads workflows, runs, logs and workers.
        Viewer = 0 as "viewer",
        /// Also starts and controls runs.
        Runner = 4 as "runner",
        /// Also applies workflows, and sets secrets and pools.
        Operator = 1 as "operator",
        /// Also makes tokens and grants, and reads the audit log. An admin of all projects may do everything.
        Admin = 2 as "admin",
        /// Runs the tasks of its groups, and nothing else.
        Worker = 3 as "worker",
    }
}

vocabulary! {
    /// What an alert is about.
    AlertEvent {
        /// A run has failed.
        Failure = 0 as "failure",
        /// A task has failed and has no retry left.
        TaskFailure = 1 as "task_failure",
        /// A run has passed its deadline.
        Late = 2 as "late",
        /// A run has succeeded, and the last one of its workflow to end had failed.
        Recovered = 3 as "recovered",
        /// A task has waited long for a worker, or a run has been set aside.
        Stuck = 4 as "stuck",
        /// An instant of a schedule has had no run.
        SkippedSchedule = 5 as "skipped_schedule",
        /// A worker has stopped renewing its lease.
        WorkerLost = 6 as "worker_lost",
    }
}

vocabulary! {
    /// The service behind a channel.
    ChannelKind {
        Webhook = 0 as "webhook",
        Email = 1 as "email",
        Slack = 2 as "slack",
        Teams = 3 as "teams",
        Dingtalk = 4 as "dingtalk",
        Feishu = 5 as "feishu",
        Wecom = 6 as "wecom",
        Pagerduty = 7 as "pagerduty",
    }
}

impl RunState {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running | Self::Paused)
    }
}

impl TaskState {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Pending | Self::Waiting | Self::Queued | Self::Running)
    }
}
