use serde::Serialize;

use super::Workload;
use crate::model::Occupancy;
use crate::rounding::{decimal_probability, round_up};

/// The classic recipe: the M/M/1 percentile × message size × burst factor × seconds of outage.
///
/// No plan uses it. It counts fractions of a message, and bytes × seconds is not a size. Each step rounds up
/// to whole bytes and saturates.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Classic {
    /// ln(1 − percentile) / ln ρ − 1, or 0 if that is negative. It ignores the cv.
    pub percentile_messages: f64,
    /// `percentile_messages` × the message size.
    pub percentile_bytes: u64,
    /// The share of the time that the whole messages in `percentile_bytes` really suffice.
    pub coverage: f64,
    /// `percentile_bytes` × the burst factor.
    pub burst_bytes: u64,
    /// `burst_bytes` × the outage in seconds.
    pub outage_bytes: u64,
    /// How long payloads take to fill `outage_bytes` at the mean rate.
    pub lasts_seconds: f64,
}

impl Classic {
    pub(super) fn of(workload: &Workload, queue: &Occupancy) -> Self {
        let risk = decimal_probability(1.0 - workload.percentile);
        let message_bytes = workload.message_size as f64;
        let percentile_messages = match workload.utilization() {
            // Only a bounded queue gets this far, and the recipe has no answer for it.
            1.0.. => 0.0,
            utilization => (risk.ln() / utilization.ln() - 1.0).max(0.0),
        };
        let percentile_bytes = round_up(percentile_messages * message_bytes);
        let burst_bytes = round_up(percentile_bytes as f64 * workload.burst);
        let outage_bytes = round_up(burst_bytes as f64 * workload.outage.as_secs_f64());
        Self {
            percentile_messages,
            percentile_bytes,
            coverage: 1.0 - queue.tail(percentile_bytes / workload.message_size),
            burst_bytes,
            outage_bytes,
            lasts_seconds: outage_bytes as f64 / message_bytes / workload.rate,
        }
    }
}
