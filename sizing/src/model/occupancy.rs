use std::iter;

use super::sums::{SlidingSum, sums_after};

/// The distribution of N, the number of messages waiting or in service.
///
/// It holds tail probabilities, because one minus a running sum has no digits left at high percentiles.
/// The first are listed and the rest fall geometrically, so a long queue costs no more than a short one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Occupancy {
    /// P(N > n) from n = 0. Never empty.
    pub(super) listed: Vec<f64>,
    /// Past the list, each step multiplies the tail by exp(−decay). Above zero.
    pub(super) decay: f64,
    pub(crate) mean: f64,
}

impl Occupancy {
    /// From values in proportion to P(N = n), which go on falling by `decay` if there is one.
    pub(crate) fn from_weights(weights: &[f64], decay: Option<f64>) -> Self {
        let beyond = decay.map_or(0.0, |decay| weights[weights.len() - 1] / decay.exp_m1());
        let mut listed = sums_after(weights);
        let total = weights[0] + listed[0] + beyond;
        listed.iter_mut().for_each(|tail| *tail = (*tail + beyond) / total);
        let mut queue = Self { listed, decay: decay.unwrap_or(1.0), mean: 0.0 };
        queue.mean = queue.excess(0);
        queue
    }

    /// How many depths are listed.
    pub(crate) fn states(&self) -> usize {
        self.listed.len()
    }

    /// P(N > n).
    pub(crate) fn tail(&self, n: u64) -> f64 {
        let last = self.listed.len() - 1;
        if n <= last as u64 {
            self.listed[n as usize]
        } else {
            self.listed[last] * (-self.decay * (n - last as u64) as f64).exp()
        }
    }

    /// P(N > n) for n = `from`, `from + step` and so on.
    pub(super) fn tails(&self, from: u64, step: u64) -> impl Iterator<Item = f64> {
        let (ratio, listed) = ((-self.decay * step as f64).exp(), self.listed.len() as u64);
        let next = move |&(n, tail): &(u64, f64)| {
            let further = n.saturating_add(step);
            Some((further, if n < listed { self.tail(further) } else { tail * ratio }))
        };
        iter::successors(Some((from, self.tail(from))), next).map(|(_, tail)| tail)
    }

    /// E[(N − n)⁺].
    pub(crate) fn excess(&self, n: u64) -> f64 {
        let end = n.max(self.listed.len() as u64);
        let listed: f64 = self.listed.iter().skip(n as usize).rev().sum();
        listed + self.tail(end) / -(-self.decay).exp_m1()
    }

    /// The smallest n with P(N ≤ n) ≥ `percentile`.
    pub(crate) fn quantile(&self, percentile: f64) -> u64 {
        super::quantile(0, percentile, |n| self.tail(n))
    }

    /// What a message finds ahead of it: N, and those before it in its own batch.
    pub(super) fn seen(&self, batch: usize) -> Self {
        let mut window = SlidingSum::new(batch);
        let tails = iter::repeat_n(1.0, batch - 1).chain(self.tails(0, 1));
        let means = tails.map(|tail| window.push(tail) / batch as f64).skip(batch - 1);
        let listed = means.take(self.listed.len() + batch - 1).collect();
        Self { listed, decay: self.decay, mean: self.mean + (batch - 1) as f64 / 2.0 }
    }

    /// The distribution of min(N, `limit`), for one that ends in zero.
    pub(super) fn capped(mut self, limit: u64) -> Self {
        self.listed.iter_mut().skip(limit as usize).for_each(|tail| *tail = 0.0);
        self.mean = self.excess(0);
        self
    }
}
