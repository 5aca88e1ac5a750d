//! What all workflows share: projects, pools, secrets, tokens, workers and the audit log.

pub mod audit;
pub mod pool;
pub mod project;
pub mod secret;
pub mod token;
pub mod workers;
