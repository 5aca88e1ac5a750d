//! Schedules. The commit that starts an instant's run also moves its schedule past that instant, and
//! conflicts on the schedule's record, so any number of gateways make one run of it.

use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use porpoise_schema::{
    api::StartRun,
    keys,
    record::{self, Gap, Version},
    workflow::Schedule,
};
use porpoise_store::{Direction, Transaction};
use prost::Message;

use crate::{
    Engine, Error, Now, Plan,
    error::{damaged, decode, decode_optional},
    now::timestamp,
    rules::{schedule as rules, shorten},
    runs::derived_id,
    step::Step,
};

/// The most schedules, and the most runs, of one transaction.
const PAGE: usize = 256;
/// How long one schedule's catching up may hold up those behind it.
const RUNS_EACH: usize = 32;
const PLANS_AT_ONCE: usize = 32;
const RETRY: Duration = Duration::from_secs(60);

/// Writes a record, and moves its alarm to `at`.
fn write(tx: &Transaction, mut record: record::Schedule, at: Option<i64>) {
    if let Some(old) = std::mem::replace(&mut record.alarm, at) {
        tx.clear(keys::alarm(old, &record.workflow));
    }
    if let Some(at) = at {
        tx.set(keys::alarm(at, &record.workflow), Vec::new());
    }
    tx.set(keys::schedule(&record.workflow), record.encode_to_vec());
}

fn retime(tx: &Transaction, mut record: record::Schedule, schedule: Option<&Schedule>, now: Now) {
    rules::retime(&mut record, schedule, now.wall);
    let next = record.next;
    write(tx, record::Schedule { error: None, ..record }, next);
    tx.add(keys::alarm_signal(), 1);
}

/// Part of the commit that makes a new version the latest. A record that cannot be read starts afresh.
pub(crate) async fn apply(
    tx: &Transaction,
    workflow: &str,
    schedule: Option<&Schedule>,
    now: Now,
) -> Result<(), Error> {
    let stored =
        decode_optional::<record::Schedule>(tx.get(&keys::schedule(workflow)).await?).unwrap_or_default();
    if stored.is_some() || schedule.is_some() {
        let mut record = record::Schedule { workflow: workflow.into(), ..stored.unwrap_or_default() };
        let enabled = schedule.is_some_and(|schedule| schedule.enabled);
        if enabled != record.enabled_in_file || schedule.is_none() {
            (record.enabled, record.enabled_in_file, record.switched_by) = (enabled, enabled, None);
        }
        retime(tx, record, schedule, now);
    }
    Ok(())
}

/// Part of the commit that deletes a workflow.
pub(crate) async fn delete(tx: &Transaction, workflow: &str) -> Result<(), Error> {
    if let Ok(Some(record)) = decode_optional(tx.get(&keys::schedule(workflow)).await?) {
        write(tx, record, None);
    }
    tx.clear(keys::schedule(workflow));
    Ok(())
}

pub(crate) fn no_schedule(workflow: &str) -> Error {
    Error::NotFound(format!("workflow {workflow:?} has no schedule"))
}

impl Engine {
    /// Turns a schedule on or off, until the file's own `enabled` changes.
    pub async fn switch_schedule(
        &self,
        workflow: &str,
        enabled: bool,
        by: &str,
        now: Now,
    ) -> Result<(), Error> {
        let switch = self.store.transact(|tx| async move {
            let (_, plan) = self.latest(workflow, tx.get(&keys::workflow(workflow)).await?).await?;
            let schedule = plan.workflow.schedule.as_ref().ok_or_else(|| no_schedule(workflow))?;
            let record =
                decode(&tx.get(&keys::schedule(workflow)).await?.ok_or_else(|| no_schedule(workflow))?)?;
            retime(
                &tx,
                record::Schedule { enabled, switched_by: Some(by.into()), ..record },
                Some(schedule),
                now,
            );
            Ok(())
        });
        switch.await
    }

