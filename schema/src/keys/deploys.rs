//! The keys of vars and state, and of the sets in which workflows are applied.

use std::ops::Range;

use super::{Key, Kind, all, all_in, named};
use crate::Project;

/// A [`Var`](crate::record::Var).
pub fn var(name: &str) -> Key {
    named(Kind::Var, name)
}

pub fn vars() -> Range<Key> {
    all(Kind::Var)
}

pub fn vars_in(project: &Project) -> Range<Key> {
    all_in(Kind::Var, project)
}

/// A [`State`](crate::record::State).
pub fn state(workflow: &str) -> Key {
    named(Kind::State, workflow)
}

pub fn states() -> Range<Key> {
    all(Kind::State)
}

/// A [`Member`](crate::record::Member).
pub fn member(workflow: &str) -> Key {
    named(Kind::Member, workflow)
}

pub fn members() -> Range<Key> {
    all(Kind::Member)
}

pub fn members_in(project: &Project) -> Range<Key> {
    all_in(Kind::Member, project)
}
