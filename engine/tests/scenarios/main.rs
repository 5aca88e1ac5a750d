//! The engine on the in-memory store, with the test in the place of gateway, workers and clock.

mod approvals;
mod backfills;
mod backups;
mod bucket;
mod circles;
mod control;
mod cost;
mod damage;
mod dependents;
mod graphs;
mod handlers;
mod items;
mod leases;
mod limits;
mod names;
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
