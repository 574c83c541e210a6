//! What a wait, a drain deadline or a blocking target needs.

use std::time::Duration;

use super::search::Search;
use super::{Answer, LimitError, Miss};
use crate::units::format_count;
use crate::{BufferSize, MAX_SERVERS, SizingError, Workload};

/// Keeps counts within the integers that an `f64` holds exactly.
const MAX_CAPACITY: u64 = 1_000_000_000_000_000;
/// Far below this, a model's figures vanish into rounding and would pass any target.
const MIN_BLOCKING: f64 = 1e-15;
/// A simulation sees too few refusals to measure a smaller share, and none at all would pass any target.
const MIN_SIMULATED_BLOCKING: f64 = 1e-4;

/// What the consumers must achieve. The default asks only that they keep up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Targets {
    /// The longest wait before service, at the workload's percentile.
    pub wait: Option<Duration>,
    /// The longest mean wait before service.
    pub mean_wait: Option<Duration>,
    /// The longest mean drain time after the workload's outage.
    pub drain: Option<Duration>,
}

impl Targets {
    /// Limits the wait at the percentile.
    #[must_use]
    pub fn wait(self, limit: Duration) -> Self {
        Self { wait: Some(limit), ..self }
    }

    /// Limits the mean wait.
    #[must_use]
    pub fn mean_wait(self, limit: Duration) -> Self {
        Self { mean_wait: Some(limit), ..self }
    }

    /// Limits the mean drain time.
    #[must_use]
    pub fn drain(self, limit: Duration) -> Self {
        Self { drain: Some(limit), ..self }
    }

    /// The first target that `size` misses, if any.
    pub fn miss(&self, size: &BufferSize) -> Option<Miss> {
        let over =
            |seconds: f64, limit: Option<Duration>| (seconds > limit?.as_secs_f64()).then_some(seconds);
        let wait = over(size.percentile_wait_seconds, self.wait).map(|seconds| Miss::Wait { seconds });
        wait.or(over(size.mean_wait_seconds, self.mean_wait).map(|seconds| Miss::MeanWait { seconds }))
            .or(over(size.drain_seconds, self.drain).map(|seconds| Miss::Drain { seconds }))
    }
}

/// The fewest consumers that keep up with the workload and meet every target.
pub fn fewest_consumers(workload: &Workload, targets: Targets) -> Result<Answer<u32>, LimitError> {
    if targets.drain.is_some() && workload.outage.is_zero() {
        return Err(LimitError::NoOutage);
    }
    if targets.mean_wait == Some(Duration::ZERO) {
        return Err(LimitError::NoWait);
    }
    let search = Search {
        vary: |consumers| workload.clone().servers(consumers as u32),
        judge: |size: &BufferSize| targets.miss(size),
    };
    // Starting from the most that cannot keep up gives the answer its failing neighbour.
    let busy = (workload.rate * workload.service_time.as_secs_f64() * (1.0 - 1e-9)) as u64;
    let answer = search.lowest(
        busy.max(1),
        MAX_SERVERS.into(),
        &format!("with {} consumers", format_count(MAX_SERVERS.into())),
    )?;
    Ok(answer.map(|consumers| consumers as u32))
}

/// The smallest capacity, messages in service included, that turns away at most the share `blocking` of the
/// arrivals.
pub fn smallest_capacity(workload: &Workload, blocking: f64) -> Result<Answer<u64>, LimitError> {
    if !(MIN_BLOCKING..1.0).contains(&blocking) {
        return Err(LimitError::Blocking(blocking));
    }
    if blocking < MIN_SIMULATED_BLOCKING && !workload.clone().capacity(MAX_CAPACITY).is_exact() {
        return Err(LimitError::BlockingTooRare);
    }
    let servers = u64::from(workload.servers);
    let served = workload.utilization().recip();
    if served > 0.0 && blocking <= 1.0 - served + 1e-12 && served < 1.0 {
        return Err(LimitError::BlockingBelowOverload { served });
    }
    let search = Search {
        vary: |capacity| workload.clone().capacity(capacity),
        judge: |size: &BufferSize| {
            size.blocking.filter(|&share| share > blocking).map(|blocking| Miss::Blocking { blocking })
        },
    };
    search.lowest(servers.max(1), MAX_CAPACITY, "with room for 10¹⁵ messages").map_err(|error| match error {
        LimitError::Sizing(SizingError::CapacityTooLarge) => LimitError::BlockingTooSmall,
        other => other,
    })
}
