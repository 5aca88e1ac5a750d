//! Recording updates of assets from outside, reading assets, and saying what a workflow still waits for.

use std::sync::Arc;

use futures::{FutureExt, future::try_join_all};
use porpoise_schema::api::{self, MAX_UPDATE_BYTES, NewAssetUpdate};
use porpoise_schema::keys::{self, AssetRole};
use porpoise_schema::record::{AssetUpdate, Trigger};
use porpoise_schema::{Actor, Project, RunId, units::format_size, workflow::MAX_NESTING};
use porpoise_store::{Direction, Transaction, counter};

use crate::error::{Error, Result, damaged};
use crate::storage::audit::{self, Change};
use crate::storage::{self, Db, after_key, decode, decode_optional, format::require_format, page_of};
use crate::{plans::Plans, rules, scheduler::Scheduler, time::Now};

/// How many workflows an asset shows in each role, and how many a reason names.
const LISTED: usize = 100;
const NAMED: usize = 5;

pub struct Assets {
    pub(crate) db: Db,
    pub(crate) plans: Plans,
    pub(crate) scheduler: Arc<Scheduler>,
}

impl Assets {
    /// Records an update, and starts what it triggers. A `request` that is repeated gets its first answer.
    pub async fn touch(
        &self,
        asset: &str,
        request: &str,
        new: &NewAssetUpdate,
        by: &Actor,
        now: Now,
    ) -> Result<api::AssetUpdate> {
        let data = serde_json::to_vec(&new.data).expect("an object is JSON");
        if data.len() > MAX_UPDATE_BYTES
            || new.data.values().any(|it| rules::values::depth(it) >= MAX_NESTING)
        {
            let size = format_size(MAX_UPDATE_BYTES as u64);
            return Err(Error::Invalid(format!(
                "an update's data is limited to {size} as JSON, and may nest {MAX_NESTING} deep"
            )));
        }
        let update =
            AssetUpdate { at: now.wall, time: now.wall, by: by.name.clone(), data, ..AssetUpdate::default() };
        let input = (asset, keys::asset_request(asset, request), update, by);
        let touch = self.scheduler.transact(now, &input, |stx, (asset, request, update, by)| {
            async move {
                require_format(stx.tx, 5, "an asset").await?;
                storage::projects::require(stx.tx, &Project::of(asset)).await?;
                if let Some(number) = stx.tx.get(request).await? {
                    let first = stx
                        .tx
                        .snapshot_get(&keys::asset_update(asset, counter(Some(&number)) as u64))
                        .await?;
                    let first: AssetUpdate =
                        decode_optional(first)?.ok_or_else(|| damaged("an update is missing"))?;
                    let other =
                        || Error::Conflict("this idempotency key has been used for other data".into());
                    return Some(first).filter(|first| first.data == update.data).ok_or_else(other);
                }
                let count = storage::assets::counts(stx.tx, [asset.to_string()].into_iter()).await?[0];
                let update = AssetUpdate { number: count + 1, ..update.clone() };
                stx.push_global(storage::assets::record(stx.tx, asset, &update, Some(request.clone())));
                audit::write(
                    stx.tx,
                    by,
                    now,
                    Change::to("asset.touch", asset).with(format!("update {}", update.number)),
                );
                Ok(update)
            }
            .boxed()
        });
        touch.await.map(rules::assets::describe)
    }

    pub async fn get(&self, asset: &str) -> Result<api::Asset> {
        let read = self.db.transact(|tx| async move {
            let count = tx.snapshot_get(&keys::asset(asset)).await?.ok_or_else(|| no_asset(asset))?;
            describe(&tx, asset.into(), &count).await
        });
        read.await
    }

    /// In the order of their names.
    pub async fn list(
        &self,
        project: &Project,
        after: Option<&str>,
        limit: usize,
    ) -> Result<api::Page<api::Asset>> {
        let range =
            &after_key(keys::assets_in(project), after.map(|name| keys::asset(&project.qualify(name))));
        let limit = limit.min(LISTED);
        let read = self.db.transact(|tx| async move {
            let (tx, counts) = (&tx, tx.snapshot_range(range.clone(), limit + 1, Direction::Forward).await?);
            let each = counts.iter().map(|(key, count)| async move {
                describe(tx, keys::parse_asset(key).ok_or_else(|| damaged("an asset's key"))?, count).await
            });
            try_join_all(Vec::from_iter(each)).await
        });
        Ok(page_of(read.await?, limit, |last| last.name.clone()))
    }

