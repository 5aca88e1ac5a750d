//! Finds the programs that task types need.

use std::{env, ffi::OsStr, fs, os::unix::fs::PermissionsExt, path::PathBuf};

use rustix::fs::{Access, AtFlags, CWD, accessat};

use crate::{fitness::Need, runner::Launcher};

/// The types that a worker announces only if it has their programs.
pub(super) const OPTIONAL: [(&str, Need); 4] =
    [("python", Need::Python), ("spark", Need::Spark), ("flink", Need::Flink), ("mr", Need::Hadoop)];

/// Where the program of one of those types is now.
pub(super) fn find(need: Need) -> Option<PathBuf> {
    match need {
        Need::Python => on_path("python3"),
        Need::Spark => Launcher::SPARK.find(),
        Need::Flink => Launcher::FLINK.find(),
        Need::Hadoop => Launcher::HADOOP.find(),
        Need::Disk | Need::Processes | Need::Exec | Need::Shell => None,
    }
}

fn is_program(path: &PathBuf) -> bool {
    path.is_absolute()
        && fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

pub(crate) fn on_path(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    env::split_paths(&path).map(|folder| folder.join(name)).find(is_program)
}

/// Where a process with this `PATH` would find it, if that does not depend on the folder that it starts in.
pub(crate) fn resolve(name: &str, path: &OsStr) -> Option<PathBuf> {
    let folders = env::split_paths(path).take_while(|folder| folder.is_absolute() && !name.contains('/'));
    // By the effective user, which is the task's.
    let may_run = |path: &PathBuf| accessat(CWD, path, Access::EXEC_OK, AtFlags::EACCESS).is_ok();
    folders.map(|folder| folder.join(name)).find(|it| may_run(it) && is_program(it))
}

/// In the `bin` of the folder that the variable `home` names, or else on the `PATH`.
pub(crate) fn in_home(home: &str, name: &str) -> Option<PathBuf> {
    let own = env::var_os(home).map(|home| PathBuf::from(home).join("bin").join(name));
    own.filter(is_program).or_else(|| on_path(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_resolved_only_where_the_folder_cannot_matter() {
        let found = |name, path: &str| resolve(name, path.as_ref());
        assert_eq!(found("sh", "/nowhere:/bin:."), Some("/bin/sh".into()));
        assert_eq!([found("sh", ".:/bin"), found("sh", ":/bin"), found("./sh", "/bin")], [None, None, None]);
    }
}
