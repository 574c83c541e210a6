//! Writes the next revision of a register.

use bytes::Bytes;

use super::stance::Stance;
use super::{Changes, Demand, Order, OrderId, Partition};
use crate::cluster::commons::Commons;
use crate::cluster::format::{self, Claim, Register, Seat, SeatId, Tally};
use crate::time::Time;

/// A commit whose fate is open. It is sent again as it is, until the cluster says one thing or the other.
#[derive(Debug)]
pub(super) struct Draft {
    pub(super) base: u64,
    pub(super) register: Register,
    pub(super) record: Bytes,
    pub(super) drafted_at: Time,
    pub(super) sent_at: Option<Time>,
    /// Whether an earlier try may have got through.
    pub(super) is_in_doubt: bool,
    pub(super) changes: Changes,
    pub(super) fates: Tally,
    pub(super) returned: Vec<Claim>,
    pub(super) claimed: Vec<Claim>,
    pub(super) obeyed: Vec<(OrderId, u64)>,
    /// Whether it takes away all that this broker holds.
    pub(super) forfeits: bool,
    /// Whether it gives this broker the channel.
    pub(super) takes_channel: bool,
    pub(super) damage: Option<String>,
}

impl Draft {
    pub(super) fn moves_messages(&self) -> bool {
        !(self.fates.is_empty() && self.returned.is_empty() && self.claimed.is_empty())
    }
}

impl Partition {
    pub(super) fn draft(&mut self, dead: &[SeatId], demand: &Demand, commons: &mut Commons) -> Draft {
        let (mut register, mut changes) = (self.register.clone(), std::mem::take(&mut self.changes));
        // A register that was set back may have a seat of this broker's whose claims it has let go.
        dead.iter()
            .chain((!self.commits.is_seated).then_some(&commons.seat))
            .for_each(|&seat| register.evict(seat));
        register.skip_to(self.health.extent.first);
        changes.arrivals.values().for_each(|&arrival| register.count(arrival));
        register.saved.merge(&changes.saved);
        register.deleted.merge(&changes.deleted);
        register.tally.add(&changes.turned_away);

        // Orders wait for the books to be whole, so that a purge removes just what they say.
        if register.counted.floor() < register.counted.end() {
            self.changes.orders = std::mem::take(&mut changes.orders);
        }
        for (_, order) in changes.orders.iter().filter(|(_, order)| *order != Order::Purge) {
            register.is_paused = *order == Order::Pause;
        }
        self.holdings.give_back(self.stance(&register, demand, commons).keep);
        let (fates, returned) =
            (std::mem::take(&mut self.holdings.fates), std::mem::take(&mut self.holdings.returned));
        register.tally.add(&fates);
        register.take_back(returned.iter().copied());
        self.commits.beat += 1;
        let (seat, claimed) = self.seat(&mut register, demand, commons);
        register.seats.insert(commons.seat, seat.clone());

        let takes_channel = self.move_bookmark(&mut register, demand, commons);
        let obey =
            |&(id, order): &(OrderId, Order)| (id, if order == Order::Purge { register.purge() } else { 0 });
        let obeyed = changes.orders.iter().map(obey).collect();
        let damage = self.repair(&mut register);
        let leaves = commons.is_stopping && self.is_finished();
        let forfeits = leaves || !register.seats.contains_key(&commons.seat);
        let empty = Seat { claims: Vec::new(), grant: 0, out: 0, ..seat };
        register.seats.entry(commons.seat).or_insert(empty);
        if leaves {
            register.evict(commons.seat);
        }
        let (base, record) = (self.revision, format::encode(&register));
        Draft {
            base,
            register,
            record,
            drafted_at: commons.now,
            sent_at: None,
            is_in_doubt: false,
            changes,
            fates,
            returned,
            claimed,
            obeyed,
            forfeits,
            takes_channel,
            damage,
        }
    }

    /// Claims what the consumers could use. Gives this broker's seat, and its new claims.
    fn seat(&mut self, register: &mut Register, demand: &Demand, commons: &Commons) -> (Seat, Vec<Claim>) {
        let Stance { allowance, spare, is_alone, .. } = self.stance(register, demand, commons);
        let (mut claims, stock, out) =
            (self.holdings.claims(), self.holdings.in_stock(), self.holdings.out());
        let (wanted, usual) = (spare.saturating_sub(stock), self.holdings.usual_messages());
        let claimed = register.claim(wanted, self.may_claim(claims.len()), usual, commons.wall);
        claims.extend(&claimed);
        // Among others, it takes no part of `in_flight` that it has no message for.
        let grant = if is_alone || stock > 0 || !claimed.is_empty() { allowance.max(out) } else { out };
        self.holdings.grant = self.holdings.grant.min(grant);
        let Demand { consumers, offered, .. } = *demand;
        (
            Seat { beat: self.commits.beat, claims, grant, out, consumers, offered, extensions: Vec::new() },
            claimed,
        )
    }

    /// Squares the register with a log that has lost bundles, and says what was lost.
    fn repair(&self, register: &mut Register) -> Option<String> {
        let log = &self.shelves.log.name;
        match self.health.rewind.filter(|&(counted, _)| counted == self.register.counted.end()) {
            Some((counted, end)) => {
                register.rewind(end);
                Some(format!("the cluster has lost the last {} bundle(s) of {log}", counted - end))
            }
            None => Some(register.write_off())
                .filter(|&lost| lost > 0)
                .map(|lost| format!("{lost} message(s) were missing from {log}, and are counted as lost")),
        }
    }
}
