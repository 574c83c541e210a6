//! One server, Poisson arrivals and gamma-distributed service: M/G/1, with M/M/1 and M/D/1 as cases.
//!
//! Let A be the arrivals during one service, a(n) = P(A > n) and t(n) = P(N > n). Summing the balance
//! equations of the chain embedded at departures gives
//!
//! ```text
//! t(n)·P(A = 0) = (1 − ρ)·a(n) + Σ a(k) over k > n + Σ a(k)·t(n − k) over 0 < k ≤ n
//! ```
//!
//! Every term is positive, so a tail of 10⁻²⁰ is as accurate as one of 10⁻².

use super::Occupancy;

/// Far below the smallest risk that a percentile can leave.
const NEGLIGIBLE: f64 = 1e-22;
/// The tail has turned geometric once this many steps in a row are within [`SETTLED_ERROR`] of the limit.
const SETTLED_STEPS: usize = 4;
const SETTLED_ERROR: f64 = 1e-13;

/// The exact occupancy for 0 ≤ `utilization` < 1. Time grows as cv⁴ and memory as cv².
pub(crate) fn occupancy(utilization: f64, cv: f64) -> Occupancy {
    // Pollaczek and Khinchine's mean.
    let mean = utilization + utilization.powi(2) * (1.0 + cv * cv) / (2.0 * (1.0 - utilization));
    if cv == 1.0 {
        return Occupancy { listed: vec![utilization], decay: -utilization.ln(), mean };
    }
    let arrivals = ServiceArrivals { mean: utilization, spread: utilization * cv * cv };
    let decay = arrivals.queue_decay();
    Occupancy { listed: tails_until_geometric(&arrivals, decay), decay, mean }
}

fn tails_until_geometric(arrivals: &ServiceArrivals, decay: f64) -> Vec<f64> {
    let masses = arrivals.masses();
    let exceeds = sums_after(&masses);
    let excess = sums_after(&exceeds);
    let (idle, limit_ratio) = (1.0 - arrivals.mean, (-decay).exp());

    let mut tails = vec![arrivals.mean];
    let mut settled = 0;
    for n in 1..masses.len() {
        let previous = tails[n - 1];
        if previous < NEGLIGIBLE || settled == SETTLED_STEPS {
            break;
        }
        let tail = (idle * exceeds[n] + excess[n] + convolve(&exceeds[1..=n], &tails)) / masses[0];
        settled = if (tail / previous - limit_ratio).abs() < SETTLED_ERROR { settled + 1 } else { 0 };
        tails.push(tail);
    }
    tails
}

/// Σ left(k)·right(last − k), for slices of one length.
fn convolve(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right.iter().rev()).map(|(left, right)| left * right).sum()
}

/// For each position, the sum of the values after it, added from the small end.
fn sums_after(values: &[f64]) -> Vec<f64> {
    let mut sums = vec![0.0; values.len()];
    for n in (1..values.len()).rev() {
        sums[n - 1] = sums[n] + values[n];
    }
    sums
}

/// A, the arrivals during one service: negative binomial, or Poisson when service is constant.
struct ServiceArrivals {
    mean: f64,
    /// Variance over mean, less one.
    spread: f64,
}

impl ServiceArrivals {
    /// ln E[(1 + u)^A], infinite where the expectation is.
    fn log_generating(&self, u: f64) -> f64 {
        match self.spread * u {
            0.0 => self.mean * u,
            1.0.. => f64::INFINITY,
            scaled => self.mean * u * (-(-scaled).ln_1p() / scaled),
        }
    }

    /// P(A = n). The masses shrink e-fold in about 1 + spread steps, so those left out are below 10⁻²⁷.
    fn masses(&self) -> Vec<f64> {
        let mut masses = vec![self.log_generating(-1.0).exp(); 64 * (2 + self.spread as usize)];
        for n in 1..masses.len() {
            let ratio = (self.mean + (n - 1) as f64 * self.spread) / (n as f64 * (1.0 + self.spread));
            masses[n] = masses[n - 1] * ratio;
        }
        masses
    }

    /// The limit of ln(t(n) / t(n + 1)): the positive root of ln E[e^(xA)] = x.
    ///
    /// Near saturation this rate is extrapolated over millions of steps, so it is solved for, not read off
    /// two neighbouring tails.
    fn queue_decay(&self) -> f64 {
        // e^700 is close to the largest f64, and 128 halvings exhaust the digits of the smallest root.
        let (mut low, mut high) = (0.0f64, 700.0);
        for _ in 0..128 {
            let middle = low.midpoint(high);
            if self.log_generating(middle.exp_m1()) < middle {
                low = middle;
            } else {
                high = middle;
            }
        }
        high
    }
}
