//! How much a queue can bear: its backlog against its delay, its limits and the manager's budgets.

use std::time::Duration;

use mq_sizing::Storage;

use super::Queue;
use super::consumer::Consumer;
use crate::format::Reason;
use crate::manager::commons::Commons;
use crate::shedding::{Demand, Shedder};
use crate::time::Time;

/// The work that is kept in flight beyond a round trip: this part of `max_delay`, and at most so much.
const PARTS_IN_FLIGHT: u32 = 10;
const MAX_WORK_IN_FLIGHT: Duration = Duration::from_millis(100);
/// A consumer's first verdicts say little, so each earns it at most so many more deliveries.
const FIRST_GROWTH: u64 = 16;
/// The shares of the longest wait at which shedding starts, and beyond which what waits is thinned.
const START_AT: f64 = 0.75;
const THIN_AT: f64 = 0.9;
/// The work that a lossless queue with no plan may gather before its pool sheds for it.
const LOSSLESS_BURST: Duration = Duration::from_secs(1);
/// The least burst for a queue with no plan, limit or delay.
const MIN_BURST: u64 = 1024;

/// How many deliveries each consumer may have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rationing {
    transit: Duration,
    least: u64,
    most: u64,
}

impl Rationing {
    /// It has its work for the time in transit, and twice what it is known to take on at once. So the cap grows until
    /// the consumer has all that it can use.
    pub(super) fn cap(self, Consumer { pace, overtaken, .. }: &Consumer) -> u64 {
        let by_pace = pace.within(self.transit).unwrap_or(0.0).ceil() as u64;
        let at_once = pace.last_batch.max(1 + u64::from(*overtaken));
        by_pace.max(2 * at_once).min(self.most).min(self.least + FIRST_GROWTH * pace.verdicts).max(self.least)
    }
}

impl Queue {
    /// Its shedder, unless that only counts.
    pub(super) fn live_shedder(&self) -> Option<&Shedder> {
        self.shedder.as_deref().filter(|shedder| !shedder.settings.dry_run)
    }

    /// How many of its messages can be worked on at once.
    pub(crate) fn servers(&self, commons: &Commons) -> u64 {
        let declared = self.settings.pool.and_then(|pool| commons.settings.pools[pool].servers);
        declared.unwrap_or(self.takers())
    }

    /// How many verdicts its consumers give in this time.
    fn done_within(&self, span: Duration) -> Option<f64> {
        self.meter.as_ref()?.attendance.pace.within(span)
    }

    fn max_delay(&self) -> Option<Duration> {
        self.settings.shed.as_ref()?.max_delay
    }

    /// The time for which a delivery is meant to be in flight.
    fn transit(&self) -> Duration {
        let work =
            self.max_delay().map_or(Duration::MAX, |delay| delay / PARTS_IN_FLIGHT).min(MAX_WORK_IN_FLIGHT);
        work + self.meter.as_ref().and_then(|meter| meter.attendance.round_trip).unwrap_or_default()
    }

    /// What is in flight can no longer be shed, so a queue that sheds keeps it short.
    pub(super) fn rationing(&self, commons: &Commons) -> Option<Rationing> {
        self.live_shedder().filter(|_| !self.settings.is_in_flight_stated)?;
        let consumers = self.consumers.len().max(1) as u64;
        Some(Rationing {
            transit: self.transit(),
            least: 2 * self.servers(commons).div_ceil(consumers),
            most: self.settings.limit_messages.map_or(u64::MAX, |limit| limit / 4 / consumers),
        })
    }

    pub(super) fn in_flight_cap(&self, commons: &Commons) -> u64 {
        let rationed =
            |rationing: Rationing| self.consumers.values().map(|consumer| rationing.cap(consumer)).sum();
        self.rationing(commons)
            .filter(|_| !self.is_forwarding())
            .map_or(u64::MAX, rationed)
            .min(self.settings.in_flight)
    }

    /// How long a message may wait here, and still be worked on within `max_delay`.
    pub(super) fn longest_wait(&self) -> Option<Duration> {
        self.max_delay().map(|delay| delay.saturating_sub(self.transit() / 2 * 3).max(delay / 4))
    }

