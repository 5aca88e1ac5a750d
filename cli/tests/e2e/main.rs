//! Tests of the whole product, through real processes. See [`harness`].

pub mod harness;

mod artifacts;
mod audit;
mod backups;
mod check;
mod clients;
mod cluster;
mod control;
mod crashes;
mod damage;
mod disk;
mod examples;
mod files;
mod functions;
mod hooks;
mod http;
mod import;
mod jobs;
mod leases;
mod metrics;
mod overload;
mod parameters;
mod processes;
mod projects;
mod python;
mod released;
mod run;
mod schedules;
mod secrets;
mod serving;
mod sql;
mod tls;
mod traces;
mod upgrades;
mod versions;
mod waits;
