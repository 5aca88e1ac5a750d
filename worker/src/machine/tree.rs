//! Finds and signals a process's descendants.
//!
//! Ancestry is the one trait that a process cannot lose: it can leave its group and its session, but
//! when its parent exits it passes to the nearest subreaper above it, and so stays in the tree.

use std::{collections::BTreeMap, fs, io};

use procfs::{FromRead, process::Stat};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

/// A process as `/proc/PID/stat` describes it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Process {
    pub pid: i32,
    pub parent: i32,
    pub session: i32,
    /// Clock ticks from boot. With `pid` it names a process, since ids are used again.
    pub started: u64,
}

impl Process {
    pub fn read(pid: i32) -> io::Result<Self> {
        // `procfs` would wrap the system's error, which an unfit worker shows as its cause.
        Self::parse(&fs::read(format!("/proc/{pid}/stat"))?).ok_or_else(|| io::ErrorKind::InvalidData.into())
    }

    fn parse(stat: &[u8]) -> Option<Self> {
        let Stat { pid, ppid, session, starttime, .. } = Stat::from_read(stat).ok()?;
        Some(Self { pid, parent: ppid, session, started: starttime })
    }

    /// Does nothing if the process has gone, even if another has its id by now.
    pub fn signal(&self, signal: Signal) {
        let handle = Pid::from_raw(self.pid).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        if let Some(handle) = handle
            && Self::read(self.pid).is_ok_and(|current| current.started == self.started)
        {
            // Callers wait for the process to end, so a failure here cannot pass for success.
            let _ = pidfd_send_signal(handle, signal);
        }
    }
}

/// Every process on the machine.
pub(crate) fn all_processes() -> io::Result<Vec<Process>> {
    let pids = fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    // The listing is closed first, or it could hold the last descriptor and every process would seem gone.
    // `procfs::process::all_processes` would keep it open, and open each process's folder besides.
    Ok(Vec::from_iter(pids).into_iter().flat_map(Process::read).collect())
}

/// The children of `parent` that are `chosen`, and all their descendants.
pub(crate) fn descendants(all: &[Process], parent: i32, chosen: impl Fn(&Process) -> bool) -> Vec<Process> {
    with_descendants(all, all.iter().copied().filter(|it| it.parent == parent && chosen(it)).collect())
}

/// Parents come first, so that a shell is signalled before it can see its command die and go on to the next.
pub(crate) fn with_descendants(all: &[Process], mut tree: Vec<Process>) -> Vec<Process> {
    let mut children = BTreeMap::<i32, Vec<Process>>::new();
    for process in all {
        children.entry(process.parent).or_default().push(*process);
    }
    let mut next = 0;
    while let Some(process) = tree.get(next) {
        tree.extend(children.remove(&process.pid).unwrap_or_default());
        next += 1;
    }
    tree
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_other_fields() {
        let start = "9 (a) S 1 1 1) S 7 9 5 0 -1 4194304 1 0 0 0 0 0 0 0 20 0 1 0 4242 100 2";
        let stat = &format!("{start}{}\n", " 0".repeat(28)).into_bytes();
        assert_eq!(Process::parse(stat), Some(Process { pid: 9, parent: 7, session: 5, started: 4242 }));
    }

    #[test]
    fn a_tree_holds_only_descendants_with_parents_first() {
        let all = [(5, 30), (10, 1), (20, 10), (21, 10), (22, 21), (30, 20), (40, 1), (41, 40)]
            .map(|(pid, parent)| Process { pid, parent, session: 0, started: 0 });
        let tree = descendants(&all, 10, |child| child.pid != 21);
        assert_eq!(tree.iter().map(|process| process.pid).collect::<Vec<_>>(), [20, 30, 5]);
    }
}
