//! Cron expressions, and their instants through changes of the clocks.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use porpoise_schema::workflow::{Schedule, Workflow};
use serde_json::{Value, json};

use crate::{accept, assert_mentions, refuse};

fn file(zone: &str, schedule: Value) -> String {
    json!({"name": "w", "timezone": zone, "schedule": schedule, "tasks": {"a": {"noop": {}}}}).to_string()
}

fn schedule(zone: &str, schedule: Value) -> Schedule {
    Workflow::from_stored(&accept(&file(zone, schedule)).to_stored()).unwrap().schedule.unwrap()
}

/// The first `count` instants after a time, on the zone's clock.
fn instants(zone: &str, keys: Value, after: &str, count: usize, format: &str) -> String {
    let shown = |instant: Timestamp| {
        instant.to_zoned_datetime(TimeZone::get(zone).unwrap()).strftime(format).to_string()
    };
    Vec::from_iter(schedule(zone, keys).after(after.parse().unwrap()).take(count).map(shown)).join(" ")
}

fn quartz(cron: &str) -> Value {
    json!({"cron": cron, "dialect": "quartz"})
}

/// 2030 begins on a Tuesday.
#[test]
fn each_dialect_finds_its_days() {
    for (keys, expected) in [
        (json!("0 0 * * 1"), "01-07 01-14 01-21"),
        (quartz("0 0 0 ? * 1"), "01-06 01-13 01-20"),
        (json!("0 0 * * 7"), "01-06 01-13 01-20"),
        (json!("0 0 * * sat-MON"), "01-05 01-06 01-07"),
        (json!("0 0 * * 5-2/2"), "01-04 01-06 01-08"),
        (json!("0 0 3 * mon"), "01-03 01-07 01-14"),
        (json!("0 0 */2 * mon"), "01-07 01-21 02-11"),
        (json!("0 0 31 * *"), "01-31 03-31 05-31"),
        (json!("@monthly"), "02-01 03-01 04-01"),
        (quartz("0 0 0 L * ?"), "01-31 02-28 03-31"),
        (quartz("0 0 0 L-3 * ?"), "01-28 02-25 03-28"),
        (quartz("0 0 0 LW * ?"), "01-31 02-28 03-29"),
        (quartz("0 0 0 1W JUN,SEP,OCT ?"), "06-03 09-02 10-01"),
        (quartz("0 0 0 16W * ?"), "01-16 02-15 03-15"),
        (quartz("0 0 0 31W * ?"), "01-31 03-29 05-31"),
        (quartz("0 0 0 ? * 6L"), "01-25 02-22 03-29"),
        (quartz("0 0 0 ? * TUE#5"), "01-29 04-30 07-30"),
        (quartz("0 0 0 1/14 2 ? 2030"), "02-01 02-15"),
    ] {
        assert_eq!(instants("UTC", keys.clone(), "2030-01-01T00:00:00Z", 3, "%m-%d"), expected, "{keys}");
    }
    assert_eq!(instants("UTC", json!("0 0 29 2 *"), "2096-03-01T00:00:00Z", 1, "%Y"), "2104");
    assert_eq!(
        instants("UTC", json!("*/25 59 23-0 * * *"), "2030-01-01T00:59:25.5Z", 3, "%T"),
        "00:59:50 23:59:00 23:59:25"
    );
}

