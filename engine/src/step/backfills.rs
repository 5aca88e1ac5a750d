//! Moving a backfill on. The commit that starts an instant's run also moves the backfill past that instant.

use futures::future::try_join_all;
use porpoise_schema::{
    RunId,
    api::StartRun,
    keys,
    record::{Backfill, Instants, JobKind, Run},
};
use prost::Message;

use super::Step;
use crate::{
    Error,
    backfills::{INSTANTS_A_PAGE, read_counts, states_at},
    error::{damaged, decode_optional},
    facts::parse_object,
    now::timestamp,
    rules::{backfill as rules, shorten},
    runs::derived_id,
    workflows::no_workflow,
};

impl Step<'_> {
    pub(crate) fn visit_backfill(&mut self, id: RunId) {
        self.push_chore(JobKind::Backfill, id.0.into(), Vec::new());
    }

    pub(super) fn tell_backfill(&mut self, id: RunId, run: &Run) -> Result<(), Error> {
        if let Some(backfill) = run.backfill.as_deref().filter(|_| run.parent.is_none()) {
            let backfill = RunId::try_from(backfill).map_err(damaged)?;
            self.tx.add(keys::backfill_count(backfill, run.state()), 1);
            self.tx.clear(keys::backfill_run(backfill, id));
            self.visit_backfill(backfill);
        }
        Ok(())
    }

    pub(super) async fn advance_backfill(&mut self, id: RunId) -> Result<(), Error> {
        let key = keys::backfill(id);
        let (stored, counts) = tokio::join!(self.tx.get(&key), read_counts(self.tx, id));
        let Some(mut record) = decode_optional::<Backfill>(stored?)?.filter(|it| it.ended_at.is_none())
        else {
            return Ok(());
        };
        let (counts, mut ahead) = (counts?, 0);
        while rules::room(&record, &counts) > 0 {
            if self.budget == 0 && ahead > 0 {
                self.visit_backfill(id);
                break;
            }
            // It looks further ahead each time that instants turn out to need no run.
            ahead = rules::room(&record, &counts).max(2 * ahead).min(INSTANTS_A_PAGE);
            self.take_turns(id, &mut record, ahead, counts.ended()).await?;
        }
        if let Some(state) = rules::ending(&record, &counts) {
            (record.state, record.ended_at) = (state.into(), Some(self.now.wall));
            self.tx.clear_range(keys::backfill_instants(id, 0)..keys::backfill_instants(id, u32::MAX));
        }
        self.tx.set(key, record.encode_to_vec());
        Ok(())
    }

    /// Gives up to `count` instants their turn, or sets the backfill's reason for giving no more.
    async fn take_turns(
        &mut self,
        id: RunId,
        record: &mut Backfill,
        count: u32,
        ended: u32,
    ) -> Result<(), Error> {
        let (page, latest) =
            (keys::backfill_instants(id, record.reached / INSTANTS_A_PAGE), keys::workflow(&record.workflow));
        // The read of the version conflicts with whatever could let retention delete that.
        let (page, version) = tokio::try_join!(self.tx.snapshot_get(&page), self.tx.get(&latest))?;
        let Some(version) = decode_optional::<porpoise_schema::record::Version>(version)? else {
            record.reason = Some(no_workflow(&record.workflow).to_string());
            return Ok(());
        };
        let page: Instants = decode_optional(page)?.unwrap_or_default();
        let times = page.times.iter().skip((record.reached % INSTANTS_A_PAGE) as usize).take(count as usize);
        let found =
            try_join_all(times.clone().map(|&time| states_at(self.tx, &record.workflow, time))).await?;
        if found.is_empty() {
            return Err(damaged("a page of a backfill's instants"));
        }
        for (&time, states) in times.zip(found) {
            if record.started - ended == record.limit || self.is_full() {
                break;
            }
            if rules::wants(record.which(), &states) {
                let previous = record.last_run.as_deref().and_then(|id| id.try_into().ok());
                let run = derived_id(previous, format!("{time} {id}").as_bytes(), self.now);
                let (params, priority) =
                    (parse_object(&record.params)?, record.priority.map(|_| record.priority()));
                let body = StartRun { params, priority, time: Some(timestamp(time)), skip: Vec::new() };
                let origin = crate::backfills::origin(id, &record.created_by);
                match self.engine.new_start(run, version.clone(), &body, origin, self.now).await {
                    Err(Error::Invalid(why)) => {
                        record.reason =
                            Some(shorten(format!("no run can start for {}: {why}", timestamp(time))));
                        break;
                    }
                    start => self.start(&start?),
                }
                self.tx.set(keys::backfill_run(id, run), run.0.into());
                (record.started, record.last_run) = (record.started + 1, Some(run.0.into()));
                self.spend(8);
            }
            record.reached += 1;
        }
        self.spend(count as usize);
        Ok(())
    }
}
