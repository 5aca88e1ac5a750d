//! Builds a tree from YAML events, within the limits on size and nesting. JSON is read as YAML.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use granit_parser::{Event, Marker, Parser, ScalarStyle, ScanError};

use super::diagnostic::{Diagnostics, Place, Report, decode};
use crate::name::quote;
use crate::units::format_size;
use crate::workflow::limits::{MAX_EXPANDED_BYTES, MAX_NESTING, MAX_NODES};

/// A value in the file. An alias shares its anchor's content, so cloning is cheap.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub place: Place,
    pub content: Content,
}

impl Node {
    /// The value of one of its [written keys](Self::written_keys).
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.written_keys().iter().find(|entry| &*entry.key == key).map(|entry| &entry.value)
    }

    /// The entries of a mapping as they were written, whether or not their values were accepted.
    pub fn written_keys(&self) -> &[Entry] {
        if let Content::Mapping(entries) = &self.content { entries } else { &[] }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Null,
    /// An unquoted scalar, whose type depends on what is wanted of it.
    Plain(Rc<str>),
    Quoted(Rc<str>),
    List(Rc<[Node]>),
    /// No two have the same key, and `<<` has been merged.
    Mapping(Rc<[Entry]>),
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub key: Rc<str>,
    pub place: Place,
    pub value: Node,
}

/// What a node amounts to with its aliases written out.
#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    nodes: usize,
    bytes: usize,
}

struct Builder<'s, 'r> {
    events: Parser<'s, granit_parser::StrInput<'s>>,
    report: &'r mut Report<'s>,
    source: &'s str,
    /// Where `source` begins in the report's.
    start: u32,
    /// Each anchor's node, size and height.
    anchors: HashMap<usize, (Node, Size, usize)>,
    total: &'r mut Size,
}

/// What `read` makes of a file's one document, unless it or the file's syntax gave a problem.
pub(crate) fn read_file<T>(
    source: &[u8],
    read: fn(&Node, &mut Report) -> Option<T>,
) -> Result<T, Diagnostics> {
    let text = decode(source)?;
    let mut report = Report::new(text);
    let value = parse((0, text), &mut Size::default(), &mut report).and_then(|root| read(&root, &mut report));
    report.finish(value)
}

/// The one document of a text that begins at `start` in the report's. It adds to `total`, which the limits apply to.
pub(crate) fn parse<'s>(
    (start, source): (usize, &'s str),
    total: &mut Size,
    report: &mut Report<'s>,
) -> Option<Node> {
    let start = start as u32;
    let events = Parser::new_from_str_with_options(source, granit_parser::options! { emit_comments: false });
    let mut builder = Builder { events, report, source, start, anchors: HashMap::new(), total };
    let mut root = None;
    loop {
        match builder.next()? {
            (Event::StreamEnd { .. }, _) => break,
            (Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. }, _) => {}
            (event, place) => match builder.node(event, place, 0)?.0 {
                Node { content: Content::Null, .. } => {}
                _ if root.is_some() => {
                    let help = "keep one workflow in each file";
                    return report.refuse(place, "a second document begins here", help);
                }
                node => root = Some(node),
            },
        }
    }
    root.or_else(|| {
        report.refuse(
            Place { start, end: start },
            "the file is empty",
            "it must hold keys, such as a workflow's `name` and `tasks`",
        )
    })
}

