//! Cuts a numeric range at round numbers, so that a predicate reads `≥ 25` and not `≥ 24.9023`.

/// The low ends of about `most` cells that cover `from..to`, rising. Whole bounds give whole cuts.
pub(super) fn low_ends(from: f64, to: f64, most: usize) -> Vec<f64> {
    let finest = if from.fract() == 0.0 && to.fract() == 0.0 { 1.0 } else { 1e-300 };
    let least_width = (to / most as f64 - from / most as f64).max(finest);
    let exponent = least_width.log10().floor() as i32;
    let power = 10.0_f64.powi(exponent.abs());
    // 3 / 10 is the float nearest to 0.3, and 3 × 0.1 is not.
    let scaled = |units: f64| if exponent < 0 { units / power } else { units * power };
    let step = [1.0, 2.0, 5.0].into_iter().find(|&step| scaled(step) >= least_width).unwrap_or(10.0);

    let first = (from / scaled(step)).floor();
    let mut ends = vec![from];
    for cut in (1..=most).map(|number| scaled((first + number as f64) * step)) {
        if cut < to && ends.last().is_some_and(|&last| cut > last) {
            ends.push(cut);
        }
    }
    ends
}
