//! Reads and checks the workflows of a file, which is YAML, JSON or Python.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use porpoise_schema::api;
use porpoise_schema::name;
use porpoise_schema::workflow::{self, Body, Diagnostic, MAX_SOURCE_BYTES, Workflow};
use tempfile::TempDir;

use super::faults::{Fault, Invalid};
use super::python::{self, Traced};
use super::repository;
use super::uploads::{self, Collector, Upload};
use crate::error::{Error, Result};

/// A valid workflow file and the files that it names.
pub struct Source {
    /// With those of the files that it includes.
    pub bytes: Vec<u8>,
    pub workflow: Workflow,
    /// The one that its `files` are relative to, with no link left in its path.
    pub folder: PathBuf,
    pub uploads: Vec<Upload>,
    /// It holds the uploads that tracing has made.
    _made: Option<Arc<TempDir>>,
}

/// The workflows of a file. Only Python gives more than one.
pub struct Contents {
    /// All that the file defines, or for `FILE.py:NAME` that one. There is at least one.
    pub named: Vec<Source>,
    /// Its others, and those of other modules that any of them start.
    others: Vec<Source>,
}

impl Contents {
    pub fn read(argument: &Path) -> std::result::Result<Self, Invalid> {
        Self::read_within(argument, None)
    }

    /// `given` is the folder in which it was found, with no link left in its path.
    pub(super) fn read_within(argument: &Path, given: Option<&Path>) -> std::result::Result<Self, Invalid> {
        let shown = argument.display().to_string();
        let chosen = shown.split_once(".py:").filter(|_| !argument.exists());
        let path = chosen.map_or_else(|| argument.to_owned(), |(stem, _)| format!("{stem}.py").into());
        let file = path.display().to_string();
        let unreadable = |error| Invalid::whole(&file, format!("cannot read the file: {error}"), None);
        let bytes = read_limited(&path, MAX_SOURCE_BYTES).map_err(unreadable)?;
        let folder =
            Path::new(".").join(path.parent().unwrap_or(&path)).canonicalize().map_err(unreadable)?;
        if python::is_python(&path) {
            let all = Self::trace(&folder.join(path.file_name().unwrap_or_default()), &file, given)?;
            return if let Some((_, name)) = chosen { all.choose(name, &file) } else { Ok(all) };
        }
        let source = Source::check(bytes, folder, given, &BTreeMap::new())
            .map_err(|errors| Invalid { file, errors })?;
        Ok(Self { named: vec![source], others: Vec::new() })
    }

    /// Reads every file, or prints the faults of all that have any.
    pub fn read_all(paths: &[impl AsRef<Path>]) -> Result<Vec<Self>> {
        let read = paths.iter().map(|path| Self::read(path.as_ref()).inspect_err(Invalid::print));
        let all: Vec<_> = read.flatten().collect();
        if all.len() == paths.len() { Ok(all) } else { Err(Error::InvalidFile) }
    }

    fn trace(path: &Path, file: &str, given: Option<&Path>) -> std::result::Result<Self, Invalid> {
        let (Traced { root, files, workflows }, made) = python::trace(path, file)?;
        let (made, mut errors) = (Arc::new(made), Vec::new());
        let mut contents = Self { named: Vec::new(), others: Vec::new() };
        for document in workflows {
            match Source::check(document.text.clone().into(), root.clone(), given, &files) {
                Ok(source) => {
                    let list = if document.is_imported { &mut contents.others } else { &mut contents.named };
                    list.push(Source { _made: Some(made.clone()), ..source });
                }
                // A decorator brings its one mistake to every call.
                Err(faults) => {
                    let locate =
                        |it: Fault| if it.file.is_some() { it } else { document.locate(it.fault, path) };
                    faults.into_iter().map(locate).for_each(|fault| {
                        if !errors.contains(&fault) {
                            errors.push(fault);
                        }
                    })
                }
            }
        }
        if errors.is_empty() { Ok(contents) } else { Err(Invalid { file: file.to_owned(), errors }) }
    }

    fn choose(mut self, name: &str, file: &str) -> std::result::Result<Self, Invalid> {
        let Some(at) = self.named.iter().position(|it| it.workflow.name == name::normalize(name)) else {
            let help = format!("it has {}", self.names().join(", "));
            return Err(Invalid::whole(file, format!("it defines no workflow `{name}`"), Some(help)));
        };
        let chosen = self.named.remove(at);
        self.others.append(&mut self.named);
        Ok(Self { named: vec![chosen], ..self })
    }

