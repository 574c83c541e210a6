//! Writes this broker's news into the register, and claims messages with the same stroke.

mod drafting;
mod stance;

use std::collections::BTreeMap;
use std::time::Duration;

use self::drafting::Draft;
use super::{Partition, Tenancy};
use crate::cluster::commons::Commons;
use crate::cluster::engine::Trouble;
use crate::cluster::format::{Arrival, Claim, Ranges, Register, Seat, SeatId, Tally};
use crate::cluster::jobs::{Commit, Work};
use crate::time::Time;

/// A broker whose seat has been still for this long is taken for dead.
const PATIENCE: Duration = Duration::from_secs(5);
/// After an outage, the others have this long to show that they live.
const GRACE: Duration = Duration::from_millis(1500);
/// For so long a commit that has lost may find the winner's still under way.
const UNSETTLED: Duration = Duration::from_secs(1);
/// The longest pause for the sake of other brokers' commits.
const MAX_COURTESY: Duration = Duration::from_millis(50);
/// However busy it is, it pauses this often: when others have seats, and for a newcomer's sake when none has.
const YIELD_EVERY: (Duration, Duration) = (Duration::from_millis(30), Duration::from_millis(250));

pub(crate) type OrderId = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    Pause,
    Resume,
    Purge,
}

/// What a queue asks of a partition.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Demand {
    pub(crate) consumers: u64,
    /// How many messages it could use now, and the most that all brokers together may have out.
    pub(crate) credit: u64,
    pub(crate) in_flight: u64,
    /// The messages that it is offered each second, if the other brokers need to know.
    pub(crate) offered: f32,
}

/// What a commit says whether or not the broker still has its seat.
#[derive(Debug, Default)]
pub(super) struct Changes {
    pub(super) arrivals: BTreeMap<u64, Arrival>,
    pub(super) saved: Ranges,
    pub(super) deleted: Ranges,
    /// The messages that were shed or refused as they came.
    pub(super) turned_away: Tally,
    orders: Vec<(OrderId, Order)>,
}

#[derive(Debug, Default)]
pub(super) struct Commits {
    draft: Option<Box<Draft>>,
    /// How many it has drafted, and the last that was made.
    beat: u64,
    made: u64,
    /// The first that must be made for a closing consumer's sake.
    awaited: u64,
    is_seated: bool,
    has_consumers: bool,
    last_at: Time,
    not_before: Time,
    /// The other seats' beats, and since when they have been that.
    watch: BTreeMap<SeatId, (u64, Time)>,
    /// No seat is cleared before this, which is set anew after each trouble.
    grace_until: Time,
    /// When it last left the register to others for a while.
    yielded_at: Time,
    /// The orders that are carried out, and how many messages each has removed.
    obeyed: Vec<(OrderId, u64)>,
}

impl Changes {
    fn absorb(&mut self, mut earlier: Self) {
        self.arrivals.append(&mut earlier.arrivals);
        self.saved.merge(&earlier.saved);
        self.deleted.merge(&earlier.deleted);
        self.turned_away.add(&earlier.turned_away);
        self.orders.splice(..0, earlier.orders);
    }

    fn is_empty(&self) -> bool {
        self.arrivals.is_empty()
            && self.saved.is_empty()
            && self.deleted.is_empty()
            && self.turned_away.is_empty()
    }
}

impl Commits {
    pub(super) fn under_way(&self) -> Option<&Changes> {
        self.draft.as_ref().map(|draft| &draft.changes)
    }

    pub(super) fn has_consumers(&self) -> bool {
        self.has_consumers
    }

    /// The others may have had the same trouble, so their silence means nothing yet. Nor does a beat that is first seen
    /// now, which may be from before it.
    fn give_seats_time(&mut self, register: &Register, now: Time) {
        self.grace_until = now + GRACE;
        for (id, (beat, _)) in &mut self.watch {
            *beat = register.seats.get(id).map_or(*beat, |seat| seat.beat);
        }
    }

