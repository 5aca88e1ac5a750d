//! How gateways share the queue without taking the same tasks.
//!
//! Each gateway queues into a shard of its own and claims from there first, so a run tends to stay
//! with one gateway and neither its claims nor its joins conflict. None of this is needed for
//! safety: a gateway with a wrong picture of the others only aborts more.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use porpoise_schema::keys::{Queue, Rank, Ready};
use porpoise_schema::{Project, RunId, record::Worker};

use super::scope::Scope;

/// How long the head of another gateway's queue must stand still before the next gateway in order
/// takes from it. The one after that waits twice as long, and so on.
pub const STEAL_AFTER: Duration = Duration::from_millis(100);
/// How many claims' worth of a queue's head are left to each gateway that is nearer to it. It may make a second and a
/// third while one that has read the head is still on its way to the store.
const CLAIMS_RESERVED: usize = 3;
/// The most of a queue's head that is left to others.
const MAX_RESERVE: usize = 1536;

/// A gateway's picture of who claims from which shard.
#[derive(Clone, Debug, Default)]
pub struct Shards {
    own: u32,
    /// The workers that are known to be alive, by their gateway's shard.
    workers: BTreeMap<u32, Vec<Worker>>,
    claimants: Claimants,
    serves_all: bool,
    reach: usize,
}

/// The projects that list each claimed group.
pub(crate) type Claimants = BTreeMap<String, BTreeSet<Project>>;

/// The heads of other gateways' queues, and since when each has stood, on the steady clock.
pub type RemoteHeads = BTreeMap<Queue, (Rank, i64)>;

/// How the tasks of a wide fan-out are dealt out, so that no gateway need take them from another's shard.
pub(crate) struct Spread(Vec<(u32, usize)>);

impl Spread {
    /// The shard of one of `count` tasks, or `None` if the workers of `own` can take all at once. Each shard gets
    /// neighbours in proportion to its slots, so that all get to the last task at about the same time.
    pub fn shard(&self, own: u32, position: usize, count: usize) -> Option<u32> {
        if self.0.iter().any(|&(shard, slots)| shard == own && slots >= count) {
            return None;
        }
        let mut slot = position % self.0.iter().map(|(_, slots)| slots).sum::<usize>();
        for &(shard, slots) in &self.0 {
            if slot < slots {
                return Some(shard);
            }
            slot -= slots;
        }
        None
    }
}

impl Shards {
    pub fn new(own: u32, alive: impl IntoIterator<Item = Worker>) -> Self {
        let mut workers = BTreeMap::<_, Vec<_>>::new();
        for worker in alive {
            workers.entry(worker.shard).or_default().push(worker);
        }
        fn kind(worker: &Worker) -> [&[String]; 3] {
            [&worker.groups, &worker.task_types, &worker.projects]
        }
        let here = BTreeSet::from_iter(workers.get(&own).into_iter().flatten().map(kind));
        let serves_all = workers.values().flatten().all(|worker| here.contains(&kind(worker)));
        let shards = Self { own, workers, claimants: Claimants::new(), serves_all, reach: 0 };
        Self { reach: shards.largest_reserve(), ..shards }
    }

    pub(crate) fn with_claimants(self, claimants: Claimants) -> Self {
        Self { claimants, ..self }
    }

    pub fn own(&self) -> u32 {
        self.own
    }

    /// Whether a shard is its own, or that of a gateway that is known to have workers.
    pub fn knows(&self, shard: u32) -> bool {
        shard == self.own || self.workers.contains_key(&shard)
    }

    /// Whether no other gateway is known to have workers.
    pub(crate) fn is_alone(&self) -> bool {
        self.workers.keys().all(|&shard| shard == self.own)
    }

    /// Whether its own workers can run whatever those of other gateways can.
    pub(crate) fn serves_all(&self) -> bool {
        self.serves_all
    }

    /// This gateway's position, from 0, in an order that all agree on. One without workers comes last.
    pub fn position(&self) -> u32 {
        self.workers.keys().position(|&shard| shard == self.own).unwrap_or(self.workers.len()) as u32
    }

    /// Here and below, a group is given by its stored name.
    fn slots(&self, shard: u32, group: &str, task_type: &str) -> usize {
        let (project, group) = Project::split(group);
        let admits = |worker: &Worker| {
            let scope = Scope::of(worker, |group| self.claimants.get(group).map_or(0, BTreeSet::len));
            scope.refusal(&project, |group| self.claimants[group].contains(&project)).is_none()
        };
        let here = self.workers.get(&shard).into_iter().flatten();
        let able = here.filter(|worker| worker.serves(group, task_type) && admits(worker));
        able.map(|worker| worker.status.capacity as usize).sum()
    }

