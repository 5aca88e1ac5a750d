//! Setting, reading and deleting vars.

use porpoise_schema::api::{self, MAX_VAR_BYTES};
use porpoise_schema::workflow::MAX_NESTING;
use porpoise_schema::{Actor, Project, keys, record::Var, units::format_size};
use porpoise_store::Direction;
use prost::Message;
use serde_json::Value;

use crate::error::{Error, Result, damaged};
use crate::rules::values::depth;
use crate::storage::audit::{self, Change};
use crate::storage::{self, Db, after_key, decode, format::require_format};
use crate::time::{Now, timestamp};

pub struct Vars {
    pub(crate) db: Db,
}

impl Vars {
    /// Runs that have started keep the value that they have.
    pub async fn set(&self, name: &str, value: &Value, by: &Actor, now: Now) -> Result<api::Var> {
        let var = Var {
            name: name.into(),
            json: value.to_string(),
            updated_at: now.wall,
            updated_by: by.name.clone(),
        };
        if var.json.len() > MAX_VAR_BYTES || depth(value) > MAX_NESTING {
            let size = format_size(MAX_VAR_BYTES as u64);
            return Err(Error::Invalid(format!(
                "a var is limited to {size} as JSON, and may nest {MAX_NESTING} deep"
            )));
        }
        self.replace(name, Some(&var), by, now).await?;
        describe(var)
    }

    pub async fn delete(&self, name: &str, by: &Actor, now: Now) -> Result<()> {
        self.db.get(&keys::var(name)).await?.ok_or_else(|| no_var(name))?;
        self.replace(name, None, by, now).await
    }

    async fn replace(&self, name: &str, var: Option<&Var>, by: &Actor, now: Now) -> Result<()> {
        let replace = self.db.transact(|tx| async move {
            require_format(&tx, 5, "a var").await?;
            storage::projects::require(&tx, &Project::of(name)).await?;
            // Keeps a try that lands late from undoing a later change.
            tx.conflict_on(keys::var(name));
            audit::write(
                &tx,
                by,
                now,
                Change::to(if var.is_some() { "var.set" } else { "var.delete" }, name),
            );
            match var {
                Some(var) => tx.set(keys::var(name), var.encode_to_vec()),
                None => tx.clear(keys::var(name)),
            }
            Ok(())
        });
        replace.await
    }

    pub async fn get(&self, name: &str) -> Result<api::Var> {
        describe(self.db.read(&keys::var(name)).await?.ok_or_else(|| no_var(name))?)
    }

    /// In the order of their names.
    pub async fn list(
        &self,
        project: &Project,
        after: Option<&str>,
        limit: usize,
    ) -> Result<api::Page<api::Var>> {
        let range = after_key(keys::vars_in(project), after.map(|name| keys::var(&project.qualify(name))));
        self.db
            .list(
                (range, Direction::Forward),
                limit,
                |(_, it)| describe(decode(it)?),
                |last| last.name.clone(),
            )
            .await
    }
}

fn no_var(name: &str) -> Error {
    Error::NotFound(format!("there is no var {name:?}"))
}

fn describe(Var { name, json, updated_at, updated_by }: Var) -> Result<api::Var> {
    let value = serde_json::from_str(&json).map_err(damaged)?;
    Ok(api::Var { name: Project::plain(&name).into(), value, updated_at: timestamp(updated_at), updated_by })
}
