//! One file for each command: its arguments, and what it does. No command imports another.

pub mod admin;
pub mod author;
pub mod manual;
pub mod people;
pub mod runs;
pub mod serve;
pub mod store;
pub mod workflows;
