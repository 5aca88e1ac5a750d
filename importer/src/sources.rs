//! The secret that stands for each data source.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexSet;
use porpoise_schema::workflow::Dialect;

use crate::export::{Fields, Flow, Task};
use crate::mapping::{DataSource, Mapping};
use crate::names;

/// A data source as one task names it. No two that differ in any part can be taken for one database.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    pub id: String,
    name: String,
    /// Its type, in lower case.
    kind: String,
}

impl Source {
    pub fn of(task: &Task) -> Self {
        let settings = &task.settings;
        let kind = settings.trimmed("type").to_lowercase();
        Self { id: settings.trimmed("datasource"), name: settings.trimmed("datasourceName"), kind }
    }

    fn plain_name(&self) -> String {
        let name = if self.name.is_empty() { format!("datasource-{}", self.id) } else { self.name.clone() };
        names::legal(&name.replace("://", "_"))
    }

    fn mapped<'m>(&self, mapping: &'m Mapping) -> Option<&'m DataSource> {
        let typed = [&self.id, &self.name].map(|key| format!("{key}/{}", self.kind));
        typed.iter().chain([&self.id, &self.name]).find_map(|key| mapping.datasources.get(key))
    }

    pub fn dialect(&self, mapping: &Mapping) -> Option<Dialect> {
        self.mapped(mapping).and_then(|it| it.driver).or_else(|| Dialect::of(&format!("{}://", self.kind)))
    }
}

pub(crate) struct Secret {
    pub name: String,
    /// What the report says of how it came by that name.
    pub remark: Option<String>,
}

/// For every data source that Porpoise has a driver for.
pub(crate) fn secrets(flows: &[&Flow], mapping: &Mapping) -> HashMap<Source, Secret> {
    let tasks =
        flows.iter().flat_map(|flow| &flow.tasks).filter(|task| matches!(&*task.kind, "SQL" | "PROCEDURE"));
    let sources: IndexSet<_> = tasks.map(Source::of).filter(|it| it.dialect(mapping).is_some()).collect();
    let (mapped, unmapped): (Vec<_>, Vec<_>) = sources.iter().partition(|it| it.mapped(mapping).is_some());

    let mut shared_codes: HashMap<String, (BTreeSet<&str>, BTreeSet<&str>)> = HashMap::new();
    for source in &unmapped {
        let (kinds, ids) = shared_codes.entry(source.plain_name()).or_default();
        kinds.insert(&source.kind);
        ids.insert(&source.id);
    }
    let told_apart = |source: &&Source| {
        let plain = source.plain_name();
        let (kinds, ids) = &shared_codes[&plain];
        let marks = [(ids, &source.id), (kinds, &source.kind)].into_iter().filter(|(all, _)| all.len() > 1);
        marks.fold(plain, |name, (_, mark)| format!("{name}-{mark}"))
    };
    let mut drivers: HashMap<&str, Vec<Option<Dialect>>> = HashMap::new();
    let chosen =
        Vec::from_iter(mapped.iter().filter_map(|&source| Some((source, &source.mapped(mapping)?.secret))));
    for (source, name) in &chosen {
        let known = drivers.entry(name).or_default();
        known.extend(Some(source.dialect(mapping)).filter(|dialect| !known.contains(dialect)));
    }
    // The mapping file's names come first, so that no other source takes one.
    let wanted = Vec::from_iter(unmapped.iter().map(told_apart));
    let all = Vec::from_iter(drivers.keys().copied().chain(wanted.iter().map(String::as_str)));
    let names = names::distinct(&all, names::legal, '-').split_off(drivers.len());

    let own = unmapped.into_iter().zip(names).map(|(source, name)| {
        let plain = source.plain_name();
        let remark = (name != plain).then(|| {
            format!("data sources that differ in type or id are all called {plain}, so each has a secret of its own")
        });
        (source.clone(), Secret { name, remark })
    });
    let given = chosen.into_iter().map(|(source, name)| {
        let remark = (drivers[name.as_str()].len() > 1).then(|| {
            format!(
                "the secret {name} stands for databases of several types, and holds one URL; give each type an entry \
                 such as `{}/{}` under `datasources` in the mapping file",
                source.id, source.kind
            )
        });
        (source.clone(), Secret { name: name.clone(), remark })
    });
    own.chain(given).collect()
}
