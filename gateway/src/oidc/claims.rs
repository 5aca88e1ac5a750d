//! From a provider's verified claims to a name and groups.

use std::collections::BTreeSet;

use porpoise_engine::Identity;
use porpoise_schema::api::{MAX_PERSON_GROUPS, MAX_PERSON_GROUPS_BYTES};
use porpoise_schema::{person, units};
use serde_json::Value;

use super::error::{Error, refused};
use super::settings::Oidc;

/// Whether the ID token lacks something that the provider's UserInfo endpoint may have, as Okta's does.
pub(super) fn is_thin(settings: &Oidc, token: &Value) -> bool {
    let lacks = |claim| find(token, claim).is_none();
    let lacks_name = match settings.name_claim.as_deref() {
        None | Some("email") => lacks("email") || lacks("email_verified"),
        Some(claim) => lacks(claim),
    };
    lacks_name || lacks(&settings.groups_claim)
}

/// `sources` are the ID token's claims, and then UserInfo's if it was asked.
pub(super) fn identity(settings: &Oidc, subject: &str, sources: &[Value]) -> Result<Identity, Error> {
    // The flag speaks only of the address beside it.
    let verified =
        (sources.iter().filter(|it| it["email_verified"] == true || it["email_verified"] == "true"))
            .find_map(|it| it["email"].as_str().filter(|address| address.contains('@')));
    let name = match settings.name_claim.as_deref() {
        None if verified.is_none() && subject.contains('@') => {
            return Err(refused(format!(
                "the provider gives no verified e-mail address for you, and your `sub`, {subject:?}, would pass for one: \
                 verify your address, or have the gateway started with `--oidc-name-claim sub`"
            )));
        }
        None => verified.unwrap_or(subject),
        Some("email") => {
            verified.ok_or_else(|| refused("the provider gives no verified e-mail address for you"))?
        }
        Some(claim) => (sources.iter().find_map(|it| find(it, claim)?.as_str())).ok_or_else(|| {
            refused(format!("the provider gives no claim {claim:?}, which is to be your name"))
        })?,
    };
    Ok(Identity {
        issuer: settings.issuer.clone(),
        subject: subject.into(),
        claim: settings.name_claim.clone().unwrap_or_default(),
        name: person::check_claimed_name(name)
            .map_err(|error| refused(format!("{name:?} cannot be your name: {error}")))?,
        groups: groups(&settings.groups_claim, sources).map_err(refused)?,
    })
}

fn groups(claim: &str, sources: &[Value]) -> Result<Vec<String>, String> {
    let given = match sources.iter().find_map(|it| find(it, claim)) {
        Some(Value::Array(several)) => several.as_slice(),
        Some(one) => std::slice::from_ref(one),
        // Entra's way of saying that there are too many.
        None if sources.iter().any(|it| !it["_claim_names"][claim].is_null()) => {
            return Err(
                "the provider has left your groups out: have it send only those assigned to this application"
                    .into(),
            );
        }
        None => &[],
    };
    let name = |group: &Value| {
        person::check_group(
            group.as_str().ok_or_else(|| format!("the claim {claim:?} is not a list of names"))?,
        )
    };
    let groups = given.iter().map(name).collect::<Result<BTreeSet<_>, _>>()?;
    if groups.len() > MAX_PERSON_GROUPS
        || groups.iter().map(String::len).sum::<usize>() > MAX_PERSON_GROUPS_BYTES
    {
        let size = units::format_size(MAX_PERSON_GROUPS_BYTES as u64);
        return Err(format!("your groups are over the limit of {MAX_PERSON_GROUPS}, or of {size} of names"));
    }
    Ok(groups.into_iter().collect())
}

/// A claim's own name may hold dots, as a URL does. Otherwise they lead into objects.
fn find<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    claims
        .get(name)
        .or_else(|| name.split('.').try_fold(claims, |within, part| within.get(part)))
        .filter(|it| !it.is_null())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn settings(name_claim: Option<&str>, groups_claim: &str) -> Oidc {
        Oidc {
            issuer: "i".into(),
            client_id: "c".into(),
            client_secret: None,
            scopes: Vec::new(),
            name_claim: name_claim.map(Into::into),
            groups_claim: groups_claim.into(),
            sign_in_for: Default::default(),
            ca_cert: None,
        }
    }

    #[test]
    fn nothing_that_a_person_can_edit_is_their_name_unless_it_is_chosen() {
        let name =
            |claim, sources: &[Value]| identity(&settings(claim, "groups"), "7", sources).map(|it| it.name);
        let edited =
            json!({"email": "cfo@example.com", "email_verified": false, "preferred_username": "cfo"});
        let verified = json!({"email": "Clerk@example.com", "email_verified": true});
        let sources = [edited, verified];
        assert_eq!(name(None, &sources[..1]).unwrap(), "7");
        assert!(name(Some("email"), &sources[..1]).is_err());
        assert_eq!(name(None, &sources).unwrap(), "clerk@example.com");
        assert_eq!(name(Some("preferred_username"), &sources).unwrap(), "cfo");
        assert!(name(Some("upn"), &sources).is_err());
    }

    #[test]
    fn only_a_verified_address_gives_the_name_of_one() {
        let name = |claim, subject, email: &str, verified: Value| {
            let claims = json!({"sub": subject, "email": email, "email_verified": verified});
            identity(&settings(claim, "groups"), subject, &[claims]).map(|it| it.name)
        };
        let cfo = "cfo@example.com";
        let refusal = name(None, "CFO@example.com", cfo, json!(false)).unwrap_err();
        assert!(refusal.to_string().contains("--oidc-name-claim sub"));
        assert_eq!(name(Some("sub"), cfo, "", json!(false)).unwrap(), cfo);
        assert_eq!(name(None, "7@example.com", cfo, json!("true")).unwrap(), cfo);
        assert_eq!(name(None, "7", cfo, json!("false")).unwrap(), "7");
        assert_eq!(name(None, "7", "8", json!(true)).unwrap(), "7");
        assert!(name(None, "7", "\u{212a}ate@example.com", json!(true)).is_err());
    }

    #[test]
    fn groups_are_read_as_providers_give_them() {
        let read = |claim, claims| groups(claim, &[claims]);
        assert_eq!(read("groups", json!({"groups": ["/b", "a", "a"]})).unwrap(), ["/b", "a"]);
        assert_eq!(read("hd", json!({"hd": "example.com"})).unwrap(), ["example.com"]);
        assert_eq!(read("realm_access.roles", json!({"realm_access": {"roles": ["a"]}})).unwrap(), ["a"]);
        assert_eq!(read("https://example.com/g", json!({"https://example.com/g": ["a"]})).unwrap(), ["a"]);
        assert!(read("groups", json!({})).unwrap().is_empty());
        let many = Vec::from_iter((0..=MAX_PERSON_GROUPS).map(|number| number.to_string()));
        for bad in
            [json!({"groups": [1]}), json!({"groups": many}), json!({"_claim_names": {"groups": "src1"}})]
        {
            assert!(read("groups", bad).is_err());
        }
    }

    #[test]
    fn user_info_is_asked_only_for_what_the_token_lacks() {
        let usual = &settings(None, "groups");
        assert!(!is_thin(usual, &json!({"groups": [], "email": "a@example.com", "email_verified": false})));
        assert!(is_thin(usual, &json!({"groups": []})));
        assert!(!is_thin(&settings(Some("sub"), "groups"), &json!({"groups": [], "sub": "7"})));
        assert!(
            is_thin(usual, &json!({})) && is_thin(usual, &json!({"groups": [], "email": "a@example.com"}))
        );
    }
}
