/// Writes a count with thousands separators: `4,409,100`.
#[doc(hidden)]
pub fn format_count(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", format_count(count / 1000), count % 1000),
    }
}

/// Writes a number to twelve significant digits, which hides binary noise, with an exponent only when
/// it is very large or very small: `0.333`, `1000`, `1e300`.
#[doc(hidden)]
pub fn format_number(value: f64) -> String {
    let rounded = format!("{value:.11e}").parse().unwrap_or(value);
    if rounded == 0.0 || (1e-6..1e15).contains(&rounded.abs()) {
        format!("{rounded}")
    } else {
        format!("{rounded:e}")
    }
}

/// Writes a measured number, whose later digits are noise, to three of them: `800`, `12.3`, `0.0456`.
#[doc(hidden)]
pub fn format_measured(value: f64) -> String {
    format_number(format!("{value:.2e}").parse().unwrap_or(value))
}
