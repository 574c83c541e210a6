//! Gathers the waiting messages into a wave. Temporary sessions are in RAM, and have theirs on the way.

use bytes::Bytes;
use mq_protocol::{Descriptor, Summary};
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

    /// Hands the temporary sessions the messages that have not joined the topics' queue, and books them there.
    pub(super) fn pass_through(&mut self) {
        let mut audience = Audience::default();
        for (row, body) in std::mem::take(&mut self.topics.routing.passing) {
            let summary = audience.descriptor.recognise(&body).or_else(|| {
                Descriptor::of(&body)
                    .ok()
                    .map(|descriptor| self.find_audience(&body, &descriptor, &mut audience))
            });
            let is_wanted =
                summary.is_some_and(|summary| self.offer_to_temporaries(row, summary, &body, &audience));
            let fate = self.fate_of(is_wanted, || Descriptor::of(&body).ok());
            self.queues[self.topics.slot].contents.accept_and_settle(1, fate);
        }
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
                let summary = self.find_audience(body, &descriptor, audience);
                self.sessions.directory.probe(&descriptor, &mut audience.probes);
                summary
            }
        };
        let is_wanted = self.offer_to_temporaries(row, summary, body, audience);
        match audience.probes.is_empty() || summary.is_addressed {
            true => self.conclude(row.id, self.fate_of(is_wanted, || Descriptor::of(body).ok())),
            false => self.topics.wave.push(row, body, &audience.probes, is_wanted),
        }
    }

    /// Finds the temporary sessions that want a message.
    fn find_audience(&self, body: &[u8], descriptor: &Descriptor<'_>, audience: &mut Audience) -> Summary {
        let Audience { descriptor: last, temporaries, probes } = audience;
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
        last.set(body, descriptor.summary());
        descriptor.summary()
    }

    /// Says whether any wanted it.
    fn offer_to_temporaries(
        &mut self,
        row: Row,
        summary: Summary,
        body: &Bytes,
        audience: &Audience,
    ) -> bool {
        let (sequence, mut shared) = (row.id.sequence(), None);
        let row = Row { id: EntryId::new(summary.priority, sequence), ..row };
        for &(slot, since) in &audience.temporaries {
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
