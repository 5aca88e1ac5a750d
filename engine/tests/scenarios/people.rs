//! Sign-ins, grants and tokens' uses, through retention, restores and repairs.

use std::time::Duration;

use porpoise_engine::{Error, Identity, NewSignIn, Retention};
use porpoise_schema::api::{self, MAX_SIGN_INS};
use porpoise_schema::{Actor, Digest, Role, keys, person::Grantee};

use crate::backups::{back_up, restore};
use crate::repairs::lose;
use crate::retention::everything;
use crate::rig::{Rig, assert_mentions};

const HOUR: Duration = Duration::from_secs(3600);

fn secret(text: &str) -> Digest {
    Digest::of(text.as_bytes())
}

/// For an hour. Gives the name that the account gets.
async fn sign_in(rig: &Rig, subject: &str, name: &str, text: &str) -> Result<String, Error> {
    sign_in_by(rig, "", subject, name, text).await
}

async fn sign_in_by(rig: &Rig, claim: &str, subject: &str, name: &str, text: &str) -> Result<String, Error> {
    let (issuer, subject, name) = ("i".into(), subject.into(), name.into());
    let who = Identity { issuer, subject, claim: claim.into(), name, groups: Vec::new() };
    let new = NewSignIn { who, secret: secret(text), lasts: HOUR, address: None, is_command: false };
    Ok(rig.engine.sign_ins.create(&new, |_| false, rig.now).await?.user)
}

async fn is_stored(rig: &Rig, text: &str) -> bool {
    rig.engine.sign_ins.find(secret(text)).await.unwrap().is_some()
}

async fn grant(rig: &Rig, user: &str, role: Role) {
    rig.engine
        .grants
        .set(None, &Grantee::User(user.into()), role, &Actor::named("tester"), rig.now)
        .await
        .unwrap();
}

async fn roles(rig: &Rig, user: &str) -> Vec<Role> {
    rig.engine.grants.held(user, &[]).await.unwrap().into_iter().map(|(_, role)| role).collect()
}

async fn token(rig: &Rig, name: &str) {
    let (groups, projects) = Default::default();
    let new = api::TokenRequest { name: name.into(), role: Role::Viewer, groups, projects, expires_in: None };
    rig.engine.tokens.create(new, secret(name), &Actor::named("tester"), rig.now).await.unwrap();
}

#[tokio::test]
async fn an_account_keeps_its_name_and_takes_no_ones() {
    let rig = Rig::new().await;
    token(&rig, "ci").await;
    assert_eq!(sign_in(&rig, "1", "cfo", "a").await.unwrap(), "cfo");
    assert_eq!(sign_in(&rig, "1", "renamed", "b").await.unwrap(), "cfo");
    assert_mentions(sign_in(&rig, "2", "cfo", "c").await.unwrap_err(), "another account");
    assert_mentions(sign_in(&rig, "2", "ci", "c").await.unwrap_err(), "a token's");

    rig.engine.people.forget("cfo", &Actor::named("tester"), rig.now).await.unwrap();
    assert!(!is_stored(&rig, "a").await && !is_stored(&rig, "b").await);
    assert_eq!(sign_in(&rig, "2", "cfo", "c").await.unwrap(), "cfo");
    assert_eq!(sign_in(&rig, "1", "renamed", "d").await.unwrap(), "renamed");
}

#[tokio::test]
async fn a_name_is_forgotten_under_every_claim_and_the_accounts_other_names_stay() {
    let rig = Rig::new().await;
    for (claim, name) in [("upn", "clerk"), ("", "cfo"), ("email", "cfo")] {
        sign_in_by(&rig, claim, "1", name, claim).await.unwrap();
    }
    rig.engine.people.forget("cfo", &Actor::named("tester"), rig.now).await.unwrap();
    for (claim, name) in [("upn", "clerk"), ("", "renamed"), ("email", "renamed")] {
        assert_eq!(sign_in_by(&rig, claim, "1", "renamed", &format!("{claim} again")).await.unwrap(), name);
    }
}

#[tokio::test]
async fn no_person_gets_a_tokens_address_in_another_case() {
    let rig = Rig::new().await;
    token(&rig, "CI@example.com").await;
    assert_mentions(sign_in(&rig, "1", "ci@example.com", "a").await.unwrap_err(), "a token's");
}

