//! A queue as the destination of streams.

use bytes::Bytes;
use mq_protocol::frame::Envelope;
use mq_protocol::{Descriptor, ErrorCode, Receipt, Summary};
use smallvec::smallvec;

use super::Queue;
use super::admission::{Need, Place};
use crate::config::WhenFull;
use crate::format::{EntryId, Fate, MessageHeader, Reason, Record, Row, StreamMark};
use crate::manager::commons::{Commons, Obstacle};
use crate::manager::intake::{Destination, Hitch, Stall, Unit};
use crate::manager::shedding::Lot;
use crate::security::User;
use crate::time::Time;

impl Queue {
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
    ) -> Result<Need, Hitch> {
        let mut need = Need::default();
        self.begin_unit(lot);
        for envelope in unit {
            let descriptor =
                Descriptor::of(&envelope.message).map_err(|error| self.malformed(&error, commons))?;
            let summary = descriptor.summary();
            need = need.and(envelope.message.len(), summary.payload_bytes, !summary.transient);
            self.appraise(&descriptor, envelope);
        }
        self.check_size(&need, commons).map(|()| need)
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
    type Plan = Place;

    const IS_UNIFORM: bool = true;

    fn plan(
        &mut self,
        unit: Unit<'_>,
        lot: Lot,
        _: Option<&User>,
        commons: &mut Commons,
    ) -> Result<(Place, usize), Hitch> {
        let need = self.appraise_unit(unit, lot, commons)?;
        if self.drops_unit() {
            return Ok((Place::Shed(Reason::Overload), 0));
        }
        let place = self.make_room(&need, commons).map_err(|obstacle| Hitch::NotNow(self.stall(obstacle)))?;
        Ok((place, if place == Place::Log { self.record_bytes(&need) } else { 0 }))
    }

    fn admit(&mut self, envelope: &Envelope, place: &mut Place, commons: &mut Commons) -> Receipt {
        let message = &envelope.message[..];
        let Ok(summary) = Summary::of(message) else {
            // Only damage that a checksum has missed could leave a dead letter so.
            self.contents.accept_and_settle(1, Fate::Lost);
            return Receipt::Shed;
        };
        let Some(standing) = self.arrive(&summary, envelope, *place, commons.now) else {
            return Receipt::Shed;
        };
        let id = EntryId::new(summary.priority, commons.take_sequence());
        let mut row = self.row_for(id, &summary, message.len(), standing, commons.now);
        if *place == Place::Log {
            let (position, overhead) = commons.journal.append(&Record::Message(self.header(&row)), message);
            (row.position, row.record_overhead) = (position, overhead as u16);
        }
        // A copy of its own, or one slow message would keep a socket's whole buffer alive.
        self.enqueue(row, || Some(Bytes::copy_from_slice(message)), commons);
        if row.is_logged() { Receipt::Stored } else { Receipt::Buffered }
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
