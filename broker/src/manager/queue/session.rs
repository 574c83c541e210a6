//! What a queue does only for a session: take messages that are logged already, leave RAM, and be emptied.

use bytes::Bytes;
use mq_log::Position;
use mq_protocol::Summary;
use mq_protocol::frame::Envelope;

use super::Queue;
use super::admission::{Need, Place};
use super::consumer::Consumer;
use crate::format::{Change, Fate, Reason, Row};
use crate::manager::commons::{Account, Commons, Obstacle};
use crate::manager::intake::Destination;
use crate::manager::io::Peer;

/// A page with fewer rows is saved inside its session.
pub(crate) const MIN_PAGE_ROWS: usize = if cfg!(test) { 8 } else { 64 };
/// With so many, it joins the page before it if that has room.
pub(crate) const EXTEND_ROWS: usize = MIN_PAGE_ROWS / 4 * 3;

/// The consumer of a session that is on disk: its credit, and its tags, which stay on its account.
#[derive(Debug)]
pub(crate) struct Dormant(Box<Consumer>, Account);

impl Queue {
    /// Whether a transient message may stay in RAM alone.
    pub(crate) fn can_hold_post(&self, row: &Row, commons: &Commons) -> bool {
        self.has_consumers() && self.can_spare_ram(1, Need::of_row(row).memory_bytes(), commons)
    }

    /// Whether it would drop nothing for these, or could do no better by waiting.
    pub(crate) fn could_take(&self, need: &Need, commons: &Commons) -> bool {
        let (tally, place) = (self.contents.tally(), self.place_for(need, commons));
        tally.depth + need.messages == 1 || self.shortage(tally, need, place, commons).is_none()
    }

    /// Takes a message from a topic, and says whether it was kept. A session that is full drops a message, so
    /// the only obstacle is a page that must be read first. The body may be missing if the session has it in the log.
    pub(crate) fn take_post(
        &mut self,
        mut row: Row,
        body: Option<&Bytes>,
        commons: &mut Commons,
    ) -> Result<bool, Obstacle> {
        if self.is_temporary() {
            (row.position, row.record_overhead) = (Position::ZERO, 0);
        }
        let place = if row.is_logged() { Place::Log } else { Place::Ram };
        let is_kept = match self.make_room_at(place, &Need::of_row(&row), commons) {
            Ok(Place::Shed(_)) | Err(Obstacle::Full(_)) => false,
            made => made.map(|_| true)?,
        };
        match is_kept {
            true => self.enqueue(row, || body.cloned(), commons),
            false => self.contents.accept_and_settle(1, Fate::Shed(Reason::Full)),
        }
        // A backlog that grows slowly would otherwise be all short pages, whose summaries every visit must read.
        if let Some(key) = self.contents.backlog().page_to_extend(row.id, EXTEND_ROWS) {
            self.load_page(key, commons);
        }
        self.charge(commons);
        Ok(is_kept)
    }

    /// Takes a message that comes from the manager itself. One that is not `durable` may stay in RAM alone.
    pub(crate) fn take_in(
        &mut self,
        message: Bytes,
        durable: bool,
        commons: &mut Commons,
    ) -> Result<(), Obstacle> {
        let Ok(summary) = Summary::of(&message) else { return Ok(()) };
        let need = Need::default().and(message.len(), summary.payload_bytes, durable && !summary.transient);
        if self.rules_out(&need, commons).is_some() {
            return Ok(());
        }
        let place = self.make_room(&need, commons)?;
        if place == Place::Log {
            commons.journal.group(self.group_bytes(&need, commons));
        }
        self.put(&Envelope::new(message), Some(summary), place, commons);
        if place == Place::Log {
            self.close_group(None, commons);
        }
        self.charge(commons);
        Ok(())
    }

    /// Settles all the messages that can be reached now, and says whether that was all of them.
    pub(crate) fn empty(&mut self, fate: Fate, commons: &mut Commons) -> bool {
        let held: Vec<_> = self.contents.holding().iter().map(|held| held.entry.row.id).collect();
        held.into_iter().for_each(|id| _ = self.change(id, &Change::Settled(fate), commons));
        while let Some(id) = self.contents.first_from(0)
            && self.reach(id, commons)
        {
            self.change(id, &Change::Settled(fate), commons);
        }
        self.contents.tally().depth == 0 && !self.is_reading()
    }

    pub(crate) fn is_reading(&self) -> bool {
        self.loading.is_some() || self.reading_parked
    }

    pub(crate) fn is_full(&self) -> bool {
        self.settings.limit_messages.is_some_and(|limit| self.contents.tally().depth >= limit)
    }

    /// Whether its consumer would take a message that waits, if the manager had the RAM.
    pub(crate) fn is_starved(&self) -> bool {
        self.contents.waiting() > 0 && self.consumers.values().any(Consumer::wants_more)
    }

    /// Whether nothing is under way, no time is awaited, and it has one consumer at most.
    pub(crate) fn is_at_rest(&self) -> bool {
        let is_resting = |consumer: &Consumer| {
            let awaits_time = self.contents.holding().wake_at().is_some()
                || (self.settings.lease.is_some() && !consumer.unsettled.is_empty());
            !awaits_time && !consumer.has_unsent() && consumer.under_way == 0
        };
        !self.is_reading() && self.consumers.len() <= 1 && self.consumers.values().all(is_resting)
    }

    /// Takes out the consumer of a queue that is at rest.
    pub(crate) fn lull(&mut self) -> Option<Dormant> {
        let (_, consumer) = self.consumers.pop()?;
        let (staged, cleared) = Default::default();
        Some(Dormant(Box::new(Consumer { staged, cleared, ..consumer }), std::mem::take(&mut self.holding)))
    }

    pub(crate) fn rouse(&mut self, peer: Peer, Dormant(consumer, holding): Dormant, commons: &mut Commons) {
        commons.budget.holding.charge(&mut self.holding, 0);
        self.holding = holding;
        self.consumers.reserve_exact(1);
        self.consumers.insert(peer, *consumer);
    }
}
