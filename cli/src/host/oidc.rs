//! A gateway's flags for signing people in.

use std::{env, path::PathBuf, time::Duration};

use clap::builder::NonEmptyStringValueParser;
use porpoise_gateway::Oidc;
use porpoise_schema::units::parse_duration;

/// It has no flag, since other users can read a command line.
const SECRET: &str = "PORPOISE_OIDC_CLIENT_SECRET";

#[derive(clap::Args)]
#[group(id = "oidc-flags")]
pub struct Flags {
    /// Let people sign in with this OpenID Connect provider
    #[arg(long, env = "PORPOISE_OIDC_ISSUER", value_name = "URL", requires = "oidc_client_id")]
    #[arg(help_heading = "Signing in")]
    oidc_issuer: Option<String>,
    /// The client that is registered there. Its secret, unless it is public, is in PORPOISE_OIDC_CLIENT_SECRET
    #[arg(long, env = "PORPOISE_OIDC_CLIENT_ID", value_name = "ID", requires = "oidc_issuer")]
    #[arg(value_parser = NonEmptyStringValueParser::new(), help_heading = "Signing in")]
    oidc_client_id: Option<String>,
    /// The scopes to ask for besides openid [default: those of email, profile and groups that it offers]
    #[arg(long, env = "PORPOISE_OIDC_SCOPES", value_name = "SCOPE,...", value_delimiter = ',')]
    #[arg(help_heading = "Signing in")]
    oidc_scopes: Vec<String>,
    /// The claim that is a person's name; not one that they can edit [default: a verified email, or else sub]
    #[arg(long, env = "PORPOISE_OIDC_NAME_CLAIM", value_name = "CLAIM")]
    #[arg(value_parser = NonEmptyStringValueParser::new(), help_heading = "Signing in")]
    oidc_name_claim: Option<String>,
    /// The claim that lists their groups
    #[arg(long, env = "PORPOISE_OIDC_GROUPS_CLAIM", value_name = "CLAIM", default_value = "groups")]
    #[arg(value_parser = NonEmptyStringValueParser::new(), help_heading = "Signing in")]
    oidc_groups_claim: String,
    /// How long a sign-in lasts
    #[arg(long, env = "PORPOISE_OIDC_SIGN_IN_FOR", value_name = "DURATION", default_value = "12h")]
    #[arg(value_parser = parse_duration, help_heading = "Signing in")]
    oidc_sign_in_for: Duration,
    /// Trust the certificates in this PEM file for the provider's TLS
    #[arg(long, env = "PORPOISE_OIDC_CA_CERT", value_name = "FILE", help_heading = "Signing in")]
    oidc_ca_cert: Option<PathBuf>,
}

impl Flags {
    pub fn settings(self) -> Option<Oidc> {
        Some(Oidc {
            issuer: self.oidc_issuer?,
            client_id: self.oidc_client_id?,
            client_secret: env::var(SECRET).ok().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()),
            scopes: self.oidc_scopes,
            name_claim: self.oidc_name_claim,
            groups_claim: self.oidc_groups_claim,
            sign_in_for: self.oidc_sign_in_for,
            ca_cert: self.oidc_ca_cert,
        })
    }
}
