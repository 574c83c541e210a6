//! The streams that feed one destination: opening them, answering them and ending them.

mod deciding;
mod stream;
mod window;

use std::borrow::Cow;
use std::collections::BTreeMap;

use indexmap::IndexSet;
use mq_protocol::frame::{Continuity, Publish, Statement, StreamOpened, Ticket};

pub(crate) use self::deciding::{Destination, Hitch, Stall, Unit, max_trailer_bytes};
use self::stream::Breach;
pub(crate) use self::stream::Stream;
use super::commons::Commons;
use super::io::Peer;
use crate::format::{Gap, GapCause, Record, StreamPosition};
use crate::pacing::Pacer;
use crate::stream::{Lookup, Resumption, describe_gap, resume};

#[derive(Debug, Default)]
pub(crate) struct Intake {
    streams: BTreeMap<Peer, Box<Stream>>,
    /// The streams that have messages to decide, and those that have answers to send.
    deciding: IndexSet<Peer>,
    answering: IndexSet<Peer>,
    /// How many streams there have been.
    opened: u64,
    /// Holds all forwarders together to a rate.
    catch_up: Option<Box<Pacer>>,
}

impl Intake {
    pub(crate) fn new(catch_up_rate: Option<u64>) -> Self {
        Self { catch_up: catch_up_rate.map(|rate| Pacer::new(rate).into()), ..Self::default() }
    }

    pub(crate) fn pace(&mut self, catch_up_rate: Option<u64>) {
        self.catch_up = Self::new(catch_up_rate).catch_up;
    }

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

    pub(crate) fn positions(&self) -> impl Iterator<Item = &StreamPosition> {
        self.streams.values().map(|stream| &stream.position)
    }

    pub(crate) fn has_undecided(&self) -> bool {
        !self.deciding.is_empty()
    }

    /// Decides no more messages.
    pub(crate) fn interrupt(&mut self) {
        self.deciding.clear();
    }

    /// Finishes opening a stream, now that its position is looked up.
    pub(crate) fn found(&mut self, peer: Peer, found: Lookup, queue: &str, commons: &mut Commons) {
        let Some(stream) = self.streams.get_mut(&peer) else { return };
        let Some(request) = stream.opening.take() else { return };
        let Resumption { position, continuity, start, gap, suspected, finding } =
            resume(&request, found, queue, commons.store_id, commons.now);
        (stream.position, stream.suspected) = (position, suspected.map(Box::new));
        stream.start_at(start);
        let origin = &request.origin;
        match gap.filter(|gap| gap.cause != GapCause::ReceiverCrashed) {
            Some(gap) => report(origin, queue, &gap, commons),
            None if continuity == Continuity::Gap => {
                tracing::warn!(?origin, queue, "a sender holds receipts for messages that this store lacks");
            }
            None => {}
        }
        let opened = StreamOpened::new(peer.handle, Ticket::new(commons.store_id, commons.now.0), continuity);
        let Some((key, finding)) = stream.key.clone().zip(finding).filter(|_| commons.failure.is_none())
        else {
            return commons.send(peer, opened);
        };
        commons.journal.append(&Record::Marked((Cow::Borrowed(&key), Cow::Borrowed(&finding))), &[]);
        commons.stash(key, Some(finding));
        stream.greeting = Some((commons.journal.gate(), opened));
        self.answering.insert(peer);
    }

    pub(crate) fn publish(
        &mut self,
        peer: Peer,
        frame: Publish,
        commons: &mut Commons,
    ) -> Result<(), Breach> {
        let Some(stream) = heard_from(&mut self.streams, peer, commons) else { return Ok(()) };
        self.deciding.insert(peer);
        stream.receive(frame, commons.now)
    }

    /// Notes a forwarder's own accounts, for the next checkpoint.
    pub(crate) fn state(&mut self, peer: Peer, statement: Statement, commons: &mut Commons) {
        let Some(Stream { key: Some(key), position, .. }) = heard_from(&mut self.streams, peer, commons)
        else {
            return;
        };
        if let Some(ledger) = &mut position.ledger {
            ledger.state(statement);
            position.touched = commons.now;
            commons.stash(key.clone(), Some(position.clone()));
        }
    }

    /// Ends a stream once all that it has sent is answered.
    pub(crate) fn close(&mut self, peer: Peer, confirmed: u64, commons: &mut Commons) {
        if let Some(stream) = heard_from(&mut self.streams, peer, commons) {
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
        let is_over = stream.closing == Some(stream.position.next())
            && !stream.is_forwarder()
            && stream.position.tokens.is_none();
        let Some(key) = stream.key else { return };
        commons.positions.owners.remove(&key);
        if stream.opening.is_some() {
            return;
        }
        if is_over && stream.position.next() > 0 {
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
            if let Some((_, opened)) = stream.greeting.take_if(|(gate, _)| *gate <= commons.journal.synced())
            {
                commons.send(peer, opened);
            }
            while let Some(mut receipts) = stream.answers.pop(commons.journal.synced()) {
                receipts.window = stream.window.announced();
                commons.send(peer, receipts);
            }
            stream.shrink();
            finished.extend(stream.closing.filter(|_| stream.is_answered()).map(|_| peer));
            !stream.answers.is_empty() || stream.greeting.is_some()
        });
        for peer in finished {
            self.remove(peer, durable, commons);
            commons.close(peer, None);
            commons.departed.push(peer);
        }
        !self.answering.is_empty()
    }
}

/// Finds the stream of a frame that has come. The frame shows that its sender lives, and so settles a suspected gap.
fn heard_from<'a>(
    streams: &'a mut BTreeMap<Peer, Box<Stream>>,
    peer: Peer,
    commons: &mut Commons,
) -> Option<&'a mut Stream> {
    let stream = streams.get_mut(&peer)?;
    if let Some(gap) = stream.suspected.take()
        && let Some(ledger) = &mut stream.position.ledger
    {
        report(&ledger.origin, &ledger.queue, &gap, commons);
        ledger.note(*gap);
        stream.position_changed = true;
    }
    Some(stream)
}

fn report(origin: &str, queue: &str, gap: &Gap, commons: &mut Commons) {
    let manager = &commons.settings.name;
    commons.report_gap(format!("{origin:?} to {queue}@{manager}: {}", describe_gap(gap)));
}