    /// Those that are kept, newest first, from the one before the number `before`.
    pub async fn updates(
        &self,
        asset: &str,
        before: Option<u64>,
        limit: usize,
    ) -> Result<api::Page<api::AssetUpdate>> {
        self.db.get(&keys::asset(asset)).await?.ok_or_else(|| no_asset(asset))?;
        let range = (
            keys::asset_updates(asset, 0, before.unwrap_or(u64::MAX).saturating_sub(1)),
            Direction::Backward,
        );
        self.db
            .list(
                range,
                limit,
                |(_, it)| decode(it).map(rules::assets::describe),
                |last| last.number.to_string(),
            )
            .await
    }

    /// Deletes one that no workflow names, with its updates.
    pub async fn delete(&self, asset: &str, by: &Actor, now: Now) -> Result<()> {
        // Looked at first, so that a repeated try does not report its own deletion as an absence.
        self.db.get(&keys::asset(asset)).await?.ok_or_else(|| no_asset(asset))?;
        let delete = self.db.transact(|tx| async move {
            let Some(count) = tx.get(&keys::asset(asset)).await? else { return Ok(()) };
            let api::Asset { name, producers, consumers, .. } = describe(&tx, asset.into(), &count).await?;
            if let Some(workflow) = producers.first().or(consumers.first()) {
                return Err(Error::Conflict(format!("workflow {workflow:?} still names the asset {name:?}")));
            }
            tx.clear(keys::asset(asset));
            tx.clear_range(keys::asset_updates(asset, 0, u64::MAX));
            tx.clear_range(keys::asset_requests(asset));
            audit::write(&tx, by, now, Change::to("asset.delete", asset));
            Ok(())
        });
        delete.await
    }

    /// Where a workflow with `triggered_by` stands.
    pub async fn trigger(&self, workflow: &str) -> Result<api::Trigger> {
        let read = self.db.transact(|tx| async move {
            let (_, plan) =
                self.plans.of_version(workflow, tx.snapshot_get(&keys::workflow(workflow)).await?).await?;
            let missing = || Error::NotFound(format!("workflow {workflow:?} has no `triggered_by`"));
            let rule = plan.workflow.triggered_by.as_ref().ok_or_else(missing)?;
            let record: Trigger =
                decode_optional(tx.snapshot_get(&keys::trigger(workflow)).await?)?.unwrap_or_default();
            let counts =
                storage::assets::counts(&tx, rule.assets.iter().map(|it| plan.project.qualify(it))).await?;
            let (pending, mut lacking) = (rules::assets::pending(rule, &record, &counts), Vec::new());
            for (asset, _) in pending.iter().filter(|(_, count)| **count == 0) {
                let producers =
                    storage::assets::users(&tx, &plan.project.qualify(asset), AssetRole::Producer, NAMED)
                        .await?;
                lacking.push((asset.clone(), producers));
            }
            let last = record.last_run.as_deref().and_then(|id| RunId::try_from(id).ok());
            let stored = tx.snapshot_get_many(&Vec::from_iter(last.map(keys::run))).await?.pop().flatten();
            let is_under_way = rules::assets::is_under_way(stored.as_deref());
            Ok(api::Trigger {
                workflow: plan.workflow.name.clone(),
                needs: if rule.needs_all { "all" } else { "any" }.into(),
                reason: rules::assets::reason(rule, &record, last.filter(|_| is_under_way), &lacking),
                pending: pending.into_iter().map(|(asset, count)| (asset, count.into())).collect(),
                last_run: last.map(|id| id.to_string()),
            })
        });
        read.await
    }
}

fn no_asset(asset: &str) -> Error {
    Error::NotFound(format!("there is no asset {asset:?}"))
}

async fn describe(tx: &Transaction, asset: String, count: &[u8]) -> Result<api::Asset> {
    let (mut last, producers, consumers) = tokio::try_join!(
        storage::assets::latest(tx, &asset, 0, 1),
        storage::assets::users(tx, &asset, AssetRole::Producer, LISTED),
        storage::assets::users(tx, &asset, AssetRole::Consumer, LISTED),
    )?;
    let (name, last) = (Project::plain(&asset).into(), last.pop().map(rules::assets::describe));
    Ok(api::Asset { name, updates: counter(Some(count)) as u64, last, producers, consumers })
}
