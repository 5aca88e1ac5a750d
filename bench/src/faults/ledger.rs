//! The file that tasks append to, a line at a time. Its order is the order in which things happened.

use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Start,
    /// The attempt found a process of another attempt of its task alive.
    Overlap,
    Ok,
    Fail,
}

pub struct Entry<'a> {
    /// From 1.
    pub line: usize,
    pub event: Event,
    pub run: &'a str,
    /// The idempotency key that the run was started with.
    pub key: &'a str,
    pub task: &'a str,
    pub attempt: u32,
    /// At a start, the results of its needs that it was given, each as `RUN/TASK/ATTEMPT`.
    pub inputs: Vec<&'a str>,
}

pub fn parse(text: &str) -> Result<Vec<Entry<'_>>> {
    let entries = text.lines().zip(1..).map(|(text, line)| {
        entry(text, line).ok_or_else(|| format!("line {line} of the ledger is malformed: {text:?}").into())
    });
    entries.collect()
}

fn entry(text: &str, line: usize) -> Option<Entry<'_>> {
    let words: Vec<_> = text.split(' ').collect();
    let (&[event, run, key, task, attempt], inputs) = words.split_first_chunk()?;
    let event = match event {
        "start" => Event::Start,
        "overlap" => Event::Overlap,
        "ok" => Event::Ok,
        "fail" => Event::Fail,
        _ => return None,
    };
    Some(Entry { line, event, run, key, task, attempt: attempt.parse().ok()?, inputs: inputs.to_vec() })
}
