//! A seeded simulation of Porpoise: the real gateway, engine and worker session, on virtual time, over
//! a store, links, clocks and processes that misbehave.
//!
//! [`simulate`] plays one seed. All chance follows from the seed and one thread does everything, so a
//! seed always plays the same way.

mod client;
mod faults;
mod flow;
mod gateway;
mod judge;
mod keepers;
mod link;
mod play;
mod scenario;
mod worker;
mod world;

pub use crate::{
    judge::{Check, Violation},
    play::simulate,
    world::{Report, Tally},
};
