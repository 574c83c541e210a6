//! The queueing mathematics, free of units. Callers validate the inputs.
//!
//! A model yields an [`Occupancy`]; percentiles and the outage backlog are read from that, whatever the model.

pub(crate) mod mg1;
mod occupancy;
pub(crate) mod outage;

pub(crate) use occupancy::Occupancy;

use crate::rounding::decimal_probability;

/// The smallest `n`, from `low` up, whose falling `tail(n)` is within the risk that `percentile` leaves.
fn quantile(mut low: u64, percentile: f64, tail: impl Fn(u64) -> f64) -> u64 {
    // The margin settles exact ties, such as 0.1² against 1 − 0.99, as decimal arithmetic would.
    let risk = decimal_probability(1.0 - percentile) * (1.0 + 1e-12);
    let (mut high, mut step) = (low, 1u64);
    while high < u64::MAX && tail(high) > risk {
        low = high + 1;
        high = high.saturating_add(step);
        step = step.saturating_mul(16);
    }
    while low < high {
        let middle = low + (high - low) / 2;
        if tail(middle) > risk {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    high
}
