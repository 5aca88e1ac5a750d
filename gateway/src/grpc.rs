//! The gRPC services: dispatch, health and reflection.

mod dispatch;
mod messages;
mod router;

pub(crate) use self::router::{is_attach, router};
