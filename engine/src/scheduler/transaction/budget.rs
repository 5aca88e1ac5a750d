//! How much work one transaction may do. What is left after that goes under timers that are due at once.

use std::time::Duration;

use porpoise_store::Transaction;

/// How many tasks it may visit along edges or in a sweep.
const VISITS: usize = 2048;
/// The budget also ends at this age, or once the transaction is large, well inside the store's limits, so that
/// a slow store or a costly expression makes pages smaller instead of failing the same page for ever.
const MAX_AGE: Duration = Duration::from_millis(500);
/// One large result must not put off its own successor, so the first few visits heed only this size.
const FIRST_VISITS: usize = 32;
const FIRST_VISITS_BYTES: usize = 4 << 20;

pub(crate) struct Budget<'a> {
    tx: &'a Transaction,
    left: usize,
}

impl<'a> Budget<'a> {
    pub fn new(tx: &'a Transaction) -> Self {
        Self { tx, left: VISITS }
    }

    /// In visits.
    pub fn left(&self) -> usize {
        self.left
    }

    pub fn is_spent(&self) -> bool {
        self.left == 0
    }

    pub fn is_too_large(&self) -> bool {
        if VISITS - self.left < FIRST_VISITS {
            self.tx.size() > FIRST_VISITS_BYTES
        } else {
            self.tx.is_large()
        }
    }

    pub fn is_too_old(&self) -> bool {
        self.tx.age() > MAX_AGE
    }

    pub fn spend(&mut self, visits: usize) {
        let is_over = self.is_too_old() || self.is_too_large();
        self.left = if is_over { 0 } else { self.left.saturating_sub(visits) };
    }
}
