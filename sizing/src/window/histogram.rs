//! Recent gaps between uses, in a fixed amount of memory.

use std::time::Duration;

use super::decay::sparing;

/// Each doubling of the gap has 2⁴ buckets, so a bucket's end is at most 6.25% above any gap in it.
const PRECISION_BITS: u32 = 4;
/// Enough for 2⁶⁴ microseconds.
const BUCKETS: usize = (65 - PRECISION_BITS as usize) << PRECISION_BITS;
/// Enough to tell 99% from 98%.
const REMEMBERED_USES: f64 = 200.0;

/// Weighted uses by the window that makes them hits. Gaps outside the limits are counted apart, so that
/// the hit rate is exact at both limits.
#[derive(Clone, Debug)]
pub(super) struct GapHistogram {
    pub(super) min: Duration,
    pub(super) max: Duration,
    always_hits: f64,
    buckets: Box<[f64]>,
    never_hits: f64,
}

impl GapHistogram {
    pub(super) fn new(min: Duration, max: Duration) -> Self {
        Self { min, max, always_hits: 0.0, buckets: vec![0.0; BUCKETS].into(), never_hits: 0.0 }
    }

    pub(super) fn record_gap(&mut self, gap: Duration) {
        if gap <= self.min {
            self.always_hits += 1.0;
        } else if gap <= self.max {
            self.buckets[bucket_of(gap)] += 1.0;
        } else {
            self.record_miss();
        }
    }

    pub(super) fn record_miss(&mut self) {
        self.never_hits += 1.0;
    }

    pub(super) fn decay(&mut self, factor: f64) {
        let factor = sparing(factor, self.uses(), REMEMBERED_USES);
        for weight in self.buckets.iter_mut().chain([&mut self.always_hits, &mut self.never_hits]) {
            // Dropping what is left of old uses lets a target that needs 100% hits forget them too.
            *weight = if *weight > 1e-6 { *weight * factor } else { 0.0 };
        }
    }

    /// `None` before the first use. A bucket that `window` divides counts as misses.
    pub(super) fn hit_rate(&self, window: Duration) -> Option<f64> {
        let uses = self.uses();
        let (_, hits) = self.hits_by_window().take_while(|&(end, _)| end <= window).last()?;
        (uses > 0.0).then(|| hits / uses)
    }

    /// The smallest window with at least this hit rate, or else the longest.
    pub(super) fn window_for(&self, hit_rate: f64) -> Duration {
        let uses = self.uses();
        self.hits_by_window()
            .find(|&(_, hits)| hits / uses >= hit_rate)
            .map_or(self.max, |(window, _)| window)
    }

    /// Summed in the order of `hits_by_window`, so that all the hits are exactly 100%.
    fn uses(&self) -> f64 {
        self.buckets.iter().fold(self.always_hits, |sum, weight| sum + weight) + self.never_hits
    }

    /// Each window at which the hits grow, with their weight, from the shortest.
    fn hits_by_window(&self) -> impl Iterator<Item = (Duration, f64)> {
        let occupied = self.buckets.iter().enumerate().filter(|&(_, &weight)| weight > 0.0);
        let longer = occupied.scan(self.always_hits, |hits, (bucket, weight)| {
            *hits += weight;
            Some((end_of(bucket).max(self.min).min(self.max), *hits))
        });
        [(self.min, self.always_hits)].into_iter().chain(longer)
    }
}

/// A bucket includes its end, as a window does.
fn bucket_of(gap: Duration) -> usize {
    let micros = u64::try_from(gap.as_nanos().saturating_sub(1) / 1000).unwrap_or(u64::MAX);
    let shift = (micros | 1).ilog2().saturating_sub(PRECISION_BITS);
    ((shift as usize) << PRECISION_BITS) + (micros >> shift) as usize
}

fn end_of(bucket: usize) -> Duration {
    let shift = (bucket >> PRECISION_BITS).saturating_sub(1);
    let leading = bucket - (shift << PRECISION_BITS);
    u64::try_from((leading as u128 + 1) << shift).map_or(Duration::MAX, Duration::from_micros)
}
