//! How Porpoise judges the certificate of a gateway, a collector, a web server or a database, and says what is
//! wrong with one.
//!
//! A client starts from a [`Trust`], and shows a failure through [`explain`] or [`root_cause`].

mod certificate;
mod explain;
mod trust;
mod verifier;

pub use explain::{explain, refusal, root_cause};
pub use trust::{Identity, Trust, read_certificates};
pub use verifier::{Check, Verifier};
