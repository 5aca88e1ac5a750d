//! A real gateway on loopback, over the in-memory store, with the test in the place of the worker.

mod access;
mod audit;
mod blobs;
mod fixed_tokens;
mod functions;
mod isolation;
mod memory;
mod people;
mod receiver;
mod requests;
mod revoked;
mod site;
mod stream;
mod upgrades;
