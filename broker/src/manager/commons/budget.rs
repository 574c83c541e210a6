//! Who may take how much of a manager's RAM and disk.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;

use crate::config::{ManagerSettings, MemoryShares};
use crate::measuring::Allowance;

/// What may be on its way to a consumer however much is to others, so that slow ones cannot hold it up.
const OWN_DELIVERY_BYTES: u64 = 32 << 10;

/// What one queue takes from a [`Fund`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Account {
    reserved: u64,
    /// What it takes beyond its reservation.
    borrowed: u64,
}

impl Account {
    pub(crate) fn new(reserved: u64) -> Self {
        Self { reserved, borrowed: 0 }
    }

    /// Charge it again afterwards.
    pub(crate) fn set_reserved(&mut self, bytes: u64) {
        self.reserved = bytes;
    }
}

/// What the reservations leave of a budget. All queues share it.
#[derive(Debug)]
pub(crate) struct Fund {
    capacity: u64,
    lent: u64,
    /// What automatic plans have taken out of the capacity.
    automatic: u64,
    /// How many times their size messages may really take once others among them are evicted.
    spread: u64,
    /// The bytes that [`Self::share`] has counted, and that somebody still holds.
    shared: Arc<AtomicU64>,
}

/// Bytes that give themselves back to their fund when the last holder lets go.
struct Shared(Bytes, Arc<AtomicU64>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.1.fetch_sub(self.0.len() as u64, Ordering::Relaxed);
    }
}

impl Fund {
    fn new(capacity: u64, spread: u64) -> Self {
        Self { capacity, lent: 0, automatic: 0, spread, shared: Arc::default() }
    }

    /// Counts a body once, for as long as any of the sessions that get a clone holds it.
    pub(crate) fn share(&self, body: Bytes) -> Bytes {
        self.shared.fetch_add(body.len() as u64, Ordering::Relaxed);
        Bytes::from_owner(Shared(body, self.shared.clone()))
    }

    pub(crate) fn shared_bytes(&self) -> u64 {
        self.shared.load(Ordering::Relaxed)
    }

    fn used(&self) -> u64 {
        self.lent + self.shared_bytes()
    }

    /// Whether one of many holders, any of which may never drain, may grow to so many messages and bytes. Each may
    /// have half of what is still free, as in a switch's shared buffer. So those that are stuck level off, and always
    /// leave room for one that keeps up.
    pub(crate) fn is_fair(&self, messages: u64, bytes: u64) -> bool {
        let free = (self.capacity / 8 * 7).saturating_sub(self.used());
        bytes <= free / 2 || (messages == 1 && self.used() <= self.capacity)
    }

    /// Whether a queue may grow to this many bytes.
    pub(crate) fn allows(&self, account: &Account, bytes: u64) -> bool {
        self.allows_within(self.capacity, account, bytes)
    }

    /// The same for bytes that could go to disk instead, which leave half the fund to those that cannot.
    pub(crate) fn spares(&self, account: &Account, bytes: u64) -> bool {
        self.allows_within(self.capacity / 2, account, bytes)
    }

    /// Moves an automatic reservation towards so many bytes, and gives what it has become. It grows until all such
    /// reservations make up one of so many parts, and never so that another queue must evict. Charge the account again.
    pub(crate) fn reserve(&mut self, account: &mut Account, wanted: u64, parts: u64) -> u64 {
        let ceiling = (self.capacity + self.automatic) / parts;
        let others = (self.used() - account.borrowed).saturating_mul(self.spread);
        let spare = (self.capacity / 8 * 7).saturating_sub(others);
        let most = account.reserved.saturating_add(ceiling.saturating_sub(self.automatic).min(spare));
        let before = std::mem::replace(&mut account.reserved, wanted.min(most));
        self.capacity = self.capacity + before - account.reserved;
        self.automatic = self.automatic - before + account.reserved;
        account.reserved
    }

    /// The most that a queue may take now.
    pub(crate) fn limit(&self, account: &Account) -> u64 {
        account.reserved.saturating_add(self.capacity.saturating_sub(self.used() - account.borrowed))
    }

    /// The most that a queue which sheds may take. It leaves the last eighth to those that cannot, but always has a
    /// little for the messages that pass straight through.
    pub(crate) fn yielding_limit(&self, account: &Account) -> u64 {
        let free = (self.capacity / 8 * 7).saturating_sub(self.used() - account.borrowed);
        account.reserved.saturating_add((free / self.spread).max(self.capacity / 64))
    }

