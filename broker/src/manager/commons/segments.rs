//! Tracks what each log segment still holds, and decides which to make, pack and retire.
//!
//! Space is reclaimed by what the last checkpoint saved and never by later knowledge, since recovery starts
//! from that checkpoint.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mq_log::SegmentFile;

use crate::format::{Row, SegmentUse};
use crate::manager::io::{DiskFault, Upkeep};
use crate::time::Time;

/// The empty segments that messages may not enter, so that consumers can go on when the disk is full.
const RESERVE: u32 = 2;
const READY: u32 = RESERVE + 1;
/// Dead segments wait to be recycled, since blocks that were written before sync faster. These are the limits.
const MAX_DEAD: usize = 4;
const KEEP_DEAD: Duration = Duration::from_secs(1);
/// Removing a file can stall every sync on its disk. While the log is in use, a pause so many times as long follows.
const DISCARD_PAUSE: u32 = 200;
const MAX_DISCARD_PAUSE: Duration = Duration::from_secs(2);
/// A segment that lost a message more recently is probably being drained, and not worth packing.
const SETTLED: Duration = Duration::from_millis(500);
const MIN_PACK_GAIN: u64 = 4 << 10;
const RETRY: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
struct Segment {
    file_bytes: u64,
    live: SegmentUse,
    /// As the last checkpoint had it.
    saved: SegmentUse,
    /// The records that sessions held then, which only the store can count.
    shared: SegmentUse,
    changed_at: Time,
    /// Spares every message a search of [`Segments::changed`].
    changed: bool,
    /// Whether recycling it has failed, so that it can only be removed.
    is_spoilt: bool,
}

/// Whether messages may enter a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Room {
    Now,
    Soon,
    None,
}

/// How short of disk the manager is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pressure {
    None,
    /// The alarm is up. It takes one segment more to clear it than it took to stay clear.
    Alarm,
    /// The store has no room for the checkpoint that would free the log, so the log gives it some.
    Store,
}

#[derive(Debug)]
pub(crate) struct Segments {
    all: BTreeMap<u32, Segment>,
    /// Those whose use differs from what the last checkpoint took.
    changed: BTreeSet<u32>,
    /// The first in which sessions have let go of a record since then.
    first_unshared: Option<u32>,
    shared_bytes: u64,
    /// Those that nothing needs, now or after a crash.
    dead: BTreeSet<u32>,
    /// Those that may be worth packing.
    sparse: BTreeSet<u32>,
    last: u32,
    /// Recovery reads this segment and the later ones.
    checkpointed: u32,
    segment_bytes: u64,
    budget: u64,
    log_bytes: u64,
    store_bytes: u64,
    upkeep: Option<Upkeep>,
    packing: Option<u32>,
    discarding: Option<u32>,
    discard_began: Time,
    discard_after: Time,
    grown_at: Time,
    /// Why the log could not grow, and when to try again.
    refusal: Option<(DiskFault, Time)>,
    pack_after: Time,
    pack_failed: bool,
    /// Whether a backup reads the files, which must then not be written again.
    pub(crate) is_pinned: bool,
}

impl Segments {
    pub(crate) fn new(files: &[SegmentFile], last: u32, segment_bytes: u32, budget: Option<u64>) -> Self {
        let segment =
            |file: &SegmentFile| (file.segment, Segment { file_bytes: file.bytes, ..Segment::default() });
        Self {
            all: files.iter().map(segment).collect(),
            changed: BTreeSet::new(),
            first_unshared: None,
            shared_bytes: 0,
            dead: BTreeSet::new(),
            sparse: BTreeSet::new(),
            last,
            checkpointed: 0,
            segment_bytes: segment_bytes.into(),
            budget: budget.unwrap_or(u64::MAX),
            log_bytes: files.iter().map(|file| file.bytes).sum(),
            store_bytes: 0,
            upkeep: None,
            packing: None,
            discarding: None,
            discard_began: Time::default(),
            discard_after: Time::default(),
            grown_at: Time::default(),
            refusal: None,
            pack_after: Time::default(),
            pack_failed: false,
            is_pinned: false,
        }
    }

