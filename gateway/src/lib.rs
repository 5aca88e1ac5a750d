//! The gateway: the HTTP API and gRPC dispatch on one port, and the loops that keep runs moving.
//!
//! It holds nothing that matters, so any number can share a store and any can be killed. A [`Node`]
//! is all of its logic without a socket; a [`Gateway`] puts one on the network.
//!
//! Its modules, from the bottom up. Each imports only from those before it:
//!
//! 1. `error`, `clock`, `random`, `backoff`, `file_list`: errors, time, randomness, and small helpers
//! 2. `memory`: the budget that connections and requests share
//! 3. `auth`, `oidc`, `config`: who is calling and what they may do, signing people in, and the gateway's settings
//! 4. `dispatcher`, `webhooks`, `channels`, `audit`, `telemetry`: batches for the task path, senders' signatures, sending an alert, addresses and refusals, traces and metrics
//! 5. `context`: the state that loops, sessions and handlers share
//! 6. `starts`, `upload`, `session`, `loops`: starting a run, receiving a file, a worker's stream, background work
//! 7. `http`, `grpc`, `listen`: the two APIs, and the sockets beneath them
//! 8. `node`, `gateway`, `released`: the public types, and their deprecated names

mod audit;
mod auth;
mod backoff;
mod channels;
mod clock;
mod config;
mod context;
mod dispatcher;
mod error;
mod file_list;
mod gateway;
mod grpc;
mod http;
mod listen;
mod loops;
mod memory;
mod node;
mod oidc;
mod random;
mod released;
mod session;
mod starts;
mod telemetry;
mod upload;
mod webhooks;

pub use ipnet::IpNet;
pub use porpoise_engine::{Bucket, DEFAULT_AUDIT_LIFE, Keyring, Losses, Retention, repair};

pub use crate::auth::{Caller, FixedToken, new_secret};
pub use crate::config::{Config, Tls};
pub use crate::error::{Error, StartError};
pub use crate::gateway::{Gateway, LocalWorker};
pub use crate::{clock::Clock, node::Node, oidc::Oidc};
