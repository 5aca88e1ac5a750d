//! The lines of a file to load.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};

use flate2::read::MultiGzDecoder;

use crate::runner::{Failure, Result};

/// The most that one row takes in its file.
pub(super) const MAX_ROW_BYTES: usize = 64 << 20;

pub(super) struct Lines {
    path: String,
    reader: BufReader<Box<dyn Read>>,
    /// The latest, with its line end.
    pub text: String,
    /// Of the latest, from 1.
    pub number: u64,
}

impl Lines {
    pub fn open(path: &str) -> Result<Self> {
        let file = File::open(path)
            .map_err(|error| Failure::from(error).during(&format!("cannot read {path:?}")))?;
        let is_packed = path.to_ascii_lowercase().ends_with(".gz");
        let bytes: Box<dyn Read> =
            if is_packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        Ok(Self {
            path: path.into(),
            reader: BufReader::with_capacity(64 << 10, bytes),
            text: String::new(),
            number: 0,
        })
    }

    /// False at the end.
    pub fn advance(&mut self) -> Result<bool> {
        self.text.clear();
        self.number += 1;
        match (&mut self.reader).take(MAX_ROW_BYTES as u64 + 1).read_line(&mut self.text) {
            Ok(length) if length > MAX_ROW_BYTES => Err(self.too_long(self.number)),
            Ok(length) => {
                if self.number == 1 && self.text.starts_with('\u{feff}') {
                    self.text.remove(0);
                }
                Ok(length > 0)
            }
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                Err(self.fault(self.number, "it is not UTF-8: save the file in that encoding"))
            }
            Err(error) => Err(self.fault(self.number, &error.to_string())),
        }
    }

    pub fn fault(&self, line: u64, why: &str) -> Failure {
        Failure(format!("line {line} of {:?}: {why}", self.path))
    }

    pub fn too_long(&self, line: u64) -> Failure {
        self.fault(line, &format!("a row is limited to {} MiB", MAX_ROW_BYTES >> 20))
    }
}
