//! Who does something.

use std::net::IpAddr;

/// A person or a token, as a change is made in their name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Actor {
    /// What `by` shows, and what `approvers` lists.
    pub name: String,
    pub is_person: bool,
    /// Those that a person's provider has named.
    pub groups: Vec<String>,
    /// Where the request came from.
    pub address: Option<IpAddr>,
}

impl Actor {
    /// One of whom only the name is known.
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}
