//! Someone on call, who retries and marks the failures of runs that go on, and drains a worker.

use std::time::Duration;

use porpoise_engine::Error;
use porpoise_schema::api::{Mark, Retry};
use porpoise_schema::{Actor, RunId};
use tokio::time::sleep;

use super::Client;

const LOOK_INTERVAL: Duration = Duration::from_millis(200);

impl Client<'_> {
    /// A request is not repeated, and may find that the run has ended.
    pub(super) async fn amend(self, run: RunId, mut times: u64) {
        let world = self.world;
        while times > 0 && !world.checker().state(run).has_ended() {
            let failures = world.checker().failures(run);
            sleep(world.rng.up_to(LOOK_INTERVAL)).await;
            if failures.is_empty() {
                continue;
            }
            times -= 1;
            let ((task, name), way) = (world.rng.pick(&failures).clone(), world.rng.within(0..=2));
            self.ask(move |it| async move {
                let (retries, by, now) = (&it.engine.retries, &Actor::named("operator"), it.clock.now());
                let retry = Retry { tasks: Vec::from_iter((way > 0).then_some(name)), ..Retry::default() };
                let answer = match way {
                    2 => retries.mark(run, task, &Mark::default(), by, now).await,
                    _ => retries.retry(run, &retry, by, now).await,
                };
                match answer {
                    Ok(_) | Err(Error::Conflict(_) | Error::Store(_)) => Some(()),
                    // It is a restricted approval, or stands for one.
                    Err(Error::Forbidden(_)) if way == 2 => Some(()),
                    // Another request has reopened the run, and the item has yet to be made again.
                    Err(Error::NotFound(why)) if why.contains("has no item") => Some(()),
                    Err(error) => panic!("a valid amendment of {run} is refused: {error}"),
                }
            })
            .await;
        }
    }

    pub async fn drain(self) {
        let Some((worker, at, length)) = self.world.scenario.drain.clone() else { return };
        self.world.sleep_until(Some(at)).await;
        self.set_drained(worker.clone(), true).await;
        sleep(length).await;
        self.set_drained(worker, false).await;
    }

    pub(super) async fn set_drained(self, worker: String, drained: bool) {
        self.until_done(move |it| async move {
            let (drains, by, now) = (&it.engine.drains, &Actor::named("operator"), it.clock.now());
            let done = if drained {
                drains.drain(&worker, None, by, now).await
            } else {
                drains.resume(&worker, by, now).await
            };
            // The worker may be down.
            done.or_else(|error| if let Error::NotFound(_) = error { Ok(()) } else { Err(error) })
        })
        .await;
    }
}
