//! When a channel is sent to, and whether its alerts go one by one or as a summary.
//!
//! A channel has an allowance of messages, which refills slowly. While that covers all that waits, each alert is a message.

use std::time::Duration;

use porpoise_schema::record::Sending;

use super::reason::shorten;
use crate::time::{Now, between};

/// The most alerts that wait for one channel. Further ones are only counted.
pub const MAX_OUTBOX: i64 = 10_000;
/// The most of those in one summary.
pub(crate) const MAX_FOLDED: usize = 500;
const ALLOWANCE: u32 = 20;
const REFILL: Duration = Duration::from_secs(15);
/// Alerts are folded if sending them one by one would take longer.
const MAX_DELAY: Duration = Duration::from_secs(60);
/// After this long a try is taken to have gone down with its gateway. A sender must give up sooner.
pub const TRY_LASTS: Duration = Duration::from_secs(15);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// A message that has been refused this often for what it holds is sent without its details.
pub(crate) const BARE_AFTER: u32 = 2;
/// Then it is given up, since it keeps all others back.
const MAX_REFUSALS: u32 = 8;

/// What a channel's service asks of a sender.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// The least time between two messages.
    pub interval: Duration,
    /// If not, each alert is a message however many there are.
    pub takes_summaries: bool,
}

/// Why a message was not sent.
#[derive(Clone, Debug)]
pub struct Unsent {
    pub reason: String,
    /// It is this message that the service will not take.
    pub is_refusal: bool,
    pub retry_after: Option<Duration>,
}

fn allowance(state: &Sending, now: Now) -> u32 {
    let spent = between(now.steady, state.refill_due).as_micros().div_ceil(REFILL.as_micros());
    ALLOWANCE.saturating_sub(spent.try_into().unwrap_or(u32::MAX))
}

/// How long it is until a try may begin.
pub(crate) fn wait(state: &Sending, pace: Pace, now: Now) -> Duration {
    let refill = between(now.steady, state.refill_due).saturating_sub(REFILL * (ALLOWANCE - 1));
    let is_new = state.alerts.is_empty() && state.overflow == 0;
    between(now.steady, state.next_due).max(if is_new && pace.takes_summaries {
        refill
    } else {
        Duration::ZERO
    })
}

/// Makes a message of the oldest of the `waiting` alerts, unless one is being tried, and begins a try of it.
pub(crate) fn begin(
    state: &mut Sending,
    mut waiting: Vec<Vec<u8>>,
    overflow: u64,
    (pace, sender): (Pace, u64),
    now: Now,
) {
    if state.alerts.is_empty() && state.overflow == 0 {
        let is_flood = overflow > 0
            || waiting.len() > allowance(state, now) as usize
            || pace.interval * waiting.len() as u32 > MAX_DELAY;
        waiting.truncate(match (pace.takes_summaries, is_flood) {
            (true, true) => MAX_FOLDED,
            (false, _) if overflow > 0 => 0,
            _ => 1,
        });
        (state.alerts, state.overflow) = (waiting, overflow);
        if pace.takes_summaries {
            state.refill_due = Now { steady: state.refill_due.max(now.steady), ..now }.after(REFILL).steady;
        }
    }
    (state.sender, state.next_due) = (Some(sender), now.after(TRY_LASTS).steady);
}

/// Ends a try, and returns whether its message is done with.
pub(crate) fn end(state: &mut Sending, outcome: &Result<(), Unsent>, pace: Pace, now: Now) -> bool {
    let (mut pause, mut is_done) = (pace.interval, true);
    match outcome {
        Ok(()) => {
            (state.sent, state.last_sent_at) = (state.sent + 1, Some(now.wall));
            (state.error, state.failing_since) = (None, None);
        }
        Err(Unsent { reason, is_refusal, retry_after }) => {
            let backoff = Duration::from_secs(1 << state.failures.min(16)).min(MAX_BACKOFF);
            state.failures += 1;
            state.error = Some(shorten(reason.clone()));
            state.failing_since.get_or_insert(now.wall);
            state.refusals += u32::from(*is_refusal);
            is_done = state.refusals >= MAX_REFUSALS;
            state.refused += u64::from(is_done);
            pause = pause
                .max(if is_done { Duration::ZERO } else { backoff })
                .max(retry_after.unwrap_or_default());
        }
    }
    if is_done {
        (state.alerts, state.overflow, state.failures, state.refusals) = (Vec::new(), 0, 0, 0);
    }
    (state.sender, state.next_due) = (None, now.after(pause).steady);
    is_done
}
