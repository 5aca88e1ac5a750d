//! `include`: merging other files into a workflow. The `file` of an `sql` task travels in the same way.
//!
//! What is stored is one text: the workflow's own file, and then each included one after a line that gives its path. So a
//! version stands alone, and keeps every comment.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::limits::{MAX_INCLUDES, MAX_SQL_FILES};
use super::paths;
use super::syntax::{
    self, At, Content, Diagnostic, Diagnostics, Entry, Node, Place, Read, Report, Size, Text, position_after,
};
use crate::name::quote;

/// It is followed by the path, from the workflow's own file, and a line end.
const MARKER: &str = "\n--- # porpoise:include ";

/// Comes before the path of a file that is SQL, and so is not merged. No other path is absolute.
const SQL: &str = "/sql ";

/// One file of a source. The workflow's own has an empty path.
struct Part<'s> {
    path: &'s str,
    start: usize,
    text: &'s str,
}

fn parts(source: &str) -> impl Iterator<Item = Part<'_>> {
    let mut next = 0;
    source.split(MARKER).map(move |piece| {
        let (path, text) =
            if next == 0 { ("", piece) } else { piece.split_once('\n').unwrap_or((piece, "")) };
        let start = next + piece.len() - text.len();
        next += piece.len() + MARKER.len();
        Part { path: path.trim_end_matches('\r'), start, text }
    })
}

/// Adds to `source` each file that it includes, directly or through others. `read` takes a path from the workflow's own
/// file, and its error says what is wrong with that. Any other problem is left to [`parse`](super::parse).
pub fn add_included(
    source: &mut Vec<u8>,
    mut read: impl FnMut(&str) -> Result<Vec<u8>, String>,
) -> Result<(), Diagnostics> {
    loop {
        let (mut added, mut problems) = (Vec::new(), Vec::new());
        for (path, (line, column)) in absent(source) {
            match read(path.trim_start_matches(SQL)) {
                Ok(file) if path.starts_with(SQL) && String::from_utf8_lossy(&file).contains(MARKER) => {
                    let message = format!("an SQL file cannot hold the line {}", quote(MARKER.trim()));
                    problems.push(Diagnostic { line, column, message, help: None });
                }
                Ok(file) => {
                    added.extend([MARKER, &path, "\n"].concat().bytes());
                    added.extend(file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&file));
                }
                Err(message) => problems.push(Diagnostic { line, column, message, help: None }),
            }
        }
        if added.is_empty() || !problems.is_empty() {
            return if problems.is_empty() { Ok(()) } else { Err(Diagnostics(problems)) };
        }
        source.extend(added);
    }
}

/// The files that a source names and does not hold, each with the line and the column that first name it.
fn absent(source: &[u8]) -> Vec<(String, (usize, usize))> {
    let Some(text) =
        syntax::decode(source).ok().filter(|text| text.contains("include") || text.contains("sql"))
    else {
        return Vec::new();
    };
    let mut merger = Merger::default();
    let report = &mut Report::new(text);
    let root = merger.merge_all(text, report);
    let mut named = BTreeMap::new();
    root.filter(|_| merger.absent.is_empty()).inspect(|root| sql_files(root, &mut named, report));
    let unread = named.into_iter().filter(|(path, _)| !report.sql_files.contains_key(path));
    merger.absent.extend(
        unread.take(MAX_SQL_FILES - report.sql_files.len()).map(|(path, at)| (format!("{SQL}{path}"), at)),
    );
    let located = |(path, place): (String, Place)| (path, position_after(&text[..place.start as usize]));
    merger.absent.into_iter().map(located).collect()
}

/// Those that the tasks and handlers beneath `node` name, in its groups too.
fn sql_files(node: &Node, named: &mut BTreeMap<String, Place>, report: &mut Report) {
    for task in ["tasks", "handlers"].iter().flat_map(|key| node.get(key)).flat_map(Node::written_keys) {
        if task.key.starts_with("x-") {
            continue;
        }
        let file = task.value.get("sql").and_then(|sql| At::<Text>::read(sql.get("file")?, report));
        named.extend(
            file.and_then(|file| {
                Some((paths::beside("", &paths::check("file", &file, report)?), file.place))
            }),
        );
        sql_files(&task.value, named, report);
    }
}

/// The text of the SQL file that a task names.
pub(super) fn sql_file(path: &At<Text>, report: &mut Report) -> Option<At<Text>> {
    let key = paths::beside("", &paths::check("file", path, report)?);
    let found = report.sql_files.get(&key).map(|&(place, text)| At { value: text.into(), place });
    found.or_else(|| {
        let help = format!("use `porpoise apply`, which sends up to {MAX_SQL_FILES} with the workflow");
        report.refuse(path.place, format!("the SQL file {} is missing", quote(path)), help)
    })
}

/// The included file that a line of a source is in, and its line there. `None` for one of the workflow's own file.
pub fn locate_included(source: &[u8], line: usize) -> Option<(String, usize)> {
    let text = String::from_utf8_lossy(source);
    let each = parts(&text).skip(1).scan((0, 1), |(from, first), Part { path, start, .. }| {
        *first += position_after(&text[std::mem::replace(from, start)..start]).0 - 1;
        Some((path, *first))
    });
    let (path, first) = each.take_while(|&(_, first)| first <= line).last()?;
    Some((path.trim_start_matches(SQL).into(), line - first + 1))
}

