//! Attempts that are calls to a [host](super::channel), and the host between them.
//!
//! A host is kept only if its call has left no process behind, was not stopped, and did not ask to be the last.
//! Otherwise the attempt ends as a script's does, once every process has gone.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{fs, io, mem, path::PathBuf};

use porpoise_proto::{File, Report};

use super::attempt::{self, Resources};
use super::channel::{self, Reply};
use super::protocol::{Call, Event, Instruction, Spec};
use super::{control::Control, diagnose, exit::early_exit_report, folder::Folder, mask::Masker};
use super::{host_usage::HostUsage, spawn, tree::Tree, watch::Watch};

/// Little memory can be taken in less time, so quicker calls share one measurement.
const MEASURE_EVERY: Duration = Duration::from_millis(10);
/// A host may load these at any time, and would not load them again.
const CODE: [&str; 3] = [".py", ".pyc", ".so"];

pub(super) struct Host {
    spec: Spec,
    masker: Masker,
    process: Option<Process>,
}

struct Process {
    tree: Tree,
    /// The host's own, once it is ready. It is not the tree's first if the interpreter is a wrapper.
    pid: Option<i32>,
    /// The true path of the folder that it runs in. A link to it may be moved.
    workdir: PathBuf,
    /// The digest, by path, of each file that it may remember.
    loaded: BTreeMap<String, Vec<u8>>,
    resident: u64,
    measured: Option<Instant>,
    usage: HostUsage,
}

/// How a request to one process ends.
enum Ending {
    Kept(Report),
    Gone(Report),
    Stale,
}

impl Host {
    pub fn new(spec: Spec) -> io::Result<Self> {
        Ok(Self { masker: Masker::new(&spec.secrets)?, spec, process: None })
    }

    /// The memory of a host that can take another call.
    pub fn resident(&mut self) -> Option<u64> {
        let process = self.process.as_mut()?;
        if process.measured.is_none_or(|at| at.elapsed() > MEASURE_EVERY) {
            let figures = fs::read_to_string(format!("/proc/{}/statm", process.pid?)).unwrap_or_default();
            let pages = figures.split(' ').nth(1).and_then(|pages| pages.parse().ok()).unwrap_or(0);
            (process.resident, process.measured) = (pages * procfs::page_size(), Some(Instant::now()));
        }
        Some(process.resident)
    }

    /// The worker's next instruction, or `None` once it has gone. Meanwhile the host's output is dropped, and a host
    /// that dies is forgotten, so that neither reaches the next call.
    pub fn wait(&mut self, control: &mut Control) -> io::Result<Option<Instruction>> {
        while let Some(Process { tree, .. }) = self.process.as_mut().filter(|_| control.socket().is_some()) {
            if let Some(instruction) = control.buffered()? {
                return Ok(Some(instruction));
            }
            let ready = tree.wait(Some(control), None)?;
            if ready.output {
                tree.take_ready_output()?;
            }
            if ready.exit || ready.channel {
                self.end()?;
            } else if ready.control {
                break;
            }
        }
        control.wait()
    }

    pub fn end(&mut self) -> io::Result<()> {
        self.process.take().map_or(Ok(()), |process| process.tree.end())
    }

    pub fn call(&mut self, mut call: Call, resources: &mut Resources) -> io::Result<Report> {
        let spec = &mut self.spec;
        (spec.files, spec.input_json) = (mem::take(&mut call.files), mem::take(&mut call.input_json));
        (spec.artifacts, spec.lease) = (mem::take(&mut call.artifacts), call.lease);
        let (mut report, keeps_folder) = match self.execute(&call, resources)? {
            Ok(mut report) => {
                let is_untouched = resources.folder.is_untouched();
                attempt::gather(&self.spec, &self.masker, is_untouched, &mut report, resources);
                (report, is_untouched && self.process.is_some())
            }
            Err(report) => (report, false),
        };
        if !keeps_folder {
            resources.folder.remove();
        }
        self.spec.input_json = Vec::new();
        report.reason = self.masker.text(&report.reason);
        Ok(report)
    }

