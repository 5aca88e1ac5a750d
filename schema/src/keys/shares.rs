//! The keys by which projects share workers. A store that has only `default` has none of them.
//!
//! A *class* names workers whose slots are shared out together: the shared ones, those of one claimed group, or those
//! whose tokens list the same projects.

use std::ops::Range;

use foundationdb_tuple::{pack, unpack};

use super::{Key, Kind, all, all_in, key, under};
use crate::Project;

/// A [`Sharing`](crate::record::Sharing).
pub fn sharing() -> Key {
    key(Kind::Sharing, 0)
}

/// One of the keys in [`share`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SharePart {
    /// A counter of the attempts of a group that the workers of a class hold.
    Running { class: String, group: String },
    /// A [`Due`](crate::record::Due) for the same.
    Due { class: String, group: String },
    /// A [`Listing`](crate::record::Listing), while tasks of this group and type may be queued.
    Listing { group: String, task_type: String },
}

impl SharePart {
    pub fn key(&self, project: &Project) -> Key {
        let (part, first, second) = match self {
            Self::Running { class, group } => (0, class, group),
            Self::Due { class, group } => (1, class, group),
            Self::Listing { group, task_type } => (2, group, task_type),
        };
        key(Kind::Share, (project.as_str(), part, first.as_str(), second.as_str()))
    }

    pub fn parse(key: &[u8]) -> Option<(Project, Self)> {
        let (_, project, part, first, second): (u32, String, u32, _, _) = unpack(key).ok()?;
        let part = match part {
            0 => Self::Running { class: first, group: second },
            1 => Self::Due { class: first, group: second },
            2 => Self::Listing { group: first, task_type: second },
            _ => return None,
        };
        Some((Project::from_stored(&project), part))
    }
}

/// All that a claim needs to know of a project, besides its settings.
pub fn share(project: &Project) -> Range<Key> {
    under(key(Kind::Share, project.as_str()))
}

pub fn shares() -> Range<Key> {
    all(Kind::Share)
}

/// An empty entry in the index of the projects that have queued tasks, in the order in which they are due.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backlog {
    pub class: String,
    pub group: String,
    pub task_type: String,
    pub due: u64,
    pub project: Project,
    /// With `serial`, it makes each entry that is written a new key.
    pub shard: u32,
    pub serial: u64,
}

impl Backlog {
    pub fn key(&self) -> Key {
        let Self { class, group, task_type, due, project, shard, serial } = self;
        key(Kind::Backlog, (&**class, &**group, &**task_type, due, project.as_str(), shard, serial))
    }

    pub fn parse(key: &[u8]) -> Option<Self> {
        let (_, class, group, task_type, due, project, shard, serial) =
            unpack::<(u32, _, _, _, _, String, _, _)>(key).ok()?;
        Some(Self { class, group, task_type, due, project: Project::from_stored(&project), shard, serial })
    }

    /// Follows every entry that has its class, group and type.
    pub fn after_its_type(&self) -> Key {
        under(key(Kind::Backlog, (&*self.class, &*self.group, &*self.task_type))).end
    }
}

pub fn backlog(class: &str, group: &str) -> Range<Key> {
    under(key(Kind::Backlog, (class, group)))
}

pub fn backlogs() -> Range<Key> {
    all(Kind::Backlog)
}

/// A [`ShareClock`](crate::record::ShareClock). The class's own has the empty group.
pub fn share_clock(class: &str, group: &str) -> Key {
    key(Kind::ShareClock, (class, group))
}

pub fn share_clocks() -> Range<Key> {
    all(Kind::ShareClock)
}

/// A counter of the projects that list a group, while there are any.
pub fn claimed_group(group: &str) -> Key {
    key(Kind::ClaimedGroup, group)
}

/// An empty entry for each of those.
pub fn claimant(group: &str, project: &Project) -> Key {
    key(Kind::ClaimedGroup, (group, project.as_str()))
}

pub fn claimants(group: &str) -> Range<Key> {
    under(claimed_group(group))
}

pub fn parse_claimant(key: &[u8]) -> Option<Project> {
    unpack::<(u32, String, String)>(key).ok().map(|parts| Project::from_stored(&parts.2))
}

/// The queues of one type in a group, which is given by its stored name.
pub fn ready_of_type(group: &str, task_type: &str) -> Range<Key> {
    under(key(Kind::Ready, (group, task_type)))
}

/// All the queues of a project other than `default`.
pub fn ready_in(project: &Project) -> Range<Key> {
    // `0` is the character after `/`.
    let before = |character| pack(&(Kind::Ready as u32, format!("{project}{character}")));
    before('/')..before('0')
}

pub fn queue_depths_in(project: &Project) -> Range<Key> {
    all_in(Kind::QueueDepth, project)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keys::{parse_queue_depth, queue_depth, ready};

    #[test]
    fn a_project_has_queues_of_its_own_and_default_keeps_its_keys() {
        let projects = ["default", "a", "a.", "a0", "仓库"].map(Project::from_stored);
        for owner in &projects {
            for group in ["a", "a0", "a.", "\u{10ffff}"].map(|group| owner.qualify(group)) {
                assert_eq!(parse_queue_depth(&queue_depth(&group)), Some(group.clone()));
                for it in &projects {
                    assert_eq!(queue_depths_in(it).contains(&queue_depth(&group)), it == owner);
                    assert!(it.is_default() || ready_in(it).contains(&ready(&group).start) == (it == owner));
                }
            }
        }
        assert_eq!(ready("etl").start, b"\x15\x09\x02etl\x00\x00");
        assert_eq!(queue_depth("etl"), b"\x15\x2b\x02etl\x00");
    }
}
