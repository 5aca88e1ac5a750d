//! Follows a run to its end, showing what its tasks print and how they end.

mod lines;
mod live;
mod run;
mod screen;
mod tasks;

pub use self::live::LiveLog;
pub use self::run::{Watch, wait};
