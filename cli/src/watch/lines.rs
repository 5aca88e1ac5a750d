//! Splits a task's log into lines that are safe to show, in bounded memory.
//!
//! A progress bar draws its line again and again, after a carriage return or some backspaces. Neither is
//! ever passed on, so a task can write over nothing but its own line.

use crate::terminal::text;

/// The longest piece of a log line that is held back to wait for its end.
const MAX_LINE_BYTES: usize = 16 << 10;

pub struct Lines {
    /// Whether only the last drawing of a line is given. Otherwise each is a line, so that none is lost.
    redraws: bool,
    partial: Vec<u8>,
    /// The line as it stood at the last carriage return.
    drawn: Option<String>,
}

impl Lines {
    pub fn new(redraws: bool) -> Self {
        Self { redraws, partial: Vec::new(), drawn: None }
    }

    pub fn push(&mut self, chunk: &[u8]) -> Vec<String> {
        let mut lines = Vec::new();
        for &byte in chunk {
            // An endless line is broken between characters, unless it is not UTF-8 at all.
            let limit = if byte & 0xc0 == 0x80 { MAX_LINE_BYTES + 3 } else { MAX_LINE_BYTES };
            match byte {
                b'\r' => lines.extend(self.return_to_start()),
                b'\n' => lines.extend(self.end_line()),
                _ => {
                    if self.partial.len() >= limit {
                        lines.extend(self.end_line());
                    }
                    self.partial.push(byte);
                }
            }
        }
        lines
    }

    /// The line that has not ended, as it stands.
    pub fn unfinished(&self) -> Option<String> {
        // A character or a colour code may be cut short, and shows once the rest has come.
        let mut whole = &self.partial[..];
        if let Some(start) = whole.iter().rposition(|&byte| byte == 0x1b)
            && !whole[start..].iter().any(u8::is_ascii_alphabetic)
        {
            whole = &whole[..start];
        }
        let cut = whole.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        Some(self.shown(&whole[..whole.len() - cut])).filter(|line| !is_blank(line)).or(self.drawn.clone())
    }

    /// The last line, if no line break ended it.
    pub fn finish(mut self) -> Option<String> {
        (!self.partial.is_empty() || self.drawn.is_some()).then(|| self.end_line()).flatten()
    }

    fn return_to_start(&mut self) -> Option<String> {
        let line = self.take();
        if is_blank(&line) {
            return None;
        }
        self.drawn = Some(line);
        self.drawn.clone().filter(|_| !self.redraws)
    }

    fn end_line(&mut self) -> Option<String> {
        match (self.take(), self.drawn.take()) {
            (line, Some(drawn)) if is_blank(&line) => self.redraws.then_some(drawn),
            (line, _) => Some(line),
        }
    }

    fn take(&mut self) -> String {
        let line = self.shown(&self.partial);
        self.partial.clear();
        line
    }

    /// Colour codes are dropped, since written out they would bury the text.
    fn shown(&self, bytes: &[u8]) -> String {
        let line = String::from_utf8_lossy(bytes);
        let line = console::strip_ansi_codes(&line);
        if !self.redraws || !line.contains('\x08') {
            return text::log_line(&line);
        }
        let (mut cells, mut cursor) = (Vec::new(), 0_usize);
        for c in line.chars() {
            match (c, cells.get_mut(cursor)) {
                ('\x08', _) => {}
                (_, Some(cell)) => *cell = c,
                (_, None) => cells.push(c),
            }
            cursor = if c == '\x08' { cursor.saturating_sub(1) } else { cursor + 1 };
        }
        text::log_line(&String::from_iter(cells))
    }
}

fn is_blank(line: &str) -> bool {
    line.trim().is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The same for every size of chunk, or it panics.
    fn split(redraws: bool, log: &[u8]) -> Vec<String> {
        let in_chunks = |size| {
            let mut lines = Lines::new(redraws);
            let mut all: Vec<_> = log.chunks(size).flat_map(|chunk| lines.push(chunk)).collect();
            all.extend(lines.finish());
            all
        };
        assert!((1..8).all(|size| in_chunks(size) == in_chunks(log.len())));
        in_chunks(log.len())
    }

    #[test]
    fn lines_survive_any_split_and_endless_ones_are_broken() {
        let long = "销".repeat(MAX_LINE_BYTES);
        let all = split(true, format!("one\n\n{long}").as_bytes());
        assert_eq!(all[..2], ["one", ""]);
        assert_eq!(all[2..].concat(), long);
        assert!(all.iter().all(|line| line.len() <= MAX_LINE_BYTES + 3));
    }

    #[test]
    fn colours_and_windows_line_ends_are_dropped_and_other_controls_written_out() {
        for redraws in [true, false] {
            let log = b"\x1b[31mred\x1b[0m\ta\x07\xff\r\n\r\n\x1b[2Aup\r\r\n";
            assert_eq!(split(redraws, log), ["red\ta\\u{7}\u{fffd}", "", "up"]);
        }
    }

    #[test]
    fn a_terminal_keeps_the_last_drawing_of_a_line_and_a_file_keeps_each() {
        let log = b"\r 0%\r50%\r\x1b[K100%\n1 of 2\r2 of 2\r\nlast\r";
        assert_eq!(split(true, log), ["100%", "2 of 2", "last"]);
        assert_eq!(split(false, log), [" 0%", "50%", "100%", "1 of 2", "2 of 2", "last"]);
    }

    #[test]
    fn an_unfinished_line_shows_as_it_stands() {
        let mut lines = Lines::new(true);
        for (chunk, shown) in [
            (&b"\r10%"[..], Some("10%")),
            (b"\r", Some("10%")),
            (b"20% \xe9\x94", Some("20% ")),
            (b"\x80\x1b[3", Some("20% 销")),
            (b"2m|\x08", Some("20% 销|")),
            (b"/\x08\x08\x08\x08\x08\x08\x08\x083", Some("30% 销/")),
            (b"\n", None),
        ] {
            lines.push(chunk);
            assert_eq!(lines.unfinished().as_deref(), shown);
        }
    }
}
