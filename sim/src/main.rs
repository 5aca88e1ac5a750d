//! Plays a range of seeds, or replays one with a trace.

use std::io::{self, Write};
use std::{ops::Range, process::ExitCode, time::Instant};

use clap::Parser;
use porpoise_sim::{Tally, simulate};

/// Simulates Porpoise under faults, and checks its promises.
#[derive(Parser)]
struct Args {
    /// One seed, such as 17, or a range without its end, such as 0..10000
    #[arg(value_parser = seeds)]
    seeds: Range<u64>,
    /// Print every event
    #[arg(long)]
    trace: bool,
    /// Go on after a violation
    #[arg(long)]
    keep_going: bool,
}

fn seeds(text: &str) -> Result<Range<u64>, String> {
    let number = |text: &str| text.parse::<u64>().map_err(|error| format!("{text:?}: {error}"));
    let range = match text.split_once("..") {
        Some((first, end)) => number(first)?..number(end)?,
        None => number(text).map(|seed| seed..seed.saturating_add(1))?,
    };
    if range.is_empty() { Err("the range holds no seed".into()) } else { Ok(range) }
}

fn main() -> io::Result<ExitCode> {
    let (args, began, mut out) = (Args::parse(), Instant::now(), io::stdout().lock());
    let (mut played, mut violations, mut tally) = (0, 0, Tally::new());
    for seed in args.seeds {
        let report = simulate(seed, args.trace);
        played += 1;
        report.trace.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        report.tally.into_iter().for_each(|(what, count)| *tally.entry(what).or_default() += count);
        if let Some((time, violation)) = report.violation {
            writeln!(out, "seed {seed}, at {time:?}, breaks {violation}")?;
            violations += 1;
            if !args.keep_going {
                break;
            }
        }
    }
    tally.iter().try_for_each(|(what, count)| writeln!(out, "{count:>10} {what}"))?;
    writeln!(out, "{played} seeds, {violations} with a violation, in {:.1?}", began.elapsed())?;
    Ok(if violations == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
