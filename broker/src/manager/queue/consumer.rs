//! What a queue knows of one consumer.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use mq_log::Position;

use crate::format::{EntryId, Row};
use crate::manager::commons::Commons;
use crate::manager::fifo_map::FifoMap;
use crate::manager::io::delivery_cost;
use crate::measuring::Pace;
use crate::time::Time;

/// The bytes that may be on their way to one consumer.
pub(super) const WINDOW_BYTES: u64 = 256 << 10;

/// A message that is meant for a consumer, and waits for its body or for the sync of its attempt count.
#[derive(Debug)]
pub(super) struct Staged {
    pub(super) id: EntryId,
    pub(super) cost: u64,
    pub(super) gate: Position,
    pub(super) source: Source,
    pub(super) since: Time,
}

/// Where a staged message's body comes from.
#[derive(Debug)]
pub(super) enum Source {
    Queue,
    Log(Position),
    Read(Bytes),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Unsettled {
    pub(super) id: EntryId,
    /// When it left the backlog, and when it left for the consumer.
    pub(super) taken: Time,
    pub(super) sent: Time,
}

#[derive(Debug, Default)]
pub(super) struct Consumer {
    pub(super) credit: u64,
    pub(super) staged: VecDeque<Staged>,
    /// The staged messages that have their share of the window. They come before the others.
    pub(super) cleared: VecDeque<Staged>,
    /// By tag.
    pub(super) unsettled: FifoMap<u64, Unsettled>,
    pub(super) next_tag: u64,
    /// The cost of what is cleared, or sent and not yet flushed.
    pub(super) under_way: u64,
    pub(super) reading: bool,
    /// Its most suspect message, and how many it may have while it has that.
    pub(super) suspect: Option<(EntryId, usize)>,
    /// Whether it let a lease run out without reading, and has not read since.
    pub(super) clogged: bool,
    /// Whether it has asked for no more deliveries.
    pub(super) stopped: bool,
    pub(super) pace: Pace,
    /// It has been seen to finish a delivery ahead of so many earlier ones, so it works on more than that at once.
    pub(super) overtaken: u32,
}

impl Consumer {
    pub(super) fn shrink(&mut self) {
        if self.holds() == 0 {
            (self.staged, self.cleared, self.unsettled) = Default::default();
        }
    }

    /// Sets a message aside for it, whose body may be in RAM.
    #[inline]
    pub(super) fn stage(&mut self, row: &Row, has_body: bool, now: Time) {
        let source = if has_body || !row.is_logged() { Source::Queue } else { Source::Log(row.position) };
        let cost = delivery_cost(row.bytes as usize);
        self.staged.push_back(Staged { id: row.id, cost, gate: row.position, source, since: now });
        self.credit -= 1;
    }

    /// A cleared message of this cost is not sent after all.
    pub(super) fn withdraw(&mut self, cost: u64, commons: &mut Commons) {
        (self.credit, self.under_way) = (self.credit + 1, self.under_way - cost);
        commons.budget.deliveries -= cost;
    }

    pub(super) fn has_unsent(&self) -> bool {
        !self.staged.is_empty() || !self.cleared.is_empty()
    }

    pub(super) fn holds(&self) -> usize {
        self.staged.len() + self.cleared.len() + self.unsettled.len()
    }

    pub(super) fn wants_more(&self) -> bool {
        self.credit > 0 && !self.stopped && !self.clogged
    }

    /// Since when messages have waited behind others that the consumer has not read.
    pub(super) fn behind_since(&self) -> Option<Time> {
        self.staged
            .front()
            .filter(|_| self.cleared.is_empty() && self.under_way > 0)
            .map(|staged| staged.since)
    }

    /// It is about to settle this delivery.
    pub(super) fn note_overtaking(&mut self, tag: u64) {
        let is_further = self.unsettled.get(tag).is_some()
            && self.unsettled.iter().nth(self.overtaken as usize).is_some_and(|(earlier, _)| earlier < tag);
        self.overtaken += u32::from(is_further);
    }

    /// Takes out the first unsettled delivery in a range of tags, and moves the range past it.
    #[inline]
    pub(super) fn settle_one(&mut self, tags: &mut Range<u64>) -> Option<Unsettled> {
        let (tag, _) = self.unsettled.first_from(tags.start).filter(|(tag, _)| *tag < tags.end)?;
        tags.start = tag + 1;
        self.unsettled.discard(tag, |unsettled| *unsettled)
    }
}
