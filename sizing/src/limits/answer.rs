use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use serde::Serialize;

use crate::units::{format_bytes, format_count, format_duration, format_number};
use crate::{BufferSize, SizingError};

/// The last value of a parameter that passes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answer<T> {
    /// The value.
    pub value: T,
    /// The workload sized at that value.
    pub size: BufferSize,
    /// The neighbouring value that fails, or `None` at the end of the parameter's range.
    pub next: Option<Step<T>>,
}

/// A value that fails.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Step<T> {
    /// The value.
    pub value: T,
    /// Why it fails.
    #[serde(flatten)]
    pub miss: Miss,
}

impl<T> Answer<T> {
    /// The same answer in another unit.
    pub fn map<U>(self, convert: impl Fn(T) -> U) -> Answer<U> {
        let next = self.next.map(|step| Step { value: convert(step.value), miss: step.miss });
        Answer { value: convert(self.value), size: self.size, next }
    }
}

/// How a workload fails a budget or a target. Its text follows a subject: "it *needs 3 GiB of disk*".
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "limit", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Miss {
    /// The plan needs more RAM than there is.
    #[non_exhaustive]
    Memory {
        /// What the plan needs.
        bytes: u64,
        /// What there is.
        budget_bytes: u64,
    },
    /// The plan needs more disk than there is.
    #[non_exhaustive]
    Disk {
        /// What the plan needs.
        bytes: u64,
        /// What there is.
        budget_bytes: u64,
    },
    /// Messages arrive at least as fast as they are served.
    Overload,
    /// The outage brings more messages than can be counted.
    Uncountable,
    /// There is no exact model, and a simulation would not settle. The value may yet pass.
    Unmodelled,
    /// The mean wait is too long.
    #[non_exhaustive]
    MeanWait {
        /// The mean wait.
        seconds: f64,
    },
    /// The percentile of the wait is too long.
    #[non_exhaustive]
    Wait {
        /// That percentile.
        seconds: f64,
    },
    /// The mean drain time after the outage is too long.
    #[non_exhaustive]
    Drain {
        /// The mean drain time.
        seconds: f64,
    },
    /// Too many arrivals find the queue full.
    #[non_exhaustive]
    Blocking {
        /// Their share.
        blocking: f64,
    },
}

impl Display for Miss {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let time = |seconds: f64| {
            Duration::try_from_secs_f64(seconds).map_or_else(|_| format!("{seconds:.1e}s"), format_duration)
        };
        let over = |bytes: u64, budget: u64, resource: &str| {
            let excess = format_bytes(bytes.saturating_sub(budget));
            format!(
                "needs {} bytes of {resource}, {excess} more than the {}",
                format_count(bytes),
                format_bytes(budget)
            )
        };
        out.write_str(&match *self {
            Self::Memory { bytes, budget_bytes } => over(bytes, budget_bytes, "memory"),
            Self::Disk { bytes, budget_bytes } => over(bytes, budget_bytes, "disk"),
            Self::Overload => "leaves utilization at 1 or more, so the queue grows without end".into(),
            Self::Uncountable => "brings more messages than can be counted".into(),
            Self::Unmodelled => "is too busy to simulate, and might pass; cv 1 has an exact model".into(),
            Self::MeanWait { seconds } => format!("gives a mean wait of {}", time(seconds)),
            Self::Wait { seconds } => format!("gives a wait of {} at the percentile", time(seconds)),
            Self::Drain { seconds } => format!("takes {} to drain", time(seconds)),
            Self::Blocking { blocking } => {
                let rounded = format!("{:.3e}", blocking * 100.0).parse().unwrap_or(blocking * 100.0);
                format!("refuses {}% of the messages", format_number(rounded))
            }
        })
    }
}

/// Why a question has no answer. The text gives the cause and the fix, and [`parameter`](Self::parameter)
/// lets the caller name the place.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum LimitError {
    /// The rest of the workload cannot be sized.
    #[error(transparent)]
    Sizing(#[from] SizingError),
    /// Even the easiest value fails.
    #[error("even {easiest} the queue {miss}; {}", advice(.miss))]
    #[non_exhaustive]
    Unreachable {
        /// That value, in words.
        easiest: String,
        /// How it fails.
        miss: Miss,
    },
    /// The budget leaves out the resource that the backlog grows in.
    #[error("nothing limits the backlog, which this kind of queue keeps in {0}; say how much there is")]
    Unlimited(&'static str),
    /// A drain deadline came without an outage.
    #[error("there is no outage to catch up from; give its length, such as \"15m\"")]
    NoOutage,
    /// The target for the mean wait is zero.
    #[error("some message always waits, so the mean is never zero; give a time such as \"1ms\"")]
    NoWait,
    /// The blocking target is not from 10⁻¹⁵ to below 1.
    #[error(
        "{} is not a usable share; give one from 1e-15 to below 1, such as 1e-6 or 0.1%, since no finite \
         buffer refuses nothing",
        format_number(*.0)
    )]
    Blocking(f64),
    /// The blocking target needs a larger capacity than can be modelled.
    #[error(
        "at this load that takes millions of places, more than can be modelled; allow more blocking or add consumers"
    )]
    BlockingTooSmall,
    /// The workload has no exact model, and the blocking target is too small to simulate.
    #[error(
        "this queue has no exact model, and a simulation cannot measure blocking below 0.01%; allow that much, \
         or give cv 1, which is exact"
    )]
    BlockingTooRare,
    /// The consumers are too slow for any buffer to meet the blocking target.
    #[error(
        "the consumers serve only {}% of the arrivals, so every buffer refuses the rest; allow more blocking or add \
         consumers",
        format_number((.served * 1e6).floor() / 1e4)
    )]
    #[non_exhaustive]
    BlockingBelowOverload {
        /// The share of the arrivals that can be served.
        served: f64,
    },
}

impl LimitError {
    /// The parameter to change: one of [`SizingError::parameter`], or `memory`, `disk`, `wait`,
    /// `mean_wait`, `drain` or `blocking`.
    pub fn parameter(&self) -> &'static str {
        match self {
            Self::Sizing(error) => error.parameter(),
            Self::Unlimited(resource) => resource,
            Self::NoOutage => "outage",
            Self::NoWait => "mean_wait",
            Self::Blocking(_)
            | Self::BlockingTooSmall
            | Self::BlockingTooRare
            | Self::BlockingBelowOverload { .. } => "blocking",
            Self::Unreachable { miss, .. } => match miss {
                Miss::Memory { .. } => "memory",
                Miss::Disk { .. } => "disk",
                Miss::Overload => "rate",
                Miss::Uncountable => "outage",
                Miss::Unmodelled => "cv",
                Miss::MeanWait { .. } => "mean_wait",
                Miss::Wait { .. } => "wait",
                Miss::Drain { .. } => "drain",
                Miss::Blocking { .. } => "blocking",
            },
        }
    }
}

fn advice(miss: &Miss) -> &'static str {
    match miss {
        Miss::Memory { .. } | Miss::Disk { .. } => "give it more, or allow fewer deliveries in flight",
        Miss::Overload => "lower the rate or shorten the service time",
        Miss::Uncountable => "shorten the outage",
        _ => "relax the target",
    }
}
