//! `flink`: an app submitted with `flink run`, or statements run by `sql-client.sh`.

use porpoise_proto::ClusterJob;

use super::cluster::{
    self, Address, Invocation, Job, Kind, Launcher, Pairs, Settings, State, Submission, key,
};
use super::contract::{Executor, Mode};
use crate::runner::{Result, fail};

pub(super) const EXECUTOR: Executor<Box<ClusterJob>> = Executor {
    name: "flink",
    program: Some(Launcher::FLINK.program()),
    mode: Mode::Runner(cluster::RUNNER_OPTIONS, |job, context| {
        Box::pin(cluster::run(Flink::load(job), job, context))
    }),
};

pub(super) const TARGET: &str = "execution.target";

pub(super) struct Flink<'a> {
    job: &'a ClusterJob,
    settings: Settings,
}

impl<'a> Flink<'a> {
    pub fn load(job: &'a ClusterJob) -> Self {
        let folder = Launcher::FLINK.conf_folder("FLINK_CONF_DIR");
        let files =
            folder.map(|it| ["config.yaml", "flink-conf.yaml"].map(|name| cluster::read_text(it.join(name))));
        Self { job, settings: settings(job, &files.unwrap_or_default().join("\n")) }
    }

    /// All of it is configuration, since Flink ignores `-m` once a target is named.
    fn conf(&self) -> Vec<String> {
        let key = |name| key(self.job, name).filter(|value| !value.is_empty());
        let mut conf = Vec::new();
        if let Some(master) = key("master") {
            let (host, port) = master.rsplit_once(':').unwrap_or((master, "8081"));
            let has_target = key("deploy_mode").is_some() || self.job.conf.iter().any(|it| it.name == TARGET);
            conf.extend((!has_target).then(|| "-Dexecution.target=remote".to_owned()));
            conf.extend([format!("-Drest.address={host}"), format!("-Drest.port={port}")]);
        }
        let names = [
            ("deploy_mode", TARGET),
            ("name", "pipeline.name"),
            ("queue", "yarn.application.queue"),
            ("parallelism", "parallelism.default"),
            ("slots", "taskmanager.numberOfTaskSlots"),
            ("jobmanager_memory", "jobmanager.memory.process.size"),
            ("taskmanager_memory", "taskmanager.memory.process.size"),
        ];
        [conf, cluster::definitions(self.job, &names)].concat()
    }
}

impl Submission for Flink<'_> {
    fn launcher(&self, sql_file: &str) -> Result<Invocation> {
        let (ClusterJob { app, sql, class, args, options, .. }, target) =
            (self.job, self.settings.get(TARGET));
        if target == "kubernetes-application" {
            return fail(
                "a job in kubernetes-application mode cannot be followed; submit it to a session cluster",
            );
        }
        if sql.is_empty() {
            let python = app.to_ascii_lowercase().ends_with(".py").then_some("--python");
            let call = Launcher::FLINK.with(&["run"]).and(self.conf()).flag("--class", class);
            return Ok(call.and(options).and(python).and([app]).and(args));
        }
        // A local cluster ends with the client, so that has to wait for its jobs.
        let wait = (target == "local").then_some("-Dtable.dml-sync=true");
        let call = Launcher::FLINK.sibling("sql-client.sh").with(&[]).and(wait).and(self.conf());
        Ok(call.and(options).and(["-f", sql_file]).and(args))
    }

    fn read_error(&self, line: &str) -> Option<&'static str> {
        // The client exits with 0 all the same.
        if !self.job.sql.is_empty() && line.contains("[ERROR] ") {
            return Some("Flink could not execute a statement; the log says why");
        }
        line.contains("Create flink application cluster ").then_some(
            "Flink started a cluster in kubernetes-application mode, whose job cannot be followed and may \
             still be running; submit it to a session cluster",
        )
    }

    fn read_id(&mut self, line: &str) -> Option<String> {
        cluster::id_after(line, &["Submitted application ", "submitted with JobID ", "Job ID: "])
            .map(Into::into)
    }

    fn read_state(&mut self, line: &str, _: &[Job]) -> Option<(String, State)> {
        let id = cluster::word_after(line, "Job with JobID ")?;
        line.contains(" has finished").then(|| (id.into(), State::Succeeded))
    }

    fn exit_code_decides(&self, kind: Option<Kind>) -> bool {
        let target = self.settings.get(TARGET);
        let is_detached = self.settings.own("execution.attached").eq_ignore_ascii_case("false");
        let waits = kind.is_none() || matches!(target, "local" | "yarn-per-job");
        waits && !is_detached && !target.ends_with("-application")
    }

    fn is_sent_to_the_cluster(&self) -> bool {
        self.settings.own(TARGET).ends_with("-application")
    }

    /// Nothing tells whether what ran in the lost launcher had more to do after this job.
    fn may_reattach(&self) -> bool {
        key(self.job, "reattach").map_or(self.is_sent_to_the_cluster(), |it| it.eq_ignore_ascii_case("true"))
    }

    fn address(&self, kind: Kind) -> Option<Address> {
        match self.settings.get(TARGET) {
            _ if kind != Kind::Flink => Some(Address::default()),
            // Its cluster is in the launcher, or is a YARN application that has an id of its own.
            "local" | "yarn-per-job" | "yarn-application" => None,
            _ => Some(Address {
                arguments: [self.conf(), self.settings.connection.clone()].concat(),
                ..Address::default()
            }),
        }
    }
}

pub(super) fn settings(job: &ClusterJob, config: &str) -> Settings {
    let given = |flags: &[&'static str]| cluster::given(&job.options, flags);
    let target = |value: &str| (TARGET.to_owned(), value.to_owned());
    let mut own = Pairs::from_iter(key(job, "master").map(|_| target("remote")));
    own.extend(key(job, "deploy_mode").map(target));
    own.extend(cluster::conf(job));
    own.extend(cluster::assignments(&job.options, &["-D"]));
    own.extend(given(&["-t", "--target"]).into_iter().map(|(_, value)| target(value)));
    if job.options.iter().any(|it| it == "-d" || it == "--detached") {
        own.push(("execution.attached".into(), "false".into()));
    }
    let connection = cluster::flatten(given(&["-D", "-t", "--target", "-m", "--jobmanager", "-yid"]));
    Settings { own, inherited: yaml_pairs(config), connection }
}

/// The plain values of Flink's configuration, whose names may be dotted, nested, or both.
fn yaml_pairs(text: &str) -> Pairs {
    let mut path: Vec<(usize, &str)> = Vec::new();
    let entries = text.lines().filter_map(|line| {
        let (name, value) = line.split('#').next()?.split_once(':')?;
        let indent = name.len() - name.trim_start().len();
        path.retain(|&(outer, _)| outer < indent);
        path.push((indent, name.trim()));
        let name = path.iter().map(|&(_, part)| part).collect::<Vec<_>>().join(".");
        Some((name, value.trim().trim_matches(['"', '\'']).into()))
    });
    entries.collect()
}
