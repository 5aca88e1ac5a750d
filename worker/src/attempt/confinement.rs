//! What holds an attempt with `resources` or an `image`: a container, a control group, or its supervisor's watch.

use std::os::unix::ffi::OsStringExt;
use std::{future::pending, path::PathBuf, sync::Arc, time::Duration};

use porpoise_proto::{Outcome, Report};
use tokio::{task::spawn_blocking, time::sleep};

use super::room::{GPUS_VARIABLE, Grant};
use super::{shared::Shared, users::TaskUser};
use crate::containers::{Container, ContainerEngine, is_for_engine, stored};
use crate::fitness::AttemptError;
use crate::report::out_of_memory;
use crate::{machine::TaskGroup, supervisor::env_entry};

/// The kernel kills one process. Within this time the rest follow.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// How often a container that could not be removed is tried again.
const REMOVE_EVERY: Duration = Duration::from_secs(10);

pub(super) struct Confinement {
    grant: Arc<Grant>,
    group: Option<Arc<TaskGroup>>,
    /// With the file that has its name.
    container: Option<(Container, PathBuf)>,
}

impl Confinement {
    pub fn new(shared: &Shared, user: &TaskUser, grant: Grant, image: &str) -> Result<Self, AttemptError> {
        let grant = Arc::new(grant);
        if !image.is_empty() {
            let container = container(shared, user, &grant, image)?;
            let file = stored::add(shared.workspace.root(), &container);
            let file = file.map_err(|error| shared.workspace.unwritable(&error))?;
            return Ok(Self { grant, group: None, container: Some((container, file)) });
        }
        let is_limited = grant.amount.memory > 0 || grant.amount.millicores > 0;
        let group = shared.room.groups.iter().filter(|_| is_limited).find_map(|groups| {
            let made = groups.create(grant.amount);
            made.inspect_err(|error| {
                tracing::warn!("a task's memory is only watched, for lack of a control group: {error}")
            })
            .ok()
        });
        Ok(Self { grant, group: group.map(Arc::new), container: None })
    }

    pub fn container(&self) -> Option<&Container> {
        self.container.as_ref().map(|(container, _)| container)
    }

    pub fn has_group(&self) -> bool {
        self.group.is_some()
    }

    /// The limit that its supervisor must keep it to.
    pub fn watched_memory(&self) -> Option<u64> {
        Some(self.grant.amount.memory)
            .filter(|&limit| limit > 0 && self.group.is_none() && self.container.is_none())
    }

    /// A task that asks for other things and no GPU sees none. A container has only its own, which it numbers anew.
    pub fn gpus_variable(&self) -> Option<Vec<u8>> {
        let names = match self.container {
            Some(_) => Vec::from_iter((0..self.grant.gpus.len()).map(|number| number.to_string())),
            None => self.grant.gpus.clone(),
        };
        self.grant.amount.if_any().map(|_| env_entry(GPUS_VARIABLE, names.join(",")))
    }

    /// Has what a supervisor starts next be born in the group, or with `is_inside` false, no longer. It must not stay:
    /// the group's limits would hold it up too.
    pub async fn place(&self, supervisor: i32, is_inside: bool) -> std::io::Result<()> {
        let Some(group) = self.group.clone() else { return Ok(()) };
        spawn_blocking(move || if is_inside { group.enter(supervisor) } else { group.leave(supervisor) })
            .await?
    }

    /// Why it fails, if the kernel has killed one of its processes.
    fn exhaustion(&self) -> Option<String> {
        let limit = self.grant.amount.memory;
        (limit > 0 && self.group.as_ref()?.has_run_out()).then(|| out_of_memory(limit))
    }

    /// Returns once that has happened. Safe to cancel.
    pub async fn exhausted(&self) -> String {
        while self.group.is_some() {
            sleep(LOOK_EVERY).await;
            if let Some(reason) = self.exhaustion() {
                return reason;
            }
        }
        pending().await
    }

    /// For one that has been removed, or was never started.
    pub fn forget_container(&self) {
        self.container.iter().for_each(|(_, file)| drop(std::fs::remove_file(file)));
    }

    /// For an attempt whose processes have ended. `is_removed` says that its supervisor has removed its container.
    pub async fn conclude(&self, report: &mut Report, is_removed: bool) {
        if let Some(reason) = self.exhaustion().filter(|_| report.outcome() != Outcome::Cancelled) {
            (report.outcome, report.reason) = (Outcome::Failed.into(), reason);
        }
        if is_removed {
            return self.forget_container();
        }
        let Some((Container { name, .. }, file)) = self.container.clone() else { return };
        let Err(error) = remove(file.clone()).await else { return };
        tracing::warn!(
            "the container {name} may still be running, and is removed once that can be done: {error}"
        );
        if report.outcome() != Outcome::Succeeded && !report.reason.contains(&error.to_string()) {
            report.reason += &format!("; its container {name} may still be running: {error}");
        }
        let grant = self.grant.clone();
        tokio::spawn(async move {
            while file.exists() && remove(file.clone()).await.is_err() {
                sleep(REMOVE_EVERY).await;
            }
            // Only now may another task have its memory and its GPUs.
            drop(grant);
        });
    }
}

async fn remove(file: PathBuf) -> std::io::Result<()> {
    spawn_blocking(move || stored::remove(&file)).await?
}

fn container(shared: &Shared, user: &TaskUser, grant: &Grant, image: &str) -> Result<Container, String> {
    let engine = (shared.config.containers)
        .ok_or("it has an `image`, and containers are not switched on: add `--containers docker` or `--containers podman`")?;
    let program =
        engine.find().ok_or_else(|| format!("`{}` is no longer on its worker's PATH", engine.name()))?;
    let passed =
        shared.installed.variables.iter().filter(|(name, _)| name.to_str().is_some_and(is_for_engine));
    Ok(Container {
        name: format!("porpoise-{:016x}", rand::random::<u64>()),
        program: program.into_os_string().into_vec(),
        env: user.env.iter().cloned().chain(passed.map(|(name, value)| env_entry(name, value))).collect(),
        is_podman: engine == ContainerEngine::Podman,
        account: user.folders.account.clone(),
        image: image.into(),
        resources: grant.amount.into(),
        gpus: grant.gpus.clone(),
    })
}
