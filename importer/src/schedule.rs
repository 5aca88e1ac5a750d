//! A workflow's schedule and its time zone.

use std::collections::BTreeSet;

use jiff::Timestamp;
use porpoise_schema::{expr, workflow};

use crate::dates::Clock;
use crate::export::{Flow, Version};
use crate::mapping::Options;
use crate::report::Notes;
use crate::yaml::{Map, Yaml};

/// The start of 2020. Whether a zone's clocks have changed since then does not depend on the day of the import.
const RECENTLY: Timestamp = Timestamp::constant(1_577_836_800, 0);

#[derive(Clone)]
pub(crate) struct Zone {
    pub name: String,
    pub clock: Clock,
    /// Whether neither the export nor the user has named it.
    pub is_guessed: bool,
}

impl Zone {
    fn named(name: &str, is_guessed: bool) -> Option<Self> {
        let name = &fixed_offset(name).unwrap_or_else(|| name.to_owned());
        let zone = expr::zone(name)?;
        let clock = Clock { changes: zone.following(RECENTLY).next().is_some() };
        Some(Self { name: zone.iana_name().unwrap_or(name).to_owned(), clock, is_guessed })
    }
}

/// Java's `GMT+08:00` is the database's `Etc/GMT-8`.
fn fixed_offset(name: &str) -> Option<String> {
    let offset = name.trim_start_matches("GMT").trim_start_matches("UTC").trim_end_matches(":00");
    let hours: i8 = offset.parse().ok().filter(|_| offset.starts_with(['+', '-']))?;
    Some(format!("Etc/GMT{:+}", -i16::from(hours)))
}

/// For workflows that name none. If all schedules name one zone, that is most likely the servers'.
pub(crate) fn fallback_zone(flows: &[&Flow], options: &Options) -> Zone {
    let named =
        BTreeSet::from_iter(flows.iter().map(|flow| &flow.schedule.zone).filter(|zone| !zone.is_empty()));
    let common = || Zone::named(named.first().filter(|_| named.len() == 1)?, true);
    let utc = || Zone { name: "UTC".into(), clock: Clock { changes: false }, is_guessed: true };
    options.timezone.and_then(|name| Zone::named(name, false)).or_else(common).unwrap_or_else(utc)
}

pub(crate) fn zone(flow: &Flow, fallback: &Zone) -> Zone {
    Zone::named(&flow.schedule.zone, false).unwrap_or_else(|| fallback.clone())
}

/// Adds the schedule, switched off. One that Porpoise would refuse becomes a comment.
pub(crate) fn put(keys: &mut Map, flow: &Flow, zone: &Zone, notes: &mut Notes) {
    let schedule = &flow.schedule;
    if schedule.crontab.is_empty() {
        return;
    }
    notes.reads_the_clock = true;
    if !schedule.zone.is_empty() && Zone::named(&schedule.zone, false).is_none() {
        notes.differs(format!(
            "the schedule's zone {:?} is unknown, and {} stands in for it",
            schedule.zone, zone.name
        ));
    }
    let mut own = Map::default().with("cron", &schedule.crontab).with("dialect", "quartz");
    own.put_any("start", moment(&schedule.start));
    own.put_any("end", moment(&schedule.end));
    own.put("missed", if flow.version >= Version::V3_1 { "all" } else { "skip" });
    own.put("enabled", Yaml::bare(false));
    let mut written = String::new();
    own.write_under("schedule", &mut written, 0);
    let alone = format!("name: w\ntimezone: {}\n{written}tasks: {{ t: {{ noop: {{}} }} }}", zone.name);
    match workflow::parse(alone.as_bytes()) {
        Ok(_) => {
            keys.put("schedule", Yaml::Map(own));
            notes.differs(
                "the schedule is off; once the original is offline, run `porpoise schedule on NAME`",
            );
        }
        Err(problems) => {
            keys.comment(written);
            notes.differs(format!("the schedule is only a comment, because {}", problems.0[0].message));
        }
    }
}

/// Some builds write milliseconds since 1970.
fn moment(text: &str) -> String {
    let instant = text.parse().ok().and_then(|millis| Timestamp::from_millisecond(millis).ok());
    instant.map_or_else(|| text.to_owned(), |instant| instant.to_string())
}
