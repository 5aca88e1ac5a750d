//! The argument lists of the engines' launchers.

use std::{env, io, os::fd::OwnedFd, path::PathBuf, process::Stdio};

use porpoise_proto::{ClusterJob, Variable};
use tokio::{
    net::unix::pipe::Receiver,
    process::{Child, Command},
};

use super::settings::{FLINK_TARGET, SPARK_MASTER, SPARK_MODE, Settings};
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

    /// Its engine's folder.
    pub(super) fn home(self) -> Option<PathBuf> {
        env::var_os(self.home)
            .map(Into::into)
            .or_else(|| Some(self.find()?.canonicalize().ok()?.ancestors().nth(2)?.into()))
    }

    /// Another program of the same engine.
    pub(super) fn sibling(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub(super) fn with(self, arguments: &[&str]) -> Call {
        Call { launcher: self, arguments: arguments.iter().map(|&it| it.into()).collect() }
    }
}

#[derive(Clone, Debug, PartialEq)]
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

pub(super) struct Submission<'a> {
    pub engine: Engine,
    pub job: &'a ClusterJob,
    pub settings: Settings,
    pub has_yarn: bool,
    /// The standalone masters whose REST servers have Spark's driver, or may have.
    pub rest_master: Option<String>,
}

impl<'a> Submission<'a> {
    pub fn new(engine: Engine, job: &'a ClusterJob) -> Self {
        let settings = Settings::load(engine, job);
        let rest_master =
            settings.is("spark.master.rest.enabled", "true").then(|| settings.get(SPARK_MASTER).into());
        Self {
            engine,
            job,
            settings,
            has_yarn: Launcher::HADOOP.sibling("yarn").find().is_some(),
            rest_master,
        }
    }

    /// A key of the task, or else nothing.
    fn setting(&self, key: &str) -> &str {
        self.job.settings.iter().find(|it| it.name == key).map_or("", |it| &it.value)
    }

    /// Spark's, or nothing.
    pub fn master(&self) -> &str {
        self.rest_master.as_deref().filter(|it| !it.is_empty()).unwrap_or(self.settings.get(SPARK_MASTER))
    }

    /// Whether the job's main program runs in the cluster, so that the launcher at most watches.
    pub fn runs_in_the_cluster(&self) -> bool {
        let get = |name| self.settings.get(name);
        get(SPARK_MODE) == "cluster"
            || get(SPARK_MASTER) == "yarn-cluster"
            || get(FLINK_TARGET).ends_with("-application")
    }

    /// The same by the task's own word, which alone is sure enough to pass over a launcher's failure.
    pub fn is_sent_to_the_cluster(&self) -> bool {
        self.settings.own(SPARK_MODE) == "cluster"
            || self.settings.own(FLINK_TARGET).ends_with("-application")
    }

    /// Whether the driver may go to a standalone cluster, which no command can ask unless it serves REST.
    fn may_be_standalone(&self) -> bool {
        let master = self.settings.own(SPARK_MASTER);
        let is_client = !self.job.sql.is_empty() || self.settings.own(SPARK_MODE) == "client";
        !is_client && (master.is_empty() || master.starts_with("spark://"))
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
                let wait = "spark.standalone.submit.waitAppCompletion=true";
                let call = launcher.with(&[]).and(flags).flag("--class", class).and(self.spark_conf());
                call.and(options)
                    .flag("--conf", if self.may_be_standalone() { wait } else { "" })
                    .flag("-f", if is_sql { sql_file } else { "" })
                    .and((!is_sql).then_some(app))
            }
            Engine::Flink if self.settings.get(FLINK_TARGET) == "kubernetes-application" => {
                return fail(
                    "a job in kubernetes-application mode cannot be followed; submit it to a session cluster",
                );
            }
            Engine::Flink if is_sql => {
                // A local cluster ends with the client, so that has to wait for its jobs.
                let wait = (self.settings.get(FLINK_TARGET) == "local").then_some("-Dtable.dml-sync=true");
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
                    .fold(call, |call, key| call.flag(&format!("-{key}"), self.setting(key)))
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
        let master = self.setting("master");
        let mut conf = Vec::new();
        if !master.is_empty() {
            let (host, port) = master.rsplit_once(':').unwrap_or((master, "8081"));
            let has_target = !self.setting("deploy_mode").is_empty()
                || self.job.conf.iter().any(|it| it.name == FLINK_TARGET);
            conf.extend((!has_target).then(|| "-Dexecution.target=remote".to_owned()));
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
        let own =
            names.iter().map(|(key, name)| (*name, self.setting(key))).filter(|(_, value)| !value.is_empty());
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
