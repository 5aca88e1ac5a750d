//! Storing a new run, and the changes to its state and flags that need no reads.

use porpoise_schema::record::{Halt, Pause};
use porpoise_schema::{RunId, RunState, keys};

use super::start::Start;
use super::transaction::{AT_ONCE, SchedulerTx};
use crate::rules::{self, job::Job};
use crate::{storage, telemetry::Event};

pub(crate) fn start(stx: &mut SchedulerTx, start: &Start) {
    let run = start.run.clone();
    if let Some(params) = &start.params {
        stx.tx.set(keys::params(start.id), params.clone());
    }
    start.sealed.iter().for_each(|(key, chunk)| stx.tx.set(key.clone(), chunk.clone()));
    start.mocks.iter().for_each(|(task, outputs)| stx.tx.set(keys::mock(start.id, *task), outputs.clone()));
    storage::given::write(stx.tx, start.id, &start.given);
    if let Some(digest) = run.definition_blob().try_into().ok().filter(|_| run.is_part()) {
        if !start.definition.is_empty() {
            storage::blobs::put(stx.tx, digest, &start.definition, stx.now.wall);
        }
        storage::artifacts::hold_definition(stx.tx, start.id, digest);
    }
    if !start.terms.is_empty() {
        stx.indexed.push((start.id, start.terms.clone()));
    }
    if let Some(delivery) = &start.delivery {
        stx.tx.set(keys::delivery(&run.workflow, start.id), delivery.clone());
    }
    if let Some(by) = &start.by {
        stx.audited.push(start.change().by(by));
    }
    storage::runs::index(stx.tx, start.id, &run, None);
    stx.tx.add(keys::version_runs(run.versioned(), run.version), 1);
    stx.records.add_run(start.id, run, start.plan.clone());
    stx.notify(start.id, Event::RunStarted);
    stx.push(start.id, Job::Arrive);
}

/// Gives a run that has not ended the state that its flags call for.
pub(super) fn update_state(stx: &mut SchedulerTx, id: RunId) {
    let run = stx.records.of(id).run();
    if run.state() != rules::run::live_state(&run) {
        set_state(stx, id, rules::run::live_state(&run));
        // It may have moved behind one who is going through the index for a new dependent.
        stx.push(id, Job::Publish);
    }
}

pub(super) fn set_state(stx: &mut SchedulerTx, id: RunId, state: RunState) {
    let loaded = stx.records.of(id);
    let was = loaded.run().state();
    loaded.run_mut().set_state(state);
    let run = loaded.run();
    storage::runs::index(stx.tx, id, &run, Some(was));
    if was.has_ended() != state.has_ended() {
        stx.tx.add(keys::ended_runs(&run.workflow), if state.has_ended() { 1 } else { -1 });
    }
}

/// Sets the flag that every later decision and claim obeys. The sweep follows in transactions of
/// its own, so that a busy run cannot keep this one from committing.
pub(crate) fn halt(stx: &mut SchedulerTx, id: RunId, halt: Halt, reason: Option<String>) {
    let loaded = stx.records.of(id);
    if let Some(halted) = rules::run::halted(&loaded.run(), halt, reason) {
        *loaded.run_mut() = halted;
        stx.set_timer(AT_ONCE, id, &Job::Sweep { first: 0 });
    }
}

/// A flag and then a sweep, as a halt is.
pub(crate) fn pause(stx: &mut SchedulerTx, id: RunId, pause: Pause) {
    stx.records.of(id).run_mut().set_pause(pause);
    update_state(stx, id);
    stx.set_timer(AT_ONCE, id, &Job::Sweep { first: 0 });
}