    /// Where a task is queued: here, unless only other gateways have workers for it.
    pub(crate) fn home(&self, group: &str, task_type: &str, run: RunId) -> u32 {
        if self.reach() == 0 || self.slots(self.own, group, task_type) > 0 {
            return self.own;
        }
        let able: Vec<_> =
            self.workers.keys().filter(|&&shard| self.slots(shard, group, task_type) > 0).collect();
        let pick = (u128::from_be_bytes(run.0) as usize).checked_rem(able.len());
        pick.map_or(self.own, |pick| *able[pick])
    }

    /// The shards that have workers for a kind of task, each with their slots, if there are several.
    pub(crate) fn spread(&self, group: &str, task_type: &str) -> Option<Spread> {
        let mut slots =
            Vec::from_iter(self.workers.keys().map(|&shard| (shard, self.slots(shard, group, task_type))));
        slots.retain(|&(_, slots)| slots > 0);
        (slots.len() > 1).then_some(Spread(slots))
    }

    /// How many gateways get to take from `shard` before this one, its own included.
    fn distance(&self, shard: u32) -> usize {
        let ahead = |other: &&u32| other.wrapping_sub(shard) < self.own.wrapping_sub(shard);
        self.workers.keys().filter(ahead).count()
    }

    /// How much of the head of `queue` is left to the gateways that are nearer to it. None is, if
    /// no other gateway can run it; so a gateway that is alone claims in exact order.
    pub(crate) fn reserve(&self, queue: &Queue) -> usize {
        self.reserve_for(queue.shard, || self.slots(queue.shard, &queue.group, &queue.task_type))
    }

    fn reserve_for(&self, shard: u32, slots: impl FnOnce() -> usize) -> usize {
        match self.distance(shard) {
            0 => 0,
            distance => (slots() * CLAIMS_RESERVED * distance).min(MAX_RESERVE),
        }
    }

    /// At least the largest reserve.
    pub(crate) fn reach(&self) -> usize {
        self.reach
    }

    fn largest_reserve(&self) -> usize {
        let of = |(&shard, workers): (&u32, &Vec<Worker>)| {
            self.reserve_for(shard, || workers.iter().map(|worker| worker.status.capacity as usize).sum())
        };
        self.workers.iter().map(of).max().unwrap_or(0)
    }

    /// Which of the `stored` heads, which are in key order, and of the `new` tasks this gateway may
    /// take, best first; and the remote heads for its next claim. They are of one project, which is taken to
    /// get at most one in `crowd` of another gateway's slots.
    pub(crate) fn eligible(
        &self,
        stored: &[Ready],
        new: Vec<Ready>,
        earlier: &RemoteHeads,
        now: i64,
        crowd: usize,
    ) -> (Vec<Ready>, RemoteHeads) {
        let is_dealt = |ready: &Ready| ready.queue.shard != self.own && self.reserve(&ready.queue) > 0;
        let mut open: Vec<(bool, Ready)> = new.into_iter().map(|ready| (is_dealt(&ready), ready)).collect();
        let (mut reserved, mut heads) = (Vec::new(), RemoteHeads::new());
        for entries in stored.chunk_by(|a, b| a.queue == b.queue) {
            let Ready { queue, rank: head } = &entries[0];
            let mut reserve = self.reserve(queue).div_ceil(crowd).min(entries.len());
            let is_remote = reserve > 0;
            if is_remote {
                let since =
                    earlier.get(queue).filter(|(rank, _)| rank == head).map_or(now, |&(_, since)| since);
                heads.insert(queue.clone(), (*head, since));
                if now - since >= (STEAL_AFTER * self.distance(queue.shard) as u32).as_micros() as i64 {
                    reserve = 0;
                }
            }
            reserved.extend(&entries[..reserve]);
            open.extend(entries[reserve..].iter().map(|ready| (is_remote, ready.clone())));
        }
        // Nothing is passed over for the sake of a run of lower priority.
        let lowest = open.iter().map(|(_, ready)| ready.rank.run_priority).max();
        let outranking = reserved.into_iter().filter(|ready| Some(ready.rank.run_priority) < lowest);
        open.extend(outranking.map(|ready| (true, ready.clone())));
        open.sort_by_key(|(is_remote, ready)| (ready.rank.run_priority, *is_remote, ready.rank));
        (open.into_iter().map(|(_, ready)| ready).collect(), heads)
    }
}

#[cfg(test)]
mod tests {
    use porpoise_schema::{Priority, record::Status};

    use super::*;

    /// As gateway `own` sees gateways `alive`, which have two slots each.
    fn shards(own: u32, alive: &[u32]) -> Shards {
        let (groups, task_types) = (vec!["g".to_owned()], vec!["noop".to_owned()]);
        let worker = Worker {
            groups,
            task_types,
            status: Status { capacity: 2, ..Status::default() },
            ..Worker::default()
        };
        Shards::new(own, alive.iter().map(|&shard| Worker { shard, ..worker.clone() }))
    }

