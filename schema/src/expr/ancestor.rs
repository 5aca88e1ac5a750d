//! Ancestors in a form that costs an expression only what it looks at, however large they are.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectRepr};
use parking_lot::Mutex;
use serde_json::{Map, Value as Json};

use super::value::{from_json, from_object, invalid};
use crate::state::TaskState;

/// What stands in place of a secret.
pub const MASK: &str = "***";

/// The outputs of a task or an item, converted once. A clone shares them.
#[derive(Clone, Debug)]
pub struct Outputs(Value);

impl Outputs {
    pub fn new(outputs: &Map<String, Json>) -> Self {
        Self(from_object(outputs))
    }

    /// Outputs that are known only masked. To read a text with a mask in it is an error.
    pub fn masked(outputs: &Map<String, Json>) -> Self {
        fn convert(json: &Json) -> Value {
            match json {
                Json::String(text) if text.contains(MASK) => Value::from(invalid(
                    "the output was masked by a worker too old to report its true value: upgrade that, and retry its task",
                )),
                Json::Array(items) => items.iter().map(convert).collect(),
                Json::Object(entries) => Outputs::masked(entries).0,
                other => from_json(other),
            }
        }
        Self(Value::from_pairs(outputs.iter().map(|(name, value)| (name, convert(value)))))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.get_attr(name).is_ok_and(|value| !value.is_undefined())
    }
}

/// The outputs of a task's items, of which only some may be here. To read another is an error, and is noted.
#[derive(Debug)]
pub struct Results {
    count: u32,
    known: Mutex<Known>,
}

#[derive(Debug, Default)]
struct Known {
    outputs: BTreeMap<u32, Outputs>,
    missed: BTreeSet<u32>,
}

impl Results {
    pub fn new(count: u32) -> Self {
        Self { count, known: Mutex::default() }
    }

    pub fn extend(&self, results: impl IntoIterator<Item = (u32, Outputs)>) {
        self.known.lock().outputs.extend(results);
    }

    /// The indexes that were looked for in vain since the last call.
    pub fn take_missed(&self) -> BTreeSet<u32> {
        std::mem::take(&mut self.known.lock().missed)
    }
}

impl Object for Results {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let index = u32::try_from(key.as_usize()?).ok().filter(|&index| index < self.count)?;
        let known = &mut *self.known.lock();
        let found = known.outputs.get(&index).map(|outputs| outputs.0.clone());
        Some(found.unwrap_or_else(|| {
            known.missed.insert(index);
            Value::from(invalid(format!("result {index} has not been read")))
        }))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.count as usize)
    }
}

/// What expressions know of a task that has ended.
#[derive(Clone, Debug)]
pub struct Ancestor {
    pub name: String,
    pub state: TaskState,
    pub outputs: Outputs,
    /// For a task with `for_each`.
    pub results: Option<Arc<Results>>,
}

impl Ancestor {
    pub(super) fn to_value(&self) -> Value {
        let results = self.results.clone().map_or_else(|| Vec::<Value>::new().into(), Value::from_dyn_object);
        Value::from_pairs([
            ("state", Value::from(self.state.as_str())),
            ("outputs", self.outputs.0.clone()),
            ("results", results),
        ])
    }
}
