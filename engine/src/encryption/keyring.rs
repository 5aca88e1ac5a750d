//! The keys that encrypt secrets. They are never in the store.

use std::str::FromStr;

use base64::{Engine as _, prelude::BASE64_STANDARD};
use porpoise_schema::{Digest, record::Sealed};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use ring::rand::{SystemRandom, generate};

use crate::error::{Error, Result, damaged};

/// The first key encrypts, and all of them decrypt.
#[derive(Default)]
pub struct Keyring(Vec<Key>);

struct Key {
    id: String,
    cipher: LessSafeKey,
    signer: hmac::Key,
}

/// Keys of 32 bytes in base64, separated by commas or white space.
impl FromStr for Keyring {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const ADVICE: &str = "a key is 32 bytes in base64, as `openssl rand -base64 32` prints";
        let key = |text: &str| {
            let bytes = BASE64_STANDARD.decode(text).ok()?;
            let id = Digest::of(&[b"porpoise key id", &bytes[..]].concat()).to_string()[..16].to_owned();
            let cipher = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &bytes).ok()?);
            let signing = Digest::of(&[b"porpoise fingerprints", &bytes[..]].concat());
            Some(Key { id, cipher, signer: hmac::Key::new(hmac::HMAC_SHA256, &signing.0) })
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

    fn first(&self) -> Result<&Key> {
        let advice = "this gateway has no key for secrets: give every gateway the same PORPOISE_SECRET_KEY";
        self.0.first().ok_or_else(|| Error::Conflict(advice.into()))
    }

    pub(crate) fn current_id(&self) -> Result<&str> {
        Ok(&self.first()?.id)
    }

    pub(crate) fn has(&self, id: &str) -> bool {
        self.0.iter().any(|key| key.id == id)
    }

    /// The same for equal texts, and of no use for guessing one without the key.
    pub(crate) fn fingerprint(&self, text: &str) -> Result<String> {
        let signature = hmac::sign(&self.first()?.signer, text.as_bytes());
        Ok(Digest::of(signature.as_ref()).to_string()[..16].to_owned())
    }

    /// It opens only with the same `context`, so that no record can pass for another.
    pub(crate) fn seal(&self, context: &[u8], value: &[u8]) -> Result<Sealed> {
        let key = self.first()?;
        let (nonce, mut ciphertext) = (random::<[u8; 16]>(), value.to_vec());
        let nonce: [u8; NONCE_LEN] = *nonce.first_chunk().expect("a nonce is shorter");
        key.cipher
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(context),
                &mut ciphertext,
            )
            .expect("a value is far below the cipher's limit");
        Ok(Sealed { key_id: key.id.clone(), nonce: nonce.to_vec(), ciphertext })
    }

    /// `what` names the value in an error.
    pub(crate) fn open(&self, context: &[u8], sealed: &Sealed, what: &str) -> Result<Vec<u8>> {
        let id = &sealed.key_id;
        let key = self.0.iter().find(|key| key.id == *id).ok_or_else(|| {
            Error::Conflict(format!(
                "{what} is encrypted with key {id}, which is not in this gateway's PORPOISE_SECRET_KEY"
            ))
        })?;
        let mut bytes = sealed.ciphertext.clone();
        let opened = Nonce::try_assume_unique_for_key(&sealed.nonce)
            .and_then(|nonce| key.cipher.open_in_place(nonce, Aad::from(context), &mut bytes));
        opened.map(|value| value.to_vec()).map_err(|_| damaged(what))
    }
}

pub(crate) fn random<T: ring::rand::RandomlyConstructable>() -> T {
    generate(&SystemRandom::new()).expect("the system has random numbers").expose()
}
