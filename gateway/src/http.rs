//! The HTTP API and the web pages. `routes` has the handlers, and the table of who may call each.

mod extract;
mod guard;
mod openapi;
mod pages;
mod problem;
mod refusals;
mod routes;

pub(crate) use self::guard::guarded;
pub(crate) use self::routes::{router, webhooks_router};
