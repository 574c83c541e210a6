//! What a queue knows of its traffic and its consumers.

use std::time::Duration;

use mq_protocol::status::Measured;

use super::averages::{Rate, Usual};
use super::service::{Pace, Service};
use super::spreads::{Allowance, Quantity, Spreads};
use super::{Recording, Survey};
use crate::format::Traffic;
use crate::time::Time;

/// The arrival rate is taken over at least so many service times, or a single arrival would look like overload.
const SERVICES_IN_RATE: f64 = 5.0;
/// A consumer that is back this soon has only reconnected.
const SHORTEST_OUTAGE: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(crate) struct Meter {
    rate: Rate,
    cost: Usual,
    pub(crate) attendance: Attendance,
    /// When a message last joined the backlog.
    pub(crate) last_queued: Time,
    spreads: Option<Box<Spreads>>,
    pub(crate) survey: Survey,
    /// Whether the last review found the traffic beyond the plan.
    pub(crate) is_outgrown: bool,
    /// What its automatic plan was made for.
    pub(crate) planned_for: Option<Traffic>,
    pub(crate) recording: Option<Box<Recording>>,
}

/// What has been seen since the last outage.
#[derive(Debug, Default)]
pub(crate) struct Attendance {
    pub(crate) since: Time,
    /// What is left of the backlog that the first consumer found. It says nothing about overload.
    pub(crate) outage_backlog: u64,

    /// The least time from the backlog to a verdict: the way there and back, and the work.
    pub(crate) round_trip: Option<Duration>,
    pub(crate) pace: Pace,
    /// When the last consumer left, and the depth then.
    left: Option<(Time, u64)>,
}

impl Attendance {
    /// A queue of this depth has a consumer again.
    pub(crate) fn resume(&mut self, now: Time, depth: u64) {
        match self.left.filter(|&(then, _)| now.since(then) < SHORTEST_OUTAGE) {
            Some((_, depth_then)) => self.outage_backlog += depth.saturating_sub(depth_then),
            None => *self = Self { since: now, outage_backlog: depth, ..Self::default() },
        }
    }

    /// It has lost its last.
    pub(crate) fn pause(&mut self, now: Time, depth: u64) {
        self.left = Some((now, depth));
    }
}

impl Meter {
    pub(crate) fn new(spreads: Option<Box<Spreads>>) -> Self {
        Self { spreads, ..Self::default() }
    }

    pub(crate) fn retire(self, allowance: &mut Allowance) {
        self.spreads.iter().for_each(|spreads| allowance.take_back(spreads));
    }

    /// The messages offered per second.
    pub(crate) fn rate(&self, now: Time) -> f64 {
        self.rate.at(now)
    }

    /// The seconds of work for each.
    pub(crate) fn cost(&self) -> Option<f64> {
        self.cost.get()
    }

    /// Messages have come, whatever becomes of them.
    fn offered(&mut self, count: u64, now: Time) {
        self.rate.add(count, now);
        self.survey.offered(count, now);
        if let Some(spreads) = &mut self.spreads {
            spreads.advance(now);
            spreads.count_arrivals(count, now);
        }
    }

    pub(crate) fn refused(&mut self, count: u64, now: Time) {
        self.offered(count, now);
        self.recording.iter_mut().for_each(|recording| (0..count).for_each(|_| recording.add(0, now)));
    }

    /// A message is accepted, and finds this depth. `buffer` is what should hold that, except in an outage or a catch-up.
    pub(crate) fn accepted(
        &mut self,
        (bytes, payload_bytes): (usize, usize),
        depth: u64,
        buffer: Option<u64>,
        now: Time,
    ) {
        self.offered(1, now);
        self.survey.accepted((bytes, payload_bytes), buffer.map(|buffer| depth >= buffer));
        self.recording.iter_mut().for_each(|recording| recording.add(payload_bytes, now));
        if let Some(spreads) = &mut self.spreads {
            spreads.record(Quantity::Bytes, payload_bytes as u64, 1);
            spreads.record(if buffer.is_some() { Quantity::Depth } else { Quantity::OutageDepth }, depth, 1);
        }
    }

    pub(crate) fn taken(&mut self, accepted: Time, now: Time) {
        if let Some(spreads) = &mut self.spreads {
            spreads.advance(now);
            spreads.record(Quantity::WaitNanos, nanos(now.since(accepted)), 1);
        }
    }

    pub(crate) fn served(&mut self, service: &Service) {
        let &Service { now, count, work, last_taken, .. } = service;
        if count == 0 {
            return;
        }
        self.cost.add(work, count, now);
        self.survey.served(count, work);
        self.rate.span(Duration::from_secs_f64(self.cost().unwrap_or(0.0) * SERVICES_IN_RATE), now);
        let Attendance { round_trip, pace, .. } = &mut self.attendance;
        pace.add(service);
        *round_trip = Some(round_trip.unwrap_or(Duration::MAX).min(now.since(last_taken)));

        if let Some(spreads) = &mut self.spreads {
            spreads.advance(now);
            spreads.record(Quantity::ServiceNanos, nanos(work) / count, count);
        }
    }

    /// The depth that arrivals have found at a percentile, outages and catch-ups aside.
    pub(crate) fn normal_depth(&self, percentile: f64, now: Time) -> Option<u64> {
        Some(self.spreads.as_ref()?.merged(&[Quantity::Depth], now)?.value_at_quantile(percentile))
    }

    /// The share of those arrivals that have found more than each of these depths.
    pub(crate) fn normal_tail(&self, now: Time) -> Option<impl Fn(u64) -> f64 + use<>> {
        let depths = self.spreads.as_ref()?.merged(&[Quantity::Depth], now)?;
        Some(move |depth| 1.0 - depths.quantile_below(depth))
    }

    /// `servers` is how many messages can be worked on at once.
    pub(crate) fn report(&self, servers: u64, now: Time) -> Measured {
        let mut measured = Measured::default();
        measured.arrival_rate = self.rate(now);
        measured.load =
            self.cost().filter(|_| servers > 0).map(|cost| self.rate(now) * cost / servers as f64);
        self.spreads.iter().for_each(|spreads| spreads.report(now, &mut measured));
        measured
    }
}

fn nanos(span: Duration) -> u64 {
    span.as_nanos().try_into().unwrap_or(u64::MAX)
}
