//! What goes wrong, and when.

use std::{sync::Arc, time::Duration};

use porpoise_store::{Faults, Memory};
use tokio::time::{sleep, timeout};

use crate::{
    gateway::Gateway,
    link::Weather,
    scenario::{Climate, TROUBLE},
    worker::{Command, Worker},
    world::{World, lock},
};

/// Never zero, so that transactions interleave and virtual time passes in every loop.
const STORE_LATENCY: Duration = Duration::from_millis(2);
/// Slow enough that a transaction runs out of its budget and leaves the rest under timers.
const SLOW_STORE_LATENCY: Duration = Duration::from_millis(400);

pub(crate) fn healthy_store() -> Faults {
    Faults { latency: STORE_LATENCY, ..Faults::default() }
}

pub(crate) struct Saboteur<'a> {
    pub world: &'a Arc<World>,
    pub memory: &'a Memory,
    pub gateways: &'a [Gateway],
    pub workers: &'a [Worker],
}

impl Saboteur<'_> {
    /// Returns when no new fault will come. What is frozen or down comes back by itself.
    pub async fn run(&self) {
        let (world, chance) = (self.world, &self.world.chance);
        // Each seed leaves some kinds of fault out, so that the others are not always drowned.
        let share = || *chance.pick(&[0.0, 0.02, 0.1]);
        let store = Faults { conflict: share(), unknown: share(), late: share(), ..healthy_store() };
        self.memory.set_faults(store);
        match world.scenario.climate {
            Climate::Mild => self.short_outages(store).await,
            Climate::Stormy => {
                let rate = |high| *chance.pick(&[0, high / 5, high]);
                *lock(&world.weather) =
                    Weather { delay: rate(25), loss: rate(100), repeat: rate(150), breakage: rate(15) };
                tokio::join!(self.upset_store(store), self.upset_processes());
            }
        }
        self.memory.set_faults(healthy_store());
        *lock(&world.weather) = Weather::default();
        self.workers.iter().for_each(|worker| command(worker, Command::Semaphore(u32::MAX)));
        world.trace(format_args!("the faults stop"));
    }

    /// Waits for the next fault, if it comes in time.
    async fn pause(&self, pause: Duration) -> bool {
        let next = self.world.now() + pause;
        self.world.sleep_until(Some(next.min(TROUBLE))).await;
        next < TROUBLE
    }

    fn note(&self, what: &'static str, target: usize, time: Duration) {
        self.world.count(what);
        self.world.trace(format_args!("{what}: number {target}, for {time:?}"));
    }

    async fn short_outages(&self, store: Faults) {
        let (chance, lease) = (&self.world.chance, self.world.scenario.lease);
        let mut pause = chance.up_to(lease);
        while self.pause(pause).await {
            chance.pick(self.gateways).step_clock(self.world);
            let time = chance.up_to(lease * 9 / 20);
            if chance.percent(50) {
                self.take_store_down(store, time).await;
            } else {
                self.kill_all_gateways(time);
                sleep(time).await;
            }
            pause = lease / 2 + chance.up_to(lease / 2);
        }
    }

    async fn take_store_down(&self, store: Faults, time: Duration) {
        self.note("store outages", 0, time);
        self.world.judge().handle_outage(self.world.now(), time);
        self.memory.set_faults(Faults { down: true, ..store });
        sleep(time).await;
        self.memory.set_faults(store);
    }

    fn kill_all_gateways(&self, time: Duration) {
        for (index, gateway) in self.gateways.iter().enumerate() {
            self.note("gateways killed", index, time);
            gateway.kill(time);
        }
    }

    /// Mostly brief, and sometimes longer than a lease.
    fn length(&self) -> Duration {
        let lease = self.world.scenario.lease;
        self.world.chance.up_to(*self.world.chance.pick(&[lease / 20, lease / 2, lease * 2]))
    }

    /// Half of the faults wait a while for a commit that moves a task, and strike in its wake.
    async fn aim(&self) {
        if self.world.chance.percent(50) {
            let moved = self.world.judge().next_move();
            let _ = timeout(TROUBLE / 5, moved).await;
            sleep(self.world.chance.up_to(2 * STORE_LATENCY)).await;
        }
    }

    async fn upset_store(&self, store: Faults) {
        let chance = &self.world.chance;
        while self.pause(chance.up_to(TROUBLE)).await {
            self.aim().await;
            let time = self.length();
            if chance.percent(33) {
                self.take_store_down(store, time).await;
            } else {
                self.note("store slowdowns", 0, time);
                self.memory.set_faults(Faults { latency: SLOW_STORE_LATENCY, ..store });
                sleep(time).await;
                self.memory.set_faults(store);
            }
        }
    }

    async fn upset_processes(&self) {
        let chance = &self.world.chance;
        let longest_pause = Duration::from_secs(*chance.pick(&[2, 4, 10]));
        while self.pause(chance.up_to(longest_pause)).await {
            self.aim().await;
            if chance.percent(50) { self.upset_gateway() } else { self.upset_worker() }
        }
    }

    fn upset_gateway(&self) {
        let (chance, time) = (&self.world.chance, self.length());
        let index = chance.within(0..=self.gateways.len() as u64 - 1) as usize;
        match chance.within(0..=7) {
            0 => self.kill_all_gateways(time),
            1..=2 => {
                self.note("gateways killed", index, time);
                self.gateways[index].kill(time);
            }
            3..=5 => {
                self.note("gateways frozen", index, time);
                self.gateways[index].freeze(time);
            }
            _ => {
                self.note("clocks stepped", index, Duration::ZERO);
                self.gateways[index].step_clock(self.world);
            }
        }
    }

    fn upset_worker(&self) {
        let (chance, time) = (&self.world.chance, self.length());
        let index = chance.within(0..=self.workers.len() as u64 - 1) as usize;
        let (what, fault) = *chance.pick(&[
            ("workers killed", Command::Kill(time)),
            ("workers drained", Command::Drain),
            ("workers frozen", Command::FreezeProcess(time)),
            ("machines frozen", Command::FreezeMachine(time)),
            ("disks filled", Command::FillDisk(time)),
            ("load gates moved", Command::Semaphore(chance.within(0..=3) as u32)),
        ]);
        self.note(what, index, time);
        command(&self.workers[index], fault);
    }
}

fn command(worker: &Worker, command: Command) {
    // The process is gone only after a panic, which has been reported.
    let _ = worker.send(command);
}
