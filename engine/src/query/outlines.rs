//! The states and times of many tasks, without the outputs and reasons that take further reads.

use porpoise_schema::{RunId, api, keys, record, workflow::Body};
use porpoise_store::Transaction;

use super::{listing, shown, tasks::Tasks};
use crate::error::{Error, Result};
use crate::storage::{decode_optional, tasks::read_tasks};
use crate::time::timestamp;

const TASKS_PER_TRANSACTION: usize = 2000;

impl Tasks {
    /// The first `most`, in the order of [`list`](Self::list).
    pub async fn outline(&self, id: RunId, has_items: bool, most: usize) -> Result<api::Outline> {
        let (mut tasks, mut next) = (Vec::new(), Some(0));
        while let Some(first) = next.filter(|_| tasks.len() < most) {
            let limit = TASKS_PER_TRANSACTION.min(most - tasks.len());
            let read = |tx| async move { self.read_outlines(&tx, id, (first, has_items), limit).await };
            let (more, after) = self.db.transact(read).await?;
            tasks.extend(more);
            next = after;
        }
        Ok(api::Outline { run: id.to_string(), tasks, is_cut: next.is_some() })
    }

    /// Also gives the number of the task after these.
    async fn read_outlines(
        &self,
        tx: &Transaction,
        id: RunId,
        from: (u32, bool),
        limit: usize,
    ) -> Result<(Vec<api::TaskOutline>, Option<u32>)> {
        let run = decode_optional(tx.snapshot_get(&keys::run(id)).await?)?;
        let run: record::Run = run.ok_or_else(|| Error::no_run(id))?;
        let Some(plan) = self.plan_of(&run).await? else { return Ok((Vec::new(), None)) };
        let (mut listed, loops) = listing::read(tx, id, &plan, from, limit + 1).await?;
        let next = listed.get(limit).copied();
        listed.truncate(limit);
        let (records, mut values) =
            tokio::try_join!(read_tasks(tx, id, &listed), listing::read_values(tx, id, &plan, &listed))?;

        let ms = |micros: Option<i64>| micros.map(|micros| timestamp(micros).as_millisecond());
        let outline = |(task, mut record): (u32, record::Task)| {
            shown::settle(&run, &plan, &loops, task, &mut record);
            let spec = plan.task(task);
            api::TaskOutline {
                name: plan.name(task).into_owned(),
                state: record.state(),
                attempt: record.attempt_number(),
                item: values.remove(&task),
                allow_failure: spec.allow_failure,
                is_marked: shown::is_marked(&record),
                is_idle: matches!(spec.body, Body::Approval(_) | Body::Dependent(_)),
                has_child_run: shown::attempt(&record).is_some_and(|attempt| attempt.child.is_some()),
                queued_ms: ms(record.queued_at),
                started_ms: ms(shown::started_at(&record)),
                ended_ms: ms(record.ended_at),
            }
        };
        Ok((records.into_iter().map(outline).collect(), next))
    }
}
