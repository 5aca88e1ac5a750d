//! Tells a client that waits for its new run of the run's end straight from the commit, which saves the store a watch and
//! three reads.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use porpoise_schema::{RunId, api, record::Run};
use tokio::{sync::oneshot, time::sleep};

use crate::{Engine, Error, Event, Note};

/// While no other gateway has workers, a run is not likely to end elsewhere, and the store is not asked for this long.
const TRUSTED_FOR: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Awaited(Mutex<BTreeMap<RunId, oneshot::Sender<Arc<Run>>>>);

impl Awaited {
    fn runs(&self) -> MutexGuard<'_, BTreeMap<RunId, oneshot::Sender<Arc<Run>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The notes are of a commit that is durable.
    pub(crate) fn tell(&self, notes: &[Note]) {
        for note in notes.iter().filter(|note| matches!(note.event, Event::RunEnded)) {
            let waiter = self.runs().remove(&note.id);
            waiter.map(|waiter| waiter.send(note.run.clone()));
        }
    }
}

pub struct ExpectedEnd<'a> {
    engine: &'a Engine,
    id: RunId,
    told: oneshot::Receiver<Arc<Run>>,
}

impl Engine {
    /// Call it once for a run, before the commit that starts it.
    pub fn expect_end(&self, id: RunId) -> ExpectedEnd<'_> {
        let (waiter, told) = oneshot::channel();
        self.awaited.runs().insert(id, waiter);
        ExpectedEnd { engine: self, id, told }
    }
}

impl ExpectedEnd<'_> {
    /// As [`Engine::ended_run`], for the run that was `started` so.
    pub async fn wait(mut self, started: &api::Run, poll: Duration) -> Result<api::Run, Error> {
        let (engine, id) = (self.engine, self.id);
        let read = async {
            if engine.shards().is_alone() {
                sleep(TRUSTED_FOR).await;
            }
            Box::pin(engine.ended_run(id, poll)).await
        };
        tokio::select! {
            biased;
            Ok(run) = &mut self.told => {
                Ok(api::Run { params: started.params.clone(), ..engine.describe(id, Arc::unwrap_or_clone(run)) })
            }
            run = read => run,
        }
    }
}

impl Drop for ExpectedEnd<'_> {
    fn drop(&mut self) {
        self.engine.awaited.runs().remove(&self.id);
    }
}
