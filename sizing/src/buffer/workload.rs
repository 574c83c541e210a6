use std::time::Duration;

use serde::{Serialize, Serializer};

use super::{BufferSize, SizingError};
use crate::units;

/// The largest coefficient of variation that can be sized. The exact model's work grows as its fourth power.
pub const MAX_CV: f64 = 20.0;

/// Closer to 1 than this, the gap is mostly the rounding of rate × service time.
const MAX_UTILIZATION: f64 = 1.0 - 1e-12;
/// Keeps counts within the integers that an `f64` holds exactly.
const MAX_OUTAGE_MESSAGES: f64 = 1e15;

/// The traffic a queue carries and the outage it must survive: Poisson arrivals, served one at a time.
///
/// Nothing is checked until [`size`](Self::size).
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Workload {
    /// Mean arrivals per second.
    pub rate: f64,
    /// Mean time to serve one message.
    #[serde(rename = "service_seconds", serialize_with = "seconds")]
    pub service_time: Duration,
    /// Mean payload, in bytes.
    #[serde(rename = "message_bytes")]
    pub message_size: u64,
    /// Standard deviation of the service time over its mean.
    pub cv: f64,
    /// The share of the time that the size must suffice. Always a fraction in a [`BufferSize`].
    pub percentile: f64,
    /// The factor on the percentile that allows for bursts.
    pub burst: f64,
    /// The longest time without a consumer.
    #[serde(rename = "outage_seconds", serialize_with = "seconds")]
    pub outage: Duration,
}

impl Workload {
    /// `rate` messages a second of `message_size` bytes, with cv 1, percentile 0.99, burst 3 and no outage.
    pub fn new(rate: f64, service_time: Duration, message_size: u64) -> Self {
        Self {
            rate,
            service_time,
            message_size,
            cv: 1.0,
            percentile: 0.99,
            burst: 3.0,
            outage: Duration::ZERO,
        }
    }

    /// Sets how much service times vary: 0 is constant, 1 exponential, and any other value up to
    /// [`MAX_CV`] a gamma distribution.
    #[must_use]
    pub fn cv(self, cv: f64) -> Self {
        Self { cv, ..self }
    }

    /// Sets the percentile, as a fraction (0.99) or a percentage (99).
    #[must_use]
    pub fn percentile(self, percentile: f64) -> Self {
        Self { percentile, ..self }
    }

    /// Sets the burst factor, 1 or more. It does not apply to the outage, which averages bursts out.
    #[must_use]
    pub fn burst(self, burst: f64) -> Self {
        Self { burst, ..self }
    }

    /// Sets the outage to survive.
    #[must_use]
    pub fn outage(self, outage: Duration) -> Self {
        Self { outage, ..self }
    }

    /// Sizes the buffer, in bounded time and memory whatever the parameters.
    pub fn size(&self) -> Result<BufferSize, SizingError> {
        self.checked().map(BufferSize::of)
    }

    pub(super) fn utilization(&self) -> f64 {
        // Whole nanoseconds are exact where 0.001 s is not.
        self.rate * self.service_time.as_nanos() as f64 / 1e9
    }

    pub(super) fn outage_arrivals(&self) -> f64 {
        self.rate * self.outage.as_secs_f64()
    }

    /// A copy within the models' domain, with the percentile as a fraction.
    fn checked(&self) -> Result<Self, SizingError> {
        let Self { rate, service_time, cv, burst, .. } = *self;
        let require = |holds: bool, error| if holds { Ok(()) } else { Err(error) };
        require(rate.is_finite() && rate > 0.0, SizingError::Rate(rate))?;
        require(!service_time.is_zero(), SizingError::ServiceTime)?;
        require(self.message_size > 0, SizingError::MessageSize)?;
        require((0.0..=MAX_CV).contains(&cv), SizingError::Cv(cv))?;
        require(burst.is_finite() && burst >= 1.0, SizingError::Burst(burst))?;
        let percentile = units::percentile(self.percentile).map_err(SizingError::Percentile)?;
        require(self.utilization() <= MAX_UTILIZATION, SizingError::Overloaded { rate, service_time })?;
        let messages = self.outage_arrivals();
        require(messages <= MAX_OUTAGE_MESSAGES, SizingError::OutageTooLong { messages })?;
        Ok(self.clone().percentile(percentile))
    }
}

fn seconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}
