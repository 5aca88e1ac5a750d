//! The flags that reach a gateway, or one run in it.

use std::path::PathBuf;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use porpoise_schema::Project;

use super::parse;

/// Which gateway a client talks to.
#[derive(Args)]
pub struct Connection {
    /// The gateway [default: the one you run on this machine; with a token, http://127.0.0.1:7470]
    #[arg(long, env = "PORPOISE_URL", value_parser = parse::url, help_heading = "Connection")]
    pub url: Option<String>,
    /// The project to act in [default: default]
    #[arg(long, env = "PORPOISE_PROJECT", value_name = "NAME", value_parser = parse::project, help_heading = "Connection")]
    pub project: Option<Project>,
    #[command(flatten)]
    pub access: Access,
}

/// How a client or worker proves who it is, and whom it trusts.
#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct Access {
    /// Your token. Prefer the variable: other users can read a command line
    #[arg(long, env = "PORPOISE_TOKEN", hide_env_values = true, value_parser = NonEmptyStringValueParser::new())]
    pub token: Option<String>,
    /// Reach the gateway that is running on this data folder
    #[arg(long, env = "PORPOISE_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Trust the certificates in this PEM file for the gateway's TLS
    #[arg(long, env = "PORPOISE_CA_CERT", value_name = "FILE")]
    pub ca_cert: Option<PathBuf>,
}

/// The arguments of a command that takes a run and nothing more.
#[derive(Args)]
pub struct OneRun {
    /// The run's id
    #[arg(value_parser = parse::segment)]
    pub run: String,
    #[command(flatten)]
    pub connection: Connection,
}
