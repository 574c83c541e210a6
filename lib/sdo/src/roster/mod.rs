//! The container's logic, with no store, clock or lock.

mod expiry;
mod meter;
mod policy;
mod resident;
mod saving;

use std::borrow::Borrow;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::time::Duration;

use self::meter::Meter;
pub use self::meter::Usage;
pub use self::policy::{Policy, Window};
use self::resident::{Class, LINES, Resident, Stored, Sums};

/// The objects that are in RAM or on their way there, and which of them must leave.
///
/// It is for programs that do their own I/O, or save objects in transactions of their own. Times are read from
/// any clock that never goes back. A waiter, `W`, stands for whoever asked for an object that is being loaded.
///
/// An object enters as a *guest*, and is *ready* from its first [`touch`](Self::touch). So one that is loaded
/// only for upkeep leaves again soon, and before any ready one. No object leaves until it is saved.
///
/// A program that saves all changes together calls [`begin_save`](Self::begin_save) and [`evict`](Self::evict).
/// One that saves only what must leave calls [`dismiss_due`](Self::dismiss_due), saves the
/// [`unsaved_leaving`](Self::unsaved_leaving), and calls [`take_leaving`](Self::take_leaving).
#[derive(Debug)]
pub struct Roster<K, V, W = ()> {
    policy: Policy,
    residents: HashMap<K, Box<Resident<V>>>,
    loading: HashMap<K, Vec<W>>,
    /// Least recently seen first.
    lines: [BTreeMap<u64, K>; LINES],
    saving: Vec<K>,
    events: u64,
    sums: Sums,
    meter: Meter,
}

