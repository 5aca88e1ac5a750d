//! The keys of projects, and of what is listed by project.
//!
//! In such a key a project's name follows the kind, as a nested tuple. `default` has none, so its keys are those of a
//! store that never had projects. Each project's keys are still one range, since a tuple sorts by the types of its parts.

use std::ops::Range;

use foundationdb_tuple::{Bytes, Element, TuplePack, pack, unpack};

use super::{Key, Kind, all, id, key, run_index, under};
use crate::{Digest, Project, RunId, RunState};

/// The first byte of a nested tuple.
const NESTED: u8 = 0x05;

pub(super) fn in_project(kind: Kind, project: &Project, rest: impl TuplePack) -> Key {
    if project.is_default() {
        return key(kind, rest);
    }
    let mut key = key(kind, ((project.as_str(),),));
    rest.pack_into_vec(&mut key);
    key
}

/// A project's keys of a kind in which text or bytes come first.
pub(super) fn all_in(kind: Kind, project: &Project) -> Range<Key> {
    let Range { start, end } = under(in_project(kind, project, ()));
    start..if project.is_default() { [pack(&(kind as u32)), vec![NESTED]].concat() } else { end }
}

/// The project of any key that [`in_project`] has made, and its other parts.
pub(super) fn parse_in_project(key: &[u8]) -> Option<(Project, Vec<Element<'_>>)> {
    let mut parts = unpack::<Vec<Element>>(key).ok()?.split_off(1);
    let Some(Element::Tuple(nested)) = parts.first() else { return Some((Project::default(), parts)) };
    let project = Project::from_stored(nested.first()?.as_str()?);
    Some((project, parts.split_off(1)))
}

/// The key of a stored name.
pub(super) fn named(kind: Kind, stored: &str) -> Key {
    match stored.split_once('/') {
        Some((project, name)) => key(kind, ((project,), name)),
        None => key(kind, stored),
    }
}

/// The stored name in such a key.
pub(super) fn parse_name(key: &[u8]) -> Option<String> {
    match parse_in_project(key)? {
        (project, parts) if parts.len() == 1 => Some(project.qualify(parts[0].as_str()?)),
        _ => None,
    }
}

/// A [`Project`](crate::record::Project). `default` exists without one.
pub fn project(project: &Project) -> Key {
    key(Kind::Project, project.as_str())
}

pub fn projects() -> Range<Key> {
    all(Kind::Project)
}

/// A counter of those.
pub fn project_count() -> Key {
    key(Kind::ProjectCount, 0)
}

pub fn workflows_in(project: &Project) -> Range<Key> {
    all_in(Kind::Workflow, project)
}

pub fn schedules_in(project: &Project) -> Range<Key> {
    all_in(Kind::Schedule, project)
}

pub fn secrets_in(project: &Project) -> Range<Key> {
    all_in(Kind::Secret, project)
}

pub fn pools_in(project: &Project) -> Range<Key> {
    all_in(Kind::Pool, project)
}

/// An empty entry for a task that waits for approval.
pub fn approval_in(project: &Project, run: RunId, task: u32) -> Key {
    in_project(Kind::Approval, project, (&run.0[..], task))
}

pub fn approvals_in(project: &Project) -> Range<Key> {
    all_in(Kind::Approval, project)
}

/// An empty entry in the index of a project's runs.
pub fn run_index_in(project: &Project, state: RunState, run: RunId) -> Key {
    in_project(Kind::RunByState, project, (state as i32, &run.0[..]))
}

pub fn runs_in(project: &Project, state: RunState, before: Option<RunId>) -> Range<Key> {
    run_index_in(project, state, RunId([0; 16]))
        ..run_index_in(project, state, before.unwrap_or(RunId([0xff; 16])))
}

pub fn parse_run_index_in(key: &[u8]) -> Option<(Project, RunState, RunId)> {
    let (project, parts) = parse_in_project(key)?;
    let [state, run] = &parts[..] else { return None };
    Some((project, i32::try_from(state.as_i64()?).ok()?.try_into().ok()?, id(run.as_bytes()?)?))
}

/// A run's entries in the indexes of its project and of its workflow.
pub fn run_indexes(workflow: &str, state: RunState, run: RunId) -> [Key; 2] {
    [run_index_in(&Project::of(workflow), state, run), run_index(Some(workflow), state, run)]
}

/// An entry in the index of a project's backfills. Its value is the id too.
pub fn backfill_in(project: &Project, id: RunId) -> Key {
    in_project(Kind::BackfillByProject, project, &id.0[..])
}

pub fn backfills_in(project: &Project) -> Range<Key> {
    all_in(Kind::BackfillByProject, project)
}

/// An empty entry for each project that has had all the bytes of a blob, and so may read it and name it.
pub fn blob_owner(digest: Digest, project: &Project) -> Key {
    key(Kind::Blob, (Bytes::from(&digest.0[..]), project.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keys::{parse_approval, parse_pool, pool, pools};

    #[test]
    fn each_project_has_a_range_of_its_own_and_default_keeps_its_keys() {
        let projects = ["default", "a", "ab", "仓库"].map(Project::from_stored);
        let run = RunId([0; 16]);
        for owner in &projects {
            for name in ["a", "ab", "\u{10ffff}"].map(|name| owner.qualify(name)) {
                assert_eq!(parse_pool(&pool(&name)), Some(name.clone()));
                assert!(pools().contains(&pool(&name)));
                assert!(projects.iter().all(|it| pools_in(it).contains(&pool(&name)) == (it == owner)));
            }
            let (approval, indexed) =
                (approval_in(owner, run, 7), run_index_in(owner, RunState::Running, run));
            assert_eq!(parse_approval(&approval), Some((run, 7)));
            assert_eq!(parse_run_index_in(&indexed), Some((owner.clone(), RunState::Running, run)));
            for it in &projects {
                assert_eq!(approvals_in(it).contains(&approval), it == owner);
                assert_eq!(runs_in(it, RunState::Running, None).contains(&indexed), it == owner);
            }
        }
        assert_eq!(pool("db"), b"\x15\x20\x02db\x00");
    }
}
