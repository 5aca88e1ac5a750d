//! A run that is about to be stored.

use std::sync::Arc;

use porpoise_schema::keys::{self, Key, Term};
use porpoise_schema::record::{self, Idempotency};
use porpoise_schema::{Actor, RunId};

use crate::{plan::Plan, storage::audit::Change};

/// What an entry in the index of terms adds to a transaction.
const TERM_BYTES: usize = 128;

/// A run that has been checked and is not stored yet.
#[derive(Clone, Debug)]
pub struct Start {
    pub id: RunId,
    pub(crate) run: record::Run,
    pub(crate) plan: Arc<Plan>,
    pub(crate) params: Option<Vec<u8>>,
    pub(crate) terms: Vec<Term>,
    /// Its facts that are stored apart, as JSON, or nothing.
    pub(crate) given: Vec<u8>,
    /// For a part, a definition that is not stored yet, or nothing.
    pub(crate) definition: Vec<u8>,
    /// The outputs of each mocked task.
    pub(crate) mocks: Vec<(u32, Vec<u8>)>,
    /// The encrypted chunks of its true params, if `params` are masked.
    pub(crate) sealed: Vec<porpoise_store::Pair>,
    pub(crate) idempotency: Option<(Key, Idempotency)>,
    /// The encoded [`record::Delivery`] that it comes of.
    pub(crate) delivery: Option<Vec<u8>>,
    /// The person or the token that has asked for it, whom the audit log names.
    pub(crate) by: Option<Actor>,
    /// The stored form of the version that was taken to be the latest, if that was not read for this start.
    pub(crate) assumed: Option<Arc<[u8]>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Started {
    New,
    /// Its idempotency key had made this run in the meantime.
    Repeat(RunId),
}

impl Start {
    /// Adds all that is known of whoever asks for it.
    pub fn by(self, actor: &Actor) -> Self {
        Self { by: Some(actor.clone()), ..self }
    }

    /// For the audit log.
    pub(super) fn change(&self) -> Change {
        let mut detail = self.plan.workflow.name.clone();
        let record::Run { skip, only, mocked, .. } = &self.run;
        for (words, tasks) in [(", skipping ", skip), (", with only ", only), (", mocking ", mocked)] {
            if !tasks.is_empty() {
                detail += words;
                detail += &Vec::from_iter(tasks.iter().map(|&task| self.plan.name(task))).join(", ");
            }
        }
        Change { detail: Some(detail), ..Change::new("run.start", Some(&self.plan.project), self.id) }
    }

    /// The key that exists if this start has already happened.
    pub(super) fn first_key(&self) -> Key {
        self.idempotency.as_ref().map_or_else(|| keys::run(self.id), |(key, _)| key.clone())
    }

    /// The key that says whether its version may still be started.
    pub(super) fn version_key(&self) -> Key {
        match self.assumed {
            Some(_) => keys::workflow(&self.run.workflow),
            None => keys::version(&self.run.workflow, self.run.version),
        }
    }

    /// Whether it may, if that key holds `stored`.
    pub(super) fn is_current(&self, stored: Option<&[u8]>) -> bool {
        stored.is_some_and(|stored| self.assumed.as_deref().is_none_or(|assumed| assumed == stored))
    }

    /// About how much it adds to a transaction.
    pub fn size(&self) -> usize {
        let mocks = self.mocks.iter().map(|(_, outputs)| outputs);
        let values = self.params.iter().chain(&self.delivery).chain(mocks).chain([
            &self.run.vars,
            &self.run.saved,
            &self.given,
        ]);
        values.map(Vec::len).sum::<usize>() + self.terms.len() * TERM_BYTES
    }
}
