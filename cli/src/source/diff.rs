//! How a workflow would differ from its stored version, for people.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use porpoise_schema::api::{File, Workflow};
use similar::TextDiff;

use super::read::Source;

/// After this long the lines are matched more coarsely.
const MATCHING_TAKES: Duration = Duration::from_secs(1);

/// A unified diff of the sources, and then a line for each of `files` that differs. It is not yet safe for a terminal.
pub fn diff(stored: Option<&Workflow>, new: &Source) -> String {
    let (before, after) =
        (stored.and_then(|it| it.source.as_deref()).unwrap_or_default(), String::from_utf8_lossy(&new.bytes));
    let lines = TextDiff::configure().timeout(MATCHING_TAKES).diff_lines(before, &*after);
    let mut shown = lines.unified_diff().to_string();

    let before = BTreeMap::from_iter(
        stored.into_iter().flat_map(|it| it.files.iter().flatten()).map(|it| (&it.path, it)),
    );
    let after = BTreeMap::from_iter(new.uploads.iter().map(|it| (&it.file.path, &it.file)));
    for path in BTreeSet::from_iter(before.keys().chain(after.keys())) {
        shown += &match (before.get(path), after.get(path)) {
            (None, _) => format!("+ file {path}\n"),
            (_, None) => format!("- file {path}\n"),
            (Some(old), Some(new)) if old == new => continue,
            (Some(old), Some(new)) => format!("~ file {path}: {}\n", how(old, new)),
        };
    }
    shown
}

fn how(old: &File, new: &File) -> String {
    match (old.sha256 == new.sha256, new.executable) {
        (false, _) => format!("other content, from {} to {} bytes", old.size, new.size),
        (true, true) => "now executable".into(),
        (true, false) => "no longer executable".into(),
    }
}
