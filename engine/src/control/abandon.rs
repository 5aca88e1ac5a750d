//! Cancelling a run that cannot be read.
//!
//! A halt needs the run's records and its plan, and this needs neither. One commit ends the run, after which no
//! job acts on it. Then the indexes are searched for what it has left there. That costs as much as they hold,
//! and may be cut short: the next cancel does it again.

use futures::FutureExt;
use porpoise_schema::{
    AttemptId, Priority, RunId, RunState, TaskState,
    keys::{self, Key, Rank},
    record::{Run, SetAside, Task},
};
use porpoise_store::{KeyRange, Transaction};
use prost::Message;

use crate::{
    Engine, Error, Now,
    control::action,
    error::{damaged, decode},
    keeping::runs::ids_in,
    rules::shorten,
    step::Leftover,
};

/// How many leftovers one transaction removes.
const PAGE: usize = 128;

impl Engine {
    /// Why work on a run that has been halted cannot end it, if that is so.
    pub(super) async fn damage(&self, id: RunId) -> Result<Option<String>, Error> {
        if let Some(mark) = self.peek(&keys::set_aside(id)).await? {
            let mark = decode::<SetAside>(&mark);
            return Ok(Some(mark.map_or_else(|error| error.to_string(), |mark| mark.cause)));
        }
        let mut unread = keys::tasks_from(id, 0);
        while let Some(page) = self.next_page(&mut unread).await? {
            if let Some(error) = page.iter().find_map(|(_, stored)| decode::<Task>(stored).err()) {
                return Ok(Some(error.to_string()));
            }
        }
        Ok(None)
    }

    pub(super) async fn abandon(&self, id: RunId, cause: &str, by: &str, now: Now) -> Result<(), Error> {
        let stored = self.peek(&keys::run(id)).await?.ok_or_else(|| Error::no_run(id))?;
        let known = match Run::decode(&*stored) {
            Ok(run) if run.abandoned || !run.workflow.is_empty() => run,
            _ => self.reconstruct(id).await?,
        };
        if !known.abandoned {
            let reason = Some(shorten(format!("given up by {by}, since {cause}")));
            let input = (Run { reason, ..known }, action("cancel", by, now));
            let end = self.step(now, &input, |step, (run, action)| step.abandon(id, run, action).boxed());
            end.await?;
        }
        for page in self.leftovers(id).await?.chunks(PAGE) {
            self.step(now, page, |step, page| step.remove_leftovers(id, page).boxed()).await?;
        }
        Ok(())
    }

    /// A run's record, as far as the indexes and its parent tell of it.
    async fn reconstruct(&self, id: RunId) -> Result<Run, Error> {
        let first = async |range| Ok::<_, Error>(self.mentions(id, range).await?.pop());
        let workflow =
            first(keys::all_workflow_run_indexes()).await?.and_then(|it| keys::parse_workflow_run_index(&it));
        let time = first(keys::all_dated()).await?.and_then(|it| keys::parse_dated_time(&it));
        let backfill = first(keys::all_backfill_parts()).await?.and_then(|it| keys::parse_backfill_run(&it));
        let created_at = id.millis() as i64 * 1000;
        Ok(Run {
            workflow: workflow.map(|(name, _)| name).unwrap_or_default(),
            time: time.unwrap_or(created_at),
            created_at,
            generation: 1,
            backfill: backfill.map(|id| id.0.into()),
            parent: self.waiting_parent(id).await?.map(AttemptId::to_token),
            ..Run::default()
        })
    }

    async fn waiting_parent(&self, child: RunId) -> Result<Option<AttemptId>, Error> {
        for &state in RunState::ALL.iter().filter(|state| !state.has_ended()) {
            let mut runs = keys::runs_before(None, state, None);
            while let Some(page) = self.next_page(&mut runs).await? {
                for run in ids_in(&page)? {
                    for (task, record) in self.open_tasks(run).await? {
                        if let Some(attempt) =
                            record.attempt.filter(|it| it.child.as_deref() == Some(&child.0))
                        {
                            return Ok(Some(AttemptId { run, task, number: attempt.number }));
                        }
                    }
                }
            }
        }
        Ok(None)
    }

    /// Those that have not ended or are damaged, each with as much as decodes of it.
    async fn open_tasks(&self, id: RunId) -> Result<Vec<(u32, Task)>, Error> {
        let (mut unread, mut open) = (keys::tasks_from(id, 0), Vec::new());
        while let Some(page) = self.next_page(&mut unread).await? {
            for (key, stored) in page {
                if !decode::<Task>(&stored).as_ref().map(Task::state).is_ok_and(TaskState::has_ended) {
                    let task = keys::parse_task(&key).ok_or_else(|| damaged("a task's key"))?;
                    open.push((task, Task::decode(&*stored).unwrap_or_default()));
                }
            }
        }
        Ok(open)
    }

    /// Attempts come first, so that their processes are being stopped by the time that a place is given up.
    async fn leftovers(&self, id: RunId) -> Result<Vec<Leftover>, Error> {
        let mut found = Vec::new();
        found.extend(self.mentions(id, keys::all_leases()).await?.into_iter().map(Leftover::Held));
        found.extend(self.mentions(id, keys::all_ready()).await?.into_iter().map(Leftover::Queued));
        found
            .extend(self.open_tasks(id).await?.into_iter().map(|(task, it)| Leftover::Task(task, it.into())));
        for index in [keys::approvals(), keys::all_waiters(), keys::timers()] {
            found.extend(self.mentions(id, index).await?.into_iter().map(Leftover::Entry));
        }
        found.extend(self.mentions(id, keys::all_live()).await?.into_iter().map(Leftover::Live));

        // In this order, one that is admitted meanwhile is found in the first or the second.
        let mut places = self.mentions(id, keys::all_lines()).await?;
        places.extend(self.mentions(id, keys::all_holders()).await?);
        for mut gates in [keys::pools(), keys::all_turns()].into_iter().filter(|_| !places.is_empty()) {
            while let Some(page) = self.next_page(&mut gates).await? {
                for (gate, _) in page {
                    let (line, holders) = (keys::line(&gate), keys::holders(&gate));
                    let here = places.iter().filter(|&key| line.contains(key) || holders.contains(key));
                    found.extend(here.filter_map(|key| Some(Leftover::Place(gate.clone(), rank_of(key)?))));
                }
            }
        }
        Ok(found)
    }

    async fn mentions(&self, id: RunId, mut index: KeyRange) -> Result<Vec<Key>, Error> {
        let mut found = Vec::new();
        while let Some(page) = self.next_page(&mut index).await? {
            found.extend(page.into_iter().map(|(key, _)| key).filter(|key| keys::mentions(key, id)));
        }
        Ok(found)
    }
}

/// The state under which a run is listed.
pub(crate) async fn indexed_state(tx: &Transaction, id: RunId) -> Result<Option<RunState>, Error> {
    let keys = Vec::from_iter(RunState::ALL.iter().map(|&state| keys::run_index(None, state, id)));
    let entries = tx.snapshot_get_many(&keys).await?;
    Ok(RunState::ALL.iter().zip(entries).find_map(|(&state, entry)| entry.map(|_| state)))
}

/// A holder's key has no priorities, so any will do for it.
fn rank_of(place: &[u8]) -> Option<Rank> {
    keys::parse_line(place).or_else(|| {
        let (run, task) = keys::parse_holder(place)?;
        Some(Rank { run_priority: Priority::Medium, run, task_priority: Priority::Medium, task })
    })
}
