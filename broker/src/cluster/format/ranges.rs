//! A set of numbers that mostly follow one another.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// In order, and no two touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ranges(Vec<Range<u64>>);

impl Ranges {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn contains(&self, number: u64) -> bool {
        self.0.get(self.0.partition_point(|own| own.end <= number)).is_some_and(|own| own.start <= number)
    }

    /// The lowest number that it lacks.
    pub(crate) fn floor(&self) -> u64 {
        self.0.first().filter(|first| first.start == 0).map_or(0, |first| first.end)
    }

    /// One more than its highest.
    pub(crate) fn end(&self) -> u64 {
        self.0.last().map_or(0, |last| last.end)
    }

    /// The numbers below `end` that it lacks.
    pub(crate) fn holes(&self, end: u64) -> impl Iterator<Item = u64> {
        let starts = [0].into_iter().chain(self.0.iter().map(|own| own.end));
        let ends = self.0.iter().map(|own| own.start).chain([end]);
        starts.zip(ends).flat_map(move |(from, to)| from..to.min(end))
    }

    pub(crate) fn insert(&mut self, number: u64) {
        self.add(number..number.saturating_add(1));
    }

    pub(crate) fn add(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        let first = self.0.partition_point(|own| own.end < range.start);
        let end = self.0.partition_point(|own| own.start <= range.end).max(first);
        let joined =
            self.0[first..end].iter().fold(range, |all, own| all.start.min(own.start)..all.end.max(own.end));
        self.0.splice(first..end, [joined]);
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|range| self.add(range.clone()));
    }

    /// Keeps the numbers below `end`.
    pub(crate) fn truncate(&mut self, end: u64) {
        self.0.retain(|own| own.start < end);
        self.0.last_mut().into_iter().for_each(|last| last.end = last.end.min(end));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_set() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (mut ranges, mut plain) = (Ranges::default(), BTreeSet::new());
            for _ in 0..random.usize(..20) {
                let start = random.u64(..60);
                let range = start..start + random.u64(..5);
                plain.extend(range.clone());
                ranges.add(range);
            }
            let end = random.u64(..80);
            ranges.truncate(end);
            plain.retain(|&number| number < end);
            let holes: Vec<_> = (0..90).filter(|number| !plain.contains(number)).collect();
            assert_eq!(ranges.holes(90).collect::<Vec<_>>(), holes);
            assert_eq!((ranges.floor(), ranges.end()), (holes[0], plain.last().map_or(0, |last| last + 1)));
            assert!((0..90).all(|number| ranges.contains(number) == plain.contains(&number)));
            assert!(ranges.0.windows(2).all(|pair| pair[0].end < pair[1].start));
        }
    }
}
