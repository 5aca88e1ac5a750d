//! Reads typed values out of nodes, reporting each that does not fit.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Number, Value};

use super::diagnostic::{Place, Report};
use super::node::{Content, Entry, Node};
use crate::name::{quote, suggest};
use crate::units::parse_duration;

pub(crate) trait Read: Sized {
    fn read(node: &Node, report: &mut Report) -> Option<Self>;
}

/// A mapping with fixed keys, as [`keys`](super::keys) declares it.
pub(crate) trait Keys: Default {
    fn names() -> Vec<&'static str>;

    /// Reads an entry's value, and says whether its key is one of these.
    fn read_entry(&mut self, entry: &Entry, report: &mut Report) -> bool;
}

pub(crate) fn read_keys<T: Keys>(node: &Node, report: &mut Report) -> Option<T> {
    let mut keys = T::default();
    for entry in entries(node, report)? {
        if !keys.read_entry(entry, report) {
            unknown_key(entry, &T::names(), report);
        }
    }
    Some(keys)
}

/// Gives a type the schema that `$schema` builds, written out wherever the type is used.
macro_rules! inline_schema {
    ($type:ty $(where $parameter:ident)?, |$generator:pat_param| $schema:expr) => {
        impl$(<$parameter: JsonSchema>)? JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    };
}

/// A value and its place.
#[derive(Clone, Debug)]
pub(crate) struct At<T> {
    pub value: T,
    pub place: Place,
}

impl<T> Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Read> Read for At<T> {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        Some(Self { value: T::read(node, report)?, place: node.place })
    }
}

inline_schema!(At<T> where T, |generator| generator.subschema_for::<T>());

/// A `T` that is read when it is needed, so that a large file's tasks are never all held twice.
pub(crate) struct Lazy<T>(pub Node, PhantomData<T>);

impl<T: Read> Lazy<T> {
    /// A mapping that is made of parts of others.
    pub fn of(place: Place, entries: Vec<Entry>) -> Self {
        Self(Node { place, content: Content::Mapping(entries.into()) }, PhantomData)
    }

    pub fn read(&self, report: &mut Report) -> Option<T> {
        T::read(&self.0, report)
    }
}

impl<T> Read for Lazy<T> {
    fn read(node: &Node, _: &mut Report) -> Option<Self> {
        Some(Self(node.clone(), PhantomData))
    }
}

inline_schema!(Lazy<T> where T, |generator| generator.subschema_for::<T>());

/// A mapping whose keys are the author's own names.
pub(crate) struct Named<T>(pub Vec<(At<Text>, T)>);

impl<T: Read> Read for Named<T> {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        Some(Self(entries(node, report)?.filter_map(|entry| pair(entry, report)).collect()))
    }
}

inline_schema!(Named<T> where T, |generator| json_schema!({
    "type": "object",
    "patternProperties": { "^x-": true },
    "additionalProperties": generator.subschema_for::<T>(),
}));

/// A mapping whose keys belong to another system, so that `x-api-key` is one like any other.
pub(crate) struct Pairs<T>(pub Vec<(At<Text>, T)>);

impl<T: Read> Read for Pairs<T> {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        Some(Self(all_entries(node, report)?.iter().filter_map(|entry| pair(entry, report)).collect()))
    }
}

inline_schema!(Pairs<T> where T, |generator| json_schema!({
    "type": "object",
    "additionalProperties": generator.subschema_for::<T>(),
}));

fn pair<T: Read>(entry: &Entry, report: &mut Report) -> Option<(At<Text>, T)> {
    Some((At { value: Text(entry.key.clone()), place: entry.place }, T::read(&entry.value, report)?))
}

/// A list, or one element in its place.
pub(crate) struct OneOrMany<T>(pub Vec<T>);

impl<T: Read> Read for OneOrMany<T> {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        match node.content {
            Content::List(_) => Vec::read(node, report).map(Self),
            _ => T::read(node, report).map(|one| Self(vec![one])),
        }
    }
}

inline_schema!(OneOrMany<T> where T, |generator| json_schema!({
    "anyOf": [generator.subschema_for::<T>(), generator.subschema_for::<Vec<T>>()],
}));

impl<T: Read> Read for Box<T> {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        T::read(node, report).map(Self::new)
    }
}

/// Any scalar, as it was written: `shell: true` is a command and `1.10` keeps its zero.
#[derive(Clone, Debug)]
pub(crate) struct Text(Rc<str>);

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Read for Text {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        match &node.content {
            Content::Plain(text) | Content::Quoted(text) => Some(Self(text.clone())),
            Content::Null => mismatch(node, "text", r#"give a value, or "" for an empty one"#, report),
            _ => {
                mismatch(node, "text", "put text that starts with a bracket or holds `: ` in quotes", report)
            }
        }
    }
}

inline_schema!(Text, |_| json_schema!({ "type": ["string", "number", "boolean"] }));

/// Text for people, which may be left blank.
pub(crate) struct Description(Option<Text>);

impl Description {
    pub fn to_text(&self) -> Option<String> {
        self.0.as_deref().map(str::to_owned)
    }
}

/// A workflow's own is stored in one value, and read with every page of workflows.
const MAX_DESCRIPTION_BYTES: usize = 4 << 10;

impl Read for Description {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        match node.content {
            Content::Null => Some(Self(None)),
            _ => match Text::read(node, report)? {
                text if text.len() > MAX_DESCRIPTION_BYTES => report.refuse(
                    node.place,
                    "a description is over the limit of 4 KiB",
                    "shorten it, or move it to a comment",
                ),
                text => Some(Self(Some(text))),
            },
        }
    }
}

