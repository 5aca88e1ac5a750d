//! The keys of schedules and calendars.

use std::ops::Range;

use foundationdb_tuple::unpack;

use super::{Key, Kind, all, all_in, key, named};
use crate::Project;

/// A [`Schedule`](crate::record::Schedule).
pub fn schedule(workflow: &str) -> Key {
    named(Kind::Schedule, workflow)
}

pub fn schedules() -> Range<Key> {
    all(Kind::Schedule)
}

/// An empty entry that has a schedule looked at once the wall clock reaches `at`.
pub fn schedule_timer(at: i64, workflow: &str) -> Key {
    key(Kind::ScheduleTimer, (at, workflow))
}

pub fn schedule_timers() -> Range<Key> {
    all(Kind::ScheduleTimer)
}

pub fn parse_schedule_timer(key: &[u8]) -> Option<(i64, String)> {
    unpack::<(u32, i64, String)>(key).ok().map(|(_, at, workflow)| (at, workflow))
}

/// A counter that moves when a schedule is applied or turned on.
pub fn schedule_signal() -> Key {
    key(Kind::Signal, 4)
}

/// A [`Calendar`](crate::record::Calendar).
pub fn calendar(name: &str) -> Key {
    named(Kind::Calendar, name)
}

pub fn calendars() -> Range<Key> {
    all(Kind::Calendar)
}

pub fn calendars_in(project: &Project) -> Range<Key> {
    all_in(Kind::Calendar, project)
}
