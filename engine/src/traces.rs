//! Runs' traces. The commit that ends something also stores what its spans say, until a collector has taken them.

use std::{sync::atomic::Ordering, time::Duration};

use porpoise_schema::{
    AttemptId, RunId,
    keys::{self, Key},
    record::{CHUNK_BYTES, Ending, Endings, Fate, Link, Run, Trace, span_id},
};
use porpoise_store::{Direction, KeyRange, Transaction, counter, key_after};
use prost::Message;

use crate::{Engine, Error, Event, Note, Now, Start, graph::RUN, rules::shorten};

/// Spans that no collector has taken are dropped at this age, and once they take up this much.
pub const MAX_UNSENT_AGE: Duration = Duration::from_secs(3600);
pub const MAX_UNSENT_BYTES: i64 = 64 << 20;

const ENDINGS_A_KEY: usize = 64;
const KEYS_A_PAGE: usize = 128;

/// The span of a run's present generation, if that is recorded.
pub(crate) fn link_to(id: RunId, run: &Run) -> Option<Link> {
    let trace = run.trace.as_ref().filter(|trace| trace.is_recorded())?;
    Some(Link { trace: trace.id.clone(), span: span_id(id, run.generation, RUN, 0) })
}

/// The trace of a run that `attempt` starts.
pub(crate) fn beneath(run: &Run, attempt: AttemptId) -> Option<Trace> {
    let trace = run.trace.as_ref()?;
    Some(Trace { parent: trace.span_for(attempt), retried_at: None, earlier: None, ..trace.clone() })
}

fn ending(note: &Note, now: Now) -> Option<Ending> {
    let Note { id, run, plan, event } = note;
    let trace = run.trace.as_ref().filter(|trace| trace.is_recorded())?;
    let (fate, reason) = note.fate()?;
    let of_task = |task: u32| Ending {
        parent: span_id(*id, run.generation, RUN, 0),
        name: plan.name(task).into_owned(),
        kind: plan.task(task).body.type_name().into(),
        ..Ending::default()
    };
    let own = match event {
        Event::RunStarted => return None,
        Event::RunEnded => Ending {
            span: span_id(*id, run.generation, RUN, 0),
            parent: trace.parent,
            name: run.workflow.clone(),
            kind: run.trigger.clone(),
            is_run: true,
            number: run.generation,
            started_at: trace.retried_at.unwrap_or(run.created_at),
            links: trace.earlier.iter().cloned().collect(),
            ..Ending::default()
        },
        Event::AttemptEnded { task, queued_at, attempt, work, links } => Ending {
            span: trace.span_for(AttemptId { run: *id, task: *task, number: attempt.number }),
            number: attempt.number,
            started_at: attempt.started_at,
            links: links.clone(),
            queued_at: *queued_at,
            group: plan.task(*task).group.clone(),
            worker: attempt.worker.clone(),
            work: work.clone(),
            exit_code: attempt.end.as_ref()?.exit_code,
            ..of_task(*task)
        },
        Event::TaskEnded { task, unattempted, .. } => {
            let started_at = unattempted.as_ref()?.1.unwrap_or(now.wall);
            Ending { span: span_id(*id, run.generation, *task, 0), started_at, ..of_task(*task) }
        }
    };
    Some(Ending {
        trace: trace.id.clone(),
        trace_state: trace.state.clone(),
        run: id.0.into(),
        ended_at: now.wall.max(own.started_at),
        fate: fate.into(),
        reason: if fate == Fate::Success { String::new() } else { shorten(reason.into()) },
        ..own
    })
}

impl Engine {
    fn is_tracing(&self) -> bool {
        self.observer.as_ref().is_some_and(|observer| observer.is_tracing())
    }

    /// A trace of the run's own, if tracing is on.
    pub(crate) fn new_trace(&self, id: RunId, generation: u32) -> Option<Trace> {
        let observer = self.observer.as_ref().filter(|observer| observer.is_tracing())?;
        let id = Trace::own_id(id, generation);
        Some(Trace { sampled: observer.samples(&id, None), id, ..Trace::default() })
    }

    /// A retry may come days later, so it has a trace of its own, which links to the one before.
    pub(crate) fn retry_trace(&self, id: RunId, earlier: &Run, now: Now) -> Option<Trace> {
        let (trace, link) = (self.new_trace(id, earlier.generation + 1)?, link_to(id, earlier));
        Some(Trace {
            sampled: trace.sampled || link.is_some(),
            retried_at: Some(now.wall),
            earlier: link,
            ..trace
        })
    }

