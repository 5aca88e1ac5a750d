//! The expression language: minijinja's expressions, between `${{` and `}}`.
//!
//! Saving a workflow inspects each expression for the names it uses; running one evaluates it in a
//! [`Scope`]. Both happen inside the gateway, so everything that an expression can spend is bounded.

mod ancestor;
mod bounds;
mod compare;
mod decimal;
mod evaluate;
mod inspect;
mod language;
mod numbers;
mod position;
mod rewrite;
mod sorting;
mod template;
mod time;
mod urlencode;
mod value;

use std::collections::BTreeMap;

use serde_json::{Map, Value};

pub use ancestor::{Ancestor, Expressions, MASK, Outputs, Results};
pub(crate) use evaluate::Evaluator;
pub(crate) use inspect::{Mention, Uses, inspect};
pub use position::in_url;
pub(crate) use position::{Position, RESERVED};
pub(crate) use template::{Piece, has_expression, lone_expression, pieces};
pub use time::zone;
pub(crate) use value::to_text;

use crate::TaskState;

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

/// What expressions know of their run.
#[derive(Clone, Debug)]
pub struct RunFacts {
    pub id: String,
    pub time: jiff::Timestamp,
    pub url: String,
    pub trigger: String,
    pub workflow: String,
    /// Why it has failed, or empty.
    pub reason: String,
}

/// What expressions know of a task that has ended.
#[derive(Clone, Debug)]
pub struct TaskFacts {
    pub name: String,
    pub state: TaskState,
    pub outputs: Map<String, Value>,
    /// For a task with `for_each`, the outputs of each of its items.
    pub results: Option<Vec<Value>>,
}

/// One element of a task's `for_each`.
#[derive(Clone, Debug)]
pub struct Item {
    pub index: u32,
    pub value: Value,
}

/// What a webhook's sender has delivered.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    /// Empty if the sender names none.
    pub r#type: String,
    /// By their names in lower case.
    pub headers: Map<String, Value>,
    pub body: Value,
}

/// Everything that an expression can see. `ancestors`, or else `tasks`, must hold those that it reads.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub timezone: &'a str,
    pub params: &'a Map<String, Value>,
    pub run: &'a RunFacts,
    pub tasks: &'a [TaskFacts],
    pub ancestors: &'a [Ancestor],
    pub item: Option<&'a Item>,
    pub event: Option<&'a Event>,
    /// Those that the task names, by name.
    pub secrets: &'a BTreeMap<String, String>,
}

impl<'a> Scope<'a> {
    /// A scope with no tasks, item, event or secrets.
    pub fn new(timezone: &'a str, params: &'a Map<String, Value>, run: &'a RunFacts) -> Self {
        static NONE: BTreeMap<String, String> = BTreeMap::new();
        Self { timezone, params, run, tasks: &[], ancestors: &[], item: None, event: None, secrets: &NONE }
    }
}

/// Why an expression gave no usable value. The same scope always gives the same error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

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
