//! Where a job goes and whether its launcher waits for it, from every place that the launcher reads.

use std::{env, fs, path::PathBuf};

use porpoise_proto::ClusterJob;

use super::command::{Engine, Launcher};

pub(super) const SPARK_MASTER: &str = "spark.master";
pub(super) const SPARK_MODE: &str = "spark.submit.deployMode";
pub(super) const FLINK_TARGET: &str = "execution.target";

type Pairs = Vec<(String, String)>;

/// By the engine's names. In each list a later value wins.
#[derive(Default)]
pub(super) struct Settings {
    /// What the task itself says, which is certain.
    own: Pairs,
    /// What files and variables say. A script such as `spark-env.sh` can change that unseen.
    inherited: Pairs,
    /// The task's `options` that a question or a kill needs too, to reach the same cluster.
    pub connection: Vec<String>,
}

impl Settings {
    /// Reads the variables and the files. One that cannot be read is for the launcher to report.
    pub fn load(engine: Engine, job: &ClusterJob) -> Self {
        let read = |path: PathBuf| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        let shipped = |launcher: Launcher, variable, name| {
            let folder =
                env::var_os(variable).map(PathBuf::from).or_else(|| Some(launcher.home()?.join("conf")));
            folder.map(|folder| read(folder.join(name))).unwrap_or_default()
        };
        match engine {
            Engine::Spark => {
                let defaults = shipped(Launcher::SPARK, "SPARK_CONF_DIR", "spark-defaults.conf");
                Self::spark(job, |name| env::var(name).ok(), &defaults, |path| read(path.into()))
            }
            Engine::Flink => {
                let files = ["config.yaml", "flink-conf.yaml"];
                Self::flink(
                    job,
                    &files.map(|name| shipped(Launcher::FLINK, "FLINK_CONF_DIR", name)).join("\n"),
                )
            }
            Engine::MapReduce => Self::default(),
        }
    }

