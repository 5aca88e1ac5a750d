//! A tag by which a worker's tasks are found once their supervisors have gone, and ancestry no longer ties them.
//!
//! Every supervisor takes its worker's tag, which is a number, as its soft limit on file locks, and its tasks inherit
//! it. Linux has not enforced that limit since 2.4, and it outlasts a new session, a cleared environment and closed
//! descriptors.

use std::{collections::BTreeSet, fs, io};

use procfs::FromRead;
use procfs::process::{LimitValue, Limits};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

use super::own_binary::SUPERVISOR_NAME;
use super::tree::{Process, all_processes, with_descendants};

/// Tags this process, and all that it starts. Under a hard limit on file locks they stay untagged.
pub(crate) fn set(tag: u64) {
    let _ = setrlimit(Resource::Locks, Rlimit { current: Some(tag), ..getrlimit(Resource::Locks) });
}

/// Kills every process that has the tag, and their descendants. Supervisors are left to end by themselves.
pub(crate) fn kill_all(tag: u64) -> io::Result<()> {
    let is_task = |process: &&Process| {
        let path = |file| format!("/proc/{}/{file}", process.pid);
        let limit = Limits::from_file(path("limits")).map(|limits| limits.max_file_locks.soft_limit);
        matches!(limit, Ok(LimitValue::Value(value)) if value == tag)
            && fs::read(path("comm")).unwrap_or_default().trim_ascii_end() != SUPERVISOR_NAME.to_bytes()
    };
    let mut killed = BTreeSet::new();
    // A process that has been sent SIGKILL starts no other, so it is over when a scan finds none that is new.
    loop {
        let (all, before) = (all_processes()?, killed.len());
        let tagged = BTreeSet::from_iter(all.iter().filter(is_task).map(|process| process.pid));
        let roots = all.iter().filter(|it| tagged.contains(&it.pid) && !tagged.contains(&it.parent));
        for process in with_descendants(&all, roots.copied().collect()) {
            if killed.insert((process.pid, process.started)) {
                process.signal(Signal::KILL);
            }
        }
        if killed.len() == before {
            return Ok(());
        }
    }
}
