use serde::Serialize;

use super::{Classic, Workload};
use crate::model::{mg1, outage};

/// How many messages a [`Workload`] leaves in its queue. Counts include the message in service.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BufferSize {
    /// ρ, the share of the time that the consumer is busy: rate × service time.
    pub utilization: f64,
    /// The mean depth in normal running.
    pub mean_messages: f64,
    /// The smallest depth that suffices for the percentile's share of the time, before the burst factor.
    pub percentile_messages: u64,
    /// The share of the time that the depth is above `percentile_messages`.
    pub tail_probability: f64,
    /// The percentile of the depth when the outage ends, or 0 without an outage.
    pub outage_messages: u64,
    /// The mean time from the end of the outage until the queue is empty, or 0 without an outage.
    pub drain_seconds: f64,
    /// What the classic recipe gives, for comparison only.
    pub classic: Classic,
    /// The workload that was sized.
    pub workload: Workload,
}

impl BufferSize {
    /// `workload` has passed its checks.
    pub(super) fn of(workload: Workload) -> Self {
        let utilization = workload.utilization();
        let queue = mg1::occupancy(utilization, workload.cv);
        let percentile_messages = queue.quantile(workload.percentile);

        let (outage_messages, drain_seconds) = if workload.outage.is_zero() {
            (0, 0.0)
        } else {
            let arrivals = workload.outage_arrivals();
            // Messages keep arriving, so only the consumer's spare capacity works the backlog off.
            let spare_rate = (1.0 - utilization) / workload.service_time.as_secs_f64();
            (outage::backlog(&queue, arrivals, workload.percentile), (queue.mean + arrivals) / spare_rate)
        };

        Self {
            utilization,
            mean_messages: queue.mean,
            percentile_messages,
            tail_probability: queue.tail(percentile_messages),
            outage_messages,
            drain_seconds,
            classic: Classic::of(&workload, &queue),
            workload,
        }
    }
}
