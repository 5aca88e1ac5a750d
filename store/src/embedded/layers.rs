//! Commits that are in the log and not yet in the tree, and how reads see through them.

use std::{cmp::Ordering, ops::Bound, sync::Arc};

use itertools::{Either, Itertools};
use redb::{ReadOnlyTable, ReadableTable};

use super::filter::{Filter, Probe, common_stem, stem};
use crate::data::{Direction, Key, KeyRange, Pair, Value, Write, Writes};

pub(super) type Table = ReadOnlyTable<&'static [u8], &'static [u8]>;

/// One transaction's writes. It holds no [`Write::Add`], and its cleared ranges are in order and apart.
pub(super) struct Layer {
    pub(super) writes: Arc<Writes>,
    filter: Filter,
    clears: Clears,
}

/// Which ranges a layer clears.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Clears {
    Nothing,
    /// The filter has the stem of each.
    WithinStems,
    Anything,
}

impl Layer {
    pub(super) fn new(mut writes: Writes) -> Self {
        let ranges = writes.cleared.into_iter().sorted_by(|a, b| a.start.cmp(&b.start));
        let joined = ranges
            .coalesce(|a, b| if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) });
        writes.cleared = joined.collect();
        let clears = match &writes.cleared[..] {
            [] => Clears::Nothing,
            ranges if ranges.iter().all(|range| common_stem(range).is_some()) => Clears::WithinStems,
            _ => Clears::Anything,
        };
        Self { filter: Filter::of(&writes), writes: Arc::new(writes), clears }
    }

    /// `stem` is the probe of the key's stem.
    fn clears(&self, key: &[u8], stem: Option<Probe>) -> bool {
        let may_clear = match self.clears {
            Clears::Nothing => false,
            Clears::WithinStems => stem.is_some_and(|stem| self.filter.may_hold(stem)),
            Clears::Anything => true,
        };
        let ranges = &self.writes.cleared;
        may_clear
            && ranges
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
        let (probe, stem) = (Probe::of(key), stem(key).map(Probe::of));
        for layer in self.layers.iter().rev() {
            if layer.filter.may_hold(probe)
                && let Some(write) = layer.writes.keys.get(key)
            {
                return Ok(write.apply(None));
            }
            if layer.clears(key, stem) {
                return Ok(None);
            }
        }
        Ok(self.tree.get(key)?.map(|value| value.value().to_vec()))
    }

    pub(super) fn range(
        &self,
        range: &KeyRange,
        limit: usize,
        direction: Direction,
    ) -> Result<Vec<Pair>, redb::Error> {
        let bounds = (Bound::Included(&range.start), Bound::Excluded(&range.end));
        let stem = common_stem(range).map(Probe::of);
        let layers = self.layers.iter().map(Arc::as_ref).filter(|layer| {
            layer.clears == Clears::Anything || stem.is_none_or(|stem| layer.filter.may_hold(stem))
        });
        let layers = Vec::from_iter(layers);
        let (mut newer, clearing) = (merged(&layers, bounds, direction).peekable(), Clearing::of(&layers));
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
                (None, Some((key, value))) if !clearing.hides(key.value(), 0) => {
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
    layers: &[&'a Layer],
    bounds: (Bound<&Key>, Bound<&Key>),
    direction: Direction,
) -> impl Iterator<Item = (&'a Key, Option<&'a Value>)> + use<'a> {
    let clearing = Clearing::of(layers);
    let each = layers.iter().enumerate().map(|(height, &layer)| {
        in_direction(layer.writes.keys.range::<Key, _>(bounds), direction)
            .map(move |(key, write)| (key, height, write))
    });
    let all = each.kmerge_by(move |a: &(&Key, usize, &Write), b: &(&Key, usize, &Write)| {
        compare(a.0, b.0, direction).then(b.1.cmp(&a.1)).is_lt()
    });
    all.dedup_by(|a, b| a.0 == b.0).map(move |(key, height, write)| match write {
        Write::Set(value) if !clearing.hides(key, height + 1) => (key, Some(value)),
        _ => (key, None),
    })
}

/// The layers that clear any range, each with its height.
struct Clearing<'a>(Vec<(usize, &'a Layer)>);

impl<'a> Clearing<'a> {
    fn of(layers: &[&'a Layer]) -> Self {
        Self(
            layers.iter().copied().enumerate().filter(|(_, layer)| layer.clears != Clears::Nothing).collect(),
        )
    }

    /// Whether one at `height` or above clears `key`.
    fn hides(&self, key: &[u8], height: usize) -> bool {
        let above = &self.0[self.0.partition_point(|&(at, _)| at < height)..];
        let stem = above.first().and_then(|_| stem(key)).map(Probe::of);
        above.iter().any(|(_, layer)| layer.clears(key, stem))
    }
}

fn in_direction<I: DoubleEndedIterator>(items: I, direction: Direction) -> Either<I, std::iter::Rev<I>> {
    if direction == Direction::Forward { Either::Left(items) } else { Either::Right(items.rev()) }
}

fn compare(a: &[u8], b: &[u8], direction: Direction) -> Ordering {
    if direction == Direction::Forward { a.cmp(b) } else { b.cmp(a) }
}
