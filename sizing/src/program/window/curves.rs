//! Hit rate and resident share against the window, sampled once for both kinds of plot.

use std::time::Duration;

use mq_sizing::units::format_duration;
use mq_sizing::window::Replay;

use crate::program::plot::{SAMPLES, Tick, place_of_sample};

/// Round windows, each at most ten times the last: from 1ns to 10s, then by the clock and the calendar.
fn round_windows() -> impl DoubleEndedIterator<Item = Duration> {
    let clock = [60, 600, 3600, 6 * 3600, 86_400, 7 * 86_400, 30 * 86_400, 300 * 86_400];
    (0..=10).map(|power| Duration::from_nanos(10u64.pow(power))).chain(clock.map(Duration::from_secs))
}

/// Shares from 0 to 1, one for each sampled window.
#[derive(Default)]
pub(super) struct Curve {
    pub(super) hits: Vec<f64>,
    pub(super) resident: Vec<f64>,
}

/// The samples are evenly spaced on a logarithmic axis. A place on it runs from 0 to 1.
pub(super) struct Curves {
    shortest: Duration,
    longest: Duration,
    pub(super) overall: Curve,
    pub(super) hours: Vec<(u8, Curve)>,
}

impl Curves {
    /// The axis spans nearly all the gaps, and `chosen`.
    pub(super) fn new(replay: &Replay, chosen: Duration) -> Self {
        let gaps = replay.gaps();
        // Uses at the same instant have no place on a logarithmic axis.
        let (instant, best) = (gaps.hit_rate(Duration::ZERO), gaps.best_hit_rate());
        let gap_at = |share: f64| {
            let gap = gaps.window_for(instant + (best - instant) * share);
            gap.filter(|gap| !gap.is_zero()).unwrap_or(replay.span())
        };
        let (low, high) = (gap_at(0.005), gap_at(0.999).max(chosen));
        let low = if chosen.is_zero() { low } else { low.min(chosen) };
        let mut curves = Self {
            shortest: round_windows().rfind(|&round| round < low).unwrap_or(low),
            longest: round_windows().find(|&round| round >= high * 2).unwrap_or(high * 2),
            overall: Curve::default(),
            hours: replay.gaps_by_hour().map(|(hour, _)| (hour, Curve::default())).collect(),
        };
        for sample in 0..SAMPLES {
            let window = curves.shortest.mul_f64((curves.log_range() * place_of_sample(sample)).exp());
            let residence = replay.residence(window);
            curves.overall.hits.push(gaps.hit_rate(window));
            curves.overall.resident.push(residence.share());
            for ((hour, gaps), (_, curve)) in replay.gaps_by_hour().zip(&mut curves.hours) {
                curve.hits.push(gaps.hit_rate(window));
                curve.resident.extend(residence.share_in_hour(hour));
            }
        }
        curves
    }

    /// `None` if the window is off the axis.
    pub(super) fn place(&self, window: Duration) -> Option<f64> {
        let on_axis = (self.shortest..=self.longest).contains(&window);
        on_axis.then(|| window.div_duration_f64(self.shortest).ln() / self.log_range())
    }

    /// The round windows on the axis, with their places.
    pub(super) fn ticks(&self) -> Vec<Tick> {
        round_windows().filter_map(|window| Some((self.place(window)?, format_duration(window)))).collect()
    }

    fn log_range(&self) -> f64 {
        self.longest.div_duration_f64(self.shortest).ln()
    }
}
