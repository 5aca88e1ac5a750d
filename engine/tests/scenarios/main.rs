//! The engine on the in-memory store, with the test in the place of gateway, workers and clock.

mod backups;
mod bucket;
mod control;
mod cost;
mod graphs;
mod items;
mod leases;
mod queue;
mod retention;
mod rig;
mod schedules;
mod starts;
mod waits;
