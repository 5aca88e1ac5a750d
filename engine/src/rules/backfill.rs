//! Which instants a backfill has, which of them get a run, and how it ends.

use jiff::{SignedDuration, Timestamp, civil};
use porpoise_schema::api::{MAX_BACKFILL_INSTANTS, NewBackfill};
use porpoise_schema::calendar::Calendar;
use porpoise_schema::record::{self, Backfill};
use porpoise_schema::workflow::{Schedule, Workflow, read_moment};
use porpoise_schema::{BackfillState, RunId, RunState, Which, cron::Dialect};

use crate::error::Result;

/// How a backfill's runs have first ended.
#[derive(Default)]
pub(crate) struct Counts {
    pub succeeded: u32,
    pub failed: u32,
    pub cancelled: u32,
}

impl Counts {
    pub fn ended(&self) -> u32 {
        self.succeeded + self.failed + self.cancelled
    }
}

/// In the order in which they start, without repeats, and none after `horizon`.
pub(crate) fn instants(
    request: &NewBackfill,
    (workflow, calendar): (&Workflow, Option<Calendar>),
    horizon: Timestamp,
) -> Result<Vec<i64>, String> {
    let read = |text: &String, time_of_day| {
        read_moment(text.trim(), time_of_day, &workflow.timezone).ok_or_else(|| {
            format!("{text:?} is not a time such as 2030-01-31, 2030-01-31T08:00 or 2030-01-31T08:00:00Z")
        })
    };
    let times: Vec<_> = match (&request.from, &request.times[..]) {
        (Some(from), []) => {
            let from = read(from, civil::Time::MIN)?;
            let to = request.to.as_ref().map_or(Ok(horizon), |to| read(to, civil::Time::MAX))?.min(horizon);
            let before = from.saturating_sub(SignedDuration::from_nanos(1)).unwrap_or(from);
            let schedule = schedule(request, workflow)?;
            let schedule =
                calendar.filter(|_| request.cron.is_none()).map(|it| schedule.on(it)).unwrap_or(schedule);
            let times = Vec::from_iter(
                schedule.after(before).take_while(|&it| it <= to).take(MAX_BACKFILL_INSTANTS + 1),
            );
            if let Some(fault) = times.iter().find_map(|&time| schedule.fault(time)) {
                return Err(fault);
            } else if times.is_empty() {
                return Err(format!("{:?} has no instant from {from:.0} to {to:.0}", schedule.text));
            }
            times
        }
        (None, [_, ..]) if request.to.is_none() && request.cron.is_none() => {
            request.times.iter().map(|text| read(text, civil::Time::MIN)).collect::<Result<_, _>>()?
        }
        _ => return Err("give either a range, with `from`, or a list of `times`".into()),
    };
    if times.len() > MAX_BACKFILL_INSTANTS {
        return Err(format!("a backfill is limited to {MAX_BACKFILL_INSTANTS} instants: split the range"));
    }
    if let Some(future) = times.iter().find(|&&time| time > horizon) {
        return Err(format!("{future} is not in the past"));
    }
    let mut times = Vec::from_iter(times.into_iter().map(Timestamp::as_microsecond));
    times.sort_unstable_by_key(|&time| if request.newest_first { -time } else { time });
    times.dedup();
    Ok(times)
}

/// A schedule's `start` and `end` do not bind one who asks for other dates.
fn schedule(request: &NewBackfill, workflow: &Workflow) -> Result<Schedule, String> {
    let own = workflow.schedule.as_ref();
    let text = request.cron.as_deref().or(own.map(|own| own.text.as_str())).unwrap_or("@daily");
    let mut schedule = Schedule::new(text, own.map_or(Dialect::Unix, |own| own.dialect), &workflow.timezone)?;
    if let Some(own) = own.filter(|_| request.cron.is_none()) {
        schedule.business_days.clone_from(&own.business_days);
    }
    Ok(schedule)
}

/// `states` are those of the runs that the instant has. One that was skipped did nothing.
pub(crate) fn wants(which: Which, states: &[RunState]) -> bool {
    let (is_missing, has_succeeded) =
        (states.iter().all(|&state| state == RunState::Skipped), states.contains(&RunState::Succeeded));
    states.iter().all(|state| state.has_ended())
        && match which {
            Which::Missing => is_missing,
            Which::Failed => !is_missing && !has_succeeded,
            Which::Unfinished => !has_succeeded,
            Which::All => true,
        }
}

/// How many more runs may start now.
pub(crate) fn may_start(record: &Backfill, counts: &Counts) -> u32 {
    let free = record.limit.saturating_sub(record.started - counts.ended());
    if record.reason.is_some() { 0 } else { free.min(record.total - record.reached) }
}

pub(crate) fn final_state(record: &Backfill, counts: &Counts) -> Option<BackfillState> {
    let is_over =
        counts.ended() == record.started && (record.reached == record.total || record.reason.is_some());
    is_over.then_some(match record.reason {
        _ if record.cancelled => BackfillState::Cancelled,
        None if counts.succeeded == record.started => BackfillState::Succeeded,
        _ => BackfillState::Failed,
    })
}

pub(crate) fn origin(id: RunId, by: &str) -> record::Run {
    record::Run {
        trigger: "backfill".into(),
        started_by: by.into(),
        backfill: Some(id.0.into()),
        ..Default::default()
    }
}
