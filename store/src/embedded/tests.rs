//! The store's files on a [simulated disk](super::disk::simulated), beside a plain map.

mod crashes;
mod damage;

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::{disk::simulated::Simulated, failure::convert, files::Files};
use crate::data::{Direction, Key, Value, Write, Writes};
use crate::error::Error;

type Model = BTreeMap<Key, Value>;
type Random = Xoshiro256PlusPlus;

/// `PORPOISE_TEST_SEEDS` asks for more.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("PORPOISE_TEST_SEEDS").map_or(usual, |seeds| seeds.parse().unwrap())
}

fn commit(files: &mut Files, writes: Writes) -> Result<(), Error> {
    files.stage(writes).and_then(|staged| files.sync(&[staged])).map_err(convert)
}

fn checkpoint(files: &mut Files, is_quiet: bool) {
    if let Some(checkpoint) = files.begin_checkpoint(is_quiet).unwrap() {
        files.end_checkpoint(checkpoint.run().unwrap());
    }
}

fn set(key: u8, bytes: usize) -> Writes {
    Writes { keys: [(vec![key], Write::Set(vec![key; bytes]))].into(), ..Writes::default() }
}

fn all(files: &Files) -> Result<Model, Error> {
    let pairs = files.stack().range(&(vec![]..vec![255]), usize::MAX, Direction::Forward);
    Ok(pairs.map_err(convert)?.into_iter().collect())
}

/// In the order of their numbers. Seven in a row share a stem, and the eighth has none.
fn key(number: u8) -> Key {
    if number.is_multiple_of(8) { vec![number / 8 + 1] } else { vec![number / 8 + 1, 0, number % 8] }
}

/// Some writes to keys below `keys`, which are also made in `model`.
fn some_writes(random: &mut Random, keys: u8, model: &mut Model) -> Writes {
    let mut writes = Writes::default();
    for _ in 0..random.random_range(1..8) {
        let number = random.random_range(0..keys);
        let write = match random.random_range(0..14) {
            0 => {
                let range = key(number)..key(number + random.random_range(1..6));
                model.retain(|key, _| !range.contains(key));
                writes.clear_range(range);
                continue;
            }
            1 | 2 => Write::Clear,
            3 | 4 => Write::Add(random.random()),
            5 => Write::Set(vec![random.random(); random.random_range(0..20_000)]),
            _ => Write::Set(vec![random.random(); random.random_range(0..1500)]),
        };
        let value = write.apply(model.remove(&key(number)).as_deref());
        model.extend(value.map(|value| (key(number), value)));
        writes.push(key(number), write);
    }
    writes
}

#[test]
fn reads_agree_with_a_plain_map() {
    for seed in 0..4 {
        let (mut random, mut model) = (Random::seed_from_u64(seed), Model::new());
        let mut files = Files::open(&Simulated::new(seed).shared()).unwrap();
        for _ in 0..300 {
            commit(&mut files, some_writes(&mut random, 40, &mut model)).unwrap();
            checkpoint(&mut files, random.random_bool(0.1));

            let (start, limit) = (random.random_range(0..40), random.random_range(1..9));
            let range = key(start)..key(start + random.random_range(1..12));
            let expected = model.range(range.clone()).map(|(key, value)| (key.clone(), value.clone()));
            let read = |direction| files.stack().range(&range, limit, direction).unwrap();
            assert_eq!(read(Direction::Forward), Vec::from_iter(expected.clone().take(limit)), "seed {seed}");
            assert_eq!(read(Direction::Backward), Vec::from_iter(expected.rev().take(limit)), "seed {seed}");
            assert_eq!(
                files.stack().get(&key(start)).unwrap().as_ref(),
                model.get(&key(start)),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn commits_are_told_to_wait_for_a_checkpoint_that_falls_behind() {
    let mut files = Files::open(&Simulated::new(0).shared()).unwrap();
    let mut slow = None;
    while !files.is_behind() {
        commit(&mut files, set(1, 1)).unwrap();
        slow = slow.or(files.begin_checkpoint(false).unwrap());
        assert!(files.stack().layers.len() <= 512);
    }
    files.end_checkpoint(slow.unwrap().run().unwrap());
    checkpoint(&mut files, false);
    assert!(files.stack().layers.is_empty());
}

#[test]
fn once_flushed_the_tree_alone_is_the_store() {
    let disk = Simulated::new(0);
    let mut files = Files::open(&disk.shared()).unwrap();
    commit(&mut files, set(1, 1)).unwrap();
    files.flush().unwrap();
    let copy = disk.copy();
    super::files::NAMES[1..].iter().for_each(|name| copy.state().remove(name));
    assert_eq!(all(&Files::open(&copy.shared()).unwrap()).unwrap(), [(vec![1], vec![1])].into());
}
