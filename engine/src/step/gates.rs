//! Pools and concurrency limits. Each is a gate: a limit, those who hold a place, and a line in the order of claims.
//!
//! Whoever joins or leaves only notes a wish. A step settles each gate once its agenda is empty, so a place
//! that a result frees goes to the best of the line and of that result's successors, in the same commit.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use porpoise_schema::{
    Priority, RunId,
    keys::{self, Key, Rank},
    record::{Gate, Halt, Job, JobKind},
    workflow::WhenFull,
};
use porpoise_store::{Direction, Transaction};
use prost::Message;

use super::{Step, job, with_reason};
use crate::{Engine, Error, graph::RUN, rules};

/// The most of a line that is admitted or looked through at once, apart from those who have just joined it.
const PAGE: usize = 512;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wish {
    Leave,
    Wait,
    /// It is skipped unless there is a place now.
    Try,
    /// It waits, and older runs make way: all but so many of those that wait are skipped, and if `cancels`,
    /// as many of those under way are cancelled.
    Displace {
        kept: u32,
        cancels: bool,
    },
}

/// What a step has to do at one gate.
#[derive(Default)]
pub(super) struct Moves {
    /// The last of each. Any of them gives up what it had before.
    pub wishes: BTreeMap<Rank, Wish>,
    /// For a concurrency limit: the workflow, and the limit that holds if that has been deleted.
    workflow: Option<(String, u32)>,
}

impl Step<'_> {
    pub(super) fn ask_for_turn(&mut self, id: RunId) {
        let loaded = self.records.of(id);
        let (run, rule) = (loaded.run(), loaded.plan.workflow.concurrency.as_ref());
        let wish = match rule.map(|rule| (rule.when_full, rule.limit)) {
            // Someone has asked for this very run, and not for it to end another.
            _ if run.backfill.is_some() || run.generation > 1 => Wish::Wait,
            None | Some((WhenFull::Wait, _)) => Wish::Wait,
            Some((WhenFull::Skip, _)) => Wish::Try,
            Some((WhenFull::Latest, _)) => Wish::Displace { kept: 1, cancels: false },
            Some((WhenFull::Replace, kept)) => Wish::Displace { kept, cancels: true },
        };
        self.wish(id, wish);
    }

    pub(super) fn give_up_turn(&mut self, id: RunId) {
        self.wish(id, Wish::Leave);
    }

    fn wish(&mut self, id: RunId, wish: Wish) {
        let loaded = self.records.of(id);
        let run = loaded.run();
        if let Some((key, rule)) = run.concurrency_key.as_ref().zip(loaded.plan.workflow.concurrency.as_ref())
        {
            let moves = self.gates.entry(keys::turns(&run.workflow, key)).or_default();
            moves.workflow = Some((run.workflow.clone(), rule.limit));
            let rank =
                Rank { run_priority: run.priority(), run: id, task_priority: Priority::Medium, task: RUN };
            moves.wishes.insert(rank, wish);
        }
    }

    /// Has the gate's free places filled.
    pub(crate) fn visit_gate(&mut self, gate: Key) {
        self.gates.entry(gate).or_default();
    }

    pub(super) async fn settle_gates(&mut self) -> Result<(), Error> {
        let gates = std::mem::take(&mut self.gates);
        let Some(share) = self.budget.checked_div(gates.len()) else { return Ok(()) };
        let each =
            gates.iter().map(|(key, moves)| settle(self.engine, self.tx, key, moves, share.clamp(1, PAGE)));
        for ((jobs, has_more), gate) in try_join_all(each).await?.into_iter().zip(gates.into_keys()) {
            self.agenda.extend(jobs);
            if has_more {
                self.push_chore(JobKind::Admit, gate, Vec::new());
            }
        }
        Ok(())
    }
}

