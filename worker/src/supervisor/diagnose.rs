//! Tells an attempt's own failure from one that its worker caused. It looks before the attempt's folder is removed,
//! which would free the space that ran out.

use std::{fs::File, io, os::unix::fs::FileExt};

use porpoise_proto::{Outcome, Report};

use super::protocol::{Event, Spec};
use super::{control::Control, exit::NOT_EXECUTABLE, folder::Folder, spawn};
use crate::fitness::{AttemptError, Fault, is_shortage, probe};
use crate::report::ended;

/// How much of a log's end is searched for the system's error messages.
const LOG_END_BYTES: u64 = 8 << 10;
const NO_SPACE: &str = "No space left on device";
const DENIED: &str = "Permission denied";

pub(super) fn prepare_failure(error: AttemptError, control: &mut Control) -> Report {
    match error {
        AttemptError::Task(reason) => ended(Outcome::Failed, reason),
        AttemptError::Worker(fault) => {
            control.send(Event::NotStarted(()));
            control.send(Event::Fault(fault.into()));
            ended(Outcome::Returned, "")
        }
    }
}

pub(super) fn spawn_failure(
    spec: &Spec,
    folder: &Folder,
    error: &io::Error,
    control: &mut Control,
) -> Report {
    let examined = match is_shortage(error) {
        true => Err(Fault::process(error)),
        false => examine(folder, error.kind() == io::ErrorKind::PermissionDenied),
    };
    if let Err(fault) = examined {
        return prepare_failure(fault.into(), control);
    }
    control.send(Event::NotStarted(()));
    ended(Outcome::Failed, spawn::failure(spec, folder.workdir(), error))
}

pub(super) fn finished(spec: &Spec, folder: &Folder, report: &Report, spool: &File, control: &mut Control) {
    if !spec.is_check && report.outcome() != Outcome::Failed {
        return;
    }
    let logged = log_end(report, spool);
    let has_programs = spec.files.iter().any(|file| file.executable);
    let was_denied = report.exit_code == Some(NOT_EXECUTABLE) || has_programs && logged.contains(DENIED);
    let mut examined = examine(folder, was_denied);
    if logged.contains(NO_SPACE) && spec.workdir.is_empty() {
        examined = examined.and_then(|()| probe::ample_space(folder.parent()));
    }
    if let Err(fault) = examined {
        control.send(Event::Fault(fault.into()));
    }
}

fn log_end(report: &Report, spool: &File) -> String {
    let length = spool.metadata().map_or(0, |spool| spool.len());
    let start = length.saturating_sub(LOG_END_BYTES);
    let mut spooled = vec![0; (length - start) as usize];
    // A disk that cannot be read fails the probes too.
    let _ = spool.read_exact_at(&mut spooled, start);
    String::from_utf8_lossy(&[&spooled, &report.log_tail, report.reason.as_bytes()].concat()).into_owned()
}

/// Most scripts run well on a `noexec` mount, so that is a fault only once a program has been denied.
fn examine(folder: &Folder, was_denied: bool) -> Result<(), Fault> {
    probe::descriptors()?;
    probe::processes()?;
    probe::disk(folder.parent())?;
    if was_denied { probe::exec(folder.parent()) } else { Ok(()) }
}
