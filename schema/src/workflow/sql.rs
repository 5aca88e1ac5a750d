//! The one SQL lexer, and what is found with it: a script's statements, and a statement's placeholders.

mod lexer;
mod placeholders;
mod split;

pub use lexer::{Dialect, Token};
pub(super) use placeholders::{placeholders, with_spaced_labels};
pub(super) use split::split_template;
pub use split::{MAX_SCRIPT_STATEMENTS, Span, SplitError, split_script};
