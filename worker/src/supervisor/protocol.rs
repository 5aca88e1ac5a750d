//! What a worker and its supervisor say to each other, as length-prefixed protobuf on a socket pair.
//!
//! The worker sends [`Instruction`]s. The supervisor answers each [`Spec`] or [`Call`] with [`Event`]s, which end with
//! one `Report` whose `log_tail` is whatever follows the spool. Times are milliseconds on the machine's monotonic clock.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use porpoise_proto::{Outcome, Report};
use prost::{Message, Oneof};

use crate::clock::millis;
use crate::containers::Container;
use crate::fitness::{Fault, Need};
use crate::machine::Account;
use crate::session::{LeaseDeadlines, Stop};

/// The room that a buffer has for one read.
pub(super) const READ_BYTES: usize = 16 << 10;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct InstructionFrame {
    #[prost(oneof = "Instruction", tags = "1, 2, 3, 4, 5, 6")]
    pub instruction: Option<Instruction>,
}

#[derive(Clone, PartialEq, Oneof)]
pub(crate) enum Instruction {
    /// Comes before any attempt, and is answered with `Ready` or a `Fault`.
    #[prost(message, tag = "1")]
    Setup(Setup),
    /// Runs a script.
    #[prost(message, tag = "2")]
    Run(Box<Spec>),
    #[prost(message, tag = "5")]
    Call(Box<Call>),
    /// Answered with [`Batched`].
    #[prost(message, tag = "6")]
    Batch(Batch),
    #[prost(message, tag = "3")]
    Renew(Deadlines),
    #[prost(message, tag = "4")]
    Terminate(Termination),
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Setup {
    /// The worker's [tag](crate::machine::tag).
    #[prost(uint64, tag = "1")]
    pub tag: u64,
    /// The user that tasks run as, if not the worker's.
    #[prost(message, optional, tag = "2")]
    pub account: Option<Account>,
    /// Where the supervisor has its folder between attempts, and so where a warm host runs.
    #[prost(bytes, tag = "3")]
    pub own_folder: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct EventFrame {
    #[prost(oneof = "Event", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16")]
    pub event: Option<Event>,
}

#[derive(Clone, PartialEq, Oneof)]
pub(crate) enum Event {
    #[prost(message, tag = "1")]
    Ended(Report),
    #[prost(string, tag = "2")]
    JobSubmitted(String),
    /// A part of the artifact that the next `Artifact` names.
    #[prost(bytes, tag = "3")]
    ArtifactData(Vec<u8>),
    /// It has a path and a mode. The worker finds its hash and size.
    #[prost(message, tag = "4")]
    Artifact(porpoise_proto::File),
    #[prost(message, tag = "5")]
    Ready(()),
    /// The report that follows is the result of this fault.
    #[prost(message, tag = "6")]
    Fault(FoundFault),
    /// The attempt's command was never started.
    #[prost(message, tag = "7")]
    NotStarted(()),
    /// The cluster job of this id has ended.
    #[prost(string, tag = "8")]
    JobEnded(String),
    /// A new host has loaded its code.
    #[prost(message, tag = "9")]
    HostReady(()),
    /// The host is still there for another call, with this many bytes resident. The report follows.
    #[prost(uint64, tag = "10")]
    HostKept(u64),
    /// The supervisor's own folder holds what cannot be removed, or an engine may have left it a process. So it must take
    /// no other attempt. The report follows.
    #[prost(message, tag = "11")]
    Spent(()),
    /// The call waits for something, is long or needs a new process, so its host will not soon be free.
    #[prost(message, tag = "12")]
    Slow(()),
    #[prost(message, tag = "13")]
    Batched(Batched),
    /// The attempt's first process exists. Only for one that [asks](Spec::tells_start).
    #[prost(message, tag = "14")]
    Started(()),
    /// The attempt's container is gone. The report follows.
    #[prost(message, tag = "15")]
    ContainerRemoved(()),
    /// Whether, from now on, another attempt could follow this one's cluster job.
    #[prost(bool, tag = "16")]
    JobDetachable(bool),
}

impl Event {
    pub fn frame(self) -> Vec<u8> {
        frame(&EventFrame { event: Some(self) })
    }
}

/// A [`Fault`] that a supervisor found, whose need is a position in `NEEDS`.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct FoundFault {
    #[prost(uint32, tag = "1")]
    need: u32,
    #[prost(string, tag = "2")]
    cause: String,
    #[prost(string, optional, tag = "3")]
    for_task: Option<String>,
}

const NEEDS: [Need; 3] = [Need::Disk, Need::Processes, Need::Exec];

impl From<Fault> for FoundFault {
    fn from(Fault { need, cause, for_task }: Fault) -> Self {
        let need = NEEDS.iter().position(|&it| it == need).expect("a supervisor checks no program");
        Self { need: need as u32, cause, for_task }
    }
}

impl From<FoundFault> for Fault {
    fn from(FoundFault { need, cause, for_task }: FoundFault) -> Self {
        Self { need: NEEDS[need as usize], cause, for_task }
    }
}

/// All that a supervisor needs to run one attempt.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Spec {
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
    pub lease: Option<Deadlines>,
    #[prost(string, repeated, tag = "13")]
    pub secrets: Vec<String>,
    #[prost(string, repeated, tag = "14")]
    pub artifacts: Vec<String>,
    /// A folder is kept only for the same project's next attempt.
    #[prost(string, tag = "15")]
    pub project: String,
    /// It runs in this.
    #[prost(message, optional, boxed, tag = "16")]
    pub container: Option<Box<Container>>,
    /// It is stopped once its processes are seen to hold more bytes than this.
    #[prost(uint64, optional, tag = "17")]
    pub watched_memory: Option<u64>,
    #[prost(bool, tag = "18")]
    pub tells_start: bool,
    /// A fitness check, and no task: the supervisor looks for faults even if it succeeds.
    #[prost(bool, tag = "20")]
    pub is_check: bool,
}

