use std::time::Duration;

/// The times at which messages arrived, in order. Moments are counted from the first.
#[derive(Clone, Debug)]
pub struct Arrivals {
    origin_nanos: i64,
    /// Sorted, from 0 to something more.
    pub(super) nanos: Vec<u64>,
}

impl Arrivals {
    /// Takes nanoseconds from any origin, in any order. `None` unless two of them differ.
    pub fn new(mut nanos: Vec<i64>) -> Option<Self> {
        nanos.sort_unstable();
        let (&first, &last) = (nanos.first()?, nanos.last()?);
        let nanos = nanos.into_iter().map(|time| time.abs_diff(first)).collect();
        (first < last).then_some(Self { origin_nanos: first, nanos })
    }

    /// The first time, as it was given.
    pub fn origin_nanos(&self) -> i64 {
        self.origin_nanos
    }

    /// The number of messages.
    pub fn count(&self) -> u64 {
        self.nanos.len() as u64
    }

    /// From the first message to the last.
    pub fn span(&self) -> Duration {
        Duration::from_nanos(self.span_nanos())
    }

    /// Messages per second: their number over the span.
    pub fn rate(&self) -> f64 {
        self.count() as f64 / self.span().as_secs_f64()
    }

    /// The standard deviation of the gaps over their mean: 0 for regular arrivals, 1 for Poisson ones.
    pub fn gap_cv(&self) -> f64 {
        let gaps = (self.count() - 1) as f64;
        let mean = self.span_nanos() as f64 / gaps;
        let squares: f64 = self.gaps().map(|gap| (gap as f64 - mean).powi(2)).sum();
        (squares / gaps).sqrt() / mean
    }

    /// The tick of the recording's clock: the longest time of which every gap is a multiple.
    pub fn resolution(&self) -> Duration {
        let common_divisor = |mut a: u64, mut b: u64| {
            while a != 0 {
                (a, b) = (b % a, a);
            }
            b
        };
        Duration::from_nanos(self.gaps().fold(0, common_divisor))
    }

    /// The number of messages with the same time as the one before.
    pub fn ties(&self) -> u64 {
        self.gaps().filter(|&gap| gap == 0).count() as u64
    }

    /// The smoothest traffic that the clock could have recorded so: each tick's messages, evenly spaced in it.
    #[must_use]
    pub fn spread(&self) -> Self {
        let tick = self.resolution().as_nanos() as f64;
        let mut nanos = self.nanos.clone();
        for together in nanos.chunk_by_mut(|a, b| a == b) {
            let step = tick / together.len() as f64;
            for (place, time) in together.iter_mut().enumerate() {
                *time = time.saturating_add((place as f64 * step) as u64);
            }
        }
        Self { origin_nanos: self.origin_nanos, nanos }
    }

    pub(super) fn span_nanos(&self) -> u64 {
        self.nanos.last().copied().unwrap_or(0)
    }

    pub(super) fn gaps(&self) -> impl Iterator<Item = u64> {
        self.nanos.windows(2).map(|pair| pair[1] - pair[0])
    }
}