    fn queued(shard: u32, run_priority: Priority, tasks: std::ops::Range<u32>) -> Vec<Ready> {
        let queue = Queue { group: "g".into(), task_type: "noop".into(), shard };
        let rank = |task| Rank { run_priority, run: RunId([0; 16]), task_priority: Priority::Medium, task };
        tasks.map(|task| Ready { queue: queue.clone(), rank: rank(task) }).collect()
    }

    fn taken(shards: &Shards, stored: &[Ready], earlier: &RemoteHeads, now: Duration) -> Vec<u32> {
        let (open, _) = shards.eligible(stored, Vec::new(), earlier, now.as_micros() as i64, 1);
        open.iter().map(|ready| ready.rank.task).collect()
    }

    #[test]
    fn a_gateway_takes_its_own_first_and_leaves_the_heads_of_others() {
        let stored = [queued(1, Priority::Medium, 0..13), queued(2, Priority::Medium, 20..21)].concat();
        let none = &RemoteHeads::new();
        assert_eq!(
            taken(&shards(2, &[1, 2, 3]), &stored, none, Duration::ZERO),
            [20, 6, 7, 8, 9, 10, 11, 12]
        );
        assert_eq!(taken(&shards(3, &[1, 2, 3]), &stored, none, Duration::ZERO), [12]);
        assert_eq!(
            taken(&shards(2, &[2]), &stored, none, Duration::ZERO),
            Vec::from_iter((0..13).chain([20])),
            "alone, the order is exact"
        );
    }

    #[test]
    fn a_head_that_stands_still_is_taken_by_each_in_turn() {
        let (stored, second, third) =
            (queued(1, Priority::Medium, 0..2), shards(2, &[1, 2, 3]), shards(3, &[1, 2, 3]));
        let (_, seen) = second.eligible(&stored, Vec::new(), &RemoteHeads::new(), 0, 1);
        assert_eq!(taken(&second, &stored, &seen, STEAL_AFTER), [0, 1]);
        assert!(taken(&third, &stored, &seen, STEAL_AFTER).is_empty());
        assert_eq!(taken(&third, &stored, &seen, 2 * STEAL_AFTER), [0, 1]);
        assert!(taken(&second, &stored[1..], &seen, STEAL_AFTER).is_empty(), "its own gateway is moving it");
    }

    #[test]
    fn a_higher_run_priority_is_taken_first_wherever_it_is() {
        let stored = [queued(1, Priority::High, 7..8), queued(2, Priority::Medium, 0..1)].concat();
        assert_eq!(taken(&shards(2, &[1, 2]), &stored, &RemoteHeads::new(), Duration::ZERO), [7, 0]);
    }

    #[test]
    fn a_task_is_queued_where_there_are_workers_for_it() {
        let run = RunId([1; 16]);
        assert_eq!(shards(2, &[1, 2]).home("g", "noop", run), 2);
        assert_eq!(shards(2, &[1]).home("g", "noop", run), 1);
        assert_eq!(shards(2, &[1]).home("other", "noop", run), 2);
    }

    #[test]
    fn a_fan_out_that_is_wider_than_a_gateways_slots_is_dealt_out() {
        let spread = shards(2, &[1, 2, 2, 3]).spread("g", "noop").unwrap();
        assert_eq!(spread.shard(2, 0, 4), None);
        let dealt = Vec::from_iter((0..9).filter_map(|position| spread.shard(2, position, 9)));
        assert_eq!(dealt, [1, 1, 2, 2, 2, 2, 3, 3, 1]);
        assert!(shards(2, &[2, 2]).spread("g", "noop").is_none());

        let new = [queued(1, Priority::Medium, 0..2), queued(2, Priority::Medium, 2..4)].concat();
        let (open, _) = shards(2, &[1, 2]).eligible(&[], new, &RemoteHeads::new(), 0, 1);
        assert_eq!(Vec::from_iter(open.iter().map(|ready| ready.rank.task)), [2, 3, 0, 1]);
    }

    #[test]
    fn a_task_is_neither_queued_nor_kept_where_no_worker_may_serve_its_project() {
        let mut shards = shards(2, &[1, 2]);
        shards.workers.values_mut().flatten().for_each(|worker| worker.projects = vec!["*".into()]);
        shards.workers.get_mut(&2).unwrap()[0].groups.push("vault".into());
        let mut shards =
            shards.with_claimants([("vault".into(), [Project::from_stored("finance")].into())].into());
        assert_eq!(
            ["finance/g", "sales/g", "g"].map(|it| shards.home(it, "noop", RunId([1; 16]))),
            [2, 1, 1]
        );

        shards.own = 1;
        let stored = queued(2, Priority::Medium, 0..2);
        assert_eq!(taken(&shards, &stored, &RemoteHeads::new(), Duration::ZERO), [0, 1]);
    }
}
