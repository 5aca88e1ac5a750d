//! Tasks with `for_each`. The task's record counts its items, and each that ends starts the next.

use std::mem;

use porpoise_schema::{
    RunId, TaskState, keys,
    record::{JobKind, Unmasked},
    workflow::ForEach,
};

use super::{Step, job};
use crate::{
    Error,
    error::damaged,
    facts::Hidden,
    rules::{self, Decision, Event, items, shorten},
};

impl Step<'_> {
    /// Fixes the items of a task that is to run, and starts the first of them.
    pub(super) async fn open(&mut self, id: RunId, task: u32, for_each: &ForEach) -> Result<(), Error> {
        let (list, secrets) =
            match self.evaluate(id, task, for_each.reads(), |scope| for_each.items(scope)).await? {
                Ok(evaluated) => evaluated,
                Err(error) => {
                    let reason = shorten(format!("its `for_each` cannot be evaluated: {error}"));
                    return self.change(id, task, Event::Decided(Decision::End(TaskState::Failed, reason)));
                }
            };
        let mut hidden = Hidden::new(&secrets);
        for (last, page) in items::pages(&list) {
            let mut page = page.into_bytes();
            if !hidden.is_empty() {
                hidden.value(&serde_json::from_slice(&page).map_err(damaged)?);
            }
            if !hidden.found.is_empty() {
                let secrets = mem::take(&mut hidden.found).into_iter().collect();
                let unmasked = Unmasked { json: mem::take(&mut page), secrets, is_lost: false };
                for (key, chunk) in self.engine.seal(&keys::Sealed::items(id, task, last), &unmasked)? {
                    self.tx.set(key, chunk);
                }
            }
            self.tx.set(keys::items(id, task, last), page);
        }
        self.change(id, task, Event::Opened(list.len() as u32))?;
        self.advance(id, task).await
    }

    pub(super) async fn item_ended(&mut self, id: RunId, task: u32, index: u32) -> Result<(), Error> {
        let number = self.records.of(id).plan.item_id(task, index);
        self.fetch_tasks(id, &[task, number]).await?;
        let loaded = self.records.of(id);
        let item = loaded.task(number).clone();
        items::count_ended(loaded.task_mut(task).items.as_mut().ok_or_else(no_items)?, index, &item);
        self.advance(id, task).await
    }

    async fn advance(&mut self, id: RunId, task: u32) -> Result<(), Error> {
        let loaded = self.records.of(id);
        let (plan, run) = (loaded.plan.clone(), loaded.run());
        let spec = plan.task(task);
        let stop = rules::stops(&run, spec);
        let counts = loaded.task_mut(task).items.as_mut().ok_or_else(no_items)?;
        let due = items::due(counts, spec.for_each.as_ref().ok_or_else(no_items)?.limit, stop);
        counts.started = due.end;
        let ending = items::ending(counts, &spec.name, stop);
        let numbers = Vec::from_iter(due.clone().map(|index| plan.item_id(task, index)));
        // Only after a retry of the run can an item have a record before it starts.
        if run.generation > 1 {
            self.fetch_tasks(id, &numbers).await?;
        }
        for number in numbers {
            let loaded = self.records.of(id);
            loaded.keep(number, None)?;
            match loaded.task(number).state() {
                TaskState::Succeeded => self.push(id, job(JobKind::Release, number, 0)),
                _ => self.change(id, number, Event::Decided(Decision::Run))?,
            }
        }
        self.spend(due.len());
        ending.map_or(Ok(()), |(state, reason)| self.change(id, task, Event::Closed(state, reason)))
    }
}

fn no_items() -> Error {
    damaged("an item of a task that has none")
}
