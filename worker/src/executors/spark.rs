//! `spark`: an app submitted with `spark-submit`, or statements run by `spark-sql`.

use std::env;

use porpoise_proto::ClusterJob;
use tokio::process::Command;

use super::cluster::{self, Address, Invocation, Job, Kind, Launcher, Pairs, Settings, State, Submission};
use super::cluster::{kind, parse_state, word_after};
use super::contract::{Executor, Mode};
use crate::runner::Result;

pub(super) const EXECUTOR: Executor<Box<ClusterJob>> = Executor {
    name: "spark",
    program: Some(Launcher::SPARK.program()),
    mode: Mode::Runner(cluster::RUNNER_OPTIONS, |job, context| {
        Box::pin(cluster::run(Spark::load(job), job, context))
    }),
};

pub(super) const MASTER: &str = "spark.master";
const DEPLOY_MODE: &str = "spark.submit.deployMode";
/// A launcher names its job at the level INFO, which a site's logging often hides. These are Spark's own defaults.
const LOG_AT_INFO: &str = "-Dlog4j2.configurationFile=org/apache/spark/log4j2-defaults.properties";
const JVM_OPTIONS: &str = "SPARK_SUBMIT_OPTS";
const BEFORE_AN_ID: [&str; 7] = [
    "Submitted application ",
    "Application report for ",
    "successfully submitted as ",
    "successfully created as ",
    "submission ID ",
    "with app ID ",
    "Application Id: ",
];

pub(super) struct Spark<'a> {
    job: &'a ClusterJob,
    settings: Settings,
    /// The standalone masters whose REST servers have the driver, or may have: by the settings until the launcher
    /// starts, and then by what it prints.
    rest_master: Option<String>,
    /// The YARN application whose report comes next, and its state, once that is a final one.
    reported: Option<(String, String)>,
    /// The pod whose namespace comes next.
    pod: String,
}

impl<'a> Spark<'a> {
    pub fn load(job: &'a ClusterJob) -> Self {
        let folder = Launcher::SPARK.conf_folder("SPARK_CONF_DIR");
        let defaults =
            folder.map(|it| cluster::read_text(it.join("spark-defaults.conf"))).unwrap_or_default();
        let settings = settings(job, |name| env::var(name).ok(), &defaults, |path| cluster::read_text(path));
        let rest_master =
            settings.is("spark.master.rest.enabled", "true").then(|| settings.get(MASTER).into());
        Self { job, settings, rest_master, reported: None, pod: String::new() }
    }

    fn conf(&self) -> impl Iterator<Item = String> {
        self.job.conf.iter().flat_map(|it| ["--conf".into(), format!("{}={}", it.name, it.value)])
    }

    /// Whether the driver runs in the cluster, so that the launcher at most watches.
    fn runs_in_the_cluster(&self) -> bool {
        self.settings.get(DEPLOY_MODE) == "cluster" || self.settings.get(MASTER) == "yarn-cluster"
    }

    /// Whether the driver may go to a standalone cluster, which no command can ask unless it serves REST.
    fn may_be_standalone(&self) -> bool {
        let master = self.settings.own(MASTER);
        let is_client = !self.job.sql.is_empty() || self.settings.own(DEPLOY_MODE) == "client";
        !is_client && (master.is_empty() || master.starts_with("spark://"))
    }
}

