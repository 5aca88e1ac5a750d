//! Which project gets which free slot.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use porpoise_schema::keys::{Queue, Ready};
use porpoise_schema::{Project, record::Due, resources::Resources};

use super::clocks::{Clocks, WHOLE_CLASS};
use super::scope::Scope;
use super::share::{Share, Turn};
use super::{allot::Room, offer::Offer};

/// The offers of the workers that may serve the same projects.
pub(crate) struct Fleet<'a> {
    pub scope: Scope<'a>,
    pub class: String,
    pub offers: Vec<usize>,
}

/// A project, with those of its tasks that may be taken, best first.
pub(crate) struct Contender<'a> {
    pub project: &'a Project,
    pub share: &'a Share,
    pub candidates: &'a [Ready],
}

/// By class and group, the most slots that a project takes at one turn.
pub(crate) type Batches<'a> = BTreeMap<(&'a str, &'a str), usize>;

pub(crate) struct Pick {
    pub contender: usize,
    pub candidate: usize,
    pub offer: usize,
    pub fleet: usize,
    /// When the project is due after this.
    pub next_due: Due,
}

pub(crate) struct Allotment {
    pub picks: Vec<Pick>,
    /// At how many turns they were taken.
    pub turns: usize,
    /// Those of the groups that anyone wanted a slot of have moved on.
    pub clocks: Clocks,
    /// Several projects wanted slots, and one is left wanting. Otherwise nobody has lost anything, and nobody is charged.
    pub is_contested: bool,
    /// The reservations that change.
    pub reserved: Vec<(usize, Resources)>,
    /// For each offer, the latest turn that it has served, and its room if it has a slot left.
    served: Vec<u64>,
    left: Vec<Option<Resources>>,
}

impl Allotment {
    /// The latest turn at which an offer has served a task of this size or would still, on the clock of its class.
    pub fn reached(&self, offer: usize, demand: Resources) -> u64 {
        if self.left[offer].is_some_and(|room| demand.fits(room)) { u64::MAX } else { self.served[offer] }
    }
}

/// Gives at most `limit` free slots, one at a time, to the project that is due first. Each worker gets the best that it
/// can run of that project's tasks.
pub(crate) fn allot(
    contenders: &[Contender],
    fleets: &[Fleet],
    offers: &[Offer],
    room: Room,
    clocks: &Clocks,
    batches: &Batches,
    limit: usize,
) -> Allotment {
    let mut slots = Slots { fleets, offers, room };
    let mut players = Vec::from_iter(contenders.iter().map(|contender| Player::new(contender, fleets)));
    for player in &players {
        slots
            .room
            .space
            .resume(player.candidates.iter(), |offer, task| player.can_run(fleets, offers, offer, task));
    }
    let (moved, wanting) = advance_clocks(&players, &slots, clocks);
    let next = |player: &Player, slots: &Slots| player.best_move(slots, clocks, &moved, wanting.len() == 1);

    let first_moves = wanting.iter().filter_map(|&at| Some(Reverse((next(&players[at], &slots)?.0, at))));
    let mut line = BinaryHeap::from_iter(first_moves);
    let (mut picks, mut turns, mut served) = (Vec::new(), 0, vec![0; offers.len()]);
    let most = limit.min(slots.room.free.iter().sum::<u32>() as usize);
    while picks.len() < most
        && let Some(Reverse((expected, at))) = line.pop()
    {
        let Some((order, first)) = next(&players[at], &slots) else { continue };
        // Others may have filled the worker that it was waiting for.
        if order > expected || players[at].reserve_before(first.lane, &mut slots) {
            line.push(Reverse((order, at)));
            continue;
        }
        let (class, group) = (&*fleets[first.fleet].class, players[at].group(first.lane));
        let has_several = players[at].lanes[first.lane].candidates.len() > 1;
        let (batch, mut coming) = (players[at].batch(first.lane, class, batches), Some(first));
        let end = most.min(picks.len() + batch);
        turns += 1;
        while let Some(Move { lane, fleet, offer }) = coming {
            let (candidate, next_due) = players[at].take(lane, class, &moved, batch > 1 && has_several);
            slots.room.take(offer, &players[at].candidates[candidate]);
            served[offer] = served[offer].max(moved.of(class, WHOLE_CLASS).now + order.due_in);
            picks.push(Pick { contender: at, candidate, offer, fleet, next_due });
            let more = (picks.len() < end).then(|| next(&players[at], &slots)).flatten();
            let is_alike = |it: &Move| {
                let asks_for_room = !players[at].lanes[it.lane].queue.demand().is_none();
                fleets[it.fleet].class == class && players[at].group(it.lane) == group && !asks_for_room
            };
            coming = more.map(|(_, it)| it).filter(is_alike);
        }
        line.extend(next(&players[at], &slots).map(|(order, _)| Reverse((order, at))));
    }
    reserve_for_passed(&players, &mut slots);
    let left = slots.room.free.iter().zip(slots.room.space.open());
    let left = left.map(|(&free, room)| (free > 0 && picks.len() < limit).then_some(room)).collect();
    let is_left_wanting = |&at: &usize| players[at].room > 0 && !players[at].lanes.is_empty();
    let is_contested = wanting.len() > 1 && (picks.len() == most || wanting.iter().any(is_left_wanting));
    Allotment {
        picks,
        turns,
        clocks: moved,
        is_contested,
        reserved: slots.room.space.changes(),
        served,
        left,
    }
}

