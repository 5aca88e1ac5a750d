//! The waiting side of dependents. A task keeps the periods that it still lacks, and a waiter's key for each.

use futures::future::try_join_all;
use porpoise_schema::{
    RunId,
    keys::{self, Key, Topic},
    record::{Link, Outcome, Period},
    workflow::{Body, Dependent, Task, Upstream},
};
use porpoise_store::{Direction, KeyRange, Transaction};
use prost::Message;

use super::{Step, news::is_empty};
use crate::{
    Error,
    rules::{
        Event,
        dependent::{self as rules, Standing},
        shorten,
    },
};

/// How many of its upstreams' runs a dependent's span links to.
const MAX_LINKS: usize = 32;

enum Finding {
    /// By this run, or by one that has no span.
    Met(Link),
    Missing(Period),
}

impl Step<'_> {
    pub(super) async fn begin_dependent(
        &mut self,
        id: RunId,
        task: u32,
        spec: &Dependent,
    ) -> Result<(), Error> {
        let loaded = self.records.of(id);
        let (plan, run) = (loaded.plan.clone(), loaded.run());
        self.change(id, task, Event::Began { reason: String::new(), child: None })?;
        match rules::periods(spec, run.time, &plan.workflow.timezone) {
            Err(cause) => self.end_wait(id, task, Outcome::Unrunnable, cause),
            Ok(periods) => {
                let missing = self.still_missing(id, task, spec, &periods).await?;
                for key in missing.iter().flat_map(|period| waiters(id, task, &spec.upstreams, period)) {
                    self.tx.set(key, Vec::new());
                }
                self.records.of(id).task_mut(task).periods = missing;
                self.weigh(id, task, spec)
            }
        }
    }

    /// There is news for one of a dependent's periods.
    pub(super) async fn look(&mut self, id: RunId, task: u32, number: u32) -> Result<(), Error> {
        let loaded = self.records.of(id);
        let plan = loaded.plan.clone();
        let (spec, periods) = (plan.task(task), &loaded.task(task).periods);
        let Body::Dependent(dependent) = &spec.body else { return Ok(()) };
        if periods.iter().all(|period| period.number != number) {
            return Ok(());
        }
        // Nothing tells of a new run in a period that has failed, so one that could fail the task is read again.
        let (doubtful, mut missing): (Vec<_>, Vec<_>) =
            periods.iter().partition(|period| period.number == number || rules::is_fatal(dependent, period));
        missing.extend(self.still_missing(id, task, dependent, &doubtful).await?);
        missing.sort_by_key(|period| period.number);
        let is_met = |period: &&Period| missing.binary_search_by_key(&period.number, |it| it.number).is_err();
        self.stop_watching(id, task, spec, &Vec::from_iter(doubtful.iter().filter(is_met).copied()));
        self.spend(missing.len() / 16);
        if self.records.of(id).task(task).periods != missing {
            self.records.of(id).task_mut(task).periods = missing;
            self.weigh(id, task, dependent)?;
        }
        Ok(())
    }

    fn weigh(&mut self, id: RunId, task: u32, spec: &Dependent) -> Result<(), Error> {
        let loaded = self.records.of(id);
        let plan = loaded.plan.clone();
        let record = loaded.task_mut(task);
        match rules::standing(spec, &record.periods, &plan.workflow.timezone) {
            Standing::Met => {
                self.end_wait(id, task, Outcome::Succeeded, "what it depends on has succeeded".into())
            }
            Standing::Failed(what) => {
                let reason = if record.periods.iter().any(|period| period.circular) {
                    format!(
                        "it would wait for ever for {what}: the run that it needs is waiting for this task"
                    )
                } else {
                    format!("every run has ended without a success of {what}")
                };
                self.end_wait(id, task, Outcome::Failed, reason)
            }
            Standing::Open(what) => {
                record.reason = shorten(format!("waiting for {what}"));
                Ok(())
            }
        }
    }

    pub(super) fn stop_watching(&self, id: RunId, task: u32, spec: &Task, periods: &[Period]) {
        let keys = periods.iter().flat_map(|period| waiters(id, task, spec.body.upstreams(), period));
        keys.for_each(|key| self.tx.clear(key));
    }

    async fn still_missing(
        &mut self,
        id: RunId,
        task: u32,
        spec: &Dependent,
        periods: &[Period],
    ) -> Result<Vec<Period>, Error> {
        let run = self.records.of(id).run();
        let each = periods
            .iter()
            .map(|&it| examine(self.tx, &run.workflow, &spec.upstreams[it.upstream as usize], it));
        let found = try_join_all(each).await?;
        self.spend(4 * periods.len());
        let (mut missing, blocked) = (Vec::new(), self.blocked_by(id, task).await?);
        for finding in found {
            match finding {
                Finding::Missing(period) => {
                    let upstream = &spec.upstreams[period.upstream as usize];
                    missing.push(Period {
                        circular: self.is_circular(&blocked, upstream, &period).await?,
                        ..period
                    })
                }
                Finding::Met(link)
                    if link.span != 0 && self.records.of(id).task(task).links.len() < MAX_LINKS =>
                {
                    self.records.of(id).task_mut(task).links.push(link)
                }
                Finding::Met(_) => {}
            }
        }
        Ok(missing)
    }
}

fn waiters(id: RunId, task: u32, upstreams: &[Upstream], period: &Period) -> [Key; 2] {
    let upstream = &upstreams[period.upstream as usize];
    [Topic::success(&upstream.workflow, &upstream.task), Topic::end(&upstream.workflow)]
        .map(|topic| keys::waiter(topic, upstream.window.each, period.start, id, task, period.number))
}

async fn examine(tx: &Transaction, own: &str, upstream: &Upstream, period: Period) -> Result<Finding, Error> {
    let (Upstream { workflow, task, .. }, times) = (upstream, period.start..period.end);
    let (succeeded, ended) = tokio::try_join!(
        first_mark(tx, keys::marks(Topic::success(workflow, task), times.clone())),
        first_mark(tx, keys::marks(Topic::end(workflow), times.clone())),
    )?;
    // A workflow that depends on itself has nothing to wait for before its first run.
    let until_then = i64::MIN..period.end;
    let precedes_first_run = async || {
        let has_ended =
            first_mark(tx, keys::marks(Topic::end(workflow), until_then.clone())).await?.is_some();
        Ok::<_, Error>(!has_ended && is_empty(tx, keys::live_in(workflow, until_then.clone())).await?)
    };
    if succeeded.is_some() || workflow == own && precedes_first_run().await? {
        return Ok(Finding::Met(succeeded.unwrap_or_default()));
    }
    Ok(Finding::Missing(Period {
        failed: ended.is_some() && is_empty(tx, keys::live_in(workflow, times)).await?,
        ..period
    }))
}

/// A mark is never cleared, so only its absence can be a conflict.
async fn first_mark(tx: &Transaction, marks: KeyRange) -> Result<Option<Link>, Error> {
    let first = tx.snapshot_range(marks.clone(), 1, Direction::Forward).await?.pop();
    if first.is_none() {
        tx.conflict_on_range(marks);
    }
    Ok(first.map(|(_, link)| Link::decode(&*link).unwrap_or_default()))
}
