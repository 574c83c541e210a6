//! A partition's register: which broker holds which messages, and the books.
//!
//! It is one record, which a broker replaces only if nobody else has since it read it. So a message has one holder,
//! and gets one fate. Everything else in it may be said twice, or by any broker, to the same effect.

use std::collections::BTreeMap;

use mq_protocol::status::Books;
use serde::{Deserialize, Serialize};

use super::{Bookmark, Ranges};
use crate::format::{Drops, Extensions};
use crate::time::Time;

/// Drawn at random for each start of a broker.
pub(crate) type SeatId = u64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Register {
    pub(crate) layout: Layout,
    /// The bundles that are in the books, those whose marks are saved apart from them, and those that are gone.
    pub(crate) counted: Ranges,
    pub(crate) saved: Ranges,
    pub(crate) deleted: Ranges,
    /// The last bundle that is counted, and its fingerprint. A server that has another there must not lead.
    pub(crate) tip: Option<(u64, u32)>,
    /// The first bundle that was never claimed. A message before it has a claim, or is settled.
    pub(crate) cursor: u64,
    /// The claims that have no holder, in order.
    pub(crate) returned: Vec<Claim>,
    pub(crate) seats: BTreeMap<SeatId, Seat>,
    pub(crate) tally: Tally,
    pub(crate) is_paused: bool,
    pub(crate) bookmark: Bookmark,
    extensions: Extensions,
}

/// How a queue's messages are spread. Brokers that differed in it would not find each other's marks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub(crate) partitions: u32,
    pub(crate) key: Option<String>,
}

/// A broker's own part.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Seat {
    /// It rises with each of its commits. A seat in which it stands still is cleared.
    pub(crate) beat: u64,
    pub(crate) claims: Vec<Claim>,
    /// Its part of the queue's `in_flight`, and how much of that is in use.
    pub(crate) grant: u64,
    pub(crate) out: u64,
    /// For the whole queue, its consumers, and the messages that it is offered each second.
    pub(crate) consumers: u64,
    pub(crate) offered: f32,
    pub(crate) extensions: Extensions,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) bundle: u64,
    pub(crate) index: u16,
}

/// Neighbours in one bundle that are not settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub(crate) first: Place,
    /// The index after the last, unless nobody has read the bundle to know.
    pub(crate) end: Option<u16>,
    /// Those that have failed.
    pub(crate) attempts: u32,
    /// The wall time at which their back-off ends.
    pub(crate) due: Time,
}

/// A bundle, for the books.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrival {
    pub(crate) bundle: u64,
    /// Absent if the bundle is missing.
    pub(crate) fingerprint: Option<u32>,
    pub(crate) messages: u64,
    pub(crate) payload_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) accepted: u64,
    pub(crate) acked: u64,
    pub(crate) expired: u64,
    pub(crate) dead_lettered: u64,
    pub(crate) purged: u64,
    pub(crate) lost: u64,
    pub(crate) drops: Drops,
    pub(crate) refused: u64,
    /// The payload of the messages that were stored, and of those among them that are settled.
    pub(crate) bytes_in: u64,
    pub(crate) bytes_out: u64,
}

impl Register {
    pub(crate) fn new(layout: Layout) -> Self {
        let mut register = Self {
            layout,
            counted: Ranges::default(),
            saved: Ranges::default(),
            deleted: Ranges::default(),
            tip: None,
            cursor: 0,
            returned: Vec::new(),
            seats: BTreeMap::new(),
            tally: Tally::default(),
            is_paused: false,
            bookmark: Bookmark::default(),
            extensions: Vec::new(),
        };
        // The cluster numbers from 1.
        register.skip_to(1);
        register
    }

