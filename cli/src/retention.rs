//! The flags that say how much history a gateway keeps.

use std::time::Duration;

use porpoise_gateway::Retention;
use porpoise_schema::units::parse_duration;

#[derive(clap::Args)]
#[group(id = "retention-flags")]
pub struct Flags {
    /// Delete runs that ended longer ago than this, such as 90d [default: keep them]
    #[arg(long, env = "PORPOISE_RETAIN_FOR", value_name = "DURATION", value_parser = parse_duration)]
    retain_for: Option<Duration>,
    /// Delete all but this many of each workflow's ended runs [default: keep them]
    #[arg(long, env = "PORPOISE_RETAIN_RUNS", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    retain_runs: Option<u32>,
}

impl From<Flags> for Retention {
    fn from(flags: Flags) -> Self {
        Self { age: flags.retain_for, runs: flags.retain_runs }
    }
}
