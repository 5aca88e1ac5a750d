//! How a command fails, and the exit code that says so.

use std::fmt::Display;

use porpoise_schema::api::Problem;
pub use porpoise_worker::with_causes;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Something that the user gave is wrong.
    #[error("{0}")]
    Input(String),
    #[error("{0}")]
    Failed(String),
    /// No answer came, so the request may or may not have taken effect.
    #[error("{0}")]
    Unreachable(String),
    #[error("{}", .0.detail)]
    Refused(Box<Problem>),
    /// Its faults have been printed.
    #[error("a workflow file is invalid")]
    InvalidFile,
    /// Its summary has been printed.
    #[error("the run did not succeed")]
    RunFailed,
}

impl Error {
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Input(_) | Self::InvalidFile => 2,
            Self::Refused(problem) if matches!(problem.status, 400 | 404 | 413 | 422) => 2,
            Self::Failed(_) | Self::Unreachable(_) | Self::Refused(_) | Self::RunFailed => 1,
        }
    }

    /// Whether the same request may work once the gateway or its store is back, or less busy.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Refused(problem) => matches!(problem.status, 429 | 502..=504),
            other => matches!(other, Self::Unreachable(_)),
        }
    }
}

pub trait Context<T> {
    /// Turns an error into a failure that says what was being done.
    fn context(self, doing: impl Display) -> Result<T>;
    /// The same, where the cause is something that the user gave.
    fn input(self, doing: impl Display) -> Result<T>;
}

impl<T, E: std::error::Error> Context<T> for std::result::Result<T, E> {
    fn context(self, doing: impl Display) -> Result<T> {
        self.map_err(|error| Error::Failed(format!("{doing}: {}", with_causes(&error))))
    }

    fn input(self, doing: impl Display) -> Result<T> {
        self.map_err(|error| Error::Input(format!("{doing}: {}", with_causes(&error))))
    }
}
