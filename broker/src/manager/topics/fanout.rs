//! Takes a published message to all the queues that its routes lead to, or to none.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use mq_protocol::frame::Envelope;
use mq_protocol::{Descriptor, ErrorCode, Outcome, QUEUE_TOPIC, Receipt, SHARED_FILTER, Summary, check_name};
use mq_routing::{Key, check_topic};
use slab::Slab;
use smallvec::SmallVec;

use crate::descriptor::LastDescriptor;
use crate::format::{EntryId, Fate, MessageHeader, Reason, Record, Row, StreamMark, StreamPosition};
use crate::manager::agenda::Agenda;
use crate::manager::commons::{Commons, Obstacle};
use crate::manager::intake::{Destination, Hitch, Stall, Unit, max_trailer_bytes};
use crate::manager::queue::{Need, Place, Queue, Role};
use crate::manager::sessions::{Directory, Interest};
use crate::security::User;
use crate::shedding::Lot;
use crate::time::Time;

/// The most that a record takes for a message beyond its bytes and targets, with the run of its outcome.
const MESSAGE_BYTES: usize = 64 + StreamPosition::RUN_BYTES;
/// The same for a target, and for a queue's `Accepted` record, beyond the queue's name.
const TARGET_BYTES: usize = 24;
const ACCEPTED_BYTES: usize = 64;

/// What a unit asks of one queue.
#[derive(Debug)]
struct Leg {
    slot: usize,
    need: Need,
    place: Place,
}

impl Leg {
    fn is_shed(&self) -> bool {
        matches!(self.place, Place::Shed(_))
    }
}

/// A message of the unit.
#[derive(Clone, Copy, Debug)]
struct Routed {
    summary: Summary,
    /// Where its part of the ways ends.
    end: usize,
    is_lasting: bool,
    is_retained: bool,
    /// Whether a replicated queue has had it.
    is_elsewhere: bool,
}

/// Where the unit last planned goes. It is kept between units to spare the allocator.
#[derive(Debug, Default)]
pub(super) struct Routing {
    legs: Vec<Leg>,
    /// Each message's legs, one message after the other.
    ways: Vec<usize>,
    messages: Vec<Routed>,
    /// The messages that need not join the topics' queue: it is empty, and no named session wants them.
    pub(super) passing: Vec<(Row, Bytes)>,
    /// The queues that have logged messages which no `Accepted` record follows yet, and what those will take.
    unclosed: BTreeSet<usize>,
    closing_bytes: usize,
    /// The queues that have shed arrivals in this round.
    shedding: BTreeSet<usize>,
    /// What the records of the unit's retained messages take.
    retained_bytes: usize,
    /// A queue that must be made before the unit can go there.
    pub(super) wanted_queue: Option<String>,
    last: Course,
    probes: Vec<Key>,
}

/// Where a message goes. While its stream's round lasts, so does any that has the same descriptor.
#[derive(Debug, Default)]
struct Course {
    descriptor: LastDescriptor,
    slots: Vec<usize>,
    /// Whether a named session may want it.
    is_lasting: bool,
    is_retained: bool,
}

pub(super) struct Fanout<'a> {
    pub(super) queues: &'a mut Slab<Queue>,
    pub(super) names: &'a BTreeMap<Arc<str>, usize>,
    pub(super) may_create: bool,
    /// The topics' own queue.
    pub(super) own: usize,
    pub(super) routing: &'a mut Routing,
    pub(super) directory: &'a Directory,
    pub(super) agenda: &'a mut Agenda,
}

