//! How far a replicated queue's channel has come.

use mq_protocol::frame::Ticket;
use serde::{Deserialize, Serialize};

use super::SeatId;

/// The first message that is not settled has the number `confirmed`, and the others follow in the order of the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    /// The broker that has the channel.
    pub(crate) holder: Option<SeatId>,
    /// Drawn when the queue is first forwarded.
    pub(crate) forwarder: u64,
    pub(crate) epoch: u64,
    /// As in [`mq_protocol::frame::Progress`].
    pub(crate) confirmed: u64,
    pub(crate) sent: u64,
    pub(crate) stored: u64,
    /// Its store and time.
    ticket: Option<(u64, u64)>,
    pub(crate) forwarded: u64,
}

impl Bookmark {
    /// Whether no channel has a say in who takes the next message.
    pub(crate) fn is_idle(&self) -> bool {
        self.holder.is_none() && self.sent <= self.confirmed
    }

    /// A cluster that was put back in time would give new messages the stamps of older ones, but for a new epoch.
    pub(crate) fn take_over(&mut self, seat: SeatId, random: u64) {
        self.holder = Some(seat);
        self.forwarder = if self.forwarder == 0 { random } else { self.forwarder };
        self.epoch = if self.sent <= self.confirmed { random } else { self.epoch };
    }

    /// The messages that have numbers go some other way, so no others may get those.
    pub(crate) fn give_up(&mut self) {
        self.confirmed = self.confirmed.max(self.sent);
    }

    pub(crate) fn ticket(&self) -> Option<Ticket> {
        self.ticket.map(|(store, time)| Ticket::new(store, time))
    }

    pub(crate) fn set_ticket(&mut self, ticket: Option<Ticket>) {
        self.ticket = ticket.map(|ticket| (ticket.store, ticket.time));
    }
}
