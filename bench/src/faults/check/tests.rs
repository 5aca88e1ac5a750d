use super::*;
use crate::faults::ledger;

/// Each entry is `event task attempt`, of the run `r` with the key `k`. A start takes the right inputs.
const GOOD: &str = "start first 1, ok first 1, start flaky 1, start slow 1, start once 1, fail flaky 1, \
    ok once 1, start flaky 2, ok flaky 2, start slow 2, ok slow 2, start join 1, start after 1, ok join 1, \
    ok after 1, start last 1, ok last 1";

/// The run `r`, which a test spoils, beside the run `other`, which went well.
struct Case {
    ledger: String,
    receipts: Vec<Receipt>,
    stored_runs: BTreeMap<String, StoredRun>,
}

fn lines(entries: &str, run: &str, key: &str) -> String {
    let parts = entries.split(", ").filter_map(|entry| entry.split_once(' '));
    let line = |(event, rest): (&str, &str)| {
        let node = GRAPH.iter().find(|node| event == "start" && rest.starts_with(node.name));
        let needs = node.into_iter().flat_map(|node| node.needs);
        let inputs: String = needs.map(|need| format!(" {run}/{need}/{}", last_attempt(need))).collect();
        format!("{event} {run} {key} {rest}{inputs}\n")
    };
    parts.map(line).collect()
}

fn last_attempt(task: &str) -> u32 {
    if ["flaky", "slow"].contains(&task) { 2 } else { 1 }
}

fn receipt(key: &str, run: &str) -> Receipt {
    Receipt { key: key.into(), run: run.into() }
}

fn success() -> StoredRun {
    let tasks = GRAPH.iter().map(|node| {
        let attempt = last_attempt(node.name);
        (node.name.into(), StoredTask { state: "succeeded".into(), attempt, losses: 0 })
    });
    StoredRun { state: "succeeded".into(), tasks: tasks.collect() }
}

impl Case {
    fn new(entries: &str) -> Self {
        Self {
            ledger: lines(entries, "r", "k") + &lines(GOOD, "other", "other"),
            receipts: vec![receipt("k", "r"), receipt("k", "r"), receipt("other", "other")],
            stored_runs: ["r", "other"].map(|run| (run.into(), success())).into(),
        }
    }

    fn edited(from: &str, to: &str) -> Self {
        assert!(GOOD.contains(from));
        Self::new(&GOOD.replace(from, to))
    }

    /// Tasks take other inputs.
    fn taking(mut self, from: &str, to: &str) -> Self {
        assert!(self.ledger.contains(from));
        self.ledger = self.ledger.replace(from, to);
        self
    }

    /// The store says that the run failed, with this task in this state.
    fn failed(mut self, task: &str, state: &str, losses: usize) -> Self {
        let stored = self.stored_runs.get_mut("r").unwrap();
        stored.state = "failed".into();
        stored.tasks.insert(task.into(), StoredTask { state: state.into(), attempt: 1, losses });
        self
    }

    fn result(&self) -> String {
        violations(&self.receipts, &ledger::parse(&self.ledger).unwrap(), &self.stored_runs).join("\n")
    }

    #[track_caller]
    fn breaks(&self, promise: &str) {
        assert!(self.result().contains(promise), "the result is {:?}", self.result());
    }
}

#[test]
fn retries_and_lost_attempts_pass() {
    assert_eq!(Case::new(GOOD).result(), "");
    assert_eq!(Case::edited("start slow 2", "ok slow 1, start slow 2").result(), "");
}

#[test]
fn a_run_must_reach_its_end_whatever_the_store_says() {
    Case::new("").breaks("first never ran to its end");
    Case::edited(", ok last 1", "").breaks("last never ran to its end");
    let mut case = Case::new(GOOD);
    case.stored_runs.get_mut("r").unwrap().state = "running".into();
    case.breaks("its state is running");
    case.stored_runs.remove("r");
    case.breaks("the store has lost it");
}

#[test]
fn a_key_makes_one_run() {
    let mut case = Case::new(GOOD);
    case.ledger += "start twin k first 1\n";
    case.breaks("key k made several runs");
    case.breaks("twin was never acknowledged");
    let mut case = Case::new(GOOD);
    case.receipts.push(receipt("k", "other"));
    case.breaks("key k made several runs");
}

#[test]
fn an_attempt_starts_once() {
    Case::edited("start join 1", "start join 1, ok join 1, start join 1").breaks("started attempt 1 twice");
}

#[test]
fn an_at_most_once_task_runs_once() {
    Case::edited("ok once 1", "start once 2, ok once 2").breaks("once ran twice");
}

#[test]
fn attempts_do_not_overlap() {
    Case::edited("ok slow 2", "ok slow 1, ok slow 2").breaks("slow had attempts that overlapped");
    Case::edited("ok slow 2", "overlap slow 2, ok slow 2").breaks("slow had attempts that overlapped");
}

#[test]
fn a_task_waits_for_all_its_needs() {
    Case::edited("ok slow 2, start join 1", "start join 1, ok slow 2").breaks("join started before slow");
    Case::edited("start flaky 2, ok flaky 2, ", "").breaks("join started before flaky");
    Case::edited("ok after 1, start last 1", "start last 1, ok after 1").breaks("last started before after");
}

#[test]
fn a_task_takes_the_results_of_its_needs_last_attempts() {
    Case::new(GOOD).taking("r/slow/2", "r/slow/1").breaks("join took");
    Case::new(GOOD).taking("r/slow/2", "other/slow/2").breaks("join took");
    Case::new(GOOD).taking("r/once/1", NO_RESULT).breaks("after took");
    Case::new(GOOD).taking(" r/after/1", "").breaks("last took");
}

#[test]
fn the_result_recorded_is_the_last_attempts() {
    Case::edited("start slow 2, ok slow 2", "start slow 3, ok slow 3").breaks("says succeeded at attempt 2");
}

#[test]
fn only_lost_workers_excuse_a_task() {
    let without_after = GOOD.replace("start after 1, ", "").replace("ok after 1, ", "");
    let lost = |entries, losses| {
        Case::new(entries).failed("once", "failed", losses).failed("after", "upstream_failed", 0)
    };
    assert_eq!(lost(&without_after, 1).taking("r/once/1 r/after/1", "none none").result(), "");
    lost(&without_after, 1).breaks("last took");
    lost(&without_after, 0).breaks("after never ran to its end");
    lost(GOOD, 1).breaks("after started before once");

    let unfinished = || Case::edited(", ok last 1", "");
    assert_eq!(unfinished().failed("last", "failed", 5).result(), "");
    unfinished().failed("last", "failed", 4).breaks("last never ran to its end");
}

#[test]
fn doing_nothing_does_not_pass() {
    assert_eq!(violations(&[], &[], &BTreeMap::new()), ["no run succeeded"]);
}

#[test]
fn a_torn_line_is_refused() {
    assert!(ledger::parse("start r k first\n").is_err());
    assert!(ledger::parse("begin r k first 1\n").is_err());
}
