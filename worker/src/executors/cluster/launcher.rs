//! The engines' programs, and calls of them.

use std::{env, io, os::fd::OwnedFd, path::PathBuf, process::Stdio};

use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};

use crate::machine::Program;
use crate::runner::{Result, fail};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Launcher {
    pub(super) name: &'static str,
    /// The variable that names its engine's folder.
    home: &'static str,
}

impl Launcher {
    pub const SPARK: Self = Self { name: "spark-submit", home: "SPARK_HOME" };
    pub const FLINK: Self = Self { name: "flink", home: "FLINK_HOME" };
    pub const HADOOP: Self = Self { name: "hadoop", home: "HADOOP_HOME" };
    pub const YARN: Self = Self::HADOOP.sibling("yarn");

    pub const fn program(self) -> Program {
        Program::Launcher { name: self.name, home: self.home }
    }

    pub fn find(self) -> Option<PathBuf> {
        self.program().find()
    }

    /// The folder of its engine's configuration, unless `variable` names another.
    pub fn conf_folder(self, variable: &str) -> Option<PathBuf> {
        let above_bin = || Some(self.find()?.canonicalize().ok()?.ancestors().nth(2)?.into());
        let home = || env::var_os(self.home).map(PathBuf::from).or_else(above_bin);
        env::var_os(variable).map(PathBuf::from).or_else(|| Some(home()?.join("conf")))
    }

    /// Another program of the same engine.
    pub const fn sibling(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub fn with(self, arguments: &[&str]) -> Invocation {
        Invocation { launcher: self, arguments: arguments.iter().map(|&it| it.into()).collect() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Invocation {
    pub launcher: Launcher,
    pub arguments: Vec<String>,
}

impl Invocation {
    pub fn command(&self) -> Result<Command> {
        let Launcher { name, home } = self.launcher;
        let Some(program) = self.launcher.find() else {
            return fail(format!("{name} is neither in {home}/bin nor on the worker's PATH"));
        };
        let mut command = Command::new(program);
        command.args(&self.arguments).stdin(Stdio::null());
        Ok(command)
    }

    pub fn and(mut self, more: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.arguments.extend(more.into_iter().map(Into::into));
        self
    }

    /// The flag and its value, unless that is empty.
    pub fn flag(self, flag: &str, value: &str) -> Self {
        if value.is_empty() { self } else { self.and([flag, value]) }
    }
}

/// Starts it with both of its streams in one pipe.
pub(super) fn spawn(mut command: Command) -> io::Result<(Child, Receiver)> {
    let (reader, writer) = io::pipe()?;
    let child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
    Ok((child, Receiver::from_owned_fd(OwnedFd::from(reader))?))
}