impl<K: Clone + Eq + Hash, V, W> Roster<K, V, W> {
    /// An empty roster.
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            residents: HashMap::new(),
            loading: HashMap::new(),
            lines: Default::default(),
            saving: Vec::new(),
            events: 0,
            sums: Sums::default(),
            meter: Meter::new(policy.window),
        }
    }

    /// An object that is in RAM. This is not a use.
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.residents.get(key).map(|resident| &resident.value)
    }

    /// As [`Self::get`]. Follow a change with [`Self::changed`].
    pub fn get_mut<Q: Eq + Hash + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.residents.get_mut(key).map(|resident| &mut resident.value)
    }

    /// Whether an object is in RAM and has been used since it came.
    pub fn is_ready(&self, key: &K) -> bool {
        self.residents.get(key).is_some_and(|resident| !resident.is_guest())
    }

    /// When an object that is in RAM was last used.
    pub fn last_used(&self, key: &K) -> Option<Duration> {
        self.residents.get(key)?.last_used
    }

    /// The objects that are in RAM, in an order that follows from the calls alone.
    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.lines.iter().flat_map(BTreeMap::values)
    }

    /// Asks for an object that is not in RAM. Only the first to ask is told to load it.
    pub fn request(&mut self, key: K, waiter: W) -> bool {
        let waiters = self.loading.entry(key).or_default();
        waiters.push(waiter);
        waiters.len() == 1
    }

    /// Whether an object has been asked for, and has not come.
    pub fn is_loading(&self, key: &K) -> bool {
        self.loading.contains_key(key)
    }

    /// How many have been asked for, and have not come.
    pub fn loads(&self) -> u64 {
        self.loading.len() as u64
    }

    /// Ends a load that brought no object, and gives its waiters.
    pub fn give_up(&mut self, key: &K) -> Vec<W> {
        self.loading.remove(key).unwrap_or_default()
    }

    /// Takes in a loaded or new object as a saved guest, in place of any other, and gives its waiters.
    pub fn insert(&mut self, key: K, value: V, last_used: Option<Duration>, now: Duration) -> Vec<W> {
        self.remove(&key);
        let resident = Resident::guest(value, last_used, self.event(now));
        self.lines[resident.line()].insert(resident.place, key.clone());
        self.residents.insert(key.clone(), Box::new(resident));
        self.give_up(&key)
    }

    /// Forgets an object, saved or not.
    pub fn remove(&mut self, key: &K) -> Option<V> {
        let resident = self.residents.remove(key)?;
        self.lines[resident.line()].remove(&resident.place);
        self.sums.subtract(&resident);
        if self.residents.len() < self.residents.capacity() / 8 {
            self.residents.shrink_to(2 * self.residents.len());
        }
        Some(resident.value)
    }

    /// Records a use that was asked for at `asked` and is served now. It is a hit if the object was ready then.
    pub fn touch(&mut self, key: &K, asked: Duration, now: Duration) {
        let seen = self.event(now);
        let before = self.update(key, |resident| {
            let was_ready = resident.ready_since.is_some_and(|since| since <= asked);
            resident.ready_since.get_or_insert(now);
            (resident.seen, resident.is_leaving) = (seen, false);
            (resident.last_used.replace(now), was_ready)
        });
        if let Some((last_used, was_ready)) = before {
            let gap = last_used.map(|then| asked.saturating_sub(then));
            self.meter.record(now, gap, now.saturating_sub(asked), was_ready);
        }
    }

    /// Keeps a guest a while longer. For a ready object it does nothing.
    pub fn visit(&mut self, key: &K, now: Duration) {
        let seen = self.event(now);
        if let Some(guest) = self.residents.get_mut(key).filter(|resident| resident.is_guest()) {
            guest.seen = seen;
        }
    }

    /// Records what an object weighs now.
    pub fn weigh(&mut self, key: &K, bytes: u64) {
        self.update(key, |resident| resident.bytes = bytes);
    }

    /// Records that the store's copy is out of date.
    pub fn changed(&mut self, key: &K) {
        self.update(key, |resident| resident.stored = Stored::Unsaved);
    }

    /// Whether so many more objects and bytes fit the policy.
    pub fn has_room(&self, objects: u64, bytes: u64) -> bool {
        self.policy.allows(self.residents().saturating_add(objects), self.bytes().saturating_add(bytes))
    }

    /// Whether more are ready, and not leaving, than the policy allows.
    pub fn has_too_many_ready(&self) -> bool {
        let ready: usize =
            [true, false].map(|is_saved| self.lines[Class::Ready.line(is_saved)].len()).iter().sum();
        self.policy.max_ready.is_some_and(|most| ready as u64 > most)
    }

    /// How many objects are in RAM.
    pub fn residents(&self) -> u64 {
        self.residents.len() as u64
    }

    /// How many of those are not guests.
    pub fn ready(&self) -> u64 {
        self.sums.ready
    }

    /// How many changed since they were last saved, those being saved included.
    pub fn unsaved(&self) -> u64 {
        Class::ALL.iter().map(|class| self.lines[class.line(false)].len() as u64).sum()
    }

    /// The weight of all that are in RAM.
    pub fn bytes(&self) -> u64 {
        self.sums.bytes
    }

    /// The weight of those that the next save would take.
    pub fn unsaved_bytes(&self) -> u64 {
        self.sums.unsaved_bytes
    }

    /// What has been measured.
    pub fn usage(&self) -> &Usage {
        &self.meter.usage
    }

    fn event(&mut self, now: Duration) -> (Duration, u64) {
        self.events += 1;
        (now, self.events)
    }

    /// Changes a resident, and keeps the lines and sums in step with it.
    fn update<T>(&mut self, key: &K, change: impl FnOnce(&mut Resident<V>) -> T) -> Option<T> {
        let resident = self.residents.get_mut(key)?;
        let line = resident.line();
        self.sums.subtract(resident);
        let result = change(resident);
        self.sums.add(resident);
        if resident.line() != line
            && let Some(key) = self.lines[line].remove(&resident.place)
        {
            resident.place = resident.seen.1;
            self.lines[resident.line()].insert(resident.place, key);
        }
        Some(result)
    }
}
