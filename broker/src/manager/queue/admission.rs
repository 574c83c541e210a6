//! Whether a queue takes messages, where it keeps them, and what it says when it does not.

use bytes::Bytes;
use mq_log::Position;
use mq_protocol::frame::Envelope;
use mq_protocol::{DecodeError, ErrorCode, Summary};
use mq_sizing::Storage;
use mq_sizing::units::{format_bytes, format_count};

use super::backlog::Entry;
use super::contents::{BODY_OVERHEAD, INDEX_DISK_BYTES, Tally};
use super::{Queue, Role};
use crate::config::WhenFull;
use crate::format::{Change, EntryId, Fate, Reason, Row, Target};
use crate::manager::commons::{Account, Commons, Fund, Obstacle};
use crate::manager::intake::{Hitch, max_trailer_bytes};
use crate::manager::io::DiskFault;
use crate::shedding::Standing;
use crate::time::Time;

/// The most that a message's record adds to the message and its queue's name.
const RECORD_OVERHEAD: u64 = 64;

/// What a message, or an atomic batch, asks of a queue.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Need {
    pub(super) messages: u64,
    bytes: u64,
    payload_bytes: u64,
    largest_payload: usize,
    persistent: bool,
    /// Whether it frees as much disk elsewhere.
    moving: bool,
}

impl Need {
    pub(crate) fn of<'a>(messages: impl IntoIterator<Item = &'a Envelope>) -> Result<Self, DecodeError> {
        messages.into_iter().try_fold(Self::default(), |need, envelope| {
            let summary = Summary::of(&envelope.message)?;
            Ok(need.and(envelope.message.len(), summary.payload_bytes, !summary.transient))
        })
    }

    /// No less than what these need, found without reading them.
    pub(super) fn at_most<'a>(messages: impl IntoIterator<Item = &'a Envelope>) -> Self {
        messages
            .into_iter()
            .map(|envelope| envelope.message.len())
            .fold(Self::default(), |need, bytes| need.and(bytes, bytes, true))
    }

    pub(crate) fn and(self, bytes: usize, payload_bytes: usize, persistent: bool) -> Self {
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

    /// What a message needs that takes no more disk than it has already.
    pub(super) fn of_row(row: &Row) -> Self {
        Self::to_move(row, row.bytes as usize)
    }

    pub(super) fn memory_bytes(&self) -> u64 {
        self.bytes + self.messages * BODY_OVERHEAD
    }
}

/// Where accepted messages go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Ram,
    Log,
    /// Nowhere.
    Shed(Reason),
}

impl Queue {
    /// The most that these messages' records take.
    pub(super) fn record_bytes(&self, need: &Need) -> usize {
        (need.bytes + need.messages * (RECORD_OVERHEAD + self.name.len() as u64)) as usize
    }

