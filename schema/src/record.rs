//! The values in the store: protobuf messages, so that they can grow. A tag is never reused.
//!
//! Times are microseconds since 1970. Those named `due` are on a gateway's steady clock, and the rest
//! on its wall clock.

mod alerts;
mod assets;
mod audit;
mod control;
mod dependents;
mod deploys;
mod gateways;
mod jobs;
mod people;
mod projects;
mod runs;
mod sealed;
mod shares;
mod traces;
mod triggers;

use prost::Message;

pub use self::{
    alerts::*, assets::*, audit::*, control::*, dependents::*, deploys::*, gateways::*, jobs::*, people::*,
    projects::*, runs::*, sealed::*, shares::*, traces::*, triggers::*,
};
use crate::{Role, resources::Resources};

released_records!();

/// The size of a chunk of a value that is too large for one key.
pub const CHUNK_BYTES: usize = 64 << 10;

#[derive(Clone, PartialEq, Message)]
pub struct Format {
    #[prost(uint32, tag = "1")]
    pub version: u32,
    /// While the store is being brought to `version`, the first key that is still to be changed.
    #[prost(bytes = "vec", optional, tag = "2")]
    pub migrating_at: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Blob {
    #[prost(uint64, tag = "1")]
    pub size: u64,
    #[prost(int64, tag = "2")]
    pub created_at: i64,
    /// Its name in the bucket, if its bytes are there and not in chunks.
    #[prost(string, optional, tag = "3")]
    pub object: Option<String>,
    /// Only its [owners](crate::keys::blob_owner) may read it. Otherwise it is from before projects, and `default`'s too.
    #[prost(bool, tag = "4")]
    pub has_owners: bool,
}

/// One immutable version of a workflow.
#[derive(Clone, PartialEq, Message)]
pub struct Version {
    /// Its [stored name](crate::Project).
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(uint32, tag = "2")]
    pub number: u32,
    /// The blob of the file as it was applied.
    #[prost(bytes = "vec", tag = "3")]
    pub source: Vec<u8>,
    /// The blob of its [`Definition`].
    #[prost(bytes = "vec", tag = "4")]
    pub definition: Vec<u8>,
    #[prost(string, optional, tag = "5")]
    pub description: Option<String>,
    #[prost(uint32, tag = "6")]
    pub task_count: u32,
    #[prost(int64, tag = "7")]
    pub created_at: i64,
    #[prost(string, tag = "8")]
    pub created_by: String,
    #[prost(string, repeated, tag = "9")]
    pub tags: Vec<String>,
}

