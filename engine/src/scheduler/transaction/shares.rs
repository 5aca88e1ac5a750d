//! The shares that a transaction has read, and what its claims and results change in them.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use futures::future::try_join_all;
use porpoise_schema::Project;
use porpoise_schema::keys::{self, Backlog, Ready, SharePart};
use porpoise_schema::record::{Charge, Due, Listing, ListingEntry, ShareClock};
use porpoise_store::Transaction;
use prost::Message;

use crate::error::Result;
use crate::rules::share::{Account, Share};
use crate::rules::{backlog::Listed, clocks::Clocks};
use crate::storage::{self, shares::Listings};
use crate::time::{Now, between};

pub(crate) struct Shares<'a> {
    tx: &'a Transaction,
    now: Now,
    /// Whether the store has projects, once that has been read.
    is_on: Option<bool>,
    pub projects: BTreeMap<Project, Loaded>,
    pub clocks: Clocks,
    stored_clocks: Clocks,
    /// The attempts that have ended, and have not yet been taken off their projects' accounts.
    released: Vec<Charge>,
    /// Projects have competed for slots here.
    pub is_contested: bool,
}

pub(crate) struct Loaded {
    pub share: Share,
    pub listings: Listings,
    /// An attempt has begun or ended.
    pub is_used: bool,
    was_full: bool,
}

impl<'a> Shares<'a> {
    pub fn new(tx: &'a Transaction, now: Now) -> Self {
        let (projects, clocks, stored_clocks, released) = Default::default();
        Self { tx, now, is_on: None, projects, clocks, stored_clocks, released, is_contested: false }
    }

    pub async fn is_on(&mut self) -> Result<bool> {
        if self.is_on.is_none() {
            self.is_on = Some(storage::shares::read_sharing(self.tx).await?.is_some());
        }
        Ok(self.is_on == Some(true))
    }

    pub fn release(&mut self, charge: Option<Charge>) {
        if self.is_on != Some(false) {
            self.released.push(charge.unwrap_or_default());
        }
    }

    /// Reads, in one round trip, those of these projects and clocks that are not here yet, and those of the attempts
    /// that have ended. Then it takes those attempts off their accounts. A clock is given by its class and group.
    pub async fn fetch(
        &mut self,
        mut projects: BTreeSet<Project>,
        clocks: BTreeSet<(&str, &str)>,
    ) -> Result<()> {
        let (tx, released) = (self.tx, mem::take(&mut self.released));
        projects.extend(released.iter().map(|charge| Project::from_stored(&charge.project)));
        projects.retain(|project| !self.projects.contains_key(project));
        let mut wanted = BTreeSet::from_iter(clocks);
        wanted.extend(released.iter().map(|charge| (&*charge.class, &*charge.group)));
        wanted.retain(|(class, group)| self.clocks.get(class, group).is_none());
        let clock_keys = Vec::from_iter(wanted.iter().map(|(class, group)| keys::share_clock(class, group)));
        let (shares, clocks) = tokio::join!(
            try_join_all(projects.iter().map(|project| storage::shares::read(tx, project))),
            tx.snapshot_get_many(&clock_keys)
        );
        for (project, (share, listings)) in projects.into_iter().zip(shares?) {
            self.projects
                .insert(project, Loaded { was_full: share.room() == 0, share, listings, is_used: false });
        }
        for ((class, group), stored) in wanted.into_iter().zip(clocks?) {
            let clock = stored.and_then(|bytes| ShareClock::decode(&*bytes).ok()).unwrap_or_default();
            *self.clocks.entry(class, group) = clock;
            *self.stored_clocks.entry(class, group) = clock;
        }
        for Charge { project, class, group, contested_at } in &released {
            let share = Self::used(&mut self.projects, &Project::from_stored(project));
            share.account(class, group).turn.running -= 1;
            if let Some(since) = *contested_at {
                share.refund(class, group, between(since, self.now.steady), self.clocks.entry(class, group));
            }
        }
        Ok(())
    }

    /// Counts an attempt that begins. `next_due` is given if it costs its project a turn.
    pub fn hold(&mut self, charge: &Charge, next_due: Option<Due>) {
        let share = Self::used(&mut self.projects, &Project::from_stored(&charge.project));
        let turn = &mut share.account(&charge.class, &charge.group).turn;
        (turn.running, turn.due) = (turn.running + 1, next_due.unwrap_or(turn.due));
    }

    pub fn of(&mut self, project: &Project) -> &mut Loaded {
        self.projects.get_mut(project).expect("a share is fetched before it is used")
    }

