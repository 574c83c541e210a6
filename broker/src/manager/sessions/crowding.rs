//! Paces loads, saves and evictions when the sessions' RAM is short. A session can leave only once it is saved.

use std::time::Duration;

use super::residence::SessionRoster;
use crate::time::Time;

/// When every session in RAM is busy, they are not asked again for this long.
const PAUSE: Duration = Duration::from_millis(20);

/// How soon the sessions need a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::manager) enum Urge {
    Now,
    /// They take more RAM than they may.
    Tight,
    /// One is idle from this time on, and cannot leave RAM until it is saved.
    From(Time),
    None,
}

/// So many sessions and bytes.
pub(super) type Room = (u64, u64);

#[derive(Debug, Default)]
pub(super) struct Crowding {
    /// Whether loads wait for a checkpoint to make room.
    is_starved: bool,
    /// Whether one has just done what it could. They go ahead then, or busy sessions could keep them out for good.
    is_relieved: bool,
    /// What has come since the last checkpoint, and what all took then.
    bytes_arrived: u64,
    bytes_saved: u64,
    /// What dossiers have grown by since they could last leave, and how much of that is being saved, and is saved.
    bytes_filed: u64,
    bytes_filed_saving: u64,
    bytes_filed_saved: u64,
    evict_after: Time,
    evict_at: Option<Time>,
    save_at: Option<Time>,
}

impl Crowding {
    pub(super) fn arrived(&mut self, bytes: u64) {
        self.bytes_arrived += bytes;
    }

    pub(super) fn filed(&mut self, bytes: u64) {
        self.bytes_filed += bytes;
    }

    /// Whether dossiers must be saved before they grow any more.
    pub(super) fn is_overfiled(&self, batch_bytes: u64) -> bool {
        self.bytes_filed >= batch_bytes
    }

    /// The saved dossiers have had their chance to leave. Says whether any were waited for.
    pub(super) fn resume_filing(&mut self) -> bool {
        self.bytes_filed -= self.bytes_filed_saved;
        std::mem::take(&mut self.bytes_filed_saved) > 0
    }

    pub(super) fn saving(&mut self, roster: &SessionRoster) {
        self.bytes_filed_saving = self.bytes_filed - self.bytes_filed_saved;
        (self.is_starved, self.bytes_arrived, self.bytes_saved) = (false, 0, roster.bytes());
    }

    pub(super) fn saved(&mut self) {
        self.bytes_filed_saved += std::mem::take(&mut self.bytes_filed_saving);
        self.is_relieved = true;
    }

    /// `batch_bytes` of new sessions are worth a checkpoint of their own.
    pub(super) fn urge(&self, roster: &SessionRoster, batch_bytes: u64) -> Urge {
        let unsaved = self.bytes_arrived.max(self.bytes_filed - self.bytes_filed_saved);
        if self.is_starved || unsaved >= batch_bytes {
            Urge::Now
        } else if is_overfull(roster, (0, 0)) {
            // Those that the last checkpoint did not free are busy, and saving them often would free no more.
            let has_grown =
                self.bytes_arrived > 0 || roster.bytes() > self.bytes_saved + self.bytes_saved / 4;
            if has_grown { Urge::Tight } else { Urge::From(Time::default()) }
        } else {
            self.save_at.map_or(Urge::None, Urge::From)
        }
    }

    /// Whether a load that needs this room may start, which it then must.
    pub(super) fn admits(&mut self, roster: &SessionRoster, (count, bytes): Room, can_save: bool) -> bool {
        self.is_starved =
            can_save && roster.unsaved() > 0 && !self.is_relieved && !roster.has_room(count, bytes);
        self.is_relieved = false;
        !self.is_starved
    }

    pub(super) fn may_evict(&mut self, now: Time) -> bool {
        let may = self.evict_after <= now || self.is_relieved;
        if !may {
            self.evict_at = Some(self.evict_after);
        }
        may
    }

    /// An eviction that wanted this room is over, and may have found sessions too busy to go.
    pub(super) fn evicted(&mut self, roster: &mut SessionRoster, room: Room, some_are_busy: bool, now: Time) {
        if some_are_busy && is_overfull(roster, room) {
            (self.evict_after, self.is_relieved) = (now + PAUSE, self.is_relieved && room.0 > 0);
        }
        let is_paused = is_overfull(roster, (0, 0)) && now < self.evict_after;
        self.evict_at = if is_paused { Some(self.evict_after) } else { roster.evict_at().map(Time::at) };
        self.save_at = roster.save_at().map(Time::at);
    }

    pub(super) fn wake_at(&self) -> Option<Time> {
        self.evict_at
    }
}

fn is_overfull(roster: &SessionRoster, (count, bytes): Room) -> bool {
    !roster.has_room(count, bytes) || roster.has_too_many_ready()
}
