//! Parsers of single values.

use clap::builder::BoolishValueParser;
use porpoise_schema::{Project, name::NameError};
use serde_json::Value;

/// Lets a switch's variable be `1`, `true`, `yes`, `on`, or their opposites.
pub fn switch() -> BoolishValueParser {
    BoolishValueParser::new()
}

/// A base URL in one spelling, with no slash at its end.
pub fn url(text: &str) -> Result<String, String> {
    let parsed = reqwest::Url::parse(text).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password(), url.query(), url.fragment()) == ("", None, None, None)
    });
    let url = parsed.ok_or("expected http://HOST:PORT or https://HOST:PORT")?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

/// A name or id that stays one segment of a URL's path.
pub fn segment(text: &str) -> Result<String, String> {
    match text {
        "" | "." | ".." => Err("expected a name".into()),
        _ => Ok(porpoise_schema::name::normalize(text)),
    }
}

/// An empty one, as a variable may be, is `default`.
pub fn project(text: &str) -> Result<Project, NameError> {
    if text.is_empty() { Ok(Project::default()) } else { text.parse() }
}

pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

/// `NAME=TEXT`, or `NAME:=JSON`.
pub fn typed_assignment(text: &str) -> Result<(String, Value), String> {
    let (name, value) = assignment(text)?;
    match name.strip_suffix(':') {
        Some(name) => Ok((
            name.into(),
            serde_json::from_str(&value).map_err(|error| format!("it is not JSON: {error}"))?,
        )),
        None => Ok((name, value.into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_have_one_spelling() {
        assert_eq!(url("HTTP://127.0.0.1:7470/").unwrap(), "http://127.0.0.1:7470");
        for bad in ["127.0.0.1:7470", "localhost:7470", "ftp://localhost", "http://a:b@localhost", ""] {
            assert!(url(bad).is_err(), "{bad}");
        }
    }
}
