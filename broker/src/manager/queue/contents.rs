//! A queue's messages and its books. Messages come and go only here, so the books cannot drift.

use bytes::Bytes;
use mq_log::Position;
use mq_protocol::status::Books;

use super::backlog::{Backlog, Entry, Keep};
use super::holding::{Held, Holding, Sums};
use crate::format::{
    Change, Counters, DropCount, Drops, EntryId, Fate, ListedPage, QueueChange, Row, SavedHeld, SavedPage,
    SavedQueue, Stamps, State, Traffic,
};
use crate::time::Time;

/// What a message in RAM costs beyond its own bytes: its entry, and the allocator's share.
pub(crate) const BODY_OVERHEAD: u64 = size_of::<Entry>() as u64 + 32;

/// About what a logged message takes in the store, with the room that copying on write needs.
pub(crate) const INDEX_DISK_BYTES: u64 = 96;

/// Sums over all of a queue's messages.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) depth: u64,
    pub(crate) payload_bytes: u64,
    pub(crate) log_bytes: u64,
    /// The messages in RAM alone.
    pub(crate) unlogged: u64,
    /// The messages in RAM, logged or not.
    bodies: u64,
    body_bytes: u64,
}

impl Tally {
    pub(crate) fn memory_bytes(&self) -> u64 {
        self.body_bytes + self.overhead_bytes()
    }

    /// The same without the bodies' own bytes.
    pub(crate) fn overhead_bytes(&self) -> u64 {
        self.bodies * BODY_OVERHEAD
    }

    /// What this would be with only some of its messages left, if those were all in RAM or all in the log.
    pub(super) fn of(kept: Sums) -> Self {
        let Sums { messages, bytes, payload_bytes, log_bytes } = kept;
        Self { depth: messages, payload_bytes, log_bytes, unlogged: 0, bodies: messages, body_bytes: bytes }
    }

    pub(crate) fn disk_bytes(&self) -> u64 {
        self.log_bytes + self.logged() * INDEX_DISK_BYTES
    }

    pub(crate) fn logged(&self) -> u64 {
        self.depth - self.unlogged
    }

    fn add(&mut self, entry: &Entry) {
        self.depth += 1;
        self.payload_bytes += u64::from(entry.row.payload_bytes);
        self.log_bytes += entry.row.log_bytes();
        self.unlogged += u64::from(!entry.row.is_logged());
        if entry.body.is_some() {
            (self.bodies, self.body_bytes) = (self.bodies + 1, self.body_bytes + u64::from(entry.row.bytes));
        }
    }

    fn remove(&mut self, entry: &Entry) {
        self.depth -= 1;
        self.payload_bytes -= u64::from(entry.row.payload_bytes);
        self.log_bytes -= entry.row.log_bytes();
        self.unlogged -= u64::from(!entry.row.is_logged());
        self.remove_body(entry);
    }

