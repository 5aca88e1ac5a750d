//! A disk in memory that fails when told to, and at a power cut tears, reorders and forgets what was not synced.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::{fmt, sync::Arc};

use parking_lot::{Mutex, MutexGuard};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::{Disk, DiskFile, Handle};

const SECTOR: usize = 512;
const BLOCK: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// This and every later operation fails, until [`Simulated::restart`].
    Stop,
    /// One operation fails. A write is then partly done, and a sync forgets what it was to write, as Linux does.
    Once(ErrorKind),
}

#[derive(Clone)]
pub struct Simulated(Arc<Mutex<State>>);

#[derive(Clone)]
pub struct State {
    random: Xoshiro256PlusPlus,
    files: Vec<Contents>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    /// After so many more changes and syncs.
    pub fault: Option<(u32, Fault)>,
    /// The most bytes that all files may take.
    pub space: usize,
    /// Reads of this byte of this file fail, until it is written.
    pub bad_sector: Option<(&'static str, usize)>,
    /// A planted fault: syncs of the files whose names start so, or of the folder for "/", do nothing.
    pub ignored_syncs: Option<&'static str>,
}

#[derive(Clone, Default)]
struct Contents {
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
    blocks: BTreeSet<usize>,
}

#[derive(Clone)]
enum Change {
    /// Within one sector.
    Write(usize, Vec<u8>),
    Len(usize),
}

impl Change {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Self::Len(len) if *len <= file.len() => file.truncate(*len),
            Self::Len(len) => file.extend_from_slice(&vec![0; len - file.len()]),
            Self::Write(at, bytes) => {
                Self::Len(file.len().max(at + bytes.len())).apply(file);
                file[*at..at + bytes.len()].copy_from_slice(bytes);
            }
        }
    }
}

impl Contents {
    fn change(&mut self, change: Change) {
        change.apply(&mut self.cached);
        self.unsynced.push(change);
    }
}

impl State {
    fn step(&mut self) -> io::Result<()> {
        match &mut self.fault {
            None => return Ok(()),
            Some((0, Fault::Stop)) => return Err(io::Error::other("the process is gone")),
            &mut Some((0, Fault::Once(kind))) => {
                self.fault = None;
                return Err(kind.into());
            }
            Some((left, _)) => *left -= 1,
        }
        Ok(())
    }

    fn is_stopped(&self) -> bool {
        self.fault == Some((0, Fault::Stop))
    }

    fn take_space(&mut self, file: usize, bytes: std::ops::Range<usize>) -> io::Result<()> {
        let mut free = (self.space / BLOCK).saturating_sub(self.used() / BLOCK);
        for block in bytes.start / BLOCK..bytes.end.div_ceil(BLOCK) {
            if !self.files[file].blocks.contains(&block) {
                free = free.checked_sub(1).ok_or(ErrorKind::StorageFull)?;
                self.files[file].blocks.insert(block);
            }
        }
        Ok(())
    }

    pub fn reseed(&mut self, seed: u64) {
        self.random = Xoshiro256PlusPlus::seed_from_u64(seed);
    }

    fn used(&self) -> usize {
        self.files.iter().map(|file| file.blocks.len() * BLOCK).sum()
    }

    /// What a process would read, by name.
    pub fn contents(&self) -> BTreeMap<String, Vec<u8>> {
        self.names.iter().map(|(name, &file)| (name.clone(), self.files[file].cached.clone())).collect()
    }

    pub fn bytes(&mut self, name: &str) -> &mut Vec<u8> {
        &mut self.files[self.names[name]].cached
    }

    pub fn remove(&mut self, name: &str) {
        self.names.remove(name);
    }
}

impl Simulated {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
            files: Vec::new(),
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            fault: None,
            space: 1 << 40,
            bad_sector: None,
            ignored_syncs: None,
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    pub fn shared(&self) -> Arc<dyn Disk> {
        Arc::new(self.clone())
    }

    /// Another disk, as `kill -9` would leave this one now.
    pub fn copy(&self) -> Self {
        Self(Arc::new(Mutex::new(self.state().clone())))
    }

