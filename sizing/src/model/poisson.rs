/// Bounds time and memory. Up to a mean of 170 million, each count has a cell of its own.
const MAX_CELLS: u64 = 1 << 18;

/// The Poisson distribution within ten standard deviations of its mean.
///
/// A cell is a run of neighbouring counts, taken as the highest so that grouping can only round a size up.
pub(super) struct Poisson {
    /// The count of the first cell.
    pub(super) first: u64,
    /// The step from one cell to the next.
    pub(super) width: u64,
    /// Never empty.
    pub(super) masses: Vec<f64>,
}

impl Poisson {
    pub(super) fn new(mean: f64) -> Self {
        // The constant covers the long right tail of a small mean.
        let reach = 10.0 * mean.sqrt() + 30.0;
        let (low, high) = ((mean - reach).max(0.0) as u64, (mean + reach) as u64);
        let width = (high - low).div_ceil(MAX_CELLS).max(1);

        // Weights relative to the first cell, normalised afterwards: e^(−mean) itself would underflow.
        let mut masses = vec![0.0; ((high - low) / width) as usize + 1];
        let (mut weight, mut total, mut next) = (1.0, 0.0, low as f64);
        for mass in &mut masses {
            *mass = weight;
            total += weight;
            next += width as f64;
            // From the centre of this cell to the next, the mass changes by mean / count at each step.
            weight *= if width == 1 { mean / next } else { (mean / next).powf(width as f64) };
        }
        let scale = total.recip();
        masses.iter_mut().for_each(|mass| *mass *= scale);
        Self { first: low.saturating_add(width - 1), width, masses }
    }

    /// Each count and its probability.
    pub(super) fn cells(&self) -> impl Iterator<Item = (u64, f64)> {
        let count = |cell: usize| self.first.saturating_add(cell as u64 * self.width);
        self.masses.iter().enumerate().map(move |(cell, &mass)| (count(cell), mass))
    }
}
