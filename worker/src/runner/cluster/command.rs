//! The argument lists of the engines' launchers.

use std::{path::PathBuf, process::Stdio};

use porpoise_proto::{ClusterJob, Variable};
use tokio::process::Command;

use crate::{
    runner::{Result, fail},
    task::programs,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::runner) enum Engine {
    Spark,
    Flink,
    MapReduce,
}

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

    pub fn find(self) -> Option<PathBuf> {
        programs::in_home(self.home, self.name)
    }

    /// Another program of the same engine.
    pub(super) fn sibling(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub(super) fn with(self, arguments: &[&str]) -> Call {
        Call { launcher: self, arguments: arguments.iter().map(|&it| it.into()).collect() }
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct Call {
    pub launcher: Launcher,
    pub arguments: Vec<String>,
}

impl Call {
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
    fn flag(self, flag: &str, value: &str) -> Self {
        if value.is_empty() { self } else { self.and([flag, value]) }
    }
}

pub(super) struct Submission<'a> {
    pub engine: Engine,
    pub job: &'a ClusterJob,
}

impl Submission<'_> {
    /// A key of the task, or else the same thing under `conf`, or else nothing.
    fn setting(&self, key: &str, in_conf: &str) -> &str {
        let settings = self.job.settings.iter().filter(|it| it.name == key);
        settings.chain(self.job.conf.iter().filter(|it| it.name == in_conf)).next().map_or("", |it| &it.value)
    }

    pub fn master(&self) -> &str {
        self.setting("master", "spark.master")
    }

    pub fn deploy_mode(&self) -> &str {
        self.setting(
            "deploy_mode",
            if self.engine == Engine::Flink { "execution.target" } else { "spark.submit.deployMode" },
        )
    }

    /// Whether the job's main program runs in the cluster, so that the launcher only watches.
    pub fn runs_in_the_cluster(&self) -> bool {
        self.deploy_mode() == "cluster" || self.never_waits()
    }

    /// Whether the launcher's success says only that the job was submitted.
    pub fn never_waits(&self) -> bool {
        self.deploy_mode().ends_with("-application")
    }

    pub fn launch(&self, sql_file: &str) -> Result<Call> {
        let ClusterJob { app, class, args, options, .. } = self.job;
        let is_sql = !self.job.sql.is_empty();
        let call = match self.engine {
            Engine::Spark => {
                let launcher = if is_sql { Launcher::SPARK.sibling("spark-sql") } else { Launcher::SPARK };
                let flags = self
                    .job
                    .settings
                    .iter()
                    .flat_map(|it| [format!("--{}", it.name.replace('_', "-")), it.value.clone()]);
                let waits = self.runs_in_the_cluster() && self.master().starts_with("spark://");
                let wait = if waits { "spark.standalone.submit.waitAppCompletion=true" } else { "" };
                let call = launcher.with(&[]).and(flags).flag("--class", class).flag("--conf", wait);
                call.and(self.spark_conf())
                    .and(options)
                    .flag("-f", if is_sql { sql_file } else { "" })
                    .and((!is_sql).then_some(app))
            }
            Engine::Flink if self.deploy_mode() == "kubernetes-application" => {
                return fail(
                    "a job in kubernetes-application mode cannot be followed; submit it to a session cluster",
                );
            }
            Engine::Flink if is_sql => {
                // A local cluster ends with the client, so that has to wait for its jobs.
                let wait = (self.deploy_mode() == "local").then_some("-Dtable.dml-sync=true");
                Launcher::FLINK
                    .sibling("sql-client.sh")
                    .with(&[])
                    .and(wait)
                    .and(self.flink_conf())
                    .and(options)
                    .and(["-f", sql_file])
            }
            Engine::Flink => {
                let python = app.to_ascii_lowercase().ends_with(".py").then_some("--python");
                let call = Launcher::FLINK.with(&["run"]).and(self.flink_conf()).flag("--class", class);
                call.and(options).and(python).and([app])
            }
            Engine::MapReduce => {
                let call =
                    Launcher::HADOOP.with(&["jar", app]).and(Some(class).filter(|class| !class.is_empty()));
                let call = call.and(
                    self.defined(&[("name", "mapreduce.job.name"), ("queue", "mapreduce.job.queuename")]),
                );
                let lists = ["files", "libjars", "archives"];
                lists
                    .iter()
                    .fold(call, |call, key| call.flag(&format!("-{key}"), self.setting(key, "")))
                    .and(options)
            }
        };
        Ok(call.and(args))
    }

    pub fn spark_conf(&self) -> Vec<String> {
        self.job
            .conf
            .iter()
            .flat_map(|Variable { name, value }| ["--conf".into(), format!("{name}={value}")])
            .collect()
    }

    /// All of it is configuration, since Flink ignores `-m` once a target is named.
    pub fn flink_conf(&self) -> Vec<String> {
        let master = self.setting("master", "");
        let mut conf = Vec::new();
        if !master.is_empty() {
            let (host, port) = master.rsplit_once(':').unwrap_or((master, "8081"));
            conf.extend(self.deploy_mode().is_empty().then(|| "-Dexecution.target=remote".to_owned()));
            conf.extend([format!("-Drest.address={host}"), format!("-Drest.port={port}")]);
        }
        conf.extend(self.defined(&[
            ("deploy_mode", "execution.target"),
            ("name", "pipeline.name"),
            ("queue", "yarn.application.queue"),
            ("parallelism", "parallelism.default"),
            ("slots", "taskmanager.numberOfTaskSlots"),
            ("jobmanager_memory", "jobmanager.memory.process.size"),
            ("taskmanager_memory", "taskmanager.memory.process.size"),
        ]));
        conf
    }

    /// `-Dname=value` for each of these keys that the task has, and then for its `conf`.
    fn defined(&self, names: &[(&str, &'static str)]) -> Vec<String> {
        let own = names
            .iter()
            .map(|(key, name)| (*name, self.setting(key, "")))
            .filter(|(_, value)| !value.is_empty());
        let conf = self.job.conf.iter().map(|it| (it.name.as_str(), it.value.as_str()));
        own.chain(conf).map(|(name, value)| format!("-D{name}={value}")).collect()
    }
}

/// Flink's client passes over a last statement that has no semicolon.
pub(super) fn sql_script(sql: &str) -> String {
    let sql = sql.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let last = sql.lines().map(str::trim).rfind(|line| !line.is_empty() && !line.starts_with("--"));
    format!("{sql}\n{}", if last.is_some_and(|line| line.ends_with(';')) { "" } else { ";\n" })
}
