//! The write-ahead log: two files that take turns, so that one is written while the tree absorbs the other.
//!
//! A record is a checksum, its number, its length and some commits. It starts on a block of its own, so a write that is
//! torn cannot harm an earlier one. A file is written over from its start, since syncing costs least when no size changes.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
};

use crate::{
    Write, Writes,
    journal::{key, pack},
};

const NAMES: [&str; 2] = ["store.log.0", "store.log.1"];
const BLOCK: usize = 4096;
const HEADER: usize = 20;
/// A file that a burst has made larger is cut back when its turn comes.
const KEPT_BYTES: u64 = 16 << 20;

const SET: u8 = 0;
const CLEAR: u8 = 1;
const CLEAR_RANGE: u8 = 2;

#[derive(Clone, Copy)]
pub(super) struct Place {
    /// Seeds the checksums, so that neither a record of an earlier opening nor users' data can pass for a record.
    pub(super) salt: u32,
    pub(super) number: u64,
}

impl Place {
    pub(super) fn fresh() -> Self {
        Self { salt: rand::random(), number: 0 }
    }

    fn checksum(self, bytes: &[u8]) -> [u8; 4] {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.salt);
        hasher.update(bytes);
        hasher.finalize().to_le_bytes()
    }
}

pub(super) struct Log {
    /// The first is being written.
    files: [File; 2],
    offset: u64,
    next: Place,
}

impl Log {
    /// It writes over what the files hold, so the tree must have absorbed that, and know `next`.
    pub(super) fn begin(folder: &Path, next: Place) -> io::Result<Self> {
        let open = |name| {
            File::options().create(true).write(true).truncate(false).mode(0o600).open(folder.join(name))
        };
        let files = [open(NAMES[0])?, open(NAMES[1])?];
        File::open(folder)?.sync_all()?;
        Ok(Self { files, offset: 0, next })
    }

    /// Returns once they are on disk.
    pub(super) fn append<'a>(&mut self, commits: impl Iterator<Item = &'a Writes>) -> io::Result<()> {
        let record = encode(self.next, commits);
        let file = &self.files[0];
        // After a failed sync nobody knows what the disk holds, so that must not pass for a plain refusal.
        let synced =
            file.write_all_at(&record, self.offset).and_then(|()| file.sync_data().map_err(io::Error::other));
        if synced.is_err() {
            // It may be whole in memory, from where a replay would show it.
            let _ = file.write_all_at(&[0; HEADER], self.offset);
            return synced;
        }
        self.offset += record.len() as u64;
        self.next.number += 1;
        Ok(())
    }

    /// What has been written since the last turn.
    pub(super) fn bytes(&self) -> u64 {
        self.offset
    }

    /// Goes on in the other file, all of which the tree must have absorbed.
    pub(super) fn turn(&mut self) -> io::Result<Place> {
        self.files.swap(0, 1);
        self.offset = 0;
        if self.files[0].metadata()?.len() > KEPT_BYTES {
            self.files[0].set_len(KEPT_BYTES)?;
        }
        Ok(self.next)
    }
}

/// The combined effect of the records from `first` on. The last may be torn, and was then never acknowledged.
pub(super) fn replay(folder: &Path, first: Place) -> io::Result<Writes> {
    let mut contents = [Vec::new(), Vec::new()];
    for (name, bytes) in NAMES.iter().zip(&mut contents) {
        match File::open(folder.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            file => {
                // What a killed process has left may be in memory alone, and is about to be shown to readers.
                let mut file = file?;
                file.sync_data()?;
                file.read_to_end(bytes)?;
            }
        }
    }
    let blocks =
        contents.iter().flat_map(|bytes| (0..bytes.len()).step_by(BLOCK).map(|start| &bytes[start..]));
    let records: BTreeMap<_, _> = blocks.filter_map(|bytes| record(bytes, first)).collect();
    let mut writes = Writes::default();
    for (expected, (number, body)) in (first.number..).zip(records) {
        let damaged =
            || io::Error::new(io::ErrorKind::InvalidData, format!("record {expected} of its log is damaged"));
        decode(body, &mut writes).filter(|()| number == expected).ok_or_else(damaged)?;
    }
    Ok(writes)
}

fn encode<'a>(place: Place, commits: impl Iterator<Item = &'a Writes>) -> Vec<u8> {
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
                Write::Add(_) => unreachable!("a layer holds no sums"),
            }
        }
    }
    let length = (record.len() - HEADER) as u64;
    record[4..HEADER].copy_from_slice([place.number, length].map(u64::to_le_bytes).as_flattened());
    let checksum = place.checksum(&record[4..]);
    record[..4].copy_from_slice(&checksum);
    record.resize(record.len().next_multiple_of(BLOCK), 0);
    record
}

/// The number and the body of the record that starts here, if it is whole and not before `first`.
fn record(bytes: &[u8], first: Place) -> Option<(u64, &[u8])> {
    let (checksum, checked) = bytes.split_first_chunk::<4>()?;
    let (number, rest) = checked.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let (number, body) =
        (u64::from_le_bytes(*number), rest.get(..u64::from_le_bytes(*length).try_into().ok()?)?);
    let is_wanted = number >= first.number && !body.is_empty();
    (is_wanted && first.checksum(&checked[..HEADER - 4 + body.len()]) == *checksum).then_some((number, body))
}

fn decode(mut body: &[u8], writes: &mut Writes) -> Option<()> {
    while let Some(&kind) = body.split_off_first() {
        match (kind, key(&mut body)?, key(&mut body)?) {
            (SET, key, value) => writes.push(key, Write::Set(value)),
            (CLEAR, key, _) => writes.push(key, Write::Clear),
            (CLEAR_RANGE, start, end) => writes.clear_range(start..end),
            _ => return None,
        }
    }
    Some(())
}
