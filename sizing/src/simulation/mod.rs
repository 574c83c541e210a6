//! Runs a [`Workload`] message by message from a seed: to check a formula, or to stand in where there is none.
//!
//! ```
//! use std::time::Duration;
//!
//! use mq_sizing::{Workload, simulation};
//!
//! let workload = Workload::new(500.0, Duration::from_millis(1), 512);
//! let run = simulation::simulate(&workload, 1, |_| ())?;
//! assert!(run.mean_messages.contains(workload.size()?.mean_messages));
//! # Ok::<(), mq_sizing::SizingError>(())
//! ```

pub(crate) mod random;
mod run;

use serde::Serialize;

use crate::model::{Occupancy, System};
use crate::{SizingError, Workload};
use run::{Run, Tally};

/// A run is cut into this many stretches, which are long enough to count as independent.
pub const STRETCHES: u64 = 20;
/// Student's t for a two-sided 99% interval, with 19 degrees of freedom.
const STUDENT: f64 = 2.861;
/// The seed of the runs that stand in for a model.
const MODEL_SEED: u64 = 0;
const MAX_MODEL_MESSAGES: f64 = 8e6;
const BRIEF_MESSAGES: f64 = 2e5;
const MAX_CHECK_MESSAGES: f64 = 4e7;

/// A simulated figure and its 99% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The figure over the whole run.
    pub value: f64,
    /// The lower end of the interval.
    pub low: f64,
    /// The upper end of the interval.
    pub high: f64,
}

impl Estimate {
    /// Whether `value` is within the interval.
    pub fn contains(&self, value: f64) -> bool {
        // Waits are recorded to seven digits.
        (self.low * (1.0 - 1e-6)..=self.high * (1.0 + 1e-6)).contains(&value)
    }

    /// By the method of batch means.
    fn of(samples: impl Iterator<Item = f64> + Clone) -> Self {
        let count = STRETCHES as f64;
        let value = samples.clone().sum::<f64>() / count;
        let variance = samples.map(|sample| (sample - value).powi(2)).sum::<f64>() / (count - 1.0);
        let margin = STUDENT * (variance / count).sqrt();
        Self { value, low: (value - margin).max(0.0), high: value + margin }
    }

    /// Widened to whole messages.
    fn whole(self) -> Self {
        Self { value: self.value.round(), low: self.low.floor(), high: self.high.ceil() }
    }
}

/// What a run measured. The figures mean what they do in a [`BufferSize`](crate::BufferSize).
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Simulation {
    /// The same seed and workload give the same run.
    pub seed: u64,
    /// The messages offered, after the warm-up.
    pub messages: u64,
    /// False if the load or the percentile needs a longer run, so that the intervals cannot be trusted.
    pub is_long_enough: bool,
    /// The mean depth.
    pub mean_messages: Estimate,
    /// The percentile of the depth that a message finds.
    pub percentile_messages: Estimate,
    /// The mean wait.
    pub mean_wait_seconds: Estimate,
    /// The percentile of the wait.
    pub percentile_wait_seconds: Estimate,
    /// The share refused, if the workload has a capacity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocking: Option<Estimate>,
}

/// Simulates normal running for 2 to 40 million messages, as the load and the percentile need.
///
/// `progress` is told how many of the [`STRETCHES`] are done.
pub fn simulate(
    workload: &Workload,
    seed: u64,
    mut progress: impl FnMut(u64),
) -> Result<Simulation, SizingError> {
    let workload = workload.checked()?;
    let (system, percentile) = (workload.system(), workload.percentile);
    let needed = messages_needed(&system, percentile);
    let stretch = (50.0 * needed).clamp(2e6, MAX_CHECK_MESSAGES) as u64 / STRETCHES;
    let unit = workload.service_time.as_secs_f64();

    let mut run = Run::new(&system, seed);
    run.advance(stretch);
    let mut samples = Vec::new();
    for done in 1..=STRETCHES {
        let mut tally = run.advance(stretch);
        let solution = system.solution(Occupancy::from_weights(&tally.found, None));
        let waited: f64 = tally.waits.iter().copied().map(f64::from).sum();
        samples.push([
            solution.queue.mean,
            solution.seen.quantile(percentile) as f64,
            waited / tally.waits.len().max(1) as f64 * unit,
            tally.percentile_wait(percentile) * unit,
            solution.blocking.unwrap_or(0.0),
        ]);
        progress(done);
    }
    let [mean, depth, mean_wait, wait, blocking] =
        std::array::from_fn(|figure| Estimate::of(samples.iter().map(move |sample| sample[figure])));
    let messages = stretch * STRETCHES;
    Ok(Simulation {
        seed,
        messages,
        is_long_enough: 10.0 * needed <= messages as f64,
        mean_messages: mean,
        percentile_messages: depth.whole(),
        mean_wait_seconds: mean_wait,
        percentile_wait_seconds: wait,
        // A run that refused nothing still allows a share of about five in its length.
        blocking: (system.capacity)
            .map(|_| Estimate { high: blocking.high.max(5.0 / messages as f64), ..blocking }),
    })
}

/// The depth over time and the percentile wait, for a system with no exact model.
pub(crate) fn settle(system: &System<'_>, percentile: f64) -> Result<(Occupancy, f64), SizingError> {
    let messages = messages_needed(system, percentile);
    if messages > MAX_MODEL_MESSAGES {
        return Err(SizingError::NoModel { messages });
    }
    let mut tally = warmed(system, (20.0 * messages).clamp(5e5, MAX_MODEL_MESSAGES));
    Ok((Occupancy::from_weights(&tally.found, None), tally.percentile_wait(percentile)))
}

/// The percentile wait, if a run of milliseconds can find it.
pub(crate) fn brief_wait(system: &System<'_>, percentile: f64) -> Option<f64> {
    (messages_needed(system, percentile) <= BRIEF_MESSAGES)
        .then(|| warmed(system, BRIEF_MESSAGES).percentile_wait(percentile))
}

fn warmed(system: &System<'_>, messages: f64) -> Tally {
    let mut run = Run::new(system, MODEL_SEED);
    run.advance(messages as u64 / 10);
    run.advance(messages as u64)
}

/// The shortest run that says anything: it forgets its state many times, and passes the percentile often.
fn messages_needed(system: &System<'_>, percentile: f64) -> f64 {
    let (load, batch) = (system.utilization, system.batch as f64);
    let noise = batch + system.service.variance();
    let capacity = system.capacity.map_or(f64::INFINITY, |capacity| capacity as f64);
    let wanders = (noise / (1.0 - load).powi(2)).min(capacity * capacity + noise);
    let fills = if load > 1.0 { (capacity * load / (load - 1.0)).min(capacity * capacity) } else { 0.0 };
    let memory = wanders + fills + system.servers as f64;
    (200.0 * memory).max(100.0 * batch / (1.0 - percentile))
}
