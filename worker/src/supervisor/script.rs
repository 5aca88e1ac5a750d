//! An attempt that is a script: a new process, whose exit gives the result.

use std::io;
use std::time::{Duration, Instant};

use porpoise_proto::Report;

use super::attempt::{self, Resources};
use super::{diagnose, exit::exit_report, mask::Masker, protocol::Spec, watch::Watch};

/// A script that takes longer gains nothing from a used folder, and has had time to hand its own to something outside
/// its tree, such as a container.
const QUICK: Duration = Duration::from_millis(20);

/// Returns once the attempt's processes have gone, and its folder has left its path.
pub(super) fn run(spec: &Spec, resources: &mut Resources) -> io::Result<Report> {
    let masker = Masker::new(&spec.secrets)?;
    let (mut report, keeps_folder) = match execute(spec, &masker, resources)? {
        Ok((mut report, took)) => {
            // A script's text may hold secrets, and a check must find out whether a folder can be made.
            let may_keep = took < QUICK && masker.is_empty() && !spec.is_check;
            let is_untouched = may_keep && resources.folder.is_untouched();
            attempt::gather(spec, &masker, is_untouched, &mut report, resources);
            (report, is_untouched)
        }
        Err(report) => (report, false),
    };
    if keeps_folder {
        resources.folder.keep()
    } else {
        resources.folder.remove()
    }
    report.reason = masker.text(&report.reason);
    Ok(report)
}

/// The report and how long the processes lived, or the report of an attempt that had none.
fn execute(
    spec: &Spec,
    masker: &Masker,
    Resources { control, spool, folder }: &mut Resources,
) -> io::Result<Result<(Report, Duration), Report>> {
    if let Err(error) = folder.prepare(spec, false) {
        return Ok(Err(diagnose::prepare_failure(error, control)));
    }
    let (mut watch, began) = (Watch::new(spec, masker, spool), Instant::now());
    if let Some(report) = watch.stopped_early(control, true)? {
        return Ok(Err(report));
    }
    let mut tree = match attempt::start(spec, false, &watch, folder, control)? {
        Ok(tree) => tree,
        Err(report) => return Ok(Err(report)),
    };
    while watch.next(&mut tree, control)?.is_some() {}
    let status = tree.status.expect("the script was a child, and every child is reaped");
    let report = Report { exit_code: status.code(), usage: Some(tree.reaped), ..exit_report(status) };
    Ok(Ok((watch.finish(&mut tree, report, control)?, began.elapsed())))
}
