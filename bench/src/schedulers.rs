//! The schedulers that are measured.

mod porpoise;
pub mod restate;

pub use self::porpoise::Porpoise;
