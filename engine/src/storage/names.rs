//! People and tokens share one set of names, since `by` and `approvers` hold either.

use std::collections::BTreeSet;

use porpoise_schema::person::{self, Grantee};
use porpoise_schema::{keys, record::Token};
use porpoise_store::{Direction, Transaction};
use prost::Message;

use super::{PAGE, after_key};
use crate::error::Result;

/// All tokens' names, [folded](person::fold).
pub(crate) async fn of_tokens(tx: &Transaction) -> Result<BTreeSet<String>> {
    let (mut last, mut names) = (None, BTreeSet::new());
    loop {
        let mut page = tx.range(after_key(keys::token_names(), last), PAGE, Direction::Forward).await?;
        let tokens = page.iter().filter_map(|(_, stored)| Token::decode(&**stored).ok());
        names.extend(tokens.map(|token| person::fold(&token.name)));
        if page.len() < PAGE {
            return Ok(names);
        }
        last = page.pop().map(|(key, _)| key);
    }
}

/// A token keeps the letter case that it was given, so for an address this reads them all.
pub(crate) async fn is_a_tokens(tx: &Transaction, name: &str) -> Result<bool> {
    Ok(tx.get(&keys::token_name(name)).await?.is_some()
        || name.contains('@') && of_tokens(tx).await?.contains(&person::fold(name)))
}

pub(crate) async fn is_a_persons(tx: &Transaction, name: &str) -> Result<bool> {
    Ok(tx.get(&keys::person(&person::fold(name))).await?.is_some())
}

/// Whether a token or a person has it, or a grant waits for its person.
pub(crate) async fn is_taken(tx: &Transaction, name: &str) -> Result<bool> {
    let grants = keys::grants_to(&Grantee::User(person::fold(name)));
    Ok(is_a_persons(tx, name).await?
        || !tx.range(grants, 1, Direction::Forward).await?.is_empty()
        || is_a_tokens(tx, name).await?)
}
