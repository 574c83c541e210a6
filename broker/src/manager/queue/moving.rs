//! Walks over a queue's messages, and takes one to another queue.

use std::collections::VecDeque;

use bytes::Bytes;
use mq_protocol::frame::Envelope;

use super::Queue;
use super::admission::Place;
use crate::format::{Change, EntryId, Fate, IdRun, Record, Row, State};
use crate::manager::commons::{Commons, Obstacle};
use crate::manager::intake::{Destination, Hitch, max_trailer_bytes};

/// A place in a queue's order, from which to go on over the messages that were there at first.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Walk {
    pub(crate) next: EntryId,
    /// The sequence number of the first message that came later.
    pub(crate) horizon: u64,
}

/// A message as it stands.
#[derive(Clone, Debug)]
pub(crate) struct Sighting {
    pub(crate) row: Row,
    pub(crate) state: State,
    pub(crate) attempts: u32,
}

impl Queue {
    /// Passes the next message, and gives its row and its body if that is in RAM. It may have to wait for a page.
    pub(crate) fn walk(
        &mut self,
        walk: &mut Walk,
        commons: &mut Commons,
    ) -> Result<Option<(Row, Option<Bytes>)>, Obstacle> {
        while self.reach_from(walk.next, commons) {
            let new = self.contents.backlog().loaded_from(walk.next).next().map(|entry| entry.row.id);
            let id = new.into_iter().chain(self.contents.holding().next_from(walk.next)).min();
            let Some(entry) = id.and_then(|id| self.contents.entry(id)) else { return Ok(None) };
            if entry.row.id.sequence() < walk.horizon {
                walk.next = EntryId(entry.row.id.0 + 1);
                return Ok(Some((entry.row, entry.body.clone())));
            }
            walk.next = EntryId::first_of(entry.row.id.rank() + 1);
        }
        Err(Obstacle::Busy)
    }

    /// A message, unless it has gone or is due to expire. It may have to wait for a page.
    pub(crate) fn sight(&mut self, id: EntryId, commons: &mut Commons) -> Result<Option<Sighting>, Obstacle> {
        if !self.reach(id, commons) {
            return Err(Obstacle::Busy);
        }
        let (state, attempts) = self
            .contents
            .holding()
            .get(id)
            .map_or((State::Ready, 0), |held| (held.state.clone(), held.attempts));
        let row = self.contents.entry(id).map(|entry| entry.row);
        Ok(row.filter(|row| state == State::Out || commons.now < row.expires).map(|row| Sighting {
            row,
            state,
            attempts,
        }))
    }

    /// Moves a message, in this form, to another queue if that has room. Whatever its policy, nothing is dropped for it.
    pub(crate) fn offer_to(
        &mut self,
        row: &Row,
        message: Bytes,
        other: &mut Self,
        commons: &mut Commons,
    ) -> Result<(), Hitch> {
        let envelope = Envelope::new(message).with_weight(row.weight);
        let (need, _) =
            other.appraise_unit(VecDeque::from([envelope.clone()]).iter(), row.id.sequence(), commons)?;
        let fits = |place| {
            other
                .shortage(other.contents.tally(), &need, place, commons)
                .map_or(Ok(place), |code| Err(Obstacle::Full(code)))
        };
        let place = other
            .open_place(&need, commons)
            .and_then(fits)
            .map_err(|obstacle| Hitch::NotNow(other.stall(obstacle)))?;
        self.pass_on(row, Fate::Moved, (envelope, place, other.record_bytes(&need)), other, commons);
        Ok(())
    }

    /// Gives a message to a queue that has found it a place, where its record takes at most so many bytes. Its copy
    /// and its removal share a batch, so a crash leaves exactly one.
    pub(super) fn pass_on(
        &mut self,
        row: &Row,
        fate: Fate,
        (envelope, place, log_bytes): (Envelope, Place, usize),
        other: &mut Self,
        commons: &mut Commons,
    ) {
        commons.journal.flush_notes();
        if place == Place::Log {
            commons.journal.group(log_bytes + max_trailer_bytes(commons));
        }
        other.put(&envelope, None, place, commons);
        if place == Place::Log {
            other.close_group(None, commons);
        }
        let change = Change::Settled(fate);
        self.contents.apply(row.id, &change);
        if row.is_logged() {
            let ids = vec![IdRun { first: row.id, count: 1 }];
            commons.journal.append(&Record::Changed { queue: &self.name, change, ids }, &[]);
            self.release(row, commons);
        }
        other.log_drops(commons);
        other.charge(commons);
    }
}
