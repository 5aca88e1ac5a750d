//! A real gateway on loopback, over the in-memory store, with the test in the place of the worker.

mod access;
mod blobs;
mod fixed_tokens;
mod requests;
mod revoked;
mod room;
mod site;
mod stream;
