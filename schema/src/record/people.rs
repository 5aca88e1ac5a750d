//! People, their sign-ins and grants.

use prost::Message;

use crate::{Role, person::Grantee};

/// Ties a name to the first account that signed in with it.
#[derive(Clone, PartialEq, Message)]
pub struct Person {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub issuer: String,
    /// The provider's `sub`, which it never changes and never gives to another.
    #[prost(string, tag = "3")]
    pub subject: String,
    #[prost(int64, tag = "5")]
    pub created_at: i64,
    #[prost(int64, tag = "6")]
    pub signed_in_at: i64,
    /// How many times they signed in during the hour of `signed_in_at`.
    #[prost(uint32, tag = "7")]
    pub sign_ins_that_hour: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct SignIn {
    /// The start of `digest`, in hex.
    #[prost(string, tag = "1")]
    pub id: String,
    /// Of its secret.
    #[prost(bytes = "vec", tag = "2")]
    pub digest: Vec<u8>,
    #[prost(string, tag = "3")]
    pub person: String,
    /// As the provider named them then.
    #[prost(string, repeated, tag = "4")]
    pub groups: Vec<String>,
    #[prost(int64, tag = "5")]
    pub created_at: i64,
    #[prost(int64, tag = "6")]
    pub expires_at: i64,
    #[prost(string, optional, tag = "7")]
    pub address: Option<String>,
    /// By `porpoise login`, and not in the pages.
    #[prost(bool, tag = "8")]
    pub is_command: bool,
    /// It holds only on gateways that have this provider.
    #[prost(string, tag = "9")]
    pub issuer: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Grant {
    /// A project's name, or `*`.
    #[prost(string, tag = "1")]
    pub project: String,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(bool, tag = "3")]
    pub is_group: bool,
    #[prost(enumeration = "Role", tag = "4")]
    pub role: i32,
    #[prost(int64, tag = "5")]
    pub created_at: i64,
    #[prost(string, tag = "6")]
    pub created_by: String,
}

impl Grant {
    pub fn grantee(&self) -> Grantee {
        if self.is_group { Grantee::Group(self.name.clone()) } else { Grantee::User(self.name.clone()) }
    }
}
