//! Commits that are in the log and not yet in the tree, and how reads see through them.

use std::{cmp::Ordering, ops::Bound, sync::Arc};

use itertools::{Either, Itertools};
use redb::{ReadOnlyTable, ReadableTable};

use super::filter::{Filter, Newest, Probe, common_stem, probes, stem};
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
    pub(super) fn new(writes: Writes) -> Self {
        Self::with_probes(writes).0
    }

    fn with_probes(mut writes: Writes) -> (Self, Vec<Probe>) {
        let ranges = writes.cleared.into_iter().sorted_by(|a, b| a.start.cmp(&b.start));
        let joined = ranges
            .coalesce(|a, b| if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) });
        writes.cleared = joined.collect();
        let clears = match &writes.cleared[..] {
            [] => Clears::Nothing,
            ranges if ranges.iter().all(|range| common_stem(range).is_some()) => Clears::WithinStems,
            _ => Clears::Anything,
        };
        let probes = probes(&writes);
        (Self { filter: Filter::of(&probes), writes: Arc::new(writes), clears }, probes)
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
    /// Layers are numbered from 1, and this many have gone into the tree.
    settled: u64,
    newest: Arc<Newest>,
    /// The numbers of the last layer that clears any range, and of the last that [clears anything](Clears::Anything).
    last_clearing: u64,
    last_clearing_anything: u64,
}

impl Stack {
    pub(super) fn new(tree: Arc<Table>) -> Self {
        let newest = Arc::new(Newest::new());
        Self { tree, layers: Vec::new(), settled: 0, newest, last_clearing: 0, last_clearing_anything: 0 }
    }

    /// `tree` holds this many of the layers, from the bottom.
    pub(super) fn settle(&mut self, tree: Arc<Table>, layers: usize) {
        self.layers.drain(..layers);
        (self.tree, self.settled) = (tree, self.settled + layers as u64);
    }

    /// Those up to the one of this number, and any that may clear anything.
    fn layers_to(&self, number: u64) -> &[Arc<Layer>] {
        let count = number.max(self.last_clearing_anything).saturating_sub(self.settled);
        &self.layers[..count.min(self.layers.len() as u64) as usize]
    }

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<Value>, redb::Error> {
        let (probe, stem) =
            (Probe::of(key), (self.last_clearing > self.settled).then(|| stem(key)).flatten().map(Probe::of));
        let cleared_in = stem.map_or(0, |stem| self.newest.get(stem).min(self.last_clearing));
        for layer in self.layers_to(self.newest.get(probe).max(cleared_in)).iter().rev() {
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
        let layers = self.layers_to(stem.map_or(u64::MAX, |stem| self.newest.get(stem)));
        let layers = layers.iter().map(Arc::as_ref).filter(|layer| {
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
        let ((layer, probes), number) =
            (Layer::with_probes(writes), self.settled + self.layers.len() as u64 + 1);
        self.newest.add(&probes, number);
        match layer.clears {
            Clears::Nothing => {}
            Clears::WithinStems => self.last_clearing = number,
            Clears::Anything => (self.last_clearing, self.last_clearing_anything) = (number, number),
        }
        Ok(self.layers.push_mut(Arc::new(layer)))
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
