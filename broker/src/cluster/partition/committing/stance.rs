//! How much this broker may take of a partition, and whether it has a reason to commit.

use std::time::Duration;

use super::{Demand, Partition};
use crate::cluster::commons::Commons;
use crate::cluster::format::Register;

/// The longest pauses between commits: when there is nothing to say, and when nobody waits for it.
const BEAT_EVERY: Duration = Duration::from_secs(1);
const NEWS_EVERY: Duration = Duration::from_millis(50);
/// The most claims of a seat, and of the whole register, past which no more bundles are claimed.
const MAX_SEAT_CLAIMS: usize = 1024;
const MAX_CLAIMS: usize = 8192;

/// What the register and the demand leave this broker to do.
#[derive(Clone, Copy)]
pub(super) struct Stance {
    /// The most that it may have out, and what that leaves for new deliveries.
    pub(super) allowance: u64,
    pub(super) spare: u64,
    /// How many it may keep in stock.
    pub(super) keep: u64,
    pub(super) is_alone: bool,
}

impl Partition {
    pub(super) fn stance(&self, register: &Register, demand: &Demand, commons: &Commons) -> Stance {
        let others = || register.seats.iter().filter(|&(&id, _)| id != commons.seat).map(|(_, seat)| seat);
        let taken = others().map(|seat| seat.grant).fold(register.delayed(commons.wall), u64::saturating_add);
        let may_take = self.may_take_from(register, commons);
        let (out, credit) = (self.holdings.out(), if may_take { demand.credit } else { 0 });
        let is_alone = others().all(|seat| seat.consumers == 0);
        let room = demand.in_flight.saturating_sub(taken);
        let consumers = others().map(|seat| seat.consumers).fold(demand.consumers, u64::saturating_add);
        let fair = (demand.in_flight * demand.consumers).checked_div(consumers).unwrap_or(room).max(1);
        let allowance = if is_alone && demand.consumers > 0 && may_take {
            room
        } else {
            room.min(fair).min(out + credit)
        };
        let spare = allowance.saturating_sub(out).min(credit);
        let first_due =
            register.returned.iter().find(|claim| claim.due <= commons.wall).map(|claim| claim.first);
        let keep = match first_due.zip(self.holdings.first_in_stock()) {
            // What has come back goes first.
            Some((due, own)) if due < own && spare > 0 => 0,
            _ if is_alone && demand.consumers > 0 => u64::MAX,
            _ => spare,
        };
        Stance { allowance, spare, keep, is_alone }
    }

    pub(super) fn has_reason(&self, demand: &Demand, commons: &mut Commons) -> bool {
        let (register, holdings, changes) = (&self.register, &self.holdings, &self.changes);
        if commons.is_stopping {
            return !changes.is_empty()
                || !holdings.fates.is_empty()
                || (self.commits.is_seated && self.is_finished());
        }
        let Some(seat) = register.seats.get(&commons.seat).filter(|_| self.health.is_sound()) else {
            return true;
        };
        let Stance { allowance, spare, keep, is_alone } = self.stance(register, demand, commons);
        let (stock, is_wanted) = (holdings.in_stock(), demand.consumers > 0 || !is_alone);
        if spare > 0 || !holdings.has_grant() {
            let dues = register.returned.iter().map(|claim| claim.due).filter(|&due| commons.wall < due);
            dues.min().into_iter().for_each(|due| _ = commons.is_due(commons.now + due.since(commons.wall)));
        }
        let is_urgent = !holdings.fates.is_empty()
            || !holdings.returned.is_empty()
            || holdings.has_surplus(keep)
            || (is_wanted && !changes.arrivals.is_empty())
            || (stock < spare
                && register.has_claimable(commons.wall)
                && self.may_claim(seat.claims.len()) > 0)
            || (stock > 0 && spare > 0 && !holdings.has_grant())
            || (!is_alone && holdings.grant > allowance.max(holdings.out()))
            || (seat.consumers > 0) != (demand.consumers > 0)
            || self.commits.awaited > self.commits.made
            || self.health.rewind.is_some()
            || self.has_channel_news(demand, commons)
            || (!changes.orders.is_empty() && register.counted.floor() == register.counted.end());
        let has_news =
            !changes.is_empty() || seat.consumers != demand.consumers || seat.offered != demand.offered;
        is_urgent || commons.is_due(self.commits.last_at + if has_news { NEWS_EVERY } else { BEAT_EVERY })
    }

    /// How many more claims a seat may have that has so many.
    pub(super) fn may_claim(&self, own: usize) -> usize {
        let all = self.register.seats.values().map(|seat| seat.claims.len()).sum::<usize>();
        MAX_SEAT_CLAIMS.saturating_sub(own).min(MAX_CLAIMS.saturating_sub(all))
    }
}