/// An attempt that is a request to a [host](super::channel).
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Call {
    /// How to start the host. It is left out for a host that was kept. The next four fields replace its own.
    #[prost(message, optional, tag = "1")]
    pub host: Option<Spec>,
    #[prost(message, repeated, tag = "2")]
    pub files: Vec<porpoise_proto::File>,
    #[prost(bytes, tag = "3")]
    pub input_json: Vec<u8>,
    #[prost(string, repeated, tag = "4")]
    pub artifacts: Vec<String>,
    #[prost(message, optional, tag = "5")]
    pub lease: Option<Deadlines>,
    #[prost(bytes, tag = "6")]
    pub request: Vec<u8>,
    /// The variables that hold for this call only.
    #[prost(bytes, repeated, tag = "7")]
    pub env: Vec<Vec<u8>>,
    /// The host is to end with this call.
    #[prost(bool, tag = "8")]
    pub is_last: bool,
}

/// Calls for the host that was kept, to be made in turn.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Batch {
    /// Each is an encoded [`Call`].
    #[prost(bytes, repeated, tag = "1")]
    pub calls: Vec<Vec<u8>>,
    /// It replaces theirs.
    #[prost(message, optional, tag = "2")]
    pub lease: Option<Deadlines>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Batched {
    /// Those of the first calls. None has used the spool or had an event.
    #[prost(message, repeated, tag = "1")]
    pub reports: Vec<Report>,
    /// The memory of the host, which is idle. Without it the next call has begun, and its events follow. In either
    /// case the rest are not made.
    #[prost(uint64, optional, tag = "2")]
    pub resident: Option<u64>,
}

/// A variable as [`Spec::env`] holds it.
pub(crate) fn env_entry(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Vec<u8> {
    [name.as_ref().as_bytes(), b"=", value.as_ref().as_bytes()].concat()
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Deadlines {
    #[prost(uint64, tag = "1")]
    pub stop_at: u64,
    #[prost(uint64, tag = "2")]
    pub kill_at: u64,
}

impl From<LeaseDeadlines> for Deadlines {
    fn from(deadlines: LeaseDeadlines) -> Self {
        Self { stop_at: millis(deadlines.stop_at), kill_at: millis(deadlines.kill_at) }
    }
}

/// Stops the attempt, and says what to report unless it has already ended by itself.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Termination {
    #[prost(enumeration = "Outcome", tag = "1")]
    pub outcome: i32,
    #[prost(string, tag = "2")]
    pub reason: String,
    /// SIGKILL with no SIGTERM before it.
    #[prost(bool, tag = "3")]
    pub at_once: bool,
}

/// The task's own failure.
impl From<String> for Termination {
    fn from(reason: String) -> Self {
        Self { outcome: Outcome::Failed.into(), reason, at_once: false }
    }
}

impl From<Stop> for Termination {
    fn from(cause: Stop) -> Self {
        Self { outcome: cause.outcome().into(), reason: cause.reason(), at_once: cause == Stop::Expired }
    }
}

pub(crate) fn frame(message: &impl Message) -> Vec<u8> {
    let length = message.encoded_len();
    let mut bytes = Vec::with_capacity(size_of::<u32>() + length);
    bytes.extend((length as u32).to_le_bytes());
    message.encode(&mut bytes).expect("a vector grows as needed");
    bytes
}

/// Takes the first message out of `buffer`, if all of it has arrived.
pub(crate) fn unframe<M: Message + Default>(buffer: &mut Vec<u8>) -> std::io::Result<Option<M>> {
    Ok(take_frame(buffer, |body| M::decode(body)).transpose()?)
}

/// The same for any content, which `read` is given.
pub(super) fn take_frame<T>(buffer: &mut Vec<u8>, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
    let (length, rest) = buffer.split_first_chunk()?;
    let body = rest.get(..u32::from_le_bytes(*length) as usize)?;
    let content = read(body);
    buffer.drain(..length.len() + body.len());
    buffer.shrink_to(READ_BYTES);
    Some(content)
}