inline_schema!(Description, |generator| generator.subschema_for::<Text>());

/// A duration with its unit.
#[derive(Clone, Copy)]
pub(crate) struct TimeSpan(pub Duration);

impl Read for TimeSpan {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        let (Content::Plain(text) | Content::Quoted(text)) = &node.content else {
            return mismatch(node, "a duration", "write one such as 30s or 1h30m", report);
        };
        parse_duration(text).map(Self).map_err(|error| report.add(node.place, error.to_string(), None)).ok()
    }
}

inline_schema!(
    TimeSpan,
    |_| json_schema!({ "type": "string", "pattern": "^(0|([0-9.]+ *(ms|s|m|h|d) *)+)$" })
);

/// Any value, left as a node until its type is known.
impl Read for Node {
    fn read(node: &Node, _: &mut Report) -> Option<Self> {
        Some(node.clone())
    }
}

inline_schema!(Node, |_| json_schema!({}));

impl<T: Read> Read for Vec<T> {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        match &node.content {
            Content::Null => Some(Self::new()),
            Content::List(items) => items.iter().map(|item| T::read(item, report)).collect(),
            _ => mismatch(node, "a list", "write it in brackets: [a, b]", report),
        }
    }
}

impl Read for bool {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        let value = plain(node).and_then(|value| value.as_bool());
        value.or_else(|| mismatch(node, "a boolean", "write true or false, without quotes", report))
    }
}

impl Read for i32 {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        let value = f64::read(node, report)?;
        let whole = Some(value as i32).filter(|&whole| f64::from(whole) == value);
        whole.or_else(|| mismatch(node, "a whole number", "write one such as -1", report))
    }
}

impl Read for u32 {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        // Some programs write every JSON number with a point.
        let value =
            plain(node).and_then(|value| value.as_f64()).filter(|&number| f64::from(number as u32) == number);
        let value = value.map(|number| number as u32);
        value.or_else(|| mismatch(node, "a count", "write a whole number such as 3, without quotes", report))
    }
}

impl Read for f64 {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        let value = plain(node).and_then(|value| value.as_f64());
        value.or_else(|| mismatch(node, "a number", "write one such as 1.5, without quotes", report))
    }
}

impl Read for Value {
    fn read(node: &Node, report: &mut Report) -> Option<Self> {
        Some(match &node.content {
            Content::Null => Self::Null,
            Content::Plain(text) | Content::Quoted(text) => {
                plain(node).unwrap_or_else(|| Self::from(&**text))
            }
            Content::List(_) => Self::Array(Vec::read(node, report)?),
            Content::Mapping(entries) => {
                let entries = entries
                    .iter()
                    .map(|entry| Some((entry.key.to_string(), Self::read(&entry.value, report)?)));
                Self::Object(entries.collect::<Option<_>>()?)
            }
        })
    }
}

/// The boolean or number that an unquoted scalar spells. Numbers are JSON's, so `007` and `12:30` stay
/// text, as does a whole number that 64 bits would round.
fn plain(node: &Node) -> Option<Value> {
    let Content::Plain(text) = &node.content else { return None };
    match &**text {
        "true" | "True" | "TRUE" => Some(Value::Bool(true)),
        "false" | "False" | "FALSE" => Some(Value::Bool(false)),
        _ => text
            .parse()
            .ok()
            .filter(|number: &Number| !number.is_f64() || text.contains(['.', 'e', 'E']))
            .map(Value::Number),
    }
}

/// The entries of a mapping, but for those whose keys start with `x-`. Null has none.
pub(crate) fn entries<'n>(
    node: &'n Node,
    report: &mut Report,
) -> Option<impl Iterator<Item = &'n Entry> + use<'n>> {
    Some(all_entries(node, report)?.iter().filter(|entry| !entry.key.starts_with("x-")))
}

fn all_entries<'n>(node: &'n Node, report: &mut Report) -> Option<&'n [Entry]> {
    match &node.content {
        Content::Null => Some(&[]),
        Content::Mapping(entries) => Some(entries),
        _ => mismatch(node, "a mapping", "write `key: value` pairs, with a space after each colon", report),
    }
}

/// One of a fixed set of words.
pub(crate) fn choice<T: Copy>(node: &Node, choices: &[(&str, T)], report: &mut Report) -> Option<T> {
    let text = Text::read(node, report)?;
    choices.iter().find(|(word, _)| *word == &*text).map(|&(_, value)| value).or_else(|| {
        let help = suggest(&text, choices.iter().map(|&(word, _)| word));
        report.refuse(node.place, format!("unknown value {}", quote(&text)), help)
    })
}

pub(crate) fn unknown_key(entry: &Entry, known: &[&str], report: &mut Report) {
    if &*entry.key == "$schema" {
        // How a JSON file tells an editor of its schema.
    } else if !report.is_full() {
        let help = match known {
            [] => "no keys belong here".to_owned(),
            _ => suggest(&entry.key, known.iter().copied()),
        };
        report.add(entry.place, format!("unknown key {}", quote(&entry.key)), Some(help));
    }
}

fn mismatch<T>(node: &Node, expected: &str, help: &str, report: &mut Report) -> Option<T> {
    let found = match &node.content {
        Content::Null => "nothing".to_owned(),
        Content::Plain(text) => quote(text),
        Content::Quoted(text) => format!("the string {}", quote(text)),
        Content::List(_) => "a list".to_owned(),
        Content::Mapping(_) => "a mapping".to_owned(),
    };
    report.refuse(node.place, format!("expected {expected}, found {found}"), help)
}
