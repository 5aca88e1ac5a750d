//! Schedules on the real clock.

use porpoise_schema::api::{Run, Schedule};

use crate::harness::{Scene, Site, assert_contains, wait_until};

#[test]
fn every_second_gets_one_run_through_kills_of_the_server() {
    let Scene { server, site } = &mut Scene::new();
    let api = server.api();
    api.apply("name: tick\nschedule: { cron: '* * * * * *', missed: all }\ntasks: { a: { noop: {} } }");
    let seconds = || Vec::from_iter(api.list::<Run>("/v1/runs").iter().rev().map(|run| run.time.as_second()));
    for count in [1, 3, 5] {
        server.restart();
        wait_until("more runs", || seconds().len() >= count);
    }
    assert_contains(&site.client(server, &["schedule", "off", "tick"]).exits(0).stdout, "off, by admin");
    wait_until("the last instant", || {
        api.get("/v1/workflows/tick/schedule").ok().json::<Schedule>().next.is_empty()
    });
    let fired = seconds();
    assert_eq!(fired, Vec::from_iter((fired[0]..).take(fired.len())));

    assert_contains(&site.client(server, &["schedule", "list"]).exits(0).stdout, "* * * * * *");
    site.client(server, &["schedule", "on", "tick"]).exits(0);
    wait_until("a run after it is turned on", || seconds().len() > fired.len());
    assert_contains(&site.client(server, &["schedule", "show", "absent"]).exits(2).stderr, "no workflow");
}

#[test]
fn a_local_run_starts_nothing_by_its_schedule() {
    let site = Site::embedded();
    let script = format!("echo ran >> {}; sleep 2", site.path("ledger").display());
    site.write(
        "w.yaml",
        format!("name: w\nschedule: '* * * * * *'\ntasks: {{ a: {{ shell: '{script}' }} }}"),
    );
    site.cli(&["run", "w.yaml"]).exits(0);
    assert_eq!(site.read("ledger"), "ran\n");
}

#[test]
fn a_preview_starts_after_a_date_or_a_time_on_the_workflows_clock() {
    let site = Site::embedded();
    site.write("w.yaml", "name: w\ntimezone: Asia/Tokyo\nschedule: 0 6 * * *\ntasks: { a: { noop: {} } }");
    let preview =
        |after| site.cli(&["schedule", "preview", "w.yaml", "--json", "--count=1", "--after", after]);
    for (after, first) in [
        ("2030-03-01", "2030-02-28T21:00:00Z"),
        ("2030-03-01 06:00", "2030-03-01T21:00:00Z"),
        ("2030-03-01T00:00:00Z", "2030-03-01T21:00:00Z"),
    ] {
        assert_eq!(preview(after).exits(0).json::<Vec<String>>(), [first]);
    }
    assert_contains(&preview("tomorrow").exits(2).stderr, "such as 2026-03-01");
}
