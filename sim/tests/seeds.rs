use std::thread;

use porpoise_sim::{Tally, simulate};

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
fn three_hundred_seeds_keep_every_promise() {
    let cores = thread::available_parallelism().unwrap().get();
    let threads: Vec<_> = (0..cores)
        .map(|core| thread::spawn(move || check_seeds((0..300).skip(core).step_by(cores))))
        .collect();
    let tally: Tally = threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect();
    // Seeds that no longer reach a fault or an ending would pass and prove nothing about it.
    let reached = [
        ("attempts", &["cancelled", "failed", "lost", "returned", "succeeded", "without room"][..]),
        ("runs", &["cancelled", "failed", "stopped at a failure", "succeeded", "timed out"]),
        ("runs", &["late", "mended", "paused", "replaced", "retried", "skipped"]),
        ("dependents", &["failed", "met"]),
        ("handlers", &["failed"]),
        ("functions", &["called"]),
        ("children", &["cancelled", "failed", "succeeded"]),
        ("items", &["cancelled", "failed", "succeeded"]),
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
