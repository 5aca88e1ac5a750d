//! Finding the projects and the tasks that compete for free slots.
//!
//! It reads the front of the backlog, and a little of the queues of each project there. Only if the allotment shows that
//! this was too little does it read more, so its cost follows the number of free slots.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, atomic::Ordering::Relaxed};

use futures::future::try_join_all;
use porpoise_schema::keys::{Backlog, Ready};
use porpoise_schema::record::{Charge, ListingEntry, Worker};
use porpoise_schema::{Project, resources::Resources};

use super::heads::{self, Heads};
use super::offers::{MAX_CLAIMS, Picked, Picks, confirm, with_room};
use super::transaction::SchedulerTx;
use crate::error::Result;
use crate::rules::turns::{self, Allotment, Batches, Contender, Fleet};
use crate::rules::{clocks::WHOLE_CLASS, share::largest_batch};
use crate::rules::{offer::Offer, scope::Scope, shards::RemoteHeads};
use crate::storage;

/// By how much a read grows when it was too short.
const GROWTH: usize = 8;
/// After this many projects that have nothing to run, the rest of the backlog is left to the next transaction.
const MAX_DELISTED: usize = 512;
/// Another gateway is taken to give a project at most this many times its share of one claim.
const SHARE_MARGIN: usize = 8;

struct Contest<'a> {
    fleets: Vec<Fleet<'a>>,
    /// The groups that the free workers of each fleet serve.
    groups: Vec<BTreeSet<&'a str>>,
    /// How many slots each project is expected to take, where they go in batches.
    slots_a_turn: usize,
    /// By how much the reads of the backlog have grown, and the last entry of each part of it that has more.
    widening: usize,
    frontier: Vec<Backlog>,
    batches: Batches<'a>,
    entrants: BTreeMap<Project, Entrant<'a>>,
}

/// What has been read of one project's queues.
#[derive(Default)]
struct Entrant<'a> {
    /// Those that free workers may serve for it.
    groups: BTreeSet<&'a str>,
    /// How much of each queue can matter, how much is wanted, and how much has been read.
    full_depth: usize,
    depth: usize,
    depth_read: usize,
    /// The whole backlog was read and does not have it, so it has only the tasks that were made ready here.
    has_none_stored: bool,
    stored: Heads<Ready>,
    candidates: Vec<Ready>,
    remote: RemoteHeads,
}

/// Shares out the free slots of `offers`, and updates the `remote` heads.
pub(super) async fn pick(
    stx: &mut SchedulerTx<'_>,
    offers: &mut [Offer],
    remote: &mut RemoteHeads,
) -> Result<Picks> {
    let with_free_slots = offers.iter().enumerate().filter(|(_, offer)| offer.free() > 0);
    let workers = Vec::from_iter(with_free_slots.map(|(at, offer)| (at, offer.worker.clone())));
    let earlier = std::mem::take(remote);
    if workers.is_empty() {
        return Ok(Picks::default());
    }
    let mut contest = Contest::new(stx, &workers).await?;
    contest.read_backlog(stx, offers).await?;
    loop {
        contest.read_queues(stx, &earlier).await?;
        let allotment = contest.allot(stx, offers);
        if contest.deepen(&allotment) {
            continue;
        }
        let is_narrow = contest.is_too_narrow(offers, &allotment);
        let slots_a_turn = allotment.picks.len() / allotment.turns.max(1);
        // The next transaction begins at the front again, so it gets further only by what this one takes from there.
        let enough = if stx.budget.is_too_old() { 1 } else { MAX_DELISTED };
        let has_more = is_narrow && contest.delisted(stx) >= enough;
        if is_narrow && !has_more {
            contest.widen(slots_a_turn);
            contest.read_backlog(stx, offers).await?;
        } else if confirm(
            stx,
            offers,
            allotment.picks.iter().map(|pick| pick.offer).collect(),
            &allotment.reserved,
        )
        .await?
        {
            if !contest.batches.is_empty() {
                stx.scheduler.hints.slots_a_turn.store(slots_a_turn, Relaxed);
            }
            return Ok(Picks { picked: contest.conclude(stx, &allotment, remote), has_more });
        }
    }
}

