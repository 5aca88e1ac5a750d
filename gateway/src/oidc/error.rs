//! Why a sign-in fails. Anyone may be shown these, so none holds a secret.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Error {
    /// It is down, or is not what the gateway was told.
    #[error("the sign-in provider cannot be used: {0}")]
    Provider(String),
    /// Its answer says no, or is one that anyone could have made up.
    #[error("the sign-in is refused: {0}")]
    Unproven(String),
    /// It has taken the code, so someone has an account there, but what it says of them will not do.
    #[error("the sign-in is refused: {0}")]
    Refused(String),
    #[error("there are too many sign-ins {0}: try again in a few seconds")]
    Busy(&'static str),
}

pub(super) fn unproven(why: impl ToString) -> Error {
    Error::Unproven(why.to_string())
}

pub(super) fn refused(why: impl ToString) -> Error {
    Error::Refused(why.to_string())
}

/// A library's error, which names only its layer, with its causes.
pub(super) fn words(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    Vec::from_iter(causes.map(ToString::to_string)).join(": ")
}
