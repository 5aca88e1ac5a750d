//! The backup file: [`MAGIC`], the store's format, frames of changes, and a checksum.
//!
//! Numbers are 32 bits, most significant byte first. A frame is its length and a protobuf [`Frame`].
//! A length of zero ends them, and is followed by the SHA-256 of all before it.

use prost::{Enumeration, Message};
use sha2::{Digest, Sha256};

const MAGIC: &[u8] = b"porpoise backup\n";
const HEADER_BYTES: usize = MAGIC.len() + 4;
const CHECKSUM_BYTES: usize = 32;
/// With these, one transaction can apply any frame.
const MAX_FRAME_BYTES: usize = 1 << 20;
const MAX_FRAME_CHANGES: usize = 2048;
/// More than protobuf adds to a change's key and value.
const CHANGE_OVERHEAD: usize = 16;

#[derive(Clone, PartialEq, Message)]
pub struct Frame {
    #[prost(message, repeated, tag = "1")]
    pub changes: Vec<Change>,
}

/// Applied in order to an empty store, the changes give the store that was saved.
#[derive(Clone, PartialEq, Message)]
pub struct Change {
    #[prost(enumeration = "Action", tag = "1")]
    pub action: i32,
    #[prost(bytes = "vec", tag = "2")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    pub value: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Action {
    Set = 0,
    Clear = 1,
    /// From `key` up to `value`.
    ClearRange = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("this is not a Porpoise backup")]
    Foreign,
    #[error("the backup is cut off")]
    CutOff,
    #[error("the backup is damaged")]
    Damaged,
    #[error("the file is compressed with zstd: use `porpoise restore`, or decompress it first")]
    Compressed,
    #[error("the file is encrypted with age: use `porpoise restore` with its key, or decrypt it first")]
    Encrypted,
}

/// What a file may have around a backup. A gateway takes neither.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrapping {
    Zstd,
    Age,
}

impl Wrapping {
    /// How many of a file's first bytes [`Self::of`] looks at.
    pub const TOLD_WITHIN: u64 = 19;

    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            // A frame, or one to skip, with which `pzstd` begins.
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Self::Zstd),
            _ if start.starts_with(b"age-encryption.org/") || start.starts_with(b"-----BEGIN AGE ") => {
                Some(Self::Age)
            }
            _ => None,
        }
    }
}

/// Each method gives the next bytes of the file.
pub struct Encoder(Sha256);

impl Encoder {
    pub fn begin(format: u32) -> (Self, Vec<u8>) {
        let header = [MAGIC, &format.to_be_bytes()].concat();
        (Self(Sha256::new_with_prefix(&header)), header)
    }

    /// One frame, of as many of `changes` as fit.
    pub fn frame(
        &mut self,
        changes: &mut std::iter::Peekable<impl Iterator<Item = Change>>,
    ) -> Option<Vec<u8>> {
        let mut size = 0;
        let mut fits = |change: &Change| {
            size += change.key.len() + change.value.len() + CHANGE_OVERHEAD;
            size <= MAX_FRAME_BYTES
        };
        changes.peek()?;
        let changes = std::iter::from_fn(|| changes.next_if(&mut fits)).take(MAX_FRAME_CHANGES).collect();
        let frame = Frame { changes }.encode_to_vec();
        let bytes = [&(frame.len() as u32).to_be_bytes()[..], &frame].concat();
        self.0.update(&bytes);
        Some(bytes)
    }

    pub fn end(self) -> Vec<u8> {
        [&[0; 4][..], &self.0.chain_update([0; 4]).finalize()[..]].concat()
    }
}

/// Takes a file in pieces of any size. Its frames are known to be right only once [`Self::end`] says so.
#[derive(Default)]
pub struct Decoder {
    unread: Vec<u8>,
    hash: Sha256,
    format: Option<u32>,
    is_whole: bool,
}

impl Decoder {
    /// The frames that `bytes` completes.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<Frame>, Error> {
        self.unread.extend(bytes);
        if self.format.is_none() {
            if self.unread.iter().zip(MAGIC).any(|(found, expected)| found != expected) {
                return Err(match Wrapping::of(&self.unread) {
                    Some(Wrapping::Zstd) => Error::Compressed,
                    Some(Wrapping::Age) => Error::Encrypted,
                    None => Error::Foreign,
                });
            }
            self.format = self.number_at(MAGIC.len());
            if self.format.is_none() {
                return Ok(Vec::new());
            }
            self.consume(HEADER_BYTES);
        }
        let mut frames = Vec::new();
        while let Some(length) = self.number_at(0).filter(|_| !self.is_whole) {
            let length = length as usize;
            if length > MAX_FRAME_BYTES {
                return Err(Error::Damaged);
            }
            let end = 4 + if length == 0 { CHECKSUM_BYTES } else { length };
            let Some(body) = self.unread.get(4..end) else { break };
            if length > 0 {
                frames.push(Frame::decode(body).ok().filter(is_sound).ok_or(Error::Damaged)?);
            } else if self.hash.clone().chain_update([0; 4]).finalize()[..] == *body {
                self.is_whole = true;
            } else {
                return Err(Error::Damaged);
            }
            self.consume(end);
        }
        if self.is_whole && !self.unread.is_empty() { Err(Error::Damaged) } else { Ok(frames) }
    }

    /// The format of the store that was saved, if the file was whole.
    pub fn end(self) -> Result<u32, Error> {
        self.format.filter(|_| self.is_whole).ok_or(Error::CutOff)
    }

    fn number_at(&self, offset: usize) -> Option<u32> {
        self.unread.get(offset..)?.first_chunk().copied().map(u32::from_be_bytes)
    }

    fn consume(&mut self, bytes: usize) {
        self.hash.update(self.unread.drain(..bytes).as_slice());
    }
}

fn is_sound(frame: &Frame) -> bool {
    frame.changes.len() <= MAX_FRAME_CHANGES
        && frame.changes.iter().all(|change| Action::try_from(change.action).is_ok())
}
