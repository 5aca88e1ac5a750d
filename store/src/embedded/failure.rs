//! Telling apart the ways in which the files fail: damage, a full disk, and the rest.

use std::io::{self, ErrorKind};

use super::disk::TREE;
use crate::error::Error;

/// The message names the file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Damage(String);

/// It is an I/O error so that it can pass through redb.
pub(super) fn damage(message: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, Damage(message.into()))
}

pub(super) fn convert(error: impl Into<redb::Error>) -> Error {
    match error.into() {
        redb::Error::Io(error) => match error.kind() {
            _ if error.get_ref().is_some_and(|cause| cause.is::<Damage>()) => {
                Error::Damaged(error.to_string())
            }
            ErrorKind::InvalidData | ErrorKind::UnexpectedEof => Error::Damaged(format!("{TREE}: {error}")),
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                Error::Full(error.to_string())
            }
            _ => Error::Unavailable(error.to_string()),
        },
        error @ (redb::Error::Corrupted(_)
        | redb::Error::UpgradeRequired(_)
        | redb::Error::TableDoesNotExist(_)) => Error::Damaged(format!("{TREE}: {error}")),
        redb::Error::PreviousIo | redb::Error::DatabaseClosed => {
            Error::Busy("its files are being opened again")
        }
        error => Error::Unavailable(format!("{TREE}: {error}")),
    }
}