impl<'s> Builder<'s, '_> {
    fn next(&mut self) -> Option<(Event<'s>, Place)> {
        let first = self.start;
        let offset = |marker: &Marker| first + marker.byte_offset().unwrap_or(0) as u32;
        match self.events.next_event().expect("reading stops at an error or at the end of the stream") {
            Ok((event, span)) => Some((event, Place { start: offset(&span.start), end: offset(&span.end) })),
            Err(error) => {
                let start = offset(error.marker());
                let place = Place { start, end: start };
                // The scanner reads ahead, and can reach its own limit before any event shows the depth.
                if matches!(error.kind(), granit_parser::ErrorKind::RecursionLimitExceeded) {
                    self.spend(Size::default(), usize::MAX, place)?;
                }
                let message = format!("not valid YAML or JSON: {}", error.info());
                self.report.refuse(place, message, syntax_help(&error, self.source))
            }
        }
    }

    /// The node that starts with `event`, inside `depth` collections, and how many collections deep it is.
    fn node(&mut self, event: Event<'s>, place: Place, depth: usize) -> Option<(Node, usize)> {
        let before = *self.total;
        let anchor = event.anchor_id();
        let is_string = event.tag().is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
        if let Some(tag) = event.tag().filter(|_| !is_string) {
            let message = format!("the YAML tag {} is not supported", quote(&tag.original()));
            return self.report.refuse(place, message, "put a value that starts with `!` in quotes");
        }
        let (content, height) = match event {
            Event::Alias { anchor_id, .. } => {
                let Some((node, size, height)) = self.anchors.get(&anchor_id).cloned() else {
                    let help = "write the value out";
                    return self.report.refuse(place, "an alias cannot stand inside its own anchor", help);
                };
                self.spend(size, depth + height, place)?;
                return Some((node, height));
            }
            Event::Scalar { value, style, .. } => {
                self.spend(Size { nodes: 1, bytes: value.len() }, depth, place)?;
                let content = match &*value {
                    text if is_string || !matches!(style, ScalarStyle::Plain { .. }) => {
                        Content::Quoted(text.into())
                    }
                    "" | "~" | "null" | "Null" | "NULL" => Content::Null,
                    text => Content::Plain(text.into()),
                };
                (content, 0)
            }
            Event::SequenceStart { .. } => {
                let (items, height) = self.children(place, depth + 1)?;
                (Content::List(items.into()), height)
            }
            _ => {
                let (keys_and_values, height) = self.children(place, depth + 1)?;
                (Content::Mapping(self.entries(&keys_and_values)?.into()), height)
            }
        };
        let node = Node { place, content };
        if let Some(anchor) = anchor {
            let size =
                Size { nodes: self.total.nodes - before.nodes, bytes: self.total.bytes - before.bytes };
            self.anchors.insert(anchor, (node.clone(), size, height));
        }
        Some((node, height))
    }

    fn children(&mut self, place: Place, depth: usize) -> Option<(Vec<Node>, usize)> {
        self.spend(Size { nodes: 1, bytes: 0 }, depth, place)?;
        let (mut children, mut tallest) = (Vec::new(), 0);
        loop {
            let (child, height) = match self.next()? {
                (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _) => {
                    return Some((children, tallest + 1));
                }
                (event, place) => self.node(event, place, depth)?,
            };
            children.push(child);
            tallest = tallest.max(height);
        }
    }

    fn entries(&mut self, keys_and_values: &[Node]) -> Option<Vec<Entry>> {
        let mut entries = Vec::with_capacity(keys_and_values.len() / 2);
        let mut merged = Vec::new();
        let mut seen = HashSet::new();
        for [key, value] in keys_and_values.as_chunks().0 {
            match &key.content {
                Content::Plain(text) if &**text == "<<" => match &value.content {
                    Content::List(sources) => merged.extend(sources.iter()),
                    _ => merged.push(value),
                },
                Content::Plain(text) | Content::Quoted(text) if seen.insert(&**text) => {
                    entries.push(Entry { key: text.clone(), place: key.place, value: value.clone() });
                }
                Content::Plain(text) | Content::Quoted(text) => {
                    let help = Some("remove or rename one of them".to_owned());
                    self.report.add(key.place, format!("the key {} appears twice", quote(text)), help);
                }
                _ => {
                    let help = "put it, or the whole value, in quotes";
                    return self.report.refuse(key.place, "a key must be text", help);
                }
            }
        }
        for source in merged {
            let Content::Mapping(inherited) = &source.content else {
                return self.report.refuse(source.place, "`<<` merges only mappings", "write `<<: *anchor`");
            };
            entries.extend(inherited.iter().filter(|entry| seen.insert(&*entry.key)).cloned());
        }
        Some(entries)
    }

    fn spend(&mut self, size: Size, depth: usize, place: Place) -> Option<()> {
        self.total.nodes += size.nodes;
        self.total.bytes += size.bytes;
        let message = if depth > MAX_NESTING {
            format!("lists and mappings may nest {MAX_NESTING} deep")
        } else if self.total.nodes > MAX_NODES {
            format!("a file is limited to {MAX_NODES} keys and values, with its aliases written out")
        } else if self.total.bytes > MAX_EXPANDED_BYTES {
            format!(
                "a file is limited to {} with its aliases written out",
                format_size(MAX_EXPANDED_BYTES as u64)
            )
        } else {
            return Some(());
        };
        self.report.refuse(place, message, "move large data into `files`")
    }
}

/// The usual cause of a syntax error on such a line.
fn syntax_help(error: &ScanError, source: &str) -> &'static str {
    let number = error.marker().line();
    let line = source.lines().nth(number.saturating_sub(1)).unwrap_or("");
    // A line that is not understood as a key runs on, so its error shows a little later.
    let mut recent = source.lines().take(number).skip(number.saturating_sub(3));
    if line.starts_with("```") {
        "remove the Markdown fence"
    } else if recent.clone().any(|line| line.contains(['\u{a0}', '\u{3000}', '：'])) {
        "retype the no-break space or full-width character here or just before"
    } else if recent.any(|line| line.trim_start().starts_with("//")) {
        "start a comment with `#`, not `//`"
    } else if source.trim_start().starts_with('{') {
        "look for a missing comma, quote or bracket, here or just before"
    } else if line.trim_start_matches(' ').starts_with('\t') {
        "indent with spaces, not tabs"
    } else if line.contains("${{") || line.matches(": ").count() > 1 {
        "put the value in quotes, or in a block that starts with `|`"
    } else {
        "check the indentation, and that quotes and brackets are closed"
    }
}
