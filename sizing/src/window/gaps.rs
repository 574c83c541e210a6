use std::time::Duration;

use super::{Delays, NEARLY_ALL, Requirement, Unreachable};

/// The exact gaps before a set of recorded uses. There is at least one use.
#[derive(Clone, Debug)]
pub struct Gaps {
    sorted_nanos: Vec<u64>,
    first_uses: usize,
}

/// The window that recorded gaps call for.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Choice {
    /// The smallest window that meets the target or, if none does, the smallest that gets
    /// [nearly all](NEARLY_ALL) of the reachable hits.
    pub window: Duration,
    /// What the window satisfies, or why no window meets the target.
    pub verdict: Result<Requirement, Unreachable>,
}

impl Gaps {
    pub(super) fn new(mut nanos: Vec<u64>, first_uses: usize) -> Option<Self> {
        nanos.sort_unstable();
        (nanos.len() + first_uses > 0).then_some(Self { sorted_nanos: nanos, first_uses })
    }

    /// The number of uses, first uses included.
    pub fn uses(&self) -> u64 {
        (self.sorted_nanos.len() + self.first_uses) as u64
    }

    /// The share of the uses that follow a gap of at most `window`. A first use is a miss.
    pub fn hit_rate(&self, window: Duration) -> f64 {
        self.share(self.sorted_nanos.partition_point(|&gap| u128::from(gap) <= window.as_nanos()))
    }

    /// The hit rate if nothing is ever evicted.
    pub fn best_hit_rate(&self) -> f64 {
        self.share(self.sorted_nanos.len())
    }

    /// The smallest window with at least this hit rate, if there is one.
    pub fn window_for(&self, hit_rate: f64) -> Option<Duration> {
        if hit_rate <= 0.0 {
            return Some(Duration::ZERO);
        }
        // The product can round to either side of a whole number, so the shares themselves decide.
        let almost = ((hit_rate * self.uses() as f64) as usize).saturating_sub(1).max(1);
        let hits = (almost..=self.sorted_nanos.len()).find(|&hits| self.share(hits) >= hit_rate)?;
        Some(Duration::from_nanos(self.sorted_nanos[hits - 1]))
    }

    /// The window for a target mean delay.
    pub fn choose(&self, delays: Delays, target: Duration) -> Choice {
        let verdict = delays.requirement_within(target, self.best_hit_rate());
        let hit_rate = verdict.map_or(self.best_hit_rate() * NEARLY_ALL, Requirement::hit_rate);
        Choice { window: self.window_for(hit_rate).unwrap_or_default(), verdict }
    }

    fn share(&self, uses: usize) -> f64 {
        uses as f64 / self.uses() as f64
    }
}
