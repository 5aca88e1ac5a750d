//! Real servers for tests and benchmarks, each new and on loopback.
//!
//! 1. `cluster`, `collector`, `servers`: FoundationDB, an OTLP receiver, and servers for SQL, S3, mail and metrics
//! 2. `released`: aliases that keep released code compiling

mod cluster;
mod collector;
mod released;
mod servers;

pub use cluster::{Cluster, REQUIRE, can_run};
pub use collector::{Collector, Mode, MutualTls, Span, attribute};
pub use released::Mood;
pub use servers::{PASSWORD, Server, find};
