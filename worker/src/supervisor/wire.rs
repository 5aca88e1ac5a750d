//! What a worker and its supervisor say to each other, as length-prefixed protobuf on a socket pair.
//!
//! The worker sends [`Order`]s. The supervisor answers each [`Job`] with [`News`], which ends with one `Report`
//! whose `log_tail` is whatever follows the spool. A runner tells its supervisor news in the same way, through
//! a pipe. Times are milliseconds on the machine's monotonic clock.

use porpoise_proto::{Outcome, Report};
use prost::{Message, Oneof};

use crate::{LeaseDeadlines, account::Account, clock::millis, fitness::Fault};

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Envelope {
    #[prost(oneof = "Order", tags = "1, 2, 3, 4")]
    pub order: Option<Order>,
}

#[derive(Clone, PartialEq, Oneof)]
pub(crate) enum Order {
    /// Comes before any job, and is answered with `Ready` or a `Fault`.
    #[prost(message, tag = "1")]
    Setup(Setup),
    #[prost(message, tag = "2")]
    Run(Box<Job>),
    #[prost(message, tag = "3")]
    Renew(Lease),
    #[prost(message, tag = "4")]
    Halt(Halt),
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Setup {
    /// For the [sweeper](crate::sweeper).
    #[prost(uint64, tag = "1")]
    pub mark: u64,
    /// The user that tasks run as, if not the worker's.
    #[prost(message, optional, tag = "2")]
    pub account: Option<Account>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Bulletin {
    #[prost(oneof = "News", tags = "1, 2, 3, 4, 5, 6, 7, 8")]
    pub news: Option<News>,
}

#[derive(Clone, PartialEq, Oneof)]
pub(crate) enum News {
    #[prost(message, tag = "1")]
    Ended(Report),
    #[prost(string, tag = "2")]
    JobId(String),
    /// A part of the artifact that the next `Artifact` names.
    #[prost(bytes, tag = "3")]
    Data(Vec<u8>),
    /// It has a path and a mode. The worker finds its hash and size.
    #[prost(message, tag = "4")]
    Artifact(porpoise_proto::File),
    #[prost(message, tag = "5")]
    Ready(()),
    /// The worker is to blame for the report that follows.
    #[prost(message, tag = "6")]
    Fault(Fault),
    /// The job's command was never started.
    #[prost(message, tag = "7")]
    Unstarted(()),
    /// The cluster job of this id has ended.
    #[prost(string, tag = "8")]
    JobEnded(String),
}

impl News {
    pub fn frame(self) -> Vec<u8> {
        frame(&Bulletin { news: Some(self) })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Job {
    /// The attempt's folder, which the supervisor makes and removes.
    #[prost(bytes, tag = "1")]
    pub folder: Vec<u8>,
    #[prost(string, tag = "2")]
    pub script_name: String,
    #[prost(bytes, tag = "3")]
    pub script: Vec<u8>,
    #[prost(string, repeated, tag = "4")]
    pub interpreter: Vec<String>,
    /// `NAME=value`; a later entry replaces an earlier one.
    #[prost(bytes, repeated, tag = "5")]
    pub env: Vec<Vec<u8>>,
    #[prost(string, tag = "6")]
    pub workdir: String,
    /// The folder that holds the content of `files`, each named by its hash.
    #[prost(bytes, tag = "7")]
    pub blobs: Vec<u8>,
    #[prost(message, repeated, tag = "8")]
    pub files: Vec<porpoise_proto::File>,
    #[prost(bytes, tag = "9")]
    pub input_json: Vec<u8>,
    #[prost(uint64, tag = "10")]
    pub log_limit: u64,
    #[prost(uint64, tag = "11")]
    pub kill_grace: u64,
    /// Absent for an attempt that outlives the lease.
    #[prost(message, optional, tag = "12")]
    pub lease: Option<Lease>,
    #[prost(string, repeated, tag = "13")]
    pub secrets: Vec<String>,
    #[prost(string, repeated, tag = "14")]
    pub artifacts: Vec<String>,
    /// The command is a runner, whose news gives its result.
    #[prost(bool, tag = "15")]
    pub is_runner: bool,
    /// No task's: the supervisor looks for faults even if it succeeds.
    #[prost(bool, tag = "20")]
    pub is_check: bool,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Lease {
    #[prost(uint64, tag = "1")]
    pub stop_at: u64,
    #[prost(uint64, tag = "2")]
    pub kill_at: u64,
}

impl From<LeaseDeadlines> for Lease {
    fn from(fence: LeaseDeadlines) -> Self {
        Self { stop_at: millis(fence.stop_at), kill_at: millis(fence.kill_at) }
    }
}

/// Stops the job, and says what to report unless it has already ended by itself.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Halt {
    #[prost(enumeration = "Outcome", tag = "1")]
    pub outcome: i32,
    #[prost(string, tag = "2")]
    pub reason: String,
    /// SIGKILL with no SIGTERM before it.
    #[prost(bool, tag = "3")]
    pub at_once: bool,
}

/// The task's own failure.
impl From<String> for Halt {
    fn from(reason: String) -> Self {
        Self { outcome: Outcome::Failed.into(), reason, at_once: false }
    }
}

impl From<crate::Stop> for Halt {
    fn from(cause: crate::Stop) -> Self {
        Self {
            outcome: cause.outcome().into(),
            reason: cause.reason(),
            at_once: cause == crate::Stop::Expired,
        }
    }
}

pub(crate) fn frame(message: &impl Message) -> Vec<u8> {
    let mut bytes = (message.encoded_len() as u32).to_le_bytes().to_vec();
    message.encode(&mut bytes).expect("a vector grows as needed");
    bytes
}

/// Takes the first message out of `buffer`, if all of it has arrived.
pub(crate) fn unframe<M: Message + Default>(buffer: &mut Vec<u8>) -> std::io::Result<Option<M>> {
    let Some((length, rest)) = buffer.split_first_chunk() else { return Ok(None) };
    let Some(body) = rest.get(..u32::from_le_bytes(*length) as usize) else { return Ok(None) };
    let message = M::decode(body)?;
    *buffer = buffer.split_off(length.len() + body.len());
    Ok(Some(message))
}
