//! Finding the runs that may fit a filter, newest first.
//!
//! Each part of a filter that has an index gives a *source*: ranges of entries that together hold every run that fits.
//! A round reads the head of each source and goes by the sparsest, so a search costs about what its rarest part does.

use std::collections::BTreeSet;
use std::ops::Range;

use futures::future::try_join_all;
use porpoise_schema::keys::{self, Key, Term};
use porpoise_schema::{Project, RunId, RunState};
use porpoise_store::{Direction, Transaction, key_after};

use crate::error::{Error, Result};
use crate::rules::search::{RunFilter, sparsest};
use crate::storage::{Db, format::require_format, runs::ids_in, search::INDEXED_SINCE};

/// If more workflows have the part of a name, their runs are picked from among all of the project's.
const MAX_WORKFLOWS: usize = 64;
const VERSIONS_A_READ: usize = 4096;

/// Entries whose keys end in a run's id.
enum Index {
    Project(RunState),
    /// By its stored name.
    Workflow(String, RunState),
    Term(Term),
}

pub(super) struct Search<'a> {
    db: &'a Db,
    project: &'a Project,
    sources: Vec<Vec<(Index, Range<RunId>)>>,
    /// The ids that have not been looked at.
    unread: Range<RunId>,
}

impl<'a> Search<'a> {
    pub async fn new(
        db: &'a Db,
        project: &'a Project,
        filter: &RunFilter,
        before: Option<RunId>,
    ) -> Result<Self> {
        let (states, all) = (filter.states(), filter.ids());
        let in_project = |ids: &Range<RunId>| {
            Vec::from_iter(states.iter().map(|&state| (Index::Project(state), ids.clone())))
        };
        let workflows = match (&filter.workflow, &filter.name) {
            (Some(name), _) => Some(BTreeSet::from([project.qualify(name)])),
            (None, Some(_)) => Box::pin(named(db, project, filter)).await?,
            (None, None) => None,
        };
        let of_workflows = |names: BTreeSet<String>| {
            let each = names
                .iter()
                .flat_map(|name| states.iter().map(|&state| Index::Workflow(name.clone(), state)));
            each.map(|index| (index, all.clone())).collect()
        };
        let mut sources = vec![workflows.map_or_else(|| in_project(&all), of_workflows)];
        sources.extend(filter.terms(project).into_iter().map(|term| vec![(Index::Term(term), all.clone())]));
        if let Some((terms, ids)) = filter.times(project) {
            sources.push(
                terms
                    .into_iter()
                    .map(|term| (Index::Term(term), all.clone()))
                    .chain(in_project(&ids))
                    .collect(),
            );
        }
        if sources.len() > 1 {
            let feature = "finding runs by logical time, param, tag or trigger";
            Box::pin(db.transact(|tx| async move { require_format(&tx, INDEXED_SINCE, feature).await }))
                .await?;
        }
        Ok(Self { db, project, sources, unread: all.start..before.map_or(all.end, |id| id.min(all.end)) })
    }

    /// Up to `size` more. There are no others once it gives fewer.
    pub async fn next(&mut self, size: usize) -> Result<Vec<RunId>> {
        let this = &*self;
        let read =
            |tx| async move { try_join_all(this.sources.iter().map(|it| this.head(&tx, it, size))).await };
        let ids = sparsest(self.db.transact(read).await?, size);
        self.unread.end = ids.get(size - 1).copied().unwrap_or(self.unread.start);
        Ok(ids)
    }

    async fn head(
        &self,
        tx: &Transaction,
        source: &[(Index, Range<RunId>)],
        size: usize,
    ) -> Result<Vec<RunId>> {
        let ranges = source.iter().filter_map(|(index, ids)| {
            let ids = ids.start.max(self.unread.start)..ids.end.min(self.unread.end);
            (!ids.is_empty()).then(|| self.key(index, ids.start)..self.key(index, ids.end))
        });
        let reads = Vec::from_iter(ranges.map(|range| tx.snapshot_range(range, size, Direction::Backward)));
        let ids = BTreeSet::from_iter(ids_in(&try_join_all(reads).await?.concat())?);
        Ok::<_, Error>(ids.into_iter().rev().take(size).collect())
    }

    fn key(&self, index: &Index, id: RunId) -> Key {
        match index {
            Index::Project(state) => keys::run_index_in(self.project, *state, id),
            Index::Workflow(name, state) => keys::run_index(Some(name), *state, id),
            Index::Term(term) => keys::run_by_term(*term, id),
        }
    }
}

/// The workflows whose names fit and that have runs, deleted ones too, unless they are many.
async fn named(db: &Db, project: &Project, filter: &RunFilter) -> Result<Option<BTreeSet<String>>> {
    let (mut unread, mut names) = (keys::version_runs_around(project), BTreeSet::new());
    loop {
        let page = db.range(&unread, VERSIONS_A_READ, Direction::Forward).await?;
        let found = page.iter().filter_map(|(key, _)| keys::parse_version_runs(key));
        names.extend(
            found.filter(|name| Project::of(name) == *project && filter.fits_name(Project::plain(name))),
        );
        match page.get(VERSIONS_A_READ - 1) {
            _ if names.len() > MAX_WORKFLOWS => return Ok(None),
            Some((last, _)) => unread.start = key_after(last),
            None => return Ok(Some(names)),
        }
    }
}
