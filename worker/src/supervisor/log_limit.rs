//! Turns a stream of bytes into a log: valid UTF-8, and no longer than its limit.

use std::{io, mem};

use porpoise_proto::MAX_LOG_BYTES;

/// How much of a cut log's end is kept, since that is where a failure shows.
const TAIL: u64 = 64 << 10;
/// Space for the line that marks the cut.
const MARKER: u64 = 1 << 10;

/// Passes the head of the log on as it comes, and keeps back only its end.
#[derive(Default)]
pub(super) struct LogLimiter {
    /// The start of a character that the last read split.
    partial: Vec<u8>,
    /// What the head may still take.
    remaining: u64,
    tail: String,
    tail_limit: usize,
    cut: u64,
    limit: u64,
    /// Set if that, and not the limit, is why the log is cut.
    disk_error: Option<io::Error>,
}

impl LogLimiter {
    pub fn new(limit: u64) -> Self {
        let kept = limit.min(MAX_LOG_BYTES - MARKER);
        let tail = TAIL.min(kept / 2);
        Self { remaining: kept - tail, tail_limit: tail as usize, limit, ..Self::default() }
    }

    /// If `write_head` fails the head ends there, and the task goes on.
    pub fn push(&mut self, bytes: &[u8], write_head: impl FnOnce(&str) -> io::Result<()>) {
        let text = self.decode(bytes);
        let mut head = text.floor_char_boundary(self.remaining.min(text.len() as u64) as usize);
        self.remaining -= head as u64;
        if head < text.len() {
            // A character that does not fit leaves a few bytes, which go to the tail.
            self.tail_limit += mem::take(&mut self.remaining) as usize;
        }
        if head > 0
            && let Err(error) = write_head(&text[..head])
        {
            self.disk_error = Some(error);
            (head, self.remaining) = (0, 0);
        }
        self.tail.push_str(&text[head..]);
        if self.tail.len() > self.tail_limit * 2 {
            self.trim();
        }
    }

    /// What follows the head.
    pub fn finish(mut self) -> String {
        if !self.partial.is_empty() {
            self.tail.push(char::REPLACEMENT_CHARACTER);
        }
        self.trim();
        let why = match &self.disk_error {
            _ if self.cut == 0 => return self.tail,
            Some(error) => format!("the worker cannot write to its disk: {error}"),
            None => format!("the log is over the worker's --log-limit of {} bytes", self.limit),
        };
        format!("\n[porpoise: {} bytes cut here: {why}]\n{}", self.cut, self.tail)
    }

    fn trim(&mut self) {
        let excess = self.tail.ceil_char_boundary(self.tail.len().saturating_sub(self.tail_limit));
        self.tail.drain(..excess);
        self.cut += excess as u64;
    }

    /// Invalid bytes become U+FFFD. So does NUL, which makes most tools take a log for binary.
    fn decode(&mut self, bytes: &[u8]) -> String {
        let mut whole = mem::take(&mut self.partial);
        whole.extend_from_slice(bytes);
        self.partial = whole.split_off(whole_characters(&whole));
        let text =
            String::from_utf8(whole).unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into());
        if text.contains('\0') { text.replace('\0', "\u{FFFD}") } else { text }
    }
}

/// The length of `bytes` without the start of a character at its end.
pub(crate) fn whole_characters(bytes: &[u8]) -> usize {
    let unfinished = |start: &usize| {
        str::from_utf8(&bytes[*start..]).is_err_and(|bad| bad.valid_up_to() == 0 && bad.error_len().is_none())
    };
    (bytes.len().saturating_sub(3)..bytes.len()).find(unfinished).unwrap_or(bytes.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(limit: u64, bytes: &[u8], read: usize) -> String {
        let (mut limiter, mut head) = (LogLimiter::new(limit), String::new());
        for chunk in bytes.chunks(read) {
            limiter.push(chunk, |text| {
                head.push_str(text);
                Ok(())
            });
        }
        head + &limiter.finish()
    }

    #[test]
    fn the_log_does_not_depend_on_where_reads_fall() {
        let bytes = ["é汉🐬".as_bytes(), b"\xff\0\xed\xa0\x80 \xe6\xb1 end\xf0\x9f"].concat();
        let expected = String::from_utf8_lossy(&bytes).replace('\0', "\u{FFFD}");
        for read in 1..=bytes.len() {
            assert_eq!(log(1000, &bytes, read), expected, "reads of {read}");
        }
    }

    #[test]
    fn a_log_at_its_limit_is_whole() {
        for read in 1..=9 {
            assert_eq!(log(9, "汉字文".as_bytes(), read), "汉字文");
        }
    }

    #[test]
    fn a_log_past_its_limit_keeps_both_ends_and_counts_the_rest() {
        let marker = "[porpoise: 16 bytes cut here: the log is over the worker's --log-limit of 10 bytes]";
        for read in 1..=26 {
            assert_eq!(log(10, b"abcdefghijklmnopqrstuvwxyz", read), format!("abcde\n{marker}\nvwxyz"));
        }
    }

    #[test]
    fn an_endless_line_takes_bounded_memory() {
        let mut limiter = LogLimiter::new(1 << 20);
        for _ in 0..1000 {
            limiter.push(&[b'x'; 1 << 16], |_| Ok(()));
            assert!(limiter.tail.capacity() <= 8 * TAIL as usize);
        }
    }

    #[test]
    fn a_full_disk_cuts_the_log_and_says_so() {
        let mut limiter = LogLimiter::new(10);
        limiter.push(b"abc", |_| Err(io::Error::other("no space")));
        limiter.push(b"defgh", |_| unreachable!("the head has ended"));
        let expected = "\n[porpoise: 3 bytes cut here: the worker cannot write to its disk: no space]\ndefgh";
        assert_eq!(limiter.finish(), expected);
    }
}
