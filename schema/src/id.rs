//! Identifiers.

use std::{fmt, str::FromStr};

use sha2::{Digest as _, Sha256};
use uuid::Uuid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a valid {0}")]
pub struct IdError(&'static str);

macro_rules! byte_id {
    ($(#[$doc:meta])* $name:ident, $length:literal, $what:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; $length]);

        impl TryFrom<&[u8]> for $name {
            type Error = IdError;

            fn try_from(bytes: &[u8]) -> Result<Self, IdError> {
                bytes.try_into().map(Self).map_err(|_| IdError($what))
            }
        }

        impl FromStr for $name {
            type Err = IdError;

            fn from_str(text: &str) -> Result<Self, IdError> {
                hex::decode(text.replace('-', "")).map_err(|_| IdError($what))?.as_slice().try_into()
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    };
}

byte_id!(
    /// A version 7 UUID. Ids sort by age, and that is a run's place in the queue.
    RunId, 16, "run id"
);
byte_id!(
    /// One life of a worker, from its first hello to the end of its lease.
    SessionId, 16, "session id"
);
byte_id!(
    /// A SHA-256 hash.
    Digest, 32, "SHA-256 hash"
);

impl RunId {
    /// An id for a run made at `millis`, sorting after `previous` even if the clock has gone back.
    pub fn after(previous: Option<Self>, millis: u64, random: [u8; 10]) -> Self {
        let fresh = Self(uuid::Builder::from_unix_timestamp_millis(millis, &random).into_uuid().into_bytes());
        let next = previous.map(|id| Self((u128::from_be_bytes(id.0) + 1).to_be_bytes()));
        next.map_or(fresh, |next| next.max(fresh))
    }

    /// When it was made.
    pub fn millis(self) -> u64 {
        (u128::from_be_bytes(self.0) >> 80) as u64
    }

    /// A test for the ids that end in `short`, if that is 8 hexadecimal digits or more. The pages show 8.
    pub fn ending_in(short: &str) -> Option<impl Fn(Self) -> bool + use<>> {
        let digits = short.replace('-', "");
        let is_short = (8..32).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        let end = u128::from_str_radix(&digits, 16).ok().filter(|_| is_short)?;
        Some(move |id: Self| u128::from_be_bytes(id.0) % (1 << (4 * digits.len())) == end)
    }

    /// Sorts before every id made at `millis` or later, and after all others.
    pub fn first_at(millis: u64) -> Self {
        Self((u128::from(millis) << 80).to_be_bytes())
    }
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Uuid::from_bytes(self.0).fmt(f)
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

/// One attempt of one task: the token that a worker gets with it and must show with its result.
/// Every claim takes the next number, so a token is never issued twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptId {
    pub run: RunId,
    /// The task's place in its workflow file.
    pub task: u32,
    pub number: u32,
}

impl AttemptId {
    pub fn to_token(self) -> Vec<u8> {
        [&self.run.0[..], &self.task.to_be_bytes(), &self.number.to_be_bytes()].concat()
    }

    pub fn from_token(token: &[u8]) -> Result<Self, IdError> {
        let parse = || {
            let (run, rest) = token.split_first_chunk()?;
            let (task, number) = rest.split_first_chunk()?;
            let number = u32::from_be_bytes(number.try_into().ok()?);
            Some(Self { run: RunId(*run), task: u32::from_be_bytes(*task), number })
        };
        parse().ok_or(IdError("attempt token"))
    }
}

/// Its token, in hexadecimal.
impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.to_token()))
    }
}

impl FromStr for AttemptId {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        Self::from_token(&hex::decode(text).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn run_ids_keep_their_order_when_the_clock_goes_back() {
        let first = RunId::after(None, 2000, [200; 10]);
        let same_instant = RunId::after(Some(first), 2000, [1; 10]);
        let stepped_back = RunId::after(Some(same_instant), 1000, [1; 10]);
        assert!(first < same_instant && same_instant < stepped_back);
        assert_eq!(RunId::after(Some(stepped_back), 3000, [1; 10]), RunId::after(None, 3000, [1; 10]));
    }

    #[test]
    fn ids_survive_their_text_and_token_forms() {
        let run = RunId::after(None, 1_800_000_000_000, [7; 10]);
        assert_eq!(run.to_string().to_uppercase().parse(), Ok(run));
        assert!("0123".parse::<RunId>().is_err());

        let attempt = AttemptId { run, task: 70_000, number: 3 };
        assert_eq!(AttemptId::from_token(&attempt.to_token()), Ok(attempt));
        assert!(AttemptId::from_token(&attempt.to_token()[1..]).is_err());
    }
}