    /// Forgets a commit whose register is gone, unless its answer is still to come.
    pub(super) fn abandon(&mut self) {
        self.draft.take_if(|draft| draft.sent_at.is_none());
    }

    fn dead_seats(&mut self, register: &Register, commons: &mut Commons) -> Vec<SeatId> {
        self.watch.retain(|id, (beat, _)| register.seats.get(id).is_some_and(|seat| seat.beat == *beat));
        let (own, now, grace_until) = (commons.seat, commons.now, self.grace_until);
        let others = register.seats.iter().filter(|&(&id, _)| id != own);
        let is_dead = |&(&id, seat): &(&SeatId, &Seat)| {
            commons.is_due(grace_until.max(self.watch.entry(id).or_insert((seat.beat, now)).1 + PATIENCE))
        };
        others.filter(is_dead).map(|(&id, _)| id).collect()
    }
}

impl Partition {
    pub(crate) fn order(&mut self, id: OrderId, order: Order) {
        self.changes.orders.push((id, order));
    }

    pub(crate) fn take_obeyed(&mut self) -> Vec<(OrderId, u64)> {
        std::mem::take(&mut self.commits.obeyed)
    }

    /// Asks for a commit, and gives what [`Self::has_made`] takes once all verdicts so far are in the register.
    pub(crate) fn gate(&mut self) -> u64 {
        let is_owed = !self.holdings.fates.is_empty() || !self.holdings.returned.is_empty();
        let is_involved = is_owed
            || !self.holdings.is_empty()
            || self.commits.draft.as_deref().is_some_and(Draft::moves_messages);
        self.commits.awaited = if is_involved { self.commits.beat + 1 } else { self.commits.awaited };
        self.commits.awaited
    }

    pub(crate) fn has_made(&self, gate: u64) -> bool {
        gate <= self.commits.made
    }

    /// Whether a broker that is stopping has nothing more to do here.
    pub(crate) fn has_left(&self) -> bool {
        !self.commits.is_seated && self.commits.draft.is_none() && self.is_finished()
    }

    fn is_finished(&self) -> bool {
        self.legs.is_idle() && self.upkeep.is_idle() && self.changes.is_empty()
    }

    pub(super) fn commit(&mut self, demand: &Demand, commons: &mut Commons) {
        self.commits.has_consumers = demand.consumers > 0;
        if !self.health.may_commit() || !commons.is_due(self.commits.not_before) {
            return;
        }
        if !self.health.is_sound() {
            self.commits.give_seats_time(&self.register, commons.now);
        }
        if self.commits.draft.is_none() {
            let dead = self.commits.dead_seats(&self.register, commons);
            if dead.is_empty() && !self.has_reason(demand, commons) {
                return;
            }
            self.commits.draft = Some(self.draft(&dead, demand, commons).into());
        }
        let Some(draft) = self.commits.draft.as_mut().filter(|draft| draft.sent_at.is_none()) else { return };
        draft.sent_at = Some(commons.now);
        let work = Work::Commit(draft.base, draft.record.clone());
        self.start(work, commons);
    }

