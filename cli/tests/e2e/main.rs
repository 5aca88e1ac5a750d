//! Tests of the whole product, through real processes. See [`harness`].

pub mod harness;

mod backups;
mod check;
mod clients;
mod cluster;
mod crashes;
mod disk;
mod examples;
mod files;
mod leases;
mod parameters;
mod processes;
mod run;
mod serving;
mod tls;
