use std::fmt;
use std::time::Duration;

use serde::Serialize;

/// The window that a [`WindowTuner`](super::WindowTuner) chose, and the measurements behind it.
/// A figure is `None` until there is something to compute it from.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// How long to keep an idle object in RAM. Always within the tuner's limits.
    pub window: Duration,
    /// The hit rate that the target needs, from 0 to 1. Also `None` when even 100% is too few.
    pub required_hit_rate: Option<f64>,
    /// The share of recent uses that this window would have made hits.
    pub expected_hit_rate: Option<f64>,
    /// The recent mean delay of a hit.
    pub memory_delay: Option<Duration>,
    /// The recent mean delay of a miss.
    pub load_delay: Option<Duration>,
    /// The mean delay at the expected hit rate.
    pub expected_delay: Option<Duration>,
    /// Whether this window meets the target.
    pub outlook: Outlook,
}

/// Whether a window meets the target delay. It is written and serialized in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outlook {
    /// Too few gaps or loads have been seen, so the window is the starting one.
    Measuring,
    /// The window is the smallest that meets the target.
    Met,
    /// No window within the limits meets the target. This one is the smallest that gets
    /// [nearly all](super::NEARLY_ALL) of the hits that the longest would.
    Unreachable,
}

impl fmt::Display for Outlook {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Measuring => "measuring",
            Self::Met => "met",
            Self::Unreachable => "unreachable",
        })
    }
}
