//! Where the model fails on a trace, and where the trace itself may mislead.

use mq_sizing::units::{format_count, format_duration, format_number};

use super::Report;
use super::text::duration;
use crate::program::section::rough_number;

/// A percentile with fewer rows beyond it is mostly chance.
const MIN_ROWS_BEYOND: f64 = 10.0;

impl Report {
    pub(crate) fn warnings(&self) -> Vec<String> {
        let checks = [
            Self::deep_queue,
            Self::deep_outage,
            Self::silent,
            Self::coarse_times,
            Self::few_rows,
            Self::short,
        ];
        checks.into_iter().filter_map(|check| check(self)).collect()
    }

    fn deep_queue(&self) -> Option<String> {
        (!self.poisson.depth_fits).then(|| {
            format!(
                "the Poisson model does not fit this trace: its {} depth is {} and the replay's is {}; \
                 plan for {}/s with a burst factor of {}",
                self.percentile_name(),
                format_count(self.poisson.percentile_messages),
                format_count(self.percentile_messages),
                rough_number(self.recommended.rate),
                format_number(self.recommended.burst),
            )
        })
    }

    fn deep_outage(&self) -> Option<String> {
        (!self.poisson.outage_fits).then(|| {
            format!(
                "the Poisson model does not fit the worst outage: it gives {} messages and the replay {}; \
                 plan for {}/s with an outage of {}",
                format_count(self.poisson.outage_messages),
                format_count(self.outage_messages),
                rough_number(self.recommended.rate),
                duration(self.recommended.outage_seconds),
            )
        })
    }

    fn silent(&self) -> Option<String> {
        let (silences, longest) = (&self.silences, self.silences.longest.first()?);
        let (length, start) = (duration(longest.seconds), &longest.start.time);
        let found = match silences.count {
            1 => format!("a silence of {length} from {start}"),
            count => format!(
                "{} silences, {} in all, the longest {length} from {start}",
                format_count(count),
                duration(silences.seconds)
            ),
        };
        let rate = self.rows as f64 / (self.span_seconds - silences.seconds);
        Some(format!(
            "the trace has {found}; if the recording stopped and the traffic did not, the mean rate is {}/s",
            rough_number(rate)
        ))
    }

    fn coarse_times(&self) -> Option<String> {
        let coarse = self.coarse.as_ref()?;
        Some(format!(
            "the timestamps are too coarse for the {} service time: they step by {}, and {} rows repeat one; \
             spread evenly within each step, the {} depth would be {} against {}; record finer times",
            format_duration(self.stated.service_time),
            duration(self.resolution_seconds),
            format_count(coarse.tied_rows),
            self.percentile_name(),
            format_count(coarse.spread_percentile_messages),
            format_count(self.percentile_messages),
        ))
    }

    fn few_rows(&self) -> Option<String> {
        let needed = (MIN_ROWS_BEYOND / (1.0 - self.stated.percentile)).round() as u64;
        (self.rows < needed).then(|| {
            let (rows, needed) = (format_count(self.rows), format_count(needed));
            format!(
                "{rows} rows are too few to measure a {}; record at least {needed}",
                self.percentile_name()
            )
        })
    }

    fn short(&self) -> Option<String> {
        (self.stated.outage.as_secs_f64() > self.span_seconds).then(|| {
            format!(
                "the {} outage is longer than the {} trace, which is taken to repeat; record for longer",
                format_duration(self.stated.outage),
                duration(self.span_seconds)
            )
        })
    }
}
