//! Has each pool's queues shed as much as the pool's load calls for.

use std::time::Duration;

use mq_protocol::status::{Alarm, PoolStatus};

use super::Manager;
use crate::config::{ManagerSettings, PoolSettings};
use crate::shedding::{Controller, Demand, Load, TARGET_FILL, divide, percent};
use crate::time::Time;

/// A pool is planned this many times in its shortest `max_delay`, within these bounds.
const TICKS_IN_DELAY: u32 = 20;
const TICKS: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(25));

/// So many messages at once never break a headroom, however long each takes.
const LEAST_BURST: u64 = 16;

#[derive(Debug)]
pub(super) struct Pool {
    controller: Controller,
    tick: Duration,
    last_planned: Time,
    relative_error: Option<f64>,
}

impl Pool {
    pub(super) fn new(pool: &PoolSettings, manager: &ManagerSettings) -> Self {
        let delays = pool.queues.iter().filter_map(|&place| manager.queues[place].shed.as_ref()?.max_delay);
        let tick = delays.min().map_or(TICKS.1, |delay| (delay / TICKS_IN_DELAY).clamp(TICKS.0, TICKS.1));
        Self {
            controller: Controller::new(pool.headroom),
            tick,
            last_planned: Time::default(),
            relative_error: None,
        }
    }
}

impl Manager {
    /// Takes up the pools of new settings. One that has kept its name and headroom goes on as it was.
    pub(super) fn regroup(&mut self, before: &[PoolSettings]) {
        let (settings, mut old) = (self.commons.settings.clone(), std::mem::take(&mut self.pools));
        for pool in &settings.pools {
            let mut new = Pool::new(pool, &settings);
            let same = before.iter().position(|own| own.name == pool.name && own.headroom == pool.headroom);
            if let Some(old) = same.map(|index| &mut old[index]) {
                std::mem::swap(&mut new.controller, &mut old.controller);
            }
            self.pools.push(new);
        }
        self.commons.share_out_pools();
    }

    /// The slots of a pool's queues.
    fn members(&self, pool: &PoolSettings) -> impl Iterator<Item = usize> + Clone {
        pool.queues.iter().map(|&place| self.commons.slots[place])
    }

    /// Plans a queue's pool if that is due. Gives the time at which to come back, unless all is quiet.
    pub(super) fn steer(&mut self, slot: usize) -> Option<Time> {
        let index = self.queues[slot].settings.pool?;
        if self.pools[index].last_planned + self.pools[index].tick <= self.commons.now {
            self.plan_pool(index);
        }
        let (pool, queue) = (&self.pools[index], &self.queues[slot]);
        let has_backlog = queue.has_consumers() && queue.contents.waiting() > 0;
        (has_backlog || pool.controller.is_alert()).then_some(pool.last_planned + pool.tick)
    }

    fn plan_pool(&mut self, index: usize) {
        let (manager, now) = (self.commons.settings.clone(), self.commons.now);
        let settings = &manager.pools[index];
        let (load, demands) = self.load(settings);
        let pool = &mut self.pools[index];
        let step = now.since(std::mem::replace(&mut pool.last_planned, now));
        let was_engaged = pool.controller.is_engaged();
        // What comes after a pause has not lasted through it.
        let budget = pool.controller.budget(&load, step.min(2 * pool.tick), now);
        match (was_engaged, budget.is_some()) {
            (false, true) => tracing::info!(pool = settings.name, "more is offered than consumers can do"),
            (true, false) => tracing::info!(pool = settings.name, "consumers keep up again"),
            _ => {}
        }

        let shedders =
            settings.queues.iter().map(|&place| self.queues[self.commons.slots[place]].shedder.as_deref());
        let division = budget.filter(|&budget| budget < load.offered).and_then(|budget| {
            let division = divide(settings, demands.into_iter().zip(shedders), budget);
            division.inspect_err(|error| tracing::debug!(pool = settings.name, "cannot plan: {error}")).ok()
        });
        pool.relative_error = division.as_ref().and_then(|division| division.relative_error);
        for (place, slot) in settings.queues.iter().map(|&place| self.commons.slots[place]).enumerate() {
            let Some(shedder) = &mut self.queues[slot].shedder else { continue };
            shedder.keep(division.as_ref().map_or(1.0, |division| division.kept[place]), step);
            if !std::mem::replace(&mut shedder.is_engaged, budget.is_some()) && budget.is_some() {
                self.agenda.activate(slot);
            }
        }
    }