impl Submission for Spark<'_> {
    fn launcher(&self, sql_file: &str) -> Result<Invocation> {
        let ClusterJob { app, sql, class, args, options, settings, .. } = self.job;
        let launcher = if sql.is_empty() { Launcher::SPARK } else { Launcher::SPARK.sibling("spark-sql") };
        let flags =
            settings.iter().flat_map(|it| [format!("--{}", it.name.replace('_', "-")), it.value.clone()]);
        let wait = "spark.standalone.submit.waitAppCompletion=true";
        let call = launcher.with(&[]).and(flags).flag("--class", class).and(self.conf()).and(options);
        let call = call.flag("--conf", if self.may_be_standalone() { wait } else { "" });
        Ok(if sql.is_empty() { call.and([app]) } else { call.flag("-f", sql_file) }.and(args))
    }

    fn handle_start(&mut self, launcher: &mut Command) {
        self.rest_master = None;
        if !self.exit_code_decides(None) {
            launcher.env(JVM_OPTIONS, format!("{LOG_AT_INFO} {}", env::var(JVM_OPTIONS).unwrap_or_default()));
        }
    }

    fn read_id(&mut self, line: &str) -> Option<String> {
        if let Some((_, master)) = line.split_once("request to launch an application in ") {
            self.rest_master = master.split_whitespace().next().map(|it| it.trim_end_matches('.').into());
        } else if line.contains("Submission successfully created as ") {
            self.rest_master.get_or_insert_default();
        } else if line.contains("Falling back to legacy submission gateway") {
            self.rest_master = None;
        }
        // The launcher describes its driver's pod before it names it, and Spark 2 never names it.
        let pod = std::mem::take(&mut self.pod);
        match line.strip_prefix("\t ").and_then(|field| field.trim_end().split_once(": ")) {
            Some(("pod name", name)) => self.pod = name.into(),
            Some(("namespace", namespace)) => {
                return Some(format!("{namespace}:{pod}")).filter(|id| kind(id).is_some());
            }
            _ => {}
        }
        cluster::id_after(line, &BEFORE_AN_ID).map(Into::into)
    }

    fn read_state(&mut self, line: &str, jobs: &[Job]) -> Option<(String, State)> {
        if let Some(id) = word_after(line, "Application report for ") {
            let state = word_after(line, "(state: ")
                .filter(|&it| parse_state(it).is_some_and(|it| it != State::Running));
            self.reported = state.map(|state| (id.into(), state.into()));
            // FINISHED says only that it has ended, and the next lines say how.
            return self
                .reported
                .clone()
                .filter(|(_, state)| state != "FINISHED")
                .map(|(id, word)| (id, State::Failed(word)));
        }
        if let Some(word) = line.trim().strip_prefix("final status: ") {
            let state = if word == "SUCCEEDED" { State::Succeeded } else { State::Failed(word.into()) };
            return Some((self.reported.take()?.0, state));
        }
        if let Some(id) = word_after(line, "State of driver ").or_else(|| word_after(line, "State of ")) {
            let about = &line[line.find(id)?..];
            return Some((
                id.into(),
                parse_state(word_after(about, " is now ").or_else(|| word_after(about, " is "))?)?,
            ));
        }
        let is_of_the_pod = line.trim().starts_with("phase: ") || line.contains("Application status for ");
        let word = word_after(line, "phase: ").filter(|_| is_of_the_pod)?;
        let pod = jobs.iter().rfind(|job| kind(&job.id) == Some(Kind::SparkPod))?;
        Some((pod.id.clone(), parse_state(word)?))
    }

    fn exit_code_decides(&self, kind: Option<Kind>) -> bool {
        // Only on YARN does a launcher in cluster mode fail with its job.
        let is_on_yarn = kind.is_some() || self.settings.get(MASTER).starts_with("yarn");
        let waits = is_on_yarn && !self.settings.is("spark.yarn.submit.waitAppCompletion", "false");
        matches!(kind, None | Some(Kind::Yarn)) && (!self.runs_in_the_cluster() || waits)
    }

    fn is_sent_to_the_cluster(&self) -> bool {
        self.settings.own(DEPLOY_MODE) == "cluster"
    }

    fn may_reattach(&self) -> bool {
        self.runs_in_the_cluster()
    }

    /// Spark's executors do nothing without their driver, and YARN then ends the application.
    fn ends_without_launcher(&self, kind: Option<Kind>) -> bool {
        kind == Some(Kind::Yarn) && !self.runs_in_the_cluster()
    }

    fn address(&self, kind: Kind) -> Option<Address> {
        if !matches!(kind, Kind::SparkDriver | Kind::SparkPod) {
            return Some(Address::default());
        }
        let master =
            self.rest_master.as_deref().filter(|it| !it.is_empty()).unwrap_or(self.settings.get(MASTER));
        let arguments = self.conf().chain(self.settings.connection.clone()).collect();
        Some(Address { master: master.into(), uses_rest: self.rest_master.is_some(), arguments })
    }
}

/// In the order of Spark's `SparkSubmitArguments`: flags, `--conf`, files, and last the variables.
pub(super) fn settings(
    job: &ClusterJob,
    variable: impl Fn(&str) -> Option<String>,
    defaults: &str,
    read: impl Fn(&str) -> String,
) -> Settings {
    let given = |flags: &[&'static str]| cluster::given(&job.options, flags);
    let mut own = [cluster::conf(job), cluster::assignments(&job.options, &["--conf", "-c"])].concat();
    let mut inherited = Pairs::new();
    for (name, key, flag, in_env) in [
        (MASTER, "master", "--master", "MASTER"),
        (DEPLOY_MODE, "deploy_mode", "--deploy-mode", "DEPLOY_MODE"),
    ] {
        own.extend(cluster::key(job, key).map(|value| (name.into(), value.into())));
        own.extend(given(&[flag]).into_iter().map(|(_, value)| (name.into(), value.into())));
        inherited.extend(variable(in_env).map(|value| (name.into(), value)));
    }
    let file = given(&["--properties-file"]).pop();
    if file.is_none() || job.options.iter().any(|it| it == "--load-spark-defaults") {
        inherited.extend(properties(defaults));
    }
    for (_, path) in file.into_iter().chain(given(&["--extra-properties-file"])) {
        inherited.extend(properties(&read(path)));
    }
    let mut connection =
        cluster::flatten(given(&["--conf", "-c", "--properties-file", "--extra-properties-file"]));
    connection.extend(job.options.iter().filter(|it| *it == "--load-spark-defaults").cloned());
    Settings { own, inherited, connection }
}

/// The entries of one line in a file of Java properties.
fn properties(text: &str) -> impl Iterator<Item = (String, String)> {
    text.lines().filter_map(|line| {
        let (name, rest) = line.trim().split_once([' ', '\t', '=', ':'])?;
        Some((name.into(), rest.trim_start_matches([' ', '\t', '=', ':']).replace('\\', "")))
    })
}