/// The workflow's keys, with those of all that it includes.
pub(super) fn merged<'s>(source: &'s str, report: &mut Report<'s>) -> Option<Node> {
    let mut merger = Merger::default();
    let root = merger.merge_all(source, report);
    for (path, place) in &merger.absent {
        let help = "use `porpoise apply`, which sends it with the workflow";
        report.advise(*place, format!("the included file {} is missing", quote(path)), help);
    }
    root.filter(|_| merger.absent.is_empty())
}

#[derive(Default)]
struct Merger<'s> {
    files: HashMap<&'s str, Node>,
    /// Each is merged once, however many name it.
    seen: BTreeSet<String>,
    /// The chain of includes that leads to the present file.
    above: Vec<String>,
    absent: Vec<(String, Place)>,
}

impl<'s> Merger<'s> {
    fn merge_all(&mut self, source: &'s str, report: &mut Report<'s>) -> Option<Node> {
        let mut total = Size::default();
        for Part { path, start, text } in
            parts(source).filter(|it| it.path.starts_with(SQL)).take(MAX_SQL_FILES)
        {
            let place = Place { start: start as u32, end: (start + text.len()) as u32 };
            report.sql_files.insert(path[SQL.len()..].into(), (place, text));
        }
        for Part { path, start, text } in
            parts(source).filter(|it| !it.path.starts_with(SQL)).take(MAX_INCLUDES + 1)
        {
            self.files.entry(path).or_insert(syntax::parse((start, text), &mut total, report)?);
        }
        self.merge("", report)
    }

    fn merge(&mut self, path: &str, report: &mut Report) -> Option<Node> {
        let mut own = self.files[path].clone();
        let entry = |key| self.files[path].written_keys().iter().find(|entry| &*entry.key == key).cloned();
        let (include, name) = (entry("include"), entry("name"));
        let mut base = None;
        for written in include.map_or(Some(Vec::new()), |it| Vec::<At<Text>>::read(&it.value, report))? {
            let target = paths::beside(path, &paths::check("include", &written, report)?);
            if let Some(at) = self.above.iter().position(|above| *above == target) {
                let circle = [&self.above[at..], &[target]].concat().join(" -> ");
                let message = format!("the includes form a circle: {circle}");
                return report.refuse(written.place, message, "remove one of them");
            } else if !self.seen.insert(target.clone()) {
                continue;
            } else if self.seen.len() > MAX_INCLUDES {
                let message = format!("a workflow may include {MAX_INCLUDES} files");
                return report.refuse(written.place, message, "join some of them");
            } else if !self.files.contains_key(&*target) {
                self.absent.push((target, written.place));
                continue;
            }
            self.above.push(target.clone());
            let included = self.merge(&target, report)?;
            self.above.pop();
            base = Some(base.map_or(included.clone(), |base| overlay(&base, &included, true)));
        }
        if !path.is_empty() {
            if !matches!(own.content, Content::Mapping(_)) {
                let help = "give it a workflow's keys, such as `defaults`";
                return report.refuse(own.place, "an included file must be a mapping", help);
            }
            // A file that is still absent may close a circle, which is the better explanation.
            if let Some(name) = name.filter(|_| self.absent.is_empty()) {
                let help = "move what both workflows share into a file without one";
                return report.refuse(name.place, "an included file cannot have a `name`", help);
            }
            own = with_files_beside(path, &own);
        }
        Some(base.map_or(own.clone(), |base| overlay(&base, &own, true)))
    }
}

/// Makes the `files` of an included file relative to the workflow's own.
fn with_files_beside(file: &str, keys: &Node) -> Node {
    let moved = |item: &Node| match &item.content {
        Content::Plain(path) | Content::Quoted(path) if !path.is_empty() && !path.starts_with('/') => {
            Node { place: item.place, content: Content::Quoted(paths::beside(file, path).into()) }
        }
        _ => item.clone(),
    };
    let entries = keys.written_keys().iter().cloned().map(|mut entry| {
        if let ("files", Content::List(items)) = (&*entry.key, &entry.value.content) {
            entry.value.content = Content::List(items.iter().map(moved).collect());
        }
        entry
    });
    Node { place: keys.place, content: Content::Mapping(entries.collect()) }
}

/// Mappings merge key by key, and an empty value removes a key. Any other value of `over` wins, but `files` and `tags` add up.
pub(super) fn overlay(base: &Node, over: &Node, is_top: bool) -> Node {
    let (Content::Mapping(inherited), Content::Mapping(own)) = (&base.content, &over.content) else {
        return over.clone();
    };
    let mut unmatched = HashMap::<_, _>::from_iter(own.iter().map(|entry| (&*entry.key, entry)));
    let mut entries = Vec::new();
    for earlier in inherited.iter() {
        let Some(later) = unmatched.remove(&*earlier.key) else {
            entries.push(earlier.clone());
            continue;
        };
        let value = match (&earlier.value.content, &later.value.content) {
            (_, Content::Null) => continue,
            (Content::List(first), Content::List(more))
                if is_top && matches!(&*later.key, "files" | "tags") =>
            {
                let all = first.iter().chain(more.iter()).cloned();
                Node { place: later.value.place, content: Content::List(all.collect()) }
            }
            _ => overlay(&earlier.value, &later.value, false),
        };
        entries.push(Entry { value, ..later.clone() });
    }
    entries.extend(own.iter().filter(|entry| unmatched.contains_key(&*entry.key)).cloned());
    Node { place: over.place, content: Content::Mapping(Rc::from(entries)) }
}
