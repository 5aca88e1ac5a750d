//! What the attempts on one worker share.

use std::{env, ffi::OsStr, os::unix::ffi::OsStrExt};

use tokio::sync::{Mutex, watch};

use crate::environments::Environments;
use crate::executors::{self, Installed};
use crate::supervisor::{Supervisors, env_entry};
use crate::{config::Config, error::Error, fitness::Fitness, link::SideChannel, machine::Account};
use crate::{session::LeaseDeadlines, transfer::BlobCache, warm::Pool, workspace::Workspace};

/// The worker's variables that every task gets, besides those that start with `LC_`.
const INHERITED: [&str; 5] = ["PATH", "HOME", "LANG", "LANGUAGE", "TZ"];

pub(crate) struct Shared {
    pub config: Config,
    pub supervisors: Supervisors,
    pub warm: Pool,
    pub environments: Environments,
    pub side: watch::Sender<SideChannel>,
    pub deadlines: watch::Sender<LeaseDeadlines>,
    pub fitness: watch::Sender<Fitness>,
    pub workspace: Workspace,
    /// Held during a fitness check, or checks would take from each other what they look for.
    pub(super) checking: Mutex<()>,
    pub(super) blobs: BlobCache,
    pub(super) env: Vec<Vec<u8>>,
    pub(super) installed: Installed,
}

impl Shared {
    pub fn new(config: Config, side: SideChannel) -> Result<Self, Error> {
        let account = config.task_user.as_deref().map(Account::find).transpose()?;
        let parent = config.work_dir.clone().unwrap_or_else(env::temp_dir);
        let workspace = Workspace::create(&parent, account.as_ref()).map_err(|cause| {
            Error::host(format!("make a folder in the --work-dir {}", parent.display()), cause)
        })?;
        let passed = |name: &str| {
            INHERITED.contains(&name)
                || name.starts_with("LC_")
                || config.pass_env.iter().any(|pass| pass == name)
        };
        let inherited = env::vars_os().filter(|(name, _)| name.to_str().is_some_and(passed));
        let mut env: Vec<_> = inherited.map(|(name, value)| env_entry(name, value)).collect();
        if let Some(account) = &account {
            env.push(env_entry("HOME", OsStr::from_bytes(&account.home)));
            env.extend(["USER", "LOGNAME"].map(|name| env_entry(name, &account.name)));
        }
        Ok(Self {
            environments: Environments::new(&workspace, account.clone()),
            supervisors: Supervisors::new(account)
                .map_err(|cause| Error::host("adopt orphaned processes", cause))?,
            warm: Pool::new(&config),
            side: watch::Sender::new(side),
            deadlines: watch::Sender::default(),
            fitness: watch::Sender::default(),
            checking: Mutex::default(),
            blobs: BlobCache::new(workspace.blobs()),
            workspace,
            env,
            installed: executors::find_programs(),
            config,
        })
    }
}
