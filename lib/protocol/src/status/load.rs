//! Load as the broker measures it, and what it sheds.

use serde::{Deserialize, Serialize};

/// A queue's traffic. The spreads cover the last one to two minutes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Measured {
    /// The messages offered per second just now, those that are shed or refused included.
    pub arrival_rate: f64,
    /// The work that they ask for, as a share of what its consumers or its pool can do.
    pub load: Option<f64>,
    /// The variance of the arrivals in a tenth of a second, over their mean. Poisson traffic has 1.
    pub burstiness: Option<f64>,
    /// The arrival rate of each tenth of a second.
    pub rates: Option<Spread>,
    /// The length of a payload.
    pub message_bytes: Option<Spread>,
    /// The depth that an arrival finds.
    pub depth: Option<Spread>,
    /// A consumer's work on a message, without the wait in its prefetch buffer.
    pub service_seconds: Option<Spread>,
    /// The time from a message's acceptance until it is given to a consumer.
    pub wait_seconds: Option<Spread>,
}

/// How a quantity is distributed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Spread {
    /// How many values there are.
    pub samples: u64,
    /// Their mean.
    pub mean: f64,
    /// Their standard deviation.
    pub deviation: f64,
    /// Their median.
    pub p50: f64,
    /// Their 99th percentile.
    pub p99: f64,
    /// The greatest.
    pub max: f64,
}

/// A queue's shedding policy, and what it does just now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct SheddingStatus {
    /// `random` or `semantic`.
    pub policy: String,
    /// Whether it only counts.
    pub dry_run: bool,
    /// Whether the plan drops any arrivals.
    pub active: bool,
    /// The plan in words, such as `keeping speed ≥ 25, dropping 20%`.
    pub plan: String,
    /// The share of arrivals that the plan keeps.
    pub kept_share: f64,
    /// The delay that it holds.
    pub max_delay_seconds: Option<f64>,
    /// The most deliveries that it lets be unacknowledged just now.
    pub in_flight_cap: u64,
    /// What a dry run would have dropped since the broker started.
    pub would_shed: u64,
    /// Under random drop without a key: with 99% confidence, the weights acknowledged since the broker started
    /// add up to the number of messages that they stand for, give or take this share.
    pub count_error: Option<f64>,
    /// Under semantic drop, the lowest first.
    pub bands: Vec<BandStatus>,
}

/// The messages of about one utility.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct BandStatus {
    /// From 0 to 15.
    pub band: u8,
    /// Their utility, unless the table has changed and no longer has this band.
    pub utility: Option<f64>,
    /// How many were shed.
    pub shed: u64,
    /// How many a dry run would have dropped since the broker started.
    pub would_shed: u64,
}

/// Queues that share one capacity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct PoolStatus {
    /// Its name.
    pub name: String,
    /// Its queues' names.
    pub queues: Vec<String>,
    /// `utility`, `accuracy` or `throughput`.
    pub objective: String,
    /// How many messages it works on at once.
    pub servers: u64,
    /// If it is a link, the bytes a second that its queues' channels share.
    pub bandwidth_bytes: Option<u64>,
    /// The share of its capacity that may be used.
    pub headroom: f64,
    /// The work that is offered, as a share of its capacity.
    pub load: f64,
    /// The part of that which may not be shed.
    pub lossless_load: f64,
    /// Whether the plan drops any arrivals.
    pub shedding: bool,
    /// Under `accuracy`, the bound on the relative error of a window's sum or count, with 99% confidence.
    pub relative_error: Option<f64>,
}
