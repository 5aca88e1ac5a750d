//! What all workflows share: projects, pools, secrets, tokens and workers.

pub mod pool;
pub mod project;
pub mod secret;
pub mod token;
pub mod workers;