    pub(crate) fn restore(&mut self, number: u32, saved: SegmentUse) {
        self.all.entry(number).or_default().live = saved;
    }

    pub(crate) fn last(&self) -> u32 {
        self.last
    }

    pub(crate) fn disk_bytes(&self) -> u64 {
        self.log_bytes + self.store_bytes
    }

    pub(crate) fn is_in_use(&self, number: u32) -> bool {
        self.all.get(&number).is_some_and(|segment| segment.live.entries + segment.shared.entries > 0)
    }

    /// The bytes of the records that sessions held at the last checkpoint.
    pub(crate) fn shared_bytes(&self) -> u64 {
        self.shared_bytes
    }

    /// A session has let go of a record that the store knows it to hold.
    pub(crate) fn unshared(&mut self, row: &Row, now: Time) {
        let number = row.position.segment();
        self.all.entry(number).and_modify(|segment| segment.changed_at = now);
        self.first_unshared = Some(self.first_unshared.map_or(number, |first| first.min(number)));
    }

    pub(crate) fn retain(&mut self, row: &Row, now: Time) {
        let live = self.touch(row, now);
        (live.entries, live.bytes) = (live.entries + 1, live.bytes + row.log_bytes());
    }

    pub(crate) fn release(&mut self, row: &Row, now: Time) {
        let live = self.touch(row, now);
        (live.entries, live.bytes) =
            (live.entries.saturating_sub(1), live.bytes.saturating_sub(row.log_bytes()));
    }

    fn touch(&mut self, row: &Row, now: Time) -> &mut SegmentUse {
        let number = row.position.segment();
        let segment = self.all.entry(number).or_default();
        segment.changed_at = now;
        if !std::mem::replace(&mut segment.changed, true) {
            self.changed.insert(number);
        }
        &mut segment.live
    }

    pub(crate) fn room_in(&self, segment: u32) -> Room {
        if segment + RESERVE <= self.last {
            Room::Now
        } else if self.refusal.is_none() && (self.can_grow() || self.is_freeing()) {
            Room::Soon
        } else {
            Room::None
        }
    }

    fn is_freeing(&self) -> bool {
        self.upkeep.is_some() || !self.dead.is_empty() || (!self.sparse.is_empty() && !self.pack_failed)
    }

    /// Whether the log cannot get the segments that it wants.
    pub(crate) fn is_tight(&self, current: u32) -> bool {
        self.last <= current + READY && self.dead.is_empty() && (self.refusal.is_some() || !self.can_grow())
    }

    pub(crate) fn refusal(&self) -> Option<&DiskFault> {
        self.refusal.as_ref().map(|(fault, _)| fault)
    }

    /// The store may double in size, and packing needs room for a copy.
    fn can_grow(&self) -> bool {
        self.log_bytes + 2 * self.store_bytes + 2 * self.segment_bytes <= self.budget
    }

    /// Whether a checkpoint now would let space be reclaimed.
    pub(crate) fn would_gain(&self, current: u32) -> bool {
        let shrunk =
            |number| self.all.get(number).is_some_and(|segment| segment.live.bytes < segment.saved.bytes);
        self.checkpointed < current
            || self.first_unshared.is_some_and(|first| first < current)
            || self.changed.range(..current).any(shrunk)
    }

    pub(crate) fn save(&mut self) -> Vec<(u32, Option<SegmentUse>)> {
        self.first_unshared = None;
        let mut live = |number| {
            let segment = self.all.get_mut(&number)?;
            segment.changed = false;
            (segment.live.entries > 0).then_some(segment.live)
        };
        std::mem::take(&mut self.changed).into_iter().map(|number| (number, live(number))).collect()
    }

