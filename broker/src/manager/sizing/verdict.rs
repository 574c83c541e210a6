//! Holds measured traffic against a plan.

use std::time::Duration;

use mq_sizing::Workload;
use mq_sizing::units::{format_bytes, format_duration, format_measured, format_number};

use super::Survey;

/// How far above the plan a figure must be to raise the alarm, and to keep it up.
const MARGINS: [f64; 2] = [1.1, 1.05];
/// So many standard deviations rule out chance.
const SURE: f64 = 4.0;
/// Work at the broker includes a round trip, which the plan's service time does not.
const ROUND_TRIP_SECONDS: f64 = 0.001;

/// The deviations of a Poisson count that bound it, except with the risk that a percentile leaves.
fn deviations(percentile: f64) -> f64 {
    (-2.0 * (1.0 - percentile).ln()).sqrt()
}

/// A count that so many expected arrivals stay under, at a percentile. It is Bernstein's bound, which is a little
/// above the exact one and takes no time.
pub(super) fn most_arrivals(expected: f64, percentile: f64) -> f64 {
    let z = deviations(percentile);
    expected + z * expected.sqrt() + z * z / 3.0
}

/// The inverse: how many arrivals may be expected, if they are to fit this room.
pub(super) fn arrivals_that_fit(room: f64, percentile: f64) -> f64 {
    let z = deviations(percentile);
    ((z * z / 4.0 + (room - z * z / 3.0).max(0.0)).sqrt() - z / 2.0).powi(2)
}

/// Each way in which traffic has outgrown its plan, in words.
pub(super) fn excesses(plan: &Workload, survey: &Survey, is_raised: bool) -> Vec<String> {
    let Some(rate) = survey.rate() else { return Vec::new() };
    let margin = MARGINS[usize::from(is_raised)];
    let exceeds = |found: f64, planned: f64, relative_deviation: f64| {
        found > planned * margin.max(1.0 + (margin - 1.0) / (MARGINS[0] - 1.0) * SURE * relative_deviation)
    };
    let time = |seconds| format_duration(Duration::from_secs_f64(seconds));
    let mut found = Vec::new();
    if exceeds(rate, plan.rate, (f64::from(plan.batch) / (plan.rate * survey.seconds)).sqrt()) {
        found.push(format!("{}/s arrive, against {}/s", format_measured(rate), format_number(plan.rate)));
    }
    let planned_bytes = plan.message_size;
    if let Some(bytes) = survey
        .message_bytes()
        .filter(|&bytes| exceeds(bytes, planned_bytes as f64, survey.offered.sqrt().recip()))
    {
        found.push(format!(
            "a message has {}, against {}",
            format_bytes(bytes as u64),
            format_bytes(planned_bytes)
        ));
    }
    let planned_work = plan.service_time.as_secs_f64();
    if let Some((work, _)) = survey
        .service()
        .filter(|&(work, _)| exceeds(work, planned_work + ROUND_TRIP_SECONDS, plan.cv / survey.served.sqrt()))
    {
        found.push(format!("a message takes {}, against {}", time(work), time(planned_work)));
    }
    let allowed = survey.in_normal_running * (1.0 - plan.percentile);
    if survey.past_buffer > allowed + SURE * allowed.sqrt().max(1.0) {
        let share = format_measured(100.0 * survey.past_buffer / survey.in_normal_running);
        found.push(format!("{share}% of arrivals find the sized buffer full"));
    }
    found
}
