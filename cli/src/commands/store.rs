//! The store as a whole.

pub mod backup;
pub mod repair;
pub mod restore;
pub mod upgrade;