    /// The same with the records that must share their batch, whatever their stream.
    pub(super) fn group_bytes(&self, need: &Need, commons: &Commons) -> usize {
        self.record_bytes(need) + max_trailer_bytes(commons)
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

    pub(crate) fn malformed(&self, error: &DecodeError, commons: &Commons) -> Hitch {
        Hitch::Never(error.code(), format!("{}: the message is malformed: {error}", self.address(commons)))
    }

    pub(crate) fn check_payload(&self, bytes: usize, commons: &Commons) -> Result<(), Hitch> {
        let limit = commons.settings.max_message_bytes;
        if bytes <= limit {
            return Ok(());
        }
        let detail = format!(
            "{}: a payload of {bytes} bytes is over the limit of {}; send less, or raise the broker's max_message_size",
            self.address(commons),
            format_bytes(limit as u64)
        );
        Err(Hitch::Never(ErrorCode::TooLarge, detail))
    }

    /// Refuses what no wait would help.
    pub(crate) fn check_size(&self, need: &Need, commons: &Commons) -> Result<(), Hitch> {
        self.check_payload(need.largest_payload, commons)?;
        self.rules_out(need, commons).map_or(Ok(()), |detail| Err(Hitch::Never(ErrorCode::TooLarge, detail)))
    }

    /// Finds messages a place, and drops others for them if the queue opted in to that.
    pub(super) fn make_room(&mut self, need: &Need, commons: &mut Commons) -> Result<Place, Obstacle> {
        let place = match self.open_place(need, commons) {
            Err(obstacle) if self.sheds_for(obstacle) => Place::Shed(Reason::Disk),
            place => self.make_room_at(place?, need, commons)?,
        };
        Ok(self.contest(place, need, commons))
    }

    /// Whether [`Self::make_room`] would succeed, whatever the messages are worth.
    pub(super) fn has_room(&self, need: &Need, commons: &Commons) -> Result<(), Obstacle> {
        match self.open_place(need, commons) {
            Err(obstacle) if self.sheds_for(obstacle) => Ok(()),
            place => self.refusal(place?, need, commons).map_or(Ok(()), Err),
        }
    }

    /// The place for these messages, unless that is the log and it cannot take them now.
    pub(super) fn open_place(&self, need: &Need, commons: &Commons) -> Result<Place, Obstacle> {
        let place = self.place_for(need, commons);
        if place == Place::Log {
            commons.can_log(self.group_bytes(need, commons), need.moving)?;
        }
        Ok(place)
    }

    /// Whether it drops messages that the log turns away for this reason.
    pub(crate) fn sheds_for(&self, obstacle: Obstacle) -> bool {
        self.yields() && obstacle == Obstacle::Full(ErrorCode::DiskFull)
    }

    /// Does all that may have to wait. A queue that sheds may then still have to [contest](Self::contest) the place.
    pub(crate) fn make_room_at(
        &mut self,
        place: Place,
        need: &Need,
        commons: &mut Commons,
    ) -> Result<Place, Obstacle> {
        while let Some(code) = self.shortage(self.contents.tally(), need, place, commons) {
            if self.yields() || self.outranks() {
                let is_ready = !self.has_a_chance() || self.reach_loser(commons);
                return if is_ready { Ok(place) } else { Err(Obstacle::Busy) };
            }
            if self.settings.when_full != WhenFull::DropOldest {
                return Err(Obstacle::Full(code));
            }
            let reason = Reason::instead_of(code);
            let Some(oldest) = self.contents.oldest().filter(|_| !self.is_hopeless(need, place, commons))
            else {
                return Ok(Place::Shed(reason));
            };
            if !self.reach(oldest, commons) {
                return Err(Obstacle::Busy);
            }
            let dropped = self.change(oldest, &Change::Settled(Fate::Shed(reason)), commons);
            self.bequeath(dropped.map_or(0.0, |row| row.weight.get()), None, commons);
        }
        Ok(place)
    }

    /// Whether dropping all that can go would not make room.
    pub(super) fn is_hopeless(&self, need: &Need, place: Place, commons: &Commons) -> bool {
        self.shortage(&Tally::of(self.contents.holding().busy()), need, place, commons).is_some()
    }

    /// Whether [`Self::make_room_at`] would not refuse the unit being decided.
    pub(crate) fn has_room_at(&self, place: Place, need: &Need, commons: &Commons) -> Result<(), Obstacle> {
        self.refusal(place, need, commons).filter(|_| !self.outranks()).map_or(Ok(()), Err)
    }

    fn refusal(&self, place: Place, need: &Need, commons: &Commons) -> Option<Obstacle> {
        let refuses = matches!(self.settings.when_full, WhenFull::Wait | WhenFull::Refuse);
        self.shortage(self.contents.tally(), need, place, commons).filter(|_| refuses).map(Obstacle::Full)
    }

    pub(crate) fn place_for(&self, need: &Need, commons: &Commons) -> Place {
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

    pub(super) fn can_spare_ram(&self, messages: u64, bytes: u64, commons: &Commons) -> bool {
        let tally = self.contents.tally();
        tally.depth + messages <= self.settings.ram_messages
            && commons.budget.memory.spares(&self.memory, tally.memory_bytes() + bytes)
    }

    /// The limit that these messages would break.
    pub(super) fn shortage(
        &self,
        tally: &Tally,
        need: &Need,
        place: Place,
        commons: &Commons,
    ) -> Option<ErrorCode> {
        let budget = &commons.budget;
        let allows = |fund: &Fund, account: &Account, bytes| {
            fund.allows(account, bytes) && (!self.yields() || bytes <= fund.yielding_limit(account))
        };
        let disk_bytes = need.bytes + need.messages * (RECORD_OVERHEAD + INDEX_DISK_BYTES);
        if self.settings.limit_messages.is_some_and(|limit| tally.depth + need.messages > limit)
            || self.settings.limit_bytes.is_some_and(|limit| tally.payload_bytes + need.payload_bytes > limit)
        {
            Some(ErrorCode::QueueFull)
        } else if place == Place::Ram {
            let bytes = tally.memory_bytes() + need.memory_bytes();
            let fits = match self.role {
                // A named session has the log for what does not fit.
                Role::Session => {
                    !self.is_temporary() || budget.memory.is_fair(tally.depth + need.messages, bytes)
                }
                Role::Queue | Role::Topics => allows(&budget.memory, &self.memory, bytes),
            };
            (!fits).then_some(ErrorCode::MemoryFull)
        } else {
            (!need.moving && !allows(&budget.disk, &self.disk, tally.disk_bytes() + disk_bytes))
                .then_some(ErrorCode::DiskFull)
        }
    }

    /// The row of a new message, which is not logged yet.
    pub(crate) fn row_for(
        &self,
        id: EntryId,
        summary: &Summary,
        bytes: usize,
        Standing { band, weight }: Standing,
        now: Time,
    ) -> Row {
        let lifetime = [summary.expiry, self.settings.expiry].into_iter().flatten().min();
        Row {
            id: self.own_id(id),
            position: Position::ZERO,
            accepted: now,
            expires: lifetime.map_or(Time::NEVER, |lifetime| now + lifetime),
            bytes: bytes as u32,
            payload_bytes: summary.payload_bytes as u32,
            record_overhead: 0,
            band,
            weight,
        }
    }

    pub(crate) fn target(&self, row: &Row) -> Target<'_> {
        Target {
            queue: &self.name,
            expires: row.expires,
            band: row.band,
            weight: row.weight,
            extensions: Vec::new(),
        }
    }

    /// Queues a message for which there is room. One that is logged keeps its body only while RAM is to spare.
    pub(crate) fn enqueue(&mut self, row: Row, body: impl FnOnce() -> Option<Bytes>, commons: &mut Commons) {
        let is_wanted = self.role != Role::Session || self.has_consumers();
        let in_ram = !row.is_logged()
            || (is_wanted && self.can_spare_ram(1, u64::from(row.bytes) + BODY_OVERHEAD, commons));
        if row.is_logged() {
            self.retain(&row, commons);
        }
        self.contents.accept(Entry { row, body: in_ram.then(body).flatten() });
    }

    /// The place, cause and fix of a refusal for want of room.
    pub(super) fn explain_shortage(&self, code: ErrorCode, commons: &Commons) -> String {
        let tally = self.contents.tally();
        let cause = match code {
            ErrorCode::QueueFull if self.role == Role::Topics => format!(
                "{} messages wait to be handed to sessions; publish more slowly, or raise sessions.memory",
                format_count(tally.depth)
            ),
            ErrorCode::QueueFull => format!(
                "the queue is full at {} messages ({}); let its consumers catch up, or raise its limit",
                format_count(tally.depth),
                format_bytes(tally.payload_bytes)
            ),
            ErrorCode::MemoryFull => format!(
                "the manager's memory budget of {} is used up; let consumers catch up, or raise it",
                format_bytes(commons.settings.memory)
            ),
            ErrorCode::DiskFull if let Some(DiskFault::Passing(why)) = commons.segments.refusal() => {
                format!("the log cannot grow just now: {why}")
            }
            ErrorCode::DiskFull if commons.segments.shared_bytes() > commons.segments.disk_bytes() / 4 => {
                format!(
                    "the disk or the manager's disk budget is full, and sessions hold {}; find them with `mq sessions`, and drain or end them",
                    format_bytes(commons.segments.shared_bytes())
                )
            }
            ErrorCode::DiskFull => {
                "the disk or the manager's disk budget is full; let consumers catch up, or make room"
                    .to_owned()
            }
            _ => commons.failure.clone().unwrap_or_default(),
        };
        format!("{}: {cause}", self.address(commons))
    }
}
