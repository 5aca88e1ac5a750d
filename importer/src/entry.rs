//! One workflow of an import, with the names, zone and params that it gets.

use std::collections::HashMap;

use crate::export::Flow;
use crate::params::Params;
use crate::schedule::Zone;

pub(crate) struct Entry<'a> {
    pub place: &'a str,
    pub flow: &'a Flow,
    pub name: String,
    pub file_name: String,
    pub task_names: Vec<String>,
    pub positions: HashMap<&'a str, usize>,
    pub zone: Zone,
    pub params: Params,
    /// Whether another workflow starts it.
    pub is_child: bool,
    /// Whether a later one has its code, so that references to either lead to this one.
    pub shares_code: bool,
}

impl Entry<'_> {
    pub fn position(&self, key: &str) -> Option<usize> {
        self.positions.get(key).copied()
    }
}
