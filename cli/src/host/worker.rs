//! A worker's flags, and how they become its configuration.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use porpoise_schema::resources::{parse_cores, parse_memory};
use porpoise_schema::units::{parse_duration, parse_size};
use porpoise_schema::workflow::DEFAULT_GROUP;
use porpoise_schema::{Project, name};
use porpoise_worker::{Config, ContainerEngine};

use crate::error::{Error, Result, with_causes};
use crate::flags::parse;

#[derive(clap::Args)]
#[command(next_help_heading = "Worker")]
pub struct Flags {
    /// Run this group's tasks too. May repeat
    #[arg(long = "group", env = "PORPOISE_GROUP", value_name = "GROUP", value_delimiter = ',', value_parser = name::check)]
    groups: Vec<String>,
    /// Run only the named groups, and not `default`
    #[arg(long, env = "PORPOISE_EXCLUSIVE", value_parser = parse::switch())]
    exclusive: bool,
    /// The name in lists and reasons [default: the host's]
    #[arg(long, env = "PORPOISE_NAME")]
    name: Option<String>,
    /// How long the worker may be silent before its tasks go elsewhere [default: 60s]
    #[arg(long, env = "PORPOISE_LEASE", value_name = "DURATION", value_parser = parse_duration)]
    lease: Option<Duration>,
    /// Run only one task at a time above this load average; `inf` turns that off [default: twice the cores]
    #[arg(long, env = "PORPOISE_MAX_LOAD", value_name = "X", value_parser = load)]
    max_load: Option<f64>,
    /// Take no tasks while less memory than this is available [default: 300MB]
    #[arg(long, env = "PORPOISE_RESERVE_MEMORY", value_name = "SIZE", value_parser = parse_size)]
    reserve_memory: Option<u64>,
    /// Run tasks as this user; the worker must be root, or have the capabilities for it
    #[arg(long, env = "PORPOISE_TASK_USER", value_name = "USER")]
    task_user: Option<String>,
    /// Run this project's tasks as a user of their own, out of other projects' reach. Needs --task-user. May repeat
    #[arg(long = "project-user", env = "PORPOISE_PROJECT_USER", value_name = "PROJECT=USER")]
    #[arg(value_delimiter = ',', value_parser = project_user)]
    project_users: Vec<(Project, String)>,
    /// Where attempts get their folders [default: the system's temporary folder]
    #[arg(long, env = "PORPOISE_WORK_DIR", value_name = "DIR")]
    work_dir: Option<PathBuf>,
    /// How long tasks may go on after SIGTERM before they are handed back [default: 60s]
    #[arg(long, env = "PORPOISE_DRAIN_GRACE", value_name = "DURATION", value_parser = parse_duration)]
    drain_grace: Option<Duration>,
    #[command(flatten)]
    tasks: TaskFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Tasks")]
pub struct TaskFlags {
    /// How many tasks run at once [default: 16]
    #[arg(long, env = "PORPOISE_SLOTS", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    slots: Option<u32>,
    /// The cores that tasks with `resources` share [default: the machine's]
    #[arg(long, env = "PORPOISE_CPU", value_name = "CORES", value_parser = parse_cores)]
    cpu: Option<u64>,
    /// The memory that they share [default: the machine's]
    #[arg(long, env = "PORPOISE_MEMORY", value_name = "SIZE", value_parser = parse_memory)]
    memory: Option<u64>,
    /// The GPUs that they are given, such as 0,1, or "" for none [default: the machine's]
    #[arg(long, env = "PORPOISE_GPUS", value_name = "LIST")]
    gpus: Option<String>,
    /// Run tasks that have an `image`, with docker or podman
    #[arg(long, env = "PORPOISE_CONTAINERS", value_name = "ENGINE")]
    containers: Option<ContainerEngine>,
    /// Give tasks this variable of the worker's environment. May repeat
    #[arg(long, env = "PORPOISE_PASS_ENV", value_name = "NAME", value_delimiter = ',')]
    pass_env: Vec<String>,
    /// Cut an attempt's log at this size [default: 64MiB]
    #[arg(long, env = "PORPOISE_LOG_LIMIT", value_name = "SIZE", value_parser = parse_size)]
    log_limit: Option<u64>,
    /// How long a stopped task has between SIGTERM and SIGKILL [default: 5s]
    #[arg(long, env = "PORPOISE_KILL_GRACE", value_name = "DURATION", value_parser = parse_duration)]
    kill_grace: Option<Duration>,
    /// How long a Python process is kept for further calls of functions [default: 60s]
    #[arg(long, env = "PORPOISE_WARM_FOR", value_name = "DURATION", value_parser = parse_duration)]
    warm_for: Option<Duration>,
    /// The most memory that kept processes hold together [default: 2GiB]
    #[arg(long, env = "PORPOISE_WARM_MEMORY", value_name = "SIZE", value_parser = parse_size)]
    warm_memory: Option<u64>,
}

pub fn failure(error: porpoise_worker::Error) -> Error {
    match error {
        porpoise_worker::Error::Config(message) => Error::Input(message),
        other => Error::Failed(with_causes(&other)),
    }
}

impl Flags {
    /// A worker's configuration, but for where it connects and as whom.
    pub fn settings(self) -> Result<Config> {
        let mut groups = self.groups;
        if !self.exclusive {
            groups.push(DEFAULT_GROUP.into());
        } else if groups.is_empty() {
            return Err(Error::Input("--exclusive needs at least one --group".into()));
        }
        groups.sort();
        groups.dedup();
        let mut project_users = BTreeMap::new();
        for (project, user) in self.project_users {
            if project_users.insert(project.to_string(), user.clone()).is_some_and(|other| other != user) {
                return Err(Error::Input(format!("--project-user gives {project} two users")));
            }
        }
        let base = self.tasks.settings();
        Ok(Config {
            groups,
            name: self.name,
            lease: self.lease.unwrap_or(base.lease),
            max_load: self.max_load.or(base.max_load),
            reserve_memory: self.reserve_memory.unwrap_or(base.reserve_memory),
            task_user: self.task_user,
            project_users,
            work_dir: self.work_dir,
            drain_grace: self.drain_grace.unwrap_or(base.drain_grace),
            ..base
        })
    }
}

impl TaskFlags {
    pub fn settings(self) -> Config {
        let base = Config::new(Vec::new(), String::new());
        Config {
            slots: self.slots.unwrap_or(base.slots),
            millicores: self.cpu,
            memory: self.memory,
            gpus: self.gpus.map(|list| list.split_terminator(',').map(|it| it.trim().to_owned()).collect()),
            containers: self.containers,
            pass_env: self.pass_env,
            log_limit: self.log_limit.unwrap_or(base.log_limit),
            kill_grace: self.kill_grace.unwrap_or(base.kill_grace),
            warm_for: self.warm_for.unwrap_or(base.warm_for),
            warm_memory: self.warm_memory.unwrap_or(base.warm_memory),
            ..base
        }
    }
}

fn project_user(text: &str) -> std::result::Result<(Project, String), String> {
    let parts = text.rsplit_once('=').filter(|(_, user)| !user.trim().is_empty());
    let (project, user) = parts.ok_or("expected PROJECT=USER")?;
    Ok((project.trim().parse::<Project>().map_err(|error| error.to_string())?, user.trim().to_owned()))
}

fn load(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().ok().filter(|load| *load >= 0.0).ok_or("expected a number that is not negative, or `inf`")
}
