//! Keeps binary rounding from showing in figures that people state in decimal.

/// Rounds up to a whole number, saturating. 1.1 × 50 is 55, although in binary it is slightly more.
pub(crate) fn round_up(value: f64) -> u64 {
    let nearest = value.round();
    let is_whole = (value - nearest).abs() <= 2.0 * f64::EPSILON * value;
    (if is_whole { nearest } else { value.ceil() }) as u64
}

/// The nearest probability of fifteen decimals, so that 99.9 / 100 is 0.999 and 1 − 0.999 is 0.001.
pub(crate) fn decimal_probability(value: f64) -> f64 {
    (value * 1e15).round() / 1e15
}
