//! Plots of shares from 0 to 1. A *place* on the other axis also runs from 0 to 1, and ticks give it meaning.

pub(crate) mod figure;
pub(crate) mod svg;
pub(crate) mod terminal;

/// One for each column of a terminal plot.
pub(crate) const SAMPLES: usize = 73;

/// A place and its label.
pub(crate) type Tick = (f64, String);

pub(crate) fn place_of_sample(sample: usize) -> f64 {
    sample as f64 / (SAMPLES - 1) as f64
}