impl Fanout<'_> {
    /// Adds a message to the routing, and gives the most that its record takes.
    fn route(
        &mut self,
        envelope: &Envelope,
        lot: Lot,
        sender: Option<&User>,
        commons: &Commons,
    ) -> Result<usize, Hitch> {
        let message = &envelope.message[..];
        let mut descriptor = None;
        let summary = match self.routing.last.descriptor.recognise(message) {
            Some(summary) => {
                self.queues[self.own].check_payload(summary.payload_bytes, commons).map(|()| summary)?
            }
            None => descriptor.insert(self.set_course(message, sender, commons)?).summary(),
        };
        let Routing { legs, ways, messages, retained_bytes, last: course, .. } = &mut *self.routing;
        let mut bytes = MESSAGE_BYTES + message.len();
        *retained_bytes += if course.is_retained { bytes } else { 0 };
        for &slot in &course.slots {
            let known =
                (!messages.is_empty()).then(|| legs.iter().position(|leg| leg.slot == slot)).flatten();
            let way = known.unwrap_or_else(|| {
                self.queues[slot].begin_unit(lot);
                legs.push(Leg { slot, need: Need::default(), place: Place::Ram });
                legs.len() - 1
            });
            let persistent = !summary.transient && (slot != self.own || course.is_lasting);
            legs[way].need = legs[way].need.and(message.len(), summary.payload_bytes, persistent);
            ways.push(way);
            if self.queues[slot].shedder.is_some() {
                descriptor = descriptor.or_else(|| Descriptor::of(message).ok());
                descriptor.iter().for_each(|descriptor| self.queues[slot].appraise(descriptor, envelope));
            }
            bytes += TARGET_BYTES + self.queues[slot].name.len();
        }
        let Course { is_lasting, is_retained, .. } = *course;
        messages.push(Routed {
            summary,
            end: ways.len(),
            is_lasting,
            is_retained,
            is_elsewhere: envelope.elsewhere.is_some(),
        });
        Ok(bytes)
    }

    /// Checks a message, and finds its queues. If that fails, the last course stands.
    fn set_course<'m>(
        &mut self,
        message: &'m [u8],
        sender: Option<&User>,
        commons: &Commons,
    ) -> Result<Descriptor<'m>, Hitch> {
        let own = &self.queues[self.own];
        let descriptor = Descriptor::of(message).map_err(|error| own.malformed(&error, commons))?;
        let summary = descriptor.summary();
        let bad_topic = |cause: &dyn std::fmt::Display| {
            Hitch::Never(ErrorCode::BadTopic, format!("{}: {cause}", own.address(commons)))
        };
        let topic = descriptor.topic().ok_or_else(|| bad_topic(&"the message has no topic; give it one"))?;
        check_topic(topic).map_err(|error| bad_topic(&error))?;
        if topic.starts_with(SHARED_FILTER) || summary.is_addressed {
            return Err(bad_topic(
                &"only the broker addresses groups and sessions; publish to an ordinary topic",
            ));
        }
        if let Some(user) = sender.filter(|user| !user.may_publish(topic, &commons.settings.name)) {
            let right = if topic.starts_with(QUEUE_TOPIC) { "put" } else { "publish" };
            let refusal = user.refusal(format_args!("publish to {topic:?}"), right);
            return Err(Hitch::Never(refusal.code, refusal.text));
        }
        own.check_payload(summary.payload_bytes, commons)?;
        let named = topic.strip_prefix(QUEUE_TOPIC).map(|name| self.named(name, commons)).transpose()?;

        let Routing { last: Course { descriptor: last, slots, is_lasting, is_retained }, probes, .. } =
            &mut *self.routing;
        let interest = if let Some(slot) = named {
            slots.splice(.., [slot]);
            Interest::None
        } else {
            commons.settings.routes.matches(&descriptor, slots);
            slots.iter_mut().for_each(|place| *place = commons.slots[*place]);
            self.directory.interest(&descriptor, probes)
        };
        slots.extend((interest != Interest::None).then_some(self.own));
        (*is_lasting, *is_retained) = (interest == Interest::Lasting, summary.retain && named.is_none());
        last.set(message, summary);
        Ok(descriptor)
    }

    /// The queue that a topic names.
    fn named(&mut self, name: &str, commons: &Commons) -> Result<usize, Hitch> {
        let settings = &commons.settings;
        let is_open = |&slot: &usize| {
            let queue = &self.queues[slot];
            queue.role == Role::Queue
                && (settings.auto_create || settings.queues.contains_key(name) || queue.is_temporary())
        };
        if let Some(slot) = self.names.get(name).copied().filter(is_open) {
            return Ok(slot);
        }
        if self.may_create && check_name(name).is_ok() {
            self.routing.wanted_queue = Some(name.to_owned());
            return Err(Hitch::NotNow(Stall::BUSY));
        }
        let text =
            format!("{name:?}: there is no such queue; check the name, or declare it in the configuration");
        Err(Hitch::Never(ErrorCode::NoSuchQueue, text))
    }

    /// A retained message needs the log whatever its queues do. Gives all that the unit then takes of it.
    fn add_retained(&self, log_bytes: usize, commons: &Commons) -> Result<usize, Hitch> {
        let log_bytes = log_bytes + self.routing.retained_bytes;
        let group_bytes = log_bytes + max_trailer_bytes(commons);
        if group_bytes > commons.journal.max_group_bytes() {
            let text =
                "a retained message takes twice its size of a log segment; raise the manager's segment_size";
            return Err(Hitch::Never(ErrorCode::TooLarge, text.to_owned()));
        }
        // Clearing makes room, and so may use the reserve.
        let clears = self.routing.messages.iter().all(|own| own.summary.payload_bytes == 0);
        commons
            .can_log(group_bytes, clears)
            .map_err(|obstacle| Hitch::NotNow(self.stall(self.own, obstacle)))?;
        Ok(log_bytes)
    }

    /// Chooses each leg's place, and says whether any is in the log. Once a record is written, every queue
    /// that can use it does, so that `stored` is as true of one as of another.
    fn place(&mut self, commons: &Commons) -> Result<bool, Hitch> {
        let mut logged = false;
        for leg in &mut self.routing.legs {
            let queue = &mut self.queues[leg.slot];
            // What is too large for a queue that sheds is only shed there.
            if !queue.yields() {
                queue.check_size(&leg.need, commons)?;
            }
            if queue.drops_unit() {
                leg.place = Place::Shed(Reason::Overload);
            } else if queue.place_for(&leg.need, commons) == Place::Log {
                logged = true;
            }
        }
        for leg in self.routing.legs.iter_mut().filter(|leg| !leg.is_shed()) {
            let can_log = self.queues[leg.slot].settings.storage != mq_sizing::Storage::Memory;
            leg.place = if logged && can_log { Place::Log } else { Place::Ram };
        }
        Ok(logged)
    }

    /// The queue that was in a stream's way, unless it has been deleted since.
    fn still_there(&self, queue: Option<usize>) -> usize {
        queue
            .filter(|&slot| self.queues.get(slot).is_some_and(|own| own.role == Role::Queue))
            .unwrap_or(self.own)
    }

    fn stall(&self, slot: usize, obstacle: Obstacle) -> Stall {
        Stall { queue: Some(slot), ..self.queues[slot].stall(obstacle) }
    }

    /// The log cannot take the unit now. That stops it only if a queue which needs the log does not shed.
    fn do_without_log(&mut self, obstacle: Obstacle, commons: &Commons) -> Result<(), Stall> {
        let needs_log = |queue: &Queue, leg: &Leg| {
            leg.place == Place::Log && queue.place_for(&leg.need, commons) == Place::Log
        };
        let insists =
            |leg: &&Leg| needs_log(&self.queues[leg.slot], leg) && !self.queues[leg.slot].sheds_for(obstacle);
        if let Some(leg) = self.routing.legs.iter().find(insists) {
            return Err(self.stall(leg.slot, obstacle));
        }
        for leg in self.routing.legs.iter_mut().filter(|leg| leg.place == Place::Log) {
            leg.place =
                if needs_log(&self.queues[leg.slot], leg) { Place::Shed(Reason::Disk) } else { Place::Ram };
        }
        Ok(())
    }

    /// Nothing is dropped for a unit until every lossless queue has room for it.
    fn make_room(&mut self, commons: &mut Commons) -> Result<(), Stall> {
        for Leg { slot, need, place } in self.routing.legs.iter().filter(|leg| !leg.is_shed()) {
            self.queues[*slot].has_room_at(*place, need, commons).map_err(|why| self.stall(*slot, why))?;
        }
        for way in 0..self.routing.legs.len() {
            let Leg { slot, need, place: place @ (Place::Ram | Place::Log) } = self.routing.legs[way] else {
                continue;
            };
            let depth = self.queues[slot].contents.tally().depth;
            let made = self.queues[slot].make_room_at(place, &need, commons);
            // What it has dropped must reach the next checkpoint even if the unit now has to wait.
            if self.queues[slot].contents.tally().depth < depth {
                self.agenda.activate(slot);
            }
            self.routing.legs[way].place = made.map_err(|why| self.stall(slot, why))?;
        }
        for Leg { slot, need, place } in &mut self.routing.legs {
            *place = self.queues[*slot].contest(*place, need, commons);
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

    fn plan(
        &mut self,
        mut unit: Unit<'_>,
        lot: Lot,
        sender: Option<&User>,
        commons: &mut Commons,
    ) -> Result<(usize, usize), Hitch> {
        self.routing.legs.clear();
        self.routing.ways.clear();
        self.routing.messages.clear();
        self.routing.retained_bytes = 0;
        let records =
            unit.try_fold(0, |sum, envelope| Ok(sum + self.route(envelope, lot, sender, commons)?))?;
        let mut log_bytes = 0;
        if self.place(commons)? {
            let closing =
                self.routing.legs.iter().map(|leg| ACCEPTED_BYTES + self.queues[leg.slot].name.len());
            log_bytes = records + closing.sum::<usize>();
            let group_bytes = log_bytes + max_trailer_bytes(commons);
            let is_too_large = group_bytes > commons.journal.max_group_bytes();
            if is_too_large && self.do_without_log(Obstacle::Full(ErrorCode::DiskFull), commons).is_err() {
                let text = format!(
                    "{}: with the names of its queues, this exceeds a log segment; send less at once, or raise the \
                     manager's segment_size",
                    self.queues[self.own].address(commons)
                );
                return Err(Hitch::Never(ErrorCode::TooLarge, text));
            }
            if let Err(obstacle) = commons.can_log(group_bytes, false) {
                self.do_without_log(obstacle, commons).map_err(Hitch::NotNow)?;
            }
        }
        let retains = self.routing.retained_bytes > 0;
        if retains {
            log_bytes = self.add_retained(log_bytes, commons)?;
        }
        self.make_room(commons).map_err(Hitch::NotNow)?;
        let is_logged = retains || self.routing.legs.iter().any(|leg| leg.place == Place::Log);
        Ok((0, if is_logged { log_bytes } else { 0 }))
    }

    fn admit(&mut self, envelope: &Envelope, admitted: &mut usize, commons: &mut Commons) -> Receipt {
        let (message, Routing { legs, ways, messages, shedding, .. }) =
            (&envelope.message[..], &mut *self.routing);
        let start = admitted.checked_sub(1).map_or(0, |before| messages[before].end);
        let Routed { summary, end, is_lasting, is_retained: retains, is_elsewhere } = messages[*admitted];
        *admitted += 1;
        let id = EntryId::new(summary.priority, commons.take_sequence());
        let mut rows: SmallVec<[_; 4]> = SmallVec::new();
        for &Leg { slot, place, .. } in ways[start..end].iter().map(|&way| &legs[way]) {
            let queue = &mut self.queues[slot];
            match queue.arrive(&summary, envelope, place, commons.now) {
                Some(standing) => rows.push((
                    slot,
                    place,
                    queue.row_for(id, &summary, message.len(), standing, commons.now),
                )),
                None => _ = shedding.insert(slot),
            }
            if slot != self.own {
                self.agenda.activate(slot);
            }
        }
        if rows.last().is_none_or(|(slot, ..)| *slot != self.own) {
            let fate = if start == end && !retains && !is_elsewhere {
                Fate::Shed(Reason::Unrouted)
            } else {
                Fate::Moved
            };
            self.queues[self.own].contents.accept_and_settle(1, fate);
        }
        let any = |wanted| rows.iter().any(|(_, place, _)| *place == wanted);
        let receipt = match (any(Place::Log), any(Place::Ram)) {
            (true, _) => Receipt::Stored,
            (false, true) => Receipt::Buffered,
            (false, false) if envelope.elsewhere == Some(Outcome::Accepted(Receipt::Replicated)) => {
                Receipt::Replicated
            }
            (false, false) => Receipt::Shed,
        };
        if receipt == Receipt::Stored {
            self.log(id, message, &mut rows, commons);
        }
        let is_brief = rows.iter().all(|&(slot, ..)| slot == self.own || self.queues[slot].is_flowing());
        let mut body = None;
        for &(slot, _, row) in &rows {
            let mut body = || body.get_or_insert_with(|| envelope.keepable(is_brief && !is_lasting)).clone();
            let queue = &mut self.queues[slot];
            if slot == self.own && !is_lasting && !row.is_logged() && queue.contents.tally().depth == 0 {
                self.routing.passing.push((row, body()));
                continue;
            }
            queue.enqueue(row, || Some(body()), commons);
            // The next queue must see what this one has taken of the budgets.
            queue.charge(commons);
        }
        if !retains {
            return receipt;
        }
        commons.journal.append(&Record::Retained { accepted: commons.now, extensions: Vec::new() }, message);
        commons.retain(message, commons.now);
        if summary.transient && receipt != Receipt::Stored { Receipt::Buffered } else { Receipt::Stored }
    }

    fn reaches(&self, queue: usize) -> bool {
        self.routing.legs.iter().any(|leg| leg.slot == queue)
    }

    fn dead_end(&self, commons: &Commons) -> Option<String> {
        let Routing { legs, messages, .. } = &*self.routing;
        (legs.is_empty()
            && messages.iter().any(|own| !own.summary.transient && !own.is_retained && !own.is_elsewhere))
        .then(|| {
            format!(
                "{}: no queue or session wants this topic; add a route",
                self.queues[self.own].address(commons)
            )
        })
    }

    fn has_room_for(&self, need: &Need, queue: Option<usize>, commons: &Commons) -> Result<(), Stall> {
        let slot = self.still_there(queue);
        self.queues[slot].has_room_for(need, None, commons).map_err(|stall| self.stall(slot, stall.obstacle))
    }

    fn refuse(&mut self, count: u32, queue: Option<usize>, now: Time) {
        self.queues[self.own].refuse(count, None, now);
        if let slot = self.still_there(queue)
            && slot != self.own
        {
            self.queues[slot].refuse(count, None, now);
            self.agenda.activate(slot);
        }
    }

    fn explain(&self, code: ErrorCode, queue: Option<usize>, commons: &Commons) -> String {
        self.queues[self.still_there(queue)].explain(code, None, commons)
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

    fn close_round(&mut self, commons: &mut Commons) -> bool {
        self.routing.last.descriptor.forget();
        let slots = std::mem::take(&mut self.routing.shedding);
        slots.into_iter().filter(|&slot| self.queues[slot].log_drops(commons)).count() > 0
    }
}
