//! Brings a new manager up to date from its last checkpoint and the log records after it.

mod sifting;

use std::sync::Arc;

use mq_log::{Batch, Position, RECORD_OVERHEAD_BYTES};
use mq_protocol::Summary;
use mq_routing::Sieve;

use super::io::{DiskFault, KeyRange, Listing};
use super::queue::{Entry, Role};
use super::sessions::Urge;
use super::{ALL_SESSIONS, Manager};
use crate::format::{
    Change, EntryId, Fate, IdRun, ListedPage, MessageHeader, Meta, Reason, Record, Row, SavedQueue,
    SavedSession, SegmentUse, SessionTotals, session_name,
};
use crate::time::WallTime;

/// The store, as recovery reads it. Nothing else runs then, so it may block.
pub(crate) trait Source {
    fn page(&self, queue: &str, key: EntryId) -> Result<Vec<Row>, DiskFault>;

    fn session(&self, key: &Arc<str>) -> Result<Option<SavedSession>, DiskFault>;

    fn list_sessions(&self, range: &KeyRange) -> Result<Listing, DiskFault>;
}

pub(crate) struct Replay {
    pub(crate) manager: Manager,
    source: Arc<dyn Source>,
    /// The checkpoint knew of the messages below this sequence number.
    checkpointed: u64,
    /// With no checkpoint, the log has holes where segments were retired. Only arrivals and departures can
    /// then be trusted.
    rebuilding: bool,
}

impl Replay {
    pub(crate) fn new(mut manager: Manager, meta: &Meta, epoch: u64, source: Arc<dyn Source>) -> Self {
        manager.commons.epoch = epoch;
        (manager.commons.store_id, manager.wall_clock.offset) = (meta.store_id, meta.wall_offset);
        (manager.commons.now, manager.commons.next_sequence) = (meta.time, meta.next_sequence);
        manager.checkpoints.number = meta.number;
        Self {
            manager,
            source,
            checkpointed: meta.next_sequence,
            rebuilding: meta.position == Position::ZERO,
        }
    }

    pub(crate) fn restore_queue(&mut self, name: &str, saved: SavedQueue, pages: Vec<(EntryId, ListedPage)>) {
        let slot = self.manager.host(name);
        let queue = &mut self.manager.queues[slot];
        queue.contents.restore(saved, pages);
        queue.charge(&mut self.manager.commons);
        self.manager.commons.budget.index.tidied();
    }

    pub(crate) fn restore_segments(
        &mut self,
        uses: &[(u32, SegmentUse)],
        shared: &[(u32, SegmentUse)],
        checkpointed: Position,
        store_bytes: u64,
    ) {
        let segments = &mut self.manager.commons.segments;
        uses.iter().for_each(|&(number, saved)| segments.restore(number, saved));
        let uses: Vec<_> = uses.iter().map(|&(number, saved)| (number, Some(saved))).collect();
        segments.saved(&uses, shared, checkpointed.segment(), store_bytes);
    }

    pub(crate) fn restore_sessions(&mut self, totals: SessionTotals, sieve: Sieve) {
        self.manager.restore_sessions(totals, sieve);
    }

    pub(crate) fn restore_retained(&mut self, has_any: bool) {
        self.manager.commons.retention.is_used = has_any;
    }

    /// Whether RAM must be freed by a checkpoint before more is replayed.
    pub(crate) fn wants_checkpoint(&self) -> bool {
        let Manager { commons, .. } = &self.manager;
        (commons.budget.index.wants_checkpoint() || self.manager.session_urge() == Urge::Now)
            && commons.store_fault.is_none()
    }

    pub(crate) fn needs_segment(&self, number: u32) -> bool {
        self.manager.commons.segments.is_in_use(number)
    }

    pub(crate) fn close_segment(&mut self) -> Option<Batch> {
        self.manager.commons.journal.close_segment()
    }

    pub(crate) fn damage(&mut self, segment: Option<u32>, what: &str) {
        self.manager.commons.report_damage(segment, what);
    }

