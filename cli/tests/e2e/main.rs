//! Tests of the whole product, through real processes. See [`harness`].

pub mod harness;

mod check;
mod clients;
mod disk;
mod examples;
mod files;
mod parameters;
mod run;
mod serving;
mod tls;