    /// A checkpoint with these uses, whose position lies in this segment, is now in the store.
    pub(crate) fn saved(
        &mut self,
        uses: &[(u32, Option<SegmentUse>)],
        shared: &[(u32, SegmentUse)],
        checkpointed: u32,
        store_bytes: u64,
    ) {
        for &(number, now) in shared {
            let before = std::mem::replace(&mut self.all.entry(number).or_default().shared, now);
            self.shared_bytes = self.shared_bytes - before.bytes + now.bytes;
        }
        for (number, saved) in uses {
            self.all.entry(*number).and_modify(|segment| segment.saved = saved.unwrap_or_default());
        }
        let passed =
            self.all.range(self.checkpointed.min(checkpointed)..checkpointed).map(|(&number, _)| number);
        let changed = uses.iter().map(|(number, _)| *number).chain(shared.iter().map(|(number, _)| *number));
        let news: Vec<u32> = passed.chain(changed).collect();
        for number in news.into_iter().filter(|&number| number < checkpointed) {
            match self.all.get(&number) {
                Some(segment) if segment.saved.entries + segment.shared.entries == 0 => {
                    self.sparse.remove(&number);
                    self.dead.insert(number);
                }
                Some(segment) if segment.is_emptier_than(7) => drop(self.sparse.insert(number)),
                _ => {}
            }
        }
        (self.checkpointed, self.store_bytes) = (checkpointed, store_bytes);
    }

    /// The next change to the set of segments, when the log's end is in `current`.
    pub(crate) fn next_upkeep(&mut self, current: u32, pressure: Pressure, now: Time) -> Option<Upkeep> {
        if self.upkeep.is_some() {
            return None;
        }
        let ahead = match pressure {
            Pressure::None => READY,
            Pressure::Alarm => READY + 1,
            Pressure::Store => 1,
        };
        let wanted = self.last < current + ahead;
        if !wanted && pressure != Pressure::Store {
            self.refusal = None;
        }
        let may_try = self.refusal.as_ref().is_none_or(|(_, retry_at)| *retry_at <= now);
        // Verdicts must reach the log even past the budget, or nothing could ever free it.
        let allowed = self.can_grow() || self.last <= current;
        self.upkeep = match self.first_dead() {
            Some(number) if wanted && self.is_whole(number) && !self.is_pinned => {
                Some(Upkeep::Recycle(number))
            }
            Some(number) if wanted || pressure == Pressure::Store => Some(Upkeep::Remove(number)),
            _ if wanted && allowed && may_try => Some(Upkeep::Extend),
            _ if self.last > current + ahead && may_try => Some(Upkeep::Shorten),
            _ => None,
        };
        self.upkeep
    }

    /// The next dead segment to remove at leisure. That takes milliseconds, for which the writer is not to stop.
    pub(crate) fn next_discard(&mut self, is_in_use: bool, now: Time) -> Option<u32> {
        if self.upkeep.is_some() || self.discarding.is_some() || (is_in_use && now < self.discard_after) {
            return None;
        }
        let surplus = self.dead.len() > MAX_DEAD || self.grown_at + KEEP_DEAD <= now;
        self.discarding = self.first_dead().filter(|&number| surplus || !self.is_whole(number));
        self.discard_began = now;
        self.discarding
    }

    fn first_dead(&self) -> Option<u32> {
        self.dead.iter().copied().find(|&number| ![self.packing, self.discarding].contains(&Some(number)))
    }

    fn is_whole(&self, number: u32) -> bool {
        self.all.get(&number).is_some_and(|old| old.file_bytes == self.segment_bytes && !old.is_spoilt)
    }

    pub(crate) fn discarded(&mut self, number: u32, now: Time) {
        self.discarding = None;
        self.discard_after =
            now + now.since(self.discard_began).saturating_mul(DISCARD_PAUSE).min(MAX_DISCARD_PAUSE);
        self.refusal.iter_mut().for_each(|(_, retry_at)| *retry_at = now);
        self.forget(number);
    }

    /// A file that would not go is found again at the next start.
    fn forget(&mut self, number: u32) {
        self.dead.remove(&number);
        self.log_bytes -= self.all.remove(&number).map_or(0, |segment| segment.file_bytes);
    }

    pub(crate) fn kept(&mut self, upkeep: Upkeep, last: u32, result: Result<(), DiskFault>, now: Time) {
        self.upkeep = None;
        match upkeep {
            Upkeep::Recycle(number) if result.is_err() => {
                self.all.entry(number).and_modify(|segment| segment.is_spoilt = true);
            }
            Upkeep::Recycle(number) | Upkeep::Remove(number) => self.forget(number),
            Upkeep::Extend | Upkeep::Shorten => {}
        }
        if last < self.last {
            self.forget(self.last);
        }
        for number in self.last + 1..=last {
            self.all.entry(number).or_default().file_bytes = self.segment_bytes;
            self.log_bytes += self.segment_bytes;
            self.grown_at = now;
        }
        self.last = last;
        self.refusal = result.err().map(|fault| (fault, now + RETRY));
    }

