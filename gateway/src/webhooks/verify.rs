//! Each sender's proof that a delivery is its own.

use axum::http::{HeaderMap, header::AUTHORIZATION};
use base64::{Engine, prelude::BASE64_STANDARD};
use porpoise_schema::{Digest, workflow::Sender};
use ring::hmac;

use super::header;
use crate::auth::bearer;

/// What the senders' own libraries allow, here in both directions.
const TOLERANCE_SECONDS: u64 = 300;

/// What is left to check once the headers have passed.
pub(crate) enum Proof {
    /// The sender has shown the secret itself.
    Token,
    /// One of `tags` must be the HMAC-SHA256 of `prefix` and the body, under one of `keys`.
    Signed { keys: Vec<Vec<u8>>, prefix: String, tags: Vec<Vec<u8>> },
}

#[derive(Debug, PartialEq)]
pub(crate) enum VerifyError {
    /// What is wrong with the delivery, which its sender may be told.
    Forged(String),
    SecretNotBase64,
}

impl From<String> for VerifyError {
    fn from(why: String) -> Self {
        Self::Forged(why)
    }
}

/// Checks all that can be checked without the body. Each line of `secret` is one that may be used.
pub(crate) fn headers(
    sender: Sender,
    secret: &str,
    headers: &HeaderMap,
    query: &str,
    now_seconds: i64,
) -> Result<Proof, VerifyError> {
    let secrets = || secret.lines().map(str::trim).filter(|line| !line.is_empty());
    let need = |name: &str| header(headers, name).ok_or_else(|| format!("it has no header {name}"));
    let fresh = |time: &str| match time.parse::<i64>().map(|time| time.abs_diff(now_seconds)) {
        Ok(..=TOLERANCE_SECONDS) => Ok(time.to_owned()),
        Ok(seconds) => Err(format!(
            "its timestamp is {seconds} s from this gateway's clock, and may be {TOLERANCE_SECONDS}"
        )),
        Err(_) => Err("its timestamp is missing or not a number".to_owned()),
    };
    // Hashes are compared, so that the time taken says nothing about the secret.
    let is_secret = |token: Digest| secrets().any(|secret| Digest::of(secret.as_bytes()) == token);
    let shown = |token: &str| match is_secret(Digest::of(token.as_bytes())) {
        true => Ok(Proof::Token),
        false => Err(VerifyError::Forged("its token is wrong".into())),
    };
    let in_hex = |list: &str, label: &str, prefix: String| {
        let tags =
            list.split(',').filter_map(|part| hex::decode(part.trim().strip_prefix(label)?).ok()).collect();
        Ok(Proof::Signed { keys: secrets().map(Into::into).collect(), prefix, tags })
    };
    let is_standard = |line: &str| line.starts_with("whsec_");
    match sender {
        Sender::Github => in_hex(need("x-hub-signature-256")?, "sha256=", String::new()),
        Sender::Stripe => {
            let list = need("stripe-signature")?;
            let time = list.split(',').find_map(|part| part.trim().strip_prefix("t="));
            in_hex(list, "v1=", format!("{}.", fresh(time.unwrap_or_default())?))
        }
        Sender::Slack => {
            let list = need("x-slack-signature")?;
            in_hex(list, "v0=", format!("v0:{}:", fresh(need("x-slack-request-timestamp")?)?))
        }
        // GitLab sends its plain token and its signature together if it has both.
        Sender::Gitlab if !(headers.contains_key("webhook-signature") && secrets().any(is_standard)) => {
            shown(need("x-gitlab-token")?)
        }
        Sender::Gitlab | Sender::Standard => {
            let tags = need("webhook-signature")?
                .split(' ')
                .filter_map(|part| BASE64_STANDARD.decode(part.strip_prefix("v1,")?).ok());
            let keys: Vec<_> = secrets()
                .filter_map(|line| BASE64_STANDARD.decode(line.trim_start_matches("whsec_")).ok())
                .filter(|key| !key.is_empty())
                .collect();
            if keys.is_empty() {
                return Err(VerifyError::SecretNotBase64);
            }
            let prefix = format!("{}.{}.", need("webhook-id")?, fresh(need("webhook-timestamp")?)?);
            Ok(Proof::Signed { keys, prefix, tags: tags.collect() })
        }
        Sender::Token => {
            let in_query =
                url::form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "access_token");
            let token = bearer(headers.get(AUTHORIZATION)).or(in_query.as_ref().map(|(_, token)| &**token));
            let missing = || "it has neither `Authorization: Bearer TOKEN` nor ?access_token=".to_owned();
            shown(token.ok_or_else(missing)?)
        }
    }
}

