//! Estimates that forget.

use std::time::Duration;

use crate::time::Time;

/// What is left of an observation after a while, if it fades by 1/e in each `memory`.
pub(super) fn fading(age: Duration, memory: Duration) -> f64 {
    (-age.div_duration_f64(memory)).exp()
}

/// Events per second.
#[derive(Debug, Default)]
pub(super) struct Rate {
    level: f64,
    as_of: Time,
}

impl Rate {
    /// Longer would be steadier, but would go on shedding for longer after an overload.
    const MEMORY: Duration = Duration::from_millis(300);

    pub(super) fn add(&mut self, count: u64, now: Time) {
        if self.as_of != now {
            (self.level, self.as_of) = (self.at(now), now);
        }
        self.level += count as f64 / Self::MEMORY.as_secs_f64();
    }

    pub(super) fn at(&self, now: Time) -> f64 {
        self.level * fading(now.since(self.as_of), Self::MEMORY)
    }
}

/// The mean of about the last second's values, or of the last few if there were fewer.
#[derive(Debug, Default)]
pub(super) struct Mean {
    sum: f64,
    count: f64,
    as_of: Time,
}

impl Mean {
    const MEMORY: Duration = Duration::from_secs(1);
    const FEW: f64 = 16.0;
    /// A consumer's first answer says little, since it may acknowledge before it works.
    const ENOUGH: f64 = 3.0;

    /// Adds so many values with this sum.
    pub(super) fn add(&mut self, sum: f64, count: u64, now: Time) {
        if self.as_of != now {
            let kept = fading(now.since(self.as_of), Self::MEMORY).max(Self::FEW / self.count).min(1.0);
            (self.sum, self.count, self.as_of) = (self.sum * kept, self.count * kept, now);
        }
        self.sum += sum;
        self.count += count as f64;
    }

    pub(super) fn get(&self) -> Option<f64> {
        (self.count >= Self::ENOUGH).then(|| self.sum / self.count)
    }
}
