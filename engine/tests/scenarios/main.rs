//! The engine on the in-memory store, with the test in the place of gateway, workers and clock.

mod control;
mod cost;
mod graphs;
mod leases;
mod queue;
mod rig;
mod starts;