    /// The next segment to pack.
    pub(crate) fn next_pack(&mut self, current: u32, now: Time) -> Option<u32> {
        if self.packing.is_some() || now < self.pack_after {
            return None;
        }
        let tight = self.is_tight(current);
        let ripe = |segment: &Segment| {
            tight
                || (segment.is_emptier_than(4)
                    && segment.live == segment.saved
                    && segment.changed_at + SETTLED <= now)
        };
        self.packing = self.sparse.iter().copied().find(|number| self.all.get(number).is_some_and(ripe));
        if self.packing.is_none() {
            self.pack_after = now + SETTLED;
        }
        self.packing
    }

    pub(crate) fn packed(&mut self, number: u32, file_bytes: Option<u64>, now: Time) {
        (self.packing, self.pack_failed) = (None, file_bytes.is_none());
        let Some((segment, file_bytes)) = self.all.get_mut(&number).zip(file_bytes) else {
            self.pack_after = now + RETRY;
            return;
        };
        self.sparse.remove(&number);
        self.log_bytes = self.log_bytes - segment.file_bytes + file_bytes;
        segment.file_bytes = file_bytes;
    }

    pub(crate) fn is_recycling(&self) -> bool {
        matches!(self.upkeep, Some(Upkeep::Recycle(_)))
    }

    pub(crate) fn is_working(&self) -> bool {
        self.upkeep.is_some() || self.packing.is_some() || self.discarding.is_some()
    }

    /// The times at which there may be more to do.
    pub(crate) fn deadlines(&self) -> [Option<Time>; 4] {
        let retry = self.refusal.as_ref().map(|(_, retry_at)| *retry_at);
        let remove = self.dead.first().map(|_| self.grown_at + KEEP_DEAD);
        [retry, remove, remove.and(Some(self.discard_after)), self.sparse.first().map(|_| self.pack_after)]
    }
}

impl Segment {
    /// Whether it is less than so many eighths full, and packing would free enough to be worth a file.
    fn is_emptier_than(&self, eighths: u64) -> bool {
        let bytes = self.saved.bytes + self.shared.bytes;
        bytes * 8 < self.file_bytes * eighths && bytes + MIN_PACK_GAIN <= self.file_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_log_pauses_between_removals_and_an_idle_one_does_not() {
        let (mut segments, at) = (Segments::new(&[], 0, 1 << 20, None), |millis: u64| Time(1000 * millis));
        segments.kept(Upkeep::Extend, 20, Ok(()), at(0));
        segments.saved(&[], &[], 20, 0);

        assert_eq!(segments.next_discard(true, at(0)), Some(1));
        segments.discarded(1, at(2));
        assert_eq!(segments.next_discard(true, at(401)), None);
        assert_eq!(segments.next_discard(true, at(402)), Some(2));
        segments.discarded(2, at(502));
        assert_eq!(segments.next_discard(true, at(2501)), None);
        assert_eq!(segments.next_discard(true, at(2502)), Some(3));
        segments.discarded(3, at(2602));
        assert_eq!(segments.next_discard(false, at(2602)), Some(4));
    }

    #[test]
    fn a_segment_that_could_not_be_recycled_is_removed() {
        let (mut segments, now) = (Segments::new(&[], 0, 1 << 20, None), Time(0));
        segments.kept(Upkeep::Extend, 2, Ok(()), now);
        segments.saved(&[], &[], 2, 0);
        assert_eq!(segments.next_upkeep(2, Pressure::None, now), Some(Upkeep::Recycle(1)));
        segments.kept(Upkeep::Recycle(1), 2, Err(DiskFault::Passing("too many open files".into())), now);
        assert_eq!(segments.disk_bytes(), 2 << 20);
        assert_eq!(segments.next_upkeep(2, Pressure::None, now), Some(Upkeep::Remove(1)));
    }
}
