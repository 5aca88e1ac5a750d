//! What all workflows share: projects, pools, secrets, vars, calendars, alerts, tokens, workers and the audit log.

pub mod alert;
pub mod audit;
pub mod calendar;
pub mod channel;
pub mod pool;
pub mod project;
pub mod secret;
pub mod token;
pub mod var;
pub mod workers;
