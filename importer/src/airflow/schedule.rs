//! A DAG's timetable, and what its dates are in terms of `run.time`.
//!
//! That is when a schedule fires. Under a timetable of data intervals, Airflow's logical date is one step earlier.

use jiff::{Timestamp, tz::TimeZone};

use super::described::{Assets, Dag, Schedule};
use crate::names;
use crate::report::Notes;
use crate::yaml::{Map, Yaml};

pub(super) const DAY: i64 = 86_400;
pub(super) const HOUR: i64 = 3600;

/// The distance between any two instants that follow each other.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step {
    Seconds(i64),
    Days(i64),
    Month,
}

impl Step {
    /// The arguments of `shift` that go one back.
    pub fn back(self) -> String {
        match self {
            Self::Seconds(count) if count % HOUR == 0 => format!("hours=-{}", count / HOUR),
            Self::Seconds(count) => format!("seconds=-{count}"),
            Self::Days(count) => format!("days=-{count}"),
            Self::Month => "months=-1".into(),
        }
    }

    pub fn seconds(self) -> Option<i64> {
        match self {
            Self::Seconds(count) => Some(count),
            Self::Days(count) => Some(count * DAY),
            Self::Month => None,
        }
    }
}

impl Schedule {
    pub fn has_data_intervals(&self) -> bool {
        ["CronDataIntervalTimetable", "DeltaDataIntervalTimetable"].contains(&&*self.timetable)
    }

    fn is_timed(&self) -> bool {
        self.has_data_intervals()
            || ["CronTriggerTimetable", "DeltaTriggerTimetable", "CronPartitionTimetable"]
                .contains(&&*self.timetable)
    }

    /// Whether all of a run's dates are its `run.time`.
    pub fn is_momentary(&self) -> bool {
        !self.has_data_intervals() && !self.has_interval && !self.timetable.ends_with("of its own")
    }

    /// A distance of time does not follow the clocks.
    pub fn zone(&self) -> &str {
        if self.delta.is_some() { "UTC" } else { &self.timezone }
    }

    pub fn step(&self) -> Option<Step> {
        if let Some(seconds) = self.delta.map(|it| it as i64) {
            return Some(if seconds % DAY == 0 { Step::Days(seconds / DAY) } else { Step::Seconds(seconds) });
        }
        let number = |field: &str| field.parse::<i64>().ok();
        let every = |field: &str, whole: i64| match field {
            "*" => Some(1),
            _ => number(field.strip_prefix("*/")?).filter(|&it| it > 0 && whole % it == 0),
        };
        Some(match Vec::from_iter(self.cron.as_ref()?.split_whitespace())[..] {
            [minute, "*", "*", "*", "*"] if let Some(count) = every(minute, 60) => Step::Seconds(60 * count),
            [minute, ..] if number(minute).is_none() => return None,
            [_, hour, "*", "*", "*"]
                if let Some(count) = every(hour, 24).filter(|&it| it == 1 || self.zone() == "UTC") =>
            {
                Step::Seconds(HOUR * count)
            }
            [_, hour, ..] if number(hour).is_none() => return None,
            [_, _, "*", "*", "*"] => Step::Days(1),
            [_, _, "*", "*", day]
                if number(day).is_some() || day.len() == 3 && day.chars().all(char::is_alphabetic) =>
            {
                Step::Days(7)
            }
            [_, _, day, "*", "*"] if number(day).is_some_and(|it| it <= 28) => Step::Month,
            _ => return None,
        })
    }

    /// Airflow counts from the start date if it catches up, and otherwise from whenever it is switched on.
    fn cron_of_delta(&self) -> Option<String> {
        let first = self
            .first
            .as_ref()
            .and_then(|it| it.parse().ok())
            .unwrap_or(Timestamp::UNIX_EPOCH)
            .to_zoned_datetime(TimeZone::UTC);
        let (minute, hour) = (i64::from(first.minute()), i64::from(first.hour()));
        Some(match self.step()? {
            Step::Seconds(count) if count % 60 == 0 && count > 0 && HOUR % count == 0 && count < HOUR => {
                format!("{}/{} * * * *", minute % (count / 60), count / 60)
            }
            Step::Seconds(count) if count % HOUR == 0 && count > 0 && DAY % count == 0 => {
                format!("{minute} {}/{} * * *", hour % (count / HOUR), count / HOUR)
            }
            Step::Days(1) => format!("{minute} {hour} * * *"),
            Step::Days(7) => format!("{minute} {hour} * * {}", first.weekday().to_sunday_zero_offset()),
            _ => return None,
        })
    }
}

