//! A gateway's side of its workers: their sessions, the attempts that it sends them, and what they send back
//! before a result.

mod cluster_jobs;
mod launch;
mod logs;
mod sessions;

pub use self::{
    cluster_jobs::ClusterJobs,
    launch::{Launch, Launcher, MAX_INPUT_BYTES},
    logs::{LogRead, Logs},
    sessions::{SessionEnd, Sessions},
};
