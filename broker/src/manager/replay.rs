//! Brings a new manager up to date from its last checkpoint and the log records after it.

use std::ops::ControlFlow;
use std::sync::Arc;

use mq_log::{Batch, Position, RECORD_OVERHEAD_BYTES};
use mq_protocol::Summary;

use super::Manager;
use super::io::DiskFault;
use super::queue::Entry;
use crate::format::{
    Change, EntryId, Fate, IdRun, MessageHeader, Meta, PageSummary, Record, Row, SavedHeld, SavedQueue,
    SegmentUse,
};
use crate::time::WallTime;

/// Reads an index page. Nothing else runs during recovery, so it may block.
pub(crate) type LoadPage = Box<dyn Fn(&str, EntryId) -> Result<Vec<Row>, DiskFault>>;

pub(crate) struct Replay {
    pub(crate) manager: Manager,
    load: LoadPage,
    /// The checkpoint knew of the messages below this sequence number.
    checkpointed: u64,
    /// With no checkpoint, the log has holes where segments were retired. Only arrivals and departures can
    /// then be trusted.
    rebuilding: bool,
}

impl Replay {
    pub(crate) fn new(mut manager: Manager, meta: &Meta, load: LoadPage) -> Self {
        (manager.store_id, manager.wall_offset) = (meta.store_id, meta.wall_offset);
        (manager.commons.now, manager.commons.next_sequence) = (meta.time, meta.next_sequence);
        Self { manager, load, checkpointed: meta.next_sequence, rebuilding: meta.position == Position::ZERO }
    }

    pub(crate) fn restore_queue(
        &mut self,
        name: &str,
        saved: SavedQueue,
        pages: Vec<(EntryId, PageSummary)>,
    ) {
        let slot = self.manager.host(name);
        let queue = &mut self.manager.queues[slot];
        queue.contents.restore(saved, pages);
        queue.charge(&mut self.manager.commons);
        self.manager.commons.budget.index.tidied();
    }

    pub(crate) fn restore_segments(
        &mut self,
        uses: &[(u32, SegmentUse)],
        checkpointed: Position,
        store_bytes: u64,
    ) {
        let segments = &mut self.manager.commons.segments;
        uses.iter().for_each(|&(number, saved)| segments.restore(number, saved));
        let uses: Vec<_> = uses.iter().map(|&(number, saved)| (number, Some(saved))).collect();
        segments.saved(&uses, checkpointed.segment(), store_bytes);
    }

    /// Whether RAM must be freed by a checkpoint before more is replayed.
    pub(crate) fn wants_checkpoint(&self) -> bool {
        self.manager.commons.budget.index.wants_checkpoint() && self.manager.commons.store_fault.is_none()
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
                if !self.rebuilding || matches!(change, Change::Settled(_)) =>
            {
                self.changed(queue, &change, &ids)?;
            }
            _ if self.rebuilding => {}
            Record::Accepted { queue, logged, stream } => {
                let slot = self.touch(queue);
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
            Record::Retired(key) => self.manager.commons.stash(Arc::new(key.into_owned()), None),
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
            let row = Row {
                id,
                position,
                accepted,
                expires: target.expires,
                bytes: message.len() as u32,
                payload_bytes: Summary::of(message).map_or(0, |summary| summary.payload_bytes as u32),
                record_overhead: overhead.try_into().unwrap_or(u16::MAX),
                band: target.band,
            };
            let slot = self.touch(target.queue);
            self.reach(slot, id)?;
            let Manager { queues, commons, .. } = &mut self.manager;
            match spilled {
                true => queues[slot].contents.recover_spilled(row, id.sequence() < self.checkpointed),
                false => queues[slot].contents.accept(Entry { row, body: None }),
            }
            commons.segments.retain(&row, commons.now);
            queues[slot].charge(commons);
        }
        Ok(())
    }

