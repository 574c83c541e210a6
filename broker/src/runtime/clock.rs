//! Maps a manager's time to the monotonic clock, and notices when the wall clock jumps.

use std::time::Duration;

use tokio::time::Instant;

use crate::time::{Time, WallTime};

/// Smaller differences are the drift that clock synchronisation causes.
const JUMP_MICROS: u64 = 2_000_000;
const MAX_SLEEP: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct Clock {
    started: (Instant, Time),
    wall_offset: i64,
}

impl Clock {
    pub(super) fn starting_at(time: Time) -> Self {
        Self { started: (Instant::now(), time), wall_offset: WallTime::now().offset_from(time) }
    }

    pub(super) fn now(&self) -> Time {
        self.started.1 + self.started.0.elapsed()
    }

    /// When to wake for a manager's time. Waking now and then in any case lets a jump be noticed.
    pub(super) fn alarm(&self, time: Option<Time>, now: Time) -> Instant {
        self.started.0 + time.unwrap_or(Time::NEVER).min(now + MAX_SLEEP).since(self.started.1)
    }

    /// The new offset of wall time, if it has jumped.
    pub(super) fn jump(&mut self, now: Time) -> Option<i64> {
        let offset = WallTime::now().offset_from(now);
        (offset.abs_diff(self.wall_offset) >= JUMP_MICROS).then(|| {
            let seconds = offset.saturating_sub(self.wall_offset) / 1_000_000;
            tracing::warn!(seconds, "the wall clock jumped; order, expiry and delays do not depend on it");
            self.wall_offset = offset;
            offset
        })
    }
}
