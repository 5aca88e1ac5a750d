//! Background work. Each loop is a function over the [`Context`], and every gateway runs all of them.

mod alerts;
mod audit;
mod dispatch;
mod format;
mod leases;
mod retention;
mod timers;

use std::sync::Arc;

use porpoise_engine::TimerIndex;

pub(crate) use self::alerts::{find_stuck_runs, send_alerts};
pub(crate) use self::audit::{count_refusals, delete_old_entries};
pub(crate) use self::format::{registered, until_outdated};
pub(crate) use self::retention::{delete_old_data, drop_old_spans, end_abandoned_backups};
pub(crate) use self::timers::fire_timers;
use crate::{context::Context, dispatcher::Inbox};

// Without these two, no run moves. They never end.

pub(crate) async fn dispatch(cx: Arc<Context>, inbox: Inbox) {
    tokio::join!(dispatch::run(&cx, inbox), dispatch::watch_queue(&cx));
}

pub(crate) async fn keep_time(cx: Arc<Context>) {
    tokio::join!(fire_timers(&cx, TimerIndex::Jobs), leases::run(&cx));
}
