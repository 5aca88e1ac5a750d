//! Seeded kills, power cuts and failed writes, at any operation: in a commit, a checkpoint, a compaction or a recovery.
//!
//! With no damage besides, the store must always open, and hold every acknowledged commit and nothing half done.

use std::io::ErrorKind;

use super::{super::disk::simulated::Fault, *};

const LIVES: usize = 8;

struct Trial {
    random: Random,
    disk: Simulated,
    /// What the store may hold: the last acknowledged state, and those of commits that have failed since.
    allowed: Vec<Model>,
}

enum Ending {
    Interrupted,
    Violation(String),
}

impl From<Error> for Ending {
    fn from(error: Error) -> Self {
        if let Error::Damaged(_) = error { Self::Violation(error.to_string()) } else { Self::Interrupted }
    }
}

impl Trial {
    /// From one opening until the first error.
    fn live(&mut self) -> Result<(), Ending> {
        let mut files = Files::open(&self.disk.shared())?;
        let mut model = all(&files)?;
        if !self.allowed.contains(&model) {
            return Err(Ending::Violation("it holds what no commit left".into()));
        }
        let mut checkpoint = None;
        for _ in 0..self.random.random_range(0..25) {
            let mut writes = some_writes(&mut self.random, 40, &mut model);
            // Now and then the log's file has to grow.
            if self.random.random_bool(0.02) {
                writes.push(vec![99], Write::Set(vec![1; 300_000]));
                model.insert(vec![99], vec![1; 300_000]);
            }
            self.allowed.push(model.clone());
            commit(&mut files, writes)?;
            self.allowed = vec![model.clone()];
            // It runs some commits after it was begun, as its thread would.
            checkpoint =
                checkpoint.or(files.begin_checkpoint(self.random.random_bool(0.3)).map_err(convert)?);
            if let Some(checkpoint) = checkpoint.take_if(|_| self.random.random()) {
                files.end_checkpoint(checkpoint.run()?);
            }
        }
        match self.random.random_range(0..4) {
            0 if checkpoint.is_none() => files.compact().map_err(convert)?,
            1 if checkpoint.is_none() => drop(files.flush().map_err(convert)?),
            _ => self.disk.state().fault = Some((0, Fault::Stop)),
        }
        Ok(())
    }
}

fn run(seed: u64, ignored_syncs: Option<&'static str>) -> Result<(), String> {
    let mut trial = Trial {
        random: Random::seed_from_u64(seed),
        disk: Simulated::new(seed),
        allowed: vec![Model::new()],
    };
    trial.disk.state().ignored_syncs = ignored_syncs;
    for life in 0..=LIVES {
        let faults =
            [Fault::Stop, Fault::Stop, Fault::Once(ErrorKind::Other), Fault::Once(ErrorKind::StorageFull)];
        let fault = faults[trial.random.random_range(0..faults.len())];
        // A short life ends during its recovery.
        let longest = [60, 400][trial.random.random_range(0..2)];
        trial.disk.state().fault = (life < LIVES).then(|| (trial.random.random_range(0..longest), fault));
        match trial.live() {
            Err(Ending::Violation(violation)) => {
                return Err(format!("seed {seed}, life {life}: {violation}"));
            }
            Err(Ending::Interrupted) if life == LIVES => {
                return Err(format!("seed {seed}: it does not recover"));
            }
            _ => trial.disk.restart(trial.random.random_bool(0.7)),
        }
    }
    Ok(())
}

#[test]
fn every_acknowledged_commit_survives() {
    seeds(100).for_each(|seed| run(seed, None).unwrap());
}

#[test]
fn a_sync_that_is_left_out_is_caught() {
    for planted in ["store.log.0", "store.log.1", "store.redb", "store.new", "/"] {
        assert!((0..100).any(|seed| run(seed, Some(planted)).is_err()), "{planted}");
    }
}

/// A sync that fails leaves pages in the system's cache that will never reach the disk.
#[test]
fn a_failure_at_each_step_of_a_compaction_and_then_a_power_cut_lose_nothing() {
    let disk = Simulated::new(0);
    let mut files = Files::open(&disk.shared()).unwrap();
    (0..12).for_each(|key| commit(&mut files, set(key, 3000)).unwrap());
    checkpoint(&mut files, true);
    commit(&mut files, Writes { cleared: vec![vec![0]..vec![9]], ..Writes::default() }).unwrap();
    let model = all(&files).unwrap();
    files.flush().unwrap();
    for fail_at in 0.. {
        let disk = disk.copy();
        disk.state().reseed(fail_at.into());
        let files = Files::open(&disk.shared()).unwrap();
        disk.state().fault = Some((fail_at, Fault::Once(ErrorKind::Other)));
        let _ = files.compact();
        if disk.state().fault.is_some() {
            return assert!(fail_at > 30);
        }
        let mut files = Files::open(&disk.shared()).unwrap();
        files.begin().unwrap();
        let disk = disk.copy();
        disk.restart(true);
        assert!(Files::open(&disk.shared()).and_then(|it| all(&it)).as_ref() == Ok(&model), "{fail_at}");
    }
}

/// What a killed process has left in the system's cache must be on disk before its successor builds on it.
#[test]
fn a_kill_at_each_step_of_a_checkpoint_and_then_a_power_cut_lose_nothing() {
    for kill_at in 0.. {
        let disk = Simulated::new(0);
        let mut files = Files::open(&disk.shared()).unwrap();
        for key in [1, 2, 1, 2] {
            checkpoint(&mut files, true);
            commit(&mut files, set(key, 3000)).unwrap();
        }
        let (model, last) = (all(&files).unwrap(), files.begin_checkpoint(true).unwrap().unwrap());
        disk.state().fault = Some((kill_at, Fault::Stop));
        if last.run().is_ok() {
            return assert!(kill_at > 10);
        }
        drop(files);
        disk.restart(false);
        for cut_at in 0..24 {
            let disk = disk.copy();
            disk.state().reseed(cut_at.into());
            let mut files = Files::open(&disk.shared()).unwrap();
            disk.state().fault = Some((cut_at, Fault::Stop));
            let _ = files.begin();
            drop(files);
            disk.restart(true);
            assert_eq!(
                Files::open(&disk.shared()).and_then(|it| all(&it)).as_ref(),
                Ok(&model),
                "{kill_at}, {cut_at}"
            );
        }
    }
}
