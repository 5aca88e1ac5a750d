//! Which files of the folder of DAGs travel with a workflow.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::described::{Dag, Described};

/// Where the copies are, beside the workflows.
pub const DAGS_FOLDER: &str = "dags";

/// By these, code finds places that are elsewhere on a worker.
const PLACES: [&str; 2] = ["AIRFLOW_HOME", "__file__"];

/// A file of the folder.
pub struct SourceFile {
    /// Beneath the folder, with `/` between its parts.
    pub path: String,
    pub bytes: Vec<u8>,
}

pub(super) struct Folder<'a> {
    /// All that is no DAG's file, or is imported. A folder without the former stands for its files.
    shared: BTreeSet<&'a str>,
    /// Of the names that are asked about, those that each file holds, and those that the shared ones do.
    mentions: HashMap<&'a str, HashSet<&'a str>>,
    shared_mentions: HashSet<&'a str>,
}

impl<'a> Folder<'a> {
    pub fn new(described: &'a Described, files: &'a [SourceFile]) -> Self {
        let mut own = HashSet::<&str>::from_iter(
            described.dags.iter().map(|it| &*it.file).chain(described.broken.keys().map(|it| &**it)),
        );
        described.imported.iter().for_each(|path| _ = own.remove(&**path));
        let above = |path: &'a str| path.match_indices('/').map(move |(at, _)| &path[..=at]);
        let mixed = HashSet::<&str>::from_iter(own.iter().flat_map(|path| above(path)));
        let names = described.variables.iter().chain(&described.connections).map(String::as_str);
        let names = HashMap::<_, _>::from_iter(names.chain(PLACES).map(|it| (it.to_lowercase(), it)));
        let mut folder =
            Self { shared: BTreeSet::new(), mentions: HashMap::new(), shared_mentions: HashSet::new() };
        for SourceFile { path, bytes } in files {
            let text = str::from_utf8(bytes).unwrap_or_default().to_lowercase();
            // A name stands between quotes, or in a template after a dot.
            let words =
                text.split(['"', '\'']).chain(text.split(|it: char| !it.is_alphanumeric() && it != '_'));
            let mentioned = words.filter_map(|word| names.get(word).copied());
            if own.contains(&**path) {
                folder.mentions.insert(path, mentioned.collect());
            } else {
                folder.shared.insert(above(path).find(|it| !mixed.contains(it)).unwrap_or(path));
                folder.shared_mentions.extend(mentioned);
            }
        }
        folder
    }

    pub fn files_of(&self, dag: &Dag) -> Vec<String> {
        let is_covered =
            self.shared.iter().any(|it| *it == dag.file || it.ends_with('/') && dag.file.starts_with(it));
        let paths = (!is_covered).then_some(&*dag.file).into_iter().chain(self.shared.iter().copied());
        paths.map(|path| format!("{DAGS_FOLDER}/{path}")).collect()
    }

    /// Whether a DAG's own file names Airflow's home, or its own path.
    pub fn names_places(&self, dag: &Dag) -> bool {
        self.mentions.get(&*dag.file).is_some_and(|names| PLACES.iter().any(|it| names.contains(it)))
    }

    /// Whether the name of one of Airflow's variables or connections is in a file that a DAG's tasks can read.
    pub fn mentions(&self, dag: &Dag, name: &str) -> bool {
        self.shared_mentions.contains(name)
            || self.mentions.get(&*dag.file).is_some_and(|it| it.contains(name))
    }
}
