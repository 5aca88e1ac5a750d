//! Setting, reading and deleting alert rules.

use std::time::Duration;

use porpoise_schema::api::{self, MAX_ALERT_RULES};
use porpoise_schema::{Actor, AlertEvent, Project, keys, record::AlertRule, units::format_duration};
use porpoise_store::Direction;
use prost::Message;

use super::channels::no_channel;
use crate::error::{Error, Result};
use crate::rules;
use crate::storage::audit::{self, Change};
use crate::storage::{Db, after_key, decode};
use crate::time::{Now, timestamp};

pub struct AlertRules {
    pub(crate) db: Db,
}

impl AlertRules {
    /// It holds for the events of every commit that begins after this one.
    pub async fn set(
        &self,
        name: &str,
        new: &api::NewAlertRule,
        by: &Actor,
        now: Now,
    ) -> Result<api::AlertRule> {
        let project = &Project::of(name);
        let (updated_at, updated_by) = (now.wall, by.name.clone());
        let rule =
            &AlertRule { name: name.into(), updated_at, updated_by, ..rules::alerts::check(project, new)? };
        let set = self.db.transact(|tx| async move {
            // A channel also shows that the project exists, and that the format has alerts.
            if tx.get(&keys::channel(&rule.channel)).await?.is_none() {
                let missing = no_channel(&rule.channel);
                return Err(Error::Invalid(format!(
                    "{missing}: an admin makes one with `porpoise channel set`"
                )));
            }
            let (key, all) = (keys::alert_rule(name), keys::alert_rules_in(project));
            let all = tx.range(all, MAX_ALERT_RULES + 1, Direction::Forward).await?;
            if all.iter().filter(|(other, _)| *other != key).count() >= MAX_ALERT_RULES {
                return Err(Error::Conflict(format!("a project has at most {MAX_ALERT_RULES} alert rules")));
            }
            tx.set(key, rule.encode_to_vec());
            let on = Vec::from_iter(rule.on().map(AlertEvent::as_str)).join(", ");
            let detail = format!("on {on} of {} to {}", rule.pattern, Project::plain(&rule.channel));
            audit::write(&tx, by, now, Change::to("alert.set", name).with(detail));
            Ok(())
        });
        set.await.map(|()| describe(rule.clone()))
    }

    pub async fn delete(&self, name: &str, by: &Actor, now: Now) -> Result<()> {
        self.db.get(&keys::alert_rule(name)).await?.ok_or_else(|| no_rule(name))?;
        let delete = self.db.write(|tx| {
            // Keeps a try that lands late from undoing a later change.
            tx.conflict_on(keys::alert_rule(name));
            tx.clear(keys::alert_rule(name));
            audit::write(tx, by, now, Change::to("alert.delete", name));
        });
        delete.await
    }

    pub async fn get(&self, name: &str) -> Result<api::AlertRule> {
        self.db.read(&keys::alert_rule(name)).await?.map(describe).ok_or_else(|| no_rule(name))
    }

    /// In the order of their names.
    pub async fn list(
        &self,
        project: &Project,
        after: Option<&str>,
        limit: usize,
    ) -> Result<api::Page<api::AlertRule>> {
        let range = after_key(
            keys::alert_rules_in(project),
            after.map(|name| keys::alert_rule(&project.qualify(name))),
        );
        self.db
            .list(
                (range, Direction::Forward),
                limit,
                |(_, it)| decode(it).map(describe),
                |last| last.name.clone(),
            )
            .await
    }
}

fn no_rule(name: &str) -> Error {
    Error::NotFound(format!("there is no alert rule {name:?}"))
}

fn describe(rule: AlertRule) -> api::AlertRule {
    let on = Vec::from_iter(rule.on());
    api::AlertRule {
        name: Project::plain(&rule.name).into(),
        stuck_after: on
            .contains(&AlertEvent::Stuck)
            .then(|| format_duration(Duration::from_millis(rule.stuck_after_ms))),
        on,
        r#match: rule.pattern,
        tag: rule.tag,
        to: Project::plain(&rule.channel).into(),
        updated_at: timestamp(rule.updated_at),
        updated_by: rule.updated_by,
    }
}
