//! The periods of dependents' windows.

use jiff::Timestamp;
use porpoise_schema::workflow::Window;

use crate::accept;

fn window(text: &str) -> Window {
    accept(&format!("name: w\ntasks: {{a: {{dependent: {{workflow: u, window: {text}}}}}}}")).tasks[0]
        .body
        .upstreams()[0]
        .window
}

/// The number of periods, and the names of the first and the last.
fn span(text: &str, time: &str, zone: &str) -> String {
    let periods = window(text).periods(time.parse().unwrap(), zone).unwrap();
    assert!(periods.windows(2).all(|pair| pair[0].1 == pair[1].0), "{periods:?}");
    let name = |(start, _): &(Timestamp, _)| window(text).each.name(*start, zone);
    format!("{} {} {}", periods.len(), name(&periods[0]), name(periods.last().unwrap()))
}

#[test]
fn each_window_has_its_periods_on_the_workflows_clock() {
    for (text, expected) in [
        ("today", "1 2028-03-02 2028-03-02"),
        ("yesterday", "1 2028-03-01 2028-03-01"),
        ("this_hour", "1 2028-03-02T01:00+05:45 2028-03-02T01:00+05:45"),
        ("last_hour", "1 2028-03-02T00:00+05:45 2028-03-02T00:00+05:45"),
        ("this_week", "4 2028-02-28 2028-03-02"),
        ("last_week", "7 2028-02-21 2028-02-27"),
        ("last_monday", "1 2028-02-21 2028-02-21"),
        ("last_sunday", "1 2028-02-27 2028-02-27"),
        ("this_month", "2 2028-03-01 2028-03-02"),
        ("this_month_start", "1 2028-03-01 2028-03-01"),
        ("this_month_end", "1 2028-03-31 2028-03-31"),
        ("last_month", "29 2028-02-01 2028-02-29"),
        ("last_month_start", "1 2028-02-01 2028-02-01"),
        ("last_month_end", "1 2028-02-29 2028-02-29"),
        ("{each: day, from: -3, to: -1}", "3 2028-02-28 2028-03-01"),
        ("{each: week, to: -1}", "1 the week of 2028-02-21 the week of 2028-02-21"),
        ("{each: month, from: -3, to: 0}", "4 2027-12 2028-03"),
        (
            "{each: hour, counted_from: day, from: -23, to: 0}",
            "24 2028-03-01T01:00+05:45 2028-03-02T00:00+05:45",
        ),
    ] {
        // A Thursday there, and still Wednesday in UTC.
        assert_eq!(span(text, "2028-03-01T19:30:00Z", "Asia/Kathmandu"), expected, "{text}");
    }
}

#[test]
fn a_repeated_hour_is_two_periods_and_a_day_keeps_its_date_when_midnight_is_skipped() {
    let hours = span("{each: hour, from: -1, to: 0}", "2030-10-27T01:30:00Z", "Europe/Berlin");
    assert_eq!(hours, "2 2030-10-27T02:00+02:00 2030-10-27T02:00+01:00");
    let periods =
        window("today").periods("2018-11-04T15:00:00Z".parse().unwrap(), "America/Sao_Paulo").unwrap();
    assert_eq!(format!("{} {}", periods[0].0, periods[0].1), "2018-11-04T03:00:00Z 2018-11-05T02:00:00Z");
    assert!(window("{each: month, from: 1}").periods(Timestamp::MAX, "UTC").is_err());
}
