//! Sheds messages that wait already: for a newcomer, to hold the delay, and to give a budget back.
//!
//! Under semantic drop the lowest band goes first. Under random drop two messages compete, and the winner takes the
//! loser's weight. So weights still add up to the number of messages offered, and survivors are spread over time.

use mq_protocol::Weight;

use super::Queue;
use super::admission::{Need, Place};
use super::backlog::PAGE_ROWS;
use crate::format::{Change, EntryId, Fate, Reason, Row};
use crate::manager::commons::{Commons, Obstacle};
use crate::shedding::Shedder;

/// So that one long backlog does not hold up the manager's other queues.
const MAX_EVICTIONS_A_TURN: usize = 4096;
/// A page that may have to be read serves for so many draws.
const DRAWS_FOR_A_READ: usize = PAGE_ROWS / 4;

/// Where in the backlog messages are being drawn from.
#[derive(Debug, Default)]
pub(super) struct Draws {
    page: EntryId,
    /// Finding a page takes a walk over all of them, so with many, each serves for several draws.
    left_in_page: usize,
}

impl Queue {
    /// The band that goes first, if bands decide.
    fn lowest_band(&self) -> Option<u8> {
        self.live_shedder()
            .filter(|shedder| shedder.ranks())
            .and_then(|_| self.contents.backlog().lowest_band())
    }

    /// Whether the unit being decided is worth more than some waiting message.
    pub(super) fn outranks(&self) -> bool {
        self.live_shedder()
            .zip(self.lowest_band())
            .is_some_and(|(shedder, lowest)| lowest < shedder.unit_band())
    }

    /// Whether it could take such a message's place.
    pub(super) fn has_a_chance(&self) -> bool {
        self.live_shedder().is_some_and(|shedder| !shedder.ranks()) || self.outranks()
    }

    /// Chooses the page from which the next loser is drawn, and says whether that is ready. If not, it is asked for.
    pub(super) fn reach_loser(&mut self, commons: &mut Commons) -> bool {
        let (band, backlog) = (self.lowest_band(), self.contents.backlog());
        if self.draws.left_in_page == 0 || backlog.count_in(self.draws.page, band) == 0 {
            let left_in_page =
                if backlog.is_loaded() { 1 + backlog.page_count() / 8 } else { DRAWS_FOR_A_READ };
            let page =
                self.shedder.as_mut().and_then(|shedder| backlog.draw_page(band, false, &mut shedder.random));
            let Some(page) = page else { return true };
            self.draws = Draws { page, left_in_page };
        }
        // A disk that cannot be read is no reason to hold up a publisher.
        commons.failure.is_some() || !self.may_read(commons) || self.reach(self.draws.page, commons)
    }

    /// A waiting message of this band or of any: from the chosen page, or else from any other in RAM.
    fn draw(&mut self, band: Option<u8>) -> Option<Row> {
        let (backlog, random) = (self.contents.backlog(), &mut self.shedder.as_mut()?.random);
        let has_turn = self.draws.left_in_page > 0;
        let chosen = has_turn.then(|| backlog.draw_row(self.draws.page, band, random)).flatten();
        self.draws.left_in_page -= usize::from(chosen.is_some());
        chosen.or_else(|| backlog.draw_row(backlog.draw_page(band, true, random)?, band, random))
    }

    fn toss(&mut self, first: f64, second: &Row) -> bool {
        self.shedder.as_mut().is_some_and(|shedder| shedder.toss(first, second.weight.get()))
    }

    /// Gives the weight of messages that were dropped to a survivor: this one, any that waits, or the next to come.
    pub(super) fn bequeath(&mut self, weight: f64, heir: Option<Row>, commons: &mut Commons) {
        if weight == 0.0 || !self.live_shedder().is_some_and(|shedder| shedder.samples()) {
            return;
        }
        // A full disk's reserve is for acknowledgements.
        let can_log = !matches!(commons.can_log(0, false), Err(Obstacle::Full(_)));
        match heir.or_else(|| self.draw(None)).filter(|heir| can_log || !heir.is_logged()) {
            Some(heir) => {
                _ = self.change(heir.id, &Change::Reweighed(Weight::new(heir.weight.get() + weight)), commons)
            }
            None => self.shedder.iter_mut().for_each(|shedder| shedder.owe(weight)),
        }
    }

