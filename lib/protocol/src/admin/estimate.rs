//! The plan that a queue would have for some traffic.

use serde::{Deserialize, Serialize};

use super::Settings;
use crate::status::PlanStatus;

/// The query that takes an [`EstimateQuery`], and that [`Estimate`] answers.
pub const ESTIMATE_QUERY: &str = "estimate";

/// The traffic, in the words and units of a queue's `sizing` table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct EstimateQuery {
    /// Messages a second.
    pub rate: f64,
    /// The consumer's mean time for one, such as `1ms`.
    pub service_time: String,
    /// The mean payload, such as `512B`.
    pub message_size: String,
    /// How long the consumer may be away, such as `15m`.
    pub outage: Option<String>,
    /// 99 unless stated.
    pub percentile: Option<f64>,
    /// 3 unless stated.
    pub burst: Option<f64>,
    /// How much the service time varies: 1 unless stated.
    pub cv: Option<f64>,
    /// The consumers: 1 unless stated.
    pub servers: Option<u32>,
    /// The messages that arrive together: 1 unless stated.
    pub batch: Option<u32>,
    /// `memory`, `persistent`, or `hybrid` unless stated.
    pub storage: Option<String>,
    /// The queue for which to write the table, as `QUEUE` or `QUEUE@MANAGER`.
    pub queue: Option<String>,
}

/// The limits and the costs that follow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Estimate {
    /// The terms of the plan.
    pub plan: PlanStatus,
    /// The depth past which new messages are on disk alone.
    pub ram_messages: u64,
    /// The depth at which the queue is full.
    pub limit_messages: u64,
    /// The mean time from the end of the outage until a consumer is idle.
    pub drain_seconds: f64,
    /// How each term comes about, a line each.
    pub arithmetic: Vec<String>,
    /// How often arrivals would find it deep.
    pub tail: Vec<TailPoint>,
    /// The queue's settings, for an order to create it.
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub settings: Settings,
    /// The same as a table for a configuration file.
    pub toml: String,
}

/// The share of arrivals that find more than so many messages ahead of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct TailPoint {
    /// So many messages.
    pub depth: u64,
    /// The share by the plan, if there is one.
    pub predicted: Option<f64>,
    /// The share as measured, if there has been traffic.
    pub observed: Option<f64>,
}
