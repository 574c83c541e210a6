use std::time::Duration;

use super::Arrivals;

/// How arrivals are spread over periods of one length.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Period {
    /// The length.
    pub length: Duration,
    /// When the busiest period begins. It may begin at any moment.
    pub peak_start: Duration,
    /// Messages per second in it.
    pub peak_rate: f64,
    /// The variance of the messages in consecutive periods over their mean. Poisson arrivals give 1.
    pub dispersion: f64,
}

impl Arrivals {
    /// `None` unless the recording holds at least two periods of this length.
    pub fn period(&self, length: Duration) -> Option<Period> {
        let nanos = u64::try_from(length.as_nanos()).ok()?;
        let periods = self.span_nanos().checked_div(nanos).filter(|&periods| periods >= 2)?;
        let (start, messages) = self.busiest(nanos);
        Some(Period {
            length,
            peak_start: Duration::from_nanos(start),
            peak_rate: messages as f64 / length.as_secs_f64(),
            dispersion: self.dispersion(nanos, periods),
        })
    }

    fn busiest(&self, length: u64) -> (u64, usize) {
        let (mut best, mut first) = ((0, 0), 0);
        for (last, &time) in self.nanos.iter().enumerate() {
            while time - self.nanos[first] >= length {
                first += 1;
            }
            if last + 1 - first > best.1 {
                best = (self.nanos[first], last + 1 - first);
            }
        }
        best
    }

    /// Visits only the periods that hold something, as there may be far more periods than messages.
    fn dispersion(&self, length: u64, periods: u64) -> f64 {
        let whole = &self.nanos[..self.nanos.partition_point(|&time| time < periods * length)];
        let (mut squares, mut rest) = (0.0, whole);
        while let Some(&first) = rest.first() {
            let end = (first / length + 1) * length;
            let count = rest.iter().take_while(|&&time| time < end).count();
            squares += (count as f64).powi(2);
            rest = &rest[count..];
        }
        let mean = whole.len() as f64 / periods as f64;
        (squares - whole.len() as f64 * mean).max(0.0) / (periods - 1) as f64 / mean
    }
}