    pub(super) fn committed(&mut self, result: Result<Commit, Trouble>, commons: &mut Commons) {
        let Some(mut draft) = self.commits.draft.take() else { return };
        let took = draft.sent_at.take().map_or(Duration::ZERO, |sent| commons.now.since(sent));
        let (is_made, (revision, latest)) = match result {
            Ok(Commit::Made(revision)) => (true, (revision, draft.register.clone())),
            Ok(Commit::Beaten(Some((revision, latest)))) if revision > draft.base => {
                (false, (revision, *latest))
            }
            Ok(_) if commons.now.since(draft.drafted_at) < UNSETTLED => {
                (self.commits.draft, self.commits.not_before) =
                    (Some(draft), commons.now + took.min(MAX_COURTESY));
                return;
            }
            other => {
                draft.is_in_doubt = true;
                self.commits.draft = Some(draft);
                let behind = || Trouble::behind(&self.shelves.register);
                return self.fail(other.err().unwrap_or_else(behind), commons);
            }
        };
        let own = latest.seats.get(&commons.seat);
        let is_made = is_made || own.is_some_and(|own| own.beat == self.commits.beat);
        // With its seat gone, nothing tells whether it was made. What must not be done twice is then left undone.
        if own.is_none() && draft.is_in_doubt && !is_made && revision > draft.base + 1 {
            (draft.changes.orders, draft.changes.turned_away) = Default::default();
        }
        match is_made {
            true => self.take_up(*draft, commons),
            false => self.set_aside(*draft),
        }
        if revision > self.revision {
            self.adopt(revision, latest, commons);
        }
        self.check_seat(commons);
        self.commits.not_before = commons.now + self.courtesy(is_made, took, commons).min(MAX_COURTESY);
    }

    /// How long to leave the register to the others. Whoever has just committed knows it first, and would always win.
    fn courtesy(&mut self, has_won: bool, round_trip: Duration, commons: &mut Commons) -> Duration {
        let others = || self.register.seats.iter().filter(|&(&id, _)| id != commons.seat);
        let rivals = others().filter(|(_, seat)| seat.consumers > 0).count() as u32;
        let period = if others().next().is_some() { YIELD_EVERY.0 } else { YIELD_EVERY.1 };
        if !has_won {
            return (round_trip * rivals.saturating_sub(1)).mul_f64(commons.random.f64() / 2.0);
        }
        if commons.now.since(self.commits.yielded_at) < period {
            return round_trip * rivals.min(1);
        }
        self.commits.yielded_at = commons.now;
        3 * round_trip
    }

    fn take_up(&mut self, draft: Draft, commons: &Commons) {
        let seat = draft.register.seats.get(&commons.seat);
        if draft.drafted_at.since(self.commits.last_at) > 3 * commons.now.since(draft.drafted_at) {
            self.commits.yielded_at = commons.now;
        }
        (self.commits.made, self.commits.last_at) = (self.commits.beat, commons.now);
        self.commits.is_seated = seat.is_some();
        self.commits.obeyed.extend(draft.obeyed);
        if self.health.rewind.take().is_some() {
            self.health.extent.last = draft.register.counted.end().saturating_sub(1);
            self.upkeep.start_over();
        }
        draft.damage.into_iter().for_each(|text| self.health.report_damage(text));
        self.health.committed(&self.shelves.log.name);
        if draft.forfeits {
            self.forfeit();
            if draft.takes_channel
                && self.tenancy == Tenancy::Wanted
                && draft.register.bookmark.holder.is_some()
            {
                self.tenancy = Tenancy::Held(draft.register.bookmark);
            }
            return;
        }
        draft.claimed.into_iter().for_each(|claim| self.holdings.add(claim));
        // Messages that have failed meanwhile still count against it.
        let failed = self.holdings.returned.iter().filter_map(Claim::count).sum();
        self.holdings.grant = seat.map_or(0, |seat| seat.grant).saturating_sub(failed);
    }

    fn set_aside(&mut self, draft: Draft) {
        self.changes.absorb(draft.changes);
        self.holdings.fates.add(&draft.fates);
        self.holdings.returned.extend(draft.returned);
    }

    pub(super) fn check_seat(&mut self, commons: &Commons) {
        if self.commits.is_seated && !self.register.seats.contains_key(&commons.seat) {
            self.unseat();
        }
    }

    pub(super) fn unseat(&mut self) {
        self.commits.is_seated = false;
        self.forfeit();
    }

    fn forfeit(&mut self) {
        self.holdings.forfeit();
        self.last_bookmark = None;
        self.tenancy = if self.tenancy == Tenancy::Wanted { Tenancy::Wanted } else { Tenancy::None };
    }
}
