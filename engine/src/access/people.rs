//! The people who have signed in, each of whom holds a name.

use porpoise_schema::{Actor, api, keys, record};
use porpoise_store::Direction;

use crate::error::{Error, Result};
use crate::storage::audit::{self, Change};
use crate::storage::{Db, after_key, decode, decode_optional, sign_ins, take_page};
use crate::time::{Now, timestamp};

pub struct People {
    pub(crate) db: Db,
}

impl People {
    /// In the order of their names.
    pub async fn list(&self, after: Option<&str>, limit: usize) -> Result<api::Page<api::Person>> {
        let range = (after_key(keys::people(), after.map(keys::person)), Direction::Forward);
        self.db.list(range, limit, |(_, it)| decode(it).map(describe), |last| last.name.clone()).await
    }

    /// Ends all of a person's sign-ins.
    pub async fn sign_out(&self, name: &str, by: &Actor, now: Now) -> Result<()> {
        self.require(name).await?;
        let action = if by.is_person && by.name == name { "person.sign_out" } else { "sign_in.revoke" };
        let done = self.db.transact(|tx| async move {
            if let count @ 1.. = sign_ins::clear_all_of(&tx, name).await? {
                audit::write(
                    &tx,
                    by,
                    now,
                    Change::new(action, None, name).with(format!("all sign-ins: {count}")),
                );
            }
            Ok(())
        });
        done.await
    }

    /// Also frees their name for the next account that signs in with it. Grants to the name stay.
    pub async fn forget(&self, name: &str, by: &Actor, now: Now) -> Result<()> {
        self.require(name).await?;
        let done = self.db.transact(|tx| async move {
            let person: Option<record::Person> = decode_optional(tx.get(&keys::person(name)).await?)?;
            if let Some(record::Person { issuer, subject, .. }) = person {
                sign_ins::clear_all_of(&tx, name).await?;
                tx.clear(keys::person(name));
                // Under another claim, the account may have this name too, or another.
                let names = take_page(&tx, &mut keys::account_names(&issuer, &subject)).await?;
                names
                    .into_iter()
                    .filter(|(_, had)| had == name.as_bytes())
                    .for_each(|(key, _)| tx.clear(key));
                audit::write(&tx, by, now, Change::new("person.forget", None, name));
            }
            Ok(())
        });
        done.await
    }

    async fn require(&self, name: &str) -> Result<()> {
        let missing = || Error::NotFound(format!("no one has signed in as {name:?}"));
        self.db.get(&keys::person(name)).await?.map(drop).ok_or_else(missing)
    }
}

fn describe(person: record::Person) -> api::Person {
    let record::Person { name, issuer, subject, created_at, signed_in_at, .. } = person;
    api::Person {
        name,
        issuer,
        subject,
        created_at: timestamp(created_at),
        signed_in_at: timestamp(signed_in_at),
    }
}
