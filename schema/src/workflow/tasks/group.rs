//! A task that stands for other tasks, which run as a child run with the scope of their parent.

use serde::{Deserialize, Serialize};

use crate::workflow::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Group {
    /// Of its tasks among the workflow's groups.
    pub index: u32,
    /// A hash of those, so that two are equal only if they do the same.
    pub digest: String,
    /// The ancestors that its tasks name, ascending.
    #[serde(skip_serializing_if = "is_default")]
    pub reads: Vec<u32>,
    /// It was written as a `dbt` task.
    #[serde(skip_serializing_if = "is_default")]
    pub is_dbt: bool,
    /// Its one task is a pattern for each of the nodes that the task in `reads` lists.
    #[serde(skip_serializing_if = "is_default")]
    pub is_of_nodes: bool,
}
