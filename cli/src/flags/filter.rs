//! The flags that choose runs. Each command that has them has variables of its own for them.

use porpoise_schema::RunState;

use super::parse;

/// The query parameters of `/v1/runs`.
#[derive(Clone, Default)]
pub struct Filter(pub Vec<(&'static str, String)>);

impl Filter {
    pub fn has(&self, key: &str) -> bool {
        self.0.iter().any(|(given, _)| *given == key)
    }

    pub fn with(&self, key: &'static str, value: impl ToString) -> Self {
        Self(self.0.iter().cloned().chain([(key, value.to_string())]).collect())
    }

    pub fn pairs(&self) -> Vec<(&str, &str)> {
        self.0.iter().map(|(key, value)| (*key, value.as_str())).collect()
    }
}

/// An empty value would choose every run, as when a script's variable is not set.
fn text(given: &str) -> Result<String, &'static str> {
    Some(given.to_owned()).filter(|text| !text.is_empty()).ok_or("it cannot be empty")
}

macro_rules! filter_flags {
    ($name:ident, $prefix:literal, $workflow:expr, $state:expr) => {
        #[derive(clap::Args)]
        #[command(next_help_heading = "Which runs")]
        pub struct $name {
            /// Only the runs of this workflow
            #[arg(long, env = $workflow, value_parser = parse::segment)]
            workflow: Option<String>,
            /// Only those of workflows whose names hold this, in any letter case
            #[arg(long, env = concat!($prefix, "NAME"), value_name = "TEXT", value_parser = text)]
            name: Option<String>,
            /// Only runs in this state: waiting, running, paused, succeeded, failed, cancelled or skipped
            #[arg(long, env = $state)]
            state: Option<RunState>,
            /// Only runs that are under way and hold a failure
            #[arg(long, env = concat!($prefix, "FAILING"), value_parser = parse::switch())]
            failing: bool,
            /// Only runs started this long ago or later, such as 2d, or from a date in UTC or a time in RFC 3339
            #[arg(long, env = concat!($prefix, "SINCE"), value_name = "WHEN", value_parser = text)]
            since: Option<String>,
            /// Only runs started before that, in the same forms
            #[arg(long, env = concat!($prefix, "UNTIL"), value_name = "WHEN", value_parser = text)]
            until: Option<String>,
            /// Only runs for this logical time: RFC 3339, or in the workflow's time zone a date, DATE..DATE or a date with a time
            #[arg(long, env = concat!($prefix, "TIME"), value_parser = text)]
            time: Option<String>,
            /// Only runs with this param. May repeat
            #[arg(long = "param", env = concat!($prefix, "PARAM"), value_name = "NAME=VALUE", value_parser = parse::assignment)]
            params: Vec<(String, String)>,
            /// Only runs whose version has this tag. May repeat
            #[arg(long = "tag", env = concat!($prefix, "TAG"), value_name = "TAG", value_parser = text)]
            tags: Vec<String>,
            /// Only runs started so: manual, schedule, webhook, backfill, asset, workflow or group
            #[arg(long, env = concat!($prefix, "TRIGGER"), value_parser = text)]
            trigger: Option<String>,
        }

        impl From<$name> for Filter {
            fn from(flags: $name) -> Self {
                let single = [
                    ("workflow", flags.workflow),
                    ("name", flags.name),
                    ("state", flags.state.map(|state| state.to_string())),
                    ("failing", flags.failing.then(|| "true".into())),
                    ("since", flags.since),
                    ("until", flags.until),
                    ("time", flags.time),
                    ("trigger", flags.trigger),
                ];
                let single = single.into_iter().filter_map(|(key, value)| Some((key, value?)));
                let params = flags.params.into_iter().map(|(name, value)| ("param", format!("{name}={value}")));
                Self(single.chain(params).chain(flags.tags.into_iter().map(|tag| ("tag", tag))).collect())
            }
        }
    };
}

filter_flags!(RunsFilter, "PORPOISE_RUNS_", "PORPOISE_WORKFLOW", "PORPOISE_STATE");
filter_flags!(RetryFilter, "PORPOISE_RETRY_", "PORPOISE_RETRY_WORKFLOW", "PORPOISE_RETRY_STATE");
filter_flags!(CancelFilter, "PORPOISE_CANCEL_", "PORPOISE_CANCEL_WORKFLOW", "PORPOISE_CANCEL_STATE");
filter_flags!(LogsFilter, "PORPOISE_LOGS_", "PORPOISE_LOGS_WORKFLOW", "PORPOISE_LOGS_STATE");
