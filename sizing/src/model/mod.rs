//! The queueing mathematics, free of units. Callers validate the inputs.
//!
//! A model yields an [`Occupancy`]; percentiles and the outage backlog are read from that, whatever the model.

mod complex;
mod markov;
mod mg1;
mod occupancy;
pub(crate) mod outage;
mod poisson;
mod service;
mod sums;
pub(crate) mod wait;

pub(crate) use occupancy::Occupancy;
pub(crate) use service::Service;

use crate::rounding::decimal_probability;

/// The most states that a model lists, which bounds its time and memory.
pub(crate) const MAX_LISTED: usize = 1 << 22;
/// States this much less likely than the likeliest are left out.
const NEGLIGIBLE_WEIGHT: f64 = 1e-150;
/// A tail has turned geometric once this many batches in a row are within [`SETTLED_ERROR`] of the limit.
const SETTLED_STEPS: usize = 4;
const SETTLED_ERROR: f64 = 1e-13;

/// A queue whose unit of time is the mean service time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct System<'a> {
    /// The load offered to each server. Below 1 unless there is a capacity.
    pub(crate) utilization: f64,
    pub(crate) service: Service<'a>,
    pub(crate) servers: usize,
    pub(crate) batch: usize,
    /// At least `servers`.
    pub(crate) capacity: Option<u64>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Solution {
    /// The depth over time.
    pub(crate) queue: Occupancy,
    /// The depth that an arriving message finds.
    pub(crate) seen: Occupancy,
    /// The share of the messages that find the queue full.
    pub(crate) blocking: Option<f64>,
}

impl System<'_> {
    pub(crate) fn is_exact(&self) -> bool {
        self.service.is_exponential() || self.servers == 1 && (self.batch == 1 || self.capacity.is_none())
    }

    /// For a system that [is exact](Self::is_exact). `None` if its capacity leaves too many states to list.
    pub(crate) fn solve(&self) -> Option<Solution> {
        let queue = match self.capacity {
            _ if self.service.is_exponential() => markov::occupancy(self)?,
            Some(capacity) => mg1::bounded(self.utilization, self.service, capacity)?,
            None => mg1::occupancy(self.utilization, self.service, self.batch),
        };
        Some(self.solution(queue))
    }

    /// What follows from the depth over time, which is also what a batch finds.
    pub(crate) fn solution(&self, queue: Occupancy) -> Solution {
        let seen = queue.seen(self.batch);
        let blocking = self.capacity.map(|capacity| seen.tail(capacity - 1));
        let seen = match self.capacity {
            Some(capacity) => seen.capped(capacity),
            None => seen,
        };
        Solution { queue, seen, blocking }
    }
}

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
