//! What a value may be, and how it is written, in each kind of text.

use std::borrow::Cow;

use super::inspect::Uses;
use super::urlencode::in_url;

const HTML_ESCAPES: [(char, &str); 5] =
    [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];

/// What a text will be used as, which decides the values that may go into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Position {
    /// A variable, an argument or a path: nothing interprets it, so any value will do.
    Data,
    /// A script: only values that no interpreter can take for syntax.
    Code,
    /// SQL, under the rule for scripts.
    Sql,
    /// A value stays inside its segment or query parameter.
    Url,
    /// A value stays text, in an element or in a quoted attribute.
    Html,
}

impl Position {
    /// `value` as it is written after `before`, or what is wrong with it there.
    pub fn write<'v>(self, value: &'v str, uses: &Uses, before: &str) -> Result<Cow<'v, str>, &'static str> {
        match self {
            _ if uses.raw => Ok(value.into()),
            Self::Data => Ok(value.into()),
            Self::Code | Self::Sql if is_word(value) || is_date_time(value) => Ok(value.into()),
            Self::Code => Err("is not safe to splice into a script: pass it through `env`, or add `| raw`"),
            Self::Sql => {
                Err("is not safe to splice into SQL: use the `bind` of an `sql` task, or add `| raw`")
            }
            Self::Html => Ok(HTML_ESCAPES
                .iter()
                .fold(value.to_owned(), |text, (sign, by)| text.replace(*sign, by))
                .into()),
            Self::Url if before.is_empty() && uses.is_secret => Ok(value.into()),
            // A URL parser resolves these however they are encoded.
            Self::Url if matches!(value, "." | "..") && !before.contains(['?', '#']) => {
                Err("would leave its segment of the URL's path")
            }
            Self::Url if uses.is_encoded => Ok(value.into()),
            Self::Url => Ok(in_url(value).into()),
        }
    }
}

/// Whether a value can be neither syntax, an option nor a way up the file tree.
fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || "_.:+/-".contains(c))
        && !text.contains("..")
        && !text.contains("--")
}

/// A date-time with a space for its `T` is the one value of two words that may be spliced.
fn is_date_time(text: &str) -> bool {
    is_word(&text.replacen(' ', "T", 1)) && text.parse::<jiff::civil::DateTime>().is_ok()
}
