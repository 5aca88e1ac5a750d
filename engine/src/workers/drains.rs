//! Draining and resuming workers from afar. A drain is kept under a worker's name, so it outlasts a restart.

use std::time::Duration;

use porpoise_schema::record::{Drain, Held, Lease, Worker};
use porpoise_schema::{Actor, SessionId, keys, units::format_duration};
use porpoise_store::Transaction;
use prost::Message;

use crate::error::{Error, Result};
use crate::storage::audit::{self, Change};
use crate::storage::{self, Db, format::require_format};
use crate::time::Now;

pub struct Drains {
    pub(crate) db: Db,
}

impl Drains {
    /// Once this returns, nothing is claimed for a worker of this name. Its attempts go on, for up to `timeout`.
    pub async fn drain(&self, name: &str, timeout: Option<Duration>, by: &Actor, now: Now) -> Result<()> {
        let due = timeout.map(|timeout| now.after(timeout).steady);
        let drain = &Drain { worker: name.into(), at: now.wall, by: by.name.clone(), due };
        let write = self.db.transact(|tx| async move {
            require_format(&tx, 5, "draining a worker").await?;
            if replace(&tx, name, Some(drain)).await? == 0 {
                return Err(no_worker(name));
            }
            let detail = timeout.map(|timeout| format!("for at most {}", format_duration(timeout)));
            audit::write(&tx, by, now, Change { detail, ..Change::new("worker.drain", None, name) });
            Ok(())
        });
        write.await
    }

    /// The worker need not be up.
    pub async fn resume(&self, name: &str, by: &Actor, now: Now) -> Result<()> {
        // Looked at first, so that a repeated try does not report its own change as an absence.
        let is_drained = self.db.get(&keys::drain(name)).await?.is_some();
        let write = self.db.transact(|tx| async move {
            if replace(&tx, name, None).await? == 0 && !is_drained {
                return Err(no_worker(name));
            }
            audit::write(&tx, by, now, Change::new("worker.resume", None, name));
            Ok(())
        });
        write.await
    }

    /// Has a session's attempts stopped, if the time of its drain is over.
    pub async fn stop_overdue(&self, session: SessionId, now: Now) -> Result<()> {
        let stop = self.db.transact(|tx| async move {
            let worker = storage::sessions::read_worker(&tx, session).await?;
            if worker.and_then(|worker| worker.drain?.due).is_none_or(|due| due > now.steady) {
                return Ok(());
            }
            for (attempt, held) in storage::sessions::read_held(&tx, session, usize::MAX).await? {
                if let Held { cancelled: false, .. } = held {
                    tx.conflict_on(keys::held(session, attempt));
                    storage::sessions::cancel_held(
                        &tx,
                        session,
                        keys::held(session, attempt),
                        &held.encode_to_vec(),
                    );
                }
            }
            Ok(())
        });
        stop.await
    }
}

/// Returns how many sessions have the name.
async fn replace(tx: &Transaction, name: &str, drain: Option<&Drain>) -> Result<usize> {
    // A worker that attaches meanwhile moves this, and reads the drain.
    tx.conflict_on(keys::worker_signal());
    tx.add(keys::worker_signal(), 1);
    // A batch may have passed over its slots before its gateway learnt of the drain.
    tx.add(keys::ready_signal(), 1);
    match drain {
        Some(drain) => tx.set(keys::drain(name), drain.encode_to_vec()),
        None => tx.clear(keys::drain(name)),
    }
    let mut sessions = storage::sessions::read_workers(tx, None, usize::MAX).await?;
    sessions.retain(|(_, worker)| worker.name == name && !worker.ended);
    for (session, worker) in &sessions {
        tx.conflict_on(keys::worker(*session));
        tx.set(keys::worker(*session), Worker { drain: drain.cloned(), ..worker.clone() }.encode_to_vec());
        let lease = storage::sessions::read_lease(tx, *session).await?;
        storage::sessions::write_lease(tx, *session, Lease { is_drained: drain.is_some(), ..lease });
    }
    Ok(sessions.len())
}

fn no_worker(name: &str) -> Error {
    Error::NotFound(format!("there is no worker {name:?}"))
}
