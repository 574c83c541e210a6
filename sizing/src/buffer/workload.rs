use std::time::Duration;

use serde::{Serialize, Serializer};

use super::{BufferSize, ServiceTimes, SizingError};
use crate::model::{Service, System};
use crate::units;

/// The largest coefficient of variation that can be sized. The exact model's work grows as its fourth power.
pub const MAX_CV: f64 = 20.0;
/// The most consumers that can be sized.
pub const MAX_SERVERS: u32 = 1_000_000;
/// The largest batch that can be sized.
pub const MAX_BATCH: u32 = 10_000;

/// A bounded queue is sized up to this load. Beyond it, the queue is simply always full.
const MAX_BOUNDED_UTILIZATION: f64 = 100.0;
/// Closer to 1 than this, the gap is mostly the rounding of rate × service time.
const MAX_UTILIZATION: f64 = 1.0 - 1e-12;
/// Keeps counts within the integers that an `f64` holds exactly.
const MAX_OUTAGE_MESSAGES: f64 = 1e15;

/// The traffic a queue carries and the outage it must survive: Poisson arrivals, served in order.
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
    /// Consumers that each serve one message at a time.
    pub servers: u32,
    /// Messages that arrive together. `rate` still counts messages.
    pub batch: u32,
    /// The most messages that the queue holds, those in service included. It refuses the rest.
    pub capacity: Option<u64>,
    /// The measured shape of the service time, scaled to `service_time`. It takes the place of `cv`.
    #[serde(skip)]
    pub service_times: Option<ServiceTimes>,
}

impl Workload {
    /// `rate` messages a second of `message_size` bytes, with cv 1, percentile 0.99, burst 3 and no outage,
    /// arriving singly for one consumer.
    pub fn new(rate: f64, service_time: Duration, message_size: u64) -> Self {
        Self {
            rate,
            service_time,
            message_size,
            cv: 1.0,
            percentile: 0.99,
            burst: 3.0,
            outage: Duration::ZERO,
            servers: 1,
            batch: 1,
            capacity: None,
            service_times: None,
        }
    }

    /// Sets how much service times vary: 0 is constant, 1 exponential, and any other value up to
    /// [`MAX_CV`] a gamma distribution.
    #[must_use]
    pub fn cv(self, cv: f64) -> Self {
        Self { cv, service_times: None, ..self }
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

    /// Sets the number of consumers, up to [`MAX_SERVERS`].
    #[must_use]
    pub fn servers(self, servers: u32) -> Self {
        Self { servers, ..self }
    }

    /// Sets how many messages arrive together, up to [`MAX_BATCH`].
    #[must_use]
    pub fn batch(self, batch: u32) -> Self {
        Self { batch, ..self }
    }

    /// Bounds the queue, which then has a size even when it is overloaded.
    #[must_use]
    pub fn capacity(self, capacity: u64) -> Self {
        Self { capacity: Some(capacity), ..self }
    }

    /// Takes the mean, the cv and the whole shape of the service time from measurements.
    #[must_use]
    pub fn service_times(self, times: ServiceTimes) -> Self {
        Self { service_time: times.mean(), cv: times.cv(), service_times: Some(times), ..self }
    }

    /// Sizes the buffer, in bounded time and memory whatever the parameters.
    ///
    /// A workload that is not [exact](Self::is_exact) is simulated from a fixed seed. That takes up to a
    /// second where a formula takes a millisecond, so a caller in a hurry asks first.
    pub fn size(&self) -> Result<BufferSize, SizingError> {
        BufferSize::of(self.checked()?)
    }

    /// Whether the depth has an exact model. It has unless the cv differs from 1 and there are several
    /// consumers, or both batches and a capacity.
    pub fn is_exact(&self) -> bool {
        self.system().is_exact()
    }

    /// ρ, the load offered to each consumer: rate × service time / consumers.
    pub fn utilization(&self) -> f64 {
        // Whole nanoseconds are exact where 0.001 s is not.
        self.rate * self.service_time.as_nanos() as f64 / 1e9 / f64::from(self.servers)
    }

    pub(crate) fn system(&self) -> System<'_> {
        System {
            utilization: self.utilization(),
            service: self.service_times.as_ref().map_or(Service::Gamma(self.cv), ServiceTimes::shape),
            servers: self.servers as usize,
            batch: self.batch as usize,
            capacity: self.capacity,
        }
    }

    pub(super) fn outage_arrivals(&self) -> f64 {
        self.rate * self.outage.as_secs_f64()
    }

    /// A copy within the models' domain, with the percentile as a fraction.
    pub(crate) fn checked(&self) -> Result<Self, SizingError> {
        let Self { rate, service_time, cv, burst, servers, batch, .. } = *self;
        let require = |holds: bool, error| if holds { Ok(()) } else { Err(error) };
        require(rate.is_finite() && rate > 0.0, SizingError::Rate(rate))?;
        require(!service_time.is_zero(), SizingError::ServiceTime)?;
        require(self.message_size > 0, SizingError::MessageSize)?;
        require((0.0..=MAX_CV).contains(&cv), SizingError::Cv(cv))?;
        require(burst.is_finite() && burst >= 1.0, SizingError::Burst(burst))?;
        let percentile = units::percentile(self.percentile).map_err(SizingError::Percentile)?;
        require((1..=MAX_SERVERS).contains(&servers), SizingError::Servers(servers))?;
        require((1..=MAX_BATCH).contains(&batch), SizingError::Batch(batch))?;
        if let Some(capacity) = self.capacity {
            require(capacity >= servers.into(), SizingError::Capacity { capacity, servers })?;
        }
        let utilization = self.utilization();
        if self.capacity.is_none() {
            require(utilization <= MAX_UTILIZATION, SizingError::Overloaded { rate, service_time, servers })?;
        } else {
            require(utilization <= MAX_BOUNDED_UTILIZATION, SizingError::Swamped { utilization })?;
            let catches_up = utilization <= MAX_UTILIZATION || self.outage.is_zero();
            require(catches_up, SizingError::NeverCatchesUp { utilization })?;
        }
        let messages = self.outage_arrivals();
        require(messages <= MAX_OUTAGE_MESSAGES, SizingError::OutageTooLong { messages })?;
        Ok(self.clone().percentile(percentile))
    }
}

fn seconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}
