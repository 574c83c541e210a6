//! The trace's part of the report for people.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use mq_sizing::units::{format_count, format_duration, format_number};

use super::Report;
use super::report::Busiest;
use crate::program::section::{plan_line as line, rough_number, section, table};

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        section(out, "Trace", self.traffic())?;
        if !self.periods.is_empty() {
            writeln!(out)?;
            section(out, "Busiest periods (dispersion is 1 for Poisson arrivals)", self.busiest())?;
        }
        writeln!(out)?;
        section(out, &self.replay_title(), self.replay())?;
        writeln!(out)?;
        section(out, self.verdict(), self.advice())
    }
}

impl Report {
    /// Such as `p99`.
    pub(super) fn percentile_name(&self) -> String {
        format!("p{}", format_number(self.stated.percentile * 100.0))
    }

    fn traffic(&self) -> Vec<String> {
        let reading = &self.reading;
        let mut lines = vec![
            line("rows", format!("{} over {}", format_count(self.rows), duration(self.span_seconds))),
            line("times", format!("column {:?}, read as {}", reading.time_column, reading.times)),
            line("mean rate", format!("{}/s", rough_number(self.rate))),
            line(
                "burstiness",
                format!("gaps have cv {} (1 for Poisson arrivals)", rough_number(self.gap_cv)),
            ),
        ];
        if reading.title_rows > 0 {
            lines.insert(1, line("title rows", format!("{}, above the table", reading.title_rows)));
        }
        lines
    }

    fn busiest(&self) -> Vec<String> {
        let row = |period: &Busiest| {
            vec![
                duration(period.seconds),
                format!("{}/s", rough_number(period.peak_rate)),
                format!("{:.1}", period.peak_rate / self.rate),
                period.peak_start.time.clone(),
                format!("{:.1}", period.dispersion),
            ]
        };
        table(&["period", "peak rate", "× mean", "from", "dispersion"], self.periods.iter().map(row))
    }

    fn replay_title(&self) -> String {
        let consumers = match self.stated.servers {
            1 => "one consumer".into(),
            servers => format!("{} consumers", format_count(servers.into())),
        };
        let mean = format_duration(self.stated.service_time);
        match self.service_cv {
            0.0 => format!("Replay through {consumers}, at a constant {mean}"),
            cv => format!("Replay through {consumers}, at a mean of {mean} with cv {}", format_number(cv)),
        }
    }

    fn replay(&self) -> Vec<String> {
        let [found, model] = [self.percentile_messages, self.poisson.percentile_messages].map(format_count);
        let mut lines = vec![
            line("mean depth", format!("{} found by an arrival", rough_number(self.mean_messages))),
            line(&format!("{} depth", self.percentile_name()), format!("{found}; Poisson gives {model}")),
            line("greatest depth", format!("{} at {}", format_count(self.peak_messages), self.peak_at.time)),
            line("longest wait", duration(self.longest_wait_seconds)),
        ];
        if let Some(start) = &self.outage_start {
            let [left, model] = [self.outage_messages, self.poisson.outage_messages].map(format_count);
            let length = format_duration(self.stated.outage);
            let working = format!("{left} after {length} from {}; Poisson gives {model}", start.time);
            lines.push(line("worst outage", working));
        }
        lines
    }

    fn verdict(&self) -> &'static str {
        match (self.poisson_fits, &self.poisson_at_peak) {
            (true, _) => "The Poisson model covers this trace. Settings that hold the replay",
            (false, Some(_)) => "The Poisson model fits only at the peak rate. Settings that hold the replay",
            (false, None) => "The Poisson model does not fit. Settings that hold the replay",
        }
    }

    fn advice(&self) -> Vec<String> {
        let advice = &self.recommended;
        let source = match self.periods.last().filter(|_| self.poisson_at_peak.is_some()) {
            Some(peak) => format!(", that of the busiest {}", duration(peak.seconds)),
            None => String::new(),
        };
        let burst = format_number(advice.burst);
        let [depth, room, found] =
            [advice.percentile_messages.max(1), advice.burst_messages, self.percentile_messages]
                .map(format_count);
        let mut lines = vec![
            line("rate", format!("{}/s{source}", rough_number(advice.rate))),
            line(
                "burst",
                format!("{burst}, as {burst} × {depth} = {room} holds the {found} found and the arrival"),
            ),
        ];
        if self.outage_start.is_some() {
            let [room, left] = [advice.outage_messages, self.outage_messages].map(format_count);
            let length = duration(advice.outage_seconds);
            lines.push(line(
                "outage",
                format!("{length}, whose {room} messages hold the worst outage's {left}"),
            ));
        }
        lines
    }
}

pub(super) fn duration(seconds: f64) -> String {
    format_duration(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}
