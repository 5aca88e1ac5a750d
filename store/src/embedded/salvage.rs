//! Copying all that can still be trusted of a damaged store into a new tree.
//!
//! It walks the B-tree itself, since redb stops at the first bad page. A node counts only if it matches the checksum that
//! its parent has for it, so neither a damaged page nor an outdated one is ever copied.

use std::sync::Arc;

use super::disk::{Disk, Handle, TREE};
use super::layers::Layer;
use super::layout::{Header, Link, Node};
use super::log::{LogPosition, Replay, State, salt_in_headers};
use super::pages::{self, SUMS};
use super::tree::{DATA_NAME, POSITION_NAME, Tree};
use crate::data::{Key, KeyRange, Write, Writes, key_after};

/// How much goes into the new tree in one commit.
const BATCH_BYTES: usize = 8 << 20;

/// What a repair could not save.
#[derive(Clone, Debug, Default)]
pub struct Loss {
    /// Whatever keys the tree had in these are gone. They are in order.
    pub ranges: Vec<KeyRange>,
    /// The store is as it was before its last so many commits.
    pub commits: u64,
    /// A file of the log is gone, and there is no telling how many commits it held.
    pub is_count_unknown: bool,
    /// The keys that those of them that can still be read had written.
    pub undone: Vec<Key>,
}

/// The roots of the tables of data and of the log's position. An empty table has none.
type Tables = [Option<Link>; 2];

struct Reader {
    tree: Handle,
    sums: Option<Handle>,
    header: Header,
}

impl Reader {
    /// The bytes of a node that passes `check`, if need be once a flipped bit has been put right.
    fn node(&self, link: Link, check: impl Fn(&[u8]) -> bool) -> Option<Vec<u8>> {
        let extent =
            self.header.extent(link).filter(|extent| self.tree.len().is_ok_and(|len| extent.end <= len))?;
        let mut node = vec![0; (extent.end - extent.start) as usize];
        self.tree.read(extent.start, &mut node).ok()?;
        if !check(&node) {
            pages::correct(self.sums.as_deref()?, extent.start, &mut node).ok()?;
        }
        check(&node).then_some(node)
    }

    /// There are so few tables that one leaf lists them.
    fn tables(&self) -> Option<Tables> {
        let root = self.header.root()?;
        let node = self.node(root, |node| root.parse(node).is_some())?;
        let Node::Leaf(tables) = root.parse(&node)? else { return None };
        Some([DATA_NAME, POSITION_NAME].map(|wanted| {
            tables
                .iter()
                .find(|(name, _)| *name == wanted.as_bytes())
                .and_then(|(_, entry)| Link::of_table(entry))
        }))
    }

    fn position(&self, link: Link) -> Option<LogPosition> {
        fn row(link: Link, node: &[u8]) -> Option<&[u8]> {
            link.only_value(node, 13).or_else(|| link.only_value(node, 12))
        }
        let node = self.node(link, |node| row(link, node).is_some())?;
        let (salt, rest) = row(link, &node)?.split_first_chunk()?;
        let (number, is_open) = rest.split_first_chunk()?;
        let state = match is_open {
            [] => State::Headerless { was_closed: self.header.was_closed() },
            [0] => State::Closed,
            _ => State::Open,
        };
        Some(LogPosition { salt: u32::from_le_bytes(*salt), number: u64::from_le_bytes(*number), state })
    }

