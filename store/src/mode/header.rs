//! The value of the mode's key: the store's format, and its [`Mode`].
//!
//! A mode alone is its holder and the ranges that it closes. Builds of format 4 know only that much, so a value with a
//! format is shaped to read, to them, as a restore that has closed every key but the record of the format. They can then
//! neither commit nor read this key to release it, yet they find the newer format, and exit. The format and the true mode
//! are in the end of the second closed range, after a byte that no key starts with.

use super::{Mode, journal};
use crate::data::{Value, pack};
use crate::error::Error;

/// A holder that is nobody, the range up to the key `0x14` of the format's record, and the start of the range after it.
const LOCKOUT: &[u8] = b"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01\x14\0\0\0\x02\x14\0";
const PAST_ALL_KEYS: u8 = 0xff;

pub(super) struct Header {
    /// 0 if none has been set.
    pub format: u32,
    pub mode: Mode,
}

impl Header {
    pub fn decode(value: Option<&[u8]>) -> Result<Self, Error> {
        let (format, mode) = match value.unwrap_or_default().strip_prefix(LOCKOUT) {
            None => (0, value.unwrap_or_default()),
            Some(&[_, _, _, _, PAST_ALL_KEYS, a, b, c, d, ref mode @ ..]) => {
                (u32::from_be_bytes([a, b, c, d]), mode)
            }
            Some(_) => return Err(journal::damaged()),
        };
        if mode.is_empty() {
            return Ok(Self { format, mode: Mode::Plain });
        }
        let (holder, closed) = mode.split_first_chunk().ok_or_else(journal::damaged)?;
        let (holder, closed) = (u64::from_be_bytes(*holder), journal::unpack(closed)?);
        let mode = if closed.is_empty() { Mode::Journal { holder } } else { Mode::Fence { holder, closed } };
        Ok(Self { format, mode })
    }

    pub fn encode(&self) -> Option<Value> {
        let mut mode = Vec::from_iter(self.mode.holder().into_iter().flat_map(u64::to_be_bytes));
        if let Mode::Fence { closed, .. } = &self.mode {
            closed.iter().for_each(|range| pack(&mut mode, &range.start, &range.end));
        }
        if self.format == 0 {
            return Some(mode).filter(|mode| !mode.is_empty());
        }
        let end = [&[PAST_ALL_KEYS][..], &self.format.to_be_bytes(), &mode].concat();
        Some([LOCKOUT, &(end.len() as u32).to_be_bytes(), &end].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_of_format_4_reads_every_mode_as_a_fence_around_all_but_the_format() {
        let fence = Mode::Fence { holder: 7, closed: vec![vec![1]..vec![2]] };
        for mode in [Mode::Plain, Mode::Journal { holder: 7 }, fence] {
            let value = Header { format: 5, mode: mode.clone() }.encode().unwrap();
            let Header { format, mode: decoded } = Header::decode(Some(&value)).unwrap();
            assert_eq!((format, decoded), (5, mode));

            // As that build decodes it.
            let (holder, closed) = value.split_first_chunk().unwrap();
            assert_ne!(u64::from_be_bytes(*holder), 7, "its own backup or restore would pass");
            let closed = journal::unpack(closed).unwrap();
            let is_closed = |key: &[u8]| closed.iter().any(|range| range.contains(&key.to_vec()));
            let keys: [&[u8]; 6] =
                [b"", b"\x13\xff", b"\x14\0", b"\x15\x05", super::super::MODE, b"\xfe\xff"];
            assert!(keys.into_iter().all(is_closed) && !is_closed(b"\x14"));
        }
    }
}
