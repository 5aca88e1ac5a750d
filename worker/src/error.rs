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
    /// It stayed unfit for longer than its [`unfit_timeout`](crate::Config::unfit_timeout).
    #[error("this machine cannot run tasks: {0}")]
    Unfit(String),
    /// The machine denied the worker something that it needs.
    #[error("cannot {action}: {cause}")]
    Host { action: String, cause: io::Error },
}

impl Error {
    pub(crate) fn host(action: impl Into<String>, cause: impl Into<io::Error>) -> Self {
        Self::Host { action: action.into(), cause: cause.into() }
    }
}

/// An error's message followed by those of its causes that it does not already quote.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    causes.map(|cause| cause.to_string()).fold(error.to_string(), |message, cause| {
        if message.contains(&cause) { message } else { format!("{message}: {cause}") }
    })
}
