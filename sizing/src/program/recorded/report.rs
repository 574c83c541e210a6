use std::time::Duration;

use mq_sizing::SizingError;
use mq_sizing::Workload;
use mq_sizing::replay::{Arrivals, Period};
use serde::Serialize;

use super::advice::{Advice, Fit};
use super::recording::{Moment, Reading, Recording};
use crate::program::failure::Failure;

const PERIOD_SECONDS: [u64; 5] = [1, 10, 60, 900, 3600];
/// A shorter recording has no quiet periods to set a peak against.
const MIN_PERIODS: u32 = 4;
const MAX_LISTED_SILENCES: usize = 10;

/// What a trace shows. Its fields are the JSON object `trace`.
#[derive(Serialize)]
pub(crate) struct Report {
    pub(super) rows: u64,
    pub(super) rate: f64,
    pub(super) span_seconds: f64,
    #[serde(flatten)]
    pub(super) reading: Reading,
    pub(super) gap_cv: f64,
    /// Shortest first. The last is the peak period.
    pub(super) periods: Vec<Busiest>,
    pub(super) silences: Silences,
    pub(super) resolution_seconds: f64,
    pub(super) coarse: Option<Coarse>,
    pub(super) service_cv: f64,
    pub(super) mean_messages: f64,
    pub(super) percentile_messages: u64,
    pub(super) peak_messages: u64,
    pub(super) peak_at: Moment,
    pub(super) longest_wait_seconds: f64,
    pub(super) outage_messages: u64,
    pub(super) outage_start: Option<Moment>,
    pub(super) poisson_fits: bool,
    pub(super) poisson: Fit,
    /// Present if the model fails at the mean rate and holds at the peak period's.
    pub(super) poisson_at_peak: Option<Fit>,
    pub(super) recommended: Advice,
    #[serde(skip)]
    pub(super) stated: Workload,
}

#[derive(Serialize)]
pub(super) struct Busiest {
    pub(super) seconds: f64,
    pub(super) peak_rate: f64,
    pub(super) peak_start: Moment,
    pub(super) dispersion: f64,
}

#[derive(Serialize)]
pub(super) struct Silences {
    pub(super) count: u64,
    pub(super) seconds: f64,
    pub(super) longest: Vec<Silence>,
}

#[derive(Serialize)]
pub(super) struct Silence {
    pub(super) start: Moment,
    pub(super) seconds: f64,
}

/// Times too coarse for the service time, so that messages which came apart are replayed together.
#[derive(Serialize)]
pub(super) struct Coarse {
    pub(super) tied_rows: u64,
    pub(super) spread_percentile_messages: u64,
}

impl Report {
    pub(super) fn new(
        recording: &Recording,
        workload: &Workload,
        cv_is_stated: bool,
    ) -> Result<Self, Failure> {
        let arrivals = &recording.arrivals;
        // The rate is the trace's, so it is the service that must change.
        let blame = |error: SizingError| match error.parameter() {
            "rate" => Failure::Flag { flag: "--service-time", cause: error.to_string() },
            _ => error.into(),
        };
        let stated = workload.size().map_err(blame)?.workload;
        let served = stated.clone().cv(if cv_is_stated { stated.cv } else { 0.0 });
        let replay = arrivals.serve(&served)?;
        let periods: Vec<_> = (PERIOD_SECONDS.into_iter().map(Duration::from_secs))
            .filter(|&length| length * MIN_PERIODS <= arrivals.span())
            .filter_map(|length| arrivals.period(length))
            .collect();

        let fit = |rate| {
            // Constant service has no model for some queues, and the stated one is then the nearest.
            let size = at_rate(&served, rate).size().or_else(|_| at_rate(&stated, rate).size());
            size.map(|size| Fit::new(&size, &replay))
        };
        let poisson = fit(stated.rate)?;
        let poisson_at_peak = (periods.last().filter(|_| !poisson.holds()))
            .and_then(|peak| fit(peak.peak_rate).ok())
            .filter(Fit::holds);
        let rate = poisson_at_peak.as_ref().map_or(stated.rate, |fit| fit.rate);
        let busiest = |period: &Period| Busiest {
            seconds: period.length.as_secs_f64(),
            peak_rate: period.peak_rate,
            peak_start: recording.moment(period.peak_start),
            dispersion: period.dispersion,
        };

        Ok(Self {
            rows: arrivals.count(),
            rate: arrivals.rate(),
            span_seconds: arrivals.span().as_secs_f64(),
            reading: recording.reading.clone(),
            gap_cv: arrivals.gap_cv(),
            periods: periods.iter().map(busiest).collect(),
            silences: Silences::of(recording),
            resolution_seconds: arrivals.resolution().as_secs_f64(),
            coarse: Coarse::of(arrivals, &served),
            service_cv: served.cv,
            mean_messages: replay.mean_messages(),
            percentile_messages: replay.percentile_messages(stated.percentile),
            peak_messages: replay.peak_messages,
            peak_at: recording.moment(replay.peak_at),
            longest_wait_seconds: replay.longest_wait.as_secs_f64(),
            outage_messages: replay.outage_messages,
            outage_start: (!stated.outage.is_zero()).then(|| recording.moment(replay.outage_start)),
            poisson_fits: poisson.holds(),
            poisson,
            poisson_at_peak,
            recommended: Advice::new(&at_rate(&stated, rate), &replay)?,
            stated,
        })
    }

    /// A rate, burst factor and outage whose plan covers what the replay needed.
    pub(crate) fn recommended(&self) -> Workload {
        self.recommended.workload.clone()
    }
}

fn at_rate(workload: &Workload, rate: f64) -> Workload {
    let mut workload = workload.clone();
    workload.rate = rate;
    workload
}

impl Silences {
    fn of(recording: &Recording) -> Self {
        let silences = recording.arrivals.silences();
        let longest = silences.iter().take(MAX_LISTED_SILENCES).map(|silence| Silence {
            start: recording.moment(silence.start),
            seconds: silence.length.as_secs_f64(),
        });
        Self {
            count: silences.len() as u64,
            seconds: silences.iter().map(|silence| silence.length).sum::<Duration>().as_secs_f64(),
            longest: longest.collect(),
        }
    }
}

impl Coarse {
    fn of(arrivals: &Arrivals, served: &Workload) -> Option<Self> {
        let tied_rows = arrivals.ties();
        if tied_rows == 0 || arrivals.resolution() <= served.service_time {
            return None;
        }
        let spread = arrivals.spread().serve(served).ok()?;
        Some(Self { tied_rows, spread_percentile_messages: spread.percentile_messages(served.percentile) })
    }
}
