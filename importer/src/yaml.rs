//! Writes YAML as a person would: block text for scripts, short things on one line, and comments.

use std::fmt::Write;

#[derive(Clone, Debug)]
pub(crate) enum Yaml {
    /// A string, which is quoted if it could be read as anything else.
    Text(String),
    /// A number, a boolean, a duration or an alias, written as it is.
    Bare(String),
    /// A string that is block text even if it has one line. Its last line ends with a line break.
    Script(String),
    /// A script that aliases refer to.
    Anchored(&'static str, String),
    List(Vec<Yaml>),
    Map(Map),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Map(Vec<Line>);

#[derive(Clone, Debug)]
enum Line {
    Pair(String, Yaml),
    Comment(String),
}

/// A list or a mapping that would be wider than this on one line is written as a block.
const WIDTH: usize = 76;
/// The format's limit.
const MAX_DESCRIPTION_BYTES: usize = 4096;

impl<T: Into<String>> From<T> for Yaml {
    fn from(text: T) -> Self {
        Self::Text(text.into())
    }
}

impl Yaml {
    pub fn bare(value: impl ToString) -> Self {
        Self::Bare(value.to_string())
    }

    pub fn list<T: Into<Self>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    pub fn script(text: &str) -> Self {
        Self::Script(format!("{}\n", text.trim_end_matches('\n')))
    }

    /// Held to the longest duration that a workflow may state.
    pub fn minutes(minutes: i64) -> Self {
        match minutes.min(3650 * 1440) {
            minutes if minutes % 1440 == 0 => Self::Bare(format!("{}d", minutes / 1440)),
            minutes if minutes % 60 == 0 => Self::Bare(format!("{}h", minutes / 60)),
            minutes => Self::Bare(format!("{minutes}m")),
        }
    }

    /// To the millisecond, and held to the longest duration that a workflow may state.
    pub fn seconds(seconds: f64) -> Self {
        match (seconds * 1000.0).round() as i64 {
            millis if millis > 0 && millis % 60_000 == 0 || millis > 3650 * 86_400_000 => {
                Self::minutes(millis / 60_000)
            }
            millis => Self::Bare(format!("{}s", millis as f64 / 1000.0)),
        }
    }

    /// Texts in it are [literal].
    pub fn json(value: &serde_json::Value) -> Self {
        use serde_json::Value;
        match value {
            Value::String(text) => literal(text).into(),
            Value::Array(items) => Self::List(items.iter().map(Self::json).collect()),
            Value::Object(fields) => {
                Self::Map(fields.iter().fold(Map::default(), |map, (key, it)| map.with(key, Self::json(it))))
            }
            other => Self::bare(other),
        }
    }

    /// Its form on one line, if it has one that reads well.
    fn inline(&self) -> Option<String> {
        let line = match self {
            Self::Bare(text) => text.clone(),
            Self::Text(text) if !text.contains('\n') && !text.contains("${{") => scalar(text, true),
            Self::List(items) => {
                format!("[{}]", items.iter().map(Self::inline).collect::<Option<Vec<_>>>()?.join(", "))
            }
            Self::Map(map) if map.is_empty() => "{}".into(),
            Self::Map(map) => {
                let pair = |line: &Line| match line {
                    Line::Pair(key, value) => Some(format!("{}: {}", scalar(key, true), value.inline()?)),
                    Line::Comment(_) => None,
                };
                format!("{{ {} }}", map.0.iter().map(pair).collect::<Option<Vec<_>>>()?.join(", "))
            }
            _ => return None,
        };
        Some(line).filter(|line| line.len() <= WIDTH)
    }

    /// Writes what follows a key's colon or an item's dash, which stand at `depth`.
    fn write(&self, out: &mut String, depth: usize) {
        match self {
            Self::Bare(text) => out.extend([" ", text, "\n"]),
            Self::Text(text) if !text.contains('\n') => out.extend([" ", &scalar(text, false), "\n"]),
            Self::Text(text) | Self::Script(text) => block(out, text, depth),
            Self::Anchored(anchor, text) => {
                out.extend([" &", anchor]);
                block(out, text, depth);
            }
            _ if let Some(line) = self.inline() => out.extend([" ", &line, "\n"]),
            Self::Map(map) => {
                out.push('\n');
                map.write(out, depth + 1);
            }
            Self::List(items) => {
                out.push('\n');
                for item in items {
                    out.extend([&"  ".repeat(depth + 1), "-"]);
                    item.write_item(out, depth + 1);
                }
            }
        }
    }

    fn write_item(&self, out: &mut String, depth: usize) {
        match self {
            Self::Map(map) if self.inline().is_none() => {
                let mut lines = String::new();
                map.write(&mut lines, depth + 1);
                out.extend([" ", lines.trim_start()]);
            }
            _ => self.write(out, depth),
        }
    }
}

impl Map {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn put(&mut self, key: &str, value: impl Into<Yaml>) {
        self.0.push(Line::Pair(key.to_owned(), value.into()));
    }

    pub fn with(mut self, key: &str, value: impl Into<Yaml>) -> Self {
        self.put(key, value);
        self
    }

    /// Leaves out an empty text, list or mapping.
    pub fn put_any(&mut self, key: &str, value: impl Into<Yaml>) {
        match value.into() {
            Yaml::Text(text) if text.is_empty() => {}
            Yaml::List(items) if items.is_empty() => {}
            Yaml::Map(map) if map.is_empty() => {}
            value => self.put(key, value),
        }
    }

    pub fn comment(&mut self, text: impl Into<String>) {
        self.0.push(Line::Comment(text.into()));
    }

    /// One that is too long for a `description` is kept whole as a comment.
    pub fn describe(&mut self, description: &str) {
        match description.trim() {
            long if long.len() > MAX_DESCRIPTION_BYTES => self.comment(long),
            short => self.put_any("description", short),
        }
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn write(&self, out: &mut String, depth: usize) {
        let indent = "  ".repeat(depth);
        for line in &self.0 {
            match line {
                Line::Pair(key, value) => {
                    out.extend([&indent, &scalar(key, false), ":"]);
                    value.write(out, depth);
                }
                Line::Comment(text) => {
                    for line in text.lines() {
                        let line = format!("{indent}# {}", line.replace(|c| is_odd(c) && c != '\t', " "));
                        out.extend([line.trim_end(), "\n"]);
                    }
                }
            }
        }
    }

    /// Writes itself as a block under `key`, however short it is.
    pub fn write_under(&self, key: &str, out: &mut String, depth: usize) {
        out.extend([&"  ".repeat(depth), &scalar(key, false), ":\n"]);
        self.write(out, depth + 1);
    }
}

/// A text in which Porpoise finds no expression.
pub(crate) fn literal(text: &str) -> String {
    text.replace("${{", r#"${{ "${{" | raw }}"#)
}

/// One that YAML forbids unescaped, or that some readers take for a line break.
fn is_odd(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn block(out: &mut String, text: &str, depth: usize) {
    let body = text.strip_suffix('\n').unwrap_or(text);
    if body.ends_with('\n') || body.trim().is_empty() || body.contains(|c| is_odd(c) && !"\n\t".contains(c)) {
        return out.extend([" ", &quoted(text), "\n"]);
    }
    let indentation = if body.trim_start_matches('\n').starts_with([' ', '\t']) { "2" } else { "" };
    out.extend([" |", indentation, if text.ends_with('\n') { "\n" } else { "-\n" }]);
    let indent = "  ".repeat(depth + 1);
    for line in body.split('\n') {
        out.extend([if line.is_empty() { "" } else { &indent }, line, "\n"]);
    }
}

/// Plain only where YAML 1.1 would also read a string, so that other tools agree.
fn scalar(text: &str, in_flow: bool) -> String {
    const WORDS: [&str; 9] = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"];
    let is_plain =
        text.trim_start_matches('-').starts_with(|c: char| c.is_alphabetic() || "_$/(".contains(c))
            && !text.starts_with("---")
            && !WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
            && !text.ends_with(|c: char| c == ':' || c.is_whitespace())
            && !text.contains(": ")
            && !text.contains(" #")
            && !text.contains(|c| is_odd(c) || in_flow && ",[]{}?:".contains(c));
    if is_plain {
        text.to_owned()
    } else if text.contains(['"', '\\']) && !text.contains(is_odd) {
        format!("'{}'", text.replace('\'', "''"))
    } else {
        quoted(text)
    }
}

fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\t' | '\r' => out.extend(c.escape_default()),
            _ if is_odd(c) => write!(out, "\\u{:04x}", u32::from(c)).expect("a string takes any text"),
            _ => out.push(c),
        }
    }
    out + "\""
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn any_text_reads_back_as_it_was_in_every_position() {
        let pieces = [
            "a", " ", "  ", "\n", "\n", "\t", "\r", ":", "#", "-", "---", "'", "\"", "\\", "[", "}", ",",
            "&", "*", "!", "|", ">", "?", "%", "<<", "1", ".", "no", "~", "汉", "\u{85}", "\u{a0}",
            "\u{feff}", "\0", "${{",
        ];
        let mut chance = StdRng::seed_from_u64(7);
        for _ in 0..5000 {
            let text = String::from_iter(
                (0..chance.random_range(0..7)).map(|_| *pieces.choose(&mut chance).unwrap()),
            );
            let pair = || Yaml::Map(Map::default().with(&text, &text));
            let mut map =
                Map::default().with("text", &text).with("list", Yaml::List(vec![pair(), (&text).into()]));
            map.comment(&text);
            map.put("map", pair());
            let mut out = String::new();
            map.write(&mut out, 0);
            let read = porpoise_schema::workflow::parse_data(out.as_bytes());
            let expected = json!({"text": text, "list": [{&text: text}, text], "map": {&text: text}});
            assert_eq!(read.as_ref(), Ok(&expected), "{out}");
        }
    }
}
