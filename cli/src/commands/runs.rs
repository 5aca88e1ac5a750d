//! Starting runs, looking at them and controlling them.

pub mod approve;
pub mod artifacts;
pub mod cancel;
pub mod list;
pub mod logs;
pub mod pause;
pub mod retry;
pub mod start;
pub mod status;
pub mod why;
