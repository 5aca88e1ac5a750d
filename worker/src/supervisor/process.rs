//! The main loop of a supervisor process. Its standard input is the socket to the worker, and its standard output
//! is the spool.

use std::os::{fd::AsFd, unix::ffi::OsStringExt};
use std::time::{Duration, Instant};
use std::{ffi::OsString, fs::File, io, process::ExitCode, sync::LazyLock};

use porpoise_proto::{MAX_LOG_TAIL_BYTES, Report};
use prost::Message;
use rustix::process::{DumpableBehavior, getpid, set_child_subreaper, set_dumpable_behavior, setsid};

use super::attempt::{OWN_PEAK, Resources};
use super::protocol::{Batch, Call, Event, Instruction, Setup};
use super::{control::Control, folder::Folder, host::Host, script};
use crate::fitness::{Fault, Need};
use crate::machine::{drop_service_capabilities, own_binary::SUPERVISOR_NAME, tag};

/// The first argument that tells the binary to call [`supervisor_main`].
pub const SUPERVISOR_ARG: &str = "--keep-tasks";

/// After this a batch begins no further call, so that its reports are not held for long.
const LONGEST_BATCH: Duration = Duration::from_millis(4);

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
    LazyLock::force(&OWN_PEAK);
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    rustix::thread::set_name(SUPERVISOR_NAME)?;
    // Out of reach of signals to the worker's process group or terminal.
    setsid()?;
    set_child_subreaper(Some(getpid()))?;
    let mut control = Control::new(io::stdin().as_fd().try_clone_to_owned()?.into());
    let spool = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let Some(Instruction::Setup(setup)) = control.wait()? else { return Ok(()) };
    if let Err(fault) = set_up(&setup) {
        control.send(Event::Fault(fault.into()));
        return Ok(());
    }
    control.send(Event::Ready(()));
    let folder = Folder::new(OsString::from_vec(setup.own_folder).into());
    take_attempts(&mut Resources { control, spool, folder })
}

fn take_attempts(resources: &mut Resources) -> io::Result<()> {
    let mut host = None::<Host>;
    let end = |host: &mut Option<Host>| host.take().map_or(Ok(()), |mut host| host.end());
    loop {
        let instruction = match &mut host {
            Some(host) => host.wait(&mut resources.control)?,
            None => resources.control.wait()?,
        };
        let report = match instruction {
            None => return end(&mut host),
            Some(Instruction::Run(spec)) => end(&mut host).and_then(|()| script::run(&spec, resources))?,
            Some(Instruction::Call(mut call)) => {
                if let Some(spec) = call.host.take() {
                    end(&mut host)?;
                    host = Some(Host::new(spec)?);
                }
                host.as_mut().ok_or_else(|| io::Error::other("a call has no host"))?.call(*call, resources)?
            }
            Some(Instruction::Batch(batch)) => {
                let host = host.as_mut().ok_or_else(|| io::Error::other("a batch has no host"))?;
                let Some(report) = call_in_turn(batch, host, resources)? else { continue };
                report
            }
            // These were meant for an attempt that ended as they were sent.
            Some(Instruction::Setup(_) | Instruction::Renew(_) | Instruction::Terminate(_)) => continue,
        };
        let resident = host.as_mut().and_then(Host::resident);
        if resident.is_none() {
            end(&mut host)?;
        }
        let spent = resources.folder.is_blocked().then_some(Event::Spent(()));
        resources
            .control
            .send_all(resident.map(Event::HostKept).into_iter().chain(spent).chain([Event::Ended(report)]));
    }
}

/// Returns the report of a call that has left the batch.
fn call_in_turn(
    Batch { calls, lease }: Batch,
    host: &mut Host,
    resources: &mut Resources,
) -> io::Result<Option<Report>> {
    let (began, mut resident) = (Instant::now(), 0);
    resources.control.begin_batch();
    for call in calls {
        let report = host.call(Call { lease, ..Call::decode(&call[..])? }, resources)?;
        // The start of a long log is in the spool, and a folder that has gone may have left something.
        let is_complete = resources.folder.is_kept() && resources.spool.metadata()?.len() == 0;
        match (resources.control.held_reports(), host.resident()) {
            (Some(reports), Some(bytes)) if is_complete && report.log_tail.len() <= MAX_LOG_TAIL_BYTES => {
                reports.push(report);
                resident = bytes;
            }
            _ => return Ok(Some(report)),
        }
        if began.elapsed() > LONGEST_BATCH {
            break;
        }
    }
    resources.control.end_batch(resident);
    Ok(None)
}

fn set_up(setup: &Setup) -> Result<(), Fault> {
    tag::set(setup.tag);
    let Some(account) = &setup.account else {
        return drop_service_capabilities()
            .map_err(|error| Fault::new(Need::Processes, format!("cannot drop capabilities: {error}")));
    };
    // A change of user resets the flag.
    let assumed = account.assume().and_then(|()| Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?));
    assumed.map_err(|error| {
        Fault::new(Need::Processes, format!("cannot become the task user {}: {error}", account.name))
    })
}
