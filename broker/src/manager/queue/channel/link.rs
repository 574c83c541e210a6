//! A channel's life on one handle.

use std::collections::VecDeque;

use bytes::Bytes;
use mq_log::Position;
use mq_protocol::Fault;

use crate::channel::Sender;
use crate::format::EntryId;
use crate::manager::io::Peer;
use crate::time::Time;

/// A stamped message on its way to the outbox.
#[derive(Debug)]
pub(super) struct Loading {
    /// Unless a void goes in its place.
    pub(super) id: Option<EntryId>,
    /// Where the log has its stamp.
    pub(super) gate: Position,
    /// If it was read from the log.
    pub(super) body: Option<Bytes>,
}

#[derive(Debug)]
pub(super) struct Link {
    pub(super) peer: Peer,
    pub(super) sender: Sender,
    /// Why the destination will take no message. They become dead letters until it is time to ask again.
    pub(super) refusal: Option<(Fault, Time)>,
    /// Nothing is sent until the log is synced this far.
    pub(super) gate: Position,
    pub(super) loading: VecDeque<Loading>,
    pub(super) is_reading: bool,
    /// The numbers below which all answers are durable, once the log is synced so far.
    pub(super) securing: VecDeque<(Position, u64)>,
}

impl Link {
    pub(super) fn new(peer: Peer, sender: Sender, gate: Position) -> Self {
        let (loading, securing) = Default::default();
        Self { peer, sender, refusal: None, gate, loading, is_reading: false, securing }
    }
}
