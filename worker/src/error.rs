use std::io;

/// Why a worker could not start, or had to stop. A task's own failure is never one of these.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A setting that cannot work; the message names its flag.
    #[error("{0}")]
    Config(String),
    /// The gateway turned the worker away for a reason that trying again would not change.
    #[error("the gateway at {url} refused this worker: {message}")]
    Refused { url: String, message: String },
    /// The machine denied the worker something that it needs.
    #[error("cannot {action}: {cause}")]
    Host { action: String, cause: io::Error },
}

impl Error {
    pub(crate) fn host(action: impl Into<String>, cause: impl Into<io::Error>) -> Self {
        Self::Host { action: action.into(), cause: cause.into() }
    }
}
