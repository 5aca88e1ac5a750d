//! The expression language: minijinja's expressions, between `${{` and `}}`.
//!
//! Saving a workflow inspects each expression for the names it uses; running one evaluates it in a
//! [`Scope`]. Both happen inside the gateway, so everything that an expression can spend is bounded.

mod ancestor;
mod bounds;
mod business_days;
mod compare;
mod decimal;
mod error;
mod evaluate;
mod inspect;
mod language;
mod numbers;
mod path;
mod position;
mod rewrite;
mod scope;
mod sorting;
mod template;
mod time;
mod unsorted;
mod urlencode;
mod value;

pub use ancestor::{Ancestor, MASK, Outputs, Results};
pub use error::Error;
pub(crate) use error::Mistake;
pub(crate) use evaluate::Evaluator;
pub use evaluate::Expressions;
pub(crate) use inspect::{Mention, Uses, inspect};
pub(crate) use position::Position;
pub use scope::{Event, Given, Item, RunFacts, Scope, TaskFacts};
pub(crate) use template::{Piece, has_expression, lone_expression, pieces};
pub use time::zone;
pub use urlencode::in_url;
pub(crate) use value::to_text;

/// The longest expression.
pub const MAX_BYTES: usize = 4096;
/// How deep an expression's brackets may nest.
pub const MAX_NESTING: usize = 16;
/// How many operators, filters and lookups may apply one to the result of another.
pub const MAX_DEPTH: usize = 100;
/// The work allowed to one `if`, one task's script and settings, or one run's defaults. A unit pays
/// for one step, or for 64 bytes that are read or built.
pub const FUEL: u64 = 100_000;
/// The size of all the values that those same expressions may yield.
pub const MAX_VALUE_BYTES: usize = 2 << 20;
/// The same two for a function's `args`, apart from its settings. They suffice for the results of all of a task's items.
pub const ARGS_FUEL: u64 = 1_000_000;
pub const MAX_ARGS_BYTES: usize = 32 << 20;
