//! Expands a pattern in `artifacts`, as a shell does.

use std::path::{Path, PathBuf};
use std::{collections::BTreeSet, fs, io};

use glob::{MatchOptions, Pattern};

const AS_A_SHELL: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// The spellings of a shell's that the `glob` crate lacks, and its own for them.
const CLASSES: [(&str, &str); 7] = [
    ("[^", "[!"),
    ("[:alnum:]", "0-9A-Za-z"),
    ("[:alpha:]", "A-Za-z"),
    ("[:digit:]", "0-9"),
    ("[:lower:]", "a-z"),
    ("[:upper:]", "A-Z"),
    ("[:xdigit:]", "0-9A-Fa-f"),
];

/// The paths beneath `root` that `text` stands for. One that exists as written stands for itself, and so does
/// each part of one.
pub(crate) fn expand(root: &Path, text: &str) -> Result<Vec<String>, String> {
    let exists = |path: &Path| root.join(path).symlink_metadata().is_ok();
    if !text.contains(['*', '?', '[']) || exists(text.as_ref()) {
        return Ok(vec![text.to_owned()]);
    }
    let mut paths = BTreeSet::from([PathBuf::new()]);
    let mut parts = text.split('/').peekable();
    while let Some(part) = parts.next() {
        let is_deep = part == "**";
        let pattern = compile(part);
        let mut matches = BTreeSet::new();
        for folder in paths {
            if is_deep && parts.peek().is_some() {
                descend(root, folder, &mut matches)?;
            } else if exists(&folder.join(part)) {
                matches.insert(folder.join(part));
            } else if let Some(pattern) = &pattern {
                matches.extend(matching(root, &folder, pattern)?);
            }
        }
        paths = matches;
    }
    if paths.is_empty() {
        return Err("does not exist, and as a pattern it matches nothing".into());
    }
    let name = |path: PathBuf| path.into_os_string().into_string();
    paths
        .into_iter()
        .map(name)
        .collect::<Result<_, _>>()
        .map_err(|_| "matches a name that is not UTF-8".into())
}

/// `None` for a part that can stand only for itself.
fn compile(part: &str) -> Option<Pattern> {
    let mut text = CLASSES.iter().fold(part.to_owned(), |text, (theirs, own)| text.replace(theirs, own));
    while text.contains("**") {
        text = text.replace("**", "*");
    }
    Pattern::new(&text).ok().filter(|_| part.contains(['*', '?', '[']))
}

fn matching(root: &Path, folder: &Path, pattern: &Pattern) -> Result<Vec<PathBuf>, String> {
    let real = root.join(folder);
    if !real.is_dir() {
        return Ok(Vec::new());
    }
    let names = fs::read_dir(real)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>())
        .map_err(|error| format!("cannot be looked for in {folder:?}: {error}"))?;
    let chosen = names.into_iter().filter(|name| pattern.matches_with(&name.to_string_lossy(), AS_A_SHELL));
    Ok(chosen.map(|name| folder.join(name)).collect())
}

/// Adds `top` and the folders beneath it, but for hidden ones and those behind links.
fn descend(root: &Path, top: PathBuf, found: &mut BTreeSet<PathBuf>) -> Result<(), String> {
    if root.join(&top).canonicalize().is_ok_and(|real| real.is_dir() && !real.starts_with(root)) {
        return Err(super::OUTSIDE.into());
    }
    let any = Pattern::new("*").expect("it is a pattern");
    let is_folder = |path: &PathBuf| root.join(path).symlink_metadata().is_ok_and(|kind| kind.is_dir());
    let mut waiting = vec![top];
    while let Some(folder) = waiting.pop() {
        if found.insert(folder.clone()) {
            waiting.extend(matching(root, &folder, &any)?.into_iter().filter(is_folder));
        }
    }
    Ok(())
}
