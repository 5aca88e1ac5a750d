//! Sign-ins. As with a token, only the hash of the secret is stored.

use std::{net::IpAddr, time::Duration};

use porpoise_schema::api::{self, MAX_SIGN_INS};
use porpoise_schema::{Actor, Digest, keys, record};
use porpoise_store::{Direction, Transaction};
use prost::Message;

use crate::error::{Error, Result, damaged};
use crate::rules::person::{self, Identity};
use crate::storage::audit::{self, Change};
use crate::storage::format::require_format;
use crate::storage::{self, Db, after_key, decode, decode_optional};
use crate::time::{Now, timestamp};

/// The hex digits of a secret's hash that are its sign-in's id.
const ID_DIGITS: usize = 24;

pub struct SignIns {
    pub(crate) db: Db,
}

pub struct NewSignIn {
    pub who: Identity,
    pub secret: Digest,
    pub lasts: Duration,
    pub address: Option<IpAddr>,
    pub is_command: bool,
}

impl SignIns {
    /// The id of the sign-in that has this secret.
    pub fn id_of(secret: Digest) -> String {
        format!("{secret:.ID_DIGITS$}")
    }

    /// No person gets a name that `is_reserved`, or a stored token's.
    pub async fn create(
        &self,
        new: &NewSignIn,
        is_reserved: impl Fn(&str) -> bool,
        now: Now,
    ) -> Result<api::SignIn> {
        let (id, is_reserved) = (&Self::id_of(new.secret), &is_reserved);
        let create = self.db.transact(|tx| async move {
            // An earlier try has committed.
            if let Some(made) = decode_optional(tx.get(&keys::sign_in(id)).await?)? {
                return Ok(made);
            }
            require_format(&tx, 5, "signing in").await?;
            let sign_in = record::SignIn {
                id: id.clone(),
                digest: new.secret.0.to_vec(),
                person: take_name(&tx, &new.who, is_reserved, now).await?,
                groups: new.who.groups.clone(),
                created_at: now.wall,
                expires_at: now.after(new.lasts).wall,
                address: new.address.map(|address| address.to_string()),
                is_command: new.is_command,
                issuer: new.who.issuer.clone(),
            };
            let earlier = storage::sign_ins::of(&tx, &sign_in.person).await?;
            if let Some(oldest) = earlier.iter().min_by_key(|it| it.created_at)
                && earlier.len() >= MAX_SIGN_INS
            {
                storage::sign_ins::clear(&tx, oldest);
            }
            storage::sign_ins::write(&tx, &sign_in);
            let by = &Actor { is_person: true, address: new.address, ..Actor::named(&sign_in.person) };
            let change = Change::new("person.sign_in", None, &by.name).with(format!("sign-in {id}"));
            audit::write(&tx, by, now, change);
            Ok::<_, Error>(sign_in)
        });
        create.await.map(describe)
    }

    /// It may have expired.
    pub async fn find(&self, secret: Digest) -> Result<Option<record::SignIn>> {
        let stored: Option<record::SignIn> = self.db.read(&keys::sign_in(&Self::id_of(secret))).await?;
        Ok(stored.filter(|sign_in| sign_in.digest == secret.0))
    }

    /// Returns once a sign-in is no longer stored. It looks again every `poll` in case a watch is lost.
    pub async fn revoked(&self, secret: Digest, poll: Duration) {
        self.db.until_absent(&keys::sign_in(&Self::id_of(secret)), poll).await;
    }

    /// One person's or everyone's, by name.
    pub async fn list(
        &self,
        person: Option<&str>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<api::Page<api::SignIn>> {
        let all = keys::sign_ins_of(person);
        let key = |cursor: &str| cursor.split_once('/').map(|(person, id)| keys::sign_in_of(person, id));
        let last =
            after.map(|cursor| key(cursor).filter(|key| all.contains(key)).ok_or_else(Error::bad_cursor));
        let range = (after_key(all.clone(), last.transpose()?), Direction::Forward);
        let cursor = |last: &api::SignIn| format!("{}/{}", last.user, last.id);
        self.db.list(range, limit, |(_, it)| decode(it).map(describe), cursor).await
    }

    pub async fn revoke(&self, id: &str, by: &Actor, now: Now) -> Result<()> {
        let missing = || Error::NotFound(format!("there is no sign-in {id:?}"));
        let key = &Some(keys::sign_in(id)).filter(|_| id.len() == ID_DIGITS).ok_or_else(missing)?;
        let sign_in: &record::SignIn = &self.db.read(key).await?.ok_or_else(missing)?;
        let action =
            if by.is_person && by.name == sign_in.person { "person.sign_out" } else { "sign_in.revoke" };
        let done = self.db.transact(|tx| async move {
            if tx.get(key).await?.is_some() {
                storage::sign_ins::clear(&tx, sign_in);
                audit::write(
                    &tx,
                    by,
                    now,
                    Change::new(action, None, &sign_in.person).with(format!("sign-in {id}")),
                );
            }
            Ok(())
        });
        done.await
    }
}

/// An account keeps its name and a name its account, so that no one becomes another, or a second person, by editing a profile.
async fn take_name(
    tx: &Transaction,
    who: &Identity,
    is_reserved: impl Fn(&str) -> bool,
    now: Now,
) -> Result<String> {
    let account = keys::account(&who.issuer, &who.subject, &who.claim);
    let had = tx.get(&account).await?.map(String::from_utf8).transpose().map_err(damaged)?;
    let name = had.unwrap_or_else(|| who.name.clone());
    let holder: Option<record::Person> = decode_optional(tx.get(&keys::person(&name)).await?)?;
    if is_reserved(&name) || holder.is_none() && storage::names::is_a_tokens(tx, &name).await? {
        return Err(Error::Conflict(format!(
            "the name {name:?} is a token's or is reserved, so no person can sign in with it"
        )));
    }
    let person = person::sign_in(&name, holder, who, now.wall).map_err(Error::Conflict)?;
    tx.set(keys::person(&name), person.encode_to_vec());
    tx.set(account, name.clone().into_bytes());
    Ok(name)
}

fn describe(sign_in: record::SignIn) -> api::SignIn {
    let record::SignIn { id, person: user, is_command: command, address, created_at, expires_at, .. } =
        sign_in;
    let (created_at, expires_at) = (timestamp(created_at), timestamp(expires_at));
    api::SignIn { id, user, command, address, created_at, expires_at, token: None }
}
