//! Writing workflow files and trying them, with no server.

pub mod check;
pub mod import;
pub mod init;
pub mod run;
mod trial;