/// Each project puts forward the best of its tasks that still wait for room.
fn reserve_for_passed(players: &[Player], Slots { fleets, offers, room }: &mut Slots) {
    let waiting = players.iter().filter(|player| player.room > 0).flat_map(|player| {
        let heads = player.lanes.iter().map(|lane| &player.candidates[lane.candidates[0]]);
        heads.filter(|task| !task.queue.demand().is_none()).map(move |task| (player, task))
    });
    let waiting = Vec::from_iter(waiting);
    room.space.reserve_for_passed(|offer| {
        let mut runnable = Vec::from_iter(
            waiting.iter().filter(|(player, task)| player.can_run(fleets, offers, offer, task)),
        );
        runnable.dedup_by_key(|(player, _)| player.candidates.as_ptr());
        runnable.into_iter().map(|&(_, task)| task).collect()
    });
}

/// Gives the clocks as they stand for these players, and the players that can use a free slot.
fn advance_clocks(players: &[Player], slots: &Slots, clocks: &Clocks) -> (Clocks, Vec<usize>) {
    let (mut last, mut wanting) = (BTreeMap::<_, BTreeMap<_, u64>>::new(), Vec::new());
    for (at, player) in players.iter().enumerate() {
        let moves = player.moves(slots, false);
        wanting.extend((!moves.is_empty()).then_some(at));
        for Move { lane, fleet, .. } in moves {
            let class = &*slots.fleets[fleet].class;
            let progress = player.turn(lane, class).progress(player.share.stride());
            let least = last.entry(class).or_default().entry(player.group(lane)).or_insert(progress);
            *least = progress.min(*least);
        }
    }
    let mut moved = clocks.clone();
    last.iter().for_each(|(class, progress)| moved.advance(class, progress));
    (moved, wanting)
}

struct Slots<'s, 'a> {
    fleets: &'s [Fleet<'a>],
    offers: &'s [Offer],
    room: Room<'s>,
}

/// A contender, as the slots are given out.
struct Player<'p> {
    share: &'p Share,
    candidates: &'p [Ready],
    /// The fleets that may serve it.
    fleets: Vec<usize>,
    /// In the order of their first tasks. None is empty.
    lanes: Vec<Lane<'p>>,
    room: usize,
    /// By class and group, those that have moved on.
    turns: BTreeMap<(&'p str, &'p str), Turn>,
}

/// The candidates of one group and type.
struct Lane<'p> {
    queue: &'p Queue,
    candidates: VecDeque<usize>,
}

/// The first task of a lane, to an offer.
struct Move {
    lane: usize,
    fleet: usize,
    offer: usize,
}

/// Which move is made first, in the order of the fields.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Order {
    /// A project's own workers are filled before those that others could use.
    breadth: usize,
    due_in: u64,
    held: u64,
    /// On the clock of the class, as that was before it moved, so that a group that has been passed over goes first.
    unbounded_due: u64,
}

impl<'p> Player<'p> {
    fn new(&Contender { project, share, candidates }: &Contender<'p>, fleets: &[Fleet]) -> Self {
        let mut lanes = Vec::<Lane>::new();
        for (at, Ready { queue, .. }) in candidates.iter().enumerate() {
            match lanes
                .iter_mut()
                .find(|it| it.queue.group == queue.group && it.queue.task_type == queue.task_type)
            {
                Some(lane) => lane.candidates.push_back(at),
                None => lanes.push(Lane { queue, candidates: [at].into() }),
            }
        }
        let fleets =
            (0..fleets.len()).filter(|&at| fleets[at].scope.admits(project, &share.settings)).collect();
        Self { share, candidates, fleets, lanes, room: share.room(), turns: BTreeMap::new() }
    }