    pub(crate) fn record(&mut self, position: Position, body: &[u8]) -> Result<(), DiskFault> {
        let Some((record, message)) = Record::decode(body) else {
            self.damage(Some(position.segment()), &format!("the record at {position} cannot be understood"));
            return Ok(());
        };
        let overhead = body.len() - message.len() + RECORD_OVERHEAD_BYTES as usize;
        match record {
            Record::Message(header) => self.message(&header, position, message, overhead, false)?,
            Record::Spilled(header) => self.message(&header, position, message, overhead, true)?,
            Record::Changed { queue, change, ids }
                if !self.rebuilding || matches!(change, Change::Settled(_) | Change::Reweighed(_)) =>
            {
                self.changed(queue, &change, &ids)?;
            }
            Record::Posted { id, kept, shed, total, .. } => {
                self.manager.sessions.count_posted(kept.len() + shed.len());
                if !self.rebuilding
                    && let missing @ 1.. = self.manager.sessions.recover_posted(total)
                {
                    let what =
                        format!("{missing} message(s) for sessions are lost to damage before {position}");
                    self.manager.commons.report_loss(ALL_SESSIONS, missing, None, &what);
                }
                self.posted(id, &kept, &shed)?;
            }
            Record::Session { key, change, .. } => {
                let slot = self.touch(key)?;
                self.manager.apply_to_session(slot, &change);
            }
            Record::Retained { accepted, .. } => self.manager.commons.retain(message, accepted),
            _ if self.rebuilding => {}
            Record::Accepted { queue, logged, stream } => {
                let slot = self.touch(queue)?;
                let missing = self.manager.queues[slot].contents.recover_count(logged);
                if missing > 0 {
                    let address = self.manager.queues[slot].address(&self.manager.commons);
                    let what =
                        format!("{missing} message(s) of {address} are lost to damage before {position}");
                    self.manager.commons.report_loss(queue, missing, None, &what);
                }
                if let Some((key, position)) = stream {
                    self.manager.commons.stash(Arc::new(key.into_owned()), Some(position.into_owned()));
                }
            }
            Record::Shed { queue, drops } => {
                let slot = self.touch(queue)?;
                drops.iter().for_each(|dropped| self.manager.queues[slot].contents.accept_and_shed(dropped));
            }
            Record::Forwarding { queue, bookmark, first, ids, .. } => {
                self.changed(queue, &Change::Taken, &ids)?;
                let (slot, ids) = (self.touch(queue)?, ids.iter().flat_map(|run| run.ids()));
                // A transient message's id must not go to another while its stamp stands.
                let Manager { queues, commons, .. } = &mut self.manager;
                commons.next_sequence =
                    ids.clone().map(|id| id.sequence() + 1).fold(commons.next_sequence, u64::max);
                commons.now = commons.now.max(bookmark.confirmed_at.unwrap_or_default());
                queues[slot].contents.stamps_mut().advance(bookmark, first, ids);
            }
            Record::Queue { queue, change, .. } => {
                let slot = self.touch(queue)?;
                self.manager.queues[slot].contents.undergo(change);
            }
            Record::Marked((key, position)) => {
                self.manager.commons.stash(Arc::new(key.into_owned()), Some(position.into_owned()));
            }
            Record::Retired(key) => self.manager.commons.stash(Arc::new(key.into_owned()), None),
            Record::Clock { time, wall_offset, .. } => {
                self.manager.commons.now = self.manager.commons.now.max(time);
                self.manager.wall_clock.offset = wall_offset;
            }
            Record::Changed { .. } => {}
        }
        Ok(())
    }

    fn message(
        &mut self,
        header: &MessageHeader<'_>,
        position: Position,
        message: &[u8],
        overhead: usize,
        spilled: bool,
    ) -> Result<(), DiskFault> {
        let (id, accepted) = (header.id, header.accepted);
        let commons = &mut self.manager.commons;
        commons.next_sequence = commons.next_sequence.max(id.sequence() + 1);
        commons.now = commons.now.max(accepted);
        for target in &header.targets {
            let slot = self.touch(target.queue)?;
            let row = Row {
                id: self.manager.queues[slot].own_id(id),
                position,
                accepted,
                expires: target.expires,
                bytes: message.len() as u32,
                payload_bytes: Summary::of(message).map_or(0, |summary| summary.payload_bytes as u32),
                record_overhead: overhead.div_ceil(header.targets.len()).try_into().unwrap_or(u16::MAX),
                band: target.band,
                weight: target.weight,
            };
            self.reach(slot, row.id)?;
            self.manager.revive(slot);
            let Manager { queues, commons, .. } = &mut self.manager;
            match spilled {
                true => queues[slot].contents.recover_spilled(row, id.sequence() < self.checkpointed),
                false => queues[slot].contents.accept(Entry { row, body: None }),
            }
            queues[slot].retain(&row, commons);
            // No `Posted` record names a session that took a message in RAM.
            self.manager.offered(slot, id.sequence(), accepted);
            self.settle_in(slot);
        }
        Ok(())
    }

