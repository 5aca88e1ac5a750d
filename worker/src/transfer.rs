//! What an attempt exchanges with the gateway outside the session's stream: files, artifacts, its log and job ids.

mod artifacts;
mod blobs;
mod job_ids;
mod log;

pub(crate) use artifacts::Artifacts;
pub(crate) use blobs::{BlobCache, Pin};
pub(crate) use job_ids::JobIdRecorder;
pub(crate) use log::LogShipper;
