//! The main loop of a supervisor process. Its standard input is the socket to the worker, and its standard output
//! is the spool.

use std::{fs::File, io, os::fd::AsFd, process::ExitCode};

use porpoise_proto::{Outcome, Report};
use rustix::process::{DumpableBehavior, getpid, set_child_subreaper, set_dumpable_behavior, setsid};

use super::protocol::{Event, Instruction, Setup, Spec, Termination};
use super::{artifacts, control::Control, diagnose, folder::Folder, mask::Masker, outputs, supervise};
use crate::fitness::{Fault, Need};
use crate::machine::{own_binary::SUPERVISOR_NAME, tag};

/// The first argument that tells the binary to call [`supervisor_main`].
pub const SUPERVISOR_ARG: &str = "--keep-tasks";

/// The whole life of a supervisor process. Call it before starting any thread.
pub fn supervisor_main() -> ExitCode {
    match serve() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("porpoise: a task supervisor failed: {error}");
            ExitCode::FAILURE
        }
    }
}

fn serve() -> io::Result<()> {
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    rustix::thread::set_name(SUPERVISOR_NAME)?;
    // Out of reach of signals to the worker's process group or terminal.
    setsid()?;
    set_child_subreaper(Some(getpid()))?;
    let mut control = Control::new(io::stdin().as_fd().try_clone_to_owned()?.into());
    let spool = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    while let Some(instruction) = control.wait()? {
        match instruction {
            Instruction::Setup(setup) => match set_up(&setup) {
                Ok(()) => control.send(Event::Ready(())),
                Err(fault) => {
                    control.send(Event::Fault(fault.into()));
                    break;
                }
            },
            Instruction::Run(spec) => {
                let masker = Masker::new(&spec.secrets)?;
                let mut report = attempt(&spec, &masker, &mut control, &spool)?;
                report.reason = masker.text(&report.reason);
                control.send(Event::Ended(report));
            }
            // These were meant for an attempt that ended as they were sent.
            Instruction::Renew(_) | Instruction::Terminate(_) => {}
        }
    }
    Ok(())
}

fn set_up(setup: &Setup) -> Result<(), Fault> {
    tag::set(setup.tag);
    let Some(account) = &setup.account else { return Ok(()) };
    // A change of user resets the flag.
    let assumed = account.assume().and_then(|()| Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?));
    assumed.map_err(|error| {
        Fault::new(Need::Processes, format!("cannot become the --task-user {}: {error}", account.name))
    })
}

/// Returns once the attempt's processes and its folder are gone.
fn attempt(spec: &Spec, masker: &Masker, control: &mut Control, spool: &File) -> io::Result<Report> {
    let mut folder = Folder::new(spec);
    let (command, workdir) = match folder.prepare(spec) {
        Ok(prepared) => prepared,
        Err(error) => return Ok(diagnose::prepare_failure(error, control)),
    };
    let mut report = match supervise::run(spec, command, masker, control, spool)? {
        Ok(report) => report,
        Err(error) => return Ok(diagnose::spawn_failure(spec, &folder, &workdir, &error, control)),
    };
    let from_runner = std::mem::take(&mut report.outputs_json);
    if report.outcome() == Outcome::Succeeded {
        let json = if spec.is_runner {
            Ok(from_runner)
        } else {
            folder.read_output().and_then(|text| outputs::to_json(&text))
        };
        match json
            .and_then(|json| outputs::masked(json, masker))
            .map_err(Termination::from)
            .and_then(|json| artifacts::send(&workdir, &spec.artifacts, control).map(|()| json))
        {
            Ok(json) => (report.outputs_json, report.unmasked) = json,
            Err(termination) => (report.outcome, report.reason) = (termination.outcome, termination.reason),
        }
    }
    diagnose::finished(spec, &folder, &report, spool, control);
    Ok(report)
}
