//! Forgetting at a steady half-life.

use std::time::Duration;

/// Decay comes in steps, so that most observations cost a comparison and no power.
const STEPS_PER_HALF_LIFE: u32 = 16;
/// 2^(−1/16).
const STEP_FACTOR: f64 = 0.957_603_280_698_573_7;
/// Sixty-four half-lives leave nothing worth counting.
const MAX_STEPS: u128 = 64 * STEPS_PER_HALF_LIFE as u128;

/// Turns the passing of time into factors on old weights.
#[derive(Clone, Debug)]
pub(super) struct Decay {
    step: Duration,
    next_step_at: Duration,
}

impl Decay {
    pub(super) fn new(half_life: Duration) -> Self {
        let step = (half_life / STEPS_PER_HALF_LIFE).max(Duration::from_nanos(1));
        Self { step, next_step_at: step }
    }

    /// The factor for the steps that ended since the last call, if any did. An earlier `now` ends none.
    pub(super) fn advance(&mut self, now: Duration) -> Option<f64> {
        let (late, step) = (now.checked_sub(self.next_step_at)?.as_nanos(), self.step.as_nanos());
        self.next_step_at = now.saturating_add(Duration::from_nanos_u128(step - late % step));
        Some(STEP_FACTOR.powi((late / step + 1).min(MAX_STEPS) as i32))
    }
}

/// Weakens `factor` so that it leaves at least `floor` of `weight`. A quiet night then keeps the latest
/// observations, where it would otherwise leave the next one to decide alone.
pub(super) fn sparing(factor: f64, weight: f64, floor: f64) -> f64 {
    if weight <= floor { 1.0 } else { factor.max(floor / weight) }
}

/// A mean delay in which old samples count for less.
#[derive(Clone, Debug, Default)]
pub(super) struct MeanDelay {
    seconds: f64,
    weight: f64,
    pub(super) samples: u64,
}

impl MeanDelay {
    const REMEMBERED_SAMPLES: f64 = 20.0;

    pub(super) fn record(&mut self, delay: Duration) {
        self.samples += 1;
        self.weight += 1.0;
        self.seconds += (delay.as_secs_f64() - self.seconds) / self.weight;
    }

    pub(super) fn decay(&mut self, factor: f64) {
        self.weight *= sparing(factor, self.weight, Self::REMEMBERED_SAMPLES);
    }

    pub(super) fn get(&self) -> Option<Duration> {
        (self.samples > 0).then(|| Duration::try_from_secs_f64(self.seconds).unwrap_or(Duration::MAX))
    }
}
