//! The names of people and of their groups, which come from a provider or from a grant.

use std::fmt;

use unicode_normalization::UnicodeNormalization;

use crate::name::{self, NameError};

/// The longest name of a group, in bytes. Some providers give a path, or a directory's whole name for it.
pub const MAX_GROUP_NAME_BYTES: usize = 512;

/// Whom a grant is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grantee {
    User(String),
    Group(String),
}

impl Grantee {
    /// From a request, which must name exactly one of the two.
    pub fn either(user: Option<&str>, group: Option<&str>) -> Result<Self, String> {
        match (user, group) {
            (Some(user), None) => {
                check_name(user).map(Self::User).map_err(|error| format!("the user's name: {error}"))
            }
            (None, Some(group)) => check_group(group).map(Self::Group),
            _ => Err("give either a user or a group".into()),
        }
    }
}

/// As `approvers` lists it.
impl fmt::Display for Grantee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(name) => f.write_str(name),
            Self::Group(name) => write!(f, "group:{name}"),
        }
    }
}

/// The form in which any name is compared with a person's. An e-mail address is the same in any letter case.
pub fn fold(given: &str) -> String {
    if given.contains('@') { name::normalize(&given.to_lowercase()) } else { name::normalize(given) }
}

/// A person's name as it is stored.
pub fn check_name(given: &str) -> Result<String, NameError> {
    let name = name::check(&fold(given))?;
    if name.starts_with("group:") { Err(NameError::Character(':')) } else { Ok(name) }
}

/// The same for a name that a provider gives. There the Kelvin sign and `K` may make two accounts, which must not get one
/// name here. So no character may be one that normalisation replaces by another.
pub fn check_claimed_name(given: &str) -> Result<String, String> {
    let is_replaced = |&c: &char| matches!(Vec::from_iter(c.nfc())[..], [other] if other != c);
    match given.chars().find(is_replaced) {
        Some(c) => Err(format!("it holds U+{:04X}, which would pass for another character", u32::from(c))),
        None => check_name(given).map_err(|error| error.to_string()),
    }
}

/// The same for a group, whose name may hold any printable character.
pub fn check_group(given: &str) -> Result<String, String> {
    let group = name::normalize(given);
    if group.trim().is_empty() || group.len() > MAX_GROUP_NAME_BYTES || group.contains(char::is_control) {
        return Err(format!(
            "a group's name is 1 to {MAX_GROUP_NAME_BYTES} bytes, without control characters"
        ));
    }
    Ok(group)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_is_the_same_in_any_case() {
        assert_eq!(check_name("Ops@Example.COM").unwrap(), "ops@example.com");
        assert_eq!(check_name("AAb3xQ").unwrap(), "AAb3xQ");
    }

    #[test]
    fn a_person_cannot_pass_for_a_group() {
        assert!(check_name("group:ops").is_err() && check_name("GROUP:ops@example.com").is_err());
        assert_eq!(Grantee::either(None, Some("/staff/ops")).unwrap().to_string(), "group:/staff/ops");
        assert!(Grantee::either(Some("a"), Some("b")).is_err() && Grantee::either(None, None).is_err());
    }

    #[test]
    fn no_other_character_gives_a_providers_account_a_name_in_ascii() {
        for c in '\u{80}'..='\u{ffff}' {
            assert!(!check_claimed_name(&format!("{c}@x")).is_ok_and(|name| name.is_ascii()), "{c:?}");
        }
        assert!(check_claimed_name("\u{212a}ate").unwrap_err().contains("U+212A"));
        assert!(check_claimed_name("\u{212b}sa@example.com").is_err());
        assert_eq!(check_claimed_name("A\u{30a}sa.Weiß@example.com").unwrap(), "åsa.weiß@example.com");
    }
}
