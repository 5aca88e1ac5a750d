//! Control groups that hold attempts to what they have asked for. They lie beneath the worker's, if that is its own.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io, process, sync::Arc};

use porpoise_schema::resources::Resources;

use super::cgroup::{self, Place};

const PREFIX: &str = "porpoise-task-";
/// Under version 2, a group whose children have limits can hold no process. So the worker moves into this child.
const WORKERS_LEAF: &str = "porpoise-worker";
/// Linux's default period of a quota, in microseconds.
const PERIOD: u64 = 100_000;

pub(crate) struct TaskGroups {
    is_v1: bool,
    /// The worker's groups for memory and for processors, which may be the same.
    parents: [PathBuf; 2],
    count: AtomicU64,
}

/// It is removed when dropped.
pub(crate) struct TaskGroup {
    all: Arc<TaskGroups>,
    paths: [PathBuf; 2],
}

impl TaskGroups {
    /// Call it before this process has children. An error says why there can be none.
    pub fn claim() -> Result<Arc<Self>, String> {
        let (Some(memory), Some(cpu)) = (cgroup::own("memory"), cgroup::own("cpu")) else {
            return Err("no control group for memory and processors is mounted".into());
        };
        let (is_v1, parents) = (memory.is_v1, [&memory, &cpu].map(Place::path));
        let is_alone = |group: &PathBuf| {
            let members = fs::read_to_string(group.join("cgroup.procs"));
            members.is_ok_and(|members| members.trim_end() == process::id().to_string())
        };
        if cpu.is_v1 != is_v1 || !parents.iter().all(is_alone) {
            return Err("the worker's control group is not its own".into());
        }
        let groups = Arc::new(Self { is_v1, parents, count: AtomicU64::new(0) });
        groups.prepare().map_err(|error| format!("the worker cannot divide its control group: {error}"))?;
        Ok(groups)
    }

    fn prepare(self: &Arc<Self>) -> io::Result<()> {
        let children = self.parents.iter().flat_map(fs::read_dir).flatten().flatten();
        for earlier in children.filter(|it| it.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()))
        {
            let _ = fs::remove_dir(earlier.path());
        }
        if !self.is_v1 {
            let own = &self.parents[0];
            let offered = fs::read_to_string(own.join("cgroup.controllers"))?;
            if !["cpu", "memory"].iter().all(|name| offered.split_whitespace().any(|it| it == *name)) {
                return Err(io::Error::other("the controllers `cpu` and `memory` are not delegated to it"));
            }
            fs::create_dir_all(own.join(WORKERS_LEAF))?;
            join(&own.join(WORKERS_LEAF), process::id() as i32)?;
            fs::write(own.join("cgroup.subtree_control"), "+cpu +memory")?;
        }
        self.create(Resources { millicores: 10, memory: 1 << 30, gpus: 0 }).map(drop)
    }

    pub fn create(
        self: &Arc<Self>,
        Resources { millicores, memory, .. }: Resources,
    ) -> io::Result<TaskGroup> {
        let name = format!("{PREFIX}{}-{}", process::id(), self.count.fetch_add(1, Ordering::Relaxed));
        let group = TaskGroup { all: self.clone(), paths: self.parents.each_ref().map(|it| it.join(&name)) };
        group.paths.iter().try_for_each(fs::create_dir_all)?;
        let [of_memory, of_cpu] = &group.paths;
        let (limit, swap, quota) = match self.is_v1 {
            true => ("memory.limit_in_bytes", ("memory.memsw.limit_in_bytes", memory), "cpu.cfs_quota_us"),
            false => ("memory.max", ("memory.swap.max", 0), "cpu.max"),
        };
        if memory > 0 {
            fs::write(of_memory.join(limit), memory.to_string())?;
            // A kernel that does not count swap has no such file.
            if of_memory.join(swap.0).exists() {
                fs::write(of_memory.join(swap.0), swap.1.to_string())?;
            }
        }
        if millicores > 0 {
            fs::write(of_cpu.join(quota), (millicores * PERIOD / 1000).to_string())?;
        }
        Ok(group)
    }
}

impl TaskGroup {
    /// What the process starts from now on is in the group too. Moving a process can take some milliseconds.
    pub fn enter(&self, pid: i32) -> io::Result<()> {
        self.paths.iter().try_for_each(|path| join(path, pid))
    }

    /// Puts a process beside the worker again.
    pub fn leave(&self, pid: i32) -> io::Result<()> {
        let leaf = if self.all.is_v1 { "" } else { WORKERS_LEAF };
        self.all.parents.iter().try_for_each(|parent| join(&parent.join(leaf), pid))
    }

    /// Whether the kernel has killed one of its processes for lack of memory.
    pub fn has_run_out(&self) -> bool {
        let file = if self.all.is_v1 { "memory.oom_control" } else { "memory.events" };
        let events = fs::read_to_string(self.paths[0].join(file)).unwrap_or_default();
        events.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
    }
}

impl Drop for TaskGroup {
    fn drop(&mut self) {
        // One that is still in use is left for the next worker here.
        self.paths.iter().for_each(|path| drop(fs::remove_dir(path)));
    }
}

fn join(group: &Path, pid: i32) -> io::Result<()> {
    fs::write(group.join("cgroup.procs"), pid.to_string())
}
