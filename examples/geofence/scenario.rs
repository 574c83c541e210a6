//! What is simulated, and how fast.

use std::time::Duration;

use clap::value_parser;
use mq_sizing::units::parse_duration;
use serde::{Serialize, Serializer};

/// Simulated milliseconds since the traffic began.
pub(crate) type Millis = i64;

pub(crate) const MINUTE: Millis = 60_000;
pub(crate) const HOUR: Millis = 60 * MINUTE;

#[derive(Clone, Copy, Debug, clap::Args, Serialize)]
pub(crate) struct Scenario {
    /// The size of the fleet
    #[arg(long, default_value_t = 20_973, value_name = "N", value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub(crate) vehicles: u32,
    /// How much traffic to simulate, from 1m to 7d
    #[arg(long, default_value = "10m", value_name = "TIME", value_parser = duration)]
    #[serde(rename = "simulated_seconds", serialize_with = "seconds")]
    pub(crate) duration: Duration,
    /// Simulated seconds to a real one
    // The container's shortest window is a real second. At 6, that is inside the 5 to 8 s between positions,
    // so the window that it finds is set by the traffic and not by that limit.
    #[arg(long, default_value_t = 6, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    pub(crate) speed: u32,
    /// The seed of the fences and journeys
    #[arg(long, default_value_t = 1, value_name = "N")]
    pub(crate) seed: u64,
}

impl Scenario {
    pub(crate) fn end(&self) -> Millis {
        self.duration.as_millis() as Millis
    }

    /// How long so much simulated time really takes.
    pub(crate) fn real(&self, simulated: Millis) -> Duration {
        Duration::from_millis(simulated as u64) / self.speed
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let duration = parse_duration(text).map_err(|error| error.to_string())?;
    let fits = (60..=7 * 24 * 3600).contains(&duration.as_secs());
    fits.then_some(duration).ok_or_else(|| "give from 1m to 7d".to_owned())
}

fn seconds<S: Serializer>(duration: &Duration, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_f64(duration.as_secs_f64())
}
