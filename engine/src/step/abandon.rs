//! The commits that end a run which cannot be read. They load none of its records.

use porpoise_schema::{
    RunId, RunState, TaskState,
    keys::{self, Key, Rank, Ready, Topic},
    record::{Action, Halt, Held, JobKind, Run, Task},
};
use prost::Message;

use super::{Step, gates::Wish, job, with_reason};
use crate::{
    Error,
    control::indexed_state,
    error::{damaged, decode_optional},
    rules,
};

/// What an abandoned run has left in the store.
pub(crate) enum Leftover {
    /// An attempt that a worker has.
    Held(Key),
    Queued(Key),
    /// One that has not ended, or is damaged.
    Task(u32, Box<Task>),
    /// One that nothing counts.
    Entry(Key),
    /// What tells dependents that the run is under way.
    Live(Key),
    /// At the gate with this key.
    Place(Key, Rank),
}

impl Step<'_> {
    /// Ends the run of which `known` is what is known. One that had ended keeps its state.
    pub(crate) async fn abandon(&mut self, id: RunId, known: &Run, action: &Action) -> Result<(), Error> {
        let stored = self.tx.get(&keys::run(id)).await?.ok_or_else(|| Error::no_run(id))?;
        if Run::decode(&*stored).is_ok_and(|run| run.abandoned) {
            return Ok(());
        }
        let was = indexed_state(self.tx, id).await?;
        let ended = was.filter(|state| state.has_ended());
        let run = rules::abandoned(known, ended.unwrap_or(RunState::Cancelled), self.now);
        self.tx.set(keys::run(id), run.encode_to_vec());
        self.tx.set(keys::action(id, action.at, &action.action, ""), action.encode_to_vec());
        self.tx.clear(keys::set_aside(id));
        self.index(id, &run, was);
        if ended.is_none() {
            self.tx.add(keys::ended_runs(&run.workflow), 1);
            if run.generation == 1 {
                self.tell_backfill(id, &run)?;
                self.tell_parent(id, &run)?;
            }
        }
        Ok(())
    }

    pub(crate) async fn remove_leftovers(&mut self, id: RunId, leftovers: &[Leftover]) -> Result<(), Error> {
        let run: Run =
            decode_optional(self.tx.get(&keys::run(id)).await?)?.ok_or_else(|| Error::no_run(id))?;
        for leftover in leftovers {
            match leftover {
                Leftover::Held(key) => {
                    let session = keys::parse_held_session(key).ok_or_else(|| damaged("an attempt's key"))?;
                    if self.tx.get(key).await?.is_some() {
                        self.tx.set(key.clone(), Held { cancelled: true }.encode_to_vec());
                        self.tx.add(keys::session_signal(session), 1);
                    }
                }
                Leftover::Queued(key) => {
                    if self.tx.get(key).await?.is_some() {
                        self.dequeue(&Ready::parse(key).ok_or_else(|| damaged("a key in the queue"))?);
                    }
                }
                Leftover::Task(task, record) => {
                    let attempt = record.attempt.as_ref().filter(|_| record.state() != TaskState::Pending);
                    if let Some(child) = attempt.and_then(|it| RunId::try_from(it.child.as_deref()?).ok()) {
                        let halt = job(JobKind::Halt, 1, Halt::Cancel as u32);
                        self.push(child, with_reason(halt, "its parent was given up".into()));
                    }
                    self.tx
                        .set(keys::task(id, *task), rules::abandoned_task(record, self.now).encode_to_vec());
                }
                Leftover::Entry(key) => self.tx.clear(key.clone()),
                Leftover::Live(key) => {
                    self.tx.clear(key.clone());
                    self.news.mark(self.tx, id, &run, Topic::end(&run.workflow));
                }
                Leftover::Place(gate, rank) => {
                    self.gates.entry(gate.clone()).or_default().wishes.insert(*rank, Wish::Leave);
                }
            }
        }
        Ok(())
    }
}