impl<'a> Contest<'a> {
    async fn new(stx: &SchedulerTx<'_>, workers: &'a [(usize, Arc<Worker>)]) -> Result<Self> {
        let all = Vec::from_iter(workers.iter().map(|(_, worker)| &**worker));
        let claimants = storage::shares::count_claimants(stx.tx, &all).await?;
        let mut by_scope = BTreeMap::<_, (Vec<_>, BTreeSet<_>)>::new();
        for (offer, worker) in workers {
            let (offers, groups) = by_scope.entry(Scope::of(worker, |group| claimants[group])).or_default();
            offers.push(*offer);
            groups.extend(worker.groups.iter().map(String::as_str));
        }
        let (fleets, groups) = by_scope
            .into_iter()
            .map(|(scope, (offers, groups))| (Fleet { class: scope.class(), scope, offers }, groups))
            .unzip();
        let (frontier, batches, entrants) = Default::default();
        let slots_a_turn = stx.scheduler.hints.slots_a_turn.load(Relaxed).max(1);
        Ok(Self { fleets, groups, slots_a_turn, widening: 1, frontier, batches, entrants })
    }

    /// Has more projects enter. Those that are here took `slots_a_turn`.
    fn widen(&mut self, slots_a_turn: usize) {
        if self.slots_a_turn > 1 && !self.batches.is_empty() {
            self.slots_a_turn = slots_a_turn.clamp(1, self.slots_a_turn / 2);
        } else {
            (self.slots_a_turn, self.widening) = (1, self.widening * GROWTH);
        }
    }

    /// The offers that look in the part of the backlog that has `entry`.
    fn offers_for(&self, entry: &Backlog, offers: &[Offer]) -> impl Iterator<Item = usize> {
        let fleets = self.fleets.iter().filter(|it| it.scope.backlog() == Some(&*entry.class));
        let all = fleets.flat_map(|fleet| fleet.offers.iter().copied());
        all.filter(|&offer| offers[offer].worker.serves(&entry.group, &entry.task_type))
    }

    /// Enters the projects at the front of the backlog, and those that the backlog cannot speak for.
    async fn read_backlog(&mut self, stx: &mut SchedulerTx<'_>, offers: &[Offer]) -> Result<()> {
        let entries = self.read_front(stx, offers).await?;
        let named = self.fleets.iter().filter_map(|fleet| fleet.scope.named()).flatten();
        let mut projects = BTreeSet::from([Project::default()]);
        projects.extend(named.map(|name| Project::from_stored(name)));
        projects.extend(stx.queue.added.iter().map(|ready| Project::of(&ready.queue.group)));
        projects.extend(entries.iter().map(|entry| entry.project.clone()));
        let clocks = self.fleets.iter().zip(&self.groups).flat_map(|(fleet, groups)| {
            groups.iter().copied().chain([WHOLE_CLASS]).map(|group| (&*fleet.class, group))
        });
        let clocks = BTreeSet::from_iter(clocks);
        stx.shares.fetch(projects.clone(), clocks).await?;

        for Backlog { class, group, task_type, due, project, shard, serial } in entries {
            let listed = stx.shares.of(&project).listings.entry((group, task_type)).or_default();
            let entry = ListingEntry { class, due, shard, serial };
            if listed.entries().all(|known| *known != entry) {
                listed.strays.push(entry);
            }
        }
        projects.extend(stx.shares.projects.keys().filter(|it| self.has_moved_up(stx, it)).cloned());
        let others = projects.len() - 1;
        projects.into_iter().for_each(|project| self.enter(stx, offers, project, others));
        Ok(())
    }

