//! Pauses between attempts that grow, and that differ between stations.

use std::time::Duration;

use fastrand::Rng;

const FIRST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Backoff {
    failures: u32,
}

impl Backoff {
    pub(super) fn after_failure(&mut self, random: &mut Rng) -> Duration {
        let full = FIRST.saturating_mul(2u32.saturating_pow(self.failures)).min(LONGEST);
        self.failures = self.failures.saturating_add(1);
        full.mul_f64(0.5 + random.f64() / 2.0)
    }
}
