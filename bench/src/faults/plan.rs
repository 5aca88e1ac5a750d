//! Which faults happen when. The seed decides all of it.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

/// Every worker's lease.
pub const LEASE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Fdbserver,
    Gateway,
    Worker,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// SIGKILL, then a restart.
    Kill,
    /// SIGSTOP, then SIGCONT.
    Pause,
    /// Its connections hold all that is sent, and deliver it afterwards.
    Stall,
    /// Its connections are reset, and so is each new one.
    Reset,
    /// SIGKILL for all of a worker's supervisors, busy or idle, once a second.
    Supervisors,
}

pub const KINDS: [Kind; 5] = [Kind::Kill, Kind::Pause, Kind::Stall, Kind::Reset, Kind::Supervisors];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault {
    /// A place in the list of roles.
    pub target: usize,
    pub kind: Kind,
    /// From the start of its wave.
    pub after: Duration,
    pub lasts: Duration,
}

impl Fault {
    pub fn outlasts_lease(&self) -> bool {
        self.lasts > LEASE
    }
}

/// Divides `count` faults into waves. Those of one wave overlap, and each has a target of its own.
pub fn waves(seed: u64, count: usize, roles: &[Role]) -> Vec<Vec<Fault>> {
    let mut random = StdRng::seed_from_u64(seed);
    let targets: Vec<_> = (0..roles.len()).collect();
    // A role draws from a shuffled deck, so that it meets every sort of fault before it meets one again.
    let mut decks = BTreeMap::<Role, Vec<(Kind, bool)>>::new();
    let (mut waves, mut left) = (Vec::new(), count);
    while left > 0 {
        let size = random.random_range(2..=5).min(left);
        let chosen: Vec<_> = targets.sample(&mut random, size).copied().collect();
        left -= chosen.len();
        let wave = chosen.into_iter().map(|target| {
            let deck = decks.entry(roles[target]).or_default();
            if deck.is_empty() {
                let kinds =
                    KINDS.into_iter().filter(|&it| it != Kind::Supervisors || roles[target] == Role::Worker);
                deck.extend(kinds.flat_map(|kind| [(kind, false), (kind, true)]));
                deck.shuffle(&mut random);
            }
            let (kind, long) = deck.pop().expect("the deck was just filled");
            let leases = random.random_range(if long { 1.1..1.7 } else { 0.05..0.95 });
            let after = LEASE.mul_f64(random.random_range(0.0..0.4));
            Fault { target, kind, after, lasts: LEASE.mul_f64(leases) }
        });
        waves.push(wave.collect());
    }
    waves
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::Role::*;
    use super::*;

    const ROLES: [Role; 6] = [Fdbserver, Gateway, Gateway, Worker, Worker, Worker];

    #[test]
    fn a_seed_gives_one_plan() {
        assert_eq!(waves(1, 100, &ROLES), waves(1, 100, &ROLES));
        assert_ne!(waves(1, 100, &ROLES), waves(2, 100, &ROLES));
    }

    #[test]
    fn a_plan_has_the_faults_asked_for_of_every_sort() {
        let plan = waves(1, 100, &ROLES);
        for wave in &plan {
            assert_eq!(wave.iter().map(|fault| fault.target).collect::<BTreeSet<_>>().len(), wave.len());
        }
        let faults = plan.concat();
        assert_eq!(faults.len(), 100);
        let sorts = faults.iter().map(|fault| (ROLES[fault.target], fault.kind, fault.outlasts_lease()));
        assert_eq!(sorts.collect::<BTreeSet<_>>().len(), (3 * 4 + 1) * 2);
    }
}
