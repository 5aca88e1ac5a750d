//! Checks the ledger against the promises.
//!
//! What the store says of a run is checked too. It is trusted in one thing only, which no task
//! can observe: that a task was given up because its worker was lost.

use std::collections::{BTreeMap, BTreeSet};

use super::graph::{GRAPH, NO_RESULT, Node};
use super::ledger::{Entry, Event};

#[cfg(test)]
mod tests;

/// The losses at which any task is given up.
const MOST_LOSSES: usize = 5;

/// A start that a gateway acknowledged.
pub struct Receipt {
    pub key: String,
    pub run: String,
}

/// What the store says of a run.
pub struct StoredRun {
    pub state: String,
    pub tasks: BTreeMap<String, StoredTask>,
}

pub struct StoredTask {
    pub state: String,
    pub attempt: u32,
    /// Its lost attempts, counted only if it failed.
    pub losses: usize,
}

/// Every broken promise, in words. `stored_runs` has all the runs in the store, by id.
pub fn violations(
    receipts: &[Receipt],
    ledger: &[Entry<'_>],
    stored_runs: &BTreeMap<String, StoredRun>,
) -> Vec<String> {
    let mut found = Vec::new();
    let mut runs_of_key = BTreeMap::<&str, BTreeSet<&str>>::new();
    let mut entries_of_run = BTreeMap::<&str, Vec<&Entry<'_>>>::new();
    for Receipt { key, run } in receipts {
        runs_of_key.entry(key).or_default().insert(run);
    }
    for entry in ledger {
        runs_of_key.entry(entry.key).or_default().insert(entry.run);
        entries_of_run.entry(entry.run).or_default().push(entry);
    }
    for (key, runs) in runs_of_key.iter().filter(|(_, runs)| runs.len() > 1) {
        found.push(format!("key {key} made several runs: {runs:?}"));
    }

    // Clients repeat each start until it is answered, so there is no run that they do not know.
    let acknowledged: BTreeSet<_> = receipts.iter().map(|receipt| &*receipt.run).collect();
    let seen: BTreeSet<_> =
        entries_of_run.keys().copied().chain(stored_runs.keys().map(String::as_str)).collect();
    found.extend(seen.difference(&acknowledged).map(|run| format!("run {run} was never acknowledged")));

    for &run in &acknowledged {
        let entries = entries_of_run.remove(run).unwrap_or_default();
        let faults = match stored_runs.get(run) {
            Some(stored) => Run { entries, stored }.violations(),
            None => vec!["it was acknowledged, and the store has lost it".into()],
        };
        found.extend(faults.into_iter().map(|fault| format!("run {run}: {fault}")));
    }
    if !stored_runs.values().any(|stored| stored.state == "succeeded") {
        found.push("no run succeeded".into());
    }
    found
}

struct Run<'a> {
    entries: Vec<&'a Entry<'a>>,
    stored: &'a StoredRun,
}

impl Run<'_> {
    fn violations(&self) -> Vec<String> {
        let mut found = Vec::new();
        // The tasks that need not succeed: those given up, and those that they block.
        let mut excused = BTreeSet::new();
        for node in &GRAPH {
            let blocked = !node.always && node.needs.iter().any(|need| excused.contains(need));
            let faults = [
                self.check_attempts(node),
                self.check_needs(node, &excused),
                self.check_inputs(node, &excused),
                self.check_end(node, blocked),
            ];
            found.extend(
                faults.into_iter().filter_map(Result::err).map(|fault| format!("{} {fault}", node.name)),
            );
            if blocked || self.given_up(node) {
                excused.insert(node.name);
            }
        }
        let expected = if excused.is_empty() { "succeeded" } else { "failed" };
        if self.stored.state != expected {
            found.push(format!("its state is {}, and should be {expected}", self.stored.state));
        }
        found
    }

    fn check_attempts(&self, node: &Node) -> Result<(), String> {
        let mut started = BTreeSet::new();
        for &Entry { line, event, attempt, .. } in self.of(node.name) {
            if event == Event::Start && !started.insert(attempt) {
                return Err(format!("started attempt {attempt} twice (line {line})"));
            }
            if node.at_most_once && started.len() > 1 {
                return Err(format!("ran twice, despite on_lost: fail (line {line})"));
            }
            if event == Event::Overlap || started.last().is_some_and(|&latest| attempt < latest) {
                return Err(format!("had attempts that overlapped (line {line})"));
            }
        }
        Ok(())
    }

    fn check_needs(&self, node: &Node, excused: &BTreeSet<&str>) -> Result<(), String> {
        let Some(start) = self.of(node.name).next() else { return Ok(()) };
        for &need in node.needs {
            // An at-most-once task is not stopped when its lease ends, so it may outlive being given up.
            let ended = if excused.contains(need) {
                node.always
            } else {
                self.of(need).last().is_some_and(|end| end.event == Event::Ok && end.line < start.line)
            };
            if !ended {
                return Err(format!("started before {need} had succeeded (line {})", start.line));
            }
        }
        Ok(())
    }

    fn check_inputs(&self, node: &Node, excused: &BTreeSet<&str>) -> Result<(), String> {
        let result_of = |need: &&str| match self.of(need).last().filter(|_| !excused.contains(need)) {
            Some(end) => format!("{}/{need}/{}", end.run, end.attempt),
            None => NO_RESULT.to_owned(),
        };
        let results: Vec<_> = node.needs.iter().map(result_of).collect();
        match self.of(node.name).find(|entry| entry.event == Event::Start && entry.inputs != results) {
            Some(Entry { inputs, line, .. }) => {
                Err(format!("took {inputs:?}, and not {results:?} (line {line})"))
            }
            None => Ok(()),
        }
    }

    fn check_end(&self, node: &Node, blocked: bool) -> Result<(), String> {
        let task = self.stored.tasks.get(node.name).ok_or("is not in the store")?;
        if self.given_up(node) || blocked && task.state == "upstream_failed" {
            return Ok(());
        }
        match self.of(node.name).last().filter(|end| end.event == Event::Ok) {
            None => Err(format!("never ran to its end; the store says {}", task.state)),
            Some(end) if task.state == "succeeded" && task.attempt == end.attempt => Ok(()),
            Some(end) => Err(format!(
                "succeeded at attempt {} (line {}), but the store says {} at attempt {}",
                end.attempt, end.line, task.state, task.attempt
            )),
        }
    }

    fn given_up(&self, node: &Node) -> bool {
        let most = if node.at_most_once { 1 } else { MOST_LOSSES };
        self.stored.tasks.get(node.name).is_some_and(|task| task.state == "failed" && task.losses == most)
    }

    fn of(&self, task: &str) -> impl Iterator<Item = &Entry<'_>> {
        self.entries.iter().copied().filter(move |entry| entry.task == task)
    }
}
