use porpoise_schema::{RunId, keys::FORMAT_VERSION};
use porpoise_store::TransactError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] porpoise_store::Error),
    #[error(
        "the store is in format {found}, and this build reads format {FORMAT_VERSION}: use a newer Porpoise"
    )]
    Format { found: u32 },
    #[error("{0}")]
    NotFound(String),
    /// The request is wrong in itself.
    #[error("{0}")]
    Invalid(String),
    /// The workflow does not let this be done, or not by this caller.
    #[error("{0}")]
    Forbidden(String),
    /// The request does not fit what is stored.
    #[error("{0}")]
    Conflict(String),
    #[error("the bucket cannot be used: {0}")]
    Bucket(String),
    #[error("the session has ended")]
    SessionEnded,
    #[error("the session has moved to another stream")]
    SessionMoved,
    #[error("a stored record is damaged: {0}")]
    Damaged(String),
    /// Work on one run cannot be done. The transaction is run again without it.
    #[error("run {run} cannot go on: {cause}")]
    Run { run: RunId, cause: String },
}

impl Error {
    /// Attributes any error but the store's own to a run.
    pub(crate) fn in_run(self, run: RunId) -> Self {
        match self {
            Self::Store(_) | Self::Run { .. } => self,
            other => Self::Run { run, cause: other.to_string() },
        }
    }

    pub fn no_backfill(id: RunId) -> Self {
        Self::NotFound(format!("there is no backfill {id}"))
    }

    pub fn no_run(run: RunId) -> Self {
        Self::NotFound(format!("there is no run {run}"))
    }

    pub(crate) fn bad_cursor() -> Self {
        Self::Invalid("cursor is not the `next` of a page of this list".into())
    }
}

impl TransactError for Error {
    fn store_error(&self) -> Option<&porpoise_store::Error> {
        match self {
            Self::Store(error) => Some(error),
            _ => None,
        }
    }
}

pub(crate) fn damaged(cause: impl ToString) -> Error {
    Error::Damaged(cause.to_string())
}
