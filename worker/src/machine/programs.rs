//! Finds the programs that task types need.

use std::{env, ffi::OsStr, fs, os::unix::fs::PermissionsExt, path::PathBuf};

use rustix::fs::{Access, AtFlags, CWD, accessat};

/// A program that a task type needs of its worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Program {
    /// It is on the `PATH`, and must be able to run an empty script.
    Interpreter(&'static str),
    /// It is in the `bin` of the folder that the variable `home` names, or else on the `PATH`.
    Launcher { name: &'static str, home: &'static str },
}

impl Program {
    /// Where it is now.
    pub fn find(self) -> Option<PathBuf> {
        let (name, home) = match self {
            Self::Interpreter(name) => (name, None),
            Self::Launcher { name, home } => (name, env::var_os(home)),
        };
        let path = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
        let bin = home.map(|home| PathBuf::from(home).join("bin"));
        bin.into_iter().chain(env::split_paths(&path)).map(|folder| folder.join(name)).find(is_program)
    }
}

fn is_program(path: &PathBuf) -> bool {
    path.is_absolute()
        && fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Where a process with this `PATH` would find it, if that does not depend on the folder that it starts in.
pub(crate) fn resolve_program(name: &str, path: &OsStr) -> Option<PathBuf> {
    let folders = env::split_paths(path).take_while(|folder| folder.is_absolute() && !name.contains('/'));
    // By the effective user, which is the task's.
    let may_run = |path: &PathBuf| accessat(CWD, path, Access::EXEC_OK, AtFlags::EACCESS).is_ok();
    folders.map(|folder| folder.join(name)).find(|it| may_run(it) && is_program(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_resolved_only_where_the_folder_cannot_matter() {
        let found = |name, path: &str| resolve_program(name, path.as_ref());
        assert_eq!(found("sh", "/nowhere:/bin:."), Some("/bin/sh".into()));
        assert_eq!([found("sh", ".:/bin"), found("sh", ":/bin"), found("./sh", "/bin")], [None, None, None]);
    }
}
