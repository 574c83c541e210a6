//! Plans what a replicated queue sheds.
//!
//! The registers tell every broker the same backlog, the same pace of consumers, and what all brokers are offered. So
//! each comes to the same share to keep, and applies that to its own arrivals.

use std::sync::Arc;
use std::time::Duration;

use super::Queue;
use crate::cluster::commons::Commons;
use crate::cluster::format::Seat;
use crate::config::ShedSettings;
use crate::measuring::Rate;
use crate::shedding::{Controller, Load, Shedder};
use crate::time::Time;

const TICK: Duration = Duration::from_millis(25);
/// The other brokers are told of a rate only when it has changed by this share.
const RESTATE: f32 = 0.05;
/// A backlog that takes this share of `max_delay` starts the shedding.
const DELAY_SHARE: f64 = 2.0 / 3.0;
/// Consumers may hold this much work, so that a backlog cannot hide with them, and always so many messages.
const WORK_IN_FLIGHT: Duration = Duration::from_millis(200);
const LEAST_IN_FLIGHT: u64 = 16;

#[derive(Debug)]
pub(super) struct Overload {
    pub(super) shedder: Shedder,
    controller: Controller,
    pub(super) stated_rate: f32,
    /// How fast all consumers together finish messages, and how many they had at the last look.
    served: Rate,
    served_count: Option<u64>,
    /// What is left of the backlog of an outage, and when that ended.
    outage: u64,
    pub(super) attended_since: Option<Time>,
    planned_at: Time,
}

impl Overload {
    pub(super) fn new(settings: Arc<ShedSettings>) -> Self {
        let mut served = Rate::default();
        served.span(Duration::from_millis(500), Time::default());
        Self {
            shedder: Shedder::new(settings),
            controller: Controller::new(1.0),
            stated_rate: 0.0,
            served,
            served_count: None,
            outage: 0,
            attended_since: None,
            planned_at: Time::default(),
        }
    }
}

impl Queue {
    /// The other brokers' seats in the first partition.
    fn others(&self, commons: &Commons) -> impl Iterator<Item = &Seat> {
        let own = commons.seat;
        self.partitions[0].register.seats.iter().filter(move |&(&id, _)| id != own).map(|(_, seat)| seat)
    }

    pub(super) fn all_consumers(&self, commons: &Commons) -> u64 {
        let own = self.consumers.len() as u64 + u64::from(self.channel.is_open());
        self.others(commons).map(|seat| seat.consumers).fold(own, u64::saturating_add)
    }

    pub(super) fn steer(&mut self, commons: &mut Commons) {
        let Some(planned_at) = self.overload.as_ref().map(|overload| overload.planned_at) else { return };
        let (now, own_rate) = (commons.now, self.offered.at(commons.now));
        let is_alert = own_rate >= 1.0 || self.overload.as_ref().is_some_and(|own| own.controller.is_alert());
        if now < planned_at + TICK {
            _ = is_alert && commons.is_due(planned_at + TICK);
            return;
        }
        let offered =
            own_rate + self.others(commons).map(|seat| f64::from(seat.offered).max(0.0)).sum::<f64>();
        let tallies = self.partitions.iter().map(|own| &own.register.tally);
        let served_count =
            tallies.map(|tally| tally.acked.saturating_add(tally.dead_lettered)).fold(0, u64::saturating_add);
        let is_served = self.partitions.iter().all(|own| own.health.is_sound() && !own.register.is_paused);
        let (is_attended, depth, burst) =
            (is_served && self.all_consumers(commons) > 0, self.level.messages, self.burst(now));
        let Some(overload) = &mut self.overload else { return };

        if (own_rate as f32 - overload.stated_rate).abs() > RESTATE * overload.stated_rate {
            overload.stated_rate = if own_rate < 0.1 { 0.0 } else { own_rate as f32 };
        }
        let before = std::mem::replace(&mut overload.served_count, is_served.then_some(served_count));
        overload.served.add(before.map_or(0, |before| served_count.saturating_sub(before)), now);
        overload.attended_since = is_attended.then(|| overload.attended_since.unwrap_or(now));
        let holds_delay = overload.shedder.settings.max_delay.is_some();
        overload.outage = if !is_attended {
            depth
        } else if holds_delay {
            0
        } else {
            overload.outage.min(depth)
        };

        // With a backlog, the consumers' pace is their capacity. Without one, nothing is shed.
        let fill = (depth - overload.outage) as f64 / burst;
        let offered = if is_attended { offered / overload.served.at(now).max(1.0) } else { 0.0 };
        let load = Load { servers: 1.0, offered, fill, shedding_fill: fill, ..Load::default() };
        let step = now.since(std::mem::replace(&mut overload.planned_at, now));
        let budget = overload.controller.budget(&load, step.min(2 * TICK), now);
        overload
            .shedder
            .keep(budget.filter(|&budget| budget < offered).map_or(1.0, |budget| budget / offered), step);
        _ = is_alert && commons.is_due(now + TICK);
    }

    /// The backlog that may build up before anything is shed.
    fn burst(&self, now: Time) -> f64 {
        let (settings, pace) =
            (self.settings(), self.overload.as_ref().map_or(0.0, |own| own.served.at(now)));
        let by_delay = settings.shed.as_ref().and_then(|shed| shed.max_delay);
        let by_delay =
            by_delay.map(|delay| (DELAY_SHARE * delay.as_secs_f64() * pace).max(LEAST_IN_FLIGHT as f64));
        let by_plan =
            settings.sizing.as_deref().map(|(_, plan)| (plan.burst_messages + plan.in_flight) as f64);
        let by_limit = settings.limit_messages.map(|limit| limit as f64 / 2.0);
        let by_bytes = settings.limit_bytes.filter(|_| self.level.payload_bytes > 0);
        let by_bytes = by_bytes
            .map(|limit| limit as f64 / 2.0 * self.level.messages as f64 / self.level.payload_bytes as f64);
        let least = [by_delay, by_plan, by_limit, by_bytes].into_iter().flatten().reduce(f64::min);
        least.unwrap_or(settings.ram_messages as f64).max(1.0)
    }

    /// The most that may be out of one partition.
    pub(super) fn in_flight_cap(&self, now: Time) -> u64 {
        let settings = self.settings();
        let sheds = self
            .overload
            .as_ref()
            .filter(|own| !own.shedder.settings.dry_run && !settings.is_in_flight_stated);
        let work =
            sheds.map(|own| LEAST_IN_FLIGHT + (own.served.at(now) * WORK_IN_FLIGHT.as_secs_f64()) as u64);
        work.map_or(settings.in_flight, |work| work.min(settings.in_flight))
    }
}
