//! What scripts and calls have in common: starting their process, and gathering what they leave.

use std::io::{self, Write};
use std::{fs::File, mem, sync::LazyLock};

use porpoise_proto::{Outcome, Report};

use super::folder::{FILES, Folder};
use super::protocol::{Event, Spec, Termination};
use super::{artifacts, control::Control, diagnose, mask::Masker, outputs, spawn, tree::Tree, watch::Watch};
use crate::machine::usage::RESET_PEAK;

/// It can be opened only while the supervisor is still dumpable.
pub(super) static OWN_PEAK: LazyLock<Option<File>> =
    LazyLock::new(|| File::options().write(true).open("/proc/self/clear_refs").ok());

/// What a supervisor has for all its attempts.
pub(super) struct Resources {
    pub control: Control,
    pub spool: File,
    pub folder: Folder,
}

/// The inner error is the report of an attempt whose process could not be started.
pub(super) fn start(
    spec: &Spec,
    is_host: bool,
    watch: &Watch,
    folder: &Folder,
    control: &mut Control,
) -> io::Result<Result<Tree, Report>> {
    // A new process begins with its parent's peak of memory as its own.
    if let Some(mut file) = OWN_PEAK.as_ref() {
        let _ = file.write(RESET_PEAK);
    }
    let spawn = |command| match &watch.container {
        Some(container) => spawn::spawn(container.command(&command, is_host)?, is_host, true),
        None => spawn::spawn(command, is_host, false),
    };
    Ok(match spawn::command(spec, folder).map(spawn) {
        Ok(Ok(spawned)) => {
            if spec.tells_start {
                control.send(Event::Started(()));
            }
            Ok(Tree::new(spawned)?)
        }
        Ok(Err(error)) => Err(diagnose::spawn_failure(spec, folder, &error, control)),
        Err(reason) => Err(diagnose::prepare_failure(reason.into(), control)),
    })
}

/// Completes a report with the outputs and artifacts in the folder, and tells the worker of any fault of its own.
pub(super) fn gather(
    spec: &Spec,
    masker: &Masker,
    is_untouched: bool,
    report: &mut Report,
    resources: &mut Resources,
) {
    let Resources { control, spool, folder } = resources;
    let own = mem::take(&mut report.outputs_json);
    if report.outcome() == Outcome::Succeeded {
        let gather = || {
            let (written, values) = match is_untouched {
                true => Default::default(),
                false => (outputs::to_json(&folder.read_output()?)?, folder.new_values()),
            };
            let json = if own.is_empty() { written } else { outputs::merged(written, own)? };
            let json = outputs::masked(json, masker)?;
            artifacts::send(
                &[(folder.workdir(), &spec.artifacts), (&folder.path().join(FILES), &values)],
                control,
            )?;
            Ok(json)
        };
        match { gather }() {
            Ok(json) => (report.outputs_json, report.unmasked) = json,
            Err(Termination { outcome, reason, .. }) => (report.outcome, report.reason) = (outcome, reason),
        }
    }
    diagnose::finished(spec, folder, report, spool, control);
}
