//! CSV as RFC 4180 has it. The `csv` crate will not do: it cannot tell `""` from NULL, and it reads on past a
//! quote that is out of place, which would store a wrong value.

use super::batch::{Batch, Kind};
use super::lines::{Lines, MAX_ROW_BYTES};
use crate::runner::Result;

pub(super) struct Csv {
    pub delimiter: u8,
    pub null_text: String,
}

impl Csv {
    pub fn header(&self, lines: &mut Lines) -> Result<Vec<String>> {
        let (plain, mut batch) =
            (Self { delimiter: self.delimiter, null_text: String::new() }, Batch::default());
        if plain.read(lines, false, &mut batch)?.is_none() {
            return Err(lines.fault(1, "the file is empty, and so has no header"));
        }
        let names =
            Vec::from_iter(batch.rows().flat_map(|row| row.fields()).map(|(_, name)| name.to_owned()));
        match names.iter().position(|name| name.contains('\0') || name.trim().is_empty()) {
            Some(at) if names[at].contains('\0') => {
                Err(lines.fault(1, "it is not UTF-8: save the file in that encoding"))
            }
            Some(at) => {
                Err(lines.fault(lines.number, &format!("field {} of the header has no name", at + 1)))
            }
            None => Ok(names),
        }
    }

    /// False at the end.
    pub fn row(&self, lines: &mut Lines, width: usize, batch: &mut Batch) -> Result<bool> {
        match self.read(lines, width == 1, batch)? {
            Some((line, count)) if count != width => {
                let fields = if count == 1 { "field" } else { "fields" };
                Err(lines.fault(line, &format!("it has {count} {fields}, and should have {width}")))
            }
            read => Ok(read.is_some()),
        }
    }

    /// The line that the next row starts on, and the number of its fields.
    fn read(
        &self,
        lines: &mut Lines,
        is_blank_a_row: bool,
        batch: &mut Batch,
    ) -> Result<Option<(u64, usize)>> {
        loop {
            if !lines.advance()? {
                return Ok(None);
            } else if is_blank_a_row || !is_line_end(&lines.text) {
                break;
            }
        }
        let (line, limit, mut at) = (lines.number, batch.bytes() + MAX_ROW_BYTES, 0);
        loop {
            if lines.text.as_bytes().get(at) == Some(&b'"') {
                at = quoted(lines, at + 1, limit, batch)?;
                batch.end_field(Kind::Text);
            } else {
                let rest = &lines.text[at..];
                let length = rest.bytes().position(|it| it == self.delimiter || it == b'\n' || it == b'\r');
                let field = &rest[..length.unwrap_or(rest.len())];
                batch.push(field);
                batch.end_field(if field == self.null_text { Kind::Null } else { Kind::Text });
                at += field.len();
            }
            match lines.text.as_bytes().get(at) {
                Some(&byte) if byte == self.delimiter => at += 1,
                _ if is_line_end(&lines.text[at..]) => return Ok(Some((line, batch.end_row(line)))),
                Some(b'\r') => {
                    return Err(lines
                        .fault(lines.number, "it has a carriage return alone: end lines with LF or CRLF"));
                }
                Some(&byte) => {
                    let advice = if b";\t|,".contains(&byte) {
                        "set `delimiter` to the file's own"
                    } else {
                        "write a quote within quotes twice"
                    };
                    return Err(lines.fault(lines.number, &format!("text follows a closing quote: {advice}")));
                }
                None => unreachable!("the end of the text is a line end"),
            }
        }
    }
}

fn is_line_end(text: &str) -> bool {
    matches!(text, "" | "\n" | "\r\n")
}

/// Reads a field from just after its opening quote, and gives the place after its closing one.
fn quoted(lines: &mut Lines, mut at: usize, limit: usize, batch: &mut Batch) -> Result<usize> {
    let first = lines.number;
    loop {
        let rest = &lines.text[at..];
        let Some(length) = rest.find('"') else {
            batch.push(rest);
            if batch.bytes() > limit {
                return Err(lines.too_long(first));
            } else if !lines.advance()? {
                return Err(lines.fault(first, "a quote is never closed"));
            }
            at = 0;
            continue;
        };
        if !rest[length + 1..].starts_with('"') {
            batch.push(&rest[..length]);
            return Ok(at + length + 1);
        }
        batch.push(&rest[..=length]);
        at += length + 2;
    }
}
