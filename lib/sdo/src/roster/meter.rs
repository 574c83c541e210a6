//! Measures uses, and keeps the window that follows from them.

use std::time::Duration;

use mq_sizing::window::{Estimate, WindowTuner};

use super::Window;

const RETUNE: Duration = Duration::from_secs(1);

/// What has been measured since the start.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Usage {
    /// Uses that found their object ready.
    pub hits: u64,
    /// Uses that had to wait for the store.
    pub misses: u64,
    /// The delays of all hits, added up.
    pub hit_delays: Duration,
    /// The same for misses.
    pub miss_delays: Duration,
    /// Objects that were ready and have left RAM.
    pub evictions: u64,
    /// The window in force, if there is one.
    pub window: Option<Duration>,
    /// How that was found, under [`Window::TargetDelay`].
    pub estimate: Option<Estimate>,
}

#[derive(Debug)]
pub(super) struct Meter {
    pub(super) usage: Usage,
    tuner: Option<Box<WindowTuner>>,
    retune_at: Duration,
}

impl Meter {
    pub(super) fn new(window: Window) -> Self {
        let mut meter = Self { usage: Usage::default(), tuner: None, retune_at: Duration::ZERO };
        match window {
            Window::Unlimited => {}
            Window::Fixed(window) => meter.usage.window = Some(window),
            Window::TargetDelay(target) => meter.tuner = Some(Box::new(WindowTuner::new(target))),
        }
        meter.retune(Duration::ZERO);
        meter
    }

    pub(super) fn record(&mut self, now: Duration, gap: Option<Duration>, delay: Duration, hit: bool) {
        let Usage { hits, misses, hit_delays, miss_delays, .. } = &mut self.usage;
        let (count, delays) = if hit { (hits, hit_delays) } else { (misses, miss_delays) };
        (*count, *delays) = (*count + 1, delays.saturating_add(delay));
        let Some(tuner) = &mut self.tuner else { return };
        match gap {
            Some(gap) => tuner.record_gap(now, gap),
            None => tuner.record_first_use(now),
        }
        match hit {
            true => tuner.record_memory_delay(now, delay),
            false => tuner.record_load_delay(now, delay),
        }
        self.retune(now);
    }

    fn retune(&mut self, now: Duration) {
        if let Some(tuner) = self.tuner.as_mut().filter(|_| self.retune_at <= now) {
            let estimate = tuner.estimate(now);
            (self.usage.window, self.usage.estimate) = (Some(estimate.window), Some(estimate));
            self.retune_at = now.saturating_add(RETUNE);
        }
    }
}
