//! The engine on the in-memory store, with the test in the place of gateway, workers and clock.

mod backfills;
mod backups;
mod bucket;
mod control;
mod cost;
mod dependents;
mod graphs;
mod handlers;
mod items;
mod leases;
mod limits;
mod pauses;
mod queue;
mod repairs;
mod retention;
mod retries;
mod rig;
mod schedules;
mod sizes;
mod starts;
mod waits;
mod watching;