    fn group(&self, lane: usize) -> &'p str {
        Project::plain(&self.lanes[lane].queue.group)
    }

    fn turn(&self, lane: usize, class: &str) -> Turn {
        let group = self.group(lane);
        self.turns.get(&(class, group)).copied().unwrap_or_else(|| self.share.turn(class, group))
    }

    /// How many slots it takes at a turn for this lane.
    fn batch(&self, lane: usize, class: &str, batches: &Batches) -> usize {
        batches.get(&(class, self.group(lane))).map_or(1, |&largest| self.turn(lane, class).batch(largest))
    }

    fn can_run(&self, fleets: &[Fleet], offers: &[Offer], offer: usize, task: &Ready) -> bool {
        self.room > 0
            && offers[offer].serves(&task.queue)
            && self.fleets.iter().any(|&it| fleets[it].offers.contains(&offer))
    }

    /// Before the first task of a lane takes room, the better ones that have none reserve some. Says whether one has.
    fn reserve_before(&self, lane: usize, Slots { fleets, offers, room }: &mut Slots) -> bool {
        let heads = self.lanes[..lane].iter().map(|better| &self.candidates[better.candidates[0]]);
        let mut better = heads.filter(|_| !self.lanes[lane].queue.demand().is_none());
        better.any(|task| room.space.reserve(task, |offer| self.can_run(fleets, offers, offer, task)))
    }

    /// No worker is given a task while it can run a better one. If `is_strict`, not while any worker can.
    fn moves(&self, slots: &Slots, is_strict: bool) -> Vec<Move> {
        let mut moves = Vec::new();
        for (lane, Lane { queue, candidates }) in self.lanes.iter().enumerate() {
            if self.room == 0 || is_strict && !moves.is_empty() {
                break;
            }
            let can_run = |offer: usize| {
                let takes = |better: &Lane| {
                    slots.offers[offer].serves(better.queue)
                        && slots.room.space.fits(offer, &self.candidates[better.candidates[0]])
                };
                slots.offers[offer].serves(queue) && !self.lanes[..lane].iter().any(takes)
            };
            for &fleet in &self.fleets {
                let offer = slots.room.choose(
                    slots.fleets[fleet].offers.iter().copied(),
                    &self.candidates[candidates[0]],
                    can_run,
                );
                moves.extend(offer.map(|offer| Move { lane, fleet, offer }));
            }
        }
        moves
    }

    /// A project that has a limit spends it on its best tasks, and one that is alone has no turn to wait for.
    fn best_move(
        &self,
        slots: &Slots,
        earlier: &Clocks,
        moved: &Clocks,
        is_alone: bool,
    ) -> Option<(Order, Move)> {
        let moves = self.moves(slots, is_alone || self.share.settings.limit.is_some());
        let ordered = moves.into_iter().map(|it| {
            let (Fleet { scope, class, .. }, group) = (&slots.fleets[it.fleet], self.group(it.lane));
            let (turn, now) = (self.turn(it.lane, class), moved.of(class, group).now);
            let due_in = turn.bounded(self.share.stride(), now) - now;
            let unbounded_due = turn.due.at + earlier.of(class, group).behind;
            let held = turn.held(self.share.stride());
            (Order { breadth: scope.breadth(), due_in, held, unbounded_due }, it)
        });
        ordered.min_by_key(|(order, it)| (*order, it.lane, Reverse(slots.room.free[it.offer])))
    }

    /// Gives the candidate, and when the project is due after it.
    fn take(&mut self, lane: usize, class: &'p str, clocks: &Clocks, is_batched: bool) -> (usize, Due) {
        let now = clocks.of(class, self.group(lane)).now;
        let turn = self.turn(lane, class).after_claim(self.share.stride(), now, is_batched);
        self.turns.insert((class, self.group(lane)), turn);
        self.room -= 1;
        let candidate = self.lanes[lane].candidates.pop_front().expect("no lane is empty");
        self.lanes.retain(|lane| !lane.candidates.is_empty());
        self.lanes.sort_by_key(|lane| lane.candidates[0]);
        (candidate, turn.due)
    }
}