#[test]
fn a_fixed_time_fires_once_on_a_day_when_the_clocks_change() {
    for (zone, cron, after, expected) in [
        ("Europe/Berlin", "30 2 * * *", "2030-03-30T00:00:00Z", "30T02:30+01 31T03:00+02 01T02:30+02"),
        ("Europe/Berlin", "30 2 * * *", "2030-10-26T00:00:00Z", "26T02:30+02 27T02:30+02 28T02:30+01"),
        ("Europe/Berlin", "0,30 2,3 * * *", "2030-03-31T00:59:59Z", "31T03:00+02 31T03:30+02 01T02:00+02"),
        ("Europe/Berlin", "0 */2 * * *", "2030-10-26T21:00:00Z", "27T00:00+02 27T02:00+02 27T04:00+01"),
        // These two change at midnight.
        ("America/Santiago", "0 0 * * *", "2030-09-07T00:00:00Z", "07T00:00-04 08T01:00-03 09T00:00-03"),
        ("America/Havana", "30 0 * * *", "2030-11-02T00:00:00Z", "02T00:30-04 03T00:30-04 04T00:30-05"),
        // An expression for every hour follows true time.
        ("Europe/Berlin", "30 * * * *", "2030-10-27T00:00:00Z", "27T02:30+02 27T02:30+01 27T03:30+01"),
        ("Europe/Berlin", "30 * * * *", "2030-03-31T00:00:00Z", "31T01:30+01 31T03:30+02 31T04:30+02"),
    ] {
        assert_eq!(instants(zone, json!(cron), after, 3, "%dT%H:%M%:::z"), expected, "{zone} {cron}");
    }
}

#[test]
fn instants_rise_and_do_not_depend_on_where_the_search_begins() {
    let (begin, end): (Timestamp, Timestamp) =
        ("2030-01-01T00:00:00Z".parse().unwrap(), "2031-01-01T00:00:00Z".parse().unwrap());
    for zone in ["Europe/Berlin", "America/Santiago", "America/Havana", "Australia/Lord_Howe"] {
        for cron in ["45 0-3 * * *", "15 */3 * * *", "10 * * 3,4,9-11 SUN", "*/20 23,0,2 * * *"] {
            let schedule = schedule(zone, json!(cron));
            let year: Vec<_> = schedule.after(begin).take_while(|&instant| instant < end).collect();
            for pair in year.windows(2) {
                let [earlier, later] = [pair[0].as_second(), pair[1].as_second()];
                assert!(earlier < later, "{zone} {cron} {pair:?}");
                for from in [earlier.midpoint(later), later - 1] {
                    assert_eq!(
                        schedule.after(Timestamp::from_second(from).unwrap()).next(),
                        Some(pair[1]),
                        "{zone} {cron}"
                    );
                }
            }
        }
    }
}

#[test]
fn start_and_end_are_on_the_workflows_clock_and_included() {
    let keys = json!({"cron": "0 0,23 * * *", "start": "2030-05-01", "end": "2030-05-02"});
    assert_eq!(instants("Asia/Tokyo", keys, "2030-01-01T00:00:00Z", 9, "%dT%H"), "01T00 01T23 02T00 02T23");
}

#[test]
fn a_schedule_that_cannot_work_is_refused_with_the_cause() {
    for (keys, cause) in [
        (json!("0 0 30 2 *"), "never matches"),
        (quartz("0 0 0 29 2 ? 2031"), "never matches"),
        (json!("0 24 * * *"), "the hour is from 0 to 23"),
        (json!("*/0 * * * *"), "the step is from 1"),
        (json!("*/90 * * * *"), "the step is from 1 to 60"),
        (json!("0 0 * *"), "4 fields"),
        (json!("0 0 12 ? * 2"), "dialect: quartz"),
        (quartz("0 0 12 ? * 0"), "from 1 to 7"),
        (quartz("0 0 12 1 * MON"), "make one of them `?`"),
        (quartz("0 0 12 ? * 2#6"), "from 1 to 5"),
        (json!({"missed": "all"}), "`cron` is missing"),
        (json!({"cron": "@daily", "end": "31.12.2030"}), "not a date"),
        (json!({"cron": "@yearly", "start": "2030-02-01", "end": "2030-12-31"}), "never fires"),
    ] {
        assert_mentions(refuse(&file("UTC", keys)), cause);
    }
    assert_mentions(
        refuse("name: w\nschedule: '@daily'\nparams: {p: {required: true}}\ntasks: {a: {noop: {}}}"),
        "required param `p`",
    );
}
