//! The users that tasks run as, and what the worker keeps apart for each.

use std::collections::BTreeMap;
use std::{env, ffi::OsStr, os::unix::ffi::OsStrExt, sync::Arc};

use rustix::process::geteuid;

use crate::workspace::{UserFolders, Workspace};
use crate::{config::Config, environments::Environments, error::Error, machine::Account};
use crate::{supervisor::env_entry, transfer::BlobCache};

/// The worker's variables that every task gets, besides those that start with `LC_`.
const INHERITED: [&str; 5] = ["PATH", "HOME", "LANG", "LANGUAGE", "TZ"];
const DEFAULT_PROJECT: &str = "default";

/// An assignment names no project if it is of `default`.
pub(super) fn project_name(assigned: &str) -> &str {
    if assigned.is_empty() { DEFAULT_PROJECT } else { assigned }
}

/// The accounts that the flags name.
pub(super) struct Accounts {
    /// Each once. The first is for the projects that have none of their own, and is `None` for the worker's.
    pub all: Vec<Option<Account>>,
    /// Positions in `all`.
    by_project: BTreeMap<String, usize>,
}

impl Accounts {
    pub fn find(config: &Config) -> Result<Self, Error> {
        let common =
            config.task_user.as_deref().map(|user| Account::find(user, "--task-user")).transpose()?;
        let mut own = BTreeMap::new();
        for (project, user) in &config.project_users {
            own.insert(project.clone(), Account::find(user, "--project-user")?);
        }
        Self::new(common, own, geteuid().as_raw()).map_err(Error::Config)
    }

    /// Refuses any choice by which the tasks of one project would have the rights of a user that is another's own.
    fn new(common: Option<Account>, own: BTreeMap<String, Account>, worker: u32) -> Result<Self, String> {
        let mut accounts = Self { all: vec![common.clone()], by_project: BTreeMap::new() };
        if own.is_empty() {
            return Ok(accounts);
        }
        let common = common.ok_or(
            "--project-user needs --task-user too: the tasks of other projects would run as the worker, and \
             could read every project's",
        )?;
        if let Some(Account { name, .. }) =
            own.values().chain([&common]).find(|it| [0, worker].contains(&it.uid))
        {
            return Err(format!(
                "with --project-user no task can run as {name}, since root and the worker's own user can reach \
                 every project's tasks"
            ));
        }
        for (project, account) in own {
            if account.uid == common.uid {
                return Err(format!(
                    "--project-user gives {project} the user {}, which as the --task-user runs all other projects' tasks",
                    account.name
                ));
            }
            let known =
                accounts.all.iter().position(|it| it.as_ref().is_some_and(|it| it.uid == account.uid));
            accounts.by_project.insert(project, known.unwrap_or(accounts.all.len()));
            accounts.all.extend(known.is_none().then_some(Some(account)));
        }
        Ok(accounts)
    }
}

pub(crate) struct TaskUser {
    pub(super) folders: Arc<UserFolders>,
    /// What its tasks get of the worker's variables, and its own.
    pub(super) env: Vec<Vec<u8>>,
    pub(super) blobs: BlobCache,
    pub environments: Environments,
}

pub(crate) struct TaskUsers {
    all: Vec<Arc<TaskUser>>,
    by_project: BTreeMap<String, usize>,
}

impl TaskUsers {
    /// `workspace` was made for `accounts`.
    pub(super) fn new(accounts: Accounts, workspace: &Workspace, pass_env: &[String]) -> Self {
        let passed = |name: &str| {
            INHERITED.contains(&name) || name.starts_with("LC_") || pass_env.iter().any(|pass| pass == name)
        };
        let inherited = env::vars_os().filter(|(name, _)| name.to_str().is_some_and(passed));
        let inherited = Vec::from_iter(inherited.map(|(name, value)| env_entry(name, value)));
        let user = |folders: &Arc<UserFolders>| {
            let (mut env, account) = (inherited.clone(), folders.account.as_ref());
            if let Some(account) = account {
                env.push(env_entry("HOME", OsStr::from_bytes(&account.home)));
                env.extend(["USER", "LOGNAME"].map(|name| env_entry(name, &account.name)));
            }
            let only_reader = account.map(|it| it.uid).filter(|_| accounts.all.len() > 1);
            Arc::new(TaskUser {
                env,
                blobs: BlobCache::new(folders.blobs.clone(), only_reader),
                environments: Environments::new(workspace, account.cloned()),
                folders: folders.clone(),
            })
        };
        Self { all: workspace.users().iter().map(user).collect(), by_project: accounts.by_project }
    }

    /// For an assignment's project.
    pub(super) fn of(&self, project: &str) -> &Arc<TaskUser> {
        &self.all[self.by_project.get(project_name(project)).copied().unwrap_or(0)]
    }

    pub fn all(&self) -> &[Arc<TaskUser>] {
        &self.all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WORKER: u32 = 900;

    fn accounts(common: Option<u32>, own: &[(&str, u32)]) -> Result<Accounts, String> {
        let account = |uid| Account { uid, name: format!("u{uid}"), ..Account::default() };
        let own = own.iter().map(|&(project, uid)| (project.to_owned(), account(uid)));
        Accounts::new(common.map(account), own.collect(), WORKER)
    }

    #[test]
    fn projects_may_be_given_one_user_together() {
        let found = accounts(Some(1), &[("a", 2), ("b", 3), ("c", 2)]).unwrap();
        assert_eq!(Vec::from_iter(found.all.iter().flatten().map(|it| it.uid)), [1, 2, 3]);
        assert_eq!(Vec::from_iter(found.by_project.into_values()), [1, 2, 1]);
    }

    #[test]
    fn no_project_is_left_a_way_round_the_others_users() {
        assert!(accounts(Some(0), &[]).is_ok());
        for (common, own, cause) in [
            (None, 2, "needs --task-user"),
            (Some(0), 2, "as u0"),
            (Some(1), 0, "as u0"),
            (Some(WORKER), 2, "as u900"),
            (Some(1), WORKER, "as u900"),
            (Some(1), 1, "gives a the user u1"),
        ] {
            let refusal = accounts(common, &[("a", own)]).err();
            assert!(refusal.as_ref().is_some_and(|it| it.contains(cause)), "{cause}: {refusal:?}");
        }
    }
}