    /// Whether so many wait that the last would be late.
    pub(super) fn is_overlong(&self, now: Time) -> bool {
        let Some((meter, longest_wait)) = self.meter.as_ref().zip(self.longest_wait()) else { return false };
        let deadline = meter.last_queued.max(meter.attendance.since) + longest_wait.mul_f64(THIN_AT);
        // Near the end, a slow verdict or two would condemn all that is left.
        let timely = self.done_within(deadline.since(now).max(self.transit()));
        timely.is_some_and(|timely| self.contents.waiting() as f64 > timely.max(1.0))
    }

    /// Its backlog, as a share of what its delay lets a burst build up.
    fn fill_of_delay(&self) -> Option<f64> {
        let in_prefetch = (self.contents.holding().out() as f64 - self.done_within(self.transit())?).max(0.0);
        let burst = self.done_within(self.longest_wait()?.mul_f64(START_AT))?;
        Some((self.contents.waiting() as f64 + in_prefetch) / burst.max(2.0 * self.takers() as f64))
    }

    pub(crate) fn demand(&self, commons: &Commons) -> Demand {
        let Some(meter) = self.meter.as_ref().filter(|_| self.has_consumers()) else {
            return Demand::default();
        };
        let planned =
            self.settings.sizing.as_ref().map(|sizing| sizing.0.workload.service_time.as_secs_f64());
        let outage_backlog = meter.attendance.outage_backlog;
        let backlog = self.contents.waiting() + self.contents.holding().out();
        let by_room = match self.settings.shed {
            // Its publishers are held up, however that came about.
            None if self.is_full() => f64::INFINITY,
            _ => {
                backlog.saturating_sub(outage_backlog) as f64
                    / self.burst_room(outage_backlog, commons).max(1) as f64
            }
        };
        Demand {
            rate: meter.rate(commons.now),
            cost: meter.cost().or(planned).unwrap_or(0.0),
            backlog,
            sized_buffer: self.sized_buffer().unwrap_or(0),
            fill: by_room.max(self.fill_of_delay().unwrap_or(0.0)),
        }
    }

    pub(super) fn sized_buffer(&self) -> Option<u64> {
        self.settings.sizing.as_deref().map(|(_, plan)| plan.burst_messages + plan.in_flight)
    }

    /// The most messages that are taken for a burst, on top of what an outage has left.
    fn burst_room(&self, outage_backlog: u64, commons: &Commons) -> u64 {
        let settings = &self.settings;
        let free = self.capacity(commons).saturating_sub(outage_backlog);
        if let Some((buffer, (_, plan))) = self.sized_buffer().zip(settings.sizing.as_deref()) {
            return buffer.min(free.saturating_sub(plan.batch_room).max(free / 2));
        }
        let is_bounded =
            settings.limit_messages.or(settings.limit_bytes).is_some() || self.max_delay().is_some();
        let burst = match settings.shed {
            None => {
                self.done_within(LOSSLESS_BURST).map_or(u64::MAX, |count| count as u64).max(self.takers())
            }
            Some(_) if is_bounded || settings.storage == Storage::Memory => u64::MAX,
            Some(_) => settings.ram_messages.max(MIN_BURST),
        };
        burst.min(free / 2)
    }

    /// How many messages like its present ones its limits and the manager's budget allow.
    fn capacity(&self, commons: &Commons) -> u64 {
        let tally = self.contents.tally();
        let fitting = |(used, allowed): (u64, u64)| match used {
            0 => u64::MAX,
            _ => (allowed as f64 / used as f64 * tally.depth as f64) as u64,
        };
        let by_bytes = self.settings.limit_bytes.map(|limit| fitting((tally.payload_bytes, limit)));
        let by_budget = fitting(self.footprint(commons));
        [self.settings.limit_messages, by_bytes].into_iter().flatten().fold(by_budget, u64::min)
    }

    /// What it takes of the budget that its backlog lives in, and what it may if it is to leave room for others.
    fn footprint(&self, commons: &Commons) -> (u64, u64) {
        let (tally, budget) = (self.contents.tally(), &commons.budget);
        match self.settings.storage {
            Storage::Memory => (tally.memory_bytes(), budget.memory.yielding_limit(&self.memory)),
            _ => (tally.disk_bytes(), budget.disk.yielding_limit(&self.disk)),
        }
    }

    /// The budget of which it holds more than a queue that sheds may.
    pub(crate) fn squeeze(&self, commons: &Commons) -> Option<Reason> {
        let (used, allowed) = self.yields().then(|| self.footprint(commons))?;
        let budget = if self.settings.storage == Storage::Memory { Reason::Memory } else { Reason::Disk };
        (used > allowed).then_some(budget)
    }
}
