//! Finds out whether the worker is fit, and hands back the attempts that it was not fit for.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    os::unix::ffi::{OsStrExt, OsStringExt},
    sync::Arc,
    time::Duration,
};

use porpoise_proto::{Outcome, Report};
use tokio::time::{sleep, timeout};

use super::{Host, process::entry, programs, python, shell};
use crate::{
    clock,
    fitness::{CHECK_EVERY, Fault, Need, probe},
    supervisor::wire::{Job, News, Order},
};

const CHECK_PATIENCE: Duration = Duration::from_secs(20);

impl Host {
    /// Looks for faults while the worker is fit, and for their end while it is not.
    pub async fn watch_fitness(self: Arc<Self>) -> Infallible {
        loop {
            // This also keeps a thread for file work alive, which a machine out of processes would deny.
            let host = self.clone();
            let glance = tokio::task::spawn_blocking(move || host.glance()).await;
            let began = clock::now();
            let due = self.fitness.borrow().poll_check(began);
            if let Some(needs) = due {
                // They would hide a supervisor that cannot start, and may hold what is short.
                self.pool.retire_all().await;
                let result = self.check(&needs).await;
                self.fitness.send_modify(|fitness| fitness.handle_check(began, result));
            } else if let Ok(Err(fault)) = glance
                && self.fitness.borrow().cause().is_none()
            {
                self.fitness.send_modify(|fitness| fitness.handle_fault(began, &fault));
            }
            sleep(CHECK_EVERY).await;
        }
    }

    /// What can be seen without starting a process.
    fn glance(&self) -> Result<(), Fault> {
        probe::descriptors()?;
        if probe::disk_is_doubtful(&self.workspace.blobs()) {
            self.make_room()?;
            probe::disk(&self.workspace.blobs())?;
        }
        Ok(())
    }

    fn make_room(&self) -> Result<(), Fault> {
        self.blobs.shed();
        self.workspace.repair()
    }

    /// Runs an empty script as any task's would be run, and tries `needs` besides.
    pub(super) async fn check(&self, needs: &BTreeSet<Need>) -> Result<(), Fault> {
        // Checks side by side would take from each other what they look for.
        let _turn = self.checking.lock().await;
        probe::descriptors()?;
        if needs.contains(&Need::Disk) {
            self.make_room()?;
        }
        if needs.contains(&Need::Exec) {
            probe::exec(&self.workspace.attempts())?;
        }
        needs.iter().try_for_each(|&need| self.check_program(need))?;
        self.try_interpreter(Need::Shell, shell::usual(self).interpreter).await?;
        if needs.contains(&Need::Python) {
            self.try_interpreter(Need::Python, python::language().interpreter).await?;
        }
        Ok(())
    }

    /// Only a program that the worker had as it started can have gone.
    pub(super) fn check_program(&self, need: Need) -> Result<(), Fault> {
        match self.programs.get(&need) {
            Some(path) if programs::find(need).is_none() => {
                Err(Fault::new(need, format!("{} has gone since the worker started", path.display())))
            }
            _ => Ok(()),
        }
    }

    async fn try_interpreter(&self, need: Need, interpreter: Vec<String>) -> Result<(), Fault> {
        let failed =
            |why: &str| Fault::new(need, format!("an empty script fails under {}: {why}", interpreter[0]));
        let job = Job {
            folder: self.workspace.next_attempt().into_os_string().into_vec(),
            script_name: "check".into(),
            script: b"\n".into(),
            interpreter: interpreter.clone(),
            env: self.env.iter().map(|(name, value)| entry(name, value)).collect(),
            blobs: self.workspace.blobs().as_os_str().as_bytes().into(),
            is_check: true,
            ..Job::default()
        };
        let tried = async {
            let mut supervisor = self.pool.take(&self.workspace).await?;
            let (mut fault, died) = (None, |_| failed("its supervisor died"));
            supervisor.send(Order::Run(job.into())).await.map_err(died)?;
            let report = loop {
                match supervisor.receive().await.map_err(died)? {
                    News::Ended(report) => break report,
                    News::Fault(told) => fault = Some(told),
                    _ => {}
                }
            };
            self.pool.put(supervisor);
            match fault {
                Some(fault) => Err(fault),
                None if report.outcome() == Outcome::Succeeded => Ok(()),
                None => Err(failed(&report.reason)),
            }
        };
        timeout(CHECK_PATIENCE, tried).await.unwrap_or_else(|_| Err(failed("it does not end")))
    }

    /// Makes the worker unfit at once.
    pub(super) fn sight(&self, fault: Fault) -> Fault {
        self.fitness.send_modify(|fitness| fitness.handle_sighting(clock::now(), &fault));
        fault
    }

    /// Makes the worker unfit, and rewrites the report of the attempt that met `fault` so that it uses no
    /// retry. The attempt must have let go of its files.
    pub(super) async fn hand_back(&self, fault: Fault, report: Report, has_started: bool) -> Report {
        self.fitness.send_modify(|fitness| fitness.handle_fault(clock::now(), &fault));
        // Room on the disk is the one need that differs from task to task before a script starts.
        let is_passing = fault.need() == Need::Disk && self.check(&[Need::Disk].into()).await.is_ok();
        self.fitness.send_modify(|fitness| match is_passing {
            true => fitness.handle_passing_fault(clock::now(), &fault),
            false => fitness.handle_fault(clock::now(), &fault),
        });
        let unfit = format!("the worker is unfit: {}", fault.cause);
        let (outcome, reason) = match report.reason.as_str() {
            _ if !has_started => (Outcome::Returned, unfit),
            "" => (Outcome::Interrupted, unfit),
            reason => (Outcome::Interrupted, format!("{reason}, and {unfit}")),
        };
        Report { outcome: outcome.into(), reason, may_not_fit: is_passing && !has_started, ..report }
    }
}
