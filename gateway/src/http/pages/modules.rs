//! Which scripts a page imports. A browser that is told of them all at once need not find them level by level.

use std::collections::BTreeMap;

/// The entries and all that they import, except through `import()`. `mapped` has the paths of the import map's names,
/// whose files import nothing that the entries do not. `source` gives a file of the pages.
pub(super) fn imported(
    entries: &[String],
    mapped: &BTreeMap<String, String>,
    source: impl Fn(&str) -> Option<String>,
) -> Vec<String> {
    let (mut found, mut read) = (entries.to_vec(), 0);
    while let Some(file) = found.get(read).cloned() {
        read += 1;
        let text = source(&file).unwrap_or_default();
        for name in
            text.lines().filter(|line| line.starts_with("import ")).filter_map(|it| it.rsplit('"').nth(1))
        {
            let path = mapped.get(name).cloned().unwrap_or_else(|| beside(&file, name));
            if !found.contains(&path) {
                found.push(path);
            }
        }
    }
    found
}

fn beside(file: &str, relative: &str) -> String {
    let mut path = Vec::from_iter(file.split('/'));
    path.pop();
    for step in relative.split('/') {
        match step {
            "." => {}
            ".." => drop(path.pop()),
            name => path.push(name),
        }
    }
    path.join("/")
}
