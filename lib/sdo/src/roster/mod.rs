//! The container's logic, with no store, clock or lock.

mod meter;
mod policy;

use std::borrow::Borrow;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::time::Duration;

use self::meter::Meter;
pub use self::meter::Usage;
pub use self::policy::{Policy, Window};

/// The longest that a guest stays after its last visit.
const GUEST_STAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stored {
    Saved,
    Saving,
    Unsaved,
}

#[derive(Debug)]
struct Resident<V> {
    value: V,
    bytes: u64,
    stored: Stored,
    is_guest: bool,
    last_used: Option<Duration>,
    /// When it was last used, visited or found busy, by the clock and by the roster's count of such events.
    seen: (Duration, u64),
    /// Its place in its line. That lags behind `seen`, and catches up only when it reaches the front.
    place: u64,
}

impl<V> Resident<V> {
    fn line(&self) -> usize {
        line(self.is_guest, self.stored == Stored::Saved)
    }
}

fn line(is_guest: bool, is_saved: bool) -> usize {
    2 * usize::from(is_guest) + usize::from(is_saved)
}

/// The objects that are in RAM or on their way there, and which of them must leave.
///
/// It is for programs that do their own I/O, or save objects in transactions of their own. Times are read from
/// any clock that never goes back. A waiter, `W`, stands for whoever asked for an object that is being loaded.
///
/// An object enters as a *guest*, and is *ready* from its first [`touch`](Self::touch). So one that is loaded
/// only for upkeep leaves again soon, and before any ready one. No object leaves until it is saved.
#[derive(Debug)]
pub struct Roster<K, V, W = ()> {
    policy: Policy,
    residents: HashMap<K, Box<Resident<V>>>,
    loading: HashMap<K, Vec<W>>,
    /// Least recently seen first.
    lines: [BTreeMap<u64, K>; 4],
    saving: Vec<K>,
    events: u64,
    bytes: u64,
    unsaved_bytes: u64,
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
            bytes: 0,
            unsaved_bytes: 0,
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
        self.residents.get(key).is_some_and(|resident| !resident.is_guest)
    }

    /// When an object that is in RAM was last used.
    pub fn last_used(&self, key: &K) -> Option<Duration> {
        self.residents.get(key)?.last_used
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

    /// Ends a load that brought no object, and gives its waiters.
    pub fn give_up(&mut self, key: &K) -> Vec<W> {
        self.loading.remove(key).unwrap_or_default()
    }

    /// Takes in a loaded or new object as a saved guest, in place of any other, and gives its waiters.
    pub fn insert(&mut self, key: K, value: V, last_used: Option<Duration>, now: Duration) -> Vec<W> {
        self.remove(&key);
        self.events += 1;
        let (seen, place) = ((now, self.events), self.events);
        let resident =
            Resident { value, bytes: 0, stored: Stored::Saved, is_guest: true, last_used, seen, place };
        self.lines[resident.line()].insert(place, key.clone());
        self.residents.insert(key.clone(), Box::new(resident));
        self.give_up(&key)
    }

    /// Forgets an object, saved or not.
    pub fn remove(&mut self, key: &K) -> Option<V> {
        let resident = self.residents.remove(key)?;
        self.lines[resident.line()].remove(&resident.place);
        self.bytes -= resident.bytes;
        self.unsaved_bytes -= if resident.stored == Stored::Unsaved { resident.bytes } else { 0 };
        if self.residents.len() < self.residents.capacity() / 8 {
            self.residents.shrink_to(2 * self.residents.len());
        }
        Some(resident.value)
    }

    /// Records a use that was asked for at `asked` and is served now. It is a hit if the object was ready.
    pub fn touch(&mut self, key: &K, asked: Duration, now: Duration) {
        let seen = self.event(now);
        let before = self.update(key, |resident| {
            resident.seen = seen;
            (resident.last_used.replace(now), std::mem::take(&mut resident.is_guest))
        });
        if let Some((last_used, was_guest)) = before {
            let gap = last_used.map(|then| asked.saturating_sub(then));
            self.meter.record(now, gap, now.saturating_sub(asked), !was_guest);
        }
    }

    /// Keeps a guest a while longer. For a ready object it does nothing.
    pub fn visit(&mut self, key: &K, now: Duration) {
        let seen = self.event(now);
        if let Some(guest) = self.residents.get_mut(key).filter(|resident| resident.is_guest) {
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

    /// The objects that changed, for the caller to save as they are now. Then it calls [`Self::end_save`].
    pub fn begin_save(&mut self) -> Vec<K> {
        let lines = [line(true, false), line(false, false)].map(|line| self.lines[line].values());
        let mut keys: Vec<K> = lines.into_iter().flatten().cloned().collect();
        keys.retain(|key| {
            self.update(key, |resident| std::mem::replace(&mut resident.stored, Stored::Saving))
                == Some(Stored::Unsaved)
        });
        self.saving.extend_from_slice(&keys);
        keys
    }

    /// Ends the save that is under way. An object that changed meanwhile stays unsaved.
    pub fn end_save(&mut self, succeeded: bool) {
        for key in std::mem::take(&mut self.saving) {
            self.update(&key, |resident| {
                if resident.stored == Stored::Saving {
                    resident.stored = if succeeded { Stored::Saved } else { Stored::Unsaved };
                }
            });
        }
    }

    /// Takes out the saved objects whose time is up, and as many more as leave room for so many objects and
    /// bytes. One that `may_go` holds back is treated as seen now.
    pub fn evict(
        &mut self,
        now: Duration,
        (objects, bytes): (u64, u64),
        mut may_go: impl FnMut(&K, &mut V) -> bool,
    ) -> Vec<(K, V)> {
        let (mut evicted, start) = (Vec::new(), self.events);
        for is_guest in [true, false] {
            while let Some((key, (time, event))) = self.front(line(is_guest, true))
                && event <= start
                && (!self.has_room(objects, bytes) || self.due(is_guest, time).is_some_and(|due| due <= now))
            {
                let seen = self.event(now);
                let Some(resident) = self.residents.get_mut(&key) else { break };
                resident.seen = seen;
                if may_go(&key, &mut resident.value) {
                    self.meter.usage.evictions += u64::from(!is_guest);
                    evicted.extend(self.remove(&key).map(|value| (key, value)));
                }
            }
        }
        evicted
    }

    /// When [`Self::evict`] may next find an object whose time is up.
    pub fn evict_at(&mut self) -> Option<Duration> {
        self.first_due(true)
    }

    /// When the time of an unsaved object is up, so that a save would let it go.
    pub fn save_at(&mut self) -> Option<Duration> {
        self.first_due(false)
    }

    /// Whether so many more objects and bytes fit the policy.
    pub fn has_room(&self, objects: u64, bytes: u64) -> bool {
        self.policy.max_objects.is_none_or(|most| self.residents().saturating_add(objects) <= most)
            && self.policy.max_bytes.is_none_or(|most| self.bytes.saturating_add(bytes) <= most)
    }

    /// How many objects are in RAM.
    pub fn residents(&self) -> u64 {
        self.residents.len() as u64
    }

    /// How many of those are not guests.
    pub fn ready(&self) -> u64 {
        (self.lines[line(false, false)].len() + self.lines[line(false, true)].len()) as u64
    }

    /// How many changed since they were last saved, those being saved included.
    pub fn unsaved(&self) -> u64 {
        (self.lines[line(false, false)].len() + self.lines[line(true, false)].len()) as u64
    }

    /// The weight of all that are in RAM.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The weight of those that the next save would take.
    pub fn unsaved_bytes(&self) -> u64 {
        self.unsaved_bytes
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
        let unsaved =
            |resident: &Resident<V>| if resident.stored == Stored::Unsaved { resident.bytes } else { 0 };
        let (line, bytes, unsaved_bytes) = (resident.line(), resident.bytes, unsaved(resident));
        let result = change(resident);
        self.bytes = self.bytes - bytes + resident.bytes;
        self.unsaved_bytes = self.unsaved_bytes - unsaved_bytes + unsaved(resident);
        if resident.line() != line
            && let Some(key) = self.lines[line].remove(&resident.place)
        {
            resident.place = resident.seen.1;
            self.lines[resident.line()].insert(resident.place, key);
        }
        Some(result)
    }

    /// The least recently seen object of a line, and when it was.
    fn front(&mut self, line: usize) -> Option<(K, (Duration, u64))> {
        loop {
            let first = self.lines[line].first_entry()?;
            let resident = self.residents.get_mut(first.get())?;
            if resident.place == resident.seen.1 {
                return Some((first.get().clone(), resident.seen));
            }
            let key = first.remove();
            resident.place = resident.seen.1;
            self.lines[line].insert(resident.place, key);
        }
    }

    fn due(&self, is_guest: bool, seen: Duration) -> Option<Duration> {
        let window = self.meter.usage.window;
        seen.checked_add(if is_guest { window.unwrap_or(GUEST_STAY).min(GUEST_STAY) } else { window? })
    }

    fn first_due(&mut self, is_saved: bool) -> Option<Duration> {
        let due = |is_guest| {
            let (_, (seen, _)) = self.front(line(is_guest, is_saved))?;
            self.due(is_guest, seen)
        };
        [true, false].into_iter().filter_map(due).min()
    }
}
