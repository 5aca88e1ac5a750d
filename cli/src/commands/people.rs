//! Commands for signing in, and for deciding what people may do.

pub mod grant;
pub mod login;
pub mod logout;
pub mod person;
pub mod sign_in;
pub mod whoami;
