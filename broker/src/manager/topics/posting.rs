//! Offers each message in the topics' queue to the sessions that want it.
//!
//! Messages go strictly in order, and a session remembers the last that it was offered. So one that is found
//! twice, by two subscriptions or again after a crash, gets a message once.

use std::sync::Arc;

use bytes::Bytes;
use mq_protocol::{Descriptor, ErrorCode};

use crate::format::{Change, EntryId, Fate, Record, Row};
use crate::manager::Manager;
use crate::manager::commons::Obstacle;
use crate::manager::sessions::Audience;
use crate::time::Time;

/// A record names sessions until it is this long.
const RECORD_BYTES: usize = 4 << 10;
/// How many sessions are asked for ahead of their messages.
const LOOK_AHEAD: usize = 512;
const MAX_RUN: usize = 256;

/// The tray's first messages, for as long as they have the same candidates. They go round together, so a burst
/// for more sessions than fit in RAM loads each only once.
#[derive(Debug)]
pub(super) struct Run {
    audience: Audience,
    /// For each message, whether any session has taken it.
    wanted: Vec<bool>,
}

/// The sessions that a `Posted` record is to name.
#[derive(Default)]
struct Posted {
    kept: Vec<Arc<str>>,
    shed: Vec<Arc<str>>,
}

impl Manager {
    /// Goes on until no message is left, or something must be waited for.
    pub(super) fn post(&mut self) -> Result<(), Obstacle> {
        while self.queues[self.topics.slot].contents.tally().depth > 0
            || !self.topics.tray.messages.is_empty()
        {
            let mut run = self.topics.run.take().or_else(|| self.next_run()).ok_or(Obstacle::Busy)?;
            if let Err(obstacle) = self.go_round(&mut run).and_then(|()| self.finish(&mut run)) {
                self.look_ahead(&run.audience);
                self.topics.run = Some(run);
                return Err(obstacle);
            }
        }
        Ok(())
    }

    fn next_run(&mut self) -> Option<Run> {
        let tray = &mut self.topics.tray;
        if tray.messages.is_empty() {
            tray.refill(&mut self.queues[self.topics.slot], &mut self.commons);
        }
        let descriptors = tray.messages.iter().take(MAX_RUN).map(|(_, body)| Descriptor::of(body).ok());
        let (audience, count) = self.sessions.directory.audience(descriptors, self.commons.now);
        (count > 0).then(|| Run { audience, wanted: vec![false; count] })
    }

    /// The row of one of the tray's messages, unless it has expired meanwhile.
    fn row_at(&mut self, place: usize) -> Result<Option<(Row, Bytes)>, Obstacle> {
        let (queue, (id, body)) = (&mut self.queues[self.topics.slot], &self.topics.tray.messages[place]);
        match queue.reach(*id, &mut self.commons) {
            true => Ok(queue.contents.entry(*id).map(|entry| (entry.row, body.clone()))),
            false => Err(Obstacle::Busy),
        }
    }

    fn go_round(&mut self, Run { audience, wanted }: &mut Run) -> Result<(), Obstacle> {
        while self.sessions.directory.call(audience, self.commons.now)? {
            let (count, slots) = self.gather(audience)?;
            for (place, wanted) in wanted.iter_mut().enumerate().filter(|_| !slots.is_empty()) {
                if let Some((row, body)) = self.row_at(place)? {
                    self.offer(row, &body, &slots, audience.since, wanted)?;
                }
            }
            audience.called.drain(..count);
        }
        Ok(())
    }

    /// How many of the first candidates are at hand and fit one record, and the slots of those that exist.
    fn gather(&mut self, audience: &Audience) -> Result<(usize, Vec<usize>), Obstacle> {
        let (mut count, mut slots, mut bytes) = (0, Vec::new(), 0);
        for key in &audience.called {
            match self.visit(key) {
                Ok(slot) if bytes < RECORD_BYTES => slots.extend(slot),
                Err(obstacle) if count == 0 => return Err(obstacle),
                _ => break,
            }
            (count, bytes) = (count + 1, bytes + key.len() + 2);
        }
        Ok((count, slots))
    }

