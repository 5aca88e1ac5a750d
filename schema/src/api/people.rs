//! Signing in, people and grants.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::state::Role;

/// The most grants in one project, or on all projects.
pub const MAX_GRANTS: usize = 2000;
/// The most groups that a provider may name for one person.
pub const MAX_PERSON_GROUPS: usize = 1000;
/// The size of all their names together.
pub const MAX_PERSON_GROUPS_BYTES: usize = 64 << 10;
/// The most sign-ins that one person has. One more ends the oldest.
pub const MAX_SIGN_INS: usize = 100;
/// How often one person may sign in, which bounds what they add to the audit log.
pub const MAX_SIGN_INS_PER_HOUR: u32 = 300;

/// Who makes a request.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Me)]
pub struct Caller {
    pub name: String,
    /// In the project that the request names; if it names none, in `default` or else the highest. Only a person can have none.
    pub role: Option<Role>,
    /// Its role in each project, or under `*` in all.
    #[serde(default)]
    pub projects: BTreeMap<String, Role>,
    /// Someone who has signed in, and not a token.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub person: bool,
    /// Those that a person's provider named when they signed in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
}

/// How people can sign in.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LoginOptions {
    /// Null if the gateway takes only tokens.
    pub provider: Option<LoginProvider>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LoginProvider {
    pub issuer: String,
    /// Where the provider sends the browser back to.
    pub redirect_uri: String,
}

/// The body of a request to begin a sign-in.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BeginLogin {
    /// For a program outside the browser. The person is shown the provider's answer, to paste into it.
    #[serde(default)]
    pub command: bool,
    /// With `command`: the browser takes the answer to this port of its own 127.0.0.1 instead.
    pub port: Option<u16>,
}

/// A sign-in that has begun. The gateway keeps nothing of it.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Login {
    /// For the browser to open.
    pub url: String,
    /// A secret, without which the answer is of no use.
    pub verifier: String,
}

/// The body of a request to finish one.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FinishLogin {
    pub verifier: String,
    /// The query with which the provider sent the browser back: `code=...&state=...`.
    pub answer: String,
}

/// The body of a request to sign out.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Logout {
    /// Also ends the person's other sign-ins.
    #[serde(default)]
    pub everywhere: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SignIn {
    pub id: String,
    pub user: String,
    /// Made by `porpoise login`, and not in the pages.
    pub command: bool,
    /// Where it was made from.
    pub address: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
    /// The secret, which is sent as a token is. Only in the answer that creates it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

/// Someone who has signed in, and the account that their name belongs to.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Person {
    pub name: String,
    pub issuer: String,
    pub subject: String,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub signed_in_at: Timestamp,
}

/// The body of a request to grant a role to either a user or a group.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewGrant {
    pub role: Role,
    pub user: Option<String>,
    pub group: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Grant {
    /// `*` for all projects.
    pub project: String,
    pub role: Role,
    pub user: Option<String>,
    pub group: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    pub created_by: String,
}