    /// Whether some such queue may be over that.
    pub(crate) fn is_past_yielding(&self) -> bool {
        self.used() > self.capacity / 8 * 7 / self.spread
    }

    /// Whether the queue could, if no other borrowed anything.
    pub(crate) fn could_ever_allow(&self, account: &Account, bytes: u64) -> bool {
        bytes.saturating_sub(account.reserved) <= self.capacity
    }

    pub(crate) fn is_fuller_than(&self, percent: u64) -> bool {
        self.used() > self.capacity / 100 * percent
    }

    /// Records that a queue now takes this many bytes, and says whether that freed any.
    pub(crate) fn charge(&mut self, account: &mut Account, bytes: u64) -> bool {
        let before = std::mem::replace(&mut account.borrowed, bytes.saturating_sub(account.reserved));
        self.lent = self.lent - before + account.borrowed;
        account.borrowed < before
    }

    fn allows_within(&self, limit: u64, account: &Account, bytes: u64) -> bool {
        bytes <= account.reserved || self.used() - account.borrowed + (bytes - account.reserved) <= limit
    }
}

/// The RAM that index pages and stream positions take. Only a checkpoint can free it.
#[derive(Debug)]
pub(crate) struct IndexMemory {
    share: u64,
    used: u64,
    /// What the last checkpoint could not free.
    floor: u64,
}

impl IndexMemory {
    pub(crate) fn used(&self) -> u64 {
        self.used
    }

    pub(crate) fn replace(&mut self, before: u64, after: u64) {
        self.used = self.used - before + after;
        self.floor = self.floor.min(self.used);
    }

    pub(crate) fn wants_checkpoint(&self) -> bool {
        self.used - self.floor >= self.share / 4
    }

    /// Whether growth must wait for a checkpoint.
    pub(crate) fn is_exhausted(&self) -> bool {
        self.used - self.floor >= self.share / 2
    }

    /// Whether even pages that will soon be wanted must go.
    pub(crate) fn is_crowded(&self) -> bool {
        self.used > self.share / 2
    }

    pub(crate) fn tidied(&mut self) {
        self.floor = self.used;
    }
}

#[derive(Debug)]
pub(crate) struct Budget {
    pub(crate) shares: MemoryShares,
    pub(crate) memory: Fund,
    pub(crate) disk: Fund,
    pub(crate) holding: Fund,
    pub(crate) index: IndexMemory,
    pub(crate) measures: Allowance,
    /// The bytes of publishes that wait for room.
    pub(crate) waiting: u64,
    /// The streams that were told to send less.
    pub(crate) narrowed: u64,
    /// The bytes of deliveries that have not left yet.
    pub(crate) deliveries: u64,
}

impl Budget {
    pub(crate) fn new(settings: &ManagerSettings) -> Self {
        let (shares, reserved) = (settings.shares(), settings.reserved());
        Self {
            shares,
            memory: Fund::new(shares.messages.saturating_sub(reserved.memory), 1),
            // A segment is packed only once it is half empty.
            disk: Fund::new(settings.message_disk().saturating_sub(reserved.disk), 2),
            holding: Fund::new(shares.holding, 1),
            index: IndexMemory { share: shares.index, used: 0, floor: 0 },
            measures: Allowance::new(shares.measures),
            waiting: 0,
            narrowed: 0,
            deliveries: 0,
        }
    }

    /// Takes up new reservations, and ends the automatic ones. Every queue must then state its own again.
    pub(crate) fn replan(&mut self, settings: &ManagerSettings) {
        let fresh = Self::new(settings);
        (self.memory.capacity, self.memory.automatic) = (fresh.memory.capacity, 0);
        (self.disk.capacity, self.disk.automatic) = (fresh.disk.capacity, 0);
    }

    /// Whether a delivery of this cost may join those under way to a consumer. One that goes alone gets more
    /// leeway, or a large message might never find room.
    pub(crate) fn allows_delivery(&self, under_way: u64, cost: u64) -> bool {
        under_way + cost <= OWN_DELIVERY_BYTES
            || self.deliveries < self.shares.deliveries * if under_way == 0 { 2 } else { 1 }
    }
}