    /// In the order of Spark's `SparkSubmitArguments`: flags, `--conf`, files, and last the variables.
    fn spark(
        job: &ClusterJob,
        variable: impl Fn(&str) -> Option<String>,
        defaults: &str,
        read: impl Fn(&str) -> String,
    ) -> Self {
        let given = |flags: &[&'static str]| given(&job.options, flags);
        let mut own = conf(job);
        own.extend(given(&["--conf", "-c"]).iter().filter_map(|(_, pair)| assignment(pair)));
        let mut inherited = Pairs::new();
        for (name, key, flag, in_env) in [
            (SPARK_MASTER, "master", "--master", "MASTER"),
            (SPARK_MODE, "deploy_mode", "--deploy-mode", "DEPLOY_MODE"),
        ] {
            own.extend(keyed(job, key, name));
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
        let connection = given(&["--conf", "-c", "--properties-file", "--extra-properties-file"]);
        let mut connection = flatten(connection);
        connection.extend(job.options.iter().filter(|it| *it == "--load-spark-defaults").cloned());
        Self { own, inherited, connection }
    }

    fn flink(job: &ClusterJob, config: &str) -> Self {
        let given = |flags: &[&'static str]| given(&job.options, flags);
        let has_master = job.settings.iter().any(|it| it.name == "master");
        let mut own = Pairs::from_iter(has_master.then(|| (FLINK_TARGET.into(), "remote".into())));
        own.extend(keyed(job, "deploy_mode", FLINK_TARGET));
        own.extend(conf(job));
        own.extend(given(&["-D"]).iter().filter_map(|(_, pair)| assignment(pair)));
        own.extend(
            given(&["-t", "--target"]).into_iter().map(|(_, value)| (FLINK_TARGET.into(), value.into())),
        );
        if job.options.iter().any(|it| it == "-d" || it == "--detached") {
            own.push(("execution.attached".into(), "false".into()));
        }
        let connection = flatten(given(&["-D", "-t", "--target", "-m", "--jobmanager", "-yid"]));
        Self { own, inherited: yaml_pairs(config), connection }
    }

    /// Empty unless the task itself gives it.
    pub fn own(&self, name: &str) -> &str {
        self.own.iter().rfind(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    /// Empty if nothing gives it.
    pub fn get(&self, name: &str) -> &str {
        self.inherited.iter().chain(&self.own).rfind(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub fn is(&self, name: &str, word: &str) -> bool {
        self.get(name).trim().eq_ignore_ascii_case(word)
    }
}

fn conf(job: &ClusterJob) -> Pairs {
    job.conf.iter().map(|it| (it.name.clone(), it.value.clone())).collect()
}

fn keyed(job: &ClusterJob, key: &str, name: &str) -> Option<(String, String)> {
    job.settings.iter().find(|it| it.name == key).map(|it| (name.into(), it.value.clone()))
}

fn assignment(text: &str) -> Option<(String, String)> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into()))
}

/// Each use of these flags, as `FLAG VALUE`, `FLAG=VALUE` or `-DVALUE`.
fn given<'a>(options: &'a [String], flags: &[&'static str]) -> Vec<(&'static str, &'a str)> {
    let value = |at: usize, flag: &str| match options[at].strip_prefix(flag)? {
        "" => options.get(at + 1).map(String::as_str),
        rest if flag == "-D" => Some(rest),
        rest => rest.strip_prefix('='),
    };
    (0..options.len())
        .filter_map(|at| flags.iter().find_map(|&flag| Some((flag, value(at, flag)?))))
        .collect()
}

fn flatten(uses: Vec<(&str, &str)>) -> Vec<String> {
    uses.into_iter().flat_map(|(flag, value)| [flag.into(), value.into()]).collect()
}

/// The entries of one line in a file of Java properties.
fn properties(text: &str) -> impl Iterator<Item = (String, String)> {
    text.lines().filter_map(|line| {
        let (name, rest) = line.trim().split_once([' ', '\t', '=', ':'])?;
        Some((name.into(), rest.trim_start_matches([' ', '\t', '=', ':']).replace('\\', "")))
    })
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

#[cfg(test)]
mod tests {
    use porpoise_proto::Variable;

    use super::*;

    fn job(keys: &[(&str, &str)], options: &[&str]) -> ClusterJob {
        ClusterJob {
            settings: keys
                .iter()
                .map(|&(name, value)| Variable { name: name.into(), value: value.into() })
                .collect(),
            options: options.iter().map(|&it| it.into()).collect(),
            ..ClusterJob::default()
        }
    }

    #[test]
    fn sparks_master_comes_from_the_strongest_place_that_names_one() {
        let master = |job: ClusterJob, defaults: &str| {
            let variable = |name: &str| (name == "MASTER").then(|| "variable".into());
            let settings = Settings::spark(&job, variable, defaults, |text| text.into());
            settings.get(SPARK_MASTER).to_owned()
        };
        let defaults = "# spark.master no\r\n  spark.master \t spark\\://a:7077 \r\n#spark.master no\r\n";
        assert_eq!(master(job(&[], &[]), ""), "variable");
        assert_eq!(master(job(&[], &[]), defaults), "spark://a:7077");
        assert_eq!(master(job(&[], &["--properties-file", "spark.master = file"]), defaults), "file");
        assert_eq!(master(job(&[], &["--properties-file", ""]), defaults), "variable");
        assert_eq!(
            master(job(&[], &["--properties-file", "", "--load-spark-defaults"]), defaults),
            "spark://a:7077"
        );
        assert_eq!(master(job(&[], &["-c", "spark.master=conf"]), defaults), "conf");
        assert_eq!(master(job(&[("master", "key")], &["--conf=spark.master=conf"]), defaults), "key");
        assert_eq!(master(job(&[("master", "key")], &["--master=option"]), defaults), "option");
    }

    #[test]
    fn flinks_target_comes_from_the_strongest_place_that_names_one() {
        let target = |job: ClusterJob, config| Settings::flink(&job, config).get(FLINK_TARGET).to_owned();
        let nested = "execution:\r\n  checkpointing:\r\n    target: no\r\n  target: 'nested' # here\r\nother:\r\n  target: no";
        assert_eq!(target(job(&[], &[]), nested), "nested");
        assert_eq!(target(job(&[], &[]), "execution.target: dotted"), "dotted");
        assert_eq!(target(job(&[("master", "jm")], &[]), nested), "remote");
        assert_eq!(target(job(&[("deploy_mode", "key")], &["-Dexecution.target=option"]), nested), "option");
        assert_eq!(target(job(&[], &["-t", "flag"]), nested), "flag");
    }
}
