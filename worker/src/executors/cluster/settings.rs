//! Where a job goes and whether its launcher waits for it, from every place that the launcher reads.

use std::{fs, path::Path};

use porpoise_proto::ClusterJob;

pub(crate) type Pairs = Vec<(String, String)>;

/// By the engine's names. In each list a later value wins.
pub(crate) struct Settings {
    /// What the task itself says, which is certain.
    pub own: Pairs,
    /// What files and variables say. A script such as `spark-env.sh` can change that unseen.
    pub inherited: Pairs,
    /// The task's `options` that a question or a kill needs too, to reach the same cluster.
    pub connection: Vec<String>,
}

impl Settings {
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

/// A file that cannot be read is for the launcher to report.
pub(crate) fn read_text(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

pub(crate) fn conf(job: &ClusterJob) -> Pairs {
    job.conf.iter().map(|it| (it.name.clone(), it.value.clone())).collect()
}

/// A key of the task, such as `master`.
pub(crate) fn key<'a>(job: &'a ClusterJob, key: &str) -> Option<&'a str> {
    job.settings.iter().find(|it| it.name == key).map(|it| it.value.as_str())
}

/// `-Dname=value` for each of these keys that the task has, and then for its `conf`.
pub(crate) fn definitions(job: &ClusterJob, names: &[(&str, &str)]) -> Vec<String> {
    let own = names.iter().filter_map(|&(of, name)| Some((name, key(job, of).filter(|it| !it.is_empty())?)));
    let conf = job.conf.iter().map(|it| (it.name.as_str(), it.value.as_str()));
    own.chain(conf).map(|(name, value)| format!("-D{name}={value}")).collect()
}

/// The `name=value` that each use of these flags gives.
pub(crate) fn assignments(options: &[String], flags: &[&'static str]) -> Pairs {
    let pairs = given(options, flags).into_iter().filter_map(|(_, pair)| pair.split_once('='));
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}

/// Each use of these flags, as `FLAG VALUE`, `FLAG=VALUE` or `-DVALUE`.
pub(crate) fn given<'a>(options: &'a [String], flags: &[&'static str]) -> Vec<(&'static str, &'a str)> {
    let value = |at: usize, flag: &str| match options[at].strip_prefix(flag)? {
        "" => options.get(at + 1).map(String::as_str),
        rest if flag == "-D" => Some(rest),
        rest => rest.strip_prefix('='),
    };
    (0..options.len())
        .filter_map(|at| flags.iter().find_map(|&flag| Some((flag, value(at, flag)?))))
        .collect()
}

pub(crate) fn flatten(uses: Vec<(&str, &str)>) -> Vec<String> {
    uses.into_iter().flat_map(|(flag, value)| [flag.into(), value.into()]).collect()
}
