//! Starting runs, looking at them and controlling them.

pub mod approve;
pub mod artifacts;
mod bulk;
pub mod cancel;
mod grep;
pub mod list;
pub mod logs;
pub mod pause;
pub mod retry;
pub mod start;
pub mod status;
pub mod why;
