//! Finding the lines of a log that hold a text, as the log is read in parts.

/// How much of a line is shown on each side of a match.
const CONTEXT_BYTES: usize = 250;
/// Of a line without an end, no more than this is kept for the next part.
const MAX_OPEN_BYTES: usize = 64 << 10;
/// The longest text to search for.
pub const MAX_GREP_BYTES: usize = 1024;

pub(crate) struct Grep<'a> {
    text: &'a str,
    /// The start of the line that has not ended, or what is kept of it.
    open: Vec<u8>,
    /// That line's number, from 1, and where `open` is in the log.
    pub line: u64,
    pub offset: u64,
    /// Whether that line has been reported.
    has_matched: bool,
}

impl<'a> Grep<'a> {
    pub fn new(text: &'a str, offset: u64, line: u64) -> Self {
        Self { text, open: Vec::new(), line, offset, has_matched: false }
    }

    /// Takes the next part, which is empty at the log's end, and gives up to `most` lines with their numbers and their matches' offsets. If it gives that
    /// many, the search goes on from [`Self::offset`].
    pub fn feed(&mut self, part: &[u8], most: usize) -> Vec<(u64, u64, String)> {
        let (mut all, mut found) = (std::mem::take(&mut self.open), Vec::new());
        all.extend(part);
        for line in all.split_inclusive(|&byte| byte == b'\n') {
            let has_ended = line.ends_with(b"\n") || part.is_empty();
            if found.len() == most {
                break;
            } else if !has_ended && line.len() <= MAX_OPEN_BYTES {
                self.open = line.into();
                break;
            }
            if let Some(shown) = self.excerpt(line).filter(|_| !self.has_matched) {
                let at = line.windows(self.text.len()).position(|it| it == self.text.as_bytes());
                found.push((self.line, self.offset + at.unwrap_or(0) as u64, shown));
                self.has_matched = true;
            }
            // A match may begin at the end of a long line's part.
            let kept = if has_ended { 0 } else { self.text.len() - 1 };
            self.open = line[line.len() - kept..].into();
            self.offset += (line.len() - kept) as u64;
            (self.line, self.has_matched) =
                (self.line + u64::from(has_ended), self.has_matched && !has_ended);
        }
        found
    }

    fn excerpt(&self, line: &[u8]) -> Option<String> {
        let line = String::from_utf8_lossy(line);
        let (line, at) = (line.trim_end_matches(['\r', '\n']), line.find(self.text)?);
        let start = line.floor_char_boundary(at.saturating_sub(CONTEXT_BYTES));
        let end = line.ceil_char_boundary(at + self.text.len() + CONTEXT_BYTES);
        let cut = |is_cut| if is_cut { "..." } else { "" };
        Some([cut(start > 0), &line[start..end], cut(end < line.len())].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(log: &[u8], part: usize) -> Vec<(u64, String)> {
        let mut grep = Grep::new("né", 0, 1);
        log.chunks(part)
            .chain([&[][..]])
            .flat_map(|part| grep.feed(part, usize::MAX))
            .map(|(line, _, text)| (line, text))
            .collect()
    }

    #[test]
    fn the_size_of_the_parts_changes_nothing() {
        let log = "né né\r\nno\n\nis né".as_bytes();
        for part in 1..=log.len() {
            assert_eq!(lines(log, part), [(1, "né né".into()), (4, "is né".into())], "parts of {part}");
        }
    }

    #[test]
    fn a_long_line_is_found_once_wherever_it_is_cut() {
        for before in MAX_OPEN_BYTES - 3..MAX_OPEN_BYTES + 3 {
            let log = ["x".repeat(before), "né".into(), "y".repeat(200_000), "né\nné\n".into()].concat();
            let found = lines(log.as_bytes(), MAX_OPEN_BYTES + 1);
            assert_eq!(Vec::from_iter(found.iter().map(|it| it.0)), [1, 2]);
            assert!(found[0].1.len() < 600 && found[0].1.contains("né"));
        }
    }

    #[test]
    fn a_search_that_stops_says_where_the_next_line_begins() {
        let mut grep = Grep::new("a", 0, 1);
        assert_eq!(grep.feed(b"b\na\na\n", 1), [(2, 2, "a".into())]);
        assert_eq!((grep.offset, grep.line), (4, 3));
    }
}
