//! What a queue remembers of its channel: how far it has come, and which message has which number.

use std::collections::VecDeque;

use mq_protocol::frame::{Progress, Ticket};
use serde::{Deserialize, Serialize};

use super::{EntryId, Extensions};
use crate::time::Time;

/// No queue has more messages in flight, so a longer hole is not one that damage to the log has left.
const MAX_HOLE: u64 = 1 << 16;

/// How far a channel has come. Each of its records repeats this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    /// That of the start in which the unanswered messages were stamped.
    pub(crate) epoch: u64,
    /// As in [`Progress`].
    pub(crate) confirmed: u64,
    pub(crate) stored: u64,
    /// Its store and time.
    pub(crate) ticket: Option<(u64, u64)>,
    /// A digest of the name of the queue that the ticket is for.
    pub(crate) destination: u64,
    /// A digest of the channel's name, if it is one that another broker asks for.
    pub(crate) asker: Option<u64>,
    pub(crate) forwarded: u64,
    pub(crate) confirmed_at: Option<Time>,
}

impl Bookmark {
    pub(crate) fn ticket(&self) -> Option<Ticket> {
        self.ticket.map(|(store, time)| Ticket::new(store, time))
    }

    pub(crate) fn set_ticket(&mut self, ticket: Option<Ticket>) {
        self.ticket = ticket.map(|ticket| (ticket.store, ticket.time));
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Stamps {
    pub(crate) bookmark: Bookmark,
    /// The unanswered messages, numbered from `bookmark.confirmed` on. One that is gone leaves its number to a void.
    pub(crate) ids: VecDeque<Option<EntryId>>,
    extensions: Extensions,
}

impl Stamps {
    /// The next number to give out.
    pub(crate) fn end(&self) -> u64 {
        self.bookmark.confirmed + self.ids.len() as u64
    }

    pub(crate) fn progress(&self) -> Progress {
        Progress::new(self.bookmark.confirmed, self.end(), self.bookmark.stored)
    }

    pub(crate) fn id(&self, number: u64) -> Option<EntryId> {
        *self.ids.get(usize::try_from(number.checked_sub(self.bookmark.confirmed)?).ok()?)?
    }

    /// Forgets the stamps that are answered, and gives numbers from `first` on to more messages.
    pub(crate) fn advance(&mut self, bookmark: Bookmark, first: u64, ids: impl Iterator<Item = EntryId>) {
        let answered = bookmark.confirmed.saturating_sub(self.bookmark.confirmed);
        self.ids.drain(..answered.min(self.ids.len() as u64) as usize);
        self.bookmark = bookmark;
        self.ids.extend((0..first.saturating_sub(self.end()).min(MAX_HOLE)).map(|_| None));
        self.ids.extend(ids.map(Some));
    }
}
