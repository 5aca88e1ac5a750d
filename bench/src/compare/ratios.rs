//! Sets each of Porpoise's figures against the best of its rival's, and against its target.

use std::fmt;

use clap::ValueEnum;

use crate::report::{Figure, rounded};
use crate::workloads::Workload;

pub const PORPOISE: &str = "Porpoise";
pub const ON_FDB: &str = "Porpoise on FoundationDB";
pub const CEILING: &str = "sh -c true";
pub const WITH_PANDAS: &str = "with pandas";
pub const WITHOUT_PANDAS: &str = "without pandas";
const RESTATE: &str = "Restate";

/// A workload, a unit, whose figure is set against whose, and how many times better it should be.
const MATCHES: [(Workload, &str, &str, &str, Option<f64>); 16] = [
    (Workload::Functions, "tasks/s", PORPOISE, RESTATE, Some(3.0)),
    (Workload::Functions, "tasks/s", ON_FDB, RESTATE, Some(1.0)),
    (Workload::FunctionChain, "ms a hop", PORPOISE, RESTATE, Some(2.0)),
    (Workload::Http, "tasks/s", PORPOISE, RESTATE, Some(1.0)),
    (Workload::Shell, "tasks/s", PORPOISE, RESTATE, None),
    (Workload::Shell, "tasks/s", PORPOISE, CEILING, Some(0.6)),
    // Two equal rates differ by a few percent.
    (Workload::Pandas, "tasks/s", WITH_PANDAS, WITHOUT_PANDAS, Some(0.95)),
    (Workload::Throughput, "tasks/s", PORPOISE, RESTATE, Some(12.0)),
    (Workload::Throughput, "tasks/s", ON_FDB, RESTATE, Some(1.5)),
    (Workload::FanOut, "tasks/s", PORPOISE, RESTATE, Some(10.0)),
    (Workload::Chain, "ms a hop", PORPOISE, RESTATE, Some(4.0)),
    (Workload::Chain, "ms a hop", ON_FDB, RESTATE, None),
    (Workload::Trigger, "ms, p50", PORPOISE, RESTATE, Some(4.0)),
    (Workload::Trigger, "ms, p99", PORPOISE, RESTATE, Some(4.0)),
    (Workload::Idle, "MiB", PORPOISE, RESTATE, Some(5.0)),
    (Workload::Cold, "s", PORPOISE, RESTATE, Some(5.0)),
];

/// All that are compared. Those that share Restate's figures are together, so that little time parts them.
pub fn workloads() -> Vec<Workload> {
    let is_compared = |workload: &Workload| MATCHES.iter().any(|(compared, ..)| compared == workload);
    let mut workloads: Vec<_> = Workload::value_variants().iter().copied().filter(is_compared).collect();
    workloads.sort_by_key(|&workload| workload.on_restate().unwrap_or(workload));
    workloads
}

pub struct Comparison {
    pub workload: Workload,
    pub unit: &'static str,
    /// Porpoise and then its rival, each with its median.
    pub sides: [(String, f64); 2],
    /// How many times better Porpoise is.
    pub ratio: f64,
    target: Option<f64>,
}

pub struct Comparisons(pub Vec<Comparison>);

impl Comparisons {
    /// Each figure is named `WORKLOAD, SYSTEM`.
    pub fn of(figures: &[Figure]) -> Self {
        let comparisons = MATCHES.into_iter().filter_map(|(workload, unit, ours, theirs, target)| {
            let score = |median: f64| if unit.ends_with("/s") { median } else { median.recip() };
            let entries = |workload: Workload| {
                let prefix = format!("{workload}, ");
                let figures = figures.iter().filter(move |figure| figure.unit == unit);
                figures.filter_map(move |it| Some((it.workload.strip_prefix(&prefix)?.to_owned(), it.median)))
            };
            let ours = entries(workload).find(|(system, _)| system == ours)?;
            let rivals = entries(if theirs == RESTATE { workload.on_restate()? } else { workload })
                .filter(|(system, _)| system.starts_with(theirs));
            let best = rivals.max_by(|a, b| score(a.1).total_cmp(&score(b.1)))?;
            let ratio = score(ours.1) / score(best.1);
            Some(Comparison { workload, unit, ratio, sides: [ours, best], target })
        });
        Self(comparisons.collect())
    }
}

impl fmt::Display for Comparisons {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Comparison { workload, unit, sides: [ours, theirs], ratio, target } in &self.0 {
            let sides = format!("{} {}, {} {}", ours.0, rounded(ours.1), theirs.0, rounded(theirs.1));
            let result =
                target.map(|it| format!("; target {it}, {}", if *ratio >= it { "met" } else { "missed" }));
            let (name, result) = (format!("{workload}, {unit}"), result.unwrap_or_default());
            writeln!(f, "{name:<26}{sides:<68}{:>6} times{result}", rounded(*ratio))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Report, Sample};

    #[test]
    fn restate_gets_its_better_mode_whether_more_or_less_is_better() {
        let mut report = Report::default();
        for (system, rate, time) in
            [(PORPOISE, 900.0, 1.0), ("Restate inline", 50.0, 4.0), ("Restate dispatched", 100.0, 8.0)]
        {
            report.add(&format!("fan-out, {system}"), Sample::all([("tasks/s", rate)]));
            report.add(&format!("function-chain, {system}"), Sample::all([("ms a hop", time)]));
        }
        // Restate's one chain serves for both of Porpoise's.
        report.add("chain, Porpoise", Sample::all([("ms a hop", 0.5)]));
        let table = Comparisons::of(&report.figures()).to_string();
        let rows: Vec<_> =
            table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        assert_eq!(
            rows,
            [
                "function-chain, ms a hop Porpoise 1.00, Restate inline 4.00 4.00 times; target 2, met",
                "fan-out, tasks/s Porpoise 900, Restate dispatched 100 9.00 times; target 10, missed",
                "chain, ms a hop Porpoise 0.500, Restate inline 4.00 8.00 times; target 4, met"
            ]
        );
    }
}
