//! What a webhook's verified deliveries become, and the record of the recent ones.

use std::sync::Arc;

use porpoise_schema::expr::{Event, Scope};
use porpoise_schema::record::{self, Idempotency, Version};
use porpoise_schema::{Digest, RunId, api, keys, workflow::Webhook};
use porpoise_store::{Direction, key_after};
use prost::Message;

use crate::error::{Error, Result, damaged};
use crate::scheduler::{Scheduler, Start};
use crate::storage::{self, Db, before_key, decode};
use crate::time::{Now, timestamp};
use crate::{encryption, plan::Plan, plans::Plans, rules::reason::shorten};

/// How many of a workflow's deliveries a trim leaves.
pub const DELIVERIES_KEPT: usize = 200;

/// The latest version of a workflow that has a webhook.
pub struct Hook {
    version: Version,
    plan: Arc<Plan>,
}

impl Hook {
    /// Its stored name.
    pub fn workflow(&self) -> &str {
        &self.version.name
    }

    pub fn rules(&self) -> &Webhook {
        self.plan.workflow.webhook.as_ref().expect("a hook is made only of a workflow that has one")
    }
}

/// One request to a hook.
pub struct Receipt {
    /// The id that its run gets.
    pub id: RunId,
    pub now: Now,
    /// The same for a repeat. These two are known only once it is verified.
    pub sender_id: Option<String>,
    pub event: Option<String>,
}

impl Receipt {
    fn record(&self, outcome: &str, reason: Option<String>, run: Option<RunId>) -> record::Delivery {
        record::Delivery {
            id: self.id.0.into(),
            at: self.now.wall,
            outcome: outcome.into(),
            reason: reason.map(shorten),
            sender_id: self.sender_id.clone().map(shorten),
            event: self.event.clone().map(shorten),
            run: run.map(|run| run.0.into()),
        }
    }

    fn key(&self, hook: &Hook) -> Option<keys::Key> {
        self.sender_id.as_ref().map(|id| keys::delivered(hook.workflow(), Digest::of(id.as_bytes())))
    }
}

pub struct Webhooks {
    pub(crate) db: Db,
    pub(crate) plans: Plans,
    pub(crate) scheduler: Arc<Scheduler>,
}

impl Webhooks {
    /// Its error does not tell a stranger whether the workflow exists.
    pub async fn get(&self, workflow: &str) -> Result<Hook> {
        let absent = || Error::NotFound(format!("there is no webhook {workflow:?}"));
        let stored = self.db.get(&keys::workflow(workflow)).await?.ok_or_else(absent)?;
        let (version, plan) = self.plans.of_version(workflow, Some(stored)).await?;
        plan.workflow.webhook.is_some().then_some(Hook { version, plan }).ok_or_else(absent)
    }

    pub async fn secret(&self, hook: &Hook) -> Result<String> {
        let (name, keyring) = (&hook.rules().secret, &self.scheduler.inputs.keyring);
        let read = |tx| async move {
            encryption::secrets::reveal(keyring, &tx, &hook.plan.project, std::slice::from_ref(name)).await
        };
        self.db.transact(read).await?.remove(name).ok_or_else(|| {
            Error::NotFound(format!("there is no secret {name:?}: add it with `porpoise secret set`"))
        })
    }

    /// The run that an earlier delivery with this id made, even if the workflow has changed since.
    pub async fn first_delivery(&self, hook: &Hook, receipt: &Receipt) -> Result<Option<RunId>> {
        let Some(key) = receipt.key(hook) else { return Ok(None) };
        let stored =
            self.db.get(&key).await?.filter(|stored| storage::idempotency::is_live(stored, receipt.now));
        stored.map(|stored| decode::<Idempotency>(&stored)?.run[..].try_into().map_err(damaged)).transpose()
    }

    /// A start for [`Scheduler::dispatch`], which records the delivery with it, or why the event is filtered out.
    pub async fn prepare(
        &self,
        hook: &Hook,
        receipt: &Receipt,
        event: &Event,
    ) -> Result<Result<Start, String>> {
        let Receipt { id, now, .. } = *receipt;
        let origin = record::Run {
            trigger: "webhook".into(),
            started_by: "webhook".into(),
            time: now.wall,
            vars: self.scheduler.vars(None, &hook.plan).await?,
            ..Default::default()
        };
        let (no_params, run) = (Default::default(), self.scheduler.inputs.url.facts(id, &origin));
        let scope =
            Scope { event: Some(event), ..Scope::new(&hook.plan.workflow.timezone, &no_params, &run) };
        let params = match hook.rules().admit(&scope).map_err(|error| Error::Invalid(error.to_string()))? {
            Ok(params) => params,
            Err(why) => return Ok(Err(why)),
        };
        let body = api::StartRun { params, ..Default::default() };
        let start = self.scheduler.prepare(None, id, hook.version.clone(), &body, origin, now).await?;
        // With no fingerprint, a repeat gets the first run whatever it holds.
        let once = Idempotency { run: id.0.into(), request: Vec::new(), created_at: now.wall };
        let delivery = Some(receipt.record("started", None, Some(id)).encode_to_vec());
        Ok(Ok(Start { idempotency: receipt.key(hook).map(|key| (key, once)), delivery, ..start }))
    }

    /// Records a delivery that started no run, unless its workflow has gone.
    pub async fn record(
        &self,
        hook: &Hook,
        receipt: &Receipt,
        outcome: &str,
        reason: Option<String>,
        run: Option<RunId>,
    ) -> Result<()> {
        let record = &receipt.record(outcome, reason, run);
        let write = self.db.transact(|tx| async move {
            if tx.get(&keys::workflow(hook.workflow())).await?.is_some() {
                tx.set(keys::delivery(hook.workflow(), receipt.id), record.encode_to_vec());
            }
            Ok(())
        });
        write.await
    }

    pub async fn trim(&self, workflow: &str) -> Result<()> {
        let trim = self.db.transact(|tx| async move {
            let all = keys::deliveries(workflow);
            let newest = tx.snapshot_range(all.clone(), DELIVERIES_KEPT + 1, Direction::Backward).await?;
            if let Some((key, _)) = newest.get(DELIVERIES_KEPT) {
                tx.clear_range(all.start..key_after(key));
            }
            Ok(())
        });
        trim.await
    }

    /// Newest first.
    pub async fn deliveries(
        &self,
        workflow: &str,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<api::Page<api::Delivery>> {
        self.plans.latest(workflow).await?;
        let range = before_key(keys::deliveries(workflow), before.map(|id| keys::delivery(workflow, id)));
        let name = |id: &[u8]| RunId::try_from(id).map(|id| id.to_string()).unwrap_or_default();
        let cursor = |last: &record::Delivery| name(&last.id);
        let page = self.db.list((range, Direction::Backward), limit, |(_, it)| decode(it), cursor).await?;
        let describe = |record::Delivery { at, outcome, reason, sender_id, event, run, .. }| api::Delivery {
            at: timestamp(at),
            outcome,
            reason,
            id: sender_id,
            event,
            run: run.as_deref().map(name),
        };
        Ok(api::Page { items: page.items.into_iter().map(describe).collect(), next: page.next })
    }
}
