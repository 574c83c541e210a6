//! The messages that have left the backlog and are not yet settled.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::backlog::Entry;
use super::lazy::{Blank, Lazy};
use crate::format::{Change, EntryId, Row, State};
use crate::manager::fifo_map::FifoMap;
use crate::time::Time;

/// A held message with its share of the maps here and in its consumer.
pub(super) const HELD_BYTES: u64 = 256;

#[derive(Debug)]
pub(crate) struct Held {
    pub(crate) entry: Entry,
    pub(crate) state: State,
    pub(crate) attempts: u32,
    /// How many of those attempts ended with no verdict.
    pub(crate) abandoned: u8,
    pub(crate) is_received: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sums {
    pub(super) messages: u64,
    pub(super) bytes: u64,
    pub(super) payload_bytes: u64,
    pub(super) log_bytes: u64,
}

impl Sums {
    fn count(&mut self, row: &Row, operation: fn(u64, u64) -> u64) {
        self.messages = operation(self.messages, 1);
        self.bytes = operation(self.bytes, row.bytes.into());
        self.payload_bytes = operation(self.payload_bytes, row.payload_bytes.into());
        self.log_bytes = operation(self.log_bytes, row.log_bytes());
    }
}

/// The held messages that wait for something, in the order in which they get it.
#[derive(Debug, Default)]
struct Lines {
    ready: BTreeSet<EntryId>,
    delayed: BTreeSet<(Time, EntryId)>,
    parked: BTreeSet<EntryId>,
    /// How many are in any of those, by rank.
    ranks: [u32; 16],
    /// Those that are not ready.
    busy: Sums,
}

impl Blank for Lines {
    fn blank() -> &'static Self {
        static BLANK: LazyLock<Lines> = LazyLock::new(Lines::default);
        &BLANK
    }
}

impl Lines {
    #[inline]
    fn join(&mut self, Held { entry, state, .. }: &Held) {
        let id = entry.row.id;
        self.ranks[usize::from(id.rank())] += u32::from(*state != State::Out);
        if *state != State::Ready {
            self.busy.count(&entry.row, u64::saturating_add);
        }
        match state {
            State::Out => false,
            State::Ready => self.ready.insert(id),
            State::Delayed(until) => self.delayed.insert((*until, id)),
            State::Parked(_) => self.parked.insert(id),
        };
    }

    #[inline]
    fn leave(&mut self, Held { entry, state, .. }: &Held) {
        let id = entry.row.id;
        self.ranks[usize::from(id.rank())] -= u32::from(*state != State::Out);
        if *state != State::Ready {
            self.busy.count(&entry.row, u64::saturating_sub);
        }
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
    all: FifoMap<EntryId, Held>,
    /// How many are in the lines. Mostly none is, and then nobody need look there.
    in_lines: u64,
    lines: Lazy<Lines>,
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
        self.len() - self.in_lines
    }

    /// Those that count against `in_flight` for a message of this rank. One that waits holds up no higher priority.
    pub(super) fn ahead_of(&self, rank: u8) -> u64 {
        match self.in_lines {
            0 => self.len(),
            _ => self.out() + u64::from(self.lines.ranks.iter().take(usize::from(rank) + 1).sum::<u32>()),
        }
    }

    /// Those that cannot be dropped to make room.
    pub(super) fn busy(&self) -> Sums {
        self.lines.busy
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Held> {
        self.all.iter().map(|(_, held)| held)
    }

    pub(crate) fn get(&self, id: EntryId) -> Option<&Held> {
        self.all.get(id)
    }

    pub(crate) fn entry_mut(&mut self, id: EntryId) -> Option<&mut Entry> {
        self.get_mut(id).map(|held| &mut held.entry)
    }

    /// Its state must not be changed through this.
    pub(super) fn get_mut(&mut self, id: EntryId) -> Option<&mut Held> {
        self.all.get_mut(id)
    }

    /// The first id from this one on, whatever its state.
    pub(crate) fn next_from(&self, id: EntryId) -> Option<EntryId> {
        self.all.first_from(id).map(|(id, _)| id)
    }

    /// The first ready id of this rank or a later one.
    pub(crate) fn first_from(&self, rank: u8) -> Option<EntryId> {
        (self.in_lines > 0).then(|| self.lines.ready.range(EntryId::first_of(rank)..).next().copied())?
    }

    #[inline]
    pub(crate) fn insert(&mut self, held: Held) {
        self.lines.join(&held);
        self.in_lines += u64::from(held.state != State::Out);
        self.all.insert(held.entry.row.id, held);
    }

    pub(crate) fn remove(&mut self, id: EntryId) -> Option<Held> {
        let held = self.all.remove(id)?;
        self.lines.leave(&held);
        self.in_lines -= u64::from(held.state != State::Out);
        Some(held)
    }

    /// Lets a message go for good, after a last look at it.
    #[inline]
    pub(crate) fn discard<T>(&mut self, id: EntryId, look: impl FnOnce(&Entry) -> T) -> Option<T> {
        self.all.discard(id, |held| {
            self.lines.leave(held);
            self.in_lines -= u64::from(held.state != State::Out);
            look(&held.entry)
        })
    }

    /// Makes the messages whose delay is over ready.
    pub(crate) fn wake(&mut self, now: Time) {
        while let Some(&(_, id)) = self.lines.delayed.first().filter(|(until, _)| *until <= now) {
            let Some(held) = self.remove(id) else { return };
            self.insert(Held { state: State::Ready, ..held });
        }
    }

    pub(crate) fn wake_at(&self) -> Option<Time> {
        self.lines.delayed.first().map(|&(until, _)| until)
    }
}

impl Held {
    pub(crate) fn new(entry: Entry) -> Self {
        Self { entry, state: State::Ready, attempts: 0, abandoned: 0, is_received: false }
    }

    /// Takes a step. Settling is not one, since nothing is held after it, and neither is a new weight.
    #[inline]
    pub(crate) fn undergo(&mut self, change: &Change) {
        match change {
            Change::Taken => (self.state, self.attempts) = (State::Out, self.attempts.saturating_add(1)),
            Change::Released => (self.state, self.attempts) = (State::Ready, self.attempts.saturating_sub(1)),
            Change::Delayed { until, abandoned } => {
                self.state = State::Delayed(*until);
                self.abandoned = self.abandoned.saturating_add((*abandoned).into());
            }
            Change::Parked { reason } => self.state = State::Parked(reason.clone()),
            Change::Received => self.is_received = true,
            Change::Recalled => (self.state, self.entry.row.expires) = (State::Ready, Time::NEVER),
            &Change::CaughtUp { ref state, attempts, abandoned, is_received } => {
                (self.state, self.attempts) = (state.clone(), attempts);
                (self.abandoned, self.is_received) = (abandoned, is_received);
            }
            Change::Settled(_) | Change::Reweighed(_) => {}
        }
    }

    /// All its steps so far, as one.
    pub(crate) fn history(&self) -> Change {
        let Self { entry: _, ref state, attempts, abandoned, is_received } = *self;
        Change::CaughtUp { state: state.clone(), attempts, abandoned, is_received }
    }
}