    fn used<'p>(projects: &'p mut BTreeMap<Project, Loaded>, project: &Project) -> &'p mut Share {
        let loaded = projects.get_mut(project).expect("a share is fetched before it is used");
        loaded.is_used = true;
        &mut loaded.share
    }

    /// `added` are the tasks that the transaction leaves in the queue. `id` must be no other transaction's.
    pub async fn write(&mut self, added: &BTreeSet<Ready>, id: (u32, u64)) -> Result<()> {
        // `default` is in no backlog, since every claim looks at its queues.
        let queues = added.iter().map(|ready| (&ready.queue.group, &ready.queue.task_type));
        let queues = BTreeSet::from_iter(queues.filter(|(group, _)| Project::plain(group) != *group));
        let is_untouched = self.released.is_empty() && self.projects.is_empty();
        if queues.is_empty() && (is_untouched || !self.is_on().await?) {
            return Ok(());
        }
        self.fetch(queues.iter().map(|(group, _)| Project::of(group)).collect(), BTreeSet::new()).await?;
        for (group, task_type) in queues {
            let (project, group) = Project::split(group);
            self.of(&project).listings.entry((group.into(), task_type.clone())).or_default().has_grown = true;
        }
        for (project, loaded) in &mut self.projects {
            loaded.share.bound(&self.clocks, self.is_contested);
            loaded.write(self.tx, project, id);
        }
        // A clock is written without a conflict. If another gateway's is lost, the next claim moves it on again.
        for (class, group, clock) in self.clocks.iter() {
            if clock != self.stored_clocks.of(class, group) {
                self.tx.set(keys::share_clock(class, group), clock.encode_to_vec());
            }
        }
        Ok(())
    }
}

impl Loaded {
    /// Only a project that has a limit makes transactions conflict with each other.
    fn write(&self, tx: &Transaction, project: &Project, id: (u32, u64)) {
        let size = tx.size();
        for Account { class, group, turn, stored } in &self.share.accounts {
            if turn.running != stored.running {
                let part = SharePart::Running { class: class.clone(), group: group.clone() };
                tx.add(part.key(project), turn.running - stored.running);
            }
            if turn.due != stored.due {
                let part = SharePart::Due { class: class.clone(), group: group.clone() };
                tx.set(part.key(project), turn.due.encode_to_vec());
            }
        }
        let (grown, others): (Vec<_>, Vec<_>) =
            self.listings.iter().partition(|(_, listed)| listed.has_grown);
        others.iter().for_each(|(queues, listed)| self.write_listing(tx, project, queues, listed, id));
        let has_changed = self.is_used || tx.size() > size;
        grown.iter().for_each(|(queues, listed)| self.write_listing(tx, project, queues, listed, id));
        if self.was_full && self.share.room() > 0 {
            tx.add(keys::ready_signal(), 1);
        }
        if has_changed || !grown.is_empty() {
            tx.conflict_on(keys::project(project));
            // Tasks that are queued below the limit get new entries, which are safe whatever the count has become. All else
            // relies on the count: even a release far below the limit, since one claim may reach it and remove the entries.
            if self.share.settings.limit.is_some() && (has_changed || self.was_full) {
                tx.conflict_on_range(keys::share(project));
            }
        }
    }

    fn write_listing(
        &self,
        tx: &Transaction,
        project: &Project,
        (group, task_type): &(String, String),
        listed: &Listed,
        (shard, serial): (u32, u64),
    ) {
        let wanted = listed.wanted(&self.share, group, |class, due| ListingEntry {
            class: class.into(),
            due,
            shard,
            serial,
        });
        let key = |&ListingEntry { ref class, due, shard, serial }: &ListingEntry| {
            let (class, group, task_type) = (class.clone(), group.clone(), task_type.clone());
            Backlog { class, group, task_type, due, project: project.clone(), shard, serial }.key()
        };
        let kept = wanted.as_deref().unwrap_or_default();
        listed.entries().filter(|entry| !kept.contains(entry)).for_each(|entry| tx.clear(key(entry)));
        for entry in kept.iter().filter(|&entry| listed.entries().all(|known| known != entry)) {
            tx.set(key(entry), Vec::new());
        }
        // At its limit a project has no entries, so this write is all that a release can conflict with.
        if wanted != listed.stored || listed.has_grown {
            let key = SharePart::Listing { group: group.clone(), task_type: task_type.clone() }.key(project);
            match wanted {
                Some(entries) => tx.set(key, Listing { entries }.encode_to_vec()),
                None => tx.clear(key),
            }
        }
    }
}
