//! A queue as the destination of streams.

use mq_protocol::frame::Envelope;
use mq_protocol::{Descriptor, ErrorCode, Receipt, Summary};
use mq_sizing::Storage;
use smallvec::{SmallVec, smallvec};

use super::Queue;
use super::admission::{Need, Place};
use crate::config::WhenFull;
use crate::format::{EntryId, Fate, MessageHeader, Reason, Record, Row, StreamMark};
use crate::manager::commons::{Commons, Obstacle};
use crate::manager::intake::{Destination, Hitch, Stall, Unit};
use crate::security::User;
use crate::shedding::Lot;
use crate::time::Time;

/// From this depth on, the consumers are taken to be behind.
const FLOWING_DEPTH: u64 = 8192;

type Summaries = smallvec::IntoIter<[Summary; 1]>;

impl Queue {
    /// Whether a new message will likely be gone soon.
    pub(crate) fn is_flowing(&self) -> bool {
        self.has_consumers() && self.contents.tally().depth < FLOWING_DEPTH
    }

    pub(crate) fn stall(&self, obstacle: Obstacle) -> Stall {
        let patience = (self.settings.when_full != WhenFull::Refuse).then_some(self.settings.wait_timeout);
        Stall { obstacle, patience, queue: None }
    }

    /// Values the messages that are to be decided together, and gives what they need.
    pub(super) fn appraise_unit(
        &mut self,
        unit: Unit<'_>,
        lot: Lot,
        commons: &Commons,
    ) -> Result<(Need, Summaries), Hitch> {
        let (mut need, mut summaries) = (Need::default(), SmallVec::with_capacity(unit.len()));
        self.begin_unit(lot);
        for envelope in unit {
            let summary = match self.shedder {
                None => Summary::of(&envelope.message),
                Some(_) => Descriptor::of(&envelope.message)
                    .inspect(|descriptor| self.appraise(descriptor, envelope))
                    .map(|descriptor| descriptor.summary()),
            };
            let summary = summary.map_err(|error| self.malformed(&error, commons))?;
            need = need.and(envelope.message.len(), summary.payload_bytes, !summary.transient);
            summaries.push(summary);
        }
        self.check_size(&need, commons).map(|()| (need, summaries.into_iter()))
    }

    /// Takes a message that has a place. Its summary is read again unless it is given.
    pub(super) fn put(
        &mut self,
        envelope: &Envelope,
        summary: Option<Summary>,
        place: Place,
        commons: &mut Commons,
    ) -> Receipt {
        let message = &envelope.message[..];
        let Some(summary) = summary.or_else(|| Summary::of(message).ok()) else {
            // Only damage that a checksum has missed could leave a dead letter so.
            self.contents.accept_and_settle(1, Fate::Lost);
            return Receipt::Shed;
        };
        let Some(standing) = self.arrive(&summary, envelope, place, commons.now) else {
            return Receipt::Shed;
        };
        let id = EntryId::new(summary.priority, commons.take_sequence());
        let mut row = self.row_for(id, &summary, message.len(), standing, commons.now);
        if place == Place::Log {
            let (position, overhead) = commons.journal.append(&Record::Message(self.header(&row)), message);
            (row.position, row.record_overhead) = (position, overhead as u16);
        }
        let is_brief = self.is_flowing();
        self.enqueue(row, || Some(envelope.keepable(is_brief)), commons);
        if row.is_logged() { Receipt::Stored } else { Receipt::Buffered }
    }

    pub(super) fn header(&self, row: &Row) -> MessageHeader<'_> {
        MessageHeader {
            id: row.id,
            accepted: row.accepted,
            targets: smallvec![self.target(row)],
            extensions: Vec::new(),
        }
    }
}

impl Destination for Queue {
    type Plan = (Place, Summaries);

    const IS_UNIFORM: bool = true;

    fn is_ample(&self, run: Unit<'_>, commons: &Commons) -> bool {
        let need = Need::at_most(run);
        let is_open =
            |place| place == Place::Ram || self.group_bytes(&need, commons) <= commons.journal.room_bytes();
        // A hybrid queue chooses a place for each message.
        self.settings.storage != Storage::Hybrid
            && self.shedder.as_ref().is_none_or(|shedder| shedder.is_indifferent())
            && self.open_place(&need, commons).is_ok_and(|place| {
                is_open(place) && self.shortage(self.contents.tally(), &need, place, commons).is_none()
            })
    }

    fn plan(
        &mut self,
        unit: Unit<'_>,
        lot: Lot,
        _: Option<&User>,
        commons: &mut Commons,
    ) -> Result<(Self::Plan, usize), Hitch> {
        let (need, summaries) = self.appraise_unit(unit, lot, commons)?;
        let place = match self.drops_unit() {
            true => Place::Shed(Reason::Overload),
            false => {
                self.make_room(&need, commons).map_err(|obstacle| Hitch::NotNow(self.stall(obstacle)))?
            }
        };
        Ok(((place, summaries), if place == Place::Log { self.record_bytes(&need) } else { 0 }))
    }

    #[inline]
    fn admit(
        &mut self,
        envelope: &Envelope,
        (place, summaries): &mut Self::Plan,
        commons: &mut Commons,
    ) -> Receipt {
        self.put(envelope, summaries.next(), *place, commons)
    }

    fn reaches(&self, _: usize) -> bool {
        true
    }

    fn dead_end(&self, _: &Commons) -> Option<String> {
        None
    }

    fn has_room_for(&self, need: &Need, _: Option<usize>, commons: &Commons) -> Result<(), Stall> {
        match self.has_room(need, commons) {
            Err(obstacle) if self.rules_out(need, commons).is_none() => Err(self.stall(obstacle)),
            _ => Ok(()),
        }
    }

    fn refuse(&mut self, count: u32, _: Option<usize>, now: Time) {
        self.contents.refuse(count.into());
        self.meter.iter_mut().for_each(|meter| meter.refused(count.into(), now));
    }

    fn explain(&self, code: ErrorCode, _: Option<usize>, commons: &Commons) -> String {
        self.explain_shortage(code, commons)
    }

    fn closing_bytes(&self) -> usize {
        0
    }

    fn close_group(&mut self, stream: Option<StreamMark<'_>>, commons: &mut Commons) {
        let logged = self.contents.counters().logged;
        commons.journal.append(&Record::Accepted { queue: &self.name, logged, stream }, &[]);
    }

    fn close_round(&mut self, commons: &mut Commons) -> bool {
        self.log_drops(commons)
    }
}
