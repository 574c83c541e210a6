use std::time::Duration;

use crate::units::format_duration;

/// The mean delays of a use that finds its object in RAM, and of one that does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delays {
    /// The delay of a hit.
    pub memory: Duration,
    /// The whole delay of a miss, not only what loading adds.
    pub load: Duration,
}

/// What a target delay asks of the window.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Requirement {
    /// Loading at every use is fast enough.
    AnyWindow,
    /// At least this share of the uses, above 0 and at most 1, must be hits.
    HitRate(f64),
}

/// Why no window meets a target delay.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Unreachable {
    /// Even a hit takes longer than the target.
    #[error("it is below the memory delay, so even 100% hits give {}", format_duration(*.best_delay))]
    #[non_exhaustive]
    BelowMemoryDelay {
        /// The lower of the two delays.
        best_delay: Duration,
    },
    /// Too many uses miss at any window.
    #[error(
        "it needs {:.2}% hits, but no window gives more than {:.2}%, a mean delay of {}",
        // Rounded apart, so that a near miss never reads as a tie.
        (.required_hit_rate * 1e4).ceil() / 100.0,
        (.best_hit_rate * 1e4).floor() / 100.0,
        format_duration(*.best_delay)
    )]
    #[non_exhaustive]
    TooFewHits {
        /// The hit rate that the target needs.
        required_hit_rate: f64,
        /// The hit rate of the longest window.
        best_hit_rate: f64,
        /// The mean delay at that hit rate.
        best_delay: Duration,
    },
}

impl Delays {
    /// The delays of a hit and of a miss.
    pub fn new(memory: Duration, load: Duration) -> Self {
        Self { memory, load }
    }

    /// The mean delay when `hit_rate`, from 0 to 1, of the uses are hits.
    pub fn mean(&self, hit_rate: f64) -> Duration {
        let seconds = hit_rate * self.memory.as_secs_f64() + (1.0 - hit_rate) * self.load.as_secs_f64();
        Duration::try_from_secs_f64(seconds).unwrap_or(self.load)
    }

    /// The hit rate at which the mean delay is `target`.
    pub fn requirement(&self, target: Duration) -> Result<Requirement, Unreachable> {
        if target >= self.load {
            return Ok(Requirement::AnyWindow);
        }
        if target < self.memory {
            return Err(Unreachable::BelowMemoryDelay { best_delay: self.memory.min(self.load) });
        }
        let saving = |delay: Duration| (self.load - delay).as_nanos() as f64;
        Ok(Requirement::HitRate(saving(target) / saving(self.memory)))
    }

    /// As [`requirement`](Self::requirement), for traffic in which no window exceeds `best_hit_rate`.
    pub fn requirement_within(
        &self,
        target: Duration,
        best_hit_rate: f64,
    ) -> Result<Requirement, Unreachable> {
        let best_delay = self.mean(best_hit_rate);
        match self.requirement(target)? {
            Requirement::HitRate(required_hit_rate) if required_hit_rate > best_hit_rate => {
                Err(Unreachable::TooFewHits { required_hit_rate, best_hit_rate, best_delay })
            }
            requirement => Ok(requirement),
        }
    }
}

impl Requirement {
    /// The share of the uses that must be hits, from 0 to 1.
    pub fn hit_rate(self) -> f64 {
        match self {
            Self::AnyWindow => 0.0,
            Self::HitRate(hit_rate) => hit_rate,
        }
    }
}

impl Unreachable {
    /// The lowest target that could be met.
    pub fn best_delay(self) -> Duration {
        match self {
            Self::BelowMemoryDelay { best_delay } | Self::TooFewHits { best_delay, .. } => best_delay,
        }
    }
}
