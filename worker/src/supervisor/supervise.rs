//! Runs an attempt's command, and stays until everything that it started has gone.

use std::io::{self, PipeReader, Read};
use std::os::{fd::AsFd, unix::fs::FileExt};
use std::{fs::File, process::Command, time::Duration};

use porpoise_proto::Report;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionread};
use rustix::process::{Pid, PidfdFlags, WaitOptions, WaitStatus, getpid, pidfd_open, wait};

use super::mask::{self, Masker};
use super::protocol::{Event, EventFrame, Instruction, Spec, unframe};
use super::signals::SignalTimer;
use super::spawn::{Spawned, spawn};
use super::{control::Control, exit::exit_report, log_limit::LogLimiter};
use crate::machine::{all_processes, descendants};
use crate::report::{ended, not_started};
use crate::{clock, session::Stop};

/// The inner error is why the command could not be started. The outer one means that the supervisor can no longer
/// watch the tree. It then exits, and the worker ends it.
pub(super) fn run(
    spec: &Spec,
    command: Command,
    masker: &Masker,
    control: &mut Control,
    spool: &File,
) -> io::Result<io::Result<Report>> {
    let mut timer = SignalTimer::new(spec.kill_grace, spec.lease);
    read_instructions(control, &mut timer)?;
    if let Some(termination) = timer.termination() {
        return Ok(Ok(not_started(termination.outcome(), &termination.reason)));
    }
    let Spawned { pid: script, output: pipe, events } = match spawn(command, spec.is_runner) {
        Ok(spawned) => spawned,
        Err(error) => return Ok(Err(error)),
    };
    let mut runner = Runner { pipe: events, buffer: Vec::new(), report: None };
    let exit = pidfd_open(script, PidfdFlags::empty())?;
    let mut output = Output {
        pipe: Some(pipe),
        masker: masker.stream(),
        limiter: LogLimiter::new(spec.log_limit),
        spool,
        spooled: 0,
    };
    let mut status = None;
    while reap(script, &mut status)? {
        if status.is_some() {
            timer.handle_exit(now(), output.pipe.is_some());
        }
        read_instructions(control, &mut timer)?;
        if let Some(signal) = timer.poll_signal(now()) {
            for process in descendants(&all_processes()?, getpid().as_raw_pid(), |_| true) {
                process.signal(signal);
            }
        }
        let sources = [
            output.pipe.as_ref().map(AsFd::as_fd),
            runner.pipe.as_ref().map(AsFd::as_fd),
            control.socket().map(AsFd::as_fd),
            status.is_none().then(|| exit.as_fd()),
        ];
        let mut ready: Vec<_> = sources.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        let sleep = Timespec::try_from(Duration::from_millis(timer.max_sleep(now())));
        match poll(&mut ready, Some(&sleep.expect("a supervisor sleeps for a second at most"))) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let mut readable = ready.iter().map(|source| !source.revents().is_empty());
        let [printed, reported] =
            [&output.pipe, &runner.pipe].map(|pipe| pipe.is_some() && readable.next() == Some(true));
        if printed {
            output.read()?;
        }
        if reported {
            runner.read(control)?;
        }
    }
    runner.read(control)?;
    let status = status.expect("the script was a child, and every child is reaped");
    let report = match timer.termination() {
        Some(termination) => ended(termination.outcome(), &termination.reason),
        None => runner.report.unwrap_or_else(|| exit_report(status)),
    };
    let exit_code = if spec.is_runner { report.exit_code } else { status.exit_status() };
    Ok(Ok(Report { exit_code, log_tail: output.finish()?, ..report }))
}

fn now() -> u64 {
    clock::millis(clock::now())
}

/// Takes in what the worker has said since the last call, or that it has gone.
fn read_instructions(control: &mut Control, timer: &mut SignalTimer) -> io::Result<()> {
    while let Some(instruction) = control.poll()? {
        match instruction {
            Instruction::Renew(lease) => timer.handle_renewal(lease),
            Instruction::Terminate(termination) => timer.handle_termination(now(), termination),
            Instruction::Setup(_) | Instruction::Run(_) => {
                return Err(io::Error::other("an attempt is already running"));
            }
        }
    }
    if control.socket().is_none() {
        timer.handle_termination(now(), Stop::Expired.into());
    }
    timer.handle_time(now());
    Ok(())
}

/// Reaps every child that has ended, and says whether any is left. A subreaper with no children has
/// no descendants, so a script that cleans up after itself costs no look through `/proc`.
fn reap(script: Pid, status: &mut Option<WaitStatus>) -> io::Result<bool> {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some((pid, ended))) if pid == script && status.is_none() => *status = Some(ended),
            Ok(Some(_)) => {}
            Ok(None) => return Ok(true),
            Err(Errno::CHILD) => return Ok(false),
            Err(error) => return Err(error.into()),
        }
    }
}

/// Takes what a pipe holds now, and drops it at its end. Call it only when the pipe is readable or its
/// writers are gone.
fn take(pipe: &mut Option<PipeReader>) -> io::Result<Vec<u8>> {
    let Some(open) = pipe else { return Ok(Vec::new()) };
    let mut bytes = vec![0; ioctl_fionread(&*open)? as usize];
    open.read_exact(&mut bytes)?;
    pipe.take_if(|_| bytes.is_empty());
    Ok(bytes)
}

/// What a runner has sent its supervisor.
struct Runner {
    pipe: Option<PipeReader>,
    buffer: Vec<u8>,
    report: Option<Report>,
}

impl Runner {
    fn read(&mut self, control: &mut Control) -> io::Result<()> {
        self.buffer.extend(take(&mut self.pipe)?);
        while let Some(EventFrame { event }) = unframe(&mut self.buffer)? {
            match event {
                Some(Event::Ended(report)) => self.report = Some(report),
                Some(job @ (Event::JobSubmitted(_) | Event::JobEnded(_))) => control.send(job),
                _ => {}
            }
        }
        Ok(())
    }
}

/// The way from the tree's pipe to the spool.
struct Output<'a> {
    /// `None` once every writer has closed it.
    pipe: Option<PipeReader>,
    masker: mask::Stream<'a>,
    limiter: LogLimiter,
    spool: &'a File,
    spooled: u64,
}

impl Output<'_> {
    fn read(&mut self) -> io::Result<()> {
        let bytes = self.masker.push(take(&mut self.pipe)?);
        self.write(&bytes);
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) {
        self.limiter.push(bytes, |text| {
            self.spool.write_all_at(text.as_bytes(), self.spooled)?;
            self.spooled += text.len() as u64;
            Ok(())
        });
    }

    /// What follows the spool. It does not wait for the pipe's end, which the tree may have passed to
    /// a process outside it.
    fn finish(mut self) -> io::Result<Vec<u8>> {
        self.read()?;
        let held = self.masker.finish();
        self.write(&held);
        Ok(self.limiter.finish().into_bytes())
    }
}
