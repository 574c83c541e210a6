//! A queue as the destination of streams.

use bytes::Bytes;
use mq_protocol::{ErrorCode, Receipt, Summary};
use smallvec::smallvec;

use super::Queue;
use super::admission::{Need, Place};
use crate::config::WhenFull;
use crate::format::{EntryId, Fate, MessageHeader, Record, Row, StreamMark};
use crate::manager::commons::{Commons, Obstacle};
use crate::manager::intake::{Destination, Hitch, Stall, Unit};

impl Queue {
    pub(crate) fn stall(&self, obstacle: Obstacle) -> Stall {
        let patience = (self.settings.when_full != WhenFull::Refuse).then_some(self.settings.wait_timeout);
        Stall { obstacle, patience, queue: None }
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

    fn plan(&mut self, unit: Unit<'_>, commons: &mut Commons) -> Result<(Place, usize), Hitch> {
        let need = Need::of(unit).map_err(|error| self.malformed(&error, commons))?;
        self.check_size(&need, commons)?;
        let place = self.make_room(&need, commons).map_err(|obstacle| Hitch::NotNow(self.stall(obstacle)))?;
        Ok((place, if place == Place::Log { self.record_bytes(&need) } else { 0 }))
    }

    fn admit(&mut self, message: &[u8], place: &mut Place, commons: &mut Commons) -> Receipt {
        let (Ok(summary), Place::Ram | Place::Log) = (Summary::of(message), *place) else {
            self.contents.accept_and_settle(1, Fate::Shed);
            return Receipt::Shed;
        };
        let id = EntryId::new(summary.priority, commons.take_sequence());
        let mut row = self.row_for(id, &summary, message.len(), commons.now);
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

    fn has_room_for(&self, need: &Need, _: Option<usize>, commons: &Commons) -> Result<(), Stall> {
        match self.has_room(need, commons) {
            Err(obstacle) if self.rules_out(need, commons).is_none() => Err(self.stall(obstacle)),
            _ => Ok(()),
        }
    }

    fn refuse(&mut self, count: u32, _: Option<usize>) {
        self.contents.refuse(count.into());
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
}
