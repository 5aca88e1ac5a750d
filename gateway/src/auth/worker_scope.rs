//! Holds a worker's token to its own sessions and blobs.
//!
//! A request for a blob names only its hash, so the attempt that it is for has to be found among those that the
//! token's sessions hold. What is remembered here only says where to look: the store decides every time.

use std::collections::BTreeMap;

use parking_lot::{Mutex, MutexGuard};
use porpoise_engine::{Engine, Error};
use porpoise_schema::{AttemptId, Digest, Role, SessionId, record};

use super::caller::Caller;

/// About 12 MiB, and room for several attempts with the most files.
const MAX_HINTS: usize = 64 << 10;

pub(crate) struct WorkerScope {
    engine: Engine,
    hints: Mutex<Hints>,
    /// How many sessions each token had when they were last read.
    sessions: Mutex<BTreeMap<Digest, usize>>,
}

#[derive(Default)]
struct Hints {
    /// By the hashes of a token and of a blob.
    attempts: BTreeMap<(Digest, Digest), (SessionId, AttemptId)>,
    /// By connection. Many workers may share a token, but seldom a connection.
    sessions: BTreeMap<u64, SessionId>,
}

impl WorkerScope {
    pub fn new(engine: &Engine) -> Self {
        Self { engine: engine.clone(), hints: Mutex::default(), sessions: Mutex::default() }
    }

    pub(crate) fn count_sessions(&self, sessions: &[(SessionId, record::Worker)]) {
        let mut counts = BTreeMap::new();
        for token in sessions.iter().filter_map(|(_, worker)| Digest::try_from(&worker.token[..]).ok()) {
            *counts.entry(token).or_default() += 1;
        }
        *self.sessions.lock() = counts;
    }

    pub(crate) fn sessions_of(&self, caller: &Caller) -> usize {
        self.sessions.lock().get(&caller.secret).copied().unwrap_or(0)
    }

    fn hints(&self) -> MutexGuard<'_, Hints> {
        let mut hints = self.hints.lock();
        if hints.attempts.len() + hints.sessions.len() > MAX_HINTS {
            *hints = Hints::default();
        }
        hints
    }

    /// The record of a session, unless it is another token's.
    pub(crate) async fn own_session(
        &self,
        caller: &Caller,
        session: SessionId,
    ) -> Result<Option<record::Worker>, Error> {
        Ok(self.engine.session(session).await?.filter(|worker| caller.owns(worker)))
    }

    pub(crate) async fn may_fetch(
        &self,
        caller: &Caller,
        connection: u64,
        blob: Digest,
    ) -> Result<bool, Error> {
        if caller.role == Role::Admin {
            return Ok(true);
        }
        let hint = self.hints().attempts.get(&(caller.secret, blob)).copied();
        if let Some((session, attempt)) = hint
            && self.engine.holds(session, attempt).await?
        {
            return Ok(true);
        }
        let hint = self.hints().sessions.get(&connection).copied();
        if let Some(session) = hint
            && self.own_session(caller, session).await?.is_some()
            && self.is_given(caller, session, blob).await?
        {
            return Ok(true);
        }
        for (session, worker) in self.engine.sessions().await? {
            if caller.owns(&worker) && self.is_given(caller, session, blob).await? {
                self.hints().sessions.insert(connection, session);
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn is_given(&self, caller: &Caller, session: SessionId, blob: Digest) -> Result<bool, Error> {
        let Some((attempt, blobs)) = self.engine.attempt_given(session, blob).await? else {
            return Ok(false);
        };
        let hints = blobs.into_iter().map(|blob| ((caller.secret, blob), (session, attempt)));
        self.hints().attempts.extend(hints);
        Ok(true)
    }

    /// The first of these artifacts that the caller has not uploaded. It could read that one as a later input.
    pub(crate) async fn foreign_artifact<'a>(
        &self,
        caller: &Caller,
        files: &'a [record::File],
    ) -> Result<Option<&'a record::File>, Error> {
        let blob =
            |file: &record::File| file.digest[..].try_into().expect("a report's files have been checked");
        let sizes = self.engine.uploads(caller.secret, &Vec::from_iter(files.iter().map(blob))).await?;
        Ok(files.iter().zip(sizes).find(|(file, size)| *size != Some(file.size)).map(|(file, _)| file))
    }
}
