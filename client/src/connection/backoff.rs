//! Pauses between attempts to connect.

use std::time::Duration;

/// Doubles up to a ceiling. Each pause is drawn from the upper half of its step, so that clients which
/// lost a broker together do not return together.
pub(crate) struct Backoff {
    first: Duration,
    longest: Duration,
    step: Duration,
    jitter: fastrand::Rng,
}

impl Backoff {
    pub(crate) fn new(first: Duration, longest: Duration, seed: u64) -> Self {
        Self { first, longest, step: first, jitter: fastrand::Rng::with_seed(seed) }
    }

    pub(crate) fn next_pause(&mut self) -> Duration {
        let half = self.step / 2;
        self.step = self.step.saturating_mul(2).min(self.longest);
        half.saturating_add(half.mul_f64(self.jitter.f64()))
    }

    pub(crate) fn reset(&mut self) {
        self.step = self.first;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_ceiling_and_differ_between_clients() {
        let ms = Duration::from_millis;
        let (mut one, mut other) = (Backoff::new(ms(100), ms(500), 1), Backoff::new(ms(100), ms(500), 2));
        for step in [100, 200, 400, 500, 500] {
            let pause = one.next_pause();
            assert!((ms(step / 2)..=ms(step)).contains(&pause));
            assert_ne!(pause, other.next_pause());
        }
        one.reset();
        assert!(one.next_pause() <= ms(100));
    }
}
