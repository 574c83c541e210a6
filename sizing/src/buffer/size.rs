use std::sync::Arc;

use serde::Serialize;

use super::depths::{Depths, solve};
use super::{Classic, SizingError, Workload};
use crate::model::outage::Backlog;
use crate::model::{Solution, System, wait};
use crate::rounding::decimal_probability;
use crate::simulation;

/// How a figure was obtained.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Method {
    /// From the model's distribution.
    Exact,
    /// From a run with a fixed seed, so with sampling error.
    Simulated,
    /// The true figure is no larger. The bound is infinite if none is known.
    UpperBound,
}

/// How many messages a [`Workload`] leaves in its queue. Counts include the messages in service.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BufferSize {
    /// Whether the depths come from an exact model or a simulation.
    pub method: Method,
    /// ρ, the load offered to each consumer: rate × service time / consumers.
    pub utilization: f64,
    /// The mean depth over time, in normal running.
    pub mean_messages: f64,
    /// The percentile of the depth that an arriving message finds, before the burst factor.
    /// Without batches, that is also the percentile over time.
    pub percentile_messages: u64,
    /// The share of the messages that find more than `percentile_messages`.
    pub tail_probability: f64,
    /// The figures that differ from those above when messages arrive in batches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batches: Option<Batches>,
    /// The share of the messages that are refused, if the workload has a capacity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocking: Option<f64>,
    /// The mean time from a message's admission to the start of its service.
    pub mean_wait_seconds: f64,
    /// The percentile of that time.
    pub percentile_wait_seconds: f64,
    /// How `percentile_wait_seconds` was obtained. It differs from `method` only for M/G/1/K.
    pub percentile_wait_method: Method,
    /// The percentile of the depth when the outage ends, or 0 without an outage.
    pub outage_messages: u64,
    /// The mean time from the end of the outage until a consumer is idle, or 0 without an outage.
    /// With a capacity it is an upper bound.
    pub drain_seconds: f64,
    /// What the classic recipe gives, for comparison only.
    pub classic: Classic,
    /// The workload that was sized.
    pub workload: Workload,
    #[serde(skip)]
    depths: Arc<Depths>,
}

/// A message in a batch finds those before it too, so it sees a deeper queue than the clock does.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Batches {
    /// The smallest depth that suffices for the percentile's share of the time.
    pub time_percentile_messages: u64,
    /// The share of the time that the depth is above it.
    pub time_tail_probability: f64,
    /// The mean depth that an arriving message finds.
    pub mean_seen_messages: f64,
}

impl BufferSize {
    /// The share of the arriving messages that find more than `depth` ahead of them.
    ///
    /// For a queue with over 16,384 likely depths, the first call takes as long as the sizing did.
    pub fn tail(&self, depth: u64) -> f64 {
        self.depths.tail(depth)
    }

    /// Messages a second that are not refused.
    pub fn admitted_rate(&self) -> f64 {
        self.workload.rate * (1.0 - self.blocking.unwrap_or(0.0))
    }

    /// `workload` has passed its checks.
    pub(super) fn of(workload: Workload) -> Result<Self, SizingError> {
        let (system, percentile) = (workload.system(), workload.percentile);
        let (solution, simulated_wait) = solve(&workload)?;
        let (method, (percentile_wait, percentile_wait_method)) = match simulated_wait {
            Some(wait) => (Method::Simulated, (wait, Method::Simulated)),
            None => (Method::Exact, percentile_wait(&system, &solution, percentile)),
        };
        let Solution { queue, seen, blocking } = &solution;
        let percentile_messages = seen.quantile(percentile);
        let (outage_messages, drain_seconds) = outage(&workload, &solution);
        let waiting = queue.excess(workload.servers.into());

        Ok(Self {
            method,
            utilization: system.utilization,
            mean_messages: queue.mean,
            percentile_messages,
            tail_probability: seen.tail(percentile_messages),
            batches: (workload.batch > 1).then(|| {
                let depth = queue.quantile(percentile);
                Batches {
                    time_percentile_messages: depth,
                    time_tail_probability: queue.tail(depth),
                    mean_seen_messages: seen.mean,
                }
            }),
            blocking: *blocking,
            // Little's law.
            mean_wait_seconds: waiting / workload.rate / (1.0 - blocking.unwrap_or(0.0)),
            percentile_wait_seconds: percentile_wait * workload.service_time.as_secs_f64(),
            percentile_wait_method,
            outage_messages,
            drain_seconds,
            classic: Classic::of(&workload, seen),
            depths: Arc::new(Depths::new(&workload, solution.seen)),
            workload,
        })
    }
}

/// The backlog, and the seconds to work it off.
fn outage(workload: &Workload, solution: &Solution) -> (u64, f64) {
    if workload.outage.is_zero() {
        return (0, 0.0);
    }
    let backlog = Backlog::new(&solution.queue, workload.outage_arrivals(), workload.batch.into());
    let (capacity, others) = (workload.capacity.unwrap_or(u64::MAX), u64::from(workload.servers) - 1);
    // Messages keep arriving, so only the consumers' spare capacity works the backlog off.
    let full_rate = f64::from(workload.servers) / workload.service_time.as_secs_f64();
    let spare_rate = full_rate * (1.0 - workload.utilization());
    let to_drain = backlog.excess(others).min((capacity - others) as f64);
    (backlog.quantile(workload.percentile).min(capacity), to_drain / spare_rate)
}

/// In mean service times, for a system that is exact.
fn percentile_wait(system: &System<'_>, solution: &Solution, percentile: f64) -> (f64, Method) {
    let risk = decimal_probability(1.0 - percentile);
    let blocking = solution.blocking.unwrap_or(0.0);
    if system.service.is_exponential() {
        (wait::exponential(system, solution, risk), Method::Exact)
    } else if system.capacity == Some(1) {
        (0.0, Method::Exact)
    } else if system.utilization < 1.0 && blocking <= risk * (1.0 - system.utilization) * 1e-7 {
        // A capacity that is all but never reached changes nothing.
        (wait::general(system, risk), Method::Exact)
    } else if let Some(wait) = simulation::brief_wait(system, percentile) {
        (wait, Method::Simulated)
    } else if system.utilization < 1.0 {
        // Refusing a message never makes another wait longer.
        (wait::general(system, risk * (1.0 - blocking)), Method::UpperBound)
    } else {
        (f64::INFINITY, Method::UpperBound)
    }
}
