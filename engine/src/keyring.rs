//! The keys that encrypt secrets. They are never in the store.

use std::str::FromStr;

use base64::{Engine as _, prelude::BASE64_STANDARD};
use porpoise_schema::{Digest, record::Secret};
use ring::{
    aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    rand::{SystemRandom, generate},
};

use crate::{Error, error::damaged};

/// The first key encrypts, and all of them decrypt.
#[derive(Default)]
pub struct Keyring(Vec<(String, LessSafeKey)>);

/// Keys of 32 bytes in base64, separated by commas or white space.
impl FromStr for Keyring {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const ADVICE: &str = "a key is 32 bytes in base64, as `openssl rand -base64 32` prints";
        let key = |text: &str| {
            let bytes = BASE64_STANDARD.decode(text).ok()?;
            let id = Digest::of(&[b"porpoise key id", &bytes[..]].concat()).to_string()[..16].to_owned();
            Some((id, LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &bytes).ok()?)))
        };
        let texts = text
            .split(|c: char| c == ',' || c == '\u{feff}' || c.is_whitespace())
            .filter(|it| !it.is_empty());
        texts.map(key).collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty()).map(Self).ok_or(ADVICE)
    }
}

impl Keyring {
    /// A new key, as text.
    pub fn generate() -> String {
        BASE64_STANDARD.encode(random::<[u8; 32]>())
    }

    fn first(&self) -> Result<&(String, LessSafeKey), Error> {
        let advice = "this gateway has no key for secrets: give every gateway the same PORPOISE_SECRET_KEY";
        self.0.first().ok_or_else(|| Error::Conflict(advice.into()))
    }

    pub(crate) fn current_id(&self) -> Result<&str, Error> {
        Ok(&self.first()?.0)
    }

    /// `secret` with `value` encrypted into it.
    pub(crate) fn seal(&self, secret: Secret, value: &str) -> Result<Secret, Error> {
        let (id, key) = self.first()?;
        let (nonce, mut ciphertext) = (random::<[u8; 16]>(), value.as_bytes().to_vec());
        let nonce: [u8; NONCE_LEN] = *nonce.first_chunk().expect("a nonce is shorter");
        key.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::from(&secret.name),
            &mut ciphertext,
        )
        .expect("a secret is far below the cipher's limit");
        Ok(Secret { key_id: id.clone(), nonce: nonce.to_vec(), ciphertext, ..secret })
    }

    /// The name is the one asked for, so that no record can pass for another's.
    pub(crate) fn open(&self, name: &str, secret: &Secret) -> Result<String, Error> {
        let (_, key) = self.0.iter().find(|(id, _)| *id == secret.key_id).ok_or_else(|| {
            let id = &secret.key_id;
            Error::Conflict(format!("secret {name:?} is encrypted with key {id}, which is not in this gateway's PORPOISE_SECRET_KEY"))
        })?;
        let mut bytes = secret.ciphertext.clone();
        let opened = Nonce::try_assume_unique_for_key(&secret.nonce)
            .and_then(|nonce| key.open_in_place(nonce, Aad::from(name), &mut bytes));
        opened
            .ok()
            .and_then(|value| String::from_utf8(value.to_vec()).ok())
            .ok_or_else(|| damaged(format!("secret {name:?}")))
    }
}

pub(crate) fn random<T: ring::rand::RandomlyConstructable>() -> T {
    generate(&SystemRandom::new()).expect("the system has random numbers").expose()
}
