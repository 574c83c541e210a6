//! Maps a manager's time to the monotonic clock.

use std::time::Duration;

use tokio::time::Instant;

use crate::time::Time;

const MAX_SLEEP: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct Clock {
    started: Instant,
    time_then: Time,
}

impl Clock {
    pub(super) fn starting_at(time: Time) -> Self {
        Self { started: Instant::now(), time_then: time }
    }

    pub(super) fn now(&self) -> Time {
        self.time_then + self.started.elapsed()
    }

    /// When to wake for a manager's time. Waking now and then in any case lets it notice a wall clock that jumps.
    pub(super) fn alarm(&self, time: Option<Time>, now: Time) -> Instant {
        self.started + time.unwrap_or(Time::NEVER).min(now + MAX_SLEEP).since(self.time_then)
    }
}
