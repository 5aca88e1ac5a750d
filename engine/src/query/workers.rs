//! Reading workers, as their last heartbeats describe them.

use std::{collections::BTreeSet, time::Duration};

use porpoise_schema::record::{Lease, Worker};
use porpoise_schema::{Project, SessionId, api, keys};
use porpoise_store::Transaction;

use crate::error::Result;
use crate::storage::{self, Db, decode_optional, page_of};
use crate::time::{Now, between, timestamp};

/// Several missed heartbeats, with room for skew between gateways. It is only shown; leases do not
/// depend on it.
const SILENCE: Duration = Duration::from_secs(15);

pub struct Workers {
    pub(crate) db: Db,
}

impl Workers {
    /// Those that may serve any of `projects`, or all.
    pub async fn list(
        &self,
        projects: Option<&BTreeSet<Project>>,
        after: Option<SessionId>,
        limit: usize,
        now: Now,
    ) -> Result<api::Page<api::Worker>> {
        let read = self.db.transact(|tx| async move {
            let most = if projects.is_some() { usize::MAX } else { limit + 1 };
            let mut workers = storage::sessions::read_workers(&tx, after, most).await?;
            if let Some(projects) = projects {
                workers = storage::shares::serving(&tx, workers, projects).await?;
                workers.truncate(limit + 1);
            }
            describe_all(&tx, workers, now).await
        });
        Ok(page_of(read.await?, limit, |last| last.id.clone()))
    }
}

pub(super) async fn describe_all(
    tx: &Transaction,
    workers: Vec<(SessionId, Worker)>,
    now: Now,
) -> Result<Vec<api::Worker>> {
    let lease_keys: Vec<_> = workers.iter().map(|&(session, _)| keys::lease(session)).collect();
    let leases = tx.snapshot_get_many(&lease_keys).await?.into_iter();
    let leases = leases.map(|lease| decode_optional(lease).ok().flatten().unwrap_or_default());
    let both = workers.into_iter().zip(leases);
    Ok(both.map(|((session, worker), lease)| describe(session, worker, lease, now)).collect())
}

fn describe(session: SessionId, worker: Worker, lease: Lease, now: Now) -> api::Worker {
    let status = worker.status;
    let allowed = SILENCE.min(Duration::from_millis(worker.lease_ms) / 2);
    let drained = worker.drain.map(|drain| format!("drained by {} at {:.0}", drain.by, timestamp(drain.at)));
    api::Worker {
        id: session.to_string(),
        name: worker.name,
        host: worker.host,
        version: worker.version,
        groups: worker.groups,
        task_types: worker.task_types,
        slots: worker.slots,
        running: lease.held,
        capacity: if drained.is_some() { 0 } else { status.capacity },
        drained: drained.is_some(),
        limited_by: drained.or(Some(status.limited_by).filter(|why| !why.is_empty())),
        responding: !worker.ended && between(status.at, now.wall) < allowed,
        cores: status.cores,
        cpu_percent: status.cpu_percent,
        load_average: status.load_average,
        memory_total: status.memory_total,
        memory_available: status.memory_available,
        resources: worker.resources,
        in_use: lease.used.unwrap_or_default(),
        reserved: lease.reserved.unwrap_or_default(),
        enforces_resources: worker.enforces_resources,
        lease_ms: worker.lease_ms,
        started_at: timestamp(worker.started_at),
        last_heartbeat: timestamp(status.at),
    }
}
