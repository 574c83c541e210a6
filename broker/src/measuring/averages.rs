//! Estimates that forget.

use std::time::Duration;

use crate::time::Time;

/// What is left of an observation after a while, if it fades by 1/e in each `memory`.
pub(crate) fn fading(age: Duration, memory: Duration) -> f64 {
    (-age.div_duration_f64(memory)).exp()
}

/// Events per second.
#[derive(Debug)]
pub(crate) struct Rate {
    level: f64,
    as_of: Time,
    memory: Duration,
}

impl Default for Rate {
    fn default() -> Self {
        Self { level: 0.0, as_of: Time::default(), memory: Self::LEAST_MEMORY }
    }
}

impl Rate {
    /// Longer would be steadier, but would go on shedding for longer after an overload.
    const LEAST_MEMORY: Duration = Duration::from_millis(300);

    pub(crate) fn add(&mut self, count: u64, now: Time) {
        if self.as_of != now {
            (self.level, self.as_of) = (self.at(now), now);
        }
        self.level += count as f64 / self.memory.as_secs_f64();
    }

    pub(crate) fn at(&self, now: Time) -> f64 {
        self.level * fading(now.since(self.as_of), self.memory)
    }

    /// Makes it remember for at least this long.
    pub(crate) fn span(&mut self, memory: Duration, now: Time) {
        (self.level, self.as_of, self.memory) = (self.at(now), now, memory.max(Self::LEAST_MEMORY));
    }
}

/// The mean of about the last second's values, or of the last few if there were fewer.
#[derive(Debug, Default)]
pub(crate) struct Mean {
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
    pub(crate) fn add(&mut self, sum: f64, count: u64, now: Time) {
        if self.as_of != now {
            let kept = fading(now.since(self.as_of), Self::MEMORY).max(Self::FEW / self.count).min(1.0);
            (self.sum, self.count, self.as_of) = (self.sum * kept, self.count * kept, now);
        }
        self.sum += sum;
        self.count += count as f64;
    }

    pub(crate) fn get(&self) -> Option<f64> {
        (self.count >= Self::ENOUGH).then(|| self.sum / self.count)
    }
}

/// A mean of seconds that a single pause, such as a garbage collection, does not upset. Pauses that recur count.
#[derive(Debug, Default)]
pub(super) struct Usual {
    mean: Mean,
    /// The last value that stood out, and when.
    pause: (f64, Time),
}

impl Usual {
    /// A value stands out if it is so many times the mean.
    const OUTLIER: f64 = 10.0;
    const RECURS_WITHIN: Duration = Duration::from_secs(5);

    /// Adds so many values with this sum.
    pub(super) fn add(&mut self, span: Duration, count: u64, now: Time) {
        let mut sum = span.as_secs_f64();
        if let Some(most) =
            self.get().map(|mean| Self::OUTLIER * mean * count as f64).filter(|&most| sum > most)
        {
            let (earlier, then) = std::mem::replace(&mut self.pause, (sum, now));
            sum = sum.min(if now.since(then) < Self::RECURS_WITHIN { most.max(earlier) } else { most });
        }
        self.mean.add(sum, count, now);
    }

    pub(super) fn get(&self) -> Option<f64> {
        self.mean.get()
    }
}
