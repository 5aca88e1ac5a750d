//! The supervisor's descendants: the process that it started, and all that this has started in turn.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use porpoise_proto::Usage;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionread};
use rustix::process::{Pid, PidfdFlags, Signal, getpid, pidfd_open};

use super::{channel::Channel, control::Control, spawn::Spawned};
use crate::machine::{all_processes, descendants, usage::reap_child};

/// How long an idle host has to exit by itself, which runs its exit handlers.
const EXIT_GRACE: Duration = Duration::from_millis(500);
const EXIT_TICK: Duration = Duration::from_millis(10);

pub(super) struct Tree {
    first: Pid,
    exit: OwnedFd,
    /// That of the first process, once it has ended.
    pub status: Option<ExitStatus>,
    /// Of the processes that have been reaped.
    pub reaped: Usage,
    /// `None` once every writer has closed it.
    output: Option<PipeReader>,
    pub channel: Channel,
    /// The supervisor's children, as `/proc` lists them. It is opened when first needed.
    children: Option<File>,
}

/// What a wait has found ready.
#[derive(Default)]
pub(super) struct Ready {
    pub output: bool,
    pub channel: bool,
    pub control: bool,
    pub exit: bool,
}

impl Tree {
    pub fn new(Spawned { pid, output, socket }: Spawned) -> io::Result<Self> {
        let (exit, channel) = (pidfd_open(pid, PidfdFlags::empty())?, Channel::new(socket));
        Ok(Self {
            first: pid,
            exit,
            status: None,
            reaped: Usage::default(),
            output: Some(output),
            channel,
            children: None,
        })
    }

    pub fn is_writing(&self) -> bool {
        self.output.is_some()
    }

    /// Sleeps until something happens, for at most `limit`.
    pub fn wait(&self, control: Option<&Control>, limit: Option<Duration>) -> io::Result<Ready> {
        let sources: [Option<BorrowedFd>; 4] = [
            self.channel.socket().map(AsFd::as_fd),
            self.output.as_ref().map(AsFd::as_fd),
            control.and_then(Control::socket).map(AsFd::as_fd),
            self.status.is_none().then(|| self.exit.as_fd()),
        ];
        let mut polled = Vec::from_iter(sources.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)));
        if let Some(socket) = sources[0].filter(|_| self.channel.is_sending()) {
            polled[0] = PollFd::from_borrowed_fd(socket, PollFlags::IN | PollFlags::OUT);
        }
        let limit = limit.map(|limit| Timespec::try_from(limit).expect("a limit is a second at most"));
        match poll(&mut polled, limit.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let mut found = polled.iter().map(|source| !source.revents().is_empty());
        let [channel, output, control, exit] = sources.map(|it| it.is_some() && found.next() == Some(true));
        Ok(Ready { output, channel, control, exit })
    }

    /// What the pipe holds now. It does not wait for the pipe's end, which the tree may have passed to a process
    /// outside it.
    pub fn take_output(&mut self) -> io::Result<Vec<u8>> {
        let Some(pipe) = &mut self.output else { return Ok(Vec::new()) };
        let mut bytes = vec![0; ioctl_fionread(&*pipe)? as usize];
        pipe.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// The same for a pipe that was found ready, and so has ended if it is empty.
    pub fn take_ready_output(&mut self) -> io::Result<Vec<u8>> {
        let bytes = self.take_output()?;
        self.output.take_if(|_| bytes.is_empty());
        Ok(bytes)
    }

    /// Reaps every child that has ended, and says whether any is left. A subreaper with no children has
    /// no descendants, so a script that cleans up after itself costs no look through `/proc`.
    pub fn reap(&mut self) -> io::Result<bool> {
        loop {
            match reap_child() {
                Ok(Some((pid, ended, usage))) => {
                    self.status = self.status.or((pid == self.first.as_raw_pid()).then_some(ended));
                    self.reaped.cpu_us += usage.cpu_us;
                    self.reaped.peak_memory = self.reaped.peak_memory.max(usage.peak_memory);
                }
                Ok(None) => return Ok(true),
                Err(error) if Errno::from_io_error(&error) == Some(Errno::CHILD) => return Ok(false),
                Err(error) => return Err(error),
            }
        }
    }

    /// Whether the first process is the supervisor's only child, so that no call has left an orphan.
    pub fn has_no_orphans(&mut self) -> io::Result<bool> {
        if self.children.is_none() {
            self.children = File::open("/proc/thread-self/children").ok();
        }
        let mut list = [0; 32];
        if let Some(length) = self.children.as_ref().and_then(|file| file.read_at(&mut list, 0).ok())
            && list_is(&list[..length], self.first)
        {
            return Ok(true);
        }
        // An orphan that has ended is listed until it is reaped, and a kernel may be built without the list.
        self.reap()?;
        let mut children = all_processes()?.into_iter().filter(|it| it.parent == getpid().as_raw_pid());
        Ok(self.status.is_none() && children.all(|child| child.pid == self.first.as_raw_pid()))
    }

    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        descendants(&all_processes()?, getpid().as_raw_pid(), |_| true)
            .iter()
            .for_each(|it| it.signal(signal));
        Ok(())
    }

    /// Ends a host that has no call in hand. What it prints belongs in no log.
    pub fn end(mut self) -> io::Result<()> {
        self.channel.close();
        let began = Instant::now();
        while self.reap()? {
            if began.elapsed() > EXIT_GRACE || self.status.is_some() {
                self.signal(Signal::KILL)?;
            }
            if self.wait(None, Some(EXIT_TICK))?.output {
                self.take_ready_output()?;
            }
        }
        Ok(())
    }
}

fn list_is(list: &[u8], pid: Pid) -> bool {
    str::from_utf8(list).is_ok_and(|list| list.trim_end().parse() == Ok(pid.as_raw_pid()))
}
