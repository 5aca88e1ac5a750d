//! The supervisor: a small process that stands between the worker and one attempt at a time.
//!
//! It exists because a worker that is killed or frozen cannot stop its own tasks. The supervisor can: it
//! sees the worker's socket close, and it knows when the lease runs out. So while a task is alive it
//! never waits for the worker, and writes the log to a spool file instead of the socket.
//!
//! With `--task-user` the supervisor acts with that user's rights, so a path that a task has replaced with
//! a link leads nowhere that the task could not go.
//!
//! Its standard input is the socket to the worker, and its standard output is the spool.

mod artifacts;
mod blame;
mod control;
pub(crate) mod cutter;
pub(crate) mod exit;
pub(crate) mod folder;
mod mask;
mod outputs;
mod schedule;
mod spawn;
mod supervise;
pub(crate) mod wire;

use std::{ffi::CStr, fs::File, io, os::fd::AsFd, process::ExitCode};

use porpoise_proto::{Outcome, Report};
use rustix::process::{DumpableBehavior, getpid, set_child_subreaper, set_dumpable_behavior, setsid};

use self::{
    control::Control,
    folder::Folder,
    mask::Masker,
    wire::{Halt, Job, News, Order, Setup},
};
use crate::{
    fitness::{Fault, Need},
    sweeper,
};

/// The first argument that tells the binary to call [`supervisor_main`].
pub const SUPERVISOR_ARG: &str = "--keep-tasks";

/// It does not say "porpoise", so that killing every process of that name spares the supervisors, which
/// then end the tasks.
pub(crate) const NAME: &CStr = c"task-keeper";

/// The whole life of a supervisor process. Call it before starting any thread.
pub fn supervisor_main() -> ExitCode {
    match keep() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("porpoise: a task supervisor failed: {error}");
            ExitCode::FAILURE
        }
    }
}

fn keep() -> io::Result<()> {
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    rustix::thread::set_name(NAME)?;
    // Out of reach of signals to the worker's process group or terminal.
    setsid()?;
    set_child_subreaper(Some(getpid()))?;
    let mut control = Control::new(io::stdin().as_fd().try_clone_to_owned()?.into());
    let spool = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    while let Some(order) = control.wait()? {
        match order {
            Order::Setup(setup) => match set_up(&setup) {
                Ok(()) => control.tell(News::Ready(())),
                Err(fault) => {
                    control.tell(News::Fault(fault));
                    break;
                }
            },
            Order::Run(job) => {
                let masker = Masker::new(&job.secrets)?;
                let mut report = attempt(&job, &masker, &mut control, &spool)?;
                report.reason = masker.text(&report.reason);
                control.tell(News::Ended(report));
            }
            // These were meant for a job that ended as they were sent.
            Order::Renew(_) | Order::Halt(_) => {}
        }
    }
    Ok(())
}

fn set_up(Setup { mark, account }: &Setup) -> Result<(), Fault> {
    sweeper::take_mark(*mark);
    let Some(account) = account else { return Ok(()) };
    // A change of user resets the flag.
    let assumed = account.assume().and_then(|()| Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?));
    assumed.map_err(|error| {
        Fault::new(Need::Processes, format!("cannot become the --task-user {}: {error}", account.name))
    })
}

/// Returns once the job's processes and its folder are gone.
fn attempt(job: &Job, masker: &Masker, control: &mut Control, spool: &File) -> io::Result<Report> {
    let mut folder = Folder::new(job);
    let (command, workdir) = match folder.prepare(job) {
        Ok(prepared) => prepared,
        Err(obstacle) => return Ok(blame::unprepared(obstacle, control)),
    };
    let mut report = match supervise::run(job, command, masker, control, spool)? {
        Ok(report) => report,
        Err(error) => return Ok(blame::unspawned(job, &folder, &workdir, &error, control)),
    };
    let told = std::mem::take(&mut report.outputs_json);
    if report.outcome() == Outcome::Succeeded {
        let json = if job.is_runner {
            Ok(told)
        } else {
            folder.read_output().and_then(|text| outputs::to_json(&text))
        };
        match json
            .and_then(|json| outputs::masked(json, masker))
            .map_err(Halt::from)
            .and_then(|json| artifacts::send(&workdir, &job.artifacts, control).map(|()| json))
        {
            Ok(json) => (report.outputs_json, report.unmasked) = json,
            Err(halt) => (report.outcome, report.reason) = (halt.outcome, halt.reason),
        }
    }
    blame::finished(job, &folder, &report, spool, control);
    Ok(report)
}
