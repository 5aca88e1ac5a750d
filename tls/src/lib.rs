//! How Porpoise verifies the certificate of a gateway, a collector, a web server or a database, and says what is
//! wrong with one.
//!
//! A client starts from a [`Trust`], and shows a failure through [`explain`] or [`root_cause`]. From the bottom up:
//! 1. `certificate`, `explain`: X.509 that rustls does not read, and failures in words
//! 2. `verifier`, `trust`: checking a server, and the certificates and keys that come from files

mod certificate;
mod explain;
mod trust;
mod verifier;

pub use explain::{explain, refusal, root_cause};
pub use trust::{Identity, Trust, read_certificates};
pub use verifier::{Check, Verifier};
