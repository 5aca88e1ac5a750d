//! Tells a job's own failure from one that its worker caused. It looks before the job's folder is removed,
//! which would free the room that ran out.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path};

use porpoise_proto::{Outcome, Report};

use super::{
    control::Control,
    exit::NOT_EXECUTABLE,
    folder::Folder,
    spawn,
    wire::{Job, News},
};
use crate::{
    fitness::{Fault, Obstacle, is_shortage, probe},
    task::ended,
};

/// How much of a log's end is searched for the system's words for an error.
const LAST_WORDS_BYTES: u64 = 8 << 10;
const NO_ROOM: &str = "No space left on device";
const DENIED: &str = "Permission denied";

pub(super) fn unprepared(obstacle: Obstacle, control: &mut Control) -> Report {
    match obstacle {
        Obstacle::Task(reason) => ended(Outcome::Failed, reason),
        Obstacle::Worker(fault) => {
            control.tell(News::Unstarted(()));
            control.tell(News::Fault(fault));
            ended(Outcome::Returned, "")
        }
    }
}

pub(super) fn unspawned(
    job: &Job,
    folder: &Folder,
    workdir: &Path,
    error: &io::Error,
    control: &mut Control,
) -> Report {
    let examined = match is_shortage(error) {
        true => Err(Fault::process(error)),
        false => examine(folder, error.kind() == io::ErrorKind::PermissionDenied),
    };
    if let Err(fault) = examined {
        return unprepared(fault.into(), control);
    }
    control.tell(News::Unstarted(()));
    ended(Outcome::Failed, spawn::failure(job, workdir, error))
}

pub(super) fn finished(job: &Job, folder: &Folder, report: &Report, spool: &File, control: &mut Control) {
    if !job.is_check && report.outcome() != Outcome::Failed {
        return;
    }
    let said = last_words(report, spool);
    let has_programs = job.files.iter().any(|file| file.executable);
    let was_denied = report.exit_code == Some(NOT_EXECUTABLE) || has_programs && said.contains(DENIED);
    let mut examined = examine(folder, was_denied);
    if said.contains(NO_ROOM) && job.workdir.is_empty() {
        examined = examined.and_then(|()| probe::ample_room(folder.parent()));
    }
    if let Err(fault) = examined {
        control.tell(News::Fault(fault));
    }
}

fn last_words(report: &Report, spool: &File) -> String {
    let length = spool.metadata().map_or(0, |spool| spool.len());
    let start = length.saturating_sub(LAST_WORDS_BYTES);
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