    /// The workflows that it names, after the others that may be started as children.
    pub fn with_children(self) -> Vec<Source> {
        let started = self.started();
        let children = self.others.into_iter().filter(|it| started.contains(&it.workflow.name));
        children.chain(self.named).collect()
    }

    /// Narrows it to the one workflow that no other starts.
    pub fn only_one(mut self, file: &Path) -> Result<Self> {
        if self.named.len() > 1 {
            let started = self.started();
            let names = self.names();
            self.others.extend(self.named.extract_if(.., |it| started.contains(&it.workflow.name)));
            if self.named.len() != 1 {
                let (file, first, names) = (file.display(), &names[0], names.join(", "));
                let message =
                    format!("{file} defines several workflows ({names}): choose one, as in {file}:{first}");
                return Err(Error::Input(message));
            }
        }
        Ok(self)
    }

    fn names(&self) -> Vec<String> {
        self.named.iter().map(|it| it.workflow.name.clone()).collect()
    }

    fn started(&self) -> Vec<String> {
        let tasks = self.named.iter().chain(&self.others).flat_map(|it| it.workflow.every_task());
        let names = tasks.filter_map(|task| match &task.body {
            Body::Workflow(child) => child.literal_name().map(Into::into),
            _ => None,
        });
        names.collect()
    }
}

impl Source {
    /// `supplied` says where those of its `files` are that tracing has found or made.
    fn check(
        mut bytes: Vec<u8>,
        folder: PathBuf,
        given: Option<&Path>,
        supplied: &BTreeMap<String, PathBuf>,
    ) -> std::result::Result<Self, Vec<Fault>> {
        let root = repository::root(&folder, given);
        let included = workflow::add_included(&mut bytes, |path| read_included(&folder, &root, path));
        let locate = |fault: api::Fault| Fault::in_workflow(fault, &bytes, &folder);
        let workflow = included.and_then(|()| workflow::parse(&bytes)).map_err(|diagnostics| {
            let fault =
                |Diagnostic { line, column, message, help }| api::Fault { line, column, message, help };
            Vec::from_iter(diagnostics.0.into_iter().map(fault).map(locate))
        })?;
        let mut collector = Collector::new(folder.clone(), root);
        let mut errors = Vec::new();
        for entry in &workflow.files {
            let added = match supplied.get(entry) {
                Some(from) => collector.add_from(Path::new(entry), from),
                None => collector.add(entry),
            };
            let Err(fault) = added else { continue };
            let (line, column) = position_of_entry(&String::from_utf8_lossy(&bytes), entry);
            let help = fault.help().map(Into::into);
            errors.push(locate(api::Fault { line, column, message: fault.to_string(), help }));
            if matches!(fault, uploads::Fault::TooMany) {
                break;
            }
        }
        if !errors.is_empty() {
            return Err(errors);
        }
        Ok(Self { bytes, workflow, folder, uploads: collector.finish(), _made: None })
    }
}

fn read_included(folder: &Path, root: &Path, path: &str) -> std::result::Result<Vec<u8>, String> {
    let unreadable = |error| format!("cannot read the included file `{path}`: {error}");
    let real = folder.join(path).canonicalize().map_err(unreadable)?;
    if !real.starts_with(root) {
        Err(format!("the included file `{path}` is outside the repository, {}", root.display()))
    } else if !real.is_file() {
        Err(format!("the included `{path}` is not a file"))
    } else {
        read_limited(&real, MAX_SOURCE_BYTES).map_err(unreadable)
    }
}

/// Reads at most one byte past the limit, which is enough for a parser to refuse the file for its size.
pub fn read_limited(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

/// Where an entry of `files`, or a requirements file, is written, or (0, 0) if escapes hide it: a checked workflow keeps no positions.
fn position_of_entry(source: &str, entry: &str) -> (usize, usize) {
    let lines = source.lines().zip(1..);
    let is_key =
        |line: &str| line.starts_with("files") || line.contains("\"files\"") || line.contains("requirements");
    let mut from_key = lines.skip_while(|(line, _)| !is_key(line));
    let place = from_key.find_map(|(line, number)| {
        let starts_value = |&(at, _): &(usize, &str)| line[..at].ends_with([' ', '[', ',', '"', '\'', '/']);
        let (at, _) = line.match_indices(entry).find(starts_value)?;
        Some((number, line[..at].chars().count() + 1))
    });
    place.unwrap_or((0, 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_found_after_its_key() {
        assert_eq!(position_of_entry("name: data\nfiles:\n  - metadata\n  - data\n", "data"), (4, 5));
        assert_eq!(position_of_entry("{\"files\": [\"\\u0061\"]}", "a"), (0, 0));
    }
}
