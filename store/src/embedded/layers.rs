//! Commits that are in the log and not yet in the tree, and how reads see through them.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::{cmp::Ordering, ops::Bound, sync::Arc};

use itertools::{Either, Itertools};
use redb::{ReadOnlyTable, ReadableTable};

use crate::data::{Direction, Key, KeyRange, Pair, Value, Write, Writes};

pub(super) type Table = ReadOnlyTable<&'static [u8], &'static [u8]>;

/// One transaction's writes. It holds no [`Write::Add`], and its cleared ranges are in order and apart.
pub(super) struct Layer {
    pub(super) writes: Arc<Writes>,
    /// A Bloom filter of its keys, so that a read passes most layers without a search.
    filter: Vec<u64>,
}

/// Where a key is in any filter.
#[derive(Clone, Copy)]
struct FilterBits {
    word: usize,
    bits: u64,
}

impl FilterBits {
    fn of(key: &[u8]) -> Self {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(key);
        let bits = [0, 6, 12, 18].into_iter().fold(0, |bits, shift| bits | 1 << (hash >> shift & 63));
        Self { word: (hash >> 32) as usize, bits }
    }
}

impl Layer {
    pub(super) fn new(mut writes: Writes) -> Self {
        let ranges = writes.cleared.into_iter().sorted_by(|a, b| a.start.cmp(&b.start));
        let joined = ranges
            .coalesce(|a, b| if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) });
        writes.cleared = joined.collect();
        let mut filter = vec![0; (writes.keys.len() / 2).next_power_of_two()];
        let mask = filter.len() - 1;
        for FilterBits { word, bits } in writes.keys.keys().map(|key| FilterBits::of(key)) {
            filter[word & mask] |= bits;
        }
        Self { writes: Arc::new(writes), filter }
    }

    fn get(&self, key: &[u8], FilterBits { word, bits }: FilterBits) -> Option<&Write> {
        let may_hold = self.filter[word & (self.filter.len() - 1)] & bits == bits;
        may_hold
            .then(|| self.writes.keys.get(key))
            .flatten()
            .or_else(|| self.clears(key).then_some(&Write::Clear))
    }

    fn clears(&self, key: &[u8]) -> bool {
        let ranges = &self.writes.cleared;
        ranges
            .get(ranges.partition_point(|range| *range.end <= *key))
            .is_some_and(|range| *range.start <= *key)
    }
}

/// The store at one moment.
#[derive(Clone)]
pub(super) struct Stack {
    pub(super) tree: Arc<Table>,
    /// The oldest first.
    pub(super) layers: Vec<Arc<Layer>>,
}

impl Stack {
    pub(super) fn get(&self, key: &[u8]) -> Result<Option<Value>, redb::Error> {
        let bits = FilterBits::of(key);
        Ok(match self.layers.iter().rev().find_map(|layer| layer.get(key, bits)) {
            Some(write) => write.apply(None),
            None => self.tree.get(key)?.map(|value| value.value().to_vec()),
        })
    }

    pub(super) fn range(
        &self,
        range: &KeyRange,
        limit: usize,
        direction: Direction,
    ) -> Result<Vec<Pair>, redb::Error> {
        let bounds = (Bound::Included(&range.start), Bound::Excluded(&range.end));
        let (mut newer, clearing) =
            (merged(&self.layers, bounds, direction).peekable(), clearing(&self.layers));
        let mut older =
            in_direction(self.tree.range(range.start.as_slice()..range.end.as_slice())?, direction);
        let (mut pairs, mut stored) = (Vec::new(), older.next().transpose()?);
        while pairs.len() < limit {
            let order = match (newer.peek(), &stored) {
                (None, None) => break,
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (Some((key, _)), Some((stored, _))) => compare(key, stored.value(), direction),
            };
            match (newer.next_if(|_| order.is_le()), &stored) {
                (Some((key, Some(value))), _) => pairs.push((key.clone(), value.clone())),
                (None, Some((key, value)))
                    if !clearing.iter().any(|(_, layer)| layer.clears(key.value())) =>
                {
                    pairs.push((key.value().to_vec(), value.value().to_vec()))
                }
                _ => {}
            }
            if order.is_ge() {
                stored = older.next().transpose()?;
            }
        }
        Ok(pairs)
    }

    pub(super) fn bytes_in_layers(&self) -> u64 {
        let size = |(key, write): (&Key, &Write)| {
            key.len() + if let Write::Set(value) = write { value.len() } else { 0 }
        };
        self.layers.iter().flat_map(|layer| &layer.writes.keys).map(size).sum::<usize>() as u64
    }

    /// Puts a transaction on top. Its additions become values, so that it can be applied without reading.
    pub(super) fn push(&mut self, mut writes: Writes) -> Result<&Layer, redb::Error> {
        let totals = writes.keys.iter().filter(|(_, write)| matches!(write, Write::Add(_)));
        let totals = totals.map(|(key, _)| Ok((key.clone(), writes.overlay(key, self.get(key)?))));
        for (key, total) in totals.collect::<Result<Vec<_>, redb::Error>>()? {
            writes.push(key, Write::Set(total.unwrap_or_default()));
        }
        Ok(self.layers.push_mut(Arc::new(Layer::new(writes))))
    }
}

/// Each key that the layers name within `bounds`, once and in order, with what it holds after all of them.
pub(super) fn merged<'a>(
    layers: &'a [Arc<Layer>],
    bounds: (Bound<&Key>, Bound<&Key>),
    direction: Direction,
) -> impl Iterator<Item = (&'a Key, Option<&'a Value>)> + use<'a> {
    let clearing = clearing(layers);
    let each = layers.iter().enumerate().map(|(height, layer)| {
        in_direction(layer.writes.keys.range::<Key, _>(bounds), direction)
            .map(move |(key, write)| (key, height, write))
    });
    let all = each.kmerge_by(move |a: &(&Key, usize, &Write), b: &(&Key, usize, &Write)| {
        compare(a.0, b.0, direction).then(b.1.cmp(&a.1)).is_lt()
    });
    all.dedup_by(|a, b| a.0 == b.0).map(move |(key, height, write)| match write {
        Write::Set(value) if !clearing.iter().any(|(above, layer)| *above > height && layer.clears(key)) => {
            (key, Some(value))
        }
        _ => (key, None),
    })
}

/// The layers that clear any range, each with its height.
fn clearing(layers: &[Arc<Layer>]) -> Vec<(usize, &Layer)> {
    layers.iter().map(Arc::as_ref).enumerate().filter(|(_, layer)| !layer.writes.cleared.is_empty()).collect()
}

fn in_direction<I: DoubleEndedIterator>(items: I, direction: Direction) -> Either<I, std::iter::Rev<I>> {
    if direction == Direction::Forward { Either::Left(items) } else { Either::Right(items.rev()) }
}

fn compare(a: &[u8], b: &[u8], direction: Direction) -> Ordering {
    if direction == Direction::Forward { a.cmp(b) } else { b.cmp(a) }
}
