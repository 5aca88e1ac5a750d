//! What a fault run did: the faults that were injected, and the work that they disturbed.

use std::collections::{BTreeMap, BTreeSet};

use super::check::StoredRun;
use super::graph::GRAPH;
use super::ledger::{Entry, Event};
use super::plan::{Fault, KINDS, Role};

pub fn print_faults(injected: &[(Role, Fault)]) {
    println!("{} faults, shorter + longer than the lease", injected.len());
    println!(
        "{:<10}{}",
        "",
        KINDS.map(|kind| format!("{:>13}", format!("{kind:?}").to_lowercase())).concat()
    );
    for role in injected.iter().map(|(role, _)| *role).collect::<BTreeSet<_>>() {
        let cells = KINDS.map(|kind| {
            let alike = injected.iter().filter(|(other, fault)| *other == role && fault.kind == kind);
            let (long, short): (Vec<&(Role, Fault)>, Vec<_>) =
                alike.partition(|(_, fault)| fault.outlasts_lease());
            format!("{:>13}", format!("{} + {}", short.len(), long.len()))
        });
        println!("{:<10}{}", format!("{role:?}").to_lowercase(), cells.concat());
    }
}

pub fn print_work(ledger: &[Entry<'_>], stored_runs: &BTreeMap<String, StoredRun>) {
    let events = |event| ledger.iter().filter(|entry| entry.event == event).count();
    let given_up = |at_most_once| {
        let nodes = GRAPH.iter().filter(|node| node.at_most_once == at_most_once);
        let tasks = nodes.flat_map(|node| stored_runs.values().filter_map(|run| run.tasks.get(node.name)));
        tasks.filter(|task| task.state == "failed").count()
    };
    let cut_short = events(Event::Start).saturating_sub(events(Event::Ok) + events(Event::Fail));
    for (count, what) in [
        (stored_runs.len(), "runs"),
        (stored_runs.values().filter(|stored| stored.state == "succeeded").count(), "runs succeeded"),
        (events(Event::Start), "attempts started"),
        (events(Event::Fail), "attempts failed on purpose"),
        (cut_short, "attempts were cut short"),
        (given_up(true), "at-most-once tasks failed"),
        (given_up(false), "other tasks failed"),
    ] {
        println!("{count:>7} {what}");
    }
}
