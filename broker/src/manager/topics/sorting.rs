//! Gathers the waiting messages into a wave. Temporary sessions are in RAM, and have theirs on the way.

use bytes::Bytes;
use mq_protocol::Descriptor;
use mq_routing::Key;

use crate::descriptor::LastDescriptor;
use crate::format::{Change, EntryId, Fate, Reason, Row, is_temporary};
use crate::manager::Manager;
use crate::manager::commons::Obstacle;

/// Whom a descriptor may concern. No subscription changes while a wave is filled.
#[derive(Default)]
struct Audience {
    descriptor: LastDescriptor,
    /// The slot of each temporary session that wants it, and from which sequence number on.
    temporaries: Vec<(usize, u64)>,
    /// What may find named ones.
    probes: Vec<Key>,
}

impl Manager {
    /// Goes on until the wave is full or has all that can be read. So it is short unless sessions are behind, and
    /// the further behind they are, the less each message costs.
    pub(super) fn fill_wave(&mut self) -> Result<(), Obstacle> {
        let mut audience = Audience::default();
        while self.topics.wave.bytes() < self.commons.settings.sessions.wave_bytes() {
            let queue = &mut self.queues[self.topics.slot];
            let Some(id) = self.topics.tray.peek(queue, &mut self.commons)? else { break };
            if !queue.reach(id, &mut self.commons) {
                return Err(Obstacle::Busy);
            }
            // It may have expired while it was read.
            let row = queue.contents.entry(id).map(|entry| entry.row);
            if let Some((body, row)) = self.topics.tray.take().zip(row) {
                self.sort(row, &body, &mut audience);
            }
        }
        Ok(())
    }

    fn sort(&mut self, row: Row, body: &Bytes, audience: &mut Audience) {
        let summary = match audience.descriptor.recognise(body).ok_or_else(|| Descriptor::of(body)) {
            Ok(summary) => summary,
            Err(Err(_)) => return self.conclude(row.id, Fate::Shed(Reason::Unrouted)),
            Err(Ok(descriptor)) => {
                if let Some(key) = descriptor.addressee().filter(|key| !is_temporary(key)) {
                    let wave = &mut self.topics.wave;
                    wave.addressed.entry(key.into()).or_default().push(wave.letters.len());
                    return wave.push(row, body, &[], false);
                }
                self.find_audience(&descriptor, audience);
                audience.descriptor.set(body, descriptor.summary());
                descriptor.summary()
            }
        };
        let own_row = Row { id: EntryId::new(summary.priority, row.id.sequence()), ..row };
        let is_wanted = self.offer_to_temporaries(own_row, body, &audience.temporaries);
        match audience.probes.is_empty() || summary.is_addressed {
            true => self.conclude(row.id, self.fate_of(is_wanted, || Descriptor::of(body).ok())),
            false => self.topics.wave.push(row, body, &audience.probes, is_wanted),
        }
    }

    fn find_audience(
        &self,
        descriptor: &Descriptor<'_>,
        Audience { temporaries, probes, .. }: &mut Audience,
    ) {
        let directory = &self.sessions.directory;
        let wanting = |key: &str| {
            let slot = *self.names.get(key)?;
            Some((slot, self.sessions.residents[&slot].wants_from(key, descriptor)?))
        };
        temporaries.clear();
        match descriptor.addressee() {
            Some(key) => temporaries.extend(wanting(key)),
            None => temporaries
                .extend(directory.temporary_candidates(descriptor, probes).filter_map(|key| wanting(key))),
        }
        directory.probe(descriptor, probes);
    }

    /// Says whether any wanted it.
    fn offer_to_temporaries(&mut self, row: Row, body: &Bytes, temporaries: &[(usize, u64)]) -> bool {
        let (sequence, mut shared) = (row.id.sequence(), None);
        for &(slot, since) in temporaries {
            if since <= sequence && !self.sessions.residents[&slot].was_offered(sequence) {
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
