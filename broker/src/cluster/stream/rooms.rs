//! The RAM for messages that are not answered.
//!
//! Each replicated queue has a room of its own, and so has what is for the manager alone. Then a queue that is full, or
//! a cluster that is away, holds up nobody else.

use mq_protocol::frame::Envelope;

use super::Letter;
use crate::config::ClusterSettings;

/// What a message takes beyond its bytes, in its stream and in its leg.
const OVERHEAD_BYTES: u64 = 2 * size_of::<Letter>() as u64;
const MIN_WINDOW: u64 = 1 << 10;

#[derive(Debug)]
pub(crate) struct Rooms {
    used: Vec<u64>,
    size: u64,
    /// How many streams have messages in any of them.
    pub(crate) busy_streams: usize,
}

impl Rooms {
    pub(crate) fn new(settings: &ClusterSettings) -> Self {
        Self { used: vec![0; settings.queues.len() + 1], size: settings.waiting_bytes(), busy_streams: 0 }
    }

    pub(super) fn local(&self) -> usize {
        self.used.len() - 1
    }

    /// Forwarders wait for ever, and must leave room for those who would rather be refused.
    fn limit(&self, is_forwarder: bool) -> u64 {
        if is_forwarder { self.size / 2 } else { self.size }
    }

    pub(super) fn has_room(&self, room: usize, is_forwarder: bool) -> bool {
        self.used[room] < self.limit(is_forwarder)
    }

    /// What to ask a sender to keep to, once its room is filling.
    pub(super) fn window(&self, room: usize, is_forwarder: bool) -> Option<u32> {
        let half = self.limit(is_forwarder) / 2;
        let share = (half / self.busy_streams.max(1) as u64).max(MIN_WINDOW);
        (self.used[room] > half / 2).then(|| share.try_into().unwrap_or(u32::MAX))
    }

    pub(super) fn enter(&mut self, room: usize, envelope: &Envelope) {
        self.used[room] += cost(envelope);
    }

    pub(super) fn leave(&mut self, room: usize, envelope: &Envelope) {
        self.used[room] -= cost(envelope);
    }

    pub(crate) fn used_bytes(&self) -> u64 {
        self.used.iter().sum()
    }
}

fn cost(envelope: &Envelope) -> u64 {
    envelope.message.len() as u64 + OVERHEAD_BYTES
}
