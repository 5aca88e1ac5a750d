//! Which of a schedule's instants get a run.

use porpoise_schema::record::{self, Gap};
use porpoise_schema::workflow::{Missed, Schedule};

use crate::time::timestamp;

const SECOND: i64 = 1_000_000;
/// A gateway that is no later than this was only busy, and has missed nothing.
const LAG: i64 = 5 * SECOND;
/// Nor has one that finds a single instant, no older than this, as after a quick restart.
const GRACE: i64 = 60 * SECOND;
/// The most instants that `missed: all` catches up on.
pub const MAX_CATCH_UP: usize = 1000;
const MAX_GAPS: usize = 20;

fn after(schedule: &Schedule, time: i64) -> impl Iterator<Item = i64> {
    schedule.after(timestamp(time)).map(|instant| instant.as_microsecond())
}

/// Updates a record for a new version or a switch. An instant that is already due keeps its run.
pub(crate) fn retime(record: &mut record::Schedule, schedule: Option<&Schedule>, now: i64) {
    let upcoming = || after(schedule.filter(|_| record.enabled)?, now.max(record.reached)).next();
    record.next = record.next.filter(|&next| next <= now).or_else(upcoming);
}

/// The timer of a schedule with a calendar goes by its expression alone, so that a change to the calendar needs no new one.
/// This moves its next instant past those that `dated`, which is on the calendar, leaves out.
pub(crate) fn pass_days_off(record: &mut record::Schedule, dated: &Schedule) {
    record.next = record.next.and_then(|next| after(dated, next - 1).next());
}

/// The instants that are to get a run, oldest first. Those that are not are entered as a gap.
pub(crate) fn due(record: &mut record::Schedule, schedule: Option<&Schedule>, now: i64) -> Vec<i64> {
    let Some(first) = record.next.filter(|&next| next <= now) else { return Vec::new() };
    let Some(schedule) = schedule.filter(|_| record.enabled) else { return vec![first] };
    let kept = match schedule.missed {
        _ if now - first <= LAG => MAX_CATCH_UP,
        Missed::All => MAX_CATCH_UP,
        Missed::Latest => 1,
        Missed::Skip => {
            usize::from(now - first <= GRACE && after(schedule, first).next().is_none_or(|next| next > now))
        }
    };
    let mut instants = latest(schedule, first, now, kept + 1);
    if instants.len() > kept {
        let last = instants.remove(0);
        record_gap(record, Gap { first, last, reason: "no gateway fired them in time".into() });
        advance(record, Some(schedule), last);
    }
    instants
}

/// The last `count` of the instants from `first` to `now`, found without walking through a long outage.
fn latest(schedule: &Schedule, first: i64, now: i64, count: usize) -> Vec<i64> {
    let mut window = SECOND;
    loop {
        let from = first.max(now - window);
        let later = after(schedule, from).take_while(|&instant| instant <= now);
        let mut found: Vec<_> = (from == first).then_some(first).into_iter().chain(later).collect();
        if found.len() >= count || from == first {
            return found.split_off(found.len().saturating_sub(count));
        }
        window *= 2;
    }
}

/// `instant` has been dealt with.
pub(crate) fn advance(record: &mut record::Schedule, schedule: Option<&Schedule>, instant: i64) {
    record.reached = instant;
    record.next = schedule.filter(|_| record.enabled).and_then(|schedule| after(schedule, instant).next());
}

/// Call it before advancing past the gap. One that goes on from the last for the same reason extends that.
pub(crate) fn record_gap(record: &mut record::Schedule, gap: Gap) {
    match record.gaps.last_mut() {
        Some(last) if last.last == record.reached && last.reason == gap.reason => last.last = gap.last,
        _ => record.gaps.push(gap),
    }
    record.gaps.drain(..record.gaps.len().saturating_sub(MAX_GAPS));
}
