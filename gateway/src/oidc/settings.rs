//! What a gateway is told about its provider.

use std::{path::PathBuf, time::Duration};

/// An OpenID Connect provider, and the client that is registered with it.
#[derive(Clone)]
pub struct Oidc {
    /// Exactly as the provider spells it.
    pub issuer: String,
    pub client_id: String,
    /// A public client has none.
    pub client_secret: Option<String>,
    /// Besides `openid`. If there are none, those of `email`, `profile` and `groups` that the provider offers.
    pub scopes: Vec<String>,
    /// Without one, a person's name is their e-mail address if it is verified, and otherwise their `sub`.
    pub name_claim: Option<String>,
    pub groups_claim: String,
    /// How long a sign-in lasts.
    pub sign_in_for: Duration,
    /// A PEM file of certificates to trust for the provider, in place of the machine's.
    pub ca_cert: Option<PathBuf>,
}