    /// Without a power cut, what was not synced is still in the system's cache.
    pub fn restart(&self, has_lost_power: bool) {
        let State { random, files, names, durable_names, fault, .. } = &mut *self.state();
        *fault = None;
        if !has_lost_power {
            return;
        }
        for file in files {
            let share = [0.0, 0.5, 0.95, 1.0][random.random_range(0..4)];
            for change in file.unsynced.drain(..).filter(|_| random.random_bool(share)) {
                change.apply(&mut file.durable);
            }
            file.cached = file.durable.clone();
        }
        durable_names.extend(names.clone().into_iter().filter(|_| random.random()));
        // A file that was renamed has one of its two names.
        durable_names.retain(|name, _| names.contains_key(name));
        *names = durable_names.clone();
    }

    fn handle(&self, name: &str, file: usize) -> Handle {
        Arc::new(File { disk: self.clone(), name: name.into(), file })
    }
}

impl Disk for Simulated {
    fn open(&self, name: &str) -> io::Result<Option<Handle>> {
        Ok(self.state().names.get(name).map(|&file| self.handle(name, file)))
    }

    fn create(&self, name: &str) -> io::Result<Handle> {
        let mut state = self.state();
        state.step()?;
        let State { files, names, .. } = &mut *state;
        let file = *names.entry(name.into()).or_insert_with(|| {
            files.push(Contents::default());
            files.len() - 1
        });
        Ok(self.handle(name, file))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.state();
        state.step()?;
        let file = state.names.remove(from).ok_or(ErrorKind::NotFound)?;
        state.names.insert(to.into(), file);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.state();
        state.step()?;
        if state.ignored_syncs != Some("/") {
            state.durable_names = state.names.clone();
        }
        Ok(())
    }

    fn capacity(&self) -> io::Result<u64> {
        Ok(self.state().space.min(16 << 20) as u64)
    }
}

struct File {
    disk: Simulated,
    name: String,
    file: usize,
}

impl File {
    fn touches(&self, (name, byte): (&str, usize), start: usize, len: usize) -> bool {
        self.name == name && (start..start + len).contains(&byte)
    }
}

impl fmt::Debug for File {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.name)
    }
}

impl DiskFile for File {
    fn len(&self) -> io::Result<u64> {
        Ok(self.disk.state().files[self.file].cached.len() as u64)
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let (state, start) = (self.disk.state(), offset as usize);
        if state.bad_sector.is_some_and(|bad| self.touches(bad, start, bytes.len())) {
            return Err(io::Error::other("a bad sector"));
        }
        let stored = state.files[self.file].cached.get(start..start + bytes.len());
        bytes.copy_from_slice(stored.ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write(&self, offset: u64, mut bytes: &[u8]) -> io::Result<()> {
        let (mut state, mut at) = (self.disk.state(), offset as usize);
        state.take_space(self.file, at..at + bytes.len())?;
        state.bad_sector.take_if(|bad| self.touches(*bad, at, bytes.len()));
        let (was_stopped, result) = (state.is_stopped(), state.step());
        if result.is_err() {
            let sectors = if was_stopped { 0 } else { state.random.random_range(0..=bytes.len() / SECTOR) };
            bytes = &bytes[..sectors * SECTOR];
        }
        while let Some(piece) =
            bytes.split_off(..bytes.len().min(SECTOR - at % SECTOR)).filter(|it| !it.is_empty())
        {
            state.files[self.file].change(Change::Write(at, piece.to_vec()));
            at += piece.len();
        }
        result
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        let mut state = self.disk.state();
        state.step()?;
        let file = &mut state.files[self.file];
        file.blocks.split_off(&(len as usize).div_ceil(BLOCK));
        file.change(Change::Len(len as usize));
        Ok(())
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        let old = self.len()?;
        self.disk.state().take_space(self.file, old as usize..len as usize)?;
        self.set_len(len.max(old))
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.state();
        let is_ignored = state.ignored_syncs.is_some_and(|start| self.name.starts_with(start));
        let (was_stopped, result) = (state.is_stopped(), state.step());
        if !was_stopped && !is_ignored {
            let State { files, random, .. } = &mut *state;
            let file = &mut files[self.file];
            for change in file.unsynced.drain(..) {
                if result.is_ok() || matches!(change, Change::Len(_)) || random.random() {
                    change.apply(&mut file.durable);
                }
            }
        }
        result
    }
}