    /// Evicts until the unit being decided fits, or sheds that. It never waits, so a message for several queues can
    /// come here once all of them are sure to take it.
    pub(crate) fn contest(&mut self, place: Place, need: &Need, commons: &mut Commons) -> Place {
        if let Place::Shed(reason) = place {
            // The plan's own drops are in the survivors' weights already.
            let weight =
                self.live_shedder().filter(|_| reason != Reason::Overload).map_or(0.0, Shedder::unit_weight);
            self.bequeath(weight, None, commons);
            return place;
        }
        while let Some(shedder) = self.live_shedder()
            && let Some(code) = self.shortage(self.contents.tally(), need, place, commons)
        {
            let (reason, weight, ranks) = (Reason::instead_of(code), shedder.unit_weight(), shedder.ranks());
            let has_a_chance = self.has_a_chance() && !self.is_hopeless(need, place, commons);
            let rival = has_a_chance.then(|| self.draw(self.lowest_band())).flatten();
            let Some(loser) = rival.filter(|rival| ranks || self.toss(weight, rival)) else {
                self.bequeath(weight, rival, commons);
                return Place::Shed(reason);
            };
            self.change(loser.id, &Change::Settled(Fate::Shed(reason)), commons);
            self.shedder.iter_mut().for_each(|shedder| shedder.displace(&loser));
        }
        place
    }

    /// Sheds what is late, what will be, and what takes too much of a budget.
    pub(super) fn thin(&mut self, commons: &mut Commons) {
        let Some(is_engaged) = self.live_shedder().map(|shedder| shedder.is_engaged) else { return };
        if commons.failure.is_some() && self.is_durable() {
            return;
        }
        self.evict_stand_ins(commons);
        for _ in 0..MAX_EVICTIONS_A_TURN {
            let is_overlong = is_engaged && self.has_consumers() && self.is_overlong(commons.now);
            let reason = is_overlong.then_some(Reason::Delay).or_else(|| self.squeeze(commons));
            if !reason.is_some_and(|reason| self.evict_one(reason, commons)) {
                return self.drop_late(commons);
            }
        }
        self.needs.wake_by(commons.now);
    }

    /// Lets less valuable messages go for the arrivals that the plan would have dropped.
    fn evict_stand_ins(&mut self, commons: &mut Commons) {
        let Some((mut count, band)) = self.live_shedder().map(|shedder| shedder.stand_ins) else { return };
        count = count.min(self.contents.backlog().count_below(band));
        while count > 0 && self.evict_one(Reason::Overload, commons) {
            count -= 1;
        }
        self.shedder
            .iter_mut()
            .for_each(|shedder| shedder.stand_ins = (count, if count > 0 { band } else { 0 }));
    }

    fn evict_one(&mut self, reason: Reason, commons: &mut Commons) -> bool {
        let band = self.lowest_band();
        let Some(first) = self.reach_loser(commons).then(|| self.draw(band)).flatten() else {
            return false;
        };
        let second = band.is_none().then(|| self.draw(None)).flatten().filter(|second| second.id != first.id);
        let (loser, heir) = match second {
            Some(second) if self.toss(first.weight.get(), &second) => (second, Some(first)),
            heir => (first, heir),
        };
        self.change(loser.id, &Change::Settled(Fate::Shed(reason)), commons);
        self.bequeath(loser.weight.get(), heir, commons);
        true
    }

    /// The last resort, for when consumers are slower than they were. The time of an outage does not count, and a
    /// message that awaits a retry has been worked on.
    fn drop_late(&mut self, commons: &mut Commons) {
        let attended =
            self.meter.as_ref().filter(|_| self.has_consumers()).map(|meter| meter.attendance.since);
        let Some((attended, longest_wait)) = attended.zip(self.longest_wait()) else { return };
        let mut weight = 0.0;
        for count in 0.. {
            let Some(id) = self.contents.backlog().oldest().filter(|&id| self.reach(id, commons)) else {
                break;
            };
            let Some(row) = self.contents.entry(id).map(|entry| entry.row) else { break };
            let deadline = row.accepted.max(attended) + longest_wait;
            if commons.now < deadline || count == MAX_EVICTIONS_A_TURN {
                self.needs.wake_by(deadline);
                break;
            }
            self.change(id, &Change::Settled(Fate::Shed(Reason::Delay)), commons);
            weight += row.weight.get();
        }
        self.bequeath(weight, None, commons);
    }
}
