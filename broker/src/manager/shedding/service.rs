//! Tells a consumer's work on a message from the message's wait in its prefetch buffer.
//!
//! Work can start once the message has been sent and a server is free, and ends with its verdict. So no client has
//! to report anything.

use std::collections::VecDeque;
use std::time::Duration;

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
    pub(super) first_taken: Time,
    pub(super) last_taken: Time,
}

impl Service {
    pub(crate) fn at(now: Time) -> Self {
        Self { now, count: 0, work: Duration::ZERO, first_taken: now, last_taken: Time::default() }
    }

    /// Adds a message that left the backlog at `taken`, and on which work could begin at `started`.
    pub(crate) fn add(&mut self, taken: Time, started: Time) {
        self.count += 1;
        self.work += self.now.since(started);
        (self.first_taken, self.last_taken) = (self.first_taken.min(taken), self.last_taken.max(taken));
    }
}