    /// Calls `take` with each pair under a node, whose keys are within `range`.
    fn walk(
        &self,
        link: Link,
        range: KeyRange,
        lost: &mut Vec<KeyRange>,
        take: &mut impl FnMut(&[u8], &[u8]) -> Result<(), redb::Error>,
    ) -> Result<(), redb::Error> {
        let node = self.node(link, |node| link.parse(node).is_some());
        match node.as_deref().and_then(|node| link.parse(node)) {
            None => {
                let start =
                    lost.pop_if(|last| last.end == range.start).map_or(range.start, |last| last.start);
                lost.push(start..range.end);
            }
            Some(Node::Leaf(pairs)) => pairs.into_iter().try_for_each(|(key, value)| take(key, value))?,
            Some(Node::Branch { children, keys }) => {
                let (mut start, ends) = (range.start, keys.into_iter().map(key_after).chain([range.end]));
                for (child, end) in children.into_iter().zip(ends) {
                    self.walk(child, std::mem::replace(&mut start, end.clone())..end, lost, take)?;
                }
            }
        }
        Ok(())
    }
}

/// A reader by the first header that leads to the tables, with those.
fn open(disk: &dyn Disk) -> Result<Option<(Reader, Tables)>, redb::Error> {
    let (Some(tree), sums) = (disk.open(TREE)?, disk.open(SUMS)?) else { return Ok(None) };
    let saved = sums.as_deref().and_then(pages::saved_header);
    Ok(saved.into_iter().chain(Header::read(&*tree).ok()).find_map(|header| {
        let reader = Reader { tree: tree.clone(), sums: sums.clone(), header };
        reader.tables().map(|tables| (reader, tables))
    }))
}

/// For a tree that has lost its position in the log: the start of the last records that have no gap. To apply one that the
/// tree already holds does no harm, as long as all after it are applied too.
fn guess_position(disk: &dyn Disk) -> Result<Option<LogPosition>, redb::Error> {
    let Some(salt) = salt_in_headers(disk) else { return Ok(None) };
    let first = LogPosition { salt, number: 0, state: State::Open };
    let Replay { records, acknowledged, .. } = Replay::read(disk, first)?;
    let is_start = |number: &&u64| !records.contains_key(&number.wrapping_sub(1));
    Ok(Some(LogPosition { number: records.keys().rfind(is_start).copied().unwrap_or(acknowledged), ..first }))
}

pub(super) fn salvage(from: &dyn Disk, to: &dyn Disk) -> Result<Loss, redb::Error> {
    let (opened, everything) = (open(from)?, Key::new()..vec![u8::MAX]);
    let first = opened.as_ref().and_then(|(reader, [_, position])| reader.position((*position)?));
    let first = if first.is_some() { first } else { guess_position(from)? };
    let mut replay = Replay::read(from, first.unwrap_or(LogPosition::closed(0)))?;
    // Without a position the log cannot be read, and there is no telling whether the tree lacks any of it.
    let is_count_unknown = first.is_none() || !replay.problems.is_empty() && !replay.is_counted;
    let (logged, next) = replay.take_contiguous(first.unwrap_or(LogPosition::closed(replay.acknowledged)));
    let last = replay.records.last_key_value().map(|(number, _)| number + 1).unwrap_or_default();
    let end = LogPosition::closed(next.max(last).max(replay.acknowledged));
    let undone = replay.records.into_values().flat_map(|writes| writes.keys.into_keys()).collect();
    let mut loss = Loss { ranges: Vec::new(), commits: end.number - next, is_count_unknown, undone };

    Tree::create(to, |tree| {
        let write = |writes| tree.checkpoint(&[Arc::new(Layer::new(writes))], end).map(drop);
        let (mut batch, mut bytes) = (Writes::default(), 0);
        let mut take = |key: &[u8], value: &[u8]| {
            batch.push(key.to_vec(), Write::Set(value.to_vec()));
            bytes += key.len() + value.len();
            if bytes < BATCH_BYTES {
                return Ok(());
            }
            bytes = 0;
            write(std::mem::take(&mut batch))
        };
        match &opened {
            Some((reader, [Some(data), _])) => reader.walk(*data, everything, &mut loss.ranges, &mut take)?,
            Some(_) => {}
            None => loss.ranges.push(everything),
        }
        write(batch)?;
        write(logged)
    })?;
    Ok(loss)
}
