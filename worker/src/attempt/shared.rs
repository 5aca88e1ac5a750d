//! What the attempts on one worker share.

use std::env;

use tokio::sync::{Mutex, watch};

use super::room::Room;
use super::users::{Accounts, TaskUsers};
use crate::executors::{self, Installed};
use crate::{config::Config, error::Error, fitness::Fitness, link::SideChannel, supervisor::Supervisors};
use crate::{session::LeaseDeadlines, warm::Pool, workspace::Workspace};

pub(crate) struct Shared {
    pub config: Config,
    pub supervisors: Supervisors,
    pub warm: Pool,
    pub room: Room,
    pub users: TaskUsers,
    pub side: watch::Sender<SideChannel>,
    pub deadlines: watch::Sender<LeaseDeadlines>,
    pub fitness: watch::Sender<Fitness>,
    pub workspace: Workspace,
    /// Held during a fitness check, or checks would take from each other what they look for.
    pub(super) checking: Mutex<()>,
    pub(super) installed: Installed,
}

impl Shared {
    pub fn new(config: Config, room: Room, side: SideChannel) -> Result<Self, Error> {
        let accounts = Accounts::find(&config)?;
        let parent = config.work_dir.clone().unwrap_or_else(env::temp_dir);
        let workspace = Workspace::create(&parent, &accounts.all).map_err(|cause| {
            Error::host(format!("make a folder in the --work-dir {}", parent.display()), cause)
        })?;
        Ok(Self {
            users: TaskUsers::new(accounts, &workspace, &config.pass_env),
            supervisors: Supervisors::new()
                .map_err(|cause| Error::host("adopt orphaned processes", cause))?,
            warm: Pool::new(&config),
            side: watch::Sender::new(side),
            deadlines: watch::Sender::default(),
            fitness: watch::Sender::default(),
            checking: Mutex::default(),
            workspace,
            room,
            installed: executors::find_programs(),
            config,
        })
    }
}
