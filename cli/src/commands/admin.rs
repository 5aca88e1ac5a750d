//! What all workflows share: pools, secrets, tokens and workers.

pub mod pool;
pub mod secret;
pub mod token;
pub mod workers;
