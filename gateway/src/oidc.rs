//! Signing people in with an OpenID Connect provider: the authorization code flow, with PKCE.
//!
//! Whoever begins a sign-in keeps its PKCE verifier, and the `state` and the `nonce` follow from that. So a gateway stores
//! nothing until the provider has vouched for someone, any gateway can finish what another began, and the provider's answer
//! is of no use to a browser or a command that did not begin it.

mod attempt;
mod claims;
mod client;
mod error;
mod limits;
mod provider;
mod settings;

pub(crate) use self::attempt::Receiver;
pub(crate) use self::error::Error;
pub(crate) use self::provider::{CALLBACK_PATH, Provider};
pub use self::settings::Oidc;
