//! Answers for people, which say why a task waits. Nothing here writes.

mod actions;
mod holdups;
mod listing;
mod logs;
mod outlines;
mod overviews;
mod reasons;
mod room;
mod runs;
mod search;
mod short_ids;
mod shown;
mod standing;
mod tasks;
mod waiting;
mod workers;

pub use self::logs::{LogCursor, LogSearch};
pub use self::{overviews::Overviews, runs::Runs, tasks::Tasks, waiting::Waiting, workers::Workers};
