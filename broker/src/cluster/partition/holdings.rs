//! The messages of a partition that this broker has claimed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::cluster::format::{Bundle, Claim, Packed, Place, Register, Tally};
use crate::format::{DropCount, Reason};
use crate::time::Time;

/// What a held message takes of RAM beyond its bytes.
const HELD_BYTES: usize = 256;
/// So much more than its room may be taken by the bundles of messages that are out, before the next must wait for them.
const SPARE_BYTES: u64 = 1 << 20;
/// Until some have been read, a bundle is taken to have so many messages.
const USUAL_MESSAGES: f64 = 64.0;

/// A hold on a message that is out. It is worth nothing once the broker has lost its seat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Grip {
    pub(crate) place: Place,
    tenure: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fate {
    Acked,
    Expired,
    Late,
    DeadLettered,
}

/// A message, as one who holds it sees it.
pub(crate) struct Held<'a> {
    pub(crate) packed: &'a Packed,
    pub(crate) accepted: Time,
    /// Those that have failed.
    pub(crate) attempts: u32,
}

#[derive(Debug)]
pub(crate) struct Holdings {
    /// The claims whose bundles are not here yet.
    unread: BTreeMap<Place, Claim>,
    /// The others' messages, with their failed attempts, and those among them that are not out.
    held: BTreeMap<Place, u32>,
    ready: BTreeSet<Place>,
    /// Their bundles, and others that may be claimed soon.
    bundles: BTreeMap<u64, Arc<Bundle>>,
    pub(crate) bytes: u64,
    room: u64,
    /// How many may be out.
    pub(super) grant: u64,
    tenure: u32,
    usual_messages: f64,
    usual_bytes: u64,
    /// For the next commit.
    pub(super) fates: Tally,
    pub(super) returned: Vec<Claim>,
}

impl Holdings {
    pub(super) fn new(room: u64) -> Self {
        Self {
            unread: BTreeMap::new(),
            held: BTreeMap::new(),
            ready: BTreeSet::new(),
            bundles: BTreeMap::new(),
            bytes: 0,
            room,
            grant: 0,
            tenure: 0,
            usual_messages: USUAL_MESSAGES,
            usual_bytes: SPARE_BYTES,
            fates: Tally::default(),
            returned: Vec::new(),
        }
    }

    pub(crate) fn out(&self) -> u64 {
        (self.held.len() - self.ready.len()) as u64
    }

    pub(crate) fn ready(&self) -> u64 {
        self.ready.len() as u64
    }

    /// About how many messages it has that are not out.
    pub(crate) fn in_stock(&self) -> u64 {
        let unread = self.unread.values().map(|claim| claim.count().unwrap_or(self.usual_messages()));
        self.ready.len() as u64 + unread.sum::<u64>()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.held.is_empty() && self.unread.is_empty()
    }

    pub(super) fn usual_messages(&self) -> u64 {
        (self.usual_messages as u64).max(1)
    }

    pub(super) fn first_in_stock(&self) -> Option<Place> {
        self.ready.first().into_iter().chain(self.unread.keys().next()).min().copied()
    }

