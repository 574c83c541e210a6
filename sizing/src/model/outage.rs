//! The backlog when an outage ends: the queue it found, plus the Poisson arrivals while it lasted.

use super::Occupancy;

/// Bounds time and memory. Up to 170 million expected arrivals, each count has a cell of its own.
const MAX_CELLS: u64 = 1 << 18;

/// The smallest n with P(N + arrivals ≤ n) ≥ `percentile`, for 0 ≤ `expected_arrivals` ≤ 10¹⁵.
pub(crate) fn backlog(queue: &Occupancy, expected_arrivals: f64, percentile: f64) -> u64 {
    let cells = poisson_cells(expected_arrivals);
    super::quantile(cells[0].count, percentile, |n| {
        let overflows = |cell: &Cell| n.checked_sub(cell.count).map_or(1.0, |room| queue.tail(room));
        cells.iter().map(|cell| cell.probability * overflows(cell)).sum()
    })
}

/// A run of neighbouring counts, taken as the highest of them so that grouping can only round a size up.
struct Cell {
    count: u64,
    probability: f64,
}

/// The Poisson distribution within ten standard deviations of its mean, in rising order. Never empty.
fn poisson_cells(mean: f64) -> Vec<Cell> {
    // The constant covers the long right tail of a small mean.
    let reach = 10.0 * mean.sqrt() + 30.0;
    let (first, last) = ((mean - reach).max(0.0) as u64, (mean + reach) as u64);
    let width = (last - first).div_ceil(MAX_CELLS);

    // Weights relative to the first cell, normalised afterwards: e^(−mean) itself would underflow.
    let mut cells = Vec::new();
    let mut weight = 1.0;
    for start in (first..=last).step_by(width as usize) {
        cells.push(Cell { count: start + width - 1, probability: weight });
        // From the centre of this cell to the next, the mass changes by mean / count at each step.
        weight *= (mean / (start + width) as f64).powf(width as f64);
    }
    let total: f64 = cells.iter().map(|cell| cell.probability).sum();
    for cell in &mut cells {
        cell.probability /= total;
    }
    cells
}