    /// The inner error is the report of a call that was never made.
    fn execute(&mut self, call: &Call, resources: &mut Resources) -> io::Result<Result<Report, Report>> {
        let Resources { control, spool, folder } = resources;
        let Self { spec, masker, process: kept } = self;
        let variables =
            match call.env.iter().map(|entry| spawn::variable(entry)).collect::<Result<Vec<_>, _>>() {
                Ok(variables) => variables,
                Err(reason) => return Ok(Err(diagnose::prepare_failure(reason.into(), control))),
            };
        let has_new_files = !folder.holds(&spec.files);
        if has_new_files {
            control.leave_batch();
        }
        if let Some(outdated) = kept.take_if(|process| has_new_files && !process.fits(&spec.files)) {
            outdated.replace(folder)?;
        }
        let mut watch = Watch::new(spec, masker, spool);
        loop {
            if let Err(error) = folder.prepare(spec, kept.is_some()) {
                return Ok(Err(diagnose::prepare_failure(error, control)));
            }
            if let Some(astray) = kept.take_if(|process| process.workdir != folder.workdir()) {
                control.leave_batch();
                astray.replace(folder)?;
                continue;
            }
            let is_new = kept.is_none();
            if is_new {
                control.send(Event::Slow(()));
            }
            if let Some(report) = watch.stopped_early(control, is_new || has_new_files)? {
                return Ok(Err(report));
            }
            let mut process = match kept.take() {
                Some(process) => process,
                None => match attempt::start(spec, true, &watch, folder, control)? {
                    Ok(tree) => Process {
                        tree,
                        pid: None,
                        workdir: folder.workdir().into(),
                        loaded: BTreeMap::new(),
                        resident: 0,
                        measured: None,
                        usage: HostUsage::default(),
                    },
                    Err(report) => return Ok(Err(report)),
                },
            };
            if is_new || has_new_files {
                process
                    .remember(spec.files.iter().filter(|it| CODE.iter().any(|end| it.path.ends_with(end))));
            }
            process.tree.channel.send(channel::request(&variables, &call.request));
            match process.answer(call.is_last, &mut watch, folder, control)? {
                Ending::Kept(report) => {
                    let report = Report { usage: process.usage.of_call(process.tree.reaped), ..report };
                    return watch.finish(&mut kept.insert(process).tree, report, control).map(Ok);
                }
                Ending::Gone(report) => {
                    let report =
                        Report { usage: Some(process.usage.of_last_call(process.tree.reaped)), ..report };
                    return watch.finish(&mut process.tree, report, control).map(Ok);
                }
                Ending::Stale => process.replace(folder)?,
            }
        }
    }
}

impl Process {
    /// Ends it for another to take the call. Its exit handlers may write in the folder.
    fn replace(self, folder: &mut Folder) -> io::Result<()> {
        self.tree.end().map(|()| folder.remove())
    }
    fn remember<'a>(&mut self, files: impl Iterator<Item = &'a File>) {
        self.loaded.extend(files.map(|file| (file.path.clone(), file.sha256.clone())));
    }

    fn fits(&self, files: &[File]) -> bool {
        files.iter().filter(|file| self.loaded.get(&file.path) == Some(&file.sha256)).count()
            == self.loaded.len()
    }

    fn answer(
        &mut self,
        mut is_last: bool,
        watch: &mut Watch,
        folder: &mut Folder,
        control: &mut Control,
    ) -> io::Result<Ending> {
        let (was_ready, mut result) = (self.pid.is_some(), None);
        self.pid.into_iter().for_each(|pid| watch.handle_call(pid));
        while let Some(reply) = watch.next(&mut self.tree, control)? {
            match reply {
                Reply::Ready(pid) => {
                    self.pid = Some(pid);
                    self.usage.handle_ready(pid);
                    if !is_last && !folder.is_untouched() {
                        // The next call would lack what the module made.
                        watch.note(
                            "the import wrote in the task's folder, so the process ends with this call",
                        );
                        is_last = true;
                    }
                    self.remember(folder.read_files());
                    self.tree.channel.send(channel::message([]));
                    control.send(Event::HostReady(()));
                    watch.handle_call(pid);
                }
                Reply::Stale if was_ready => {
                    control.leave_batch();
                    return Ok(Ending::Stale);
                }
                Reply::Stale | Reply::Last => is_last = true,
                Reply::Event(Event::Ended(report)) => {
                    if !is_last && !watch.is_stopped() && self.pid.is_some() {
                        if self.tree.has_no_orphans()? {
                            return Ok(Ending::Kept(report));
                        }
                        watch.note("the call left a process running, so its own ends with it");
                    }
                    result = Some(report);
                    control.leave_batch();
                    self.tree.channel.close();
                    watch.handle_result();
                }
                Reply::Event(
                    job @ (Event::JobSubmitted(_) | Event::JobEnded(_) | Event::JobDetachable(_)),
                ) => control.send(job),
                Reply::Event(_) => {}
            }
        }
        let status = self.tree.status.expect("the host was a child, and every child is reaped");
        Ok(Ending::Gone(result.unwrap_or_else(|| early_exit_report(status))))
    }
}
