//! Takes a published message to all the queues that its routes lead to, or to none.

use std::collections::BTreeSet;

use bytes::Bytes;
use mq_protocol::{Descriptor, ErrorCode, Receipt, Summary};
use mq_routing::{Key, check_topic};
use slab::Slab;
use smallvec::SmallVec;

use crate::format::{EntryId, Fate, MessageHeader, Record, Row, StreamMark, StreamPosition};
use crate::manager::agenda::Agenda;
use crate::manager::commons::{Commons, Obstacle};
use crate::manager::intake::{Destination, Hitch, Stall, Unit, max_trailer_bytes};
use crate::manager::queue::{Need, Place, Queue};
use crate::manager::sessions::{Directory, Interest};

/// The most that a record takes for a message beyond its bytes and targets, with the run of its outcome.
const MESSAGE_BYTES: usize = 64 + StreamPosition::RUN_BYTES;
/// The same for a target, and for a queue's `Accepted` record, beyond the queue's name.
const TARGET_BYTES: usize = 16;
const ACCEPTED_BYTES: usize = 64;

/// What a unit asks of one queue.
#[derive(Debug)]
struct Leg {
    slot: usize,
    need: Need,
    place: Place,
}

/// Where the unit last planned goes. It is kept between units to spare the allocator.
#[derive(Debug, Default)]
pub(super) struct Routing {
    legs: Vec<Leg>,
    /// Each message's legs, one message after the other.
    ways: Vec<usize>,
    /// Each message, with the end of its part of `ways`.
    messages: Vec<(Summary, usize)>,
    /// The queues that have logged messages which no `Accepted` record follows yet, and what those will take.
    unclosed: BTreeSet<usize>,
    closing_bytes: usize,
    slots: Vec<usize>,
    probes: Vec<Key>,
}

pub(super) struct Fanout<'a> {
    pub(super) queues: &'a mut Slab<Queue>,
    /// The topics' own queue.
    pub(super) own: usize,
    pub(super) routing: &'a mut Routing,
    pub(super) directory: &'a Directory,
    pub(super) agenda: &'a mut Agenda,
}

impl Fanout<'_> {
    /// Adds a message to the routing, and gives the most that its record takes.
    fn route(&mut self, message: &[u8], commons: &Commons) -> Result<usize, Hitch> {
        let own = &self.queues[self.own];
        let descriptor = Descriptor::of(message).map_err(|error| own.malformed(&error, commons))?;
        let bad_topic = |cause: &dyn std::fmt::Display| {
            Hitch::Never(ErrorCode::BadTopic, format!("{}: {cause}", own.address(commons)))
        };
        let topic = descriptor.topic().ok_or_else(|| bad_topic(&"the message has no topic; give it one"))?;
        check_topic(topic).map_err(|error| bad_topic(&error))?;
        let summary = descriptor.summary();
        own.check_payload(summary.payload_bytes, commons)?;

        let Routing { legs, ways, messages, slots, probes, .. } = &mut *self.routing;
        commons.settings.routes.matches(&descriptor, slots);
        let interest = self.directory.interest(&descriptor, probes);
        slots.extend((interest != Interest::None).then_some(self.own));
        let mut bytes = MESSAGE_BYTES + message.len();
        for &slot in slots.iter() {
            let known =
                (!messages.is_empty()).then(|| legs.iter().position(|leg| leg.slot == slot)).flatten();
            let way = known.unwrap_or_else(|| {
                legs.push(Leg { slot, need: Need::default(), place: Place::Ram });
                legs.len() - 1
            });
            let persistent = !summary.transient && (slot != self.own || interest == Interest::Lasting);
            legs[way].need = legs[way].need.and(message.len(), summary.payload_bytes, persistent);
            ways.push(way);
            bytes += TARGET_BYTES + self.queues[slot].name.len();
        }
        messages.push((summary, ways.len()));
        Ok(bytes)
    }

    /// Chooses each leg's place, and gives the first that is in the log. Once a record is written, every queue
    /// that can use it does, so that `stored` is as true of one as of another.
    fn place(&mut self, commons: &Commons) -> Result<Option<usize>, Hitch> {
        let mut logged = None;
        for leg in &self.routing.legs {
            let queue = &self.queues[leg.slot];
            queue.check_size(&leg.need, commons)?;
            logged = logged.or((queue.place_for(&leg.need, commons) == Place::Log).then_some(leg.slot));
        }
        for leg in &mut self.routing.legs {
            let can_log = self.queues[leg.slot].settings.storage != mq_sizing::Storage::Memory;
            leg.place = if logged.is_some() && can_log { Place::Log } else { Place::Ram };
        }
        Ok(logged)
    }

    fn stall(&self, slot: usize, obstacle: Obstacle) -> Stall {
        Stall { queue: Some(slot), ..self.queues[slot].stall(obstacle) }
    }

    /// Nothing is dropped for a unit until every lossless queue has room for it.
    fn make_room(&mut self, commons: &mut Commons) -> Result<(), Stall> {
        for Leg { slot, need, place } in &self.routing.legs {
            self.queues[*slot].has_room_at(*place, need, commons).map_err(|why| self.stall(*slot, why))?;
        }
        for way in 0..self.routing.legs.len() {
            let Leg { slot, need, place } = self.routing.legs[way];
            let depth = self.queues[slot].contents.tally().depth;
            let made = self.queues[slot].make_room_at(place, &need, commons);
            // What it has dropped must reach the next checkpoint even if the unit now has to wait.
            if self.queues[slot].contents.tally().depth < depth {
                self.agenda.activate(slot);
            }
            self.routing.legs[way].place = made.map_err(|why| self.stall(slot, why))?;
        }
        Ok(())
    }

    /// Writes one record for the rows of all the queues that log the message. Each pays a part of its header.
    fn log(&mut self, id: EntryId, message: &[u8], rows: &mut [(usize, Place, Row)], commons: &mut Commons) {
        let logged = rows.iter().filter(|(_, place, _)| *place == Place::Log);
        let targets: SmallVec<_> = logged.map(|(slot, _, row)| self.queues[*slot].target(row)).collect();
        let count = targets.len();
        let header = MessageHeader { id, accepted: commons.now, targets, extensions: Vec::new() };
        let (position, overhead) = commons.journal.append(&Record::Message(header), message);
        for (slot, _, row) in rows.iter_mut().filter(|(_, place, _)| *place == Place::Log) {
            (row.position, row.record_overhead) = (position, overhead.div_ceil(count) as u16);
            if self.routing.unclosed.insert(*slot) {
                self.routing.closing_bytes += ACCEPTED_BYTES + self.queues[*slot].name.len();
            }
        }
    }
}

