//! What can be wrong with an expression: in its text, or when it is evaluated.

/// Why an expression gave no usable value. The same scope always gives the same error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

pub(super) const FALLBACK: &str = "; `| default(...)` gives a fallback";

impl Error {
    /// Whether it comes of a value that is not there.
    pub(crate) fn is_absence(&self) -> bool {
        self.0.ends_with(FALLBACK)
    }
}

/// A mistake that shows in the text of an expression, `offset` bytes into it.
#[derive(Debug)]
pub(crate) struct Mistake {
    pub offset: usize,
    pub message: String,
    pub help: Option<String>,
}

impl Mistake {
    pub fn new(offset: usize, message: impl Into<String>) -> Self {
        Self { offset, message: message.into(), help: None }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

impl From<Mistake> for Error {
    fn from(mistake: Mistake) -> Self {
        Self(mistake.message)
    }
}
