//! Keeps track of the wall clock, which serves only to tell the next start how long the broker was down.

use super::Manager;
use super::commons::Obstacle;
use crate::format::Record;
use crate::time::{Time, WallTime};

/// A smaller change of the wall clock is the drift that its synchronisation causes.
const JUMP_MICROS: u64 = 2_000_000;
/// More than a `Clock` record takes.
const RECORD_BYTES: usize = 64;

#[derive(Debug, Default)]
pub(super) struct WallClock {
    /// Wall time minus the manager's time, in microseconds.
    pub(super) offset: i64,
    /// Whether the log has yet to hear of it.
    is_news: bool,
}

impl Manager {
    pub(crate) fn set_time(&mut self, now: Time, wall: WallTime) {
        self.commons.now = self.commons.now.max(now);
        let offset = wall.offset_from(self.commons.now);
        if offset.abs_diff(self.wall_clock.offset) >= JUMP_MICROS {
            let seconds = offset.saturating_sub(self.wall_clock.offset) / 1_000_000;
            tracing::warn!(seconds, "the wall clock jumped; order, expiry and delays do not depend on it");
            self.set_wall_offset(offset);
        }
    }

    /// Moves the manager's time on by its downtime.
    pub(super) fn resume(&mut self, wall: WallTime) {
        self.commons.now = wall.resume(self.commons.now, self.wall_clock.offset);
        self.set_wall_offset(wall.offset_from(self.commons.now));
    }

    fn set_wall_offset(&mut self, offset: i64) {
        self.wall_clock.is_news |= offset != self.wall_clock.offset;
        (self.wall_clock.offset, self.checkpoints.meta_changed) = (offset, true);
    }

    /// Logs a new offset ahead of all that is timed by it. By the old one, a start after a crash would count
    /// time that passed before those messages came, and expire them early.
    pub(super) fn log_wall_clock(&mut self) {
        if self.wall_clock.is_news
            && self.stopping.is_none()
            && !matches!(self.commons.can_log(RECORD_BYTES, true), Err(Obstacle::Full(_)))
        {
            self.log_wall_clock_regardless();
        }
    }

    /// The same for a record that does not wait for room, as messages do.
    pub(super) fn log_wall_clock_regardless(&mut self) {
        if std::mem::take(&mut self.wall_clock.is_news) {
            let (time, wall_offset) = (self.commons.now, self.wall_clock.offset);
            self.commons.journal.append(&Record::Clock { time, wall_offset, extensions: Vec::new() }, &[]);
        }
    }
}