    /// For each class and group, one more entry than it should take to fill the free slots. It reads one for each slot,
    /// to learn how many projects wait.
    async fn read_front(&mut self, stx: &SchedulerTx<'_>, offers: &[Offer]) -> Result<Vec<Backlog>> {
        let mut free = BTreeMap::<_, usize>::new();
        for (fleet, groups) in self.fleets.iter().zip(&self.groups) {
            let Some(class) = fleet.scope.backlog() else { continue };
            for offer in fleet.offers.iter().map(|&offer| &offers[offer]) {
                for &group in offer.worker.groups.iter().filter_map(|group| groups.get(group.as_str())) {
                    let slots = free.entry((class, group)).or_default();
                    *slots = MAX_CLAIMS.min(*slots + offer.free() as usize);
                }
            }
        }
        let reads = free.iter().map(|(&(class, group), &free)| {
            heads::of_backlog(stx.tx, class, group, (free + 1) * self.widening)
        });
        let mut fronts = try_join_all(reads).await?;
        for ((part, free), front) in free.into_iter().zip(&mut fronts) {
            for entries in [&mut front.entries, &mut front.cut] {
                entries.retain(|entry| self.offers_for(entry, offers).next().is_some());
            }
            let batch = largest_batch(free, front.longest());
            if batch > 1 {
                self.batches.insert(part, batch);
                front.shorten((free.div_ceil(batch.min(self.slots_a_turn)) + 1) * self.widening);
            }
        }
        let Heads { entries, cut } = fronts.into_iter().collect();
        self.frontier = cut;
        Ok(entries)
    }

    /// A project whose attempt has just ended may be due earlier than its entry says, or have none because of its limit.
    fn has_moved_up(&self, stx: &SchedulerTx, project: &Project) -> bool {
        let loaded = &stx.shares.projects[project];
        let is_ahead_of = |last: &Backlog| {
            let turn = loaded.share.turn(&last.class, &last.group);
            turn.bounded(loaded.share.stride(), stx.shares.clocks.of(&last.class, &last.group).now)
                <= last.due
        };
        loaded.listings.iter().any(|((group, task_type), listed)| {
            let mut frontier =
                self.frontier.iter().filter(|it| it.group == *group && it.task_type == *task_type);
            listed.entries().next().is_none() || frontier.any(is_ahead_of)
        })
    }

    fn enter(&mut self, stx: &SchedulerTx, offers: &[Offer], project: Project, others: usize) {
        let loaded = &stx.shares.projects[&project];
        let (share, mut groups, mut free) = (&loaded.share, BTreeSet::new(), 0);
        let mut has_none_stored =
            !project.is_default() && self.frontier.is_empty() && loaded.listings.is_empty();
        for (fleet, served) in self.fleets.iter().zip(&self.groups) {
            if share.room() > 0 && fleet.scope.admits(&project, &share.settings) {
                groups.extend(served);
                has_none_stored &= fleet.scope.named().is_none();
                free += fleet.offers.iter().map(|&offer| offers[offer].free() as usize).sum::<usize>();
            }
        }
        let batches = self.batches.iter().map(|(&(class, group), &it)| share.turn(class, group).batch(it));
        let (free, batch) = (free.min(MAX_CLAIMS), batches.max().unwrap_or(1));
        let full_depth = free.min(share.room()) + stx.shards.reach();
        let depth =
            if others > 1 { full_depth.min(free.div_ceil(others).max(batch) + 1) } else { full_depth };
        self.entrants.entry(project).or_insert(Entrant {
            groups,
            full_depth,
            depth,
            has_none_stored,
            ..Entrant::default()
        });
    }

    async fn read_queues(&mut self, stx: &SchedulerTx<'_>, earlier: &RemoteHeads) -> Result<()> {
        let weight = |project: &Project| stx.shares.projects[project].share.settings.weight.max(1) as usize;
        let weights: usize = self.entrants.keys().map(weight).sum();
        let mut added = BTreeMap::<_, Vec<_>>::new();
        stx.queue.added.iter().for_each(|it| added.entry(Project::of(&it.queue.group)).or_default().push(it));

        let mut reads = Vec::new();
        for (project, entrant) in &mut self.entrants {
            if entrant.depth_read == entrant.depth || entrant.groups.is_empty() {
                continue;
            }
            let added = Vec::from_iter(added.remove(project).into_iter().flatten().cloned());
            let crowd = (weights / (SHARE_MARGIN * weight(project))).max(1);
            reads.push(async move {
                if !entrant.has_none_stored {
                    entrant.stored =
                        heads::of_project(stx.tx, project, &entrant.groups, entrant.depth).await?;
                }
                (entrant.candidates, entrant.remote) =
                    stx.shards.eligible(&entrant.stored.entries, added, earlier, stx.now.steady, crowd);
                entrant.depth_read = entrant.depth;
                Ok(())
            });
        }
        try_join_all(reads).await.map(drop)
    }

