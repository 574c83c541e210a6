//! How much a channel has under way, and how fast it lets that go.
//!
//! A stamped message can no longer be shed or overtaken. So a link holds just enough to stay full: what it has seen
//! confirmed in two round trips, or twice that until answers begin to come late, which shows that the line is full.

use std::collections::VecDeque;
use std::time::Duration;

use mq_protocol::frame::ChannelTerms;

use crate::measuring::fading;
use crate::pacing::{Pacer, TICK};
use crate::time::Time;

const WINDOW_BYTES: (u64, u64) = (16 << 10, 4 << 20);
/// Added to two round trips, for syncs and timers that are late.
const SLACK: Duration = Duration::from_millis(100);
/// Under a cap, a frame is worth this much of it, and twice as much is made ready.
const FRAME_TIME: Duration = Duration::from_millis(100);

/// A message that is stamped and not answered.
#[derive(Clone, Copy, Debug)]
struct Carried {
    cost: u64,
    taken: Time,
    /// When it was last sent, unless it has yet to be.
    sent: Option<Time>,
}

/// The messages that one frame has answered.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Crossing {
    pub(crate) count: u64,
    pub(crate) cost: u64,
    /// When the first and the last were taken.
    pub(crate) taken: (Time, Time),
}

#[derive(Debug)]
pub(crate) struct Flow {
    messages: Option<Pacer>,
    pub(super) bytes: Option<Pacer>,
    /// From the first unanswered one on.
    carried: VecDeque<Carried>,
    held_bytes: u64,
    /// How many of those have ever been sent, and the cost of the rest.
    sent: usize,
    unsent_bytes: u64,
    /// The cost of what was confirmed lately, and as of when.
    confirmed: (f64, Time),
    /// The bytes on the wire for each byte of cost.
    density: f64,
    /// What it took to open the stream, and the least that a message has taken.
    pub(super) greeting: Duration,
    pub(crate) round_trip: Option<Duration>,
    /// Whether the latest answer took no more than a quarter longer than that.
    is_line_clear: bool,
}

impl Flow {
    pub(super) fn new(terms: ChannelTerms) -> Self {
        Self {
            messages: terms.max_rate.map(Pacer::new),
            bytes: terms.bandwidth.map(Pacer::new),
            carried: VecDeque::new(),
            held_bytes: 0,
            sent: 0,
            unsent_bytes: 0,
            confirmed: (0.0, Time::default()),
            density: 1.0,
            greeting: Duration::ZERO,
            round_trip: None,
            is_line_clear: true,
        }
    }

    pub(crate) fn len(&self) -> u64 {
        self.carried.len() as u64
    }

    pub(crate) fn held_bytes(&self) -> u64 {
        self.held_bytes
    }

    fn span(&self) -> Duration {
        2 * self.round_trip.unwrap_or(self.greeting) + SLACK
    }

    fn lately_confirmed(&self, now: Time) -> f64 {
        self.confirmed.0 * fading(now.since(self.confirmed.1), self.span())
    }

    /// The cost of what its own bandwidth, and one that it shares, let pass in this time.
    fn allowed_in(&self, span: Duration, shared: Option<Pacer>) -> Option<u64> {
        let bytes = [self.bytes, shared].into_iter().flatten().map(|pacer| pacer.amount_in(span)).min()?;
        Some(((bytes as f64 / self.density) as u64).max(1))
    }

    pub(super) fn frame_bytes(&self, shared: Option<Pacer>) -> usize {
        self.allowed_in(FRAME_TIME, shared).unwrap_or(u64::MAX).try_into().unwrap_or(usize::MAX)
    }

    pub(crate) fn wants_more(&self, shared: Option<Pacer>, now: Time) -> bool {
        let (ahead, unsent) = (2 * FRAME_TIME, (self.carried.len() - self.sent) as u64);
        let has_enough_ready = self.allowed_in(ahead, shared).is_some_and(|ready| self.unsent_bytes >= ready)
            || self.messages.is_some_and(|pacer| unsent >= pacer.amount_in(ahead));
        // A stated rate is taken at its word, and spares the link its slow start.
        let stated = self.allowed_in(self.span() + ahead, shared).unwrap_or(0);
        let earned = self.lately_confirmed(now) as u64 * if self.is_line_clear { 2 } else { 1 };
        let has_room = self.held_bytes < stated.max(WINDOW_BYTES.0 + earned)
            || self.messages.is_some_and(|pacer| self.len() < pacer.amount_in(self.span() + ahead));
        has_room && !has_enough_ready && self.held_bytes < WINDOW_BYTES.1
    }

    pub(crate) fn take(&mut self, cost: u64, now: Time) {
        self.carried.push_back(Carried { cost, taken: now, sent: None });
        self.held_bytes += cost;
        self.unsent_bytes += cost;
    }

    /// Lets one more message go if its rate allows that now. If not, says when to ask again.
    pub(crate) fn pace(&mut self, now: Time) -> Result<(), Time> {
        let Some(pacer) = &mut self.messages else { return Ok(()) };
        if now < pacer.ready_at() {
            return Err(pacer.ready_at().max(now + TICK));
        }
        pacer.spend(1, now);
        Ok(())
    }

    /// Those at these places have left, in a frame of so many bytes.
    pub(super) fn send(&mut self, places: std::ops::Range<usize>, wire_bytes: u64, now: Time) {
        let mut cost = 0;
        self.sent = self.sent.max(places.end);
        for carried in self.carried.range_mut(places) {
            cost += carried.cost;
            self.unsent_bytes -= carried.sent.replace(now).map_or(carried.cost, |_| 0);
        }
        self.density += (wire_bytes as f64 / cost as f64 - self.density) / 4.0;
        self.bytes.iter_mut().for_each(|pacer| pacer.spend(wire_bytes, now));
    }

    /// Whether so many have been sent, and can therefore be answered.
    pub(super) fn has_sent(&self, count: u64) -> bool {
        count <= self.sent as u64
    }

    /// When the first unanswered message was sent, and its cost.
    pub(super) fn awaited(&self) -> Option<(Time, u64)> {
        self.carried.front().and_then(|first| Some((first.sent?, first.cost)))
    }

    /// The first so many, which were sent, have their answers.
    pub(super) fn confirm(&mut self, count: usize, now: Time) -> Option<Crossing> {
        let (first, last) = (*self.carried.front()?, *self.carried.get(count.checked_sub(1)?)?);
        let cost = self.carried.drain(..count).map(|carried| carried.cost).sum();
        (self.sent, self.held_bytes) = (self.sent - count, self.held_bytes - cost);
        self.confirmed = (self.lately_confirmed(now) + cost as f64, now);
        let took = last.sent.map(|sent| now.since(sent));
        self.round_trip = self.round_trip.into_iter().chain(took).min();
        self.is_line_clear = took <= self.round_trip.map(|least| least + least / 4);
        Some(Crossing { count: count as u64, cost, taken: (first.taken, last.taken) })
    }

    /// For how long they took up the line, if its capacity is stated.
    pub(crate) fn time_for(&self, crossing: &Crossing, shared: Option<Pacer>) -> Option<Duration> {
        let wire_bytes = (crossing.cost as f64 * self.density) as u64;
        let by_bytes = [self.bytes, shared].into_iter().flatten().map(|pacer| pacer.time_for(wire_bytes));
        by_bytes.chain(self.messages.map(|pacer| pacer.time_for(crossing.count))).max()
    }
}
