//! Limits a worker's token to its own sessions and blobs.
//!
//! A request for a blob names only its hash, so the attempt that it is for has to be found among those that the
//! token's sessions hold. What is cached here only says where to look: the store decides every time.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use porpoise_engine::{Engine, Error};
use porpoise_schema::record::{File, Worker};
use porpoise_schema::{AttemptId, Digest, SessionId};
use quick_cache::sync::Cache;

use super::caller::Caller;

/// About 12 MiB, and enough for several attempts with the most files.
const CACHED_BLOBS: usize = 64 << 10;
const CACHED_CONNECTIONS: usize = 16 << 10;

pub(crate) struct WorkerScope {
    engine: Engine,
    /// By the hashes of a token and of a blob.
    attempts: Cache<(Digest, Digest), (SessionId, AttemptId)>,
    /// By connection. Many workers may share a token, but seldom a connection.
    sessions: Cache<u64, SessionId>,
    /// How many sessions each token had when they were last read.
    session_counts: Mutex<BTreeMap<Digest, usize>>,
}

impl WorkerScope {
    pub fn new(engine: &Engine) -> Self {
        let (attempts, sessions) = (Cache::new(CACHED_BLOBS), Cache::new(CACHED_CONNECTIONS));
        Self { engine: engine.clone(), attempts, sessions, session_counts: Mutex::default() }
    }

    pub fn count_sessions(&self, sessions: &[(SessionId, Worker)]) {
        let mut counts = BTreeMap::new();
        for token in sessions.iter().filter_map(|(_, worker)| Digest::try_from(&worker.token[..]).ok()) {
            *counts.entry(token).or_default() += 1;
        }
        *self.session_counts.lock() = counts;
    }

    pub fn sessions_of(&self, caller: &Caller) -> usize {
        self.session_counts.lock().get(&caller.secret).copied().unwrap_or(0)
    }

    /// The record of a session, unless it is another token's.
    pub async fn own_session(&self, caller: &Caller, session: SessionId) -> Result<Option<Worker>, Error> {
        Ok(self.engine.sessions.get(session).await?.filter(|worker| caller.owns(worker)))
    }

    pub async fn may_fetch(&self, caller: &Caller, connection: u64, blob: Digest) -> Result<bool, Error> {
        if caller.roles.is_install_admin() {
            return Ok(true);
        }
        if let Some((session, attempt)) = self.attempts.get(&(caller.secret, blob))
            && self.engine.sessions.holds(session, attempt).await?
        {
            return Ok(true);
        }
        if let Some(session) = self.sessions.get(&connection)
            && self.own_session(caller, session).await?.is_some()
            && self.is_assigned(caller, session, blob).await?
        {
            return Ok(true);
        }
        for (session, worker) in self.engine.sessions.all().await? {
            if caller.owns(&worker) && self.is_assigned(caller, session, blob).await? {
                self.sessions.insert(connection, session);
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn is_assigned(&self, caller: &Caller, session: SessionId, blob: Digest) -> Result<bool, Error> {
        let Some((attempt, blobs)) = self.engine.blob_access.attempt_needing(session, blob).await? else {
            return Ok(false);
        };
        blobs.into_iter().for_each(|blob| self.attempts.insert((caller.secret, blob), (session, attempt)));
        Ok(true)
    }

    /// The first of these artifacts that the caller has not uploaded. It could read that one as a later input.
    pub async fn foreign_artifact<'a>(
        &self,
        caller: &Caller,
        files: &'a [File],
    ) -> Result<Option<&'a File>, Error> {
        let blob = |file: &File| file.digest[..].try_into().expect("a report's files have been checked");
        let sizes =
            self.engine.blob_access.uploads(caller.secret, &Vec::from_iter(files.iter().map(blob))).await?;
        Ok(files.iter().zip(sizes).find(|(file, size)| *size != Some(file.size)).map(|(file, _)| file))
    }
}
