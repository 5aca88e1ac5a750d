//! Finds out whether the worker is fit, and hands back the attempts that it was not fit for.

use std::os::unix::ffi::OsStringExt;
use std::{collections::BTreeSet, convert::Infallible, slice, sync::Arc, time::Duration};

use porpoise_proto::{Outcome, Report};
use tokio::time::{sleep, timeout};

use super::{shared::Shared, users::TaskUser};
use crate::fitness::{CHECK_EVERY, Fault, Need, probe};
use crate::supervisor::{Event, Instruction, Spec};
use crate::{clock, executors, machine::Program};

const CHECK_TIMEOUT: Duration = Duration::from_secs(20);

/// Looks for faults while the worker is fit, and for their end while it is not.
pub(crate) async fn watch_fitness(shared: Arc<Shared>) -> Infallible {
    loop {
        // This also keeps a thread for file work alive, which a machine out of processes would deny.
        let own = shared.clone();
        let checked = tokio::task::spawn_blocking(move || quick_check(&own)).await;
        let began = clock::now();
        let due = shared.fitness.borrow().poll_check(began);
        if let Some(needs) = due {
            // They would hide a supervisor that cannot start, and may hold what is short.
            tokio::join!(shared.supervisors.retire_all(), shared.warm.retire_all());
            let result = check(&shared, shared.users.all(), &needs).await;
            shared.fitness.send_modify(|fitness| fitness.handle_check(began, result));
        } else if let Ok(Err(fault)) = checked
            && shared.fitness.borrow().cause().is_none()
        {
            shared.fitness.send_modify(|fitness| fitness.handle_fault(began, &fault));
        }
        sleep(CHECK_EVERY).await;
    }
}

/// What can be seen without starting a process.
fn quick_check(shared: &Shared) -> Result<(), Fault> {
    probe::descriptors()?;
    let folder = &shared.workspace.users()[0].blobs;
    if probe::disk_is_doubtful(folder) {
        free_space(shared)?;
        probe::disk(folder)?;
    }
    Ok(())
}

fn free_space(shared: &Shared) -> Result<(), Fault> {
    for user in shared.users.all() {
        user.blobs.evict_unused();
        user.environments.evict_unused();
    }
    shared.workspace.repair()
}

/// Runs an empty script as each of `users`, as any task's would be run, and tries `needs` besides.
pub(super) async fn check(
    shared: &Shared,
    users: &[Arc<TaskUser>],
    needs: &BTreeSet<Need>,
) -> Result<(), Fault> {
    let _guard = shared.checking.lock().await;
    probe::descriptors()?;
    if needs.contains(&Need::Disk) {
        free_space(shared)?;
    }
    if needs.contains(&Need::Exec) {
        probe::exec(&shared.workspace.users()[0].attempts)?;
    }
    needs.iter().try_for_each(|&need| check_program(shared, need))?;
    for user in users {
        try_interpreter(shared, user, Need::Shell, executors::default_shell(&shared.installed)).await?;
        for &need in needs {
            if let Need::Program(Program::Interpreter(name)) = need {
                try_interpreter(shared, user, need, vec![name.into()]).await?;
            }
        }
    }
    Ok(())
}

/// Only a program that the worker had as it started can have gone.
pub(super) fn check_program(shared: &Shared, need: Need) -> Result<(), Fault> {
    let Need::Program(program) = need else { return Ok(()) };
    let gone = shared.installed.programs.get(&program).filter(|_| program.find().is_none());
    gone.map_or(Ok(()), |path| {
        Err(Fault::new(need, format!("{} has gone since the worker started", path.display())))
    })
}

async fn try_interpreter(
    shared: &Shared,
    user: &TaskUser,
    need: Need,
    interpreter: Vec<String>,
) -> Result<(), Fault> {
    let failed =
        |why: &str| Fault::new(need, format!("an empty script fails under {}: {why}", interpreter[0]));
    let spec = Spec {
        folder: user.folders.next_attempt().into_os_string().into_vec(),
        script_name: "check".into(),
        script: b"\n".into(),
        interpreter: interpreter.clone(),
        env: user.env.clone(),
        blobs: user.folders.blobs.clone().into_os_string().into_vec(),
        is_check: true,
        ..Spec::default()
    };
    let tried = async {
        let mut supervisor = shared.supervisors.take(&shared.workspace, &user.folders).await?;
        let (mut fault, died) = (None, |_| failed("its supervisor died"));
        supervisor.send(Instruction::Run(spec.into())).await.map_err(died)?;
        let report = loop {
            match supervisor.receive().await.map_err(died)? {
                Event::Ended(report) => break report,
                Event::Fault(found) => fault = Some(found.into()),
                _ => {}
            }
        };
        shared.supervisors.put(supervisor);
        match fault {
            Some(fault) => Err(fault),
            None if report.outcome() == Outcome::Succeeded => Ok(()),
            None => Err(failed(&report.reason)),
        }
    };
    timeout(CHECK_TIMEOUT, tried).await.unwrap_or_else(|_| Err(failed("it does not end")))
}

/// Makes the worker unfit at once.
pub(super) fn declare_unfit(shared: &Shared, fault: Fault) -> Fault {
    shared.fitness.send_modify(|fitness| fitness.handle_attempt_fault(clock::now(), &fault));
    fault
}

/// Makes the worker unfit, and rewrites the report of the attempt that met `fault` so that it uses no
/// retry. The attempt must have let go of its files.
pub(super) async fn hand_back(
    shared: &Shared,
    user: &Arc<TaskUser>,
    fault: Fault,
    report: Report,
    has_started: bool,
) -> Report {
    shared.fitness.send_modify(|fitness| fitness.handle_fault(clock::now(), &fault));
    // Space on the disk is the one need that differs from task to task before a script starts.
    let is_transient =
        fault.need == Need::Disk && check(shared, slice::from_ref(user), &[Need::Disk].into()).await.is_ok();
    shared.fitness.send_modify(|fitness| match is_transient {
        true => fitness.handle_transient_fault(clock::now(), &fault),
        false => fitness.handle_fault(clock::now(), &fault),
    });
    let unfit = format!("the worker is unfit: {}", fault.into_reason());
    let (outcome, reason) = match report.reason.as_str() {
        _ if !has_started => (Outcome::Returned, unfit),
        "" => (Outcome::Interrupted, unfit),
        reason => (Outcome::Interrupted, format!("{reason}, and {unfit}")),
    };
    Report { outcome: outcome.into(), reason, may_not_fit: is_transient && !has_started, ..report }
}
