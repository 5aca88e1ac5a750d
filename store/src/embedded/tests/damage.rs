//! Files that have been changed, cut or removed from outside.

use super::super::files::NAMES;
use super::super::salvage::{Loss, salvage};
use super::*;

/// A store with commits in its tree and in both files of its log, and its state after each commit.
fn store(is_closed: bool) -> (Simulated, Vec<Model>) {
    let (mut random, mut model, disk) = (Random::seed_from_u64(1), Model::new(), Simulated::new(1));
    let (mut files, mut states, mut unfinished) = (Files::open(&disk.shared()).unwrap(), Vec::new(), None);
    for count in 0..120 {
        commit(&mut files, some_writes(&mut random, 200, &mut model)).unwrap();
        states.push(model.clone());
        checkpoint(&mut files, count % 10 == 0);
        if count == 114 && !is_closed {
            unfinished = files.begin_checkpoint(true).unwrap();
        }
    }
    if unfinished.is_some() {
        return (disk.copy(), states);
    }
    files.flush().unwrap();
    drop(files);
    (disk, states)
}

/// Returns the loss, or `None` if the damage was harmless.
fn check(disk: &Simulated, name: &str, states: &[Model]) -> Option<Loss> {
    let before = disk.state().contents();
    let refusal = match Files::open(&disk.shared()) {
        Ok(mut files) => {
            commit(&mut files, set(250, 1)).unwrap();
            files.flush().unwrap();
            let mut expected = states.last().unwrap().clone();
            expected.insert(vec![250], vec![250]);
            assert!(all(&files).unwrap() == expected, "{name}: it opened with other contents");
            return None;
        }
        Err(refusal) => refusal,
    };
    assert!(matches!(&refusal, Error::Damaged(damage) if damage.contains(name)), "{name}: {refusal}");
    assert!(disk.state().contents() == before, "{name}: a store that was refused has changed");

    let repaired = Simulated::new(0);
    let loss = salvage(disk, &repaired).unwrap();
    let (saved, expected) = (all(&Files::open(&repaired.shared()).unwrap()).unwrap(), states.iter().rev());
    let expected = expected.clone().nth(loss.commits as usize).unwrap();
    for key in (0..255).map(|key| vec![key]) {
        let is_gone = !saved.contains_key(&key) && loss.ranges.iter().any(|range| range.contains(&key));
        assert!(is_gone || saved.get(&key) == expected.get(&key), "{name}: key {key:?} after {loss:?}");
    }
    Some(loss)
}

#[test]
fn a_flipped_bit_or_a_zeroed_page_is_harmless_or_refused_and_then_salvaged() {
    let (stores, mut refused) = ([store(false), store(true)], 0);
    for seed in seeds(200) {
        let (mut random, (disk, states)) = (Random::seed_from_u64(seed), &stores[seed as usize % 2]);
        let (disk, name) = (disk.copy(), NAMES[[0, 0, 0, 1, 2, 3, 4][random.random_range(0..7)]]);
        let (mut state, flips) = (disk.state(), random.random::<bool>());
        let bytes = state.bytes(name);
        let used: Vec<_> = bytes.chunks_mut(4096).filter(|page| **page != [0; 4096]).collect();
        let chosen = if random.random_bool(0.1) { 0 } else { random.random_range(0..used.len()) };
        let page = used.into_iter().nth(chosen).unwrap();
        if flips {
            let end = page.iter().rposition(|&byte| byte != 0).unwrap();
            page[random.random_range(0..=end)] ^= 1 << random.random_range(0..8);
        } else {
            page.fill(0);
        }
        drop(state);
        if let Some(loss) = check(&disk, name, states) {
            refused += 1;
            let is_whole = loss.ranges.is_empty() && loss.commits == 0;
            assert!(
                is_whole || !(flips && name == NAMES[0]),
                "seed {seed}: a bit of the tree was not put right"
            );
        }
    }
    assert!(refused > 20, "only {refused} were refused");
}

