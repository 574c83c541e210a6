use std::time::Duration;

use super::decay::{Decay, MeanDelay};
use super::histogram::GapHistogram;
use super::{Delays, Estimate, NEARLY_ALL, Outlook, Requirement};

/// Finds the window for a target delay on live traffic, and moves it as the traffic changes.
///
/// Report every use, hit or miss, with [`record_gap`](Self::record_gap) or
/// [`record_first_use`](Self::record_first_use). A sample of the delays is enough. Each `now` is monotonic
/// time since any fixed start. The tuner holds 8 KiB, records in constant time, and gives the same
/// estimates for the same calls.
///
/// ```
/// use std::time::Duration;
/// use mq_sizing::window::{Outlook, WindowTuner};
///
/// let mut tuner = WindowTuner::new(Duration::from_millis(30));
/// let now = Duration::from_secs(600);
/// for _ in 0..100 {
///     tuner.record_gap(now, Duration::from_secs(8));
///     tuner.record_memory_delay(now, Duration::from_millis(13));
///     tuner.record_load_delay(now, Duration::from_millis(350));
/// }
/// let estimate = tuner.estimate(now);
/// assert_eq!((estimate.outlook, estimate.window.as_secs()), (Outlook::Met, 8));
/// ```
#[derive(Clone, Debug)]
pub struct WindowTuner {
    target_delay: Duration,
    starting_window: Duration,
    decay: Decay,
    gaps: GapHistogram,
    gaps_seen: u64,
    memory_delay: MeanDelay,
    load_delay: MeanDelay,
}

impl WindowTuner {
    /// The shortest window, unless [`with_limits`](Self::with_limits) sets another.
    pub const DEFAULT_MIN: Duration = Duration::from_secs(1);
    /// The longest window, unless [`with_limits`](Self::with_limits) sets another.
    pub const DEFAULT_MAX: Duration = Duration::from_secs(3600);
    /// The window while measuring. It is finite because no load is measured until something is evicted.
    const DEFAULT_STARTING_WINDOW: Duration = Duration::from_secs(30);
    /// Leaves an hour-old observation 1/64 of its weight, so that the window follows the hours of a day.
    const DEFAULT_HALF_LIFE: Duration = Duration::from_secs(600);
    /// Gaps to record before the window leaves the starting one.
    const GAPS_NEEDED: u64 = 100;
    /// Load delays to record before the window leaves the starting one.
    const LOADS_NEEDED: u64 = 5;

    /// A tuner that holds the mean delay of a use to `target_delay`.
    pub fn new(target_delay: Duration) -> Self {
        Self {
            target_delay,
            starting_window: Self::DEFAULT_STARTING_WINDOW,
            decay: Decay::new(Self::DEFAULT_HALF_LIFE),
            gaps: GapHistogram::new(Self::DEFAULT_MIN, Self::DEFAULT_MAX),
            gaps_seen: 0,
            memory_delay: MeanDelay::default(),
            load_delay: MeanDelay::default(),
        }
    }

    /// Keeps the window from `min` to `max`; if they cross, `max` wins. Uses recorded so far are forgotten.
    #[must_use]
    pub fn with_limits(self, min: Duration, max: Duration) -> Self {
        Self { gaps: GapHistogram::new(min.min(max), max), gaps_seen: 0, ..self }
    }

    /// Sets the window to use while [measuring](Outlook::Measuring). It is 30 s unless set. The limits apply to it too.
    #[must_use]
    pub fn with_starting_window(self, starting_window: Duration) -> Self {
        Self { starting_window, ..self }
    }

    /// Sets the time in which an observation loses half its weight; 10 minutes unless set.
    #[must_use]
    pub fn with_half_life(self, half_life: Duration) -> Self {
        Self { decay: Decay::new(half_life), ..self }
    }

    /// The mean delay that the tuner aims for.
    pub fn target_delay(&self) -> Duration {
        self.target_delay
    }

    /// Records a use of an object last used `gap` ago, whether it was in RAM or had to be loaded.
    pub fn record_gap(&mut self, now: Duration, gap: Duration) {
        self.advance(now);
        self.gaps.record_gap(gap);
        self.gaps_seen += 1;
    }

    /// Records a miss that no window would have avoided.
    pub fn record_first_use(&mut self, now: Duration) {
        self.advance(now);
        self.gaps.record_miss();
    }

    /// Records how long a use took that found its object in RAM.
    pub fn record_memory_delay(&mut self, now: Duration, delay: Duration) {
        self.advance(now);
        self.memory_delay.record(delay);
    }

    /// Records how long a use took, in all, that had to load its object.
    pub fn record_load_delay(&mut self, now: Duration, delay: Duration) {
        self.advance(now);
        self.load_delay.record(delay);
    }

    /// The window to use from now. It takes a few microseconds, so call it on a timer, not at every use.
    pub fn estimate(&mut self, now: Duration) -> Estimate {
        self.advance(now);
        let (memory_delay, load_delay) = (self.memory_delay.get(), self.load_delay.get());
        // Waiting for a memory delay would never end if every gap is longer than the starting window.
        let delays = load_delay.map(|load| Delays::new(memory_delay.unwrap_or_default(), load));
        let measured = self.gaps_seen >= Self::GAPS_NEEDED && self.load_delay.samples >= Self::LOADS_NEEDED;
        let (window, outlook) = match delays {
            Some(delays) if measured => self.choose(delays),
            _ => (self.starting_window.clamp(self.gaps.min, self.gaps.max), Outlook::Measuring),
        };
        let requirement = delays.and_then(|delays| delays.requirement(self.target_delay).ok());
        let expected_hit_rate = self.gaps.hit_rate(window);
        Estimate {
            window,
            required_hit_rate: requirement.map(Requirement::hit_rate),
            expected_hit_rate,
            memory_delay,
            load_delay,
            expected_delay: delays.zip(expected_hit_rate).map(|(delays, hit_rate)| delays.mean(hit_rate)),
            outlook,
        }
    }

    fn choose(&self, delays: Delays) -> (Duration, Outlook) {
        let best_hit_rate = self.gaps.hit_rate(self.gaps.max).unwrap_or(0.0);
        match delays.requirement_within(self.target_delay, best_hit_rate) {
            Ok(requirement) => (self.gaps.window_for(requirement.hit_rate()), Outlook::Met),
            Err(_) => (self.gaps.window_for(best_hit_rate * NEARLY_ALL), Outlook::Unreachable),
        }
    }

    fn advance(&mut self, now: Duration) {
        if let Some(factor) = self.decay.advance(now) {
            self.gaps.decay(factor);
            self.memory_delay.decay(factor);
            self.load_delay.decay(factor);
        }
    }
}
