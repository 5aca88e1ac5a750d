//! Reading the vars that a run gets.

use porpoise_schema::{keys, record::Var};
use porpoise_store::Transaction;
use serde_json::Map;

use super::decode::{decode, parse_object};
use crate::error::{Result, damaged};
use crate::{plan::Plan, rules};

/// For a run of `plan`, as [`rules::start::vars`] has them. `kept` are those that it has from an earlier version.
pub(crate) async fn for_run(tx: &Transaction, plan: &Plan, kept: &[u8]) -> Result<Vec<u8>> {
    let (names, mut set) = (plan.workflow.vars.keys(), Map::new());
    let keys = Vec::from_iter(names.clone().map(|name| keys::var(&plan.project.qualify(name))));
    for (name, stored) in names.zip(tx.snapshot_get_many(&keys).await?) {
        if let Some(stored) = stored {
            set.insert(name.clone(), serde_json::from_str(&decode::<Var>(&stored)?.json).map_err(damaged)?);
        }
    }
    rules::start::vars(&plan.workflow, parse_object(kept)?, set)
}
