//! The messages that have left the backlog and are not yet settled.

use std::collections::{BTreeMap, BTreeSet};

use super::backlog::Entry;
use crate::format::{Change, EntryId, State};
use crate::time::Time;

/// A held message with its share of the maps here and in its consumer.
const HELD_BYTES: u64 = 256;

#[derive(Debug)]
pub(crate) struct Held {
    pub(crate) entry: Entry,
    pub(crate) state: State,
    pub(crate) attempts: u32,
    /// How many of those attempts ended with no verdict.
    pub(crate) abandoned: u8,
}

/// The held messages that wait for something, in the order in which they get it.
#[derive(Debug, Default)]
struct Lines {
    ready: BTreeSet<EntryId>,
    delayed: BTreeSet<(Time, EntryId)>,
    parked: BTreeSet<EntryId>,
}

impl Lines {
    fn join(&mut self, id: EntryId, state: &State) {
        match state {
            State::Out => false,
            State::Ready => self.ready.insert(id),
            State::Delayed(until) => self.delayed.insert((*until, id)),
            State::Parked(_) => self.parked.insert(id),
        };
    }

    fn leave(&mut self, id: EntryId, state: &State) {
        match state {
            State::Out => false,
            State::Ready => self.ready.remove(&id),
            State::Delayed(until) => self.delayed.remove(&(*until, id)),
            State::Parked(_) => self.parked.remove(&id),
        };
    }
}

#[derive(Debug, Default)]
pub(crate) struct Holding {
    all: BTreeMap<EntryId, Held>,
    lines: Lines,
}

impl Holding {
    pub(crate) fn len(&self) -> u64 {
        self.all.len() as u64
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.len() * HELD_BYTES
    }

    pub(crate) fn ready(&self) -> u64 {
        self.lines.ready.len() as u64
    }

    pub(crate) fn delayed(&self) -> u64 {
        self.lines.delayed.len() as u64
    }

    pub(crate) fn parked(&self) -> impl ExactSizeIterator<Item = EntryId> {
        self.lines.parked.iter().copied()
    }

    pub(crate) fn out(&self) -> u64 {
        self.len() - self.ready() - self.delayed() - self.parked().len() as u64
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Held> {
        self.all.values()
    }

    pub(crate) fn get(&self, id: EntryId) -> Option<&Held> {
        self.all.get(&id)
    }

    pub(crate) fn entry_mut(&mut self, id: EntryId) -> Option<(&mut Entry, u32)> {
        self.all.get_mut(&id).map(|held| (&mut held.entry, held.attempts))
    }

    /// The first ready id of this rank or a later one.
    pub(crate) fn first_from(&self, rank: u8) -> Option<EntryId> {
        self.lines.ready.range(EntryId::first_of(rank)..).next().copied()
    }

    pub(crate) fn insert(&mut self, held: Held) {
        self.lines.join(held.entry.row.id, &held.state);
        self.all.insert(held.entry.row.id, held);
    }

    pub(crate) fn remove(&mut self, id: EntryId) -> Option<Held> {
        self.all.remove(&id).inspect(|held| self.lines.leave(id, &held.state))
    }

    /// Makes the messages whose delay is over ready.
    pub(crate) fn wake(&mut self, now: Time) {
        while let Some(&(_, id)) = self.lines.delayed.first().filter(|(until, _)| *until <= now) {
            self.lines.delayed.pop_first();
            self.lines.ready.insert(id);
            self.all.entry(id).and_modify(|held| held.state = State::Ready);
        }
    }

    pub(crate) fn wake_at(&self) -> Option<Time> {
        self.lines.delayed.first().map(|&(until, _)| until)
    }
}

impl Held {
    pub(crate) fn new(entry: Entry) -> Self {
        Self { entry, state: State::Ready, attempts: 0, abandoned: 0 }
    }

    /// Takes a step. Settling is not one, since nothing is held after it.
    pub(crate) fn undergo(&mut self, change: &Change) {
        match change {
            Change::Taken => (self.state, self.attempts) = (State::Out, self.attempts.saturating_add(1)),
            Change::Released => (self.state, self.attempts) = (State::Ready, self.attempts.saturating_sub(1)),
            Change::Delayed { until, abandoned } => {
                self.state = State::Delayed(*until);
                self.abandoned = self.abandoned.saturating_add((*abandoned).into());
            }
            Change::Parked { reason } => self.state = State::Parked(reason.clone()),
            Change::Settled(_) => {}
        }
    }
}
