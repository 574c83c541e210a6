//! The streams that feed one destination: opening them, answering them and ending them.

mod deciding;
mod stream;
mod window;

use std::borrow::Cow;
use std::collections::BTreeMap;

use indexmap::IndexSet;
use mq_protocol::frame::{Continuity, Publish, StreamOpened, Ticket};

pub(crate) use self::deciding::{Destination, Hitch, Stall, Unit, max_trailer_bytes};
use self::stream::Breach;
pub(crate) use self::stream::Stream;
use super::commons::Commons;
use super::io::{Lookup, Peer};
use crate::format::Record;
use crate::time::Time;

#[derive(Debug, Default)]
pub(crate) struct Intake {
    streams: BTreeMap<Peer, Box<Stream>>,
    /// The streams that have messages to decide, and those that have answers to send.
    deciding: IndexSet<Peer>,
    answering: IndexSet<Peer>,
    /// How many streams there have been.
    opened: u64,
}

impl Intake {
    pub(crate) fn add(&mut self, mut stream: Stream) {
        self.opened += 1;
        stream.ordinal = self.opened;
        self.streams.insert(stream.peer, Box::new(stream));
    }

    pub(crate) fn stream(&self, peer: Peer) -> Option<&Stream> {
        self.streams.get(&peer).map(|stream| &**stream)
    }

    pub(crate) fn peers(&self) -> impl Iterator<Item = Peer> {
        self.streams.keys().copied()
    }

    pub(crate) fn has_undecided(&self) -> bool {
        !self.deciding.is_empty()
    }

    /// Decides no more messages.
    pub(crate) fn interrupt(&mut self) {
        self.deciding.clear();
    }

    /// Finishes opening a stream, now that its position is looked up.
    pub(crate) fn found(&mut self, peer: Peer, found: Lookup, store: u64, commons: &mut Commons) {
        let Some(stream) = self.streams.get_mut(&peer) else { return };
        let Some(request) = stream.opening.take() else { return };
        let progress = request.progress;
        let continuity = match (&found.position, request.ticket) {
            (Some(position), _) if position.next() < progress.stored => Continuity::Gap,
            (Some(_), _) => Continuity::Known,
            (None, Some(ticket)) if stream.key.is_some() => match found.horizon {
                _ if ticket.store != store => Continuity::OtherStore,
                Some(horizon) if ticket.time <= horizon.0 => Continuity::Lapsed,
                _ if progress.stored > 0 => Continuity::Gap,
                _ => Continuity::New,
            },
            (None, _) => Continuity::New,
        };
        if continuity == Continuity::Gap {
            let (origin, queue) = (&request.origin, &*request.destination);
            tracing::warn!(?origin, queue, "a sender holds receipts for messages that this store lacks");
        }
        stream.position = found.position.unwrap_or_default();
        stream.position.touched = commons.now;
        let given_up = if continuity == Continuity::Lapsed { progress.sent } else { 0 };
        stream.start_at(progress.confirmed.max(given_up));
        commons.send(peer, StreamOpened::new(peer.handle, Ticket::new(store, commons.now.0), continuity));
    }

    pub(crate) fn publish(&mut self, peer: Peer, frame: Publish, now: Time) -> Result<(), Breach> {
        let Some(stream) = self.streams.get_mut(&peer) else { return Ok(()) };
        self.deciding.insert(peer);
        stream.receive(frame, now)
    }

    /// Ends a stream once all that it has sent is answered.
    pub(crate) fn close(&mut self, peer: Peer, confirmed: u64) {
        if let Some(stream) = self.streams.get_mut(&peer) {
            stream.closing = Some(confirmed);
            self.answering.insert(peer);
        }
    }

    /// Ends a stream now. What it had waiting is undecided, and its sender may send it again. `durable` says
    /// whether its destination uses the log.
    pub(crate) fn remove(&mut self, peer: Peer, durable: bool, commons: &mut Commons) {
        let Some(mut stream) = self.streams.remove(&peer) else { return };
        self.deciding.swap_remove(&peer);
        self.answering.swap_remove(&peer);
        commons.budget.waiting -= stream.waiting_bytes;
        stream.window.lift(&mut commons.budget);
        let Some(key) = stream.key else { return };
        commons.positions.owners.remove(&key);
        if stream.opening.is_some() {
            return;
        }
        if stream.closing == Some(stream.position.next()) && stream.position.next() > 0 {
            if durable {
                commons.journal.append(&Record::Retired(Cow::Borrowed(&key)), &[]);
            }
            commons.stash(key, None);
        } else if stream.position_changed {
            commons.stash(key, Some(stream.position));
        }
    }

    /// Hands the positions that changed to the next checkpoint.
    pub(crate) fn stash_positions(&mut self, commons: &mut Commons) {
        for stream in self.streams.values_mut() {
            if let Some(key) = stream.key.as_ref().filter(|_| std::mem::take(&mut stream.position_changed)) {
                commons.stash(key.clone(), Some(stream.position.clone()));
            }
        }
    }

    /// Sends the receipts whose sync is done, and ends the streams that asked for it. Says whether more receipts
    /// await a sync.
    pub(crate) fn answer(&mut self, durable: bool, commons: &mut Commons) -> bool {
        let mut finished = Vec::new();
        self.answering.retain(|&peer| {
            let Some(stream) = self.streams.get_mut(&peer) else { return false };
            while let Some(mut receipts) = stream.answers.pop(commons.journal.synced()) {
                receipts.window = stream.window.announced();
                commons.send(peer, receipts);
            }
            finished.extend(stream.closing.filter(|_| stream.is_answered()).map(|_| peer));
            !stream.answers.is_empty()
        });
        for peer in finished {
            self.remove(peer, durable, commons);
            commons.close(peer, None);
            commons.departed.push(peer);
        }
        !self.answering.is_empty()
    }
}
