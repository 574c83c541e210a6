//! Gathers the waiting messages into a wave. Temporary sessions are in RAM, and have theirs on the way.

use bytes::Bytes;
use mq_protocol::Descriptor;
use mq_routing::Key;

use crate::format::{Change, EntryId, Fate, Reason, Row, is_temporary};
use crate::manager::Manager;
use crate::manager::commons::Obstacle;

impl Manager {
    /// Goes on until the wave is full or has all that can be read. So it is short unless sessions are behind, and
    /// the further behind they are, the less each message costs.
    pub(super) fn fill_wave(&mut self) -> Result<(), Obstacle> {
        let mut probes = Vec::new();
        while self.topics.wave.bytes() < self.commons.settings.sessions.wave_bytes() {
            let queue = &mut self.queues[self.topics.slot];
            let Some(id) = self.topics.tray.peek(queue, &mut self.commons)? else { break };
            if !queue.reach(id, &mut self.commons) {
                return Err(Obstacle::Busy);
            }
            // It may have expired while it was read.
            let row = queue.contents.entry(id).map(|entry| entry.row);
            if let Some((body, row)) = self.topics.tray.take().zip(row) {
                self.sort(row, &body, &mut probes);
            }
        }
        Ok(())
    }

    fn sort(&mut self, row: Row, body: &Bytes, probes: &mut Vec<Key>) {
        let Ok(descriptor) = Descriptor::of(body) else {
            return self.conclude(row.id, Fate::Shed(Reason::Unrouted));
        };
        if let Some(key) = descriptor.addressee().filter(|key| !is_temporary(key)) {
            let wave = &mut self.topics.wave;
            wave.addressed.entry(key.into()).or_default().push(wave.letters.len());
            return wave.push(row, body, &[], false);
        }
        let is_wanted = self.offer_to_temporaries(row, body, &descriptor, probes);
        self.sessions.directory.probe(&descriptor, probes);
        match probes.is_empty() || descriptor.addressee().is_some() {
            true => self.conclude(row.id, self.fate_of(is_wanted, || Some(descriptor))),
            false => self.topics.wave.push(row, body, probes, is_wanted),
        }
    }

    /// Says whether any wanted it.
    fn offer_to_temporaries(
        &mut self,
        row: Row,
        body: &Bytes,
        descriptor: &Descriptor<'_>,
        probes: &mut Vec<Key>,
    ) -> bool {
        let (sequence, mut shared) = (row.id.sequence(), None);
        let row = Row { id: EntryId::new(descriptor.summary().priority, sequence), ..row };
        let slot_of = |key: &str| self.names.get(key).copied();
        let slots: Vec<_> = match descriptor.addressee() {
            Some(key) => slot_of(key).into_iter().collect(),
            None => self
                .sessions
                .directory
                .temporary_candidates(descriptor, probes)
                .filter_map(|key| slot_of(key))
                .collect(),
        };
        for slot in slots {
            let session = &self.sessions.residents[&slot];
            if session.wants(&self.queues[slot].name, sequence, descriptor) && !session.was_offered(sequence)
            {
                let body = shared.get_or_insert_with(|| self.commons.budget.memory.share(body.clone()));
                // It has no pages on disk to wait for.
                let _ = self.queues[slot].take_post(row, Some(body), &mut self.commons);
                self.offered(slot, sequence, self.commons.now);
            }
        }
        shared.is_some()
    }

    /// How a message that has gone round counts in the topics' books.
    pub(super) fn fate_of<'a>(
        &self,
        is_wanted: bool,
        descriptor: impl FnOnce() -> Option<Descriptor<'a>>,
    ) -> Fate {
        let has_queue = |descriptor| {
            let mut queues = Vec::new();
            self.commons.settings.routes.matches(&descriptor, &mut queues);
            !queues.is_empty()
        };
        if is_wanted || descriptor().is_some_and(has_queue) {
            Fate::Acked
        } else {
            Fate::Shed(Reason::Unrouted)
        }
    }

    pub(super) fn conclude(&mut self, id: EntryId, fate: Fate) {
        self.queues[self.topics.slot].change(id, &Change::Settled(fate), &mut self.commons);
    }
}
