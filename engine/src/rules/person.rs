//! Whose a name is, and how often its person may sign in.

use porpoise_schema::{api::MAX_SIGN_INS_PER_HOUR, record::Person};

const HOUR: i64 = 3_600_000_000;

/// Someone whom a provider has vouched for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub issuer: String,
    pub subject: String,
    /// The claim that the gateway takes names from. Empty for the default.
    pub claim: String,
    /// What that makes their name today. An account that has signed in before keeps the one that it had.
    pub name: String,
    pub groups: Vec<String>,
}

/// The record of `name` once `who` has signed in with it, or else why they may not.
pub(crate) fn sign_in(
    name: &str,
    holder: Option<Person>,
    who: &Identity,
    now: i64,
) -> Result<Person, String> {
    let Identity { issuer, subject, .. } = who.clone();
    let new = || Person { name: name.into(), issuer, subject, created_at: now, ..Person::default() };
    let person = holder.unwrap_or_else(new);
    if (&person.issuer, &person.subject) != (&who.issuer, &who.subject) {
        return Err(format!(
            "the name {name:?} belongs to another account; if that one is gone, an admin can free it with `porpoise person forget`"
        ));
    }
    let earlier = if person.signed_in_at / HOUR == now / HOUR { person.sign_ins_that_hour } else { 0 };
    if earlier >= MAX_SIGN_INS_PER_HOUR {
        return Err(format!(
            "{name:?} has signed in {MAX_SIGN_INS_PER_HOUR} times this hour, which is the limit"
        ));
    }
    Ok(Person { signed_in_at: now, sign_ins_that_hour: earlier + 1, ..person })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn account(issuer: &str, subject: &str) -> Identity {
        let (issuer, subject) = (issuer.into(), subject.into());
        Identity { issuer, subject, claim: String::new(), name: "n".into(), groups: Vec::new() }
    }

    #[test]
    fn a_name_is_the_first_accounts() {
        let held = sign_in("n", None, &account("a", "1"), 5).ok();
        assert_eq!(sign_in("n", held.clone(), &account("a", "1"), 9).unwrap().created_at, 5);
        for other in [account("a", "2"), account("b", "1")] {
            assert!(sign_in("n", held.clone(), &other, 9).unwrap_err().contains("another account"));
        }
    }

    #[test]
    fn the_count_of_sign_ins_begins_again_each_hour() {
        let who = &account("a", "1");
        let held =
            (0..MAX_SIGN_INS_PER_HOUR).fold(None, |held, _| Some(sign_in("n", held, who, HOUR).unwrap()));
        assert!(sign_in("n", held.clone(), who, 2 * HOUR - 1).unwrap_err().contains("the limit"));
        assert_eq!(sign_in("n", held, who, 2 * HOUR).unwrap().sign_ins_that_hour, 1);
    }
}
