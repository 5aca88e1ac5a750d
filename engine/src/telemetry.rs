//! What observers and traces learn of each commit. The commit that ends something also stores what its spans
//! say, until a collector has taken them.

mod observer;
mod spans;
mod tracer;

pub use self::observer::{Event, Notification, Observer};
pub use self::spans::{MAX_UNSENT_AGE, MAX_UNSENT_BYTES, SpanBatchId, SpanCursor, Spans};
pub(crate) use self::tracer::{Tracer, child_trace, link_to};
