use porpoise_schema::{RunId, api, keys, record, workflow::Schedule};
use porpoise_store::{Direction, key_after};

use crate::{Engine, Error, error::decode, now::timestamp, schedules::no_schedule};

impl Engine {
    /// With its next `count` instants.
    pub async fn schedule(&self, workflow: &str, count: usize) -> Result<api::Schedule, Error> {
        let keys = &[keys::workflow(workflow), keys::schedule(workflow)];
        let mut stored = self.store.transact(|tx| async move { tx.snapshot_get_many(keys).await }).await?;
        let (record, (_, plan)) =
            (stored.pop().flatten(), self.latest(workflow, stored.pop().flatten()).await?);
        let (record, schedule) =
            record.zip(plan.workflow.schedule.as_ref()).ok_or_else(|| no_schedule(workflow))?;
        Ok(describe(decode(&record)?, schedule, count))
    }

    /// In the order of their workflows' names, each with its next instant.
    pub async fn schedules(
        &self,
        after: Option<&str>,
        limit: usize,
    ) -> Result<api::Page<api::Schedule>, Error> {
        let all = keys::schedules();
        let range = &(after.map_or(all.start, |name| key_after(&keys::schedule(name)))..all.end);
        let read = self.store.transact(|tx| async move {
            let pairs = tx.snapshot_range(range.clone(), limit, Direction::Forward).await?;
            let records =
                pairs.iter().map(|(_, value)| decode(value)).collect::<Result<Vec<record::Schedule>, _>>()?;
            let versions = tx
                .snapshot_get_many(&Vec::from_iter(records.iter().map(|it| keys::workflow(&it.workflow))))
                .await?;
            Ok::<_, Error>((records, versions))
        });
        let (records, versions) = read.await?;
        let next = records.last().filter(|_| records.len() == limit).map(|last| last.workflow.clone());
        let mut items = Vec::new();
        for (record, version) in records.into_iter().zip(versions) {
            // A workflow keeps the record when it drops its schedule, so that no instant can fire twice.
            let (_, plan) = self.latest(&record.workflow, version).await?;
            items.extend(plan.workflow.schedule.as_ref().map(|schedule| describe(record, schedule, 1)));
        }
        Ok(api::Page { items, next })
    }
}

fn describe(record: record::Schedule, schedule: &Schedule, count: usize) -> api::Schedule {
    let first = record.next.map(timestamp);
    let later = first.filter(|_| record.enabled).into_iter().flat_map(|first| schedule.after(first));
    let skipped = |record::Gap { first, last, reason }| api::Skipped {
        first: timestamp(first),
        last: timestamp(last),
        reason,
    };
    api::Schedule {
        next: first.into_iter().chain(later).take(count).collect(),
        workflow: record.workflow,
        cron: schedule.text.clone(),
        dialect: schedule.dialect,
        timezone: schedule.timezone.clone(),
        missed: schedule.missed,
        enabled: record.enabled,
        switched_by: record.switched_by,
        last_run: record.last_run.and_then(|id| RunId::try_from(&id[..]).ok()).map(|id| id.to_string()),
        skipped: record.gaps.into_iter().map(skipped).collect(),
        error: record.error,
    }
}
