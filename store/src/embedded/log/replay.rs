//! Reading the log back, and finding out whether it is whole.

use std::{collections::BTreeMap, io};

use super::record::{self, BLOCK};
use super::{COUNT, LOGS, LogPosition, State};
use crate::data::Writes;
use crate::embedded::disk::{Disk, DiskFile, TREE, read_header};
use crate::embedded::failure::damage;

pub(in crate::embedded) struct Replay {
    /// The whole records from the tree's position on, by number.
    pub records: BTreeMap<u64, Writes>,
    /// At least the records before this number were acknowledged.
    pub acknowledged: u64,
    pub is_counted: bool,
    /// What is wrong with the files themselves.
    pub problems: Vec<String>,
}

/// The salt, and the least length.
fn header(file: &dyn DiskFile) -> Option<(u32, u64)> {
    let bytes = read_header::<12>(file)?;
    Some((u32::from_le_bytes(*bytes.first_chunk()?), u64::from_le_bytes(*bytes.last_chunk()?)))
}

pub(in crate::embedded) fn salt_in_headers(disk: &dyn Disk) -> Option<u32> {
    header(&*disk.open(LOGS[0]).ok()??).map(|(salt, _)| salt)
}

fn problem(file: Option<&dyn DiskFile>, first: LogPosition) -> io::Result<Option<String>> {
    Ok(match (file, first.state) {
        (_, State::Closed | State::Headerless { was_closed: true }) | (Some(_), State::Headerless { .. }) => {
            None
        }
        (None, _) => Some("is missing".into()),
        (Some(file), State::Open) => match (header(file), file.len()?) {
            (_, 0) => Some("is empty".into()),
            (None, _) => Some("has lost its header".into()),
            (Some((salt, _)), _) if salt != first.salt => {
                Some(format!("is not from the same time as {TREE}"))
            }
            (Some((_, least)), len) => {
                (len < least).then(|| format!("is cut short: it has {len} bytes of {least}"))
            }
        },
    })
}

impl Replay {
    pub fn read(disk: &dyn Disk, first: LogPosition) -> io::Result<Self> {
        let (mut records, mut problems) = (BTreeMap::new(), Vec::new());
        for name in LOGS.into_iter().filter(|_| first.state != State::Closed) {
            let file = disk.open(name)?;
            problems.extend(problem(file.as_deref(), first)?.map(|problem| format!("{name} {problem}")));
            if let Some(file) = file {
                // What a killed process has left may be in memory alone, and is about to be shown to readers.
                file.sync()?;
                let mut bytes = vec![0; file.len()? as usize];
                // Block by block, so that a bad sector costs only its own record.
                let blocks = bytes.chunks_mut(BLOCK).zip((0..).step_by(BLOCK));
                let failure = blocks.filter_map(|(block, offset)| file.read(offset, block).err()).last();
                problems.extend(failure.map(|error| format!("{name} cannot be read: {error}")));
                records.extend(record::find(&bytes, first.salt, first.number));
            }
        }
        let counted = disk.open(COUNT)?.and_then(|file| read_header(&*file));
        // No record is written until the one before it is on disk.
        let followed = records.last_key_value().map(|(&last, _)| last);
        let acknowledged = counted.map(u64::from_le_bytes).max(followed).unwrap_or_default();
        Ok(Self { records, acknowledged, is_counted: counted.is_some(), problems })
    }

    /// Takes out the records that follow `first` without a gap. Returns their combined effect, and the next number.
    pub fn take_contiguous(&mut self, first: LogPosition) -> (Writes, u64) {
        let (mut writes, mut next) = (Writes::default(), first.number);
        while let Some(record) = self.records.remove(&next) {
            record.cleared.into_iter().for_each(|range| writes.clear_range(range));
            record.keys.into_iter().for_each(|(key, write)| writes.push(key, write));
            next += 1;
        }
        if next < self.acknowledged && self.problems.is_empty() {
            self.problems.push(match first.state {
                State::Closed => format!("{TREE} is older than {COUNT}, and lacks the last commits"),
                _ => format!(
                    "record {next} is damaged or gone, in {} or {}, and {TREE} lacks it",
                    LOGS[0], LOGS[1]
                ),
            });
        }
        (writes, next)
    }

    /// As [`Self::take_contiguous`], unless anything that was acknowledged may be lacking.
    pub fn complete(disk: &dyn Disk, first: LogPosition) -> io::Result<(Writes, u64)> {
        let mut replay = Self::read(disk, first)?;
        let contiguous = replay.take_contiguous(first);
        if replay.problems.is_empty() { Ok(contiguous) } else { Err(damage(replay.problems.join(", and "))) }
    }
}