    /// Puts a run that is about to start in the trace of its caller.
    pub fn continue_trace(&self, start: &mut Start, caller: Trace) {
        start.run.trace = Some(match self.observer.as_ref().filter(|observer| observer.is_tracing()) {
            Some(observer) => Trace { sampled: observer.samples(&caller.id, Some(caller.sampled)), ..caller },
            None => Trace { passed_on: true, ..caller },
        });
    }

    pub(crate) fn store_endings(&self, tx: &Transaction, shard: u32, notes: &[Note], now: Now) {
        let mut endings =
            notes.iter().take_while(|_| self.is_tracing()).filter_map(|note| ending(note, now)).peekable();
        while endings.peek().is_some() {
            let (mut all, mut bytes) = (Vec::new(), 0);
            while let Some(ending) = endings.next_if(|_| all.len() < ENDINGS_A_KEY && bytes < CHUNK_BYTES) {
                bytes += ending.encoded_len();
                all.push(ending);
            }
            let value = Endings { all }.encode_to_vec();
            tx.add(keys::endings_bytes(), value.len() as i64);
            tx.set(keys::endings(shard, now.wall, self.serial.fetch_add(1, Ordering::Relaxed)), value);
        }
    }

    /// The shards that have spans to send.
    pub async fn shards_with_spans(&self) -> Result<Vec<u32>, Error> {
        let read = self.store.transact(|tx| async move {
            let (mut rest, mut shards) = (keys::all_endings(), Vec::new());
            while let Some((key, _)) = tx.snapshot_range(rest.clone(), 1, Direction::Forward).await?.pop() {
                let shard = keys::parse_endings(&key);
                rest.start = shard.map_or(key_after(&key), |shard| keys::endings_before(shard, i64::MAX).end);
                shards.extend(shard);
            }
            Ok(shards)
        });
        read.await
    }

    /// The first page of the endings in a range, which moves past it. A damaged one reads as empty.
    pub async fn unsent(&self, range: &mut KeyRange) -> Result<Vec<(Key, Vec<Ending>)>, Error> {
        let page = self.next_page(range).await?.unwrap_or_default();
        Ok(page
            .into_iter()
            .map(|(key, stored)| (key, crate::error::decode::<Endings>(&stored).unwrap_or_default().all))
            .collect())
    }

    /// Deletes endings that have been sent.
    pub async fn forget_endings(&self, sent: &[Key]) -> Result<(), Error> {
        let forget = self.store.transact(|tx| async move {
            for (key, stored) in sent.iter().zip(tx.snapshot_get_many(sent).await?) {
                stored.inspect(|stored| forget(&tx, key, stored));
            }
            Ok(())
        });
        forget.await
    }

    pub async fn unsent_bytes(&self) -> Result<i64, Error> {
        Ok(counter(self.peek(&keys::endings_bytes()).await?.as_deref()))
    }

    /// Drops the spans that are past either limit, and counts them.
    pub async fn shed_spans(&self, now: Now) -> Result<usize, Error> {
        let (cutoff, mut dropped) = (now.wall - MAX_UNSENT_AGE.as_micros() as i64, 0);
        for shard in self.shards_with_spans().await? {
            let page = |tx: Transaction| async move {
                let is_full =
                    counter(tx.snapshot_get(&keys::endings_bytes()).await?.as_deref()) > MAX_UNSENT_BYTES;
                let range = keys::endings_before(shard, if is_full { i64::MAX } else { cutoff });
                let page = tx.snapshot_range(range, KEYS_A_PAGE, Direction::Forward).await?;
                page.iter().for_each(|(key, stored)| forget(&tx, key, stored));
                let endings =
                    page.iter().flat_map(|(_, stored)| Endings::decode(&**stored).unwrap_or_default().all);
                Ok::<_, Error>((!page.is_empty()).then(|| endings.map(|it| it.span_count()).sum::<usize>()))
            };
            while let Some(count) = self.store.transact(page).await? {
                dropped += count;
            }
        }
        Ok(dropped)
    }
}

fn forget(tx: &Transaction, key: &Key, stored: &[u8]) {
    tx.conflict_on(key.clone());
    tx.clear(key.clone());
    tx.add(keys::endings_bytes(), -(stored.len() as i64));
}