    /// The next message to go out, unless an earlier one has yet to be read.
    pub(crate) fn peek(&self) -> Option<Held<'_>> {
        self.held(self.first_in_stock().filter(|place| self.ready.contains(place))?)
    }

    pub(crate) fn has_grant(&self) -> bool {
        self.out() < self.grant
    }

    /// Takes that message out.
    pub(crate) fn take(&mut self) -> Option<Grip> {
        self.ready.pop_first().map(|place| Grip { place, tenure: self.tenure })
    }

    pub(crate) fn get(&self, grip: Grip) -> Option<Held<'_>> {
        self.held(grip.place).filter(|_| grip.tenure == self.tenure)
    }

    fn held(&self, place: Place) -> Option<Held<'_>> {
        let (attempts, bundle) = (*self.held.get(&place)?, self.bundles.get(&place.bundle)?);
        Some(Held {
            packed: bundle.messages.get(usize::from(place.index))?,
            accepted: bundle.accepted,
            attempts,
        })
    }

    pub(crate) fn settle(&mut self, grip: Grip, fate: Fate) {
        let Some(Held { packed: &Packed { summary, band, .. }, .. }) = self.get(grip) else { return };
        self.held.remove(&grip.place);
        self.fates.bytes_out += summary.payload_bytes as u64;
        match fate {
            Fate::Acked => self.fates.acked += 1,
            Fate::Expired => self.fates.expired += 1,
            Fate::DeadLettered => self.fates.dead_lettered += 1,
            Fate::Late => self.fates.drops.add(DropCount { reason: Reason::Delay, band, count: 1 }),
        }
    }

    /// Puts back a message that was never looked at.
    pub(crate) fn release(&mut self, grip: Grip) {
        if self.get(grip).is_some() {
            self.ready.insert(grip.place);
        }
    }

    /// Returns a message whose attempt has failed. It keeps its place in `in_flight` until it is due.
    pub(crate) fn postpone(&mut self, grip: Grip, due: Time) {
        let Some(Held { attempts, .. }) = self.get(grip) else { return };
        self.held.remove(&grip.place);
        self.grant = self.grant.saturating_sub(1);
        append(&mut self.returned, Claim::of_one(grip.place, attempts.saturating_add(1), due));
    }

    /// Whether [`Self::give_back`] would do anything.
    pub(super) fn has_surplus(&self, keep: u64) -> bool {
        self.ready.len() as u64 > keep || (keep == 0 && !self.unread.is_empty())
    }

    /// Returns the messages in stock after the first so many.
    pub(super) fn give_back(&mut self, keep: u64) {
        let Some(&first) =
            self.ready.iter().nth(keep as usize).or(self.unread.keys().next().filter(|_| keep == 0))
        else {
            return;
        };
        let first = if keep == 0 { Place::default() } else { first };
        for place in self.ready.split_off(&first) {
            let attempts = self.held.remove(&place).unwrap_or_default();
            append(&mut self.returned, Claim::of_one(place, attempts, Time::default()));
        }
        self.returned.extend(self.unread.split_off(&first).into_values());
    }

    /// All that it holds, for its seat.
    pub(super) fn claims(&self) -> Vec<Claim> {
        let mut claims = self.unread.values().copied().collect();
        for (&place, &attempts) in &self.held {
            append(&mut claims, Claim::of_one(place, attempts, Time::default()));
        }
        claims
    }

    pub(super) fn add(&mut self, claim: Claim) {
        match self.bundles.get(&claim.first.bundle) {
            Some(bundle) => {
                self.held.extend(claim.places(bundle.messages.len()).map(|place| (place, claim.attempts)));
                self.ready.extend(claim.places(bundle.messages.len()));
            }
            None => _ = self.unread.insert(claim.first, claim),
        }
    }

    /// The bundles that it needs, as far as there is room for them. It always has room for one that is next.
    pub(super) fn wanted(&self) -> impl Iterator<Item = u64> {
        let is_next = self.unread.keys().next().copied() == self.first_in_stock();
        let is_stuck = is_next && (self.out() == 0 || self.bytes < self.room + SPARE_BYTES);
        let most = if self.bytes < self.room { usize::MAX } else { is_stuck.into() };
        self.unread.keys().map(|place| place.bundle).take(most)
    }

    /// How many more like the last would fit.
    pub(super) fn room_for_bundles(&self) -> usize {
        (self.room.saturating_sub(self.bytes) / self.usual_bytes) as usize
    }

    /// A bundle has been read, or with `None` is gone for good.
    pub(super) fn stock(&mut self, number: u64, bundle: Option<Arc<Bundle>>) {
        let claims: Vec<_> =
            self.unread.extract_if(places_of(number), |_, _| true).map(|(_, claim)| claim).collect();
        if let Some(bundle) = bundle.filter(|_| !claims.is_empty()) {
            self.keep(number, bundle);
            claims.into_iter().for_each(|claim| self.add(claim));
        }
    }

    /// Spares the reading of a bundle that this broker has written.
    pub(super) fn keep_for_later(&mut self, number: u64, bundle: Arc<Bundle>) {
        if self.bytes < self.room / 2 {
            self.keep(number, bundle.clone());
            self.stock(number, Some(bundle));
        }
    }

    fn keep(&mut self, number: u64, bundle: Arc<Bundle>) {
        self.usual_messages += (bundle.messages.len() as f64 - self.usual_messages) / 4.0;
        self.usual_bytes = cost(&bundle).max(self.usual_bytes / 2);
        self.bytes += cost(&bundle);
        self.bytes -= self.bundles.insert(number, bundle).as_deref().map_or(0, cost);
    }

    /// Lets go of the bundles that it holds nothing of, unless they may be claimed and there is room.
    pub(super) fn forget_settled(&mut self, register: &Register, seat: u64) {
        let own = register.seats.get(&seat).into_iter().flat_map(|seat| &seat.claims);
        let open: BTreeSet<_> = register.returned.iter().chain(own).map(|claim| claim.first.bundle).collect();
        let mut spare = self.room / 2;
        self.bundles.retain(|number, bundle| {
            let is_open = *number >= register.cursor || open.contains(number);
            let is_kept =
                self.held.range(places_of(*number)).next().is_some() || (is_open && cost(bundle) <= spare);
            spare = spare.saturating_sub(if is_kept { cost(bundle) } else { 0 });
            self.bytes -= if is_kept { 0 } else { cost(bundle) };
            is_kept
        });
    }

    /// Others have its messages now.
    pub(super) fn forfeit(&mut self) {
        *self = Self { tenure: self.tenure.wrapping_add(1), ..Self::new(self.room) };
    }
}

fn append(claims: &mut Vec<Claim>, claim: Claim) {
    if !claims.last_mut().is_some_and(|last| last.absorb(&claim)) {
        claims.push(claim);
    }
}

fn places_of(bundle: u64) -> std::ops::RangeInclusive<Place> {
    Place { bundle, index: 0 }..=Place { bundle, index: u16::MAX }
}

fn cost(bundle: &Bundle) -> u64 {
    (bundle.record.len() + (1 + bundle.messages.len()) * HELD_BYTES) as u64
}
