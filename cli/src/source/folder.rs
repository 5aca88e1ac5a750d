//! Finds the workflows among the files and folders that a command is given.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::{fs, io, thread};

use porpoise_schema::workflow::{self, MAX_SOURCE_BYTES};

use super::faults::Invalid;
use super::python;
use super::read::{Contents, read_limited};

/// The most files and folders that are looked at in one folder.
const MAX_ENTRIES: usize = 200_000;
/// These hold other people's files. So does a folder with a `pyvenv.cfg`.
const LEFT_OUT: [&str; 3] = ["node_modules", "__pycache__", "site-packages"];

/// A file that defines workflows, or should.
pub struct Found {
    /// As it was given, or below the folder that was.
    pub path: PathBuf,
    /// Its path in that folder, or else as it was given.
    pub name: String,
    pub contents: Result<Contents, Invalid>,
}

/// In the order of the arguments, and within a folder in that of the paths.
pub fn find(arguments: &[PathBuf]) -> Vec<Found> {
    arguments
        .iter()
        .flat_map(|argument| if argument.is_dir() { in_folder(argument) } else { vec![named(argument)] })
        .collect()
}

fn named(path: &Path) -> Found {
    Found { path: path.into(), name: path.display().to_string(), contents: Contents::read(path) }
}

fn in_folder(folder: &Path) -> Vec<Found> {
    let refuse = |message: String, help: &str| {
        let name = folder.display().to_string();
        vec![Found {
            path: folder.into(),
            contents: Err(Invalid::whole(&name, message, Some(help.into()))),
            name,
        }]
    };
    let (real, files) = match folder.canonicalize().and_then(|real| Ok((real, list(folder)?))) {
        Ok(listed) => listed,
        Err(error) => {
            return refuse(
                format!("cannot list the folder: {error}"),
                "give one that holds little but workflows",
            );
        }
    };
    let read = |path: &PathBuf| {
        // One that cannot be read may be a workflow, and is reported as such.
        let is_wanted = read_limited(path, MAX_SOURCE_BYTES).map_or(true, |bytes| is_workflow(path, &bytes));
        let contents = is_wanted.then(|| Contents::read_within(path, Some(&real)))?;
        let name = path.strip_prefix(folder).unwrap_or(path).display().to_string();
        (!contents.as_ref().is_err_and(python::defines_none)).then(|| Found {
            path: path.clone(),
            name,
            contents,
        })
    };
    let threads = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let mut found = thread::scope(|scope| {
        let parts = files.chunks(files.len().div_ceil(threads).max(1));
        let parts = Vec::from_iter(
            parts.map(|part| scope.spawn(move || Vec::from_iter(part.iter().filter_map(read)))),
        );
        Vec::from_iter(parts.into_iter().flat_map(|part| part.join().expect("reading a file does not panic")))
    });
    if found.is_empty() {
        let help = "a workflow is a YAML or JSON file with `name` and `tasks`, or Python with `@workflow`";
        return refuse("the folder holds no workflow".into(), help);
    }
    refuse_repeats(&mut found);
    found
}

/// Of the files that define one name, all but the first become invalid.
fn refuse_repeats(found: &mut [Found]) {
    let mut files = HashMap::new();
    for Found { path, contents, .. } in found {
        let names = contents.iter().flat_map(|it| &it.named).map(|source| &source.workflow.name);
        let first =
            |name: &String| (name.clone(), files.entry(name.clone()).or_insert_with(|| path.clone()).clone());
        if let Some((name, other)) = names.map(first).find(|(_, other)| other != path) {
            let message = format!("the workflow `{name}` is also defined by {}", other.display());
            *contents = Err(Invalid::whole(&path.display().to_string(), message, None));
        }
    }
}

/// The YAML, JSON and Python files, but none that is hidden or behind a link to a folder.
fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut open, mut files, mut seen) = (vec![folder.to_owned()], Vec::new(), 0);
    while let Some(folder) = open.pop() {
        let in_folder = |error: io::Error| io::Error::other(format!("{}: {error}", folder.display()));
        for entry in fs::read_dir(&folder).map_err(in_folder)? {
            let entry = entry.map_err(in_folder)?;
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().to_lowercase());
            seen += 1;
            if seen > MAX_ENTRIES {
                return Err(io::Error::other(format!("it holds more than the limit of {MAX_ENTRIES} files")));
            } else if name.starts_with('.') || LEFT_OUT.contains(&&*name) || path.join("pyvenv.cfg").exists()
            {
                continue;
            } else if entry.file_type().map_err(in_folder)?.is_dir() {
                open.push(path);
            } else if [".yaml", ".yml", ".json", ".py"].iter().any(|end| name.ends_with(end)) {
                // A pipe would never end. A link that leads nowhere is reported.
                files.extend(path.metadata().map_or(true, |it| it.is_file()).then_some(path));
            }
        }
    }
    files.sort();
    Ok(files)
}

/// A file that cannot be parsed counts if it looks like one, so that its fault is reported.
fn is_workflow(path: &Path, bytes: &[u8]) -> bool {
    // Without the NULs, UTF-16 shows its words too.
    let text = String::from_utf8_lossy(bytes).replace(['\0', '\u{feff}', '\u{fffd}'], "");
    if python::is_python(path) {
        return python::may_define_workflows(&text);
    }
    // Most other files are told without parsing them.
    let lower = text.to_lowercase();
    if !lower.contains("name") && !lower.contains("tasks") {
        return false;
    }
    let Some(keys) = workflow::top_level_keys(bytes) else {
        let has_key = |key: &str| {
            let mut keys = text.lines().filter_map(|line| line.split_once(':'));
            keys.any(|(it, _)| it.trim().trim_matches(['"', '\'']) == key)
        };
        let is_flow = text.trim_start().starts_with('{');
        return text.contains("name") && (has_key("tasks") || is_flow && text.contains("tasks"))
            || has_key("name") && has_key("include");
    };
    let has = |key: &str| keys.iter().any(|it| it == key);
    // A misspelt key must not hide a workflow.
    let nearly = |key: &str| keys.iter().any(|it| strsim::osa_distance(&it.to_lowercase(), key) <= 1);
    // A Compose file has `name` and `include` too.
    nearly("name") && nearly("tasks") || has("name") && has("include") && !has("services")
}
