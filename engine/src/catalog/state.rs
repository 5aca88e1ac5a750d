//! Reading a workflow's state, and setting it by hand.

use porpoise_schema::api::{self, NewState};
use porpoise_schema::workflow::MAX_NESTING;
use porpoise_schema::{Actor, Project, RunId, keys, record::State};
use prost::Message;

use crate::error::{Error, Result};
use crate::storage::audit::{self, Change};
use crate::storage::{self, Db, decode_optional, parse_object, versions::no_workflow};
use crate::time::{Now, timestamp};
use crate::{plans::Plans, rules};

pub struct States {
    pub(crate) db: Db,
    pub(crate) plans: Plans,
}

impl States {
    pub async fn get(&self, workflow: &str) -> Result<api::State> {
        let mut stored = self.db.get_many(&[keys::state(workflow), keys::workflow(workflow)]).await?;
        stored.pop().flatten().ok_or_else(|| no_workflow(workflow))?;
        describe(workflow, decode_optional(stored.pop().flatten())?)
    }

    /// No run that has begun by then overwrites it.
    pub async fn set(&self, workflow: &str, new: &NewState, by: &Actor, now: Now) -> Result<api::State> {
        if new.values.values().any(|value| rules::values::depth(value) > MAX_NESTING) {
            return Err(Error::Invalid(format!("a workflow's state may nest {MAX_NESTING} deep")));
        }
        let set = self.db.transact(|tx| async move {
            let (_, plan) = self.plans.of_version(workflow, tx.get(&keys::workflow(workflow)).await?).await?;
            let declared = Vec::from_iter(plan.workflow.state.names());
            if let Some(key) = new.values.keys().find(|key| !declared.contains(&key.as_str())) {
                let has = if declared.is_empty() { "none".into() } else { declared.join(", ") };
                return Err(Error::Invalid(format!(
                    "workflow {workflow:?} has no state {key:?}; it has {has}"
                )));
            }
            // This is also the way to replace one that is damaged.
            let stored = match storage::state::read(&tx, workflow).await {
                Err(Error::Damaged(_)) => State::default(),
                read => read?,
            };
            let mut values = parse_object(&stored.json).unwrap_or_default();
            values.extend(new.values.clone());
            values.retain(|_, value| !value.is_null());
            let state = State {
                json: rules::state::encode(&values).map_err(Error::Invalid)?,
                // A run for the future, started by mistake, must not keep all others from saving.
                time: stored.time.map(|time| time.min(now.wall)),
                edition: stored.edition + 1,
                updated_at: now.wall,
                run: None,
                updated_by: Some(by.name.clone()),
            };
            tx.set(keys::state(workflow), state.encode_to_vec());
            let named = Vec::from_iter(new.values.keys().map(String::as_str)).join(", ");
            audit::write(&tx, by, now, Change::to("state.set", workflow).with(named));
            Ok(state)
        });
        describe(workflow, Some(set.await?))
    }
}

fn describe(workflow: &str, stored: Option<State>) -> Result<api::State> {
    let updated_at = stored.as_ref().map(|state| timestamp(state.updated_at));
    let State { json, run, updated_by, time, .. } = stored.unwrap_or_default();
    let run = run.and_then(|id| RunId::try_from(&id[..]).ok()).map(|id| id.to_string());
    Ok(api::State {
        workflow: Project::plain(workflow).into(),
        values: parse_object(&json)?,
        updated_at,
        time: time.map(timestamp),
        run,
        updated_by,
    })
}
