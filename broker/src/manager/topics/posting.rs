//! Offers each message in the topics' queue to the sessions that want it.
//!
//! Messages go strictly in order, and a session remembers the last that it was offered. So one that is found
//! twice, by two subscriptions or again after a crash, gets a message once.

use std::sync::Arc;

use bytes::Bytes;
use mq_protocol::Descriptor;

use crate::format::{Change, EntryId, Fate, Record, Row};
use crate::manager::Manager;
use crate::manager::commons::Obstacle;
use crate::manager::sessions::Audience;

/// A record names sessions until it is this long.
const RECORD_BYTES: usize = 4 << 10;
/// How many sessions are asked for ahead of their messages.
const LOOK_AHEAD: usize = 512;

/// The sessions that a `Posted` record is to name.
#[derive(Default)]
struct Posted {
    kept: Vec<Arc<str>>,
    shed: Vec<Arc<str>>,
    bytes: usize,
}

impl Manager {
    /// Goes on until no message is left, or something must be waited for.
    pub(super) fn post(&mut self) -> Result<(), Obstacle> {
        loop {
            let queue = &mut self.queues[self.topics.slot];
            if self.topics.tray.messages.is_empty() {
                if queue.contents.tally().depth == 0 {
                    return Ok(());
                }
                self.topics.tray.refill(queue, &mut self.commons);
            }
            let (id, body) = self.topics.tray.messages.front().cloned().ok_or(Obstacle::Busy)?;
            if !queue.reach(id, &mut self.commons) {
                return Err(Obstacle::Busy);
            }
            if let Some(row) = queue.contents.entry(id).map(|entry| entry.row) {
                let fate = self.post_one(row, &body).inspect_err(|_| self.look_ahead())?;
                self.queues[self.topics.slot].change(id, &Change::Settled(fate), &mut self.commons);
            }
            self.topics.tray.messages.pop_front();
            (self.topics.audience, self.topics.wanted) = (None, false);
        }
    }

    fn post_one(&mut self, mut row: Row, body: &Bytes) -> Result<Fate, Obstacle> {
        let Ok(descriptor) = Descriptor::of(body) else { return Ok(Fate::Lost) };
        let directory = &self.sessions.directory;
        let mut audience =
            self.topics.audience.take().unwrap_or_else(|| directory.audience(&descriptor, self.commons.now));
        let result = loop {
            match self.sessions.directory.call(&mut audience, self.commons.now) {
                Ok(true) => {}
                done => break done.map(drop),
            }
            let mut posted = Posted::default();
            let result = self.post_some(&mut row, body, &descriptor, &mut audience, &mut posted);
            if posted.bytes > 0 {
                let [kept, shed] =
                    [&posted.kept, &posted.shed].map(|keys| keys.iter().map(|key| &**key).collect());
                let id = EntryId::new(descriptor.summary().priority, row.id.sequence());
                let total = self.sessions.count_posted(posted.kept.len() + posted.shed.len());
                self.commons
                    .journal
                    .append(&Record::Posted { id, kept, shed, total, extensions: Vec::new() }, &[]);
            }
            if result.is_err() {
                break result;
            }
        };
        self.topics.audience = Some(audience);
        result?;
        let is_routed = self.topics.wanted || {
            let mut queues = Vec::new();
            self.commons.settings.routes.matches(&descriptor, &mut queues);
            !queues.is_empty()
        };
        Ok(if is_routed { Fate::Acked } else { Fate::Shed })
    }

    /// Offers a message to as many of the sessions that were called as one record can name.
    fn post_some(
        &mut self,
        row: &mut Row,
        body: &Bytes,
        descriptor: &Descriptor<'_>,
        audience: &mut Audience,
        posted: &mut Posted,
    ) -> Result<(), Obstacle> {
        let sequence = row.id.sequence();
        while let Some(key) = audience.called.front().filter(|_| posted.bytes < RECORD_BYTES) {
            let slot = self.visit(key)?;
            self.topics.wanted |= slot.is_some_and(|slot| self.sessions.residents[&slot].had_last(sequence));
            if let Some(slot) = slot.filter(|slot| self.sessions.residents[slot].wants(sequence, descriptor))
            {
                let is_recorded = self.log_for(slot, row, posted.bytes == 0)?;
                let own = Row { id: EntryId::new(descriptor.summary().priority, sequence), ..*row };
                // It may have dropped some messages before it found that it must read more.
                let is_kept = self.queues[slot]
                    .take_post(own, body, &mut self.commons)
                    .inspect_err(|_| self.note_change(slot))?;
                self.offered(slot, sequence, audience.since);
                self.topics.wanted = true;
                if is_recorded {
                    if is_kept { &mut posted.kept } else { &mut posted.shed }.push(key.clone());
                    posted.bytes += key.len() + 2;
                }
            }
            audience.called.pop_front();
        }
        Ok(())
    }

    /// Says whether the log must hear that this session was offered a message, and sees that it can. A transient
    /// message is logged here, once, for the first session that cannot hold it in RAM.
    fn log_for(&mut self, slot: usize, row: &mut Row, is_first: bool) -> Result<bool, Obstacle> {
        let queue = &self.queues[slot];
        if queue.is_temporary() || (!row.is_logged() && queue.can_hold_post(row, &self.commons)) {
            return Ok(false);
        }
        if !row.is_logged() {
            *row = self.queues[self.topics.slot].spill_one(row.id, true, &mut self.commons)?.unwrap_or(*row);
        } else if is_first {
            self.commons.can_log(2 * RECORD_BYTES, true)?;
        }
        Ok(true)
    }

    /// Asks for what the next messages will need from the store, so that one trip fetches it all.
    fn look_ahead(&mut self) {
        let directory = &self.sessions.directory;
        if directory.is_reading() || !(directory.wants_read() || self.sessions.has_new_visit()) {
            return;
        }
        let called = self.topics.audience.iter().flat_map(|audience| &audience.called);
        let mut keys: Vec<_> = called.take(LOOK_AHEAD).cloned().collect();
        for (_, body) in &self.topics.tray.messages {
            if let Some(descriptor) = Descriptor::of(body).ok().filter(|_| keys.len() < LOOK_AHEAD) {
                self.sessions.directory.foresee(&descriptor, &mut keys, LOOK_AHEAD);
            }
        }
        keys.iter().for_each(|key| _ = self.visit(key));
    }
}
