//! The worker's control groups, under version 1 or 2.

use std::{fs, path::PathBuf, sync::LazyLock};

use procfs::{FromRead, ProcessCGroups, process::MountInfos};

/// Where a group is.
pub(super) struct Place {
    pub is_v1: bool,
    mount: PathBuf,
    within: PathBuf,
}

/// The group that has a controller for this process.
pub(super) fn own(controller: &str) -> Option<Place> {
    let groups = ProcessCGroups::from_file("/proc/self/cgroup").ok()?;
    Place::find(controller, &groups, &MountInfos::from_file("/proc/self/mountinfo").ok()?)
}

/// The lowest limit on the group or on one above it, and the group's anonymous memory, in bytes. The group is the one
/// that the worker was in at the first call, before it moved into a child of that.
pub(super) fn memory() -> Option<(u64, u64)> {
    static FIRST: LazyLock<Option<Place>> = LazyLock::new(|| own("memory"));
    FIRST.as_ref()?.memory()
}

impl Place {
    fn find(controller: &str, ProcessCGroups(groups): &ProcessCGroups, mounts: &MountInfos) -> Option<Self> {
        let v1 = groups.iter().find(|group| group.controllers.iter().any(|name| name == controller));
        let group = v1.or_else(|| groups.iter().find(|group| group.hierarchy == 0))?;
        let mut mounts = mounts.iter().filter(|mount| match v1 {
            Some(_) => mount.fs_type == "cgroup" && mount.super_options.contains_key(controller),
            None => mount.fs_type == "cgroup2",
        });
        mounts.find_map(|mount| {
            // In a container, a mount may start at a group below the root.
            let within = PathBuf::from(&group.pathname).strip_prefix(unescape(&mount.root)).ok()?.into();
            Some(Self { is_v1: v1.is_some(), mount: unescape(mount.mount_point.to_str()?).into(), within })
        })
    }

    pub fn path(&self) -> PathBuf {
        self.mount.join(&self.within)
    }

    fn memory(&self) -> Option<(u64, u64)> {
        let (limit_file, anonymous) =
            if self.is_v1 { ("memory.limit_in_bytes", "total_rss ") } else { ("memory.max", "anon ") };
        let text = |group, file| fs::read_to_string(self.mount.join(group).join(file)).ok();
        let limit =
            self.within.ancestors().filter_map(|group| text(group, limit_file)?.trim().parse().ok()).min();
        limit.zip(
            text(&self.within, "memory.stat")?
                .lines()
                .find_map(|line| line.strip_prefix(anonymous)?.parse().ok()),
        )
    }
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
            let place = Place::find("memory", &groups, &FromRead::from_read(mount.as_bytes()).unwrap());
            assert_eq!(place.unwrap().memory(), Some((500, 30)));
        }
    }
}
