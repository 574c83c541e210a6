//! The deliveries that a conversation holds: those that wait to be sent, those in flight, and their verdicts.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use mq_protocol::MAX_BATCH;
use mq_protocol::frame::{ClientFrame, Deliver, Delivery, Handle, Settle, SettleRun, Verdict};
use rustc_hash::FxHashMap;

/// A delivery, as its manager knows it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ticket {
    pub(super) handle: Handle,
    pub(super) tag: u64,
}

#[derive(Debug)]
pub(super) struct Waiting {
    pub(super) ticket: Ticket,
    pub(super) delivery: Delivery,
    pub(super) since: Instant,
}

/// What a message in flight waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Awaiting {
    PubAck,
    PubRec,
    /// PUBREL goes once the log has heard of the PUBREC, or a crash could have the message sent again after it.
    Sync,
    PubComp,
}

/// Packet identifiers of QoS 2 whose latest step the log may not have yet.
#[derive(Debug, Default)]
pub(super) struct Unsynced {
    pub(super) received: Vec<u16>,
    /// A crash would bring their PUBREL back, which would then release the next message with that identifier.
    pub(super) completed: Vec<u16>,
    /// Whether such a message waits.
    pub(super) holds_one_up: bool,
}

#[derive(Debug, Default)]
pub(super) struct Deliveries {
    pub(super) waiting: VecDeque<Waiting>,
    /// By packet identifier.
    pub(super) flights: FxHashMap<u16, (Ticket, Awaiting)>,
    /// What awaits the next barrier, and the one that is under way.
    pub(super) to_sync: Unsynced,
    pub(super) syncing: Option<Unsynced>,
    /// The topics that have aliases, from 1 on.
    pub(super) aliases: Vec<Box<str>>,
    verdicts: BTreeMap<Handle, Settle>,
}

impl Deliveries {
    pub(super) fn add(&mut self, Deliver { handle, first, deliveries, .. }: Deliver, since: Instant) {
        let waiting = |(tag, delivery)| Waiting { ticket: Ticket { handle, tag }, delivery, since };
        self.waiting.extend((first..).zip(deliveries).map(waiting));
    }

    pub(super) fn is_flowing(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(super) fn is_syncing(&self) -> bool {
        self.syncing.is_some()
    }

    /// Whether another message may go under this identifier. If it must wait for a barrier, that is asked for.
    pub(super) fn claim(&mut self, id: u16) -> bool {
        let awaits_barrier = self.to_sync.completed.contains(&id);
        self.to_sync.holds_one_up |= awaits_barrier;
        !awaits_barrier
            && !self.flights.contains_key(&id)
            && self.syncing.as_ref().is_none_or(|syncing| !syncing.completed.contains(&id))
    }

    fn frame_for(&mut self, handle: Handle) -> &mut Settle {
        self.verdicts.entry(handle).or_insert_with(|| Settle::new(handle, 0, Vec::new()))
    }

    pub(super) fn add_credit(&mut self, handle: Handle, credit: u32) {
        self.frame_for(handle).credit += credit;
    }

    /// Gives a verdict, and the credit for another delivery.
    pub(super) fn settle(&mut self, Ticket { handle, tag }: Ticket, verdict: Verdict) {
        let Settle { credit, runs, .. } = self.frame_for(handle);
        *credit += 1;
        match runs.last_mut() {
            Some(run) if run.verdict == verdict && run.first + u64::from(run.count) == tag => run.count += 1,
            _ => runs.push(SettleRun::new(tag, 1, verdict)),
        }
        debug_assert!(runs.len() <= MAX_BATCH, "no handle has more credit");
    }

    pub(super) fn note_receipt(&mut self, Ticket { handle, tag }: Ticket) {
        self.frame_for(handle).received.push(tag);
    }

    /// Puts back what these handles' client has never seen, and asks for no more.
    pub(super) fn give_back(&mut self, leaves: impl Fn(Handle) -> bool) {
        let (gone, kept): (VecDeque<_>, _) =
            self.waiting.drain(..).partition(|own| leaves(own.ticket.handle));
        self.waiting = kept;
        gone.into_iter()
            .filter(|own| own.delivery.attempt == 1)
            .for_each(|own| self.settle(own.ticket, Verdict::Release));
        self.verdicts.values_mut().filter(|frame| leaves(frame.handle)).for_each(|frame| frame.credit = 0);
    }

    /// The manager has taken back all that a handle had.
    pub(super) fn forget(&mut self, handle: Handle) {
        self.waiting.retain(|own| own.ticket.handle != handle);
    }

    pub(super) fn take_verdicts(&mut self) -> Vec<ClientFrame> {
        if self.waiting.is_empty() && self.flights.is_empty() {
            (self.waiting, self.flights) = Default::default();
        }
        std::mem::take(&mut self.verdicts).into_values().map(ClientFrame::from).collect()
    }
}
