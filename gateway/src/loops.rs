//! Background work. Each loop is a function over the [`Context`], and every gateway runs all of them.

mod dispatch;
mod format;
mod leases;
mod retention;
mod timers;

use std::sync::Arc;

pub(crate) use self::{
    format::until_outdated,
    retention::{delete_old_data, drop_old_spans, end_abandoned_backups},
    timers::fire_schedules,
};
use crate::{context::Context, dispatcher::Inbox};

/// The loops without which no run moves. They never end.
pub(crate) async fn task_path(cx: Arc<Context>, inbox: Inbox) {
    tokio::join!(
        dispatch::run(&cx, inbox),
        dispatch::watch_queue(&cx),
        timers::fire_timers(&cx),
        leases::run(&cx)
    );
}
