//! Sums that never subtract, so that small terms keep their digits.

/// For each position, the sum of the values after it, added from the small end.
pub(super) fn sums_after(values: &[f64]) -> Vec<f64> {
    let mut sums = vec![0.0; values.len()];
    for n in (1..values.len()).rev() {
        sums[n - 1] = sums[n] + values[n];
    }
    sums
}

/// The sum of the latest `width` values: a tail of the last full block, and the block being filled.
pub(super) struct SlidingSum {
    /// Before `filled`, the values of this block. From there on, sums to the end of the last one.
    slots: Vec<f64>,
    filled: usize,
    block: f64,
}

impl SlidingSum {
    pub(super) fn new(width: usize) -> Self {
        Self { slots: vec![0.0; width], filled: 0, block: 0.0 }
    }

    pub(super) fn push(&mut self, value: f64) -> f64 {
        self.slots[self.filled] = value;
        self.filled += 1;
        self.block += value;
        if let Some(earlier) = self.slots.get(self.filled) {
            return earlier + self.block;
        }
        for slot in (1..self.filled).rev() {
            self.slots[slot - 1] += self.slots[slot];
        }
        self.filled = 0;
        std::mem::take(&mut self.block)
    }

    pub(super) fn scale(&mut self, factor: f64) {
        self.slots.iter_mut().chain([&mut self.block]).for_each(|value| *value *= factor);
    }
}

/// Probabilities up to a common factor, which is changed whenever they would overflow.
pub(super) struct Weights {
    pub(super) values: Vec<f64>,
    /// Those before this have shrunk to zero, and need no more scaling.
    live: usize,
}

impl Weights {
    const CEILING: f64 = 1e100;

    pub(super) fn new() -> Self {
        Self { values: vec![1.0], live: 0 }
    }

    pub(super) fn last(&self) -> f64 {
        self.values[self.values.len() - 1]
    }

    /// Returns the factor by which all the weights have just been scaled, if they have.
    pub(super) fn push(&mut self, weight: f64) -> Option<f64> {
        self.values.push(weight);
        (weight > Self::CEILING).then(|| {
            let factor = weight.recip();
            self.values[self.live..].iter_mut().for_each(|value| *value *= factor);
            self.live += self.values[self.live..].iter().take_while(|&&value| value == 0.0).count();
            factor
        })
    }
}
