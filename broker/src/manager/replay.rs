//! Brings a new manager up to date from its last checkpoint and the log records after it.

use std::sync::Arc;

use mq_log::{Position, RECORD_OVERHEAD_BYTES};
use mq_protocol::Summary;

use super::Manager;
use super::io::DiskFault;
use super::queue::Entry;
use crate::format::{
    Change, EntryId, IdRun, MessageHeader, Meta, PageSummary, Record, Row, SavedQueue, SegmentUse,
};
use crate::time::Time;

/// Reads an index page. Nothing else runs during recovery, so it may block.
pub(crate) type LoadPage<'a> = &'a dyn Fn(&str, EntryId) -> Result<Vec<Row>, DiskFault>;

pub(crate) struct Replay<'a> {
    pub(crate) manager: Manager,
    load: LoadPage<'a>,
    /// The checkpoint knew of the messages below this sequence number.
    checkpointed: u64,
    /// With no checkpoint, the log has holes where segments were retired. Only arrivals and departures can
    /// then be trusted.
    rebuilding: bool,
}

impl<'a> Replay<'a> {
    pub(crate) fn new(mut manager: Manager, meta: &Meta, load: LoadPage<'a>) -> Self {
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
        self.manager.commons.budget.index.wants_checkpoint()
    }

    pub(crate) fn segments_in_use(&self) -> Vec<u32> {
        self.manager.commons.segments.in_use().collect()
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
                    self.damage(
                        None,
                        &format!("{missing} message(s) of {queue} are lost: their records are damaged"),
                    );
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

    /// The latest time that the checkpoint or the log shows.
    pub(crate) fn last_seen(&self) -> Time {
        self.manager.commons.now
    }

    /// The manager, ready to run.
    pub(crate) fn finish(self) -> Manager {
        let mut manager = self.manager;
        for (slot, queue) in &mut manager.queues {
            queue.recall(&mut manager.commons);
            manager.agenda.activate(slot);
        }
        manager
    }
}
