//! Alerts: the channels and the rules that people set, and the outbox that gateways send from.
//!
//! The commit of an event [puts its alerts](crate::storage::alerts) into the outbox. Only `stuck` is looked for.

mod channels;
mod messages;
mod outbox;
mod rule_list;
mod stuck;

pub use self::outbox::{Outbox, Outgoing, Turn};
pub use self::{channels::Channels, rule_list::AlertRules, stuck::StuckRuns};