#[test]
fn every_bit_of_the_trees_header_can_flip_unnoticed() {
    let (disk, states) = store(false);
    for bit in (64..256).chain((256..8 * 320).step_by(97)) {
        let disk = disk.copy();
        disk.state().bytes(NAMES[0])[bit / 8] ^= 1 << (bit % 8);
        assert!(all(&Files::open(&disk.shared()).unwrap()).unwrap() == states[119], "bit {bit}");
    }
}

#[test]
fn after_a_crash_a_file_that_is_missing_empty_or_short_is_refused_by_name() {
    let (disk, states) = store(false);
    for name in NAMES {
        let len = disk.state().bytes(name).len();
        for cut in [None, Some(0), Some(len / 2), Some(len - 1), Some(len.min(8192) - 1)] {
            let disk = disk.copy();
            match cut {
                None => disk.state().remove(name),
                Some(len) => disk.state().bytes(name).truncate(len),
            }
            let holds_data = name != "store.sums" && name != "store.count";
            assert_eq!(check(&disk, name, &states).is_some(), holds_data, "{name} at {cut:?}");
        }
    }
}

/// After three commits of two blocks each.
fn short_log() -> Simulated {
    let disk = Simulated::new(0);
    let mut files = Files::open(&disk.shared()).unwrap();
    (1..=3).for_each(|key| commit(&mut files, set(key, 5000)).unwrap());
    disk.copy()
}

#[test]
fn a_last_record_that_was_acknowledged_does_not_pass_for_torn() {
    let disk = short_log();
    disk.state().bytes("store.log.0")[6 * 4096] ^= 1;
    let refusal = Files::open(&disk.shared()).err().unwrap().to_string();
    assert!(refusal.contains("record 2 is damaged or gone, in store.log.0"), "{refusal}");
}

#[test]
fn without_its_count_a_log_still_shows_a_gap_and_a_missing_file() {
    let disk = short_log();
    disk.state().remove("store.count");
    let cut = disk.copy();
    cut.state().bytes("store.log.0").truncate(5 * 4096);
    assert!(matches!(Files::open(&cut.shared()), Err(Error::Damaged(_))));
    assert!(salvage(&cut, &Simulated::new(0)).unwrap().is_count_unknown);

    disk.state().bytes("store.log.0")[4 * 4096] ^= 1;
    assert!(matches!(Files::open(&disk.shared()), Err(Error::Damaged(_))));
    let loss = salvage(&disk, &Simulated::new(0)).unwrap();
    assert_eq!((loss.commits, loss.undone), (2, vec![vec![3]]));
}

#[test]
fn a_tree_from_an_earlier_day_is_refused() {
    let (disk, _) = store(true);
    let earlier = disk.state().bytes("store.redb").clone();
    let mut files = Files::open(&disk.shared()).unwrap();
    commit(&mut files, set(1, 1)).unwrap();
    files.flush().unwrap();
    drop(files);
    *disk.state().bytes("store.redb") = earlier;
    let refusal = Files::open(&disk.shared()).err().unwrap().to_string();
    assert!(refusal.contains("store.redb is older"), "{refusal}");
}

#[test]
fn a_bad_sector_costs_at_most_what_follows_it_in_the_log() {
    let (disk, states) = store(false);
    for (name, byte) in [("store.count", 0), ("store.sums", 0), ("store.log.0", 0), ("store.log.1", 4096)] {
        let disk = disk.copy();
        disk.state().bad_sector = Some((name, byte));
        assert_eq!(check(&disk, name, &states).is_some(), name.contains("log"), "{name}");
    }
}

#[test]
fn a_salvage_that_cannot_find_the_logs_position_says_that_it_does_not_know() {
    let (disk, _) = store(true);
    disk.state().remove("store.log.0");
    // A leaf of one row, which starts with the salt of a closed log.
    let is_position = |page: &[u8]| page[0] == 1 && page[2..8] == [1, 0, 0, 0, 0, 0];
    disk.state()
        .bytes("store.redb")
        .chunks_mut(4096)
        .filter(|page| is_position(page))
        .for_each(|page| page.fill(0));
    let loss = salvage(&disk, &Simulated::new(0)).unwrap();
    assert!(loss.is_count_unknown && loss.commits == 0 && loss.ranges.is_empty(), "{loss:?}");
}
