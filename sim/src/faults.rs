//! What goes wrong, and when.

use std::{sync::Arc, time::Duration};

use porpoise_schema::Actor;
use porpoise_store::{Faults, Memory};
use tokio::time::{sleep, timeout};

use crate::cluster::{Command, Gateway, Worker};
use crate::scenario::FAULT_PERIOD;
use crate::world::{NetworkFaults, World};

/// Never zero, so that transactions interleave and virtual time passes in every loop.
const STORE_LATENCY: Duration = Duration::from_millis(2);
/// Slow enough that a transaction runs out of its budget and leaves the rest under timers.
const SLOW_STORE_LATENCY: Duration = Duration::from_millis(400);

pub(crate) fn healthy_store() -> Faults {
    Faults { latency: STORE_LATENCY, ..Faults::default() }
}

pub(crate) struct FaultInjector<'a> {
    pub world: &'a Arc<World>,
    pub memory: &'a Memory,
    pub gateways: &'a [Gateway],
    pub workers: &'a [Worker],
}

impl FaultInjector<'_> {
    /// Returns when no new fault will come. What is frozen or down comes back by itself.
    pub async fn run(&self) {
        let (world, rng) = (self.world, &self.world.rng);
        // Each seed leaves some kinds of fault out, so that the others are not always masked.
        let share = || *rng.pick(&[0.0, 0.02, 0.1]);
        let store = Faults { conflict: share(), unknown: share(), late: share(), ..healthy_store() };
        self.memory.set_faults(store);
        if world.scenario.is_mild {
            self.short_outages(store).await;
        } else {
            let rate = |high| *rng.pick(&[0, high / 5, high]);
            *world.network.lock() =
                NetworkFaults { delay: rate(25), loss: rate(100), repeat: rate(150), breakage: rate(15) };
            tokio::join!(self.disrupt_store(store), self.disrupt_processes(), self.upgrade());
        }
        self.memory.set_faults(healthy_store());
        *world.network.lock() = NetworkFaults::default();
        self.workers.iter().for_each(|worker| worker.send(Command::LoadLimit(u32::MAX)));
        world.trace(format_args!("the faults stop"));
    }

    /// Waits for the next fault, if it comes in time.
    async fn pause(&self, pause: Duration) -> bool {
        let next = self.world.now() + pause;
        self.world.sleep_until(Some(next.min(FAULT_PERIOD))).await;
        next < FAULT_PERIOD
    }

    fn record(&self, what: &'static str, target: usize, time: Duration) {
        self.world.count(what);
        self.world.trace(format_args!("{what}: number {target}, for {time:?}"));
    }

    async fn short_outages(&self, store: Faults) {
        let (rng, lease) = (&self.world.rng, self.world.scenario.lease);
        let mut pause = rng.up_to(lease);
        while self.pause(pause).await {
            rng.pick(self.gateways).step_clock(self.world);
            let time = rng.up_to(lease * 9 / 20);
            if rng.percent(50) {
                self.take_store_down(store, time).await;
            } else {
                self.kill_all_gateways(time);
                sleep(time).await;
            }
            pause = lease / 2 + rng.up_to(lease / 2);
        }
    }

    async fn take_store_down(&self, store: Faults, time: Duration) {
        self.record("store outages", 0, time);
        self.world.checker().handle_outage(self.world.now(), time);
        self.memory.set_faults(Faults { down: true, ..store });
        sleep(time).await;
        self.memory.set_faults(store);
    }

    fn kill_all_gateways(&self, time: Duration) {
        for (index, gateway) in self.gateways.iter().enumerate() {
            self.record("gateways killed", index, time);
            gateway.kill(time);
        }
    }

    /// Mostly brief, and sometimes longer than a lease.
    fn fault_duration(&self) -> Duration {
        let lease = self.world.scenario.lease;
        self.world.rng.up_to(*self.world.rng.pick(&[lease / 20, lease / 2, lease * 2]))
    }

    /// Half of the faults wait a while for a commit that changes a task, and come just after it.
    async fn maybe_await_commit(&self) {
        if self.world.rng.percent(50) {
            let changed = self.world.checker().next_task_change();
            let _ = timeout(FAULT_PERIOD / 5, changed).await;
            sleep(self.world.rng.up_to(2 * STORE_LATENCY)).await;
        }
    }

    async fn disrupt_store(&self, store: Faults) {
        let rng = &self.world.rng;
        while self.pause(rng.up_to(FAULT_PERIOD)).await {
            self.maybe_await_commit().await;
            let time = self.fault_duration();
            if rng.percent(33) {
                self.take_store_down(store, time).await;
            } else {
                self.record("store slowdowns", 0, time);
                self.memory.set_faults(Faults { latency: SLOW_STORE_LATENCY, ..store });
                sleep(time).await;
                self.memory.set_faults(store);
            }
        }
    }

    /// Replaces some of the gateways. The rest are replaced only if they are killed, or an operator ends the wait.
    async fn upgrade(&self) {
        let (rng, Some(at)) = (&self.world.rng, self.world.scenario.upgrade_at) else { return };
        self.world.sleep_until(Some(at)).await;
        for (index, gateway) in
            self.gateways.iter().enumerate().filter(|(index, _)| *index == 0 || rng.percent(40))
        {
            self.record("gateways upgraded", index, Duration::ZERO);
            gateway.kill(Duration::ZERO);
        }
        if rng.percent(75) && self.pause(rng.up_to(Duration::from_secs(3))).await {
            drop(rng.pick(self.gateways).call(|it| async move {
                it.engine.upgrades.finish(&Actor::named("operator"), it.clock.now()).await
            }));
        }
    }

    async fn disrupt_processes(&self) {
        let rng = &self.world.rng;
        let longest_pause = Duration::from_secs(*rng.pick(&[2, 4, 10]));
        while self.pause(rng.up_to(longest_pause)).await {
            self.maybe_await_commit().await;
            if rng.percent(50) { self.disrupt_gateway() } else { self.disrupt_worker() }
        }
    }

    fn disrupt_gateway(&self) {
        let (rng, time) = (&self.world.rng, self.fault_duration());
        let index = rng.within(0..=self.gateways.len() as u64 - 1) as usize;
        match rng.within(0..=7) {
            0 => self.kill_all_gateways(time),
            1..=2 => {
                self.record("gateways killed", index, time);
                self.gateways[index].kill(time);
            }
            3..=5 => {
                self.record("gateways frozen", index, time);
                self.gateways[index].freeze(time);
            }
            _ => {
                self.record("clocks stepped", index, Duration::ZERO);
                self.gateways[index].step_clock(self.world);
            }
        }
    }

    fn disrupt_worker(&self) {
        let (rng, time) = (&self.world.rng, self.fault_duration());
        let index = rng.within(0..=self.workers.len() as u64 - 1) as usize;
        let (what, fault) = *rng.pick(&[
            ("workers killed", Command::Kill(time)),
            ("workers drained", Command::Drain),
            ("workers frozen", Command::FreezeProcess(time)),
            ("machines frozen", Command::FreezeMachine(time)),
            ("disks filled", Command::FillDisk(time)),
            ("load limits set", Command::LoadLimit(rng.within(0..=3) as u32)),
        ]);
        self.record(what, index, time);
        self.workers[index].send(fault);
    }
}