    fn changed(&mut self, queue: &str, change: &Change, ids: &[IdRun]) -> Result<(), DiskFault> {
        let slot = self.touch(queue);
        for id in ids.iter().flat_map(|run| run.ids()) {
            self.reach(slot, id)?;
            let Manager { queues, commons, .. } = &mut self.manager;
            if let (Some(row), Change::Settled(_)) = (queues[slot].contents.apply(id, change), change) {
                commons.segments.release(&row, commons.now);
            }
        }
        self.manager.queues[slot].charge(&mut self.manager.commons);
        Ok(())
    }

    fn touch(&mut self, queue: &str) -> usize {
        let slot = self.manager.host(queue);
        self.manager.checkpoints.changed_queues.insert(slot);
        slot
    }

    fn reach(&mut self, slot: usize, id: EntryId) -> Result<(), DiskFault> {
        let queue = &mut self.manager.queues[slot];
        if let Some(key) = queue.contents.unloaded_page(id) {
            queue.contents.load(key, (self.load)(&queue.name, key)?);
        }
        Ok(())
    }

    /// Shows `check` the messages of one queue or of all, each queue's in order, and counts those as lost that
    /// it finds damaged.
    pub(crate) fn sift(
        &mut self,
        only: Option<&str>,
        mut check: impl FnMut(&str, &SavedHeld) -> Result<ControlFlow<()>, DiskFault>,
    ) -> Result<(), DiskFault> {
        let mut names = self.manager.names.clone();
        names.retain(|name, _| only.is_none_or(|only| only == &**name));
        for (name, slot) in names {
            let contents = &self.manager.queues[slot].contents;
            let (mut held, keys) = (contents.saved_held(), contents.backlog().keys());
            for key in keys.into_iter().map(Some).chain([None]) {
                for message in self.stretch(slot, key, &mut held)? {
                    match check(&name, &message) {
                        Ok(ControlFlow::Continue(())) => {}
                        Ok(ControlFlow::Break(())) => return Ok(()),
                        Err(fault @ DiskFault::Damaged(_)) => {
                            let ids = [IdRun { first: message.row.id, count: 1 }];
                            self.changed(&name, &Change::Settled(Fate::Lost), &ids)?;
                            self.manager.queues[slot].report_lost(
                                &message.row,
                                &fault,
                                &mut self.manager.commons,
                            );
                        }
                        Err(fault) => return Err(fault),
                    }
                }
            }
        }
        Ok(())
    }

    /// A page's messages with the held ones that come before its last, or with no page, all the held ones.
    fn stretch(
        &self,
        slot: usize,
        page: Option<EntryId>,
        held: &mut Vec<SavedHeld>,
    ) -> Result<Vec<SavedHeld>, DiskFault> {
        let (Some(key), queue) = (page, &self.manager.queues[slot]) else { return Ok(std::mem::take(held)) };
        let rows = queue.contents.backlog().rows(key).map_or_else(|| (self.load)(&queue.name, key), Ok)?;
        let before = held.partition_point(|held| rows.last().is_some_and(|last| held.row.id < last.id));
        let mut stretch: Vec<_> = rows.into_iter().map(SavedHeld::new).chain(held.drain(..before)).collect();
        stretch.sort_by_key(|message| message.row.id);
        Ok(stretch)
    }

    /// Moves the manager's time on by its downtime.
    pub(crate) fn resume(&mut self, wall: WallTime) {
        let manager = &mut self.manager;
        manager.commons.now = wall.resume(manager.commons.now, manager.wall_offset);
        (manager.wall_offset, manager.checkpoints.meta_changed) =
            (wall.offset_from(manager.commons.now), true);
    }

    /// The manager, ready to run. A file that was set aside earlier keeps its damage alarm up.
    pub(crate) fn finish(self, set_aside: Option<String>) -> Manager {
        let mut manager = self.manager;
        manager.commons.damage.inherited = set_aside;
        for (slot, queue) in &mut manager.queues {
            queue.recall(&mut manager.commons);
            manager.agenda.activate(slot);
        }
        manager
    }
}
