//! Stored workflows, and what starts their runs.

pub mod apply;
pub mod backfill;
pub mod deliveries;
pub mod schedule;
pub mod stored;
