//! The task types. Each has one file with all that is particular to it: its keys, their checks, its stored form,
//! and what a worker is sent. It implements one of the traits in `traits`, and has a line in the list in `body`.
//!
//! `query` and `cluster_job` are what the SQL types and the cluster types share.

mod approval;
mod body;
mod cluster_job;
mod dbt;
mod dependent;
mod email;
mod flink;
mod function;
mod group;
mod http;
mod load;
mod mr;
mod noop;
mod procedure;
mod python;
mod query;
mod shell;
mod spark;
mod sql;
mod traits;
mod workflow;

pub use approval::{Approval, MAX_APPROVERS, MAX_REQUIRED};
pub use body::{Body, Rendered, Wait, Work};
pub(super) use body::{TYPES, TypeKeys, type_of};
pub use cluster_job::ClusterJob;
pub use dependent::{Dependent, IfFailed, MAX_PERIODS, MAX_UPSTREAMS, Rule, Upstream};
pub use function::{Call, Function};
pub use group::Group;
pub use http::{Http, Payload};
pub use query::{DEFAULT_MAX_ROWS, MAX_BOUND_VALUES, Query, Sql, Statement};
pub(super) use traits::Properties;
pub use workflow::{Child, Rights};
