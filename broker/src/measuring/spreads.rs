//! The histograms of a queue's traffic.

use std::time::Duration;

use hdrhistogram::Histogram;
use mq_protocol::status::{Measured, Spread};

use crate::time::Time;

/// Values are kept for this long, and for at most twice as long.
const PERIOD: Duration = Duration::from_secs(60);
/// Arrivals are counted in spans this long.
const BIN_MICROS: u64 = 100_000;
/// Larger values count as this, which bounds a histogram. In nanoseconds it is 18 minutes.
const MAX_VALUE: u64 = 1 << 40;

/// How many significant digits a queue's histograms have, and the most RAM that they then take.
const FINE: (u8, u64) = (2, 224 << 10);
const COARSE: (u8, u64) = (1, 32 << 10);

#[derive(Clone, Copy, Debug)]
pub(super) enum Quantity {
    BinCount,
    Bytes,
    Depth,
    /// The depth while no consumer is there, and until what then gathered is gone.
    OutageDepth,
    ServiceNanos,
    WaitNanos,
}

type Histograms = [Histogram<u32>; 6];

#[derive(Debug)]
pub(crate) struct Spreads {
    recent: Histograms,
    older: Histograms,
    /// Each quantity's last value and how often in a row it has come, which `recent` has yet to hear.
    streaks: [(u64, u32); 6],
    period_start: Time,
    advanced_to: Time,
    /// The bin that is being filled, once anything has arrived, and its count.
    bin: Option<(u64, u64)>,
}

/// The RAM that is left for histograms. The queues that come first get the finer ones.
#[derive(Debug)]
pub(crate) struct Allowance {
    whole: u64,
    left: u64,
}

impl Allowance {
    pub(crate) fn new(bytes: u64) -> Self {
        Self { whole: bytes, left: bytes }
    }

    pub(crate) fn grant(&mut self) -> Option<Box<Spreads>> {
        let (digits, bytes) = if self.left >= self.whole / 2 + FINE.1 { FINE } else { COARSE };
        self.left = self.left.checked_sub(bytes)?;
        let recent = [(); 6].map(|()| Histogram::new(digits).expect("so few digits are allowed"));
        Some(Box::new(Spreads {
            older: recent.clone(),
            recent,
            streaks: Default::default(),
            period_start: Time::default(),
            advanced_to: Time::default(),
            bin: None,
        }))
    }

    pub(super) fn take_back(&mut self, spreads: &Spreads) {
        self.left += if spreads.recent[0].sigfig() == FINE.0 { FINE.1 } else { COARSE.1 };
    }
}

impl Spreads {
    #[inline]
    pub(super) fn record(&mut self, quantity: Quantity, value: u64, count: u64) {
        let count = count.try_into().unwrap_or(u32::MAX);
        match &mut self.streaks[quantity as usize] {
            (last, times) if *last == value => *times = times.saturating_add(count),
            streak => add(&mut self.recent[quantity as usize], std::mem::replace(streak, (value, count))),
        }
    }

    pub(super) fn count_arrivals(&mut self, count: u64, now: Time) {
        self.bin.get_or_insert((now.0 / BIN_MICROS, 0)).1 += count;
    }

    /// Ends the bins and the period that are over.
    #[inline]
    pub(super) fn advance(&mut self, now: Time) {
        if std::mem::replace(&mut self.advanced_to, now) != now {
            self.end_what_is_over(now);
        }
    }

    fn end_what_is_over(&mut self, now: Time) {
        let age = now.since(self.period_start);
        if age >= PERIOD {
            self.recent
                .iter_mut()
                .zip(std::mem::take(&mut self.streaks))
                .for_each(|(own, streak)| add(own, streak));
            std::mem::swap(&mut self.recent, &mut self.older);
            self.recent.iter_mut().for_each(Histogram::reset);
            if age >= 2 * PERIOD {
                self.older.iter_mut().for_each(Histogram::reset);
                self.bin = None;
            }
            self.period_start = now;
        }
        let current = now.0 / BIN_MICROS;
        if let Some((bin, count)) = self.bin.filter(|&(bin, _)| bin < current) {
            self.record(Quantity::BinCount, count, 1);
            self.record(Quantity::BinCount, 0, current - bin - 1);
            self.bin = Some((current, 0));
        }
    }

    /// All the values that are kept of these quantities, if there are any.
    pub(super) fn merged(&self, quantities: &[Quantity], now: Time) -> Option<Histogram<u32>> {
        // A queue that is idle has no turn in which to forget.
        let age = now.since(self.period_start);
        let kept =
            [(&self.recent, 2 * PERIOD), (&self.older, PERIOD)].into_iter().filter(|(_, life)| age < *life);
        let mut parts = kept
            .flat_map(|(histograms, _)| quantities.iter().map(|&quantity| &histograms[quantity as usize]));
        let mut all = parts.next()?.clone();
        parts.try_for_each(|part| all.add(part)).ok()?;
        quantities.iter().for_each(|&quantity| add(&mut all, self.streaks[quantity as usize]));
        Some(all).filter(|all| !all.is_empty())
    }

    pub(super) fn report(&self, now: Time, measured: &mut Measured) {
        let spread =
            |quantities: &[Quantity], unit| self.merged(quantities, now).map(|all| summarise(&all, unit));
        let bins_a_second = 1e6 / BIN_MICROS as f64;
        measured.rates = spread(&[Quantity::BinCount], bins_a_second);
        measured.burstiness = (measured.rates.filter(|rates| rates.mean > 0.0))
            .map(|rates| rates.deviation.powi(2) / rates.mean / bins_a_second);
        measured.message_bytes = spread(&[Quantity::Bytes], 1.0);
        measured.depth = spread(&[Quantity::Depth, Quantity::OutageDepth], 1.0);
        measured.service_seconds = spread(&[Quantity::ServiceNanos], 1e-9);
        measured.wait_seconds = spread(&[Quantity::WaitNanos], 1e-9);
    }
}

fn add(histogram: &mut Histogram<u32>, (value, count): (u64, u32)) {
    if count > 0 {
        // It grows to fit any value up to the maximum.
        let _ = histogram.record_n(value.min(MAX_VALUE), count);
    }
}

fn summarise(histogram: &Histogram<u32>, unit: f64) -> Spread {
    let (mut spread, at) =
        (Spread::default(), |quantile| histogram.value_at_quantile(quantile) as f64 * unit);
    (spread.samples, spread.mean, spread.deviation) =
        (histogram.len(), histogram.mean() * unit, histogram.stdev() * unit);
    (spread.p50, spread.p99, spread.max) = (at(0.5), at(0.99), at(1.0));
    spread
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn histograms_stay_within_what_was_granted_for_them() {
        let mut allowance = Allowance::new(2 * FINE.1);
        for (_, granted) in [FINE, COARSE] {
            let mut spreads = allowance.grant().unwrap();
            spreads.record(Quantity::Depth, u64::MAX, 1);
            spreads.record(Quantity::Depth, 0, 1);
            let each = spreads.recent[Quantity::Depth as usize].distinct_values() * size_of::<u32>();
            assert!((12 * each + size_of::<Spreads>()) as u64 <= granted, "{each} bytes each");
        }
        assert_eq!(std::iter::from_fn(|| allowance.grant()).count() as u64, FINE.1 / COARSE.1 - 1);
    }
}
