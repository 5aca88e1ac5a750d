//! Prints logs as they come. At a terminal, the lines that have not ended are drawn below those that have.

use std::collections::BTreeMap;

use console::{Term, truncate_str};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;
use reqwest::Response;

use super::lines::Lines;
use crate::client::Client;
use crate::error::Result;
use crate::terminal::output;

/// The most unfinished lines that are drawn at once.
const MAX_DRAWN: usize = 10;

pub struct LiveLog {
    area: ProgressBar,
    /// By prefix.
    unfinished: Mutex<BTreeMap<String, String>>,
}

impl LiveLog {
    /// `area` is where it draws. If that is hidden, each drawing of a line is printed as a line.
    pub fn new(area: ProgressBar) -> Self {
        let template = ProgressStyle::with_template("{msg}").expect("the template is valid");
        let area = area.with_style(template).with_finish(ProgressFinish::AndClear);
        Self { area, unfinished: Mutex::default() }
    }

    /// Gives `write` the lines of `log`, each behind `prefix`, for as long as it says that they are read.
    pub async fn follow(
        &self,
        client: &Client,
        prefix: &str,
        mut log: Response,
        write: impl Fn(&str) -> Result<bool>,
    ) -> Result<()> {
        let mut lines = Lines::new(!self.area.is_hidden());
        let joined =
            |lines: &[String]| String::from_iter(lines.iter().map(|line| format!("{prefix}{line}\n")));
        while let Some(chunk) = log.chunk().await.map_err(|error| client.unreachable(&error))? {
            let ended = lines.push(&chunk);
            self.draw(prefix, lines.unfinished());
            if !write(&joined(&ended))? {
                return Ok(());
            }
        }
        self.draw(prefix, None);
        write(&joined(lines.finish().as_slice())).map(drop)
    }

    /// Prints whole lines above all that is drawn, and says whether anyone still reads.
    pub fn write(&self, lines: &str) -> Result<bool> {
        if lines.is_empty() { Ok(true) } else { self.area.suspend(|| output::bytes(lines.as_bytes())) }
    }

    pub fn clear(&self) {
        self.area.finish_and_clear();
    }

    fn draw(&self, prefix: &str, line: Option<String>) {
        let mut all = self.unfinished.lock();
        if self.area.is_hidden() || all.get(prefix) == line.as_ref() {
            return;
        }
        match line {
            Some(line) => all.insert(prefix.into(), line),
            None => all.remove(prefix),
        };
        let (height, width) = Term::stdout().size();
        let fitted = |(prefix, line): (_, &String)| {
            truncate_str(&format!("{prefix}{}", line.replace('\t', " ")), usize::from(width).max(2) - 1, "…")
                .into_owned()
        };
        let drawn = all.iter().take(MAX_DRAWN.min(usize::from(height).div_ceil(2))).map(fitted);
        self.area.set_message(Vec::from_iter(drawn).join("\n"));
        // By itself it skips a change that comes soon after another, even the last.
        self.area.force_draw();
    }
}
