//! Projects, and the names under which their things are stored.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::name::{self, NameError};

/// Where a list names projects, this stands for all of them.
pub const ALL_PROJECTS: &str = "*";
const DEFAULT: &str = "default";

/// The name of a project. `default` sorts first.
///
/// A workflow, a secret or a pool has a *stored name*: `finance/etl`, or plain `etl` in `default`. No name holds `/`, so
/// two projects never have the same one. Keys, records and the engine use stored names, and the API plain ones.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(as = ProjectName, value_type = String)]
pub struct Project(Option<Arc<str>>);

impl Project {
    /// From a record or a key, whose name was checked before it was stored. An empty one is `default`.
    pub fn from_stored(name: &str) -> Self {
        Self((!name.is_empty() && name != DEFAULT).then(|| name.into()))
    }

    /// The reverse.
    pub fn to_stored(&self) -> String {
        self.0.as_deref().unwrap_or_default().into()
    }

    pub fn is_default(&self) -> bool {
        self.0.is_none()
    }

    pub fn as_str(&self) -> &str {
        self.0.as_deref().unwrap_or(DEFAULT)
    }

    /// The stored name of its workflow, secret or pool. Whatever `name` holds, that is never another project's.
    pub fn qualify(&self, name: &str) -> String {
        if self.is_default() && !name.contains('/') { name.into() } else { format!("{self}/{name}") }
    }

    /// The project and the plain name in a stored name.
    pub fn split(stored: &str) -> (Self, &str) {
        stored
            .split_once('/')
            .map_or((Self(None), stored), |(project, name)| (Self::from_stored(project), name))
    }

    /// The project in a stored name.
    pub fn of(stored: &str) -> Self {
        Self::split(stored).0
    }

    /// The plain name in a stored name.
    pub fn plain(stored: &str) -> &str {
        stored.split_once('/').map_or(stored, |(_, name)| name)
    }

    /// The stored name of the workflow that a file of this project means by `NAME` or `PROJECT/NAME`.
    pub fn resolve(&self, reference: &str) -> String {
        match reference.split_once('/') {
            Some((project, name)) => Self::from_stored(project).qualify(name),
            None => self.qualify(reference),
        }
    }

    /// Whether a list names it, or all projects.
    pub fn is_among(&self, names: &[String]) -> bool {
        names.iter().any(|name| name == ALL_PROJECTS || name == self.as_str())
    }
}

/// The normalised form of `NAME` or `PROJECT/NAME`, if it is legal.
pub(crate) fn check_reference(reference: &str) -> Result<String, NameError> {
    match reference.split_once('/') {
        Some((project, name)) => Ok(format!("{}/{}", project.parse::<Project>()?, name::check(name)?)),
        None => name::check(reference),
    }
}

impl FromStr for Project {
    type Err = NameError;

    /// As any name, without the characters that lists and flags need.
    fn from_str(text: &str) -> Result<Self, NameError> {
        let name = name::check(text)?;
        let at_an_end = name.chars().take(1).chain(name.chars().last()).find(|c| c.is_whitespace());
        match name.chars().find(|c| matches!(c, '*' | ',' | '=')).or(at_an_end) {
            Some(bad) => Err(NameError::Character(bad)),
            None => Ok(Self::from_stored(&name)),
        }
    }
}

impl TryFrom<String> for Project {
    type Error = NameError;

    fn try_from(text: String) -> Result<Self, NameError> {
        text.parse()
    }
}

impl From<Project> for String {
    fn from(project: Project) -> Self {
        project.as_str().into()
    }
}

impl fmt::Display for Project {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Project {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_reaches_into_another_project() {
        let (default, finance) = (Project::default(), "finance".parse::<Project>().unwrap());
        assert_eq!((default.qualify("etl"), finance.qualify("etl")), ("etl".into(), "finance/etl".into()));
        for project in [&default, &finance] {
            for name in ["etl", "finance/etl", "other/etl", "/", "default/etl"] {
                assert_eq!(Project::split(&project.qualify(name)), (project.clone(), name));
            }
        }
        assert_eq!(finance.resolve("default/etl"), "etl");
        assert_eq!(default.resolve("finance/etl"), "finance/etl");
    }

    #[test]
    fn a_name_is_normalised_and_cannot_pass_for_a_list() {
        assert_eq!("default".parse(), Ok(Project::default()));
        assert_eq!("cafe\u{301}".parse::<Project>(), "café".parse());
        for bad in ["", "*", "a,b", "a=b", "a/b", " a", "a ", ".."] {
            assert!(bad.parse::<Project>().is_err(), "{bad:?}");
        }
    }
}
