//! People, their sign-ins and grants, and when each token was last used.

use std::ops::Range;

use foundationdb_tuple::{TuplePack, pack};

use super::{Key, Kind, all, key, under};
use crate::{Digest, person::Grantee};

/// A grant is stored twice, in these two orders.
const BY_PROJECT: u32 = 0;
const BY_GRANTEE: u32 = 1;

/// A [`SignIn`](crate::record::SignIn).
pub fn sign_in(id: &str) -> Key {
    key(Kind::SignIn, id)
}

/// The same without its groups, for lists.
pub fn sign_in_of(person: &str, id: &str) -> Key {
    key(Kind::SignInByPerson, (person, id))
}

/// Without a person, everyone's.
pub fn sign_ins_of(person: Option<&str>) -> Range<Key> {
    person.map_or(all(Kind::SignInByPerson), |name| under(key(Kind::SignInByPerson, name)))
}

/// The same again, for retention.
pub fn sign_in_by_expiry(expires_at: i64, id: &str) -> Key {
    key(Kind::SignInByExpiry, (expires_at, id))
}

pub fn sign_ins_until(expires_at: i64) -> Range<Key> {
    all(Kind::SignInByExpiry).start..under(key(Kind::SignInByExpiry, expires_at)).end
}

/// All three. No restore carries them, so that none comes back once it has been revoked.
pub fn all_sign_ins() -> Range<Key> {
    pack(&(Kind::SignIn as u32))..all(Kind::SignInByExpiry).end
}

/// As a counter, when a token was last used. It is apart from the token, which requests under way watch.
pub fn token_use(token: Digest) -> Key {
    key(Kind::TokenUse, &token.0[..])
}

/// A [`Person`](crate::record::Person).
pub fn person(name: &str) -> Key {
    key(Kind::Person, name)
}

pub fn people() -> Range<Key> {
    all(Kind::Person)
}

/// Holds the name that a provider's account was given, under one choice of the claim for names.
pub fn account(issuer: &str, subject: &str, claim: &str) -> Key {
    key(Kind::Account, (&account_id(issuer, subject).0[..], claim))
}

/// Under every choice.
pub fn account_names(issuer: &str, subject: &str) -> Range<Key> {
    under(key(Kind::Account, &account_id(issuer, subject).0[..]))
}

pub fn accounts() -> Range<Key> {
    all(Kind::Account)
}

fn account_id(issuer: &str, subject: &str) -> Digest {
    Digest::of(&pack(&(issuer, subject)))
}

/// A [`Grant`](crate::record::Grant). `project` is a project's name, or `*`.
pub fn grant(project: &str, to: &Grantee) -> Key {
    key(Kind::Grant, (BY_PROJECT, project, grantee(to)))
}

pub fn grants_in(project: &str) -> Range<Key> {
    under(key(Kind::Grant, (BY_PROJECT, project)))
}

pub fn grants() -> Range<Key> {
    under(key(Kind::Grant, BY_PROJECT))
}

/// Its other copy.
pub fn grant_to(to: &Grantee, project: &str) -> Key {
    key(Kind::Grant, (BY_GRANTEE, grantee(to), project))
}

pub fn grants_to(to: &Grantee) -> Range<Key> {
    under(key(Kind::Grant, (BY_GRANTEE, grantee(to))))
}

pub fn grants_by_grantee() -> Range<Key> {
    under(key(Kind::Grant, BY_GRANTEE))
}

/// A counter that moves when a grant is changed or taken back.
pub fn grant_signal() -> Key {
    key(Kind::Signal, Kind::Grant as u32)
}

/// What a restore adds to the store's own besides [`merged`](super::merged): tokens' uses, people and grants.
pub fn merged_people() -> Range<Key> {
    pack(&(Kind::TokenUse as u32))..all(Kind::Grant).end
}

fn grantee(to: &Grantee) -> impl TuplePack {
    match to {
        Grantee::User(name) => (false, name.as_str()),
        Grantee::Group(name) => (true, name.as_str()),
    }
}
