//! Objects whose keys came in another order than the sorted one in which expressions see them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object};

/// To an expression it is minijinja's own map. It only remembers the order, for a function that is given it.
pub(super) struct Unsorted {
    entries: Arc<BTreeMap<Value, Value>>,
    pub keys: Vec<Value>,
}

impl Unsorted {
    pub fn new(pairs: Vec<(Value, Value)>) -> Self {
        let keys = pairs.iter().map(|(key, _)| key.clone()).collect();
        Self { entries: Arc::new(pairs.into_iter().collect()), keys }
    }
}

impl Object for Unsorted {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.entries.get_value(key)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.entries.enumerate()
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.keys.len())
    }
}

impl fmt::Debug for Unsorted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entries.fmt(f)
    }
}
