use std::{thread, time::Duration};

use porpoise_sim::{Costs, Model, Tally, simulate, simulate_races};

fn check_seeds(seeds: impl Iterator<Item = u64>) -> Tally {
    let mut tally = Tally::new();
    for seed in seeds {
        let report = simulate(seed, false);
        assert_eq!(report.violation, None, "see it with: cargo simulate {seed} --trace");
        tally.extend(report.tally);
    }
    tally
}

#[test]
fn the_first_seeds_keep_every_promise() {
    let cores = thread::available_parallelism().unwrap().get();
    let threads: Vec<_> = (0..cores)
        .map(|core| thread::spawn(move || check_seeds((0..120).skip(core).step_by(cores))))
        .collect();
    let tally: Tally = threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect();
    // Seeds that no longer reach a fault or an ending would pass and prove nothing about it.
    let reached = [
        (
            "attempts",
            &["cancelled", "failed", "lost", "returned", "skipped", "succeeded", "without room"][..],
        ),
        ("runs", &["cancelled", "failed", "stopped at a failure", "succeeded", "timed out"]),
        ("runs", &["late", "mended", "paused", "replaced", "retried", "skipped"]),
        (
            "amendments",
            &["by a mark", "by a retry", "of ended tasks", "of items", "of joins", "of waiting tasks"],
        ),
        ("alerts", &["folded", "refused", "repeated", "sent"]),
        ("dependents", &["failed", "met"]),
        ("handlers", &["failed"]),
        ("functions", &["called"]),
        ("children", &["cancelled", "failed", "succeeded"]),
        ("items", &["cancelled", "failed", "succeeded"]),
        ("groups", &["failed", "nested", "resumed", "succeeded"]),
        ("updates", &["folded", "followed"]),
        ("states", &["kept from backfills", "kept from older runs", "saved"]),
        ("approvals", &["given", "refused"]),
        ("quorums", &["met"]),
        ("instants", &["backfilled", "fired", "skipped"]),
        ("gateways", &["fenced", "frozen", "killed", "upgraded"]),
        ("workers", &["drained", "frozen", "killed"]),
        ("projects", &["changed"]),
        ("claims", &["contested", "on claimed workers", "up to a limit"]),
        ("disks", &["filled"]),
        ("machines", &["frozen"]),
        ("messages", &["delayed", "lost", "repeated"]),
        ("streams", &["broken", "silenced"]),
        ("store", &["outages", "slowdowns"]),
        ("clocks", &["stepped"]),
        ("starts", &["delivered", "repeated"]),
    ];
    for (subject, events) in reached {
        for event in events.iter().map(|event| format!("{subject} {event}")) {
            assert!(tally.contains_key(event.as_str()), "no seed has {event}");
        }
    }
}

#[test]
fn batches_that_overlap_keep_every_promise_while_their_workers_move() {
    let mut tally = Tally::new();
    for seed in 0..20 {
        let report = simulate_races(seed, false);
        assert_eq!(report.violation, None, "see it with: cargo simulate {seed} --races --trace");
        tally.extend(report.tally);
    }
    assert!(tally.contains_key("overlapping commits held"));
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..10 {
        let first = simulate(seed, true);
        assert!(first.trace.len() > 100);
        // Another thread has other hash seeds, and another state in tokio's own generator.
        let again = thread::spawn(move || simulate(seed, true)).join().unwrap();
        assert!(first == again, "seed {seed} plays in two ways");
        assert_eq!(first.tally, simulate(seed, false).tally, "tracing changes seed {seed}");
    }
}

fn model(gateways: usize, runs_in_flight: usize, layers: &[usize], costs: Costs) -> Model {
    Model {
        gateways,
        slots: 32,
        runs_in_flight,
        layers: layers.into(),
        costs,
        measured_for: Duration::from_millis(600),
    }
}

/// Only round trips take time, and each takes a virtual millisecond.
const ROUND_TRIPS: Costs =
    Costs { round_trip: Duration::from_millis(1), sync: Duration::ZERO, key: Duration::ZERO };

#[test]
fn a_hop_takes_three_round_trips_with_its_commit() {
    let hop = 1000.0 / model(1, 1, &[1; 1000], ROUND_TRIPS).run().tasks_a_second;
    assert!((2.9..=3.05).contains(&hop), "a hop takes {hop} round trips");
}

#[test]
fn gateways_that_share_wide_runs_seldom_abort() {
    let costs = Costs { sync: Duration::from_millis(2), key: Duration::from_micros(10), ..ROUND_TRIPS };
    let [one, three] = [1, 3].map(|gateways| model(gateways, 1, &[1, 3000, 1], costs).run());
    assert!(three.aborted < 3.0 && three.tasks_a_second > 2.0 * one.tasks_a_second, "{one:?} {three:?}");
}

#[test]
fn a_gateway_that_has_just_started_does_not_race_for_the_tasks_of_others() {
    assert_eq!(model(3, 64, &[1, 2, 1], ROUND_TRIPS).run().aborted, 0.0);
}

#[test]
fn a_batch_reads_the_format_once_however_many_queues_it_looks_at() {
    let shared = model(3, 64, &[1, 2, 1], ROUND_TRIPS).run().shared_keys;
    let reads = |part| shared.iter().find(|key| key.name.contains(part)).unwrap().reads_a_second;
    assert!(
        reads("format") < 1.5 * reads("projects") && reads("heads") > 3.0 * reads("projects"),
        "{shared:?}"
    );
}
