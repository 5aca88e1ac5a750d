//! The all-day events of an iCalendar file, as RFC 5545 defines them.

use std::collections::{BTreeSet, HashSet};

use jiff::{ToSpan, civil::Date};
use porpoise_schema::{api::NewCalendar, calendar::MAX_DATES};

use super::{Fault, repeat::Rule};
use crate::terminal::text;

/// How far a rule without an end is followed, if no event that happens once says how far the file reaches.
const YEARS_AHEAD: i16 = 5;
const MAX_EVENT_DAYS: i32 = 366;

#[derive(Default)]
struct Event {
    line: usize,
    /// Each property's name in upper case, and its value.
    properties: Vec<(String, String)>,
}

pub(super) fn parse(text: &str, this_year: i16) -> Result<(NewCalendar, Vec<String>), Fault> {
    let mut events = events(text)?;
    let moved =
        events.iter().filter_map(|it| Some((it.get("UID")?.to_owned(), day(it.get("RECURRENCE-ID")?).ok()?)));
    let moved = HashSet::<_>::from_iter(moved);
    events.retain(|event| event.get("STATUS").is_none_or(|it| !it.eq_ignore_ascii_case("CANCELLED")));
    let observances = Vec::from_iter(events.extract_if(.., |event| event.is_observance()));
    let once = events.iter().filter(|event| event.get("RRULE").is_none());
    let stated = once.filter_map(|event| day(event.get("DTSTART")?).ok()).map(Date::year).max();
    let last_year = stated.filter(|&year| year >= this_year).unwrap_or(this_year + YEARS_AHEAD);
    let (mut off, mut working, mut notes) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    for event in &events {
        // Apple's calendars mark a working day that makes up for a holiday.
        let is_working = event.get("X-APPLE-SPECIAL-DAY") == Some("ALTERNATE-WORKDAY");
        let days =
            event.days(last_year, &moved).map_err(|why| (event.line, format!("{} {why}", event.title())))?;
        if is_working { &mut working } else { &mut off }.extend(days);
        if off.len() + working.len() > MAX_DATES {
            return Err((event.line, format!("a calendar is limited to {MAX_DATES} dates")));
        }
    }
    if events.iter().any(|event| event.get("RRULE").is_some()) {
        notes.push(format!("events that repeat are followed to the end of {last_year}"));
    }
    if !observances.is_empty() {
        let titles = text::first_of(BTreeSet::from_iter(observances.iter().map(Event::title)).into_iter(), 5);
        notes.push(format!("observances are not days off, and are left out: {titles}"));
    }
    Ok((
        NewCalendar { dates: Vec::from_iter(off), working_days: Vec::from_iter(working), weekend: None },
        notes,
    ))
}

fn events(text: &str) -> Result<Vec<Event>, Fault> {
    let mut unfolded: Vec<(usize, String)> = Vec::new();
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.is_empty()) {
        match (line.strip_prefix([' ', '\t']), unfolded.last_mut()) {
            (Some(rest), Some((_, last))) => last.push_str(rest),
            _ => unfolded.push((number, line.into())),
        }
    }
    let (mut events, mut open) = (Vec::<Event>::new(), Vec::new());
    for (number, line) in unfolded {
        // A parameter may have a colon within quotes.
        let mut is_quoted = false;
        let ends_name = |it: char| {
            is_quoted ^= it == '"';
            it == ':' && !is_quoted
        };
        let Some((head, value)) = line.split_once(ends_name) else { continue };
        let (name, value) =
            (head.split(';').next().unwrap_or(head).trim().to_ascii_uppercase(), value.trim());
        if name == "BEGIN" {
            open.push(value.eq_ignore_ascii_case("VEVENT"));
            events.extend((open.last() == Some(&true)).then(|| Event { line: number, ..Event::default() }));
        } else if name == "END" {
            open.pop();
        } else if let (Some(true), Some(event)) = (open.last(), events.last_mut()) {
            event.properties.push((name, value.into()));
        }
    }
    if open.is_empty() {
        Ok(events)
    } else {
        Err((text.lines().count(), "the file is cut short: it has no END:VCALENDAR".into()))
    }
}

/// The date of a DATE or a DATE-TIME.
fn day(value: &str) -> Result<Date, String> {
    let digits = value.split(['T', 't']).next().unwrap_or(value);
    Date::strptime("%Y%m%d", digits.replace('-', ""))
        .map_err(|_| format!("has {value:.40?} in place of a date"))
}

impl Event {
    fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.properties.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    fn title(&self) -> String {
        format!("`{:.60}`", self.get("SUMMARY").unwrap_or("the event"))
    }

    /// Google's calendars of holidays have these too, with a description that says how to hide them.
    fn is_observance(&self) -> bool {
        let is_hint = |text: &str| text.contains("Google") && text.contains(" > ");
        self.get("DESCRIPTION").is_some_and(|text| text.starts_with("Observance") || is_hint(text))
    }

    fn days(&self, last_year: i16, moved: &HashSet<(String, Date)>) -> Result<Vec<Date>, String> {
        let written = self.get("DTSTART").ok_or("has no DTSTART")?;
        let time =
            |value: &str| value.split_once(['T', 't']).map_or("0000", |(_, time)| time).replace(':', "");
        let (start, partial) =
            (day(written)?, "does not last whole days: make it an all-day event, or remove it");
        let length = match (self.get("DTEND"), self.get("DURATION")) {
            _ if !time(written).starts_with("0000") => return Err(partial.into()),
            (Some(end), _) if time(end).starts_with("0000") => (day(end)? - start).get_days(),
            (Some(end), _) if time(end).starts_with("2359") => (day(end)? - start).get_days() + 1,
            (Some(_), _) => return Err(partial.into()),
            (None, Some(duration)) => whole_days(duration).ok_or(partial)?,
            (None, None) => 1,
        };
        if !(0..=MAX_EVENT_DAYS).contains(&length) {
            return Err("must end after its start, and within a year".into());
        }
        let listed = |name| {
            self.all(name).flat_map(|list| list.split(',')).map(day).collect::<Result<HashSet<_>, _>>()
        };
        let (mut starts, excepted) = (listed("RDATE")?, listed("EXDATE")?);
        starts.insert(start);
        if let Some(rule) = self.get("RRULE") {
            starts.extend(Rule::parse(rule)?.dates(start, last_year));
            let uid = self.get("UID").unwrap_or_default();
            starts.retain(|&start| !moved.contains(&(uid.into(), start)));
        }
        // Some writers give a day the same end as its start.
        let each_day = |start: &Date| start.series(1.day()).take(length.max(1) as usize);
        Ok(starts.difference(&excepted).flat_map(each_day).collect())
    }
}

fn whole_days(duration: &str) -> Option<i32> {
    let span: jiff::Span = duration.parse().ok()?;
    let is_whole = span.get_hours() % 24 == 0 && span.get_minutes() == 0;
    is_whole.then(|| span.get_weeks() * 7 + span.get_days() + span.get_hours() / 24)
}
