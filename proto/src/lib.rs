//! The gRPC contract between a gateway and its workers, generated from `porpoise/v1/dispatch.proto`,
//! and the limits that both sides hold each other to.

mod revision;

use std::{ops::RangeInclusive, time::Duration};

pub use revision::{REVISION, VERSION, check_pair, keeps_projects_apart};

tonic::include_proto!("porpoise.v1");

impl Variable {
    pub fn list(pairs: impl IntoIterator<Item = (String, String)>) -> Vec<Self> {
        pairs.into_iter().map(|(name, value)| Self { name, value }).collect()
    }
}

/// The contract as a `FileDescriptorSet`, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The largest message from a gateway: one assignment with the largest input, script and file list.
pub const MAX_MESSAGE_TO_WORKER: usize = 64 << 20;
/// The largest message from a worker. It splits [`Reports`] to stay under this.
pub const MAX_MESSAGE_TO_GATEWAY: usize = 4 << 20;
/// The most slots a worker can have.
pub const MAX_SLOTS: u32 = 4096;
/// What a worker announces, in place of a task type, if it runs containers.
pub const IMAGE_TYPE: &str = "image";
/// The most groups a worker can serve.
pub const MAX_GROUPS: usize = 64;
/// The leases a worker can ask for.
pub const LEASES: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(24 * 3600);
/// The size of one attempt's outputs, as JSON.
pub const MAX_OUTPUTS_BYTES: usize = 1 << 20;
/// What stands in place of a secret.
pub const MASK: &str = "***";
/// The length at which a report's reason is cut.
pub const MAX_REASON_BYTES: usize = 2000;
/// The most log that can travel inside a [`Report`].
pub const MAX_LOG_TAIL_BYTES: usize = 16 << 10;
/// The most data in one [`AppendLogsRequest`].
pub const MAX_LOG_APPEND_BYTES: usize = 1 << 20;
/// The most pieces in one [`AppendLogsRequest`].
pub const MAX_LOG_APPEND_PIECES: usize = 1024;
/// The longest log of one attempt, whatever limit its worker has.
pub const MAX_LOG_BYTES: u64 = 1 << 30;
/// The most artifacts of one attempt.
pub const MAX_ARTIFACTS: usize = 1000;
/// The length of an artifact's path.
pub const MAX_ARTIFACT_PATH_BYTES: usize = 512;
/// The folder, among a task's files, for values that functions pass as artifacts. Each is named by its SHA-256.
pub const VALUES_FOLDER: &str = ".porpoise/values";
/// The length of a cluster job's id.
pub const MAX_JOB_ID_BYTES: usize = 512;
