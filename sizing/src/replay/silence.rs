use std::time::Duration;

use super::Arrivals;

/// Ten times their 99th percentile is 46 mean gaps of Poisson arrivals, which has a chance of 10⁻²⁰.
const TIMES_USUAL: u64 = 10;
/// A recorder that stops does so for longer than this.
const SHORTEST_NANOS: u64 = 1_000_000_000;
/// Fewer say too little about what is usual.
const MIN_GAPS: usize = 10;

/// A stretch with no arrivals that is far longer than usual: the traffic stopped, or the recording did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Silence {
    /// The last arrival before it.
    pub start: Duration,
    /// The time until the next.
    pub length: Duration,
}

impl Arrivals {
    /// The gaps of over a second and over ten times the 99th percentile of the gaps, longest first.
    pub fn silences(&self) -> Vec<Silence> {
        let mut gaps: Vec<_> = self.gaps().filter(|&gap| gap > 0).collect();
        if gaps.len() < MIN_GAPS {
            return Vec::new();
        }
        // Never the longest, so that one silence shows in a short recording too.
        let rank = gaps.len() - 2 - gaps.len() / 100;
        let limit = gaps.select_nth_unstable(rank).1.saturating_mul(TIMES_USUAL).max(SHORTEST_NANOS);
        let mut silences: Vec<_> = (self.nanos.iter().zip(self.gaps()))
            .filter(|&(_, gap)| gap > limit)
            .map(|(&start, gap)| Silence {
                start: Duration::from_nanos(start),
                length: Duration::from_nanos(gap),
            })
            .collect();
        silences.sort_by_key(|silence| std::cmp::Reverse(silence.length));
        silences
    }
}
