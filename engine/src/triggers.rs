//! What starts runs besides a request, and what lets a task wait for other workflows.

mod assets;
mod backfills;
pub(crate) mod dependents;
mod schedules;
mod webhooks;

pub use self::webhooks::{DELIVERIES_KEPT, Hook, Receipt, Webhooks};
pub use self::{assets::Assets, backfills::Backfills, schedules::Schedules};
