//! One server, Poisson arrivals of fixed batches and any service: M/G/1, with M/D/1 as a case, and M/G/1/K.
//!
//! Let A be the arrivals during one service, a(n) = P(A > n) and t(n) = P(N > n). Summing the balance
//! equations of the chain embedded at departures gives
//!
//! ```text
//! t(n)·P(A = 0) = (1 − ρ)·a(n) + Σ a(k) over k > n + Σ a(k)·t(n − k) over 0 < k ≤ n
//! ```
//!
//! Every term is positive, so a tail of 10⁻²⁰ is as accurate as one of 10⁻². With batches, the depth over
//! time has the same generating function in terms of A, so the same equation holds.

use super::sums::{SlidingSum, Weights, sums_after};
use super::{MAX_LISTED, NEGLIGIBLE_WEIGHT, Occupancy, SETTLED_ERROR, SETTLED_STEPS, Service};

/// Far below the smallest risk that a percentile can leave.
const NEGLIGIBLE: f64 = 1e-22;
/// From here up, differences of the unbounded queue's tails have too few digits.
const SATURATED: f64 = 1.0 - 1e-6;

/// The exact occupancy for 0 ≤ `utilization` < 1. Time grows as cv⁴ and memory as cv².
pub(super) fn occupancy(utilization: f64, service: Service<'_>, batch: usize) -> Occupancy {
    // Pollaczek and Khinchine's mean.
    let pairs = utilization.powi(2) * (1.0 + service.variance()) + utilization * (batch - 1) as f64;
    let mean = utilization + pairs / (2.0 * (1.0 - utilization));
    let decay = service.queue_decay(utilization, batch);
    Occupancy { listed: tails_until_geometric(utilization, service, batch, decay), decay, mean }
}

fn tails_until_geometric(utilization: f64, service: Service<'_>, batch: usize, decay: f64) -> Vec<f64> {
    // These count batches, so a(k) is exceeds[k / batch], and a run of equal terms is one sliding sum.
    let masses = service.arrival_masses(utilization / batch as f64);
    let exceeds = sums_after(&masses);
    let excess = sums_after(&exceeds);
    let at = |values: &[f64], index: usize| values.get(index).copied().unwrap_or(0.0);
    let (idle, limit_ratio) = (1.0 - utilization, (-decay).exp());

    let (mut own_batch, mut whole_batch) = (SlidingSum::new((batch - 1).max(1)), SlidingSum::new(batch));
    let (mut tails, mut runs) = (vec![utilization], Vec::new());
    let mut settled = 0;
    for n in 1..(64 * (masses.len() + 2) * batch).min(MAX_LISTED) {
        let previous = tails[n - 1];
        if previous < NEGLIGIBLE || settled == SETTLED_STEPS * batch {
            break;
        }
        runs.push(whole_batch.push(previous));
        let mut earlier = if batch > 1 { exceeds[0] * own_batch.push(previous) } else { 0.0 };
        let (whole, rest) = (n / batch, n % batch);
        for k in 1..exceeds.len().min(whole + 1) {
            earlier += exceeds[k] * runs[n - k * batch];
        }
        let later = (batch - 1 - rest) as f64 * at(&exceeds, whole) + batch as f64 * at(&excess, whole);
        let tail = (idle * at(&exceeds, whole) + later + earlier) / masses[0];
        settled = if (tail / previous - limit_ratio).abs() < SETTLED_ERROR { settled + 1 } else { 0 };
        tails.push(tail);
    }
    tails
}

/// M/G/1/K at any load, or `None` if it has too many states to list.
///
/// Below the capacity, the probabilities are in the same proportion as in the unbounded queue.
pub(super) fn bounded(utilization: f64, service: Service<'_>, capacity: u64) -> Option<Occupancy> {
    let weights = if utilization < SATURATED {
        let queue = occupancy(utilization, service, 1);
        let mut weights = vec![1.0 - utilization];
        let mut above = utilization;
        for tail in queue.tails(1, 1).take((capacity - 1).min(MAX_LISTED as u64) as usize) {
            if above < NEGLIGIBLE_WEIGHT {
                break;
            }
            weights.push((above - tail).max(0.0));
            above = tail;
        }
        weights.push((1.0 - utilization) * above);
        weights
    } else if capacity < MAX_LISTED as u64 {
        let mut weights = saturated_weights(utilization, service, capacity as usize);
        weights.push(weights[0] + (utilization - 1.0) * weights.iter().sum::<f64>());
        weights
    } else {
        return None;
    };
    (weights.len() <= MAX_LISTED).then(|| Occupancy::from_weights(&weights, None))
}

/// The first `count` solutions of p(n)·P(A = 0) = p(0)·a(n − 1) + Σ p(k)·a(n − k) over 0 < k < n.
fn saturated_weights(utilization: f64, service: Service<'_>, count: usize) -> Vec<f64> {
    let masses = service.arrival_masses(utilization);
    let exceeds = sums_after(&masses);
    // The floor is far below any gamma service's, and keeps the ratios finite.
    let none_arrive = masses[0].max(1e-100);
    let limit = growth(&exceeds[1..], none_arrive);
    let (mut weights, mut settled) = (Weights::new(), 0);
    for n in 1..count {
        if settled == SETTLED_STEPS || n > 64 * masses.len() {
            weights.push(weights.last() * limit);
            continue;
        }
        let from_busy = weights.values[1..].iter().rev().zip(&exceeds[1..]).map(|(p, a)| p * a);
        let from_idle = weights.values[0] * exceeds.get(n - 1).unwrap_or(&0.0);
        let weight = (from_idle + from_busy.sum::<f64>()) / none_arrive;
        settled = if (weight / weights.last() / limit - 1.0).abs() < SETTLED_ERROR { settled + 1 } else { 0 };
        weights.push(weight);
    }
    weights.values
}

/// The limit g of p(n) / p(n − 1) near or past saturation: the root of Σ a(k) / gᵏ = P(A = 0), from k = 1.
fn growth(exceeds: &[f64], none_arrive: f64) -> f64 {
    let (mut low, mut high) = (0.5f64, 1e110);
    for _ in 0..64 {
        let middle = (low * high).sqrt();
        let shrink = middle.recip();
        if exceeds.iter().rev().fold(0.0, |sum, a| (sum + a) * shrink) > none_arrive {
            low = middle;
        } else {
            high = middle;
        }
    }
    high
}
