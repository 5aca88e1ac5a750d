//! Traces, metrics and log lines about runs.
//!
//! Spans are made from what the engine stores, so workers need no way to a collector, and a gateway that is
//! killed loses none.

mod collector;
mod counts;
mod export;
mod export_thread;
mod gauges;
mod metrics;
mod observer;
mod series;
mod settings;
mod spans;

pub(crate) use self::observer::{Telemetry, caller_trace};
pub(crate) use self::{export_thread::ExportThread, gauges::MAX_WORKERS, series::Shown, settings::Otlp};
