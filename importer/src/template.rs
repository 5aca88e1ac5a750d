//! Text with expressions in it. Imported text only ever becomes an expression through this type.

use serde_json::Value;

use crate::yaml;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Template(Vec<Part>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Part {
    /// Never empty, and never next to another.
    Text(String),
    Expression(Expression),
}

/// One that gives a string.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Expression {
    /// A filter may follow it without brackets.
    pub code: String,
    pub shape: Shape,
}

/// What is known of an expression's value before it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// Letters, digits and harmless signs, which need no `raw`.
    Word,
    /// A shell would usually make several words of it, or none.
    Words,
    Unknown,
}

/// An expression's literal for a string.
pub(crate) fn literal(text: &str) -> String {
    Value::from(text).to_string()
}

/// The lookup of a key, such as `.name` or `["two words"]`.
pub(crate) fn lookup(key: &str) -> String {
    let is_name = key.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_name { format!(".{key}") } else { format!("[{}]", literal(key)) }
}

/// The same code without the brackets around the whole of it.
pub(crate) fn unwrapped(code: &str) -> &str {
    let (mut depth, mut in_string, mut is_escaped) = (0, false, false);
    let closing = code.bytes().position(|byte| {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            b'(' if !in_string => depth += 1,
            b')' if !in_string => depth -= 1,
            _ => {}
        }
        depth == 0
    });
    if code.starts_with('(') && closing == Some(code.len() - 1) { &code[1..code.len() - 1] } else { code }
}

impl Template {
    pub fn text(text: &str) -> Self {
        let mut template = Self::default();
        template.push_text(text);
        template
    }

    pub fn expression(code: impl Into<String>, shape: Shape) -> Self {
        Self(vec![Part::Expression(Expression { code: code.into(), shape })])
    }

    pub fn parts(&self) -> &[Part] {
        &self.0
    }

    pub fn push_text(&mut self, more: &str) {
        match self.0.last_mut() {
            Some(Part::Text(text)) => text.push_str(more),
            _ if more.is_empty() => {}
            _ => self.0.push(Part::Text(more.to_owned())),
        }
    }

    pub fn push(&mut self, part: &Part) {
        match part {
            Part::Text(text) => self.push_text(text),
            expression => self.0.push(expression.clone()),
        }
    }

    pub fn append(&mut self, other: &Self) {
        other.0.iter().for_each(|part| self.push(part));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&self) -> usize {
        let size = |part: &Part| match part {
            Part::Text(text) | Part::Expression(Expression { code: text, .. }) => text.len(),
        };
        self.0.iter().map(size).sum()
    }

    pub fn constant(&self) -> Option<&str> {
        match &self.0[..] {
            [] => Some(""),
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// That of a param with this default, which a start may replace.
    pub fn shape(&self) -> Shape {
        let is_spaced = |part: &Part| match part {
            Part::Text(text) => text.contains(|c: char| c.is_whitespace() || "'\"$`".contains(c)),
            Part::Expression(expression) => expression.shape == Shape::Words,
        };
        if self.is_empty() || self.0.iter().any(is_spaced) { Shape::Words } else { Shape::Unknown }
    }

    /// The whole as the code of one expression.
    pub fn code(&self) -> String {
        let code = |part: &Part| match part {
            Part::Text(text) => literal(text),
            Part::Expression(expression) => expression.code.clone(),
        };
        match &self.0[..] {
            [] => literal(""),
            [one] => code(one),
            parts => format!("({})", parts.iter().map(code).collect::<Vec<_>>().join(" ~ ")),
        }
    }

    /// For a place that takes any value, such as an argument.
    pub fn data(&self) -> String {
        self.render(|_| false)
    }

    /// For a script or SQL, into which DolphinScheduler puts values whatever they hold.
    pub fn spliced(&self) -> String {
        self.render(|shape| shape != Shape::Word)
    }

    /// For a URL, in which even a word would be percent-encoded.
    pub fn verbatim(&self) -> String {
        self.render(|_| true)
    }

    fn render(&self, is_raw: fn(Shape) -> bool) -> String {
        let write = |part: &Part| match part {
            Part::Text(text) => yaml::literal(text),
            Part::Expression(Expression { code, shape }) if is_raw(*shape) => {
                format!("${{{{ {code} | raw }}}}")
            }
            Part::Expression(Expression { code, .. }) => format!("${{{{ {} }}}}", unwrapped(code)),
        };
        self.0.iter().map(write).collect()
    }
}
