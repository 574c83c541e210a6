use std::time::Duration;

use super::MAX_CV;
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
        "utilization ρ = {}/s × {} = {} is not below 1, so the queue grows without end and no buffer is \
         large enough; lower the rate below {}/s or shorten the service time",
        format_number(*.rate),
        format_duration(*.service_time),
        format_number(.rate * .service_time.as_secs_f64()),
        format_number(.service_time.as_secs_f64().recip())
    )]
    Overloaded {
        /// Messages per second.
        rate: f64,
        /// The mean time to serve one.
        service_time: Duration,
    },
    /// The outage brings more messages than can be counted exactly.
    #[error(
        "the outage brings {messages:.1e} messages, more than any queue holds; shorten it or lower the rate"
    )]
    OutageTooLong {
        /// The arrivals expected during the outage.
        messages: f64,
    },
}

impl SizingError {
    /// The parameter at fault, spelled as in a queue's `sizing` table: `rate`, `service_time`,
    /// `message_size`, `cv`, `percentile`, `burst` or `outage`.
    pub fn parameter(&self) -> &'static str {
        match self {
            Self::Rate(_) | Self::Overloaded { .. } => "rate",
            Self::ServiceTime => "service_time",
            Self::MessageSize => "message_size",
            Self::Cv(_) => "cv",
            Self::Percentile(_) => "percentile",
            Self::Burst(_) => "burst",
            Self::OutageTooLong { .. } => "outage",
        }
    }
}
