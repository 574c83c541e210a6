use super::UnitError;
use super::quantity::check_length;
use crate::rounding::decimal_probability;

/// Twelve nines. Beyond it an `f64` holds too few digits of the remaining risk.
const HIGHEST: f64 = 0.999_999_999_999;

/// Reads a percentile written `99`, `99%`, `p99` or `0.99`, and returns it as a fraction.
pub fn parse_percentile(text: &str) -> Result<f64, UnitError> {
    check_length(text)?;
    if text.contains(',') {
        return Err(UnitError::Comma { text: text.into() });
    }
    let unusable = || UnitError::Percentile { text: format!("{text:?}") };
    let number = |digits: &str| digits.trim().parse::<f64>().map_err(|_| unusable());
    let bare = text.trim();
    match bare.strip_suffix('%').or_else(|| bare.strip_prefix(['p', 'P'])) {
        Some(percentage) => usable(number(percentage)? / 100.0).ok_or_else(unusable),
        None => percentile(number(bare)?),
    }
}

/// Takes a number below 1 as a fraction and one above 1 as a percentage, and returns the fraction.
pub fn percentile(value: f64) -> Result<f64, UnitError> {
    if value == 1.0 {
        return Err(UnitError::AmbiguousPercentile);
    }
    let fraction = if value < 1.0 { value } else { value / 100.0 };
    usable(fraction).ok_or_else(|| UnitError::Percentile { text: super::format_number(value) })
}

fn usable(fraction: f64) -> Option<f64> {
    let fraction = decimal_probability(fraction);
    (fraction > 0.0 && fraction <= HIGHEST).then_some(fraction)
}
