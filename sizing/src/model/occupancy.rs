/// The distribution of N, the number of messages waiting or in service.
///
/// It holds tail probabilities, because one minus a running sum has no digits left at high percentiles.
/// The first are listed and the rest fall geometrically, so a long queue costs no more than a short one.
#[derive(Debug)]
pub(crate) struct Occupancy {
    /// P(N > n) from n = 0. Never empty.
    pub(super) listed: Vec<f64>,
    /// Past the list, each step multiplies the tail by exp(−decay).
    pub(super) decay: f64,
    pub(crate) mean: f64,
}

impl Occupancy {
    /// P(N > n).
    pub(crate) fn tail(&self, n: u64) -> f64 {
        let last = self.listed.len() - 1;
        if n <= last as u64 {
            self.listed[n as usize]
        } else {
            self.listed[last] * (-self.decay * (n - last as u64) as f64).exp()
        }
    }

    /// The smallest n with P(N ≤ n) ≥ `percentile`.
    pub(crate) fn quantile(&self, percentile: f64) -> u64 {
        super::quantile(0, percentile, |n| self.tail(n))
    }
}
