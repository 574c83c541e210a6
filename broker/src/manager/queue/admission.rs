//! Whether a queue takes messages, where it keeps them, and what it says when it does not.

use bytes::Bytes;
use mq_log::Position;
use mq_protocol::frame::Envelope;
use mq_protocol::{DecodeError, ErrorCode, Summary};
use mq_sizing::Storage;
use mq_sizing::units::{format_bytes, format_count};
use smallvec::smallvec;

use super::Queue;
use super::backlog::Entry;
use super::contents::{BODY_OVERHEAD, INDEX_DISK_BYTES, Tally};
use crate::config::WhenFull;
use crate::format::{Change, EntryId, Fate, MessageHeader, Record, Row, StreamPosition, Target};
use crate::manager::commons::{Commons, Obstacle};
use crate::time::Time;

/// The most that a message's record adds to the message and its queue's name.
const RECORD_OVERHEAD: u64 = 64;
/// The most that the records which follow a group's messages take, apart from a stream's outcomes.
const TRAILER_BYTES: usize = 1024;

/// What a message, or an atomic batch, asks of a queue.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Need {
    messages: u64,
    bytes: u64,
    payload_bytes: u64,
    pub(super) largest_payload: usize,
    persistent: bool,
    /// Whether it frees as much disk elsewhere.
    moving: bool,
}

impl Need {
    pub(super) fn of<'a>(messages: impl IntoIterator<Item = &'a Envelope>) -> Result<Self, DecodeError> {
        messages.into_iter().try_fold(Self::default(), |need, envelope| {
            let summary = Summary::of(&envelope.message)?;
            Ok(need.and(envelope.message.len(), summary.payload_bytes, !summary.transient))
        })
    }

    pub(super) fn and(self, bytes: usize, payload_bytes: usize, persistent: bool) -> Self {
        Self {
            messages: self.messages + 1,
            bytes: self.bytes + bytes as u64,
            payload_bytes: self.payload_bytes + payload_bytes as u64,
            largest_payload: self.largest_payload.max(payload_bytes),
            persistent: self.persistent || persistent,
            ..self
        }
    }

    /// What a message that leaves another queue needs, if it now has so many bytes.
    pub(super) fn to_move(row: &Row, bytes: usize) -> Self {
        Self { moving: row.is_logged(), ..Self::default() }.and(
            bytes,
            row.payload_bytes as usize,
            row.is_logged(),
        )
    }

    fn memory_bytes(&self) -> u64 {
        self.bytes + self.messages * BODY_OVERHEAD
    }
}

/// Where accepted messages go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Ram,
    Log,
    /// Nowhere: the queue drops its oldest, and dropping all that can go would not make room.
    Shed,
}

/// The most runs of outcomes that a stream's position keeps, so that it always fits beside its messages.
pub(super) fn max_outcome_runs(commons: &Commons) -> usize {
    (commons.settings.segment_bytes as usize / 64).min(8192)
}

/// The most that the records after a group's messages take, if their stream has so many runs and gains one.
pub(super) fn trailer_bytes(runs: usize) -> usize {
    TRAILER_BYTES + (runs + 1) * StreamPosition::RUN_BYTES
}

impl Queue {
    /// The most that these messages' records take.
    pub(super) fn record_bytes(&self, need: &Need) -> usize {
        (need.bytes + need.messages * (RECORD_OVERHEAD + self.name.len() as u64)) as usize
    }

    /// The same with the records that must share their batch, whatever their stream.
    pub(super) fn group_bytes(&self, need: &Need, commons: &Commons) -> usize {
        self.record_bytes(need) + trailer_bytes(max_outcome_runs(commons))
    }

    /// Why these messages could never be accepted, however long they waited.
    pub(super) fn rules_out(&self, need: &Need, commons: &Commons) -> Option<String> {
        let settings = &self.settings;
        let is_memory = settings.storage == Storage::Memory;
        let (limit, fix) = if settings.limit_messages.is_some_and(|limit| need.messages > limit) {
            ("the queue's whole limit", "raise max_messages")
        } else if settings.limit_bytes.is_some_and(|limit| need.payload_bytes > limit) {
            ("the queue's whole limit", "raise max_bytes")
        } else if is_memory && !commons.budget.memory.could_ever_allow(&self.memory, need.memory_bytes()) {
            ("the RAM that the queue may use", "raise the manager's memory")
        } else if !is_memory && self.group_bytes(need, commons) > commons.journal.max_group_bytes() {
            ("a log segment", "raise the manager's segment_size or disk")
        } else {
            return None;
        };
        let (count, size) = (format_count(need.messages), format_bytes(need.payload_bytes));
        Some(format!(
            "{}: {count} message(s) of {size} exceed {limit}; send less at once, or {fix}",
            self.address(commons)
        ))
    }

    /// Finds messages a place, and drops older ones for them if the queue opted in to that.
    pub(super) fn make_room(&mut self, need: &Need, commons: &mut Commons) -> Result<Place, Obstacle> {
        let place = self.place_for(need, commons);
        if place == Place::Log {
            commons.can_log(self.group_bytes(need, commons), need.moving)?;
        }
        while let Some(code) = self.shortage(self.contents.tally(), need, place, commons) {
            if self.settings.when_full != WhenFull::DropOldest {
                return Err(Obstacle::Full(code));
            }
            let hopeless =
                self.shortage(&Tally::of(self.contents.holding().busy()), need, place, commons).is_some();
            let Some(oldest) = self.contents.oldest().filter(|_| !hopeless) else { return Ok(Place::Shed) };
            if !self.reach(oldest, commons) {
                return Err(Obstacle::Busy);
            }
            self.change(oldest, &Change::Settled(Fate::Shed), commons);
        }
        Ok(place)
    }

