//! Watches over one attempt's processes: logs their output, and signals them when they are to stop.

use std::{ffi::OsStr, fs::File, io, os::unix::ffi::OsStrExt, path::Path, time::Duration};

use porpoise_proto::{Outcome, Report, Usage};

use super::protocol::{Event, Instruction, Spec, Termination};
use super::{
    channel::Reply, control::Control, log::Log, mask::Masker, meter::Meter, pace::Pace, signals::SignalTimer,
    tree::Tree,
};
use crate::report::{ended, not_started, out_of_memory};
use crate::{clock, containers::Running, session::Stop};

/// An error from any of its methods means that the supervisor can no longer watch the tree. It then exits, and the
/// worker ends the tree.
pub(super) struct Watch<'a> {
    timer: SignalTimer,
    log: Log<'a>,
    /// Set while a call is under way that has not been found slow.
    pace: Option<Pace>,
    meter: Meter,
    interpreter: &'a [String],
    pub container: Option<Running<'a>>,
}

impl<'a> Watch<'a> {
    pub fn new(spec: &'a Spec, masker: &'a Masker, spool: &'a File) -> Self {
        let (now, folder) = (now(), Path::new(OsStr::from_bytes(&spec.folder)));
        Self {
            timer: SignalTimer::new(spec.kill_grace, spec.lease),
            log: Log::new(masker, spec.log_limit, spool, now),
            pace: None,
            interpreter: &spec.interpreter,
            meter: Meter::new(spec, now),
            container: spec.container.as_ref().map(|it| Running::new(it, folder)),
        }
    }

    /// The report of an attempt that is not to begin. With `may_be_late`, it looks at the socket too.
    pub fn stopped_early(&mut self, control: &mut Control, may_be_late: bool) -> io::Result<Option<Report>> {
        self.read_instructions(control, may_be_late)?;
        Ok(self.timer.termination().map(|it| not_started(it.outcome(), &it.reason)))
    }

    pub fn is_stopped(&self) -> bool {
        self.timer.termination().is_some()
    }

    /// The host of this id has begun the call.
    pub fn handle_call(&mut self, host: i32) {
        self.pace = Some(Pace::new(host, now()));
    }

    /// The attempt has its result, and its processes have a moment to end by themselves.
    pub fn handle_result(&mut self) {
        self.timer.handle_exit(now(), true);
    }

    /// Adds a line of Porpoise's own to the log.
    pub fn note(&mut self, text: &str) {
        self.log.push(format!("[porpoise: {text}]\n").into(), now());
    }

    /// The host's next reply, or `None` once every process has gone.
    pub fn next(&mut self, tree: &mut Tree, control: &mut Control) -> io::Result<Option<Reply>> {
        let mut control_is_ready = false;
        loop {
            if let Some(reply) = tree.channel.next_reply() {
                return Ok(Some(reply));
            }
            if tree.status.is_some() {
                self.timer.handle_exit(now(), tree.is_writing());
            }
            self.read_instructions(control, control_is_ready)?;
            let time = now();
            if self.meter.due <= time {
                self.measure(time);
            }
            if let Some(signal) = self.timer.poll_signal(time) {
                tree.signal(signal)?;
            }
            self.log.handle_time(time);
            if self.pace.take_if(|pace| pace.is_slow(time)).is_some() {
                control.send(Event::Slow(()));
            }
            let due = self.log.deadline().into_iter().chain(self.pace.as_ref().map(Pace::deadline));
            let due = due.fold(self.meter.due, u64::min);
            let sleep = Duration::from_millis(self.timer.max_sleep(time).min(due.saturating_sub(time)));
            let ready = tree.wait(Some(control), Some(sleep))?;
            control_is_ready = ready.control;
            if ready.output {
                self.handle_output(tree.take_ready_output()?);
            }
            if ready.channel {
                tree.channel.flush();
                tree.channel.read()?;
            } else if !tree.reap()? {
                while tree.channel.read()? {}
                return Ok(tree.channel.next_reply());
            }
        }
    }

    fn measure(&mut self, time: u64) {
        let find = || self.container.as_ref().map_or_else(Meter::own_processes, Running::processes);
        if let Some(limit) = self.meter.look(time, find) {
            let reason = format!("{}, as its worker saw by watching it", out_of_memory(limit));
            self.timer.handle_termination(time, Termination { at_once: true, ..reason.into() });
        }
    }

    fn handle_output(&mut self, bytes: Vec<u8>) {
        self.container.iter_mut().for_each(|container| container.handle_output(&bytes));
        self.log.push(bytes, now());
    }

    /// Gives `report` the end of the log, and removes the container. A stop that came first replaces the report.
    pub fn finish(mut self, tree: &mut Tree, report: Report, control: &mut Control) -> io::Result<Report> {
        self.handle_output(tree.take_output()?);
        let (exit_code, seen) = (report.exit_code, self.meter.seen);
        let engines_verdict =
            || self.container.as_ref()?.failure(&self.interpreter[0], report.outcome() == Outcome::Succeeded);
        let termination = self.timer.termination().cloned().or_else(|| engines_verdict().map(Into::into));
        let usage = match &self.container {
            // What has been reaped is the engine's.
            Some(container) => {
                let removed = container.remove().ok().map(Event::ContainerRemoved);
                control.send_all(removed.into_iter().chain([Event::Spent(())]));
                Some(seen).filter(|it| it.peak_memory > 0)
            }
            None => report.usage.map(|it| Usage { peak_memory: it.peak_memory.max(seen.peak_memory), ..it }),
        };
        let report = termination.map_or(report, |it| Report { exit_code, ..ended(it.outcome(), &it.reason) });
        Ok(Report { log_tail: self.log.finish(), usage, ..report })
    }

    /// Takes in what the worker has said, or that it has gone. The socket is read only if it `is_ready`.
    fn read_instructions(&mut self, control: &mut Control, is_ready: bool) -> io::Result<()> {
        while let Some(instruction) = if is_ready { control.poll()? } else { control.buffered()? } {
            match instruction {
                Instruction::Renew(lease) => self.timer.handle_renewal(lease),
                Instruction::Terminate(termination) => self.timer.handle_termination(now(), termination),
                Instruction::Setup(_)
                | Instruction::Run(_)
                | Instruction::Call(_)
                | Instruction::Batch(_) => {
                    return Err(io::Error::other("an attempt is already running"));
                }
            }
        }
        if control.socket().is_none() {
            self.timer.handle_termination(now(), Stop::Expired.into());
        }
        self.timer.handle_time(now());
        Ok(())
    }
}

fn now() -> u64 {
    clock::millis(clock::now())
}
