//! One attempt to sign in: its secret, what follows from that, and the provider's answer to it.

use std::{collections::BTreeMap, num::NonZeroU16};

use porpoise_schema::Digest;

use super::error::{Error, unproven};

const MAX_CODE_BYTES: usize = 8 << 10;

/// Who began an attempt, and so where its answer must go. The `state` begins with this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Receiver {
    Page,
    /// A command, into which the person pastes it.
    Paste,
    /// A command that listens on the browser's own machine.
    Port(NonZeroU16),
}

impl Receiver {
    /// That of an answer, which has not been checked.
    pub fn of(answer: &str) -> Option<Self> {
        match fields(answer).get("state")?.split_once('.')?.0 {
            "page" => Some(Self::Page),
            "paste" => Some(Self::Paste),
            port => port.parse().ok().map(Self::Port),
        }
    }
}

pub(super) struct Attempt {
    pub verifier: String,
    pub receiver: Receiver,
}

impl Attempt {
    pub fn new(receiver: Receiver) -> Self {
        Self { verifier: hex::encode(rand::random::<[u8; 32]>()), receiver }
    }

    /// The attempt that an answer is for, and the code in it.
    pub fn answered(verifier: &str, answer: &str, issuer: &str) -> Result<(Self, String), Error> {
        let mut fields = fields(answer);
        let attempt = Receiver::of(answer).map(|receiver| Self { verifier: verifier.into(), receiver });
        let attempt = attempt.filter(|attempt| fields.get("state") == Some(&attempt.state()));
        let attempt = attempt
            .ok_or_else(|| unproven("the answer's state is not that of the sign-in that was begun here"))?;
        if let Some(other) = fields.get("iss").filter(|named| *named != issuer) {
            return Err(unproven(format!("the answer names the issuer {other:?}, and not {issuer:?}")));
        }
        if let Some(error) = fields.get("error") {
            let description = fields.get("error_description").map(|it| format!(": {it}")).unwrap_or_default();
            return Err(unproven(format!("the provider says {error}{description}")));
        }
        let code = fields.remove("code").ok_or_else(|| unproven("the answer has no code"))?;
        if code.len() > MAX_CODE_BYTES {
            return Err(unproven("the answer's code is over the limit of 8 KiB"));
        }
        Ok((attempt, code))
    }

    pub fn state(&self) -> String {
        let receiver = match self.receiver {
            Receiver::Page => "page".into(),
            Receiver::Paste => "paste".into(),
            Receiver::Port(port) => port.to_string(),
        };
        format!("{receiver}.{}", self.derive(&format!("state {receiver}")))
    }

    /// It makes a stolen code useless even with a provider that ignores PKCE.
    pub fn nonce(&self) -> String {
        self.derive("nonce")
    }

    fn derive(&self, purpose: &str) -> String {
        format!("{:.32}", Digest::of(format!("{purpose}:{}", self.verifier).as_bytes()))
    }
}

fn fields(answer: &str) -> BTreeMap<String, String> {
    url::form_urlencoded::parse(answer.as_bytes()).into_owned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_for_one_verifier_and_one_receiver() {
        let [mine, other] = [(); 2].map(|()| Attempt::new(Receiver::Port(4000.try_into().unwrap())));
        let answer = format!("code=a%2Bb&state={}", mine.state());
        let (attempt, code) = Attempt::answered(&mine.verifier, &answer, "i").unwrap();
        assert_eq!((attempt.receiver, attempt.nonce(), &*code), (mine.receiver, mine.nonce(), "a+b"));
        assert!(Attempt::answered(&other.verifier, &answer, "i").is_err());
        assert!(Attempt::answered(&mine.verifier, &answer.replace("4000.", "4001."), "i").is_err());
        assert_ne!(mine.nonce(), other.nonce());
    }

    #[test]
    fn a_code_has_a_limit() {
        let attempt = Attempt::new(Receiver::Page);
        let answer = |length| format!("code={}&state={}", "c".repeat(length), attempt.state());
        let is_taken = |length| Attempt::answered(&attempt.verifier, &answer(length), "i").is_ok();
        assert!(is_taken(MAX_CODE_BYTES) && !is_taken(MAX_CODE_BYTES + 1));
    }

    #[test]
    fn a_state_names_no_place_but_a_port() {
        for state in ["0.x", "65536.x", "80@example.com.x", "example.com", "80", ""] {
            assert_eq!(Receiver::of(&format!("state={state}")), None, "{state}");
        }
    }
}
