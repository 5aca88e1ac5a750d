//! The memory of the worker's control group, under version 1 or 2.

use std::{fs, path::Path};

use procfs::{FromRead, ProcessCGroups, process::MountInfos};

/// The lowest limit on the group or on one above it, and the group's anonymous memory, in bytes.
pub(super) fn memory() -> Option<(u64, u64)> {
    let groups = ProcessCGroups::from_file("/proc/self/cgroup").ok()?;
    read(&groups, &MountInfos::from_file("/proc/self/mountinfo").ok()?)
}

fn read(ProcessCGroups(groups): &ProcessCGroups, mounts: &MountInfos) -> Option<(u64, u64)> {
    let v1 = groups.iter().find(|group| group.controllers.iter().any(|name| name == "memory"));
    let (group, fs_type, limit_file, anonymous) = match v1 {
        Some(group) => (group, "cgroup", "memory.limit_in_bytes", "total_rss "),
        None => (groups.iter().find(|group| group.hierarchy == 0)?, "cgroup2", "memory.max", "anon "),
    };
    let mut mounts = mounts.iter().filter(|mount| {
        mount.fs_type == fs_type && (v1.is_none() || mount.super_options.contains_key("memory"))
    });
    let (top, own) = mounts.find_map(|mount| {
        // In a container, a mount may start at a group below the root.
        let own = Path::new(&group.pathname).strip_prefix(unescape(&mount.root)).ok()?;
        Some((unescape(mount.mount_point.to_str()?), own))
    })?;
    let text = |group: &Path, file| fs::read_to_string(Path::new(&top).join(group).join(file)).ok();
    let limit = own.ancestors().filter_map(|group| text(group, limit_file)?.trim().parse().ok()).min();
    limit.zip(text(own, "memory.stat")?.lines().find_map(|line| line.strip_prefix(anonymous)?.parse().ok()))
}

/// Linux escapes these in the paths of `mountinfo`, and `procfs` leaves them so.
fn unescape(path: &str) -> String {
    path.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", r"\")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_a_group_counts_in_either_version() {
        for (controller, kind, file, unlimited) in [
            ("0::/\n4:memory", "cgroup cgroup rw,memory", "memory.limit_in_bytes", "9223372036854771712"),
            ("0:", "cgroup2 cgroup2 rw", "memory.max", "max"),
        ] {
            let top = tempfile::tempdir().unwrap();
            fs::create_dir_all(top.path().join("pod/own")).unwrap();
            for (group, limit) in [("", "900"), ("pod", "500"), ("pod/own", unlimited)] {
                fs::write(top.path().join(group).join(file), format!("{limit}\n")).unwrap();
            }
            fs::write(top.path().join("pod/own/memory.stat"), "anon_thp 1\nanon 30\ntotal_rss 30\n").unwrap();
            let groups = FromRead::from_read(format!(r"{controller}:/a\x2db/pod/own").as_bytes()).unwrap();
            let mount = format!(r"30 23 0:25 /a\134x2db {} rw - {kind}", top.path().display());
            assert_eq!(read(&groups, &FromRead::from_read(mount.as_bytes()).unwrap()), Some((500, 30)));
        }
    }
}
