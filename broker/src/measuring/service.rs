//! Tells a consumer's work on a message from the message's wait in its prefetch buffer.
//!
//! Work can start once the message has been sent and a server is free, and ends with its verdict. So no client has
//! to report anything.

use std::collections::VecDeque;
use std::time::Duration;

use super::averages::Usual;
use crate::time::Time;

/// When each of a pool's servers last finished, the earliest first.
#[derive(Debug)]
pub(crate) struct Servers(VecDeque<Time>);

impl Servers {
    pub(crate) fn new(count: u64) -> Self {
        Self(vec![Time::default(); count as usize].into())
    }

    /// One has finished a message. Gives the time since which it was free for that.
    pub(crate) fn finish(&mut self, now: Time) -> Time {
        let free = self.0.pop_front().unwrap_or_default();
        self.0.push_back(now);
        free
    }
}

/// The verdicts that came together.
#[derive(Debug)]
pub(crate) struct Service {
    pub(super) now: Time,
    pub(super) count: u64,
    pub(super) work: Duration,
    /// When the first and the last of their messages left the backlog.
    first_taken: Time,
    pub(super) last_taken: Time,
}

impl Service {
    pub(crate) fn at(now: Time) -> Self {
        Self { now, count: 0, work: Duration::ZERO, first_taken: now, last_taken: Time::default() }
    }

    /// So many messages took this much work, and the first and the last were to be had at these times.
    pub(crate) fn of(count: u64, work: Duration, (first_taken, last_taken): (Time, Time), now: Time) -> Self {
        Self { now, count, work, first_taken, last_taken }
    }

    /// Adds a message that left the backlog at `taken`, and on which work could begin at `started`.
    pub(crate) fn add(&mut self, taken: Time, started: Time) {
        self.count += 1;
        self.work += self.now.since(started);
        (self.first_taken, self.last_taken) = (self.first_taken.min(taken), self.last_taken.max(taken));
    }
}

/// How fast a consumer, or all of a queue's together, gives verdicts while it has work.
#[derive(Debug, Default)]
pub(crate) struct Pace {
    gaps: Usual,
    pub(crate) verdicts: u64,
    pub(crate) last_verdict: Time,
    /// How many came together then.
    pub(crate) last_batch: u64,
}

impl Pace {
    pub(crate) fn add(&mut self, &Service { now, count, first_taken, .. }: &Service) {
        if count > 0 {
            self.gaps.add(now.since(first_taken.max(self.last_verdict)), count, now);
            (self.verdicts, self.last_verdict, self.last_batch) = (self.verdicts + count, now, count);
        }
    }

    /// How many it gives in this time, of which a pool may spend some on other queues.
    pub(crate) fn within(&self, span: Duration) -> Option<f64> {
        self.gaps.get().map(|gap| span.as_secs_f64() / gap.max(1e-9))
    }
}
