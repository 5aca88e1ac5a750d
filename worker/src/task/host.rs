//! What the attempts on one worker share.

use std::{
    collections::BTreeMap, env, ffi::OsString, os::unix::ffi::OsStringExt, path::PathBuf, time::Duration,
};

use tokio::sync::{Mutex, watch};

use super::{programs, shell};
use crate::{
    Config, Error, LeaseDeadlines,
    account::Account,
    blobs::Blobs,
    fitness::{Fitness, Need},
    link::Side,
    pool::Pool,
    workspace::Workspace,
};

/// The worker's variables that every task gets, besides those that start with `LC_`.
const INHERITED: [&str; 5] = ["PATH", "HOME", "LANG", "LANGUAGE", "TZ"];

pub(crate) struct Host {
    pub pool: Pool,
    pub side: watch::Sender<Side>,
    pub fence: watch::Sender<LeaseDeadlines>,
    pub fitness: watch::Sender<Fitness>,
    pub workspace: Workspace,
    pub(super) checking: Mutex<()>,
    pub(super) blobs: Blobs,
    pub(super) env: Vec<(OsString, OsString)>,
    pub(super) bash: Option<String>,
    /// Where the programs of the optional types were as the worker started.
    pub(super) programs: BTreeMap<Need, PathBuf>,
    pub(super) lease: Duration,
    pub(super) log_limit: u64,
    pub(super) kill_grace: Duration,
}

impl Host {
    pub fn new(config: &Config, side: Side) -> Result<Self, Error> {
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
        let mut env: Vec<_> = env::vars_os().filter(|(name, _)| name.to_str().is_some_and(passed)).collect();
        if let Some(account) = &account {
            env.push(("HOME".into(), OsString::from_vec(account.home.clone())));
            env.extend(["USER", "LOGNAME"].map(|name| (name.into(), account.name.as_str().into())));
        }
        Ok(Self {
            pool: Pool::new(account).map_err(|cause| Error::host("adopt orphaned processes", cause))?,
            side: watch::Sender::new(side),
            fence: watch::Sender::default(),
            fitness: watch::Sender::default(),
            checking: Mutex::default(),
            blobs: Blobs::new(workspace.blobs()),
            workspace,
            env,
            bash: shell::find_bash(),
            programs: programs::OPTIONAL
                .iter()
                .filter_map(|&(_, need)| Some((need, programs::find(need)?)))
                .collect(),
            lease: config.lease,
            log_limit: config.log_limit,
            kill_grace: config.kill_grace,
        })
    }
}