    fn changed(&mut self, queue: &str, change: &Change, ids: &[IdRun]) -> Result<(), DiskFault> {
        let slot = self.touch(queue)?;
        for id in ids.iter().flat_map(|run| run.ids()) {
            self.reach(slot, id)?;
            let Manager { queues, commons, .. } = &mut self.manager;
            if let (Some(row), Change::Settled(_)) = (queues[slot].contents.apply(id, change), change) {
                queues[slot].release(&row, commons);
            }
        }
        self.settle_in(slot);
        Ok(())
    }

    /// Gives sessions the message that the topics' queue holds.
    fn posted(&mut self, id: EntryId, kept: &[&str], shed: &[&str]) -> Result<(), DiskFault> {
        let topics = self.manager.topics.slot;
        let own_id = self.manager.queues[topics].own_id(id);
        self.reach(topics, own_id)?;
        let row = self.manager.queues[topics].contents.entry(own_id).map(|entry| Row { id, ..entry.row });
        // In a rebuild, the message may have gone with its segment because all of them had settled it.
        if row.is_none() && self.rebuilding {
            return Ok(());
        }
        for (key, is_kept) in kept.iter().map(|key| (key, true)).chain(shed.iter().map(|key| (key, false))) {
            let key = self.fetch(key)?;
            if let Some(row) = row.filter(|row| is_kept && self.manager.can_file_post(&key, row)) {
                self.manager.file_post(&key, row);
                continue;
            }
            let slot = self.touch(&key)?;
            self.manager.revive(slot);
            self.reach(slot, id)?;
            let Manager { queues, commons, .. } = &mut self.manager;
            match row {
                _ if !is_kept => queues[slot].contents.accept_and_settle(1, Fate::Shed(Reason::Full)),
                Some(row) => {
                    queues[slot].retain(&row, commons);
                    queues[slot].contents.accept(Entry { row, body: None });
                }
                None => {
                    queues[slot].contents.accept_and_settle(1, Fate::Lost);
                    let what = format!(
                        "message {} of {} is lost to damage",
                        id.sequence(),
                        queues[slot].address(commons)
                    );
                    commons.report_loss(&key, 1, None, &what);
                }
            }
            self.manager.offered(slot, id.sequence(), self.manager.commons.now);
            self.settle_in(slot);
        }
        Ok(())
    }

    fn settle_in(&mut self, slot: usize) {
        self.manager.queues[slot].charge(&mut self.manager.commons);
        self.manager.note_change(slot);
    }

    /// The slot of a queue, or of a session's, which is loaded if need be.
    fn touch(&mut self, queue: &str) -> Result<usize, DiskFault> {
        if session_name(queue).is_none() {
            let slot = self.manager.host(queue);
            self.manager.checkpoints.changed_queues.insert(slot);
            return Ok(slot);
        }
        if let Some(&slot) = self.manager.names.get(queue) {
            return Ok(slot);
        }
        let key = self.fetch(queue)?;
        self.manager
            .host_resident(&key)
            .ok_or_else(|| DiskFault::Fatal(format!("{queue} did not stay in RAM")))
    }

    /// Has a session in RAM, in either form.
    fn fetch(&mut self, key: &str) -> Result<Arc<str>, DiskFault> {
        let key: Arc<str> = key.into();
        if self.manager.addressee(&key).is_none() {
            self.manager.evict_sessions();
            self.manager.restore_session(&key, self.source.session(&key)?)?;
        }
        Ok(key)
    }

    fn reach(&mut self, slot: usize, id: EntryId) -> Result<(), DiskFault> {
        let queue = &mut self.manager.queues[slot];
        if let Some(key) = queue.contents.unloaded_page(id) {
            queue.contents.load(key, self.source.page(&queue.name, key)?);
        }
        Ok(())
    }

    /// Moves the manager's time on by its downtime.
    pub(crate) fn resume(&mut self, wall: WallTime) {
        self.manager.resume(wall);
    }

    /// The manager, ready to run. A file that was set aside earlier keeps its damage alarm up.
    pub(crate) fn finish(self, set_aside: Option<String>) -> Manager {
        let mut manager = self.manager;
        manager.commons.damage.inherited = set_aside;
        manager.log_wall_clock();
        manager.start_sessions();
        for (slot, queue) in manager.queues.iter_mut().filter(|(_, queue)| queue.role != Role::Session) {
            queue.recall(&mut manager.commons);
            manager.agenda.activate(slot);
        }
        manager
    }
}