    /// Takes a run's messages out of the topics' queue, once all have gone round.
    fn finish(&mut self, run: &mut Run) -> Result<(), Obstacle> {
        let mut queues = Vec::new();
        while let Some(&wanted) = run.wanted.first() {
            if let Some((row, body)) = self.row_at(0)? {
                let has_queue = |descriptor| {
                    self.commons.settings.routes.matches(&descriptor, &mut queues);
                    !queues.is_empty()
                };
                let fate = if wanted || Descriptor::of(&body).is_ok_and(has_queue) {
                    Fate::Acked
                } else {
                    Fate::Shed
                };
                self.queues[self.topics.slot].change(row.id, &Change::Settled(fate), &mut self.commons);
            }
            self.topics.tray.messages.pop_front();
            run.wanted.remove(0);
        }
        Ok(())
    }

    /// Offers a message to these sessions, and logs who had it, also if some must wait.
    fn offer(
        &mut self,
        mut row: Row,
        body: &Bytes,
        slots: &[usize],
        since: Time,
        wanted: &mut bool,
    ) -> Result<(), Obstacle> {
        let Ok(descriptor) = Descriptor::of(body) else { return Ok(()) };
        let sequence = row.id.sequence();
        let (id, mut posted) = (EntryId::new(descriptor.summary().priority, sequence), Posted::default());
        let result = slots.iter().try_for_each(|&slot| {
            let session = &self.sessions.residents[&slot];
            if !session.wants(sequence, &descriptor) {
                return Ok(());
            }
            *wanted = true;
            if session.was_offered(sequence) {
                return Ok(());
            }
            let is_recorded =
                self.log_for(slot, &mut row, posted.kept.is_empty() && posted.shed.is_empty())?;
            let taken = self.queues[slot].take_post(Row { id, ..row }, body, &mut self.commons);
            // It may have dropped some messages before it found that it must read more.
            let is_kept = taken.inspect_err(|_| self.note_change(slot))?;
            self.offered(slot, sequence, since);
            let list = if is_kept { &mut posted.kept } else { &mut posted.shed };
            list.extend(is_recorded.then(|| self.queues[slot].name.clone()));
            Ok(())
        });
        if let count @ 1.. = posted.kept.len() + posted.shed.len() {
            let [kept, shed] =
                [&posted.kept, &posted.shed].map(|keys| keys.iter().map(|key| &**key).collect());
            let total = self.sessions.count_posted(count);
            self.commons
                .journal
                .append(&Record::Posted { id, kept, shed, total, extensions: Vec::new() }, &[]);
        }
        result
    }

    /// Says whether the log must hear that this session was offered a message, and sees that it can. A transient
    /// message is logged here, once, for the first session that cannot hold it in RAM.
    fn log_for(&mut self, slot: usize, row: &mut Row, is_first: bool) -> Result<bool, Obstacle> {
        let queue = &self.queues[slot];
        if queue.is_temporary() || (!row.is_logged() && queue.can_hold_post(row, &self.commons)) {
            return Ok(false);
        }
        if !queue.has_consumers() && !queue.is_full() && !self.has_disk_for_post() {
            return Err(Obstacle::Full(ErrorCode::DiskFull));
        }
        if !row.is_logged() {
            *row = self.queues[self.topics.slot].spill_one(row.id, true, &mut self.commons)?.unwrap_or(*row);
        } else if is_first {
            self.commons.can_log(2 * RECORD_BYTES, true)?;
        }
        Ok(true)
    }

    /// Asks for what the next messages will need from the store, so that one trip fetches it all.
    fn look_ahead(&mut self, audience: &Audience) {
        let directory = &self.sessions.directory;
        if directory.is_reading() || !(directory.wants_read() || self.sessions.has_new_visit()) {
            return;
        }
        let mut keys: Vec<_> = audience.called.iter().take(LOOK_AHEAD).cloned().collect();
        for (_, body) in &self.topics.tray.messages {
            if let Some(descriptor) = Descriptor::of(body).ok().filter(|_| keys.len() < LOOK_AHEAD) {
                self.sessions.directory.foresee(&descriptor, &mut keys, LOOK_AHEAD);
            }
        }
        keys.iter().for_each(|key| _ = self.visit(key));
    }
}