/// Returns what the runs must be told, and whether places are left that the line could fill.
async fn settle(
    engine: &Engine,
    tx: &Transaction,
    key: &Key,
    moves: &Moves,
    share: usize,
) -> Result<(Vec<(RunId, Job)>, bool), Error> {
    let places = moves.wishes.keys().flat_map(|&rank| [keys::holder(key, rank), keys::in_line(key, rank)]);
    let places = Vec::from_iter(places);
    // The conflict on the gate's record stands for its line and its holders.
    let (stored, had, limit) =
        tokio::join!(tx.get(key), tx.snapshot_get_many(&places), latest_limit(engine, tx, moves));
    let stored = stored?;
    // A damaged record must not fail every batch. It admits nobody to a pool until that is set again.
    let mut gate = stored.as_deref().and_then(|bytes| Gate::decode(bytes).ok()).unwrap_or_default();
    gate.limit = limit?.or(gate.limit);
    for (((&rank, &wish), had), places) in moves.wishes.iter().zip(had?.chunks(2)).zip(places.chunks(2)) {
        places
            .iter()
            .zip(had)
            .filter(|(_, had)| had.is_some())
            .for_each(|(place, _)| tx.clear(place.clone()));
        gate.held = gate.held.saturating_sub(had[0].is_some().into());
        gate.waiting = gate.waiting.saturating_sub(had[1].is_some().into());
        if wish != Wish::Leave {
            tx.set(keys::in_line(key, rank), Vec::new());
            gate.waiting += 1;
        }
    }

    let free = gate.limit.unwrap_or(0).saturating_sub(gate.held) as usize;
    let most = free.min(share.max(moves.wishes.len()));
    let admitted = line(tx, key, most).await?;
    let mut jobs = Vec::new();
    for &rank in &admitted {
        tx.clear(keys::in_line(key, rank));
        tx.set(keys::holder(key, rank), Vec::new());
        (gate.held, gate.waiting) = (gate.held + 1, gate.waiting.saturating_sub(1));
        jobs.push((rank.run, job(JobKind::Admitted, rank.task, 0)));
    }
    let is_full = admitted.len() == free;
    if is_full {
        let left = moves.wishes.iter().filter(|(rank, _)| admitted.binary_search(rank).is_err());
        jobs.extend(make_way(tx, key, &mut gate, left.map(|(&rank, &wish)| (rank, wish)).collect()).await?);
    }
    match gate.held > 0 || gate.waiting > 0 || gate.updated_at.is_some() {
        true => tx.set(key.clone(), gate.encode_to_vec()),
        false if stored.is_some() => tx.clear(key.clone()),
        false => {}
    }
    Ok((jobs, !is_full && admitted.len() == most && gate.waiting > 0))
}

/// A concurrency limit is that of the workflow's latest version, whatever the versions of the runs.
async fn latest_limit(engine: &Engine, tx: &Transaction, moves: &Moves) -> Result<Option<u32>, Error> {
    let Some((workflow, own)) = &moves.workflow else { return Ok(None) };
    match engine.latest(workflow, tx.snapshot_get(&keys::workflow(workflow)).await?).await {
        Ok((_, plan)) => Ok(Some(plan.workflow.concurrency.as_ref().map_or(u32::MAX, |rule| rule.limit))),
        Err(error @ Error::Store(_)) => Err(error),
        Err(_) => Ok(Some(*own)),
    }
}

async fn line(tx: &Transaction, gate: &Key, count: usize) -> Result<Vec<Rank>, Error> {
    let entries = tx.snapshot_range(keys::line(gate), count, Direction::Forward).await?;
    Ok(entries.iter().filter_map(|(key, _)| keys::parse_line(key)).collect())
}

/// Applies `when_full` for the runs that have just been left in the line of a full gate.
async fn make_way(
    tx: &Transaction,
    key: &Key,
    gate: &mut Gate,
    left: Vec<(Rank, Wish)>,
) -> Result<Vec<(RunId, Job)>, Error> {
    let mut jobs = Vec::new();
    let mut dismiss = |gate: &mut Gate, rank: Rank, reason: String| {
        tx.clear(keys::in_line(key, rank));
        gate.waiting = gate.waiting.saturating_sub(1);
        jobs.push((rank.run, with_reason(job(JobKind::Dismissed, RUN, 0), reason)));
    };
    for &(rank, _) in left.iter().filter(|(_, wish)| *wish == Wish::Try) {
        let reason = format!("its concurrency limit of {} was reached, and when_full is skip", gate.limit());
        dismiss(gate, rank, reason);
    }
    let displacing = left.iter().filter(|(_, wish)| matches!(wish, Wish::Displace { .. }));
    let Some(&(_, Wish::Displace { kept, cancels })) = displacing.max_by_key(|(rank, _)| rank.run) else {
        return Ok(jobs);
    };
    let (older, newest) = rules::displaced(line(tx, key, PAGE + left.len()).await?, kept as usize);
    let Some(newest) = newest else { return Ok(jobs) };
    for rank in older {
        dismiss(gate, rank, format!("run {newest} took its place in line"));
    }
    let count = if cancels { (gate.waiting as usize).min(kept as usize) } else { 0 };
    let oldest = tx.snapshot_range(keys::holders(key), count, Direction::Forward).await?;
    let cancel = with_reason(job(JobKind::Halt, 0, Halt::Cancel as u32), format!("replaced by run {newest}"));
    jobs.extend(oldest.iter().filter_map(|(key, _)| Some((keys::parse_holder(key)?.0, cancel.clone()))));
    Ok(jobs)
}
