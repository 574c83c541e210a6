use std::time::Duration;

use super::UnitError;
use super::quantity::{Dimension, trimmed};

const SECOND: u64 = 1_000_000_000;

const TIME: Dimension = Dimension {
    scale,
    expected: "a duration; write a plain number and a unit, such as \"1ms\" or \"15m\"",
    examples: ["ms", "s"],
    known: "ns, us, ms, s, m, h or d",
    range: "1ns to 213503d",
};

fn scale(unit: &str) -> Option<u64> {
    Some(match unit {
        "ns" => 1,
        // The micro sign and the Greek letter look alike, and keyboards offer either.
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" | "sec" | "secs" | "second" | "seconds" => SECOND,
        "m" | "min" | "mins" | "minute" | "minutes" => 60 * SECOND,
        "h" | "hr" | "hour" | "hours" => 3_600 * SECOND,
        "d" | "day" | "days" => 86_400 * SECOND,
        _ => return None,
    })
}

/// Reads a duration such as `13.11ms`, `15m`, `1h30m` or `90d`, to the nearest nanosecond.
///
/// The result fits 64 bits of nanoseconds (584 years), so adding it to the present time does not overflow.
pub fn parse_duration(text: &str) -> Result<Duration, UnitError> {
    u64::try_from(TIME.parse_sum(text)?).map(Duration::from_nanos).map_err(|_| TIME.out_of_range(text))
}

/// Writes a duration in the form [`parse_duration`] reads: `13.11ms`, `15m`, `7m30s`.
///
/// It is rounded to three decimals below a minute and to whole seconds from there.
pub fn format_duration(duration: Duration) -> String {
    let nanos = duration.as_nanos();
    let decimal = |scale: f64, unit: &str| format!("{}{unit}", trimmed(nanos as f64 / scale, 3));
    match nanos {
        0 => "0s".into(),
        1..1_000 => decimal(1.0, "ns"),
        1_000..1_000_000 => decimal(1e3, "us"),
        1_000_000..1_000_000_000 => decimal(1e6, "ms"),
        1_000_000_000..60_000_000_000 => decimal(1e9, "s"),
        _ => compound((nanos + 500_000_000) / 1_000_000_000),
    }
}

fn compound(seconds: u128) -> String {
    [(seconds / 86_400, 'd'), (seconds / 3_600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')]
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect()
}
