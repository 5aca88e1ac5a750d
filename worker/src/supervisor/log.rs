//! The way from an attempt's output to its log: through the masker and the limit, into the spool.

use std::{fs::File, mem, os::unix::fs::FileExt};

use super::log_limit::LogLimiter;
use super::mask::{self, Masker};

/// The start of a log is held for this many milliseconds, up to this size. That of a quick attempt then travels in
/// its report, and never meets the disk.
const HELD_FOR: u64 = 20;
const HELD_BYTES: usize = 4 << 10;

pub(super) struct Log<'a> {
    masker: mask::Stream<'a>,
    limiter: LogLimiter,
    spool: &'a File,
    spooled: u64,
    held: Vec<u8>,
    /// `None` once the spool is in use.
    held_until: Option<u64>,
}

impl<'a> Log<'a> {
    pub fn new(masker: &'a Masker, limit: u64, spool: &'a File, now: u64) -> Self {
        let (masker, limiter) = (masker.stream(), LogLimiter::new(limit));
        Self { masker, limiter, spool, spooled: 0, held: Vec::new(), held_until: Some(now + HELD_FOR) }
    }

    pub fn push(&mut self, output: Vec<u8>, now: u64) {
        self.held.extend(self.masker.push(output));
        self.handle_time(now);
    }

    /// When [`handle_time`](Self::handle_time) has something to do.
    pub fn deadline(&self) -> Option<u64> {
        self.held_until.filter(|_| !self.held.is_empty())
    }

    pub fn handle_time(&mut self, now: u64) {
        self.held_until = self.held_until.filter(|&until| now < until && self.held.len() <= HELD_BYTES);
        if self.held_until.is_none() && !self.held.is_empty() {
            self.limiter.push(&mem::take(&mut self.held), |text| {
                self.spool.write_all_at(text.as_bytes(), self.spooled)?;
                self.spooled += text.len() as u64;
                Ok(())
            });
        }
    }

    /// What follows the spool.
    pub fn finish(mut self) -> Vec<u8> {
        self.held.extend(self.masker.finish());
        let mut ending = String::new();
        self.limiter.push(&self.held, |text| {
            ending.push_str(text);
            Ok(())
        });
        (ending + &self.limiter.finish()).into_bytes()
    }
}