impl Proof {
    pub(crate) fn check(&self, body: &[u8]) -> Result<(), String> {
        let Self::Signed { keys, prefix, tags } = self else { return Ok(()) };
        let matches = |key: &Vec<u8>| {
            let mut signing = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, key));
            signing.update(prefix.as_bytes());
            signing.update(body);
            let right = Digest::of(signing.sign().as_ref());
            tags.iter().any(|tag| Digest::of(tag) == right)
        };
        let is_valid = keys.iter().any(matches);
        is_valid.then_some(()).ok_or_else(|| "its signature does not match its body and the secret".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIME: i64 = 1_700_000_000;
    const BODY: &str = r#"{"id":"evt_1"}"#;

    /// Made over `BODY` by the senders' own libraries: `@octokit/webhooks-methods`, `stripe`, `slack-sdk` and
    /// `standardwebhooks`.
    const SIGNED: [(Sender, &str, &str); 5] = [
        (
            Sender::Github,
            "whsec_test",
            "x-hub-signature-256: sha256=030fa3b2413d1993c551364bd53bb9b3edb5c0c34d55dba6ada6041245632811",
        ),
        (
            Sender::Stripe,
            "whsec_test",
            "stripe-signature: t=1700000000,v1=c89214b5b5da833daed6f0b8c5bb6bd58cea9022bd80ccc78230f3942d632925,v0=00",
        ),
        (
            Sender::Slack,
            "whsec_test",
            "x-slack-signature: v0=6d57736486f6a9071c4daabd524d33bc9cc975262d94ef868d395502118e2757\nx-slack-request-timestamp: 1700000000",
        ),
        (Sender::Standard, "whsec_cG9ycG9pc2Utc2lnbnM=", STANDARD),
        (Sender::Gitlab, "whsec_cG9ycG9pc2Utc2lnbnM=", STANDARD),
    ];
    const STANDARD: &str = "webhook-signature: v1,b2xk v1,RG5CcRqfIHb5Fetg9lKAJX/ye0SPsWjhQFyRPZhIJoI=\nwebhook-id: m1\nwebhook-timestamp: 1700000000";

    fn verify(sender: Sender, secret: &str, lines: &str, body: &str, now: i64) -> Result<(), String> {
        let sent = lines
            .lines()
            .map(|line| line.split_once(": ").unwrap())
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        headers(sender, secret, &sent.collect(), "", now)
            .map_err(|refusal| format!("{refusal:?}"))?
            .check(body.as_bytes())
    }

    #[test]
    fn a_senders_own_signature_passes_and_any_change_fails() {
        for (sender, secret, lines) in SIGNED {
            assert_eq!(verify(sender, secret, lines, BODY, TIME + 300), Ok(()), "{sender:?}");
            assert_eq!(verify(sender, &format!("whsec_b2xk\r\n{secret}\n"), lines, BODY, TIME), Ok(()));
            assert!(verify(sender, secret, lines, &format!("{BODY} "), TIME).is_err());
            assert!(verify(sender, "whsec_b2xk", lines, BODY, TIME).is_err());
            assert!(verify(sender, secret, "", BODY, TIME).unwrap_err().contains("no header"));
            // GitHub signs no time.
            for (lines, now) in [
                (lines.into(), TIME + 301),
                (lines.into(), TIME - 301),
                (lines.replace("1700000000", "1700000001"), TIME),
            ] {
                assert_eq!(verify(sender, secret, &lines, BODY, now).is_ok(), sender == Sender::Github);
            }
        }
    }

    #[test]
    fn a_plain_token_must_be_the_secret() {
        for (sender, name) in
            [(Sender::Gitlab, "x-gitlab-token: "), (Sender::Token, "authorization: Bearer ")]
        {
            let passes =
                |secret: &str, token: &str| verify(sender, secret, &format!("{name}{token}"), "", 0).is_ok();
            assert!(passes("right", "right") && !passes("right", "righ") && !passes("\n ", ""));
        }
    }
}