/// Adds `timezone`, `schedule` and `triggered_by`.
pub(super) fn write(dag: &Dag, head: &mut Map, notes: &mut Notes) {
    let schedule = &dag.schedule;
    head.put_any("timezone", if schedule.zone() == "UTC" { "" } else { schedule.zone() });
    if schedule.timetable.contains("Partition") {
        notes.differs("partitions of assets are not kept: each update counts for the whole asset, and a run has no partition key");
    }
    if let Some(assets) = &schedule.assets {
        trigger(assets, head, notes);
    }
    // The sixth field of Airflow's is for seconds, which here come first.
    let cron = schedule.cron.as_ref().map(|it| match Vec::from_iter(it.split_whitespace())[..] {
        [a, b, c, d, e, second] => [second, a, b, c, d, e].join(" "),
        _ => it.clone(),
    });
    let Some(cron) = cron.or_else(|| schedule.cron_of_delta()).filter(|_| schedule.is_timed()) else {
        match &*schedule.timetable {
            "NullTimetable" | "PartitionedAtRuntime" => {}
            _ if schedule.assets.is_some()
                && schedule.timetable.ends_with("Timetable")
                && !schedule.is_timed() => {}
            "OnceTimetable" => {
                notes.differs("it runs once in Airflow, and has no schedule here: start it by hand")
            }
            _ if schedule.delta.is_some() => {
                notes.differs("no cron expression has its distance between runs, so it has no schedule")
            }
            other => {
                notes.differs(format!("the timetable {other} has no counterpart, so it has no schedule"))
            }
        }
        return;
    };
    if schedule.delta.is_some() && !dag.catchup {
        notes.differs(
            "its runs are counted from its start date, where Airflow counts from when it was switched on",
        );
    }
    if schedule.has_data_intervals() {
        notes.differs("`run.time` is the end of a data interval, so a backfill or a dependent names the interval's end. `ds` and the others keep their meanings");
    }
    let mut keys = Map::default().with("cron", cron).with("enabled", Yaml::bare(false));
    if dag.catchup {
        keys.put("missed", "all");
        notes.differs("it catches up only on what it misses once its schedule is on: for earlier dates, use `porpoise backfill`");
    }
    keys.put_any("start", schedule.first.clone().unwrap_or_default());
    keys.put_any("end", schedule.last.clone().unwrap_or_default());
    head.put("schedule", Yaml::Map(keys));
}

/// The name of an asset or an alias.
pub(super) fn asset_name(asset: &Assets, notes: &mut Notes) -> Option<String> {
    match asset {
        Assets::One { name, is_watched } => {
            if *is_watched {
                notes.differs(
                    "an asset's watchers are not kept: record its updates with `porpoise assets touch`",
                );
            }
            Some(names::legal(name))
        }
        Assets::Alias(name) => {
            notes.differs("an alias is an asset of its own, which each success updates. The assets that a task adds to it are not updated");
            Some(names::legal(name))
        }
        Assets::All(parts) | Assets::Any(parts) if parts.len() == 1 => asset_name(&parts[0], notes),
        Assets::All(_) | Assets::Any(_) => None,
    }
}

fn trigger(assets: &Assets, head: &mut Map, notes: &mut Notes) {
    fn leaves(assets: &Assets, is_all: bool, notes: &mut Notes) -> Option<Vec<String>> {
        match (assets, is_all) {
            (Assets::All(parts), true) | (Assets::Any(parts), false) => Some(
                parts.iter().map(|part| leaves(part, is_all, notes)).collect::<Option<Vec<_>>>()?.concat(),
            ),
            (Assets::All(parts) | Assets::Any(parts), _) if parts.len() == 1 => {
                leaves(&parts[0], is_all, notes)
            }
            _ => Some(vec![asset_name(assets, notes)?]),
        }
    }
    match [("all", true), ("any", false)]
        .into_iter()
        .find_map(|(key, is_all)| Some((key, leaves(assets, is_all, notes)?)))
    {
        Some((key, names)) => {
            head.put("triggered_by", Yaml::Map(Map::default().with(key, Yaml::list(names))))
        }
        None => notes.differs(
            "its assets are joined by both & and |, which `triggered_by` cannot say, so nothing triggers it",
        ),
    }
}
