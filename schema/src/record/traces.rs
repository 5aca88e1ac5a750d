//! A run's place in a trace, and the spans that wait to be sent.

use prost::{Enumeration, Message};

use crate::{AttemptId, Digest, RunId};

#[derive(Clone, PartialEq, Message)]
pub struct Trace {
    #[prost(bytes = "vec", tag = "1")]
    pub id: Vec<u8>,
    /// The span above the run's own, or 0.
    #[prost(fixed64, tag = "2")]
    pub parent: u64,
    #[prost(bool, tag = "3")]
    pub sampled: bool,
    /// Tracing was off, so the run has no spans, and its tasks get its caller's context as it came.
    #[prost(bool, tag = "4")]
    pub passed_on: bool,
    /// The caller's `tracestate`.
    #[prost(string, tag = "5")]
    pub state: String,
    /// For a run that has been retried: when, and the span that it had before.
    #[prost(int64, optional, tag = "6")]
    pub retried_at: Option<i64>,
    #[prost(message, optional, tag = "7")]
    pub earlier: Option<Link>,
}

impl Trace {
    /// For a generation of a run that has no caller's trace to join.
    pub fn own_id(run: RunId, generation: u32) -> Vec<u8> {
        hash(run, generation, 0, 0).0[16..].into()
    }

    pub fn hex(&self) -> String {
        hex::encode(&self.id)
    }

    pub fn is_recorded(&self) -> bool {
        self.sampled && !self.passed_on
    }

    /// What hangs under an attempt hangs under this.
    pub fn span_for(&self, attempt: AttemptId) -> u64 {
        if self.passed_on { self.parent } else { span_id(attempt.run, 0, attempt.task, attempt.number) }
    }

    /// As W3C Trace Context writes it.
    pub fn traceparent(&self, attempt: AttemptId) -> String {
        format!("00-{}-{:016x}-{:02x}", self.hex(), self.span_for(attempt), u8::from(self.sampled))
    }
}

/// Ids follow from what they stand for, so that any gateway can name a span that another will send.
pub fn span_id(run: RunId, generation: u32, task: u32, attempt: u32) -> u64 {
    u64::from_be_bytes(*hash(run, generation, task, attempt).0.first_chunk().expect("a hash has eight bytes"))
}

fn hash(run: RunId, generation: u32, task: u32, attempt: u32) -> Digest {
    Digest::of(&[&run.0[..], &generation.to_be_bytes(), &task.to_be_bytes(), &attempt.to_be_bytes()].concat())
}

/// A span of another run.
#[derive(Clone, PartialEq, Message)]
pub struct Link {
    #[prost(bytes = "vec", tag = "1")]
    pub trace: Vec<u8>,
    #[prost(fixed64, tag = "2")]
    pub span: u64,
}

/// Some of the spans of one commit.
#[derive(Clone, PartialEq, Message)]
pub struct SpanBatch {
    #[prost(message, repeated, tag = "1")]
    pub all: Vec<SpanRecord>,
}

/// The end of a run, of an attempt, or of a task that had none. It holds all that its spans say.
#[derive(Clone, PartialEq, Message)]
pub struct SpanRecord {
    #[prost(bytes = "vec", tag = "1")]
    pub trace: Vec<u8>,
    #[prost(fixed64, tag = "2")]
    pub span: u64,
    #[prost(fixed64, tag = "3")]
    pub parent: u64,
    #[prost(string, tag = "4")]
    pub trace_state: String,
    #[prost(bytes = "vec", tag = "5")]
    pub run: Vec<u8>,
    /// Of the workflow or of the task.
    #[prost(string, tag = "6")]
    pub name: String,
    /// A task's type, or a run's trigger.
    #[prost(string, tag = "7")]
    pub kind: String,
    #[prost(bool, tag = "8")]
    pub is_run: bool,
    /// An attempt's number, or a run's generation.
    #[prost(uint32, tag = "9")]
    pub number: u32,
    #[prost(int64, tag = "10")]
    pub started_at: i64,
    #[prost(int64, tag = "11")]
    pub ended_at: i64,
    #[prost(enumeration = "SpanResult", tag = "12")]
    pub fate: i32,
    /// Only for one that did not succeed.
    #[prost(string, tag = "13")]
    pub reason: String,
    #[prost(message, repeated, tag = "14")]
    pub links: Vec<Link>,
    /// For an attempt that needed a worker.
    #[prost(int64, optional, tag = "15")]
    pub queued_at: Option<i64>,
    #[prost(string, tag = "16")]
    pub group: String,
    #[prost(string, tag = "17")]
    pub worker: String,
    #[prost(message, optional, tag = "18")]
    pub work: Option<Execution>,
    #[prost(sint32, optional, tag = "19")]
    pub exit_code: Option<i32>,
    /// Empty for `default`.
    #[prost(string, tag = "20")]
    pub project: String,
}

impl SpanRecord {
    pub fn span_count(&self) -> usize {
        1 + usize::from(self.queued_at.is_some()) + self.work.as_ref().map_or(0, |work| 1 + work.calls.len())
    }
}

/// The results of OpenTelemetry's conventions for CI/CD.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum SpanResult {
    Success = 0,
    Failure = 1,
    /// It was not the task's fault.
    Error = 2,
    Timeout = 3,
    Cancellation = 4,
    Skip = 5,
}

impl SpanResult {
    pub fn as_str(self) -> &'static str {
        ["success", "failure", "error", "timeout", "cancellation", "skip"][self as usize]
    }
}

/// What a worker says of its part in an attempt, by its own clock.
#[derive(Clone, PartialEq, Message)]
pub struct Execution {
    #[prost(int64, tag = "1")]
    pub started_at: i64,
    #[prost(int64, tag = "2")]
    pub ended_at: i64,
    #[prost(message, repeated, tag = "3")]
    pub calls: Vec<Call>,
}

/// An HTTP request, or the statements of one connection to a database.
#[derive(Clone, PartialEq, Message)]
pub struct Call {
    #[prost(int64, tag = "1")]
    pub started_at: i64,
    #[prost(int64, tag = "2")]
    pub ended_at: i64,
    /// The request's method, or the kind of database.
    #[prost(string, tag = "3")]
    pub name: String,
    /// A URL's scheme, host and port.
    #[prost(string, tag = "4")]
    pub origin: String,
    #[prost(uint32, optional, tag = "5")]
    pub status: Option<u32>,
    #[prost(bool, tag = "6")]
    pub failed: bool,
}
