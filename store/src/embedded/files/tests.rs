use std::{collections::BTreeMap, fs, os::unix::fs::FileExt};

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use tempfile::{TempDir, tempdir};

use super::*;
use crate::{Direction, Pair, Write};

fn commit(files: &mut Files, writes: Writes) {
    let staged = files.stage(writes).unwrap();
    files.sync(&[staged]).unwrap();
}

fn set(key: u8, bytes: usize) -> Writes {
    Writes { keys: [(vec![key], Write::Set(vec![key; bytes]))].into(), ..Writes::default() }
}

fn all(files: &Files) -> Vec<Pair> {
    files.stack().range(&(vec![]..vec![255]), usize::MAX, Direction::Forward).unwrap()
}

fn keys_in(folder: &TempDir) -> Vec<u8> {
    all(&Files::open(folder.path()).unwrap()).into_iter().map(|(key, _)| key[0]).collect()
}

/// The files as a crash would leave them now.
fn crashed(folder: &TempDir) -> TempDir {
    let copy = tempdir().unwrap();
    for file in folder.path().read_dir().unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    copy
}

/// After three commits of two blocks each, with one byte changed.
fn damaged_at(offset: u64) -> TempDir {
    let folder = tempdir().unwrap();
    let mut files = Files::open(folder.path()).unwrap();
    (1..=3).for_each(|key| commit(&mut files, set(key, 5000)));
    let copy = crashed(&folder);
    let log = fs::File::options().write(true).open(copy.path().join("store.log.0")).unwrap();
    log.write_all_at(&[0xee], offset).unwrap();
    copy
}

#[test]
fn a_torn_last_record_is_dropped_and_written_over() {
    let folder = damaged_at(5 * 4096);
    assert_eq!(keys_in(&folder), [1, 2]);
    let mut files = Files::open(folder.path()).unwrap();
    commit(&mut files, set(4, 1));
    assert_eq!(keys_in(&crashed(&folder)), [1, 2, 4]);
}

#[test]
fn damage_before_the_last_record_is_refused() {
    let error = Files::open(damaged_at(3 * 4096).path()).err().unwrap();
    assert!(error.to_string().contains("record 1 of its log is damaged"), "{error}");
}

#[test]
fn a_crash_before_the_tree_has_a_turn_replays_both_files() {
    let folder = tempdir().unwrap();
    let mut files = Files::open(folder.path()).unwrap();
    commit(&mut files, set(1, 1));
    files.log.as_mut().unwrap().turn().unwrap();
    commit(&mut files, set(2, 1));
    assert_eq!(keys_in(&crashed(&folder)), [1, 2]);
}

#[test]
fn once_settled_the_tree_alone_is_the_store() {
    let folder = tempdir().unwrap();
    let mut files = Files::open(folder.path()).unwrap();
    commit(&mut files, set(1, 1));
    files.settle().unwrap();
    let copy = tempdir().unwrap();
    fs::copy(folder.path().join("store.redb"), copy.path().join("store.redb")).unwrap();
    assert_eq!(keys_in(&copy), [1]);
}

#[test]
fn the_layers_stay_few_however_many_commits_come() {
    let folder = tempdir().unwrap();
    let mut files = Files::open(folder.path()).unwrap();
    for _ in 0..12 * LAYERS {
        commit(&mut files, set(1, 1));
        files.tend(false).unwrap();
        assert!(files.stack.layers.len() <= 2 * SLACK * LAYERS);
    }
}

#[test]
fn reads_and_crashes_agree_with_a_plain_map() {
    for seed in 0..4 {
        let (mut random, folder) = (Xoshiro256PlusPlus::seed_from_u64(seed), tempdir().unwrap());
        let (mut files, mut model) = (Files::open(folder.path()).unwrap(), BTreeMap::new());
        for _ in 0..300 {
            let mut writes = Writes::default();
            for _ in 0..random.random_range(1..8) {
                let key = random.random_range(0..40);
                let write = match random.random_range(0..7) {
                    0 => {
                        let range = vec![key]..vec![key + random.random_range(1..9)];
                        model.retain(|key, _| !range.contains(key));
                        writes.clear_range(range);
                        continue;
                    }
                    1 => Write::Clear,
                    2 => Write::Add(random.random()),
                    _ => Write::Set(vec![random.random(); random.random_range(0..3000)]),
                };
                model.extend(
                    write.apply(model.clone().get(&vec![key]).map(Vec::as_slice)).map(|it| (vec![key], it)),
                );
                model.retain(|held, _| *held != [key] || write != Write::Clear);
                writes.push(vec![key], write);
            }
            commit(&mut files, writes);
            files.tend(random.random_bool(0.1)).unwrap();

            let (start, limit) = (random.random_range(0..40), random.random_range(1..9));
            let range = vec![start]..vec![start + random.random_range(1..20)];
            let expected = model.range(range.clone()).map(|(key, value)| (key.clone(), value.clone()));
            let read = |direction| files.stack().range(&range, limit, direction).unwrap();
            assert_eq!(read(Direction::Forward), Vec::from_iter(expected.clone().take(limit)), "seed {seed}");
            assert_eq!(read(Direction::Backward), Vec::from_iter(expected.rev().take(limit)), "seed {seed}");
            assert_eq!(files.stack().get(&[start]).unwrap().as_ref(), model.get(&vec![start]), "seed {seed}");

            if random.random_bool(0.05) {
                files.finish_absorbing().unwrap();
                let copy = crashed(&folder);
                assert_eq!(
                    all(&Files::open(copy.path()).unwrap()),
                    Vec::from_iter(model.clone()),
                    "seed {seed}"
                );
            } else if random.random_bool(0.02) {
                drop(files);
                files = Files::open(folder.path()).unwrap();
            }
        }
    }
}
