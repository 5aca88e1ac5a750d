//! Failures that are the worker's and not a task's.

use std::{fmt::Display, io, path::Path};

use rustix::io::Errno;

use crate::machine::Program;

/// Something that attempts need of their worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    /// A work folder that takes their files.
    Disk,
    /// Processes, memory and file descriptors.
    Processes,
    /// A work folder whose files may be executed.
    Exec,
    Shell,
    Program(Program),
}

/// A need that is not met.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fault {
    pub need: Need,
    /// It is shown with the worker, to every project, so it holds nothing of a task's.
    pub cause: String,
    /// What the attempt that met it is told instead.
    pub for_task: Option<String>,
}

impl Fault {
    pub fn new(need: Need, cause: impl Into<String>) -> Self {
        Self { need, cause: cause.into(), for_task: None }
    }

    pub fn disk(doing: impl Display, error: &io::Error) -> Self {
        let need = if is_shortage(error) { Need::Processes } else { Need::Disk };
        Self::new(need, format!("cannot {doing}: {error}"))
    }

    /// `verb` is what could not be done to the task's file at `path`.
    pub fn file(verb: &str, path: &str, error: &io::Error) -> Self {
        let for_task = Some(format!("cannot {verb} the file {path}: {error}"));
        Self { for_task, ..Self::disk(format_args!("{verb} a task's file"), error) }
    }

    pub fn into_reason(self) -> String {
        self.for_task.unwrap_or(self.cause)
    }

    pub fn unwritable(folder: &Path, error: &io::Error) -> Self {
        Self::disk(format_args!("write in {}", folder.display()), error)
    }

    pub fn process(error: &io::Error) -> Self {
        Self::new(Need::Processes, format!("cannot start a process: {error}"))
    }
}

/// Whether the machine has run out of processes, memory or file descriptors.
pub(crate) fn is_shortage(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE))
}

/// Why an attempt cannot go on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum AttemptError {
    /// The reason why it fails.
    Task(String),
    Worker(Fault),
}

impl From<String> for AttemptError {
    fn from(reason: String) -> Self {
        Self::Task(reason)
    }
}

impl From<Fault> for AttemptError {
    fn from(fault: Fault) -> Self {
        Self::Worker(fault)
    }
}
