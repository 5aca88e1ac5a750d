//! A gateway's side of its workers: their sessions, the attempts that it sends them, and what they send back
//! before a result.

mod cluster_jobs;
mod drains;
mod launch;
mod logs;
mod sessions;

pub use self::cluster_jobs::ClusterJobs;
pub use self::drains::Drains;
pub use self::launch::{Launch, Launcher, MAX_INPUT_BYTES};
pub use self::logs::{LogRead, LogWindow, Logs};
pub use self::sessions::{SessionEnd, Sessions};