    /// The key of the alarm that is due first, and how long it is until then.
    pub async fn first_alarm(&self, now: Now) -> Result<Option<(Vec<u8>, Duration)>, Error> {
        self.first_due(keys::alarms(), now.wall, |key| {
            Ok(keys::parse_alarm(key).ok_or_else(|| damaged("an alarm's key"))?.0)
        })
        .await
    }

    /// Starts the runs of a page of the schedules that are due, and says whether there were any.
    pub async fn fire_schedules(&self, now: Now) -> Result<bool, Error> {
        self.step(now, self, |step, engine| engine.fire_page(step, now).boxed()).await
    }

    async fn fire_page(&self, step: &mut Step<'_>, now: Now) -> Result<bool, Error> {
        let tx = step.tx;
        let alarms = tx
            .snapshot_range(keys::alarms().start..keys::alarm(now.wall + 1, ""), PAGE, Direction::Forward)
            .await?;
        let due: Vec<_> = alarms.iter().filter_map(|(key, _)| keys::parse_alarm(key)).collect();
        let read: Vec<_> =
            due.iter().flat_map(|(_, name)| [keys::schedule(name), keys::workflow(name)]).collect();
        let mut stored = tx.snapshot_get_many(&read).await?.into_iter();
        let loads = due.iter().map(|(at, name)| {
            let (record, version) = (stored.next().flatten(), stored.next().flatten());
            async move { (*at, name, record, self.latest(name, version).await) }.boxed()
        });
        let loaded: Vec<_> = stream::iter(Vec::from_iter(loads)).buffered(PLANS_AT_ONCE).collect().await;

        let mut room = PAGE;
        for (at, name, record, latest) in loaded {
            if room == 0 || tx.is_large() {
                break;
            }
            // An apply and a deletion write the record too, so this stands for the version as well.
            tx.conflict_on(keys::schedule(name));
            tx.clear(keys::alarm(at, name));
            match (decode_optional::<record::Schedule>(record), latest) {
                (_, Err(error @ Error::Store(_))) => return Err(error),
                (Ok(Some(mut record)), Ok((version, plan))) => {
                    room -= self.fire(step, &mut record, &version, &plan, room.min(RUNS_EACH), now).await?;
                    // One that is still catching up goes behind those that are due now.
                    let next = record.next.map(|next| next.max(now.wall));
                    write(tx, record::Schedule { error: None, ..record }, next);
                }
                (Ok(Some(record)), Err(error)) => {
                    write(
                        tx,
                        record::Schedule { error: Some(shorten(error.to_string())), ..record },
                        Some(now.after(RETRY).wall),
                    );
                }
                (Err(error), _) => {
                    tracing::error!(workflow = name, %error, "a schedule has stopped: apply a new version")
                }
                (Ok(None), _) => {}
            }
        }
        Ok(!due.is_empty())
    }

    /// Deals with up to `most` instants, and returns their number.
    async fn fire(
        &self,
        step: &mut Step<'_>,
        record: &mut record::Schedule,
        version: &Version,
        plan: &Plan,
        most: usize,
        now: Now,
    ) -> Result<usize, Error> {
        let schedule = plan.workflow.schedule.as_ref();
        let mut instants = rules::due(record, schedule, now.wall);
        instants.truncate(most);
        for &instant in &instants {
            let previous = record.last_run.as_deref().and_then(|id| id.try_into().ok());
            let id = derived_id(previous, format!("{instant} {}", version.name).as_bytes(), now);
            let body = StartRun { time: Some(timestamp(instant)), ..StartRun::default() };
            let origin = record::Run {
                trigger: "schedule".into(),
                started_by: "schedule".into(),
                ..Default::default()
            };
            match self.new_start(id, version.clone(), &body, origin, now).await {
                Ok(start) => {
                    step.start(&start);
                    record.last_run = Some(id.0.into());
                }
                Err(Error::Invalid(why)) => {
                    rules::pass_over(record, Gap { first: instant, last: instant, reason: shorten(why) })
                }
                Err(error) => return Err(error),
            }
            rules::advance(record, schedule, instant);
        }
        Ok(instants.len())
    }
}