    fn allot(&self, stx: &SchedulerTx, offers: &[Offer]) -> Allotment {
        let contenders = Vec::from_iter(self.entrants.iter().map(|(project, entrant)| Contender {
            project,
            share: &stx.shares.projects[project].share,
            candidates: &entrant.candidates,
        }));
        with_room(stx, offers, |room| {
            turns::allot(
                &contenders,
                &self.fleets,
                offers,
                room,
                &stx.shares.clocks,
                &self.batches,
                MAX_CLAIMS,
            )
        })
    }

    /// Asks for more of the queues of each project that may have a better task than those it was given, or any at all
    /// behind what is left to other gateways. Returns whether there is one.
    fn deepen(&mut self, allotment: &Allotment) -> bool {
        let (mut taken, mut is_any) = (vec![0; self.entrants.len()], false);
        allotment.picks.iter().for_each(|pick| taken[pick.contender] += 1);
        for (entrant, taken) in self.entrants.values_mut().zip(taken) {
            let has_run_out = taken == entrant.candidates.len() && !entrant.remote.is_empty();
            if !entrant.stored.cut.is_empty() && (taken >= entrant.depth || has_run_out) {
                entrant.depth = entrant.full_depth.min(entrant.depth * GROWTH);
                is_any |= entrant.depth > entrant.depth_read;
            }
        }
        is_any
    }

    /// Whether a project further down the backlog may be due before one that was given a slot, or want one that is left.
    fn is_too_narrow(&self, offers: &[Offer], allotment: &Allotment) -> bool {
        self.frontier.iter().any(|last| {
            let clock = |group| allotment.clocks.of(&last.class, group);
            let earliest = (last.due + clock(&last.group).behind).max(clock(WHOLE_CLASS).now);
            let (_, demand) = Resources::of_queue(&last.task_type);
            self.offers_for(last, offers).any(|offer| allotment.reached(offer, demand) > earliest)
        })
    }

    /// How many projects leave the backlog because they are at their limits or have no tasks.
    fn delisted(&self, stx: &SchedulerTx) -> usize {
        let leaves = |(project, entrant): &(&Project, &Entrant)| {
            let loaded = &stx.shares.projects[*project];
            let is_empty = entrant.depth_read > 0 && entrant.stored.entries.is_empty();
            loaded.listings.iter().any(|((group, _), listed)| {
                let is_drained = is_empty && entrant.groups.contains(group.as_str());
                listed.entries().next().is_some() && (is_drained || loaded.share.room() == 0)
            })
        };
        self.entrants.iter().filter(leaves).count()
    }

    /// Moves the clocks, and notes which queues the picks leave empty.
    fn conclude(self, stx: &mut SchedulerTx, allotment: &Allotment, remote: &mut RemoteHeads) -> Vec<Picked> {
        let is_contested = allotment.is_contested;
        stx.shares.is_contested = is_contested;
        if is_contested {
            stx.shares.clocks = allotment.clocks.clone();
        }
        let entrants = Vec::from_iter(self.entrants);
        let picked = Vec::from_iter(allotment.picks.iter().map(|pick| {
            let (project, entrant) = &entrants[pick.contender];
            let ready = entrant.candidates[pick.candidate].clone();
            let charge = Charge {
                project: project.to_stored(),
                class: self.fleets[pick.fleet].class.clone(),
                group: Project::plain(&ready.queue.group).into(),
                contested_at: is_contested.then_some(stx.now.steady),
            };
            Picked {
                ready,
                offer: pick.offer,
                charge: Some(charge),
                next_due: is_contested.then_some(pick.next_due),
            }
        }));
        let taken = BTreeSet::from_iter(picked.iter().map(|picked| &picked.ready));
        for (project, Entrant { groups, stored, remote: seen, .. }) in entrants {
            remote.extend(seen);
            for ((group, task_type), listed) in &mut stx.shares.of(&project).listings {
                let is_here = |it: &&Ready| {
                    Project::plain(&it.queue.group) == group && it.queue.task_type == *task_type
                };
                listed.is_drained = groups.contains(group.as_str())
                    && !stored.cut.iter().any(|last| is_here(&last))
                    && stored.entries.iter().filter(is_here).all(|ready| taken.contains(ready));
            }
        }
        picked
    }
}
