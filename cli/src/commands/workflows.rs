//! Stored workflows, and what starts their runs.

pub mod apply;
pub mod assets;
pub mod backfill;
pub mod deliveries;
pub mod schedule;
mod set;
pub mod state;
pub mod stored;
pub mod versions;
