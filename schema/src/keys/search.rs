//! The index by which runs are found.

use std::ops::Range;

use foundationdb_tuple::{TuplePack, pack, unpack};

use super::{Key, Kind, Part, all, key, run_part};
use crate::{Digest, Project, RunId};

/// The hash of something that a project's runs are found by, such as a param with its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term(pub [u8; Self::BYTES]);

impl Term {
    pub const BYTES: usize = 16;

    fn of(project: &Project, parts: impl TuplePack) -> Self {
        let hash = Digest::of(&pack(&(project.as_str(), parts)));
        Self(*hash.0.first_chunk().expect("a hash has sixteen bytes"))
    }

    pub fn param(project: &Project, name: &str, text: &str) -> Self {
        Self::of(project, (0, name, text))
    }

    pub fn tag(project: &Project, tag: &str) -> Self {
        Self::of(project, (1, tag))
    }

    pub fn trigger(project: &Project, trigger: &str) -> Self {
        Self::of(project, (2, trigger))
    }

    /// The date of the logical time, in the workflow's time zone.
    pub fn day(project: &Project, day: jiff::civil::Date) -> Self {
        Self::of(project, (3, day.to_string()))
    }

    /// The logical time, in seconds since 1970.
    pub fn second(project: &Project, second: i64) -> Self {
        Self::of(project, (4, second))
    }
}

/// A run's terms, one after another, if it has any.
pub fn terms(run: RunId) -> Key {
    run_part(run, Part::Terms, 0)
}

/// An empty entry for each of those.
pub fn run_by_term(term: Term, run: RunId) -> Key {
    key(Kind::RunByTerm, (&term.0[..], &run.0[..]))
}

pub fn all_runs_by_term() -> Range<Key> {
    all(Kind::RunByTerm)
}

/// The counters of the runs of a project's versions. Those of `default` lie among all others.
pub fn version_runs_around(project: &Project) -> Range<Key> {
    if project.is_default() {
        return all(Kind::VersionRuns);
    }
    // `0` follows `/`.
    key(Kind::VersionRuns, format!("{project}/"))..key(Kind::VersionRuns, format!("{project}0"))
}

/// The workflow.
pub fn parse_version_runs(key: &[u8]) -> Option<String> {
    unpack::<(u32, String, u32)>(key).ok().map(|parts| parts.1)
}
