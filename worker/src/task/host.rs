//! What the attempts on one worker share.

use std::{env, ffi::OsString, os::unix::ffi::OsStringExt, time::Duration};

use tokio::sync::watch;

use super::shell;
use crate::{
    Config, Error, Fence, account::Account, blobs::Blobs, link::Side, pool::Pool, workspace::Workspace,
};

/// The worker's variables that every task gets, besides those that start with `LC_`.
const INHERITED: [&str; 5] = ["PATH", "HOME", "LANG", "LANGUAGE", "TZ"];

pub(crate) struct Host {
    pub pool: Pool,
    pub side: watch::Sender<Side>,
    pub fence: watch::Sender<Fence>,
    pub(super) blobs: Blobs,
    pub(super) workspace: Workspace,
    pub(super) env: Vec<(OsString, OsString)>,
    pub(super) bash: Option<String>,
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
            blobs: Blobs::new(workspace.blobs()),
            workspace,
            env,
            bash: shell::find_bash(),
            lease: config.lease,
            log_limit: config.log_limit,
            kill_grace: config.kill_grace,
        })
    }
}
