use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the transaction conflicted with another")]
    Conflict,
    #[error("the transaction ran for more than 5 seconds")]
    TooOld,
    #[error("the store did not say whether the commit happened")]
    Unknown,
    /// Refused for now, with nothing committed: the cluster is behind, throttled or locked.
    #[error("the store is busy: {0}")]
    Busy(&'static str),
    #[error("a {what} of {size} bytes is over the store's limit of {limit}")]
    TooLarge { what: &'static str, size: usize, limit: usize },
    /// A commit that ends in this may have happened.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    #[error("the store's disk is full: {0}")]
    Full(String),
    /// It names the file. Nothing that is damaged has been handed out.
    #[error("the store is damaged: {0}. `porpoise repair` saves what it can, and says what is gone")]
    Damaged(String),
    /// The store is in a format that is too new for this handle. Nothing was read or committed.
    #[error("the store has been upgraded to format {format}, which this build cannot serve")]
    Outdated { format: u32 },
    #[error("the data folder {} is in use by another gateway", .0.display())]
    InUse(PathBuf),
    #[error("cannot open the store at {}: {cause}", place.display())]
    Open { place: PathBuf, cause: String },
}

impl Error {
    /// Whether the same transaction is worth running again at once.
    pub fn is_retryable(&self) -> bool {
        matches!(self, Self::Conflict | Self::TooOld | Self::Unknown | Self::Busy(_))
    }
}

/// An error that a transaction's body may return. The retry loop looks for a store error in it.
pub trait TransactError: From<Error> {
    fn store_error(&self) -> Option<&Error>;
}

impl TransactError for Error {
    fn store_error(&self) -> Option<&Error> {
        Some(self)
    }
}