impl Destination for Fanout<'_> {
    /// How many of the unit's messages are admitted.
    type Plan = usize;

    const IS_UNIFORM: bool = false;

    fn plan(&mut self, mut unit: Unit<'_>, commons: &mut Commons) -> Result<(usize, usize), Hitch> {
        self.routing.legs.clear();
        self.routing.ways.clear();
        self.routing.messages.clear();
        let records = unit.try_fold(0, |sum, envelope| Ok(sum + self.route(&envelope.message, commons)?))?;
        let mut log_bytes = 0;
        if let Some(first) = self.place(commons)? {
            let closing =
                self.routing.legs.iter().map(|leg| ACCEPTED_BYTES + self.queues[leg.slot].name.len());
            log_bytes = records + closing.sum::<usize>();
            let group_bytes = log_bytes + max_trailer_bytes(commons);
            if group_bytes > commons.journal.max_group_bytes() {
                let text = format!(
                    "{}: with the names of its queues, this exceeds a log segment; send less at once, or raise the \
                     manager's segment_size",
                    self.queues[self.own].address(commons)
                );
                return Err(Hitch::Never(ErrorCode::TooLarge, text));
            }
            commons.can_log(group_bytes, false).map_err(|why| Hitch::NotNow(self.stall(first, why)))?;
        }
        self.make_room(commons).map_err(Hitch::NotNow)?;
        Ok((0, log_bytes))
    }

    fn admit(&mut self, message: &[u8], admitted: &mut usize, commons: &mut Commons) -> Receipt {
        let Routing { legs, ways, messages, .. } = &*self.routing;
        let start = admitted.checked_sub(1).map_or(0, |before| messages[before].1);
        let (summary, end) = messages[*admitted];
        *admitted += 1;
        let id = EntryId::new(summary.priority, commons.take_sequence());
        let row = |&Leg { slot, place, .. }: &Leg| {
            (slot, place, self.queues[slot].row_for(id, &summary, message.len(), commons.now))
        };
        let mut rows: SmallVec<[_; 4]> = ways[start..end].iter().map(|&way| row(&legs[way])).collect();
        if rows.last().is_none_or(|(slot, ..)| *slot != self.own) {
            let fate = if rows.is_empty() { Fate::Shed } else { Fate::Moved };
            self.queues[self.own].contents.accept_and_settle(1, fate);
        }
        let any = |wanted| rows.iter().any(|(_, place, _)| *place == wanted);
        let receipt = match (any(Place::Log), any(Place::Ram)) {
            (true, _) => Receipt::Stored,
            (false, true) => Receipt::Buffered,
            (false, false) => Receipt::Shed,
        };
        if receipt == Receipt::Stored {
            self.log(id, message, &mut rows, commons);
        }
        let mut body = None;
        for (slot, place, row) in rows {
            let queue = &mut self.queues[slot];
            match place {
                Place::Shed => queue.contents.accept_and_settle(1, Fate::Shed),
                _ => queue.enqueue(
                    row,
                    || Some(body.get_or_insert_with(|| Bytes::copy_from_slice(message)).clone()),
                    commons,
                ),
            }
            // The next queue must see what this one has taken of the budgets.
            queue.charge(commons);
            if slot != self.own {
                self.agenda.activate(slot);
            }
        }
        receipt
    }

    fn reaches(&self, queue: usize) -> bool {
        self.routing.legs.iter().any(|leg| leg.slot == queue)
    }

    fn has_room_for(&self, need: &Need, queue: Option<usize>, commons: &Commons) -> Result<(), Stall> {
        let slot = queue.unwrap_or(self.own);
        self.queues[slot].has_room_for(need, None, commons).map_err(|stall| self.stall(slot, stall.obstacle))
    }

    fn refuse(&mut self, count: u32, queue: Option<usize>) {
        self.queues[self.own].refuse(count, None);
        if let Some(slot) = queue.filter(|&slot| slot != self.own) {
            self.queues[slot].refuse(count, None);
            self.agenda.activate(slot);
        }
    }

    fn explain(&self, code: ErrorCode, queue: Option<usize>, commons: &Commons) -> String {
        self.queues[queue.unwrap_or(self.own)].explain(code, None, commons)
    }

    fn closing_bytes(&self) -> usize {
        self.routing.closing_bytes
    }

    fn close_group(&mut self, stream: Option<StreamMark<'_>>, commons: &mut Commons) {
        self.routing.closing_bytes = 0;
        for slot in std::mem::take(&mut self.routing.unclosed).into_iter().filter(|&slot| slot != self.own) {
            self.queues[slot].close_group(None, commons);
        }
        self.queues[self.own].close_group(stream, commons);
    }
}
