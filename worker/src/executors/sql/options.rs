//! The options after the `?` of a database's URL. Errors never quote it, since a password may end up there.

use percent_encoding::percent_decode_str;

use crate::runner::{Result, fail};

pub(super) struct Options<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Options<'a> {
    /// What comes before the options, and the options, all of which are `known`.
    pub fn split(url: &'a str, known: &[&str]) -> Result<(&'a str, Self)> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        let pairs: Vec<_> = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, ""))).collect();
        if pairs.iter().all(|(name, _)| known.contains(name)) {
            Ok((base, Self(pairs)))
        } else {
            fail(format!(
                "the connection's URL has an option other than {}; in a password, write `?` as %3F",
                known.join(", ")
            ))
        }
    }

    /// Removes an option that has any of these names, and gives its value.
    pub fn take(&mut self, names: &[&str]) -> Option<String> {
        let (_, value) = self.0.extract_if(.., |(name, _)| names.contains(name)).last()?;
        Some(percent_decode_str(value).decode_utf8_lossy().into())
    }

    /// Those that are left, as they were written.
    pub fn rest(&self) -> String {
        self.0.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("&")
    }
}