#[tokio::test]
async fn a_restore_leaves_a_name_with_the_targets_person_or_token() {
    let (source, target) = (Rig::new().await, Rig::new().await);
    token(&source, "Clerk@example.com").await;
    sign_in(&target, "1", "clerk@example.com", "a").await.unwrap();
    sign_in(&source, "2", "ci@example.com", "b").await.unwrap();
    token(&target, "CI@example.com").await;
    sign_in(&source, "3", "cfo", "c").await.unwrap();
    sign_in(&target, "4", "cfo", "d").await.unwrap();
    sign_in(&source, "5", "auditor", "e").await.unwrap();
    restore(&target.engine, &back_up(&source.engine).await, 1).await.unwrap();

    assert!(target.engine.tokens.find(secret("Clerk@example.com")).await.unwrap().is_none());
    assert!(target.engine.tokens.find(secret("CI@example.com")).await.unwrap().is_some());
    let people = target.engine.people.list(None, 10).await.unwrap().items;
    assert_eq!(Vec::from_iter(people.iter().map(|it| &*it.subject)), ["5", "4", "1"]);
    // An account that has lost its name is not tied to it.
    for (subject, name) in
        [("1", "clerk@example.com"), ("2", "2"), ("3", "3"), ("4", "cfo"), ("5", "auditor")]
    {
        assert_eq!(sign_in(&target, subject, subject, subject).await.unwrap(), name);
    }
}

#[tokio::test]
async fn the_oldest_sign_in_makes_room_and_retention_deletes_those_that_have_expired() {
    let mut rig = Rig::new().await;
    for number in 0..=MAX_SIGN_INS {
        sign_in(&rig, "1", "clerk", &number.to_string()).await.unwrap();
        rig.now = rig.now.after(Duration::from_secs(1));
    }
    let retain =
        async |rig: &Rig| rig.engine.retention.delete_due(&Retention::default(), rig.now).await.unwrap();
    retain(&rig).await;
    assert_eq!((is_stored(&rig, "0").await, is_stored(&rig, "1").await), (false, true));
    let first = rig.engine.sign_ins.list(Some("clerk"), None, 60).await.unwrap();
    let rest = rig.engine.sign_ins.list(Some("clerk"), first.next.as_deref(), 60).await.unwrap();
    assert_eq!((first.items.len() + rest.items.len(), rest.next), (MAX_SIGN_INS, None));

    rig.now = rig.now.after(HOUR);
    retain(&rig).await;
    assert!(!everything(rig.engine.store()).await.iter().any(|(key, _)| keys::all_sign_ins().contains(key)));
}

#[tokio::test]
async fn a_restore_adds_names_and_grants_and_brings_back_no_sign_in() {
    let (source, target) = (Rig::new().await, Rig::new().await);
    sign_in(&source, "1", "cfo", "saved").await.unwrap();
    sign_in(&target, "2", "clerk", "own").await.unwrap();
    for (rig, user, role) in
        [(&source, "cfo", Role::Admin), (&source, "clerk", Role::Admin), (&target, "clerk", Role::Viewer)]
    {
        grant(rig, user, role).await;
    }
    restore(&target.engine, &back_up(&source.engine).await, 1).await.unwrap();
    assert_eq!((is_stored(&target, "saved").await, is_stored(&target, "own").await), (false, true));
    assert_eq!([roles(&target, "cfo").await, roles(&target, "clerk").await], [[Role::Admin], [Role::Viewer]]);
    assert_mentions(sign_in(&target, "3", "cfo", "new").await.unwrap_err(), "another account");
}

#[tokio::test]
async fn a_repair_rebuilds_grants_and_ends_sign_ins_that_could_not_be_revoked() {
    let mut rig = Rig::new().await;
    sign_in(&rig, "1", "cfo", "a").await.unwrap();
    grant(&rig, "cfo", Role::Runner).await;
    assert!(lose(&mut rig, keys::grants_by_grantee()).await.other.is_empty());
    assert_eq!((roles(&rig, "cfo").await, is_stored(&rig, "a").await), (vec![Role::Runner], true));
    assert_mentions(lose(&mut rig, keys::sign_ins_of(None)).await.other.concat(), "sign in again");
    assert!(!is_stored(&rig, "a").await);
}

#[tokio::test]
async fn a_tokens_use_is_written_once_a_minute() {
    let mut rig = Rig::new().await;
    token(&rig, "ci").await;
    let (tokens, commits) = (&rig.engine.tokens, rig.engine.store().stats().commits);
    for _ in 0..150 {
        tokens
            .note_use(&tokens.find(secret("ci")).await.unwrap().unwrap(), secret("ci"), rig.now)
            .await
            .unwrap();
        rig.now = rig.now.after(Duration::from_secs(1));
    }
    assert_eq!(rig.engine.store().stats().commits - commits, 3);
    let listed = &tokens.list(|_| true, None, 1).await.unwrap().items[0];
    assert_eq!(listed.last_used_at.unwrap().duration_since(listed.created_at).as_secs(), 120);
}
