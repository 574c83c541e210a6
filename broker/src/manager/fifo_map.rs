//! An ordered map for entries that mostly come in the order of their keys, and mostly go in that order.
//!
//! Those cost no more than in a queue, where a B-tree would search, split and merge for each. Any other order costs
//! about what the tree does.

use std::collections::{BTreeMap, VecDeque};

const MIN_SLOTS: usize = 4;

#[derive(Debug)]
pub(crate) struct FifoMap<K, V> {
    /// Ascending. An entry that leaves from the middle leaves a hole, and neither end is one.
    run: VecDeque<(K, Option<V>)>,
    holes: usize,
    /// The entries that came too late for the run.
    strays: BTreeMap<K, V>,
}

impl<K, V> Default for FifoMap<K, V> {
    fn default() -> Self {
        Self { run: VecDeque::new(), holes: 0, strays: BTreeMap::new() }
    }
}

impl<K: Copy + Ord + Into<u64>, V> FifoMap<K, V> {
    pub(crate) fn len(&self) -> usize {
        self.run.len() - self.holes + self.strays.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The key's slot in the run, or the first with a greater key.
    #[inline]
    fn place(&self, key: K) -> Result<usize, usize> {
        // Keys are often consecutive.
        let first = self.run.front().ok_or(0usize)?.0;
        let guess = key.into().checked_sub(first.into()).ok_or(0usize)? as usize;
        match self.run.get(guess) {
            Some(&(found, _)) if found == key => Ok(guess),
            _ if self.is_last(key) => Err(self.run.len()),
            _ => self.run.binary_search_by_key(&key, |&(own, _)| own),
        }
    }

    #[inline]
    fn is_last(&self, key: K) -> bool {
        self.run.back().is_none_or(|&(last, _)| last < key)
    }

    #[inline]
    pub(crate) fn get(&self, key: K) -> Option<&V> {
        self.place(key).ok().and_then(|place| self.run[place].1.as_ref()).or_else(|| self.strays.get(&key))
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, key: K) -> Option<&mut V> {
        let in_run = self.place(key).ok().and_then(|place| self.run[place].1.as_mut());
        in_run.or_else(|| self.strays.get_mut(&key))
    }

    /// The key must not be there yet.
    #[inline]
    pub(crate) fn insert(&mut self, key: K, value: V) {
        debug_assert!(self.get(key).is_none(), "a key comes twice");
        match self.is_last(key) {
            true => self.run.push_back((key, Some(value))),
            false => self.insert_late(key, value),
        }
    }

    #[cold]
    fn insert_late(&mut self, key: K, value: V) {
        match self.place(key) {
            Err(0) => self.run.push_front((key, Some(value))),
            Err(_) => drop(self.strays.insert(key, value)),
            Ok(hole) => (self.run[hole].1, self.holes) = (Some(value), self.holes - 1),
        }
    }

    pub(crate) fn remove(&mut self, key: K) -> Option<V> {
        self.vacate(key, Option::take)
    }

    /// Drops an entry where it lies, after a last look. That is faster than moving a large value out.
    #[inline]
    pub(crate) fn discard<T>(&mut self, key: K, look: impl FnOnce(&V) -> T) -> Option<T> {
        self.vacate(key, |slot| slot.as_ref().map(look).inspect(|_| *slot = None))
    }

    #[inline]
    fn vacate<T>(&mut self, key: K, empty: impl FnOnce(&mut Option<V>) -> Option<T>) -> Option<T> {
        let Some(place) = self.place(key).ok().filter(|&place| self.run[place].1.is_some()) else {
            return empty(&mut self.strays.remove(&key));
        };
        let result = empty(&mut self.run[place].1);
        match place {
            0 => drop(self.run.pop_front()),
            _ => self.holes += 1,
        }
        if self.holes > 0 || self.is_roomy() {
            self.tidy();
        }
        result
    }

    fn is_roomy(&self) -> bool {
        self.run.capacity() > MIN_SLOTS.max(4 * self.run.len())
    }

    /// Keeps its RAM in proportion to its entries, which is what the budgets count.
    #[cold]
    fn tidy(&mut self) {
        let is_hole = |(_, value): &mut (K, Option<V>)| value.is_none();
        while self.run.pop_front_if(is_hole).or_else(|| self.run.pop_back_if(is_hole)).is_some() {
            self.holes -= 1;
        }
        if 4 * self.holes > self.run.len() {
            self.run.retain(|(_, value)| value.is_some());
            self.holes = 0;
        }
        if self.is_roomy() {
            self.run.shrink_to(MIN_SLOTS.max(2 * self.run.len()));
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        merge(self.run.iter(), self.strays.iter())
    }

    /// The first entry from this key on.
    #[inline]
    pub(crate) fn first_from(&self, key: K) -> Option<(K, &V)> {
        let (Ok(place) | Err(place)) = self.place(key);
        match self.run.get(place) {
            Some((key, Some(value))) if self.strays.is_empty() => Some((*key, value)),
            _ => merge(self.run.range(place..), self.strays.range(key..)).next(),
        }
    }
}

fn merge<'a, K: Copy + Ord + 'a, V: 'a>(
    run: impl Iterator<Item = &'a (K, Option<V>)>,
    strays: impl Iterator<Item = (&'a K, &'a V)>,
) -> impl Iterator<Item = (K, &'a V)> {
    let mut run = run.filter_map(|(key, value)| Some((*key, value.as_ref()?))).peekable();
    let mut strays = strays.map(|(key, value)| (*key, value)).peekable();
    std::iter::from_fn(move || {
        strays.next_if(|(stray, _)| run.peek().is_none_or(|(key, _)| stray < key)).or_else(|| run.next())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_tree_in_any_order_and_gives_its_ram_back() {
        for seed in 0..200 {
            let (mut rng, mut next) = (fastrand::Rng::with_seed(seed), 0u64);
            let (mut map, mut tree) = (FifoMap::default(), BTreeMap::new());
            let (disorder, stride) = (rng.f64(), rng.u64(1..4));
            for step in 0..1000 {
                next += rng.u64(..=stride);
                let (is_astray, comes) = (rng.f64() < disorder, rng.u32(..1000) > step);
                let usual = if comes { next } else { tree.keys().next().copied().unwrap_or(0) };
                let key = if is_astray { rng.u64(..=next) } else { usual };
                assert_eq!(map.get_mut(key), tree.get_mut(&key), "seed {seed}");
                assert_eq!(map.first_from(key), tree.range(key..).next().map(|(key, value)| (*key, value)));
                if comes && map.get(key).is_none() {
                    map.insert(key, step);
                    tree.insert(key, step);
                } else if rng.bool() {
                    assert_eq!(map.discard(key, |value| *value), tree.remove(&key), "seed {seed}");
                } else {
                    assert_eq!(map.remove(key), tree.remove(&key), "seed {seed}");
                }
                assert_eq!(map.len(), tree.len());
                assert!(map.run.capacity() <= MIN_SLOTS.max(6 * tree.len()), "seed {seed}");
                assert!(step % 50 > 0 || map.iter().eq(tree.iter().map(|(key, value)| (*key, value))));
            }
        }
    }
}
