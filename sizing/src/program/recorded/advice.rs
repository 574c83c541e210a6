//! Holds the Poisson model against a replay, and finds the settings whose plan covers the replay.

use std::time::Duration;

use mq_sizing::replay::Replay;
use mq_sizing::{BufferSize, SizingError, Workload};
use serde::Serialize;

/// What the Poisson model predicts for the replay's service times, and whether the replay bears it out.
#[derive(Serialize)]
pub(super) struct Fit {
    pub(super) rate: f64,
    pub(super) percentile_messages: u64,
    pub(super) outage_messages: u64,
    pub(super) depth_fits: bool,
    pub(super) outage_fits: bool,
}

impl Fit {
    pub(super) fn new(model: &BufferSize, replay: &Replay) -> Self {
        let found = replay.percentile_messages(model.workload.percentile);
        let (depth, backlog) = (model.percentile_messages as f64, model.outage_messages as f64);
        // The margins leave room for chance: a trace is one sample, and its worst outage the worst of many.
        Self {
            rate: model.workload.rate,
            percentile_messages: model.percentile_messages,
            outage_messages: model.outage_messages,
            depth_fits: found as f64 <= 1.5 * depth + 1.0,
            outage_fits: replay.outage_messages as f64 <= backlog + 4.0 * (backlog.sqrt() + depth),
        }
    }

    pub(super) fn holds(&self) -> bool {
        self.depth_fits && self.outage_fits
    }
}

/// A queue's `sizing` settings, and what they plan for. The plan has no term for clustered arrivals,
/// so the burst factor and the outage are raised until it holds what the replay needed.
#[derive(Serialize)]
pub(super) struct Advice {
    pub(super) rate: f64,
    pub(super) burst: f64,
    pub(super) outage_seconds: f64,
    /// The model's percentile at `rate`, which `burst` multiplies.
    pub(super) percentile_messages: u64,
    pub(super) burst_messages: u64,
    pub(super) outage_messages: u64,
    #[serde(skip)]
    pub(super) workload: Workload,
}

impl Advice {
    pub(super) fn new(stated: &Workload, replay: &Replay) -> Result<Self, SizingError> {
        let mut size = stated.size()?;
        let depth = size.percentile_messages.max(1);
        // The arrival needs a place too.
        let needed = replay.percentile_messages(size.workload.percentile) + 1;
        let burst = stated.burst.max(needed.div_ceil(depth) as f64);
        let mut workload = size.workload.clone().burst(burst);
        let mut seconds = replay.outage_messages as f64 / stated.rate;
        // One step is enough, except at percentiles below the median.
        while size.outage_messages < replay.outage_messages {
            workload.outage = Duration::try_from_secs_f64(seconds.ceil()).unwrap_or(Duration::MAX);
            size = workload.size()?;
            if workload.outage == Duration::MAX {
                break;
            }
            seconds *= 1.25;
        }
        Ok(Self {
            rate: workload.rate,
            burst,
            outage_seconds: workload.outage.as_secs_f64(),
            percentile_messages: size.percentile_messages,
            burst_messages: (burst * depth as f64).ceil() as u64,
            outage_messages: size.outage_messages,
            workload,
        })
    }
}