    pub(crate) fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.returned.iter().chain(self.seats.values().flat_map(|seat| &seat.claims))
    }

    pub(crate) fn count(&mut self, arrival: Arrival) {
        if !self.counted.contains(arrival.bundle) {
            self.counted.insert(arrival.bundle);
            self.tip = self.tip.max(arrival.fingerprint.map(|print| (arrival.bundle, print)));
            self.tally.add(&Tally {
                accepted: arrival.messages,
                bytes_in: arrival.payload_bytes,
                ..Tally::default()
            });
        }
    }

    pub(crate) fn take_back(&mut self, claims: impl IntoIterator<Item = Claim>) {
        self.returned.extend(claims);
        self.returned.sort_by_key(|claim| claim.first);
        self.returned.dedup_by(|later, earlier| earlier.absorb(later));
    }

    /// Clears the seat of a broker that is gone. Consumers may have seen whatever it held.
    pub(crate) fn evict(&mut self, seat: SeatId) {
        self.bookmark.holder.take_if(|holder| *holder == seat);
        let claims = self.seats.remove(&seat).into_iter().flat_map(|seat| seat.claims);
        self.take_back(claims.map(|claim| Claim { attempts: claim.attempts.saturating_add(1), ..claim }));
    }

    pub(crate) fn evict_all(&mut self) {
        self.seats.keys().copied().collect::<Vec<_>>().into_iter().for_each(|seat| self.evict(seat));
    }

    /// Whether a broker could claim anything at this wall time.
    pub(crate) fn has_claimable(&self, wall: Time) -> bool {
        self.cursor < self.counted.floor() || self.returned.iter().any(|claim| claim.due <= wall)
    }

    /// Takes about so many of the first messages that wait, in at most so many claims. A bundle that has not been
    /// read is taken to have `usual` messages.
    pub(crate) fn claim(&mut self, mut wanted: u64, most: usize, usual: u64, wall: Time) -> Vec<Claim> {
        let mut claims = Vec::new();
        self.returned.retain_mut(|claim| {
            if wanted == 0 || claims.len() == most || claim.due > wall {
                return true;
            }
            let (taken, rest) = claim.split(wanted);
            wanted = wanted.saturating_sub(taken.count().unwrap_or(usual));
            claims.push(Claim { due: Time::default(), ..taken });
            rest.map(|rest| *claim = rest).is_some()
        });
        let fresh = wanted.div_ceil(usual).min((most - claims.len()) as u64);
        let end = self.counted.floor().clamp(self.cursor, self.cursor.saturating_add(fresh));
        claims.extend((std::mem::replace(&mut self.cursor, end)..end).map(Claim::whole));
        claims
    }

    /// How many messages wait out a back-off.
    pub(crate) fn delayed(&self, wall: Time) -> u64 {
        self.returned.iter().filter(|claim| claim.due > wall).filter_map(Claim::count).sum()
    }

    /// Removes every message that is counted, and says how many. Their holders find their seats gone.
    pub(crate) fn purge(&mut self) -> u64 {
        let depth = self.tally.depth();
        self.evict_all();
        self.bookmark.give_up();
        (self.cursor, self.returned) = (self.counted.end(), Vec::new());
        (self.tally.purged, self.tally.bytes_out) = (self.tally.purged + depth, self.tally.bytes_in);
        depth
    }

    /// The log has nothing before this bundle.
    pub(crate) fn skip_to(&mut self, first: u64) {
        [&mut self.counted, &mut self.saved, &mut self.deleted].into_iter().for_each(|set| set.add(0..first));
        self.cursor = self.cursor.max(first);
        self.returned.retain(|claim| claim.first.bundle >= first);
    }

    /// The log has lost its bundles from this one on, and will give their numbers to others.
    pub(crate) fn rewind(&mut self, end: u64) {
        self.evict_all();
        self.bookmark.give_up();
        [&mut self.counted, &mut self.saved, &mut self.deleted].into_iter().for_each(|set| set.truncate(end));
        (self.cursor, self.tip) = (self.cursor.min(end), None);
        self.returned.retain(|claim| claim.first.bundle < end);
    }

    /// How many messages a missing bundle had shows only once all the others are settled. Gives that number.
    pub(crate) fn write_off(&mut self) -> u64 {
        if self.cursor < self.counted.end() || self.claims().next().is_some() {
            return 0;
        }
        let missing = self.tally.depth();
        (self.tally.lost, self.tally.bytes_out) = (self.tally.lost + missing, self.tally.bytes_in);
        missing
    }
}

impl Claim {
    pub(crate) fn whole(bundle: u64) -> Self {
        Self { first: Place { bundle, index: 0 }, end: None, attempts: 0, due: Time::default() }
    }

    pub(crate) fn of_one(place: Place, attempts: u32, due: Time) -> Self {
        Self { first: place, end: Some(place.index + 1), attempts, due }
    }

    pub(crate) fn count(&self) -> Option<u64> {
        self.end.map(|end| end.saturating_sub(self.first.index).into())
    }

    /// Its places in a bundle of so many messages.
    pub(crate) fn places(self, messages: usize) -> impl Iterator<Item = Place> {
        let end = self.end.unwrap_or(u16::MAX).min(messages as u16);
        (self.first.index..end).map(move |index| Place { index, ..self.first })
    }

    /// Grows by another, if that follows it and is like it. Says whether it did.
    pub(crate) fn absorb(&mut self, next: &Self) -> bool {
        let follows = self.first.bundle == next.first.bundle && self.end == Some(next.first.index);
        let is_alike = follows && (self.attempts, self.due) == (next.attempts, next.due);
        self.end = if is_alike { next.end } else { self.end };
        is_alike
    }

    /// Its first so many, and any others.
    fn split(self, count: u64) -> (Self, Option<Self>) {
        if self.count().is_none_or(|all| all <= count) {
            return (self, None);
        }
        let index = self.first.index + count as u16;
        (Self { end: Some(index), ..self }, Some(Self { first: Place { index, ..self.first }, ..self }))
    }
}

impl Tally {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn add(&mut self, more: &Self) {
        let sums = [
            (&mut self.accepted, more.accepted),
            (&mut self.acked, more.acked),
            (&mut self.expired, more.expired),
            (&mut self.dead_lettered, more.dead_lettered),
            (&mut self.purged, more.purged),
            (&mut self.lost, more.lost),
            (&mut self.refused, more.refused),
            (&mut self.bytes_in, more.bytes_in),
            (&mut self.bytes_out, more.bytes_out),
        ];
        sums.into_iter().for_each(|(sum, more)| *sum = sum.saturating_add(more));
        more.drops.iter().for_each(|dropped| self.drops.add(dropped));
    }

    pub(crate) fn depth(&self) -> u64 {
        self.books().depth
    }

    pub(crate) fn payload_bytes(&self) -> u64 {
        self.bytes_in.saturating_sub(self.bytes_out)
    }

    pub(crate) fn books(&self) -> Books {
        let mut books = Books::default();
        (books.acked, books.expired, books.dead_lettered) = (self.acked, self.expired, self.dead_lettered);
        (books.purged, books.lost) = (self.purged, self.lost);
        books.shed = self.drops.iter().map(|dropped| dropped.count).fold(0, u64::saturating_add);
        let fates = [books.acked, books.expired, books.dead_lettered, books.purged, books.lost, books.shed];
        let settled = fates.into_iter().fold(0, u64::saturating_add);
        books.accepted = self.accepted.max(settled);
        books.depth = books.accepted - settled;
        books
    }
}
