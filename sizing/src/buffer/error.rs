use std::time::Duration;

use super::{MAX_BATCH, MAX_CV, MAX_SERVERS};
use crate::units::{UnitError, format_duration, format_number};

/// Why a workload cannot be sized. The text gives the cause and the fix, and
/// [`parameter`](Self::parameter) lets the caller name the place.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum SizingError {
    /// The rate is not a positive, finite number.
    #[error("{} is not a usable rate; give the messages per second, above 0, such as 333.3", format_number(*.0))]
    Rate(f64),
    /// The service time is zero.
    #[error("the service time is zero; give the mean time a consumer spends on a message, such as \"1ms\"")]
    ServiceTime,
    /// The message size is zero.
    #[error("the message size is zero; give the mean size of a payload, such as \"512B\"")]
    MessageSize,
    /// The coefficient of variation is outside 0 to [`MAX_CV`].
    #[error(
        "{} is not a usable cv; give the standard deviation of the service time divided by its mean, \
         from 0 (constant) through 1 (exponential) to {MAX_CV}",
        format_number(*.0)
    )]
    Cv(f64),
    /// The percentile is out of range.
    #[error(transparent)]
    Percentile(UnitError),
    /// The burst factor is below 1 or not finite.
    #[error("{} is not a usable burst factor; give 1 (no allowance) or more, such as 3", format_number(*.0))]
    Burst(f64),
    /// Messages arrive at least as fast as they are served, so no buffer is large enough.
    #[error(
        "utilization ρ = {}/s × {}{} = {} is not below 1, so the queue grows without end and no buffer is \
         large enough; lower the rate below {}/s, shorten the service time or add consumers",
        format_number(*.rate),
        format_duration(*.service_time),
        if *.servers > 1 { format!(" / {} consumers", .servers) } else { String::new() },
        format_number(.rate * .service_time.as_secs_f64() / f64::from(*.servers)),
        format_number(f64::from(*.servers) / .service_time.as_secs_f64())
    )]
    #[non_exhaustive]
    Overloaded {
        /// Messages per second.
        rate: f64,
        /// The mean time to serve one.
        service_time: Duration,
        /// The consumers that share the load.
        servers: u32,
    },
    /// The number of consumers is outside 1 to [`MAX_SERVERS`].
    #[error("{0} is not a usable number of consumers; give 1 to {MAX_SERVERS}")]
    Servers(u32),
    /// The batch is outside 1 to [`MAX_BATCH`].
    #[error("{0} is not a usable batch; give the messages that arrive together, from 1 to {MAX_BATCH}")]
    Batch(u32),
    /// The capacity leaves a consumer without a message.
    #[error(
        "a capacity of {capacity} is too small, as it includes the messages in service; give {servers} or more"
    )]
    #[non_exhaustive]
    Capacity {
        /// The capacity given.
        capacity: u64,
        /// The number of consumers.
        servers: u32,
    },
    /// The queue reaches more depths than a model can list.
    #[error(
        "at this load the queue fills over 4 million places, more than can be modelled; give a smaller capacity"
    )]
    CapacityTooLarge,
    /// A bounded queue is offered over a hundred times what it can serve.
    #[error(
        "utilization ρ = {} is above 100, so over 99% of the messages are refused at any capacity; \
         lower the rate or add consumers",
        format_number(*.utilization)
    )]
    #[non_exhaustive]
    Swamped {
        /// The load offered to each consumer.
        utilization: f64,
    },
    /// A bounded queue has an outage, and no spare capacity to work it off.
    #[error(
        "utilization ρ = {} is not below 1, so the queue never catches up after an outage; \
         leave the outage out, lower the rate or add consumers",
        format_number(*.utilization)
    )]
    #[non_exhaustive]
    NeverCatchesUp {
        /// The load offered to each consumer.
        utilization: f64,
    },
    /// The measured service times cannot be used, for the reason given.
    #[error("{0}")]
    ServiceTimes(&'static str),
    /// There is no exact model, and a simulation would not settle in reasonable time.
    #[error(
        "there is no exact model of this cv with several consumers, or with batches and a capacity, and a \
         simulation at this load and percentile needs {messages:.0e} messages; give cv 1, which is exact, \
         or lower the load or the percentile"
    )]
    #[non_exhaustive]
    NoModel {
        /// The length of a run that could be trusted.
        messages: f64,
    },
    /// The outage brings more messages than can be counted exactly.
    #[error(
        "the outage brings {messages:.1e} messages, more than any queue holds; shorten it or lower the rate"
    )]
    #[non_exhaustive]
    OutageTooLong {
        /// The arrivals expected during the outage.
        messages: f64,
    },
}

impl SizingError {
    /// The parameter at fault, spelled as in a queue's `sizing` table: `rate`, `service_time`,
    /// `message_size`, `cv`, `percentile`, `burst`, `outage`, `servers`, `batch`, `capacity` or
    /// `service_times`.
    pub fn parameter(&self) -> &'static str {
        match self {
            Self::Rate(_) | Self::Overloaded { .. } | Self::Swamped { .. } => "rate",
            Self::ServiceTime => "service_time",
            Self::MessageSize => "message_size",
            Self::Cv(_) | Self::NoModel { .. } => "cv",
            Self::Percentile(_) => "percentile",
            Self::Burst(_) => "burst",
            Self::OutageTooLong { .. } | Self::NeverCatchesUp { .. } => "outage",
            Self::Servers(_) => "servers",
            Self::Batch(_) => "batch",
            Self::Capacity { .. } | Self::CapacityTooLarge => "capacity",
            Self::ServiceTimes(_) => "service_times",
        }
    }
}
