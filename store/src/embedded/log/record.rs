//! One record of the log: a checksum, its number, its length and some commits, padded to whole blocks.

use crate::data::{Write, Writes, pack, take_packed};

pub(super) const BLOCK: usize = 4096;
pub(super) const HEADER: usize = 20;

const SET: u8 = 0;
const CLEAR: u8 = 1;
const CLEAR_RANGE: u8 = 2;

fn checksum(salt: u32, bytes: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(salt);
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}

pub(super) fn encode<'a>(salt: u32, number: u64, commits: impl Iterator<Item = &'a Writes>) -> Vec<u8> {
    let mut record = vec![0; HEADER];
    let mut add = |kind, first: &[u8], second: &[u8]| {
        record.push(kind);
        pack(&mut record, first, second);
    };
    for writes in commits {
        writes.cleared.iter().for_each(|range| add(CLEAR_RANGE, &range.start, &range.end));
        for (key, write) in &writes.keys {
            match write {
                Write::Set(value) => add(SET, key, value),
                Write::Clear => add(CLEAR, key, &[]),
                Write::Add(_) => unreachable!("a layer holds no additions"),
            }
        }
    }
    let length = (record.len() - HEADER) as u64;
    record[4..HEADER].copy_from_slice([number, length].map(u64::to_le_bytes).as_flattened());
    let checksum = checksum(salt, &record[4..]);
    record[..4].copy_from_slice(&checksum);
    record.resize(record.len().next_multiple_of(BLOCK), 0);
    record
}

/// The number and the writes of each whole record in a file, from the number `first` on.
pub(super) fn find(file: &[u8], salt: u32, first: u64) -> impl Iterator<Item = (u64, Writes)> {
    (0..file.len()).step_by(BLOCK).filter_map(move |start| {
        let (stored, checked) = file[start..].split_first_chunk::<4>()?;
        let (number, rest) = checked.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let (number, body) =
            (u64::from_le_bytes(*number), rest.get(..u64::from_le_bytes(*length).try_into().ok()?)?);
        let is_wanted = number >= first && !body.is_empty();
        (is_wanted && checksum(salt, &checked[..HEADER - 4 + body.len()]) == *stored).then_some(())?;
        Some((number, decode(body)?))
    })
}

fn decode(mut body: &[u8]) -> Option<Writes> {
    let mut writes = Writes::default();
    while let Some(&kind) = body.split_off_first() {
        match (kind, take_packed(&mut body)?, take_packed(&mut body)?) {
            (SET, key, value) => writes.push(key, Write::Set(value)),
            (CLEAR, key, _) => writes.push(key, Write::Clear),
            (CLEAR_RANGE, start, end) => writes.clear_range(start..end),
            _ => return None,
        }
    }
    Some(writes)
}
