//! What people define by name: projects, workflows and their versions, secrets, vars, state, calendars and pools.

mod calendars;
mod drafts;
mod pools;
mod projects;
mod secrets;
mod sets;
mod state;
mod vars;
mod warnings;
mod workflows;

pub(crate) use self::pools::no_pool;
pub use self::sets::{ParsedFile, Sets};
pub use self::workflows::{Applied, Workflows};
pub use self::{
    calendars::Calendars, pools::Pools, projects::Projects, secrets::Secrets, state::States, vars::Vars,
};
