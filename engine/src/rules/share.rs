//! What a project has of the workers, and when it is due more.
//!
//! This is stride scheduling. Workers have [virtual clocks](super::clocks), a free slot goes to the project that is due
//! first, and a claim puts that project's next turn a *stride* later: the larger its weight, the shorter its stride.
//! Two rules make that fair in slots, and not just in claims:
//!
//! - A project that has `n` attempts running is due between `n` and `n + 1` strides from now. So it neither saves turns
//!   while it is idle nor owes any for what has ended, and the slots that projects hold follow their weights to within one.
//! - An attempt that was shorter than the longest of late gives back that part of its stride. So the slot that is left
//!   over, which may be the only one, is shared by time.
//!
//! Each project in a commit costs as much as several tasks that do nothing. So where many projects wait and many slots are
//! free, one whose tasks are quick takes a [batch](largest_batch) of slots at one turn, and may owe that many.

use std::time::Duration;

use porpoise_schema::record::{self, Due, ShareClock};

use super::{clocks::Clocks, scope::SHARED};

/// The stride of weight 1. Every weight up to 16 divides it.
const STRIDE: u64 = 720_720;
/// A shorter attempt counts as this long, so that quick tasks take turns by number and not by chance.
const SHORTEST: Duration = Duration::from_millis(100);
/// An attempt costs at least one in this many parts of a stride.
const PARTS: u64 = 100;

/// The most slots that a project takes at one turn, and the most if its last turn was not a batch.
const MAX_BATCH: usize = 32;
const FIRST_BATCH: usize = 8;

/// The most slots that any project takes at one turn, while so many are free and so many projects wait for them.
pub(crate) fn largest_batch(free: usize, waiting: usize) -> usize {
    match free.min(waiting) / 2 {
        ..FIRST_BATCH => 1,
        half => half.min(MAX_BATCH),
    }
}

pub(crate) struct Share {
    pub settings: record::Project,
    pub accounts: Vec<Account>,
}

/// A project's tasks of one group, on the workers of one class. What it holds in one does not count against it in another.
pub(crate) struct Account {
    pub class: String,
    pub group: String,
    pub turn: Turn,
    /// As the store has it.
    pub stored: Turn,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Turn {
    pub due: Due,
    pub running: i64,
}

impl Turn {
    /// When it is due, within the bounds that its running attempts set.
    pub fn bounded(self, stride: u64, now: u64) -> u64 {
        let earliest = now + self.held(stride);
        let owed = if self.due.is_batched { MAX_BATCH as u64 } else { 1 };
        self.due.at.clamp(earliest, earliest + owed * stride)
    }

    /// How many slots it takes at once. One quick task is often followed by many long ones, so its first batch is small.
    pub fn batch(self, largest: usize) -> usize {
        match self.due {
            Due { is_quick: false, .. } => 1,
            Due { is_batched: false, .. } => largest.min(FIRST_BATCH),
            _ => largest,
        }
    }

    /// How far the attempts that have ended have brought it.
    pub fn progress(self, stride: u64) -> u64 {
        self.due.at.saturating_sub(self.held(stride))
    }

    pub fn after_claim(self, stride: u64, now: u64, is_batched: bool) -> Self {
        Self {
            due: Due { at: self.bounded(stride, now) + stride, is_batched, ..self.due },
            running: self.running + 1,
        }
    }

    /// The strides of its running attempts.
    pub fn held(self, stride: u64) -> u64 {
        self.running.max(0) as u64 * stride
    }
}

impl Share {
    pub fn stride(&self) -> u64 {
        STRIDE / u64::from(self.settings.weight.max(1))
    }

    pub fn running(&self) -> u64 {
        self.accounts.iter().map(|account| account.turn.running).sum::<i64>().max(0) as u64
    }

    /// How many more of its tasks its limit lets run.
    pub fn room(&self) -> usize {
        self.settings
            .limit
            .map_or(usize::MAX, |limit| u64::from(limit).saturating_sub(self.running()) as usize)
    }

    /// The attempts that began before there were projects have no group, and count in each.
    pub fn turn(&self, class: &str, group: &str) -> Turn {
        let stored = |class: &str, group: &str| {
            self.position(class, group).map(|at| self.accounts[at].turn).unwrap_or_default()
        };
        let turn = stored(class, group);
        Turn { running: turn.running + stored(SHARED, "").running, ..turn }
    }

    pub fn account(&mut self, class: &str, group: &str) -> &mut Account {
        let at = self.position(class, group).unwrap_or_else(|| {
            let (turn, stored) = Default::default();
            self.accounts.push(Account { class: class.into(), group: group.into(), turn, stored });
            self.accounts.len() - 1
        });
        &mut self.accounts[at]
    }

    fn position(&self, class: &str, group: &str) -> Option<usize> {
        self.accounts.iter().position(|account| account.class == class && account.group == group)
    }

    /// Gives back what an attempt of this length has not used of the turn that it was charged.
    pub fn refund(&mut self, class: &str, group: &str, length: Duration, clock: &mut ShareClock) {
        let (stride, length) = (self.stride(), length.max(SHORTEST).as_micros() as u64);
        if length >= clock.longest || clock.now > clock.longest_until {
            (clock.longest, clock.longest_until) = (length, clock.now + 2 * stride);
        }
        let parts = (length * PARTS).div_ceil(clock.longest);
        let due = &mut self.account(class, group).turn.due;
        due.at = due.at.saturating_sub(stride * (PARTS - parts) / PARTS);
        due.is_quick = length == SHORTEST.as_micros() as u64;
    }

    /// Brings its turns within their bounds, for the backlog to be in their order. One with nothing running may stay
    /// overdue, since of those that are due now the one that has waited longest goes first.
    pub fn bound(&mut self, clocks: &Clocks, is_contested: bool) {
        for at in 0..self.accounts.len() {
            let Account { class, group, .. } = &self.accounts[at];
            let Some(clock) = clocks.get(class, group).filter(|_| !group.is_empty()) else { continue };
            let turn = self.turn(class, group);
            let due = turn.bounded(self.stride(), clock.now);
            self.accounts[at].turn.due.at =
                if is_contested && turn.running > 0 { due } else { due.min(turn.due.at) };
        }
    }
}