    fn remove_body(&mut self, entry: &Entry) {
        if entry.body.is_some() {
            (self.bodies, self.body_bytes) = (self.bodies - 1, self.body_bytes - u64::from(entry.row.bytes));
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Contents {
    backlog: Backlog,
    holding: Holding,
    tally: Tally,
    counters: Counters,
    drops: Drops,
    traffic: Option<Box<Traffic>>,
    stamps: Option<Box<Stamps>>,
    is_paused: bool,
    /// How many messages it had accepted when it was last deleted.
    deleted_at: Option<u64>,
    peak_depth: u64,
    /// No message that waits expires before this.
    next_expiry: Option<Time>,
    changed: bool,
}

impl Contents {
    pub(crate) fn backlog(&self) -> &Backlog {
        &self.backlog
    }

    pub(crate) fn holding(&self) -> &Holding {
        &self.holding
    }

    pub(crate) fn tally(&self) -> &Tally {
        &self.tally
    }

    pub(crate) fn counters(&self) -> &Counters {
        &self.counters
    }

    pub(crate) fn drops(&self) -> &Drops {
        &self.drops
    }

    pub(crate) fn traffic(&self) -> Option<&Traffic> {
        self.traffic.as_deref()
    }

    pub(crate) fn remember(&mut self, traffic: Traffic) {
        self.changed |= self.traffic() != Some(&traffic);
        self.traffic = Some(Box::new(traffic));
    }

    pub(crate) fn stamps(&self) -> Option<&Stamps> {
        self.stamps.as_deref()
    }

    pub(crate) fn stamps_mut(&mut self) -> &mut Stamps {
        self.changed = true;
        self.stamps.get_or_insert_default()
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.is_paused
    }

    /// Whether it was deleted, and has not been used since.
    pub(crate) fn is_deleted(&self) -> bool {
        self.deleted_at == Some(self.counters.accepted)
    }

    pub(crate) fn undergo(&mut self, change: QueueChange) {
        match change {
            QueueChange::Paused => (self.is_paused, self.deleted_at) = (true, None),
            QueueChange::Resumed => self.is_paused = false,
            // Only damage to the log leaves it messages.
            QueueChange::Deleted if self.tally.depth > 0 => {}
            QueueChange::Deleted => {
                // Those that have had a channel keep their books, which its far end has heard.
                if self.stamps.is_none() {
                    self.start_over();
                }
                (self.is_paused, self.traffic, self.deleted_at) = (false, None, Some(self.counters.accepted));
            }
        }
        self.changed = true;
    }

    /// Whether a message is with a consumer or a channel.
    pub(crate) fn is_out(&self, id: EntryId) -> bool {
        self.holding.get(id).is_some_and(|held| held.state == State::Out)
    }

    pub(crate) fn peak_depth(&self) -> u64 {
        self.peak_depth
    }

    pub(crate) fn next_expiry(&self) -> Option<Time> {
        self.next_expiry
    }

    pub(crate) fn is_changed(&self) -> bool {
        self.changed
    }

    pub(crate) fn index_bytes(&self) -> u64 {
        self.backlog.bytes(self.tally.bodies)
    }

    /// The messages that a consumer could be given now.
    pub(crate) fn waiting(&self) -> u64 {
        self.tally.depth - self.holding.len() + self.holding.ready()
    }

    pub(crate) fn books(&self) -> Books {
        self.counters.books(self.tally.depth)
    }

    pub(crate) fn entry(&self, id: EntryId) -> Option<&Entry> {
        self.holding.get(id).map(|held| &held.entry).or_else(|| self.backlog.get(id))
    }

    /// The page that must be loaded before anything can happen to this message.
    pub(crate) fn unloaded_page(&self, id: EntryId) -> Option<EntryId> {
        self.backlog.unloaded_page(id).filter(|_| self.holding.get(id).is_none())
    }

    /// The first message of this rank or a later one that waits for a consumer.
    pub(crate) fn first_from(&self, rank: u8) -> Option<EntryId> {
        match (self.holding.first_from(rank), self.backlog.first_from(rank)) {
            (Some(ready), Some(new)) => Some(ready.min(new)),
            (ready, new) => ready.or(new),
        }
    }

    /// The message that has waited longest for a consumer, whatever its priority.
    pub(crate) fn oldest(&self) -> Option<EntryId> {
        let firsts = std::iter::successors(self.first_from(0), |first| self.first_from(first.rank() + 1));
        firsts.min_by_key(|id| id.sequence())
    }

    pub(crate) fn accept(&mut self, entry: Entry) {
        self.counters.accepted += 1;
        self.counters.logged += u64::from(entry.row.is_logged());
        self.insert(entry);
    }

    fn insert(&mut self, entry: Entry) {
        debug_assert!(self.entry(entry.row.id).is_none(), "a message is queued twice");
        self.tally.add(&entry);
        self.peak_depth = self.peak_depth.max(self.tally.depth);
        self.expect_expiry(entry.row.expires);
        self.backlog.insert(entry);
        self.changed = true;
    }

    /// Counts messages that meet their fate without ever being queued.
    pub(crate) fn accept_and_settle(&mut self, count: u64, fate: Fate) {
        self.counters.accepted += count;
        self.settle(count, fate, 0);
    }

    /// The same for those that are shed, and have a band.
    pub(crate) fn accept_and_shed(&mut self, DropCount { reason, band, count }: DropCount) {
        self.counters.accepted += count;
        self.settle(count, Fate::Shed(reason), band);
    }

    pub(crate) fn refuse(&mut self, count: u64) {
        self.counters.refused += count;
        self.changed = true;
    }

    /// Takes a message through a step, and gives its row unless it is not here. Its page must be loaded.
    #[inline]
    pub(crate) fn apply(&mut self, id: EntryId, change: &Change) -> Option<Row> {
        let row = match *change {
            Change::Settled(fate) => return self.remove(id, fate),
            Change::Reweighed(weight) => {
                let entry = self.holding.entry_mut(id).or_else(|| self.backlog.get_mut(id))?;
                entry.row.weight = weight;
                entry.row
            }
            _ => self.hold(id, change)?,
        };
        self.changed = true;
        Some(row)
    }

    #[inline]
    fn remove(&mut self, id: EntryId, fate: Fate) -> Option<Row> {
        let mut leave = |entry: &Entry| {
            self.tally.remove(entry);
            entry.row
        };
        let row =
            self.holding.discard(id, &mut leave).or_else(|| self.backlog.remove(id).as_ref().map(leave))?;
        self.settle(1, fate, row.band);
        Some(row)
    }

    fn hold(&mut self, id: EntryId, change: &Change) -> Option<Row> {
        let mut held = self.holding.remove(id).or_else(|| self.backlog.remove(id).map(Held::new))?;
        let row = held.entry.row;
        held.undergo(change);
        self.holding.insert(held);
        self.expect_expiry(row.expires);
        Some(row)
    }

    /// Applies [`Change::Taken`] to the [first run](Backlog::take_run) of the backlog, and shows the caller each.
    pub(crate) fn take_run(&mut self, most: usize, now: Time, mut taken: impl FnMut(&Entry)) {
        self.backlog.take_run(most, now, |entry| {
            taken(&entry);
            let mut held = Held::new(entry);
            held.undergo(&Change::Taken);
            self.holding.insert(held);
            self.changed = true;
        });
    }

    fn settle(&mut self, count: u64, fate: Fate, band: u8) {
        *self.counter(fate) += count;
        if let Fate::Shed(reason) = fate {
            self.drops.add(DropCount { reason, band, count });
        }
        self.changed = true;
    }

    fn counter(&mut self, fate: Fate) -> &mut u64 {
        match fate {
            Fate::Acked => &mut self.counters.acked,
            Fate::Expired => &mut self.counters.expired,
            Fate::Shed(_) => &mut self.counters.shed,
            Fate::DeadLettered => &mut self.counters.dead_lettered,
            Fate::Moved => &mut self.counters.moved,
            Fate::Purged => &mut self.counters.purged,
            Fate::Lost => &mut self.counters.lost,
        }
    }

    /// A held message and its body, for delivery. A body that the log has too leaves RAM with this.
    pub(crate) fn hand_out(&mut self, id: EntryId) -> Option<(Option<Bytes>, &Held)> {
        let held = self.holding.get_mut(id)?;
        if held.entry.row.is_logged() {
            self.tally.remove_body(&held.entry);
            return Some((held.entry.body.take(), held));
        }
        Some((held.entry.body.clone(), held))
    }

    /// Records that a message that was in RAM alone is now in the log alone.
    pub(crate) fn spilled(&mut self, id: EntryId, position: Position, record_overhead: u16) -> Option<Row> {
        let entry = self.holding.entry_mut(id).or_else(|| self.backlog.get_mut(id))?;
        self.tally.remove(entry);
        (entry.row.position, entry.row.record_overhead, entry.body) = (position, record_overhead, None);
        self.tally.add(entry);
        self.changed = true;
        Some(entry.row)
    }

    /// Frees the nodes that emptied trees keep. It must hold no message.
    pub(crate) fn shrink(&mut self) {
        self.holding = Holding::default();
        self.backlog.shrink();
    }

    pub(crate) fn wake_delayed(&mut self, now: Time) {
        self.holding.wake(now);
    }

    fn expect_expiry(&mut self, expires: Time) {
        if expires != Time::NEVER {
            self.next_expiry = Some(self.next_expiry.map_or(expires, |next| next.min(expires)));
        }
    }

    /// The waiting messages in RAM that have expired, for the caller to settle, and a page that holds more.
    pub(crate) fn find_expired(&mut self, now: Time) -> (Vec<EntryId>, Option<EntryId>) {
        let mut expired = Vec::new();
        let (mut next, unloaded) = self.backlog.find_expired(now, &mut expired);
        for held in self.holding.iter().filter(|held| matches!(held.state, State::Ready | State::Delayed(_)))
        {
            match held.entry.row.expires <= now {
                true => expired.push(held.entry.row.id),
                false => next = next.min(held.entry.row.expires),
            }
        }
        self.next_expiry = (next != Time::NEVER).then_some(next);
        (expired, unloaded)
    }

    pub(crate) fn load(&mut self, key: EntryId, rows: Vec<Row>) {
        self.backlog.load(key, rows);
    }

    /// See [`Backlog::join_next`].
    pub(crate) fn join_next(&mut self, key: EntryId) {
        self.changed |= self.backlog.join_next(key);
    }

    pub(crate) fn evict(&mut self, keep: Keep) {
        self.backlog.evict(keep, |entry| self.tally.remove_body(entry));
    }

    pub(crate) fn drop_cached(&mut self) {
        if self.tally.bodies > self.tally.unlogged {
            self.backlog.drop_cached(|entry| self.tally.remove_body(entry));
        }
    }

    /// The held messages that are in the log, in order.
    pub(crate) fn saved_held(&self) -> Vec<SavedHeld> {
        let logged = self.holding.iter().filter(|held| held.entry.row.is_logged());
        let saved = |Held { entry, state, attempts, abandoned, is_received }: &Held| SavedHeld {
            row: entry.row,
            state: state.clone(),
            attempts: *attempts,
            abandoned: *abandoned,
            is_received: *is_received,
            extensions: Vec::new(),
        };
        logged.map(saved).collect()
    }

    /// What a checkpoint must save. A page of fewer than `min_rows` is left to [`Backlog::list`].
    pub(crate) fn save(&mut self, min_rows: usize) -> (SavedQueue, Vec<(EntryId, Option<SavedPage>)>) {
        self.changed = false;
        let (counters, drops, unlogged) = (self.counters, self.drops.clone(), self.tally.unlogged);
        (
            SavedQueue {
                counters,
                drops,
                unlogged,
                held: self.saved_held(),
                traffic: self.traffic.clone(),
                stamps: self.stamps.clone(),
                is_paused: self.is_paused,
                deleted_at: self.deleted_at,
                extensions: Vec::new(),
            },
            self.backlog.save(min_rows),
        )
    }

    /// Opens new books for an empty queue.
    pub(crate) fn start_over(&mut self) {
        (self.counters, self.drops, self.peak_depth, self.next_expiry) = Default::default();
    }

    /// Takes up a checkpoint. What was in RAM alone then is lost now.
    pub(crate) fn restore(&mut self, saved: SavedQueue, pages: Vec<(EntryId, ListedPage)>) {
        self.counters = Counters { lost: saved.counters.lost + saved.unlogged, ..saved.counters };
        (self.drops, self.traffic, self.stamps) = (saved.drops, saved.traffic, saved.stamps);
        (self.is_paused, self.deleted_at) = (saved.is_paused, saved.deleted_at);
        for SavedHeld { row, state, attempts, abandoned, is_received, .. } in saved.held {
            let entry = Entry { row, body: None };
            self.tally.add(&entry);
            self.expect_expiry(row.expires);
            self.holding.insert(Held { entry, state, attempts, abandoned, is_received });
        }
        for (key, page) in pages {
            let Some(summary) = self.backlog.restore(key, page) else { continue };
            self.tally.depth += summary.rows();
            self.tally.payload_bytes += summary.payload_bytes;
            self.tally.log_bytes += summary.log_bytes;
            self.expect_expiry(summary.earliest_expiry);
        }
        self.peak_depth = self.tally.depth;
    }

    /// Takes up a message that was spilled after the checkpoint, which may have written it off as lost.
    pub(crate) fn recover_spilled(&mut self, row: Row, written_off: bool) {
        match written_off && self.counters.lost > 0 {
            true => self.counters.lost -= 1,
            false => self.counters.accepted += 1,
        }
        self.insert(Entry { row, body: None });
    }

    /// Learns how many messages the log once had, and counts those that recovery did not find as lost.
    pub(crate) fn recover_count(&mut self, logged: u64) -> u64 {
        let missing = logged.saturating_sub(self.counters.logged);
        self.counters.logged = logged;
        self.accept_and_settle(missing, Fate::Lost);
        missing
    }
}