/// What runs are made from. It is stored already checked, so that a stricter parser cannot strand them.
#[derive(Clone, PartialEq, Message)]
pub struct Definition {
    /// From [`Workflow::to_stored`](crate::workflow::Workflow::to_stored).
    #[prost(bytes = "vec", tag = "1")]
    pub workflow: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    pub files: Vec<File>,
    /// Empty for `default`. With it, two projects never share a definition, nor what is kept under a definition's hash.
    #[prost(string, tag = "3")]
    pub project: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct File {
    #[prost(string, tag = "1")]
    pub path: String,
    #[prost(bytes = "vec", tag = "2")]
    pub digest: Vec<u8>,
    #[prost(uint64, tag = "3")]
    pub size: u64,
    #[prost(bool, tag = "4")]
    pub executable: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Idempotency {
    #[prost(bytes = "vec", tag = "1")]
    pub run: Vec<u8>,
    /// The hash of the request, which a repeat must match.
    #[prost(bytes = "vec", tag = "2")]
    pub request: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub created_at: i64,
}

/// The part of a session that heartbeats write. Claims never read it, so the two never conflict.
#[derive(Clone, PartialEq, Message)]
pub struct Worker {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub host: String,
    #[prost(string, tag = "3")]
    pub version: String,
    /// The name that its token had when the session began.
    #[prost(string, tag = "4")]
    pub owner: String,
    #[prost(string, repeated, tag = "5")]
    pub groups: Vec<String>,
    #[prost(string, repeated, tag = "6")]
    pub task_types: Vec<String>,
    #[prost(uint32, tag = "7")]
    pub slots: u32,
    #[prost(uint64, tag = "8")]
    pub lease_ms: u64,
    #[prost(int64, tag = "9")]
    pub started_at: i64,
    /// As in its [`Lease`].
    #[prost(fixed64, tag = "10")]
    pub epoch: u64,
    /// Its attempts are being released.
    #[prost(bool, tag = "11")]
    pub ended: bool,
    /// Counts renewals, from a start of its own. The session ends when this stands still for a lease.
    #[prost(uint64, tag = "12")]
    pub beats: u64,
    #[prost(message, required, tag = "13")]
    pub status: Status,
    /// The shard of the gateway that it is attached to.
    #[prost(uint32, tag = "14")]
    pub shard: u32,
    /// The hash of its token. No other can act for the session. Empty if it last attached in format 4 or earlier.
    #[prost(bytes = "vec", tag = "15")]
    pub token: Vec<u8>,
    /// Those that its token may serve, or `*`. If there is none: `default`, and those that list one of its groups.
    #[prost(string, repeated, tag = "16")]
    pub projects: Vec<String>,
    /// Counts the times that its gateway has shown a new one that it is alive. That renews nothing.
    #[prost(uint64, tag = "17")]
    pub greetings: u64,
    /// A copy of the one that is stored under its name.
    #[prost(message, optional, tag = "18")]
    pub drain: Option<Drain>,
    /// Absent for a release that knows none.
    #[prost(message, optional, tag = "19")]
    pub resources: Option<Resources>,
    #[prost(bool, tag = "20")]
    pub enforces_resources: bool,
}

/// Keeps the workers of a name from taking tasks.
#[derive(Clone, PartialEq, Message)]
pub struct Drain {
    #[prost(string, tag = "1")]
    pub worker: String,
    #[prost(int64, tag = "2")]
    pub at: i64,
    #[prost(string, tag = "3")]
    pub by: String,
    /// When their attempts are stopped.
    #[prost(int64, optional, tag = "4")]
    pub due: Option<i64>,
}

impl Worker {
    /// Whether it could run the tasks of a [queue](crate::keys::Queue), if it were idle.
    pub fn serves(&self, group: &str, task_type: &str) -> bool {
        let (task_type, demand) = Resources::of_queue(task_type);
        self.groups.iter().any(|it| it == group)
            && self.task_types.iter().any(|it| it == task_type)
            && demand.fits(self.resources.unwrap_or_default())
    }
}

/// What a worker last said of itself.
#[derive(Clone, PartialEq, Message)]
pub struct Status {
    #[prost(int64, tag = "1")]
    pub at: i64,
    #[prost(uint32, tag = "2")]
    pub capacity: u32,
    #[prost(string, tag = "3")]
    pub limited_by: String,
    #[prost(uint32, tag = "4")]
    pub cores: u32,
    #[prost(float, tag = "5")]
    pub cpu_percent: f32,
    #[prost(float, tag = "6")]
    pub load_average: f32,
    #[prost(uint64, tag = "7")]
    pub memory_total: u64,
    #[prost(uint64, tag = "8")]
    pub memory_available: u64,
}

/// The part of a session that claims and results read and write. That also fences a commit that
/// lands late: it conflicts with the one that replaced it.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Lease {
    /// Names the one stream that may claim for the session; none once it has ended.
    #[prost(fixed64, optional, tag = "1")]
    pub epoch: Option<u64>,
    #[prost(uint32, tag = "2")]
    pub held: u32,
    /// Nothing is claimed for it.
    #[prost(bool, tag = "3")]
    pub is_drained: bool,
    /// What the attempts that it holds have asked for.
    #[prost(message, optional, tag = "4")]
    pub used: Option<Resources>,
    /// What is kept free for a task that waits for room.
    #[prost(message, optional, tag = "5")]
    pub reserved: Option<Resources>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Held {
    #[prost(bool, tag = "1")]
    pub cancelled: bool,
    #[prost(message, optional, tag = "2")]
    pub charge: Option<Charge>,
    #[prost(message, optional, tag = "3")]
    pub demand: Option<Resources>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Token {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bytes = "vec", tag = "2")]
    pub digest: Vec<u8>,
    #[prost(enumeration = "Role", tag = "3")]
    pub role: i32,
    #[prost(string, repeated, tag = "4")]
    pub groups: Vec<String>,
    #[prost(int64, tag = "5")]
    pub created_at: i64,
    /// Their names, or `*`. If there is none, an admin has all and any other `default`.
    #[prost(string, repeated, tag = "6")]
    pub projects: Vec<String>,
    #[prost(int64, optional, tag = "7")]
    pub expires_at: Option<i64>,
    #[prost(string, optional, tag = "8")]
    pub created_by: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Secret {
    #[prost(string, tag = "1")]
    pub name: String,
    /// Names the key that it is encrypted with.
    #[prost(string, tag = "2")]
    pub key_id: String,
    #[prost(bytes = "vec", tag = "3")]
    pub nonce: Vec<u8>,
    /// AES-256-GCM with its tag, and the name as associated data.
    #[prost(bytes = "vec", tag = "4")]
    pub ciphertext: Vec<u8>,
    #[prost(int64, tag = "5")]
    pub updated_at: i64,
    #[prost(string, tag = "6")]
    pub updated_by: String,
}