    /// As [`Self::make_room`], but it changes nothing.
    pub(super) fn has_room(&self, need: &Need, commons: &Commons) -> Result<(), Obstacle> {
        let place = self.place_for(need, commons);
        if place == Place::Log {
            commons.can_log(self.group_bytes(need, commons), need.moving)?;
        }
        let shortage = self.shortage(self.contents.tally(), need, place, commons);
        shortage
            .filter(|_| self.settings.when_full != WhenFull::DropOldest)
            .map_or(Ok(()), |code| Err(Obstacle::Full(code)))
    }

    fn place_for(&self, need: &Need, commons: &Commons) -> Place {
        match self.settings.storage {
            Storage::Memory => Place::Ram,
            Storage::Hybrid
                if !need.persistent && self.can_spare_ram(need.messages, need.memory_bytes(), commons) =>
            {
                Place::Ram
            }
            _ => Place::Log,
        }
    }

    fn can_spare_ram(&self, messages: u64, bytes: u64, commons: &Commons) -> bool {
        let tally = self.contents.tally();
        tally.depth + messages <= self.settings.ram_messages
            && commons.budget.memory.spares(&self.memory, tally.memory_bytes() + bytes)
    }

    /// The limit that these messages would break.
    fn shortage(&self, tally: &Tally, need: &Need, place: Place, commons: &Commons) -> Option<ErrorCode> {
        let budget = &commons.budget;
        let disk_bytes = need.bytes + need.messages * (RECORD_OVERHEAD + INDEX_DISK_BYTES);
        if self.settings.limit_messages.is_some_and(|limit| tally.depth + need.messages > limit)
            || self.settings.limit_bytes.is_some_and(|limit| tally.payload_bytes + need.payload_bytes > limit)
        {
            Some(ErrorCode::QueueFull)
        } else if place == Place::Ram {
            (!budget.memory.allows(&self.memory, tally.memory_bytes() + need.memory_bytes()))
                .then_some(ErrorCode::MemoryFull)
        } else {
            (!need.moving && !budget.disk.allows(&self.disk, tally.disk_bytes() + disk_bytes))
                .then_some(ErrorCode::DiskFull)
        }
    }

    /// Queues a message for which [`Self::make_room`] found this place.
    pub(super) fn admit(&mut self, message: &[u8], place: Place, commons: &mut Commons) {
        let (Ok(summary), Place::Ram | Place::Log) = (Summary::of(message), place) else {
            return self.contents.accept_and_settle(1, Fate::Shed);
        };
        let lifetime = [summary.expiry, self.settings.expiry].into_iter().flatten().min();
        let mut row = Row {
            id: EntryId::new(summary.priority, commons.next_sequence),
            position: Position::ZERO,
            accepted: commons.now,
            expires: lifetime.map_or(Time::NEVER, |lifetime| commons.now + lifetime),
            bytes: message.len() as u32,
            payload_bytes: summary.payload_bytes as u32,
            record_overhead: 0,
            band: 0,
        };
        commons.next_sequence += 1;
        let in_ram =
            place == Place::Ram || self.can_spare_ram(1, u64::from(row.bytes) + BODY_OVERHEAD, commons);
        if place == Place::Log {
            let (position, overhead) = commons.journal.append(&Record::Message(self.header(&row)), message);
            (row.position, row.record_overhead) = (position, overhead as u16);
            commons.segments.retain(&row, commons.now);
        }
        // A copy of its own, or one slow message would keep a socket's whole buffer alive.
        self.contents.accept(Entry { row, body: in_ram.then(|| Bytes::copy_from_slice(message)) });
    }

    pub(super) fn header(&self, row: &Row) -> MessageHeader<'_> {
        let target =
            Target { queue: &self.name, expires: row.expires, band: row.band, extensions: Vec::new() };
        MessageHeader {
            id: row.id,
            accepted: row.accepted,
            targets: smallvec![target],
            extensions: Vec::new(),
        }
    }

    /// The place, cause and fix of a refusal for want of room.
    pub(super) fn explain(&self, code: ErrorCode, commons: &Commons) -> String {
        let tally = self.contents.tally();
        let cause = match code {
            ErrorCode::QueueFull => format!(
                "the queue is full at {} messages ({}); let its consumers catch up, or raise its limit",
                format_count(tally.depth),
                format_bytes(tally.payload_bytes)
            ),
            ErrorCode::MemoryFull => format!(
                "the manager's memory budget of {} is used up; let consumers catch up, or raise it",
                format_bytes(commons.settings.memory)
            ),
            ErrorCode::DiskFull => {
                "the disk or the manager's disk budget is full; let consumers catch up, or make room"
                    .to_owned()
            }
            _ => commons.failure.clone().unwrap_or_default(),
        };
        format!("{}: {cause}", self.address(commons))
    }
}