    /// A pool's load, and each of its queues' part in that.
    fn load(&self, pool: &PoolSettings) -> (Load, Vec<Demand>) {
        let queues = self.members(pool).map(|slot| &self.queues[slot]);
        let demands: Vec<_> = queues.clone().map(|queue| queue.demand(&self.commons)).collect();
        let mut load = Load::default();
        for (queue, demand) in queues.zip(&demands) {
            load.servers = queue.servers(&self.commons) as f64;
            load.offered += demand.rate * demand.cost;
            load.fill = load.fill.max(demand.fill);
            load.burst = load.burst.max(demand.sized_buffer.max(LEAST_BURST) as f64 * demand.cost);
            match &queue.settings.shed {
                // A dry run's backlog is one that the plan would have prevented.
                Some(shed) if shed.dry_run => {
                    load.shedding_fill = load.shedding_fill.max(demand.fill.min(TARGET_FILL))
                }
                Some(_) => load.shedding_fill = load.shedding_fill.max(demand.fill),
                None => {
                    load.lossless += demand.rate * demand.cost;
                    load.lossless_backlog += demand.backlog as f64 * demand.cost;
                }
            }
        }
        (load, demands)
    }

    /// Wakes the queues that must give RAM or disk back, now that others have grown.
    pub(super) fn reclaim(&mut self) {
        let budget = &self.commons.budget;
        if budget.memory.is_past_yielding() || budget.disk.is_past_yielding() {
            let slots = self.commons.settings.pools.iter().flat_map(|pool| &pool.queues);
            let slots = slots.map(|&place| self.commons.slots[place]);
            let squeezed = slots.filter(|&slot| self.queues[slot].squeeze(&self.commons).is_some());
            squeezed.for_each(|slot| self.agenda.activate(slot));
        }
    }

    pub(super) fn pools_status(&self) -> Vec<PoolStatus> {
        let pools = self.commons.settings.pools.iter().zip(&self.pools);
        let status = |(settings, pool): (&PoolSettings, &Pool)| {
            let (mut status, (load, _)) = (PoolStatus::default(), self.load(settings));
            let queues = self.members(settings).map(|slot| &self.queues[slot]);
            (status.name, status.servers) = (settings.name.clone(), settings.servers?);
            status.queues = queues.clone().map(|queue| queue.name.to_string()).collect();
            (status.objective, status.headroom) = (settings.objective.to_string(), settings.headroom);
            (status.load, status.lossless_load) = (load.offered / load.servers, load.lossless / load.servers);
            status.shedding =
                queues.filter_map(|queue| queue.shedder.as_ref()).any(|shedder| shedder.kept < 1.0);
            (status.relative_error, status.bandwidth_bytes) = (pool.relative_error, settings.bandwidth);
            Some(status)
        };
        pools.filter_map(status).collect()
    }

    pub(super) fn overload_alarms(&self) -> impl Iterator<Item = Alarm> {
        let pools = self.commons.settings.pools.iter().zip(&self.pools);
        pools.filter(|(_, pool)| pool.controller.is_swamped()).map(|(settings, _)| {
            let (load, _) = self.load(settings);
            let text = format!(
                "pool {}: lossless traffic alone takes {} of the capacity, so shedding cannot help, and publishers \
                 will wait once its queues are full; add capacity",
                settings.name,
                percent(load.lossless / load.servers)
            );
            Alarm::new("overload", text)
        })
    }
}
