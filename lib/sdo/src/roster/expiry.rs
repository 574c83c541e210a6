//! Which objects leave RAM, and when.

use std::hash::Hash;
use std::time::Duration;

use super::Roster;
use super::resident::{Class, Seen};

/// The longest that a guest stays after its last visit.
const GUEST_STAY: Duration = Duration::from_secs(1);

impl<K: Clone + Eq + Hash, V, W> Roster<K, V, W> {
    /// Takes out the saved objects that are leaving or whose time is up, and as many more as leave room for so
    /// many objects and bytes. One that `may_go` holds back is treated as seen now.
    pub fn evict(
        &mut self,
        now: Duration,
        (objects, bytes): (u64, u64),
        mut may_go: impl FnMut(&K, &mut V) -> bool,
    ) -> Vec<(K, V)> {
        let (mut evicted, start) = (self.take_leaving(&mut may_go), self.events);
        for class in Class::STAYING {
            while let Some((key, (time, event))) = self.front(class.line(true))
                && event <= start
                && (!self.has_room(objects, bytes)
                    || (class == Class::Ready && self.has_too_many_ready())
                    || self.is_due(class, time, now))
            {
                if self.offer(&key, now, &mut may_go) {
                    evicted.extend(self.take(key));
                }
            }
        }
        evicted
    }

    /// Marks an object as leaving. It goes once it is saved, unless it is used first.
    pub fn dismiss(&mut self, key: &K) {
        self.update(key, |resident| resident.is_leaving = true);
    }

    /// Lets a leaving object stay after all.
    pub fn recall(&mut self, key: &K) {
        self.update(key, |resident| resident.is_leaving = false);
    }

    /// Whether an object has been dismissed, and is still in RAM.
    pub fn is_leaving(&self, key: &K) -> bool {
        self.residents.get(key).is_some_and(|resident| resident.is_leaving)
    }

    /// Dismisses the objects whose time is up, and the least recently used until the rest fit the policy, saved
    /// or not. One that `may_go` holds back is treated as seen now.
    pub fn dismiss_due(&mut self, now: Duration, mut may_go: impl FnMut(&K, &mut V) -> bool) -> Vec<K> {
        let (mut dismissed, start) = (Vec::new(), self.events);
        for class in Class::STAYING {
            while let Some((key, (time, event))) = self.oldest(class)
                && event <= start
                && (!self.the_rest_fit()
                    || (class == Class::Ready && self.has_too_many_ready())
                    || self.is_due(class, time, now))
            {
                if self.offer(&key, now, &mut may_go) {
                    self.dismiss(&key);
                    dismissed.push(key);
                }
            }
        }
        dismissed
    }

    /// Takes out the leaving objects that are saved. One that `may_go` holds back is still leaving.
    pub fn take_leaving(&mut self, mut may_go: impl FnMut(&K, &mut V) -> bool) -> Vec<(K, V)> {
        let mut keys: Vec<K> = self.lines[Class::Leaving.line(true)].values().cloned().collect();
        keys.retain(|key| self.get_mut(key).is_some_and(|value| may_go(key, value)));
        keys.into_iter().filter_map(|key| self.take(key)).collect()
    }

    /// When [`Self::evict`] may next find an object whose time is up.
    pub fn evict_at(&mut self) -> Option<Duration> {
        self.first_due(true)
    }

    /// When the time of an unsaved object is up, so that a save would let it go.
    pub fn save_at(&mut self) -> Option<Duration> {
        self.first_due(false)
    }

    fn offer(&mut self, key: &K, now: Duration, may_go: impl FnOnce(&K, &mut V) -> bool) -> bool {
        let seen = self.event(now);
        self.residents.get_mut(key).is_some_and(|resident| {
            let goes = may_go(key, &mut resident.value);
            if !goes {
                resident.seen = seen;
            }
            goes
        })
    }

    fn take(&mut self, key: K) -> Option<(K, V)> {
        self.meter.usage.evictions += u64::from(self.is_ready(&key));
        self.remove(&key).map(|value| (key, value))
    }

    fn the_rest_fit(&self) -> bool {
        let leaving: usize =
            [true, false].map(|is_saved| self.lines[Class::Leaving.line(is_saved)].len()).iter().sum();
        self.policy.allows(self.residents() - leaving as u64, self.sums.bytes - self.sums.leaving_bytes)
    }

    fn oldest(&mut self, class: Class) -> Option<(K, Seen)> {
        let fronts = [true, false].map(|is_saved| self.front(class.line(is_saved)));
        fronts.into_iter().flatten().min_by_key(|(_, (_, event))| *event)
    }

    /// The least recently seen object of a line, and when it was.
    fn front(&mut self, line: usize) -> Option<(K, Seen)> {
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

    fn due(&self, class: Class, seen: Duration) -> Option<Duration> {
        let window = self.meter.usage.window;
        seen.checked_add(if class == Class::Guest {
            window.unwrap_or(GUEST_STAY).min(GUEST_STAY)
        } else {
            window?
        })
    }

    fn is_due(&self, class: Class, seen: Duration, now: Duration) -> bool {
        self.due(class, seen).is_some_and(|due| due <= now)
    }

    fn first_due(&mut self, is_saved: bool) -> Option<Duration> {
        let due = |class: Class| {
            let (_, (seen, _)) = self.front(class.line(is_saved))?;
            self.due(class, seen)
        };
        Class::STAYING.into_iter().filter_map(due).min()
    }
}
