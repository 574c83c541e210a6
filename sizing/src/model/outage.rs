//! The backlog when an outage ends: the queue it found, plus the Poisson arrivals while it lasted.

use super::Occupancy;
use super::poisson::Poisson;
use super::sums::sums_after;

/// Tails this far below the risk cannot move a percentile.
const IRRELEVANT: f64 = 1e-13;
/// Cells are summed in blocks, as a second list of them all would double the time of a long outage.
const BLOCK: usize = 256;

pub(crate) struct Backlog<'a> {
    queue: &'a Occupancy,
    arrivals: f64,
    batch: u64,
    batches: Poisson,
}

impl<'a> Backlog<'a> {
    /// For 0 ≤ `arrivals` ≤ 10¹⁵ expected messages.
    pub(crate) fn new(queue: &'a Occupancy, arrivals: f64, batch: u64) -> Self {
        Self { queue, arrivals, batch, batches: Poisson::new(arrivals / batch as f64) }
    }

    /// The smallest n with P(N + arrivals ≤ n) ≥ `percentile`.
    pub(crate) fn quantile(&self, percentile: f64) -> u64 {
        let Poisson { first, width, masses } = &self.batches;
        let (first, step) = (first * self.batch, width * self.batch);
        let blocks: Vec<f64> = masses.chunks(BLOCK).map(|block| block.iter().sum()).collect();
        let (above, floor) = (sums_after(&blocks), (1.0 - percentile) * IRRELEVANT);
        super::quantile(first, percentile, |n| {
            // The arrivals alone overflow in the cells after this one.
            let cell = ((n - first) / step).min(masses.len() as u64 - 1);
            let tails = self.queue.tails(n - first - cell * step, step).take_while(|&tail| tail > floor);
            let overflows = masses[..=cell as usize].iter().rev().zip(tails).map(|(mass, tail)| mass * tail);
            let rest = masses[cell as usize + 1..].iter().take(BLOCK - 1 - cell as usize % BLOCK);
            above[cell as usize / BLOCK] + rest.sum::<f64>() + overflows.sum::<f64>()
        })
    }

    /// E[(N + arrivals − `level`)⁺].
    pub(crate) fn excess(&self, level: u64) -> f64 {
        if self.batches.first * self.batch >= level {
            return self.queue.mean + self.arrivals - level as f64;
        }
        let (mut room, mut excess) = (level, self.queue.excess(level));
        let mut sum = 0.0;
        for (batches, mass) in self.batches.cells() {
            let count = batches * self.batch;
            while room > level.saturating_sub(count) {
                room -= 1;
                excess += self.queue.tail(room);
            }
            sum += mass * (excess + count.saturating_sub(level) as f64);
        }
        sum
    }
}
