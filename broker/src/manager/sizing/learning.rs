//! The traffic that a queue which sizes itself plans for.
//!
//! It rises with the measurements. A burst is forgotten within the hour, but a rate that has lasted fades over days,
//! so that the night does not undo the plan for the rush hour.

use std::time::Duration;

use mq_sizing::{BufferSize, Workload};

use super::{Survey, verdict};
use crate::format::Traffic;
use crate::time::Time;

/// The seconds in which a rate comes to count as lasting, and in which the rest of it is forgotten.
const SETTLING: f64 = 900.0;
/// What a lasting rate is remembered with after a day.
const DAILY_FADING: f64 = 0.7;
/// The most that the rate and the depth grow by at one review.
const MAX_GROWTH: f64 = 1.5;
/// A smaller change is not worth a new plan.
const LEAST_CHANGE: f64 = 0.03;
/// No buffer suffices for consumers that cannot keep up, so the plan is for a little less.
const MAX_UTILIZATION: f64 = 0.95;
const MAX_CV: f64 = 3.0;

pub(super) fn first_guess(workload: &Workload, now: Time) -> Traffic {
    Traffic {
        rate: workload.rate,
        lasting_rate: workload.rate,
        message_bytes: workload.message_size as f64,
        service_seconds: workload.service_time.as_secs_f64(),
        cv: workload.cv,
        depth: 0.0,
        as_of: now,
    }
}

/// The traffic to plan for from now on, if there has been any. `depth` is the observed percentile.
pub(super) fn learn(
    before: Option<&Traffic>,
    survey: &Survey,
    servers: u64,
    depth: Option<u64>,
    now: Time,
) -> Option<Traffic> {
    let blank = Traffic { as_of: now, cv: 1.0, ..Traffic::default() };
    let old = before.unwrap_or(&blank);
    let age = now.since(old.as_of).as_secs_f64();
    let fading = DAILY_FADING.powf(age / (24.0 * 3600.0));
    let follow = |old: f64, faded: f64, seen: Option<f64>| {
        let most = if old > 0.0 { old * MAX_GROWTH } else { f64::INFINITY };
        faded.max(seen.unwrap_or(0.0).min(most))
    };
    let rise = (survey.rate().unwrap_or(0.0) - old.lasting_rate * fading).max(0.0);
    let lasting_rate = old.lasting_rate * fading + rise * (age.min(survey.seconds) / SETTLING).min(1.0);
    let passing = (old.rate - old.lasting_rate).max(0.0) * (-age / SETTLING).exp();
    let rate = follow(old.rate, (old.lasting_rate * fading + passing).max(lasting_rate), survey.rate());
    // Several consumers count as one that is so much faster.
    let service = survey.service().filter(|_| servers > 0).map(|(work, cv)| (work / servers as f64, cv));
    let (service_seconds, cv) = service.unwrap_or((old.service_seconds, old.cv));
    // The backlog of an overload is no burst.
    let keeps_up = survey.rate().is_some_and(|rate| rate * service_seconds < MAX_UTILIZATION);
    let depth = follow(old.depth, old.depth * fading, depth.filter(|_| keeps_up).map(|depth| depth as f64));
    let message_bytes = survey.costed_bytes().unwrap_or(old.message_bytes);
    (rate > 0.0).then_some(Traffic {
        rate,
        lasting_rate,
        message_bytes,
        service_seconds,
        cv,
        depth,
        as_of: now,
    })
}

/// Whether traffic has moved far enough from what was planned for to be worth a new plan.
pub(super) fn calls_for_plan(old: &Traffic, new: &Traffic) -> bool {
    let differs = |old: f64, new: f64, least: f64| (new - old).abs() > least * old;
    differs(old.rate, new.rate, LEAST_CHANGE)
        || differs(old.depth, new.depth, LEAST_CHANGE)
        || differs(old.message_bytes, new.message_bytes, 3.0 * LEAST_CHANGE)
        || differs(old.service_seconds, new.service_seconds, 3.0 * LEAST_CHANGE)
}

/// Sizes a buffer for this traffic and for the percentile, burst and outage of `goals`.
pub(super) fn size(traffic: &Traffic, goals: &Workload) -> Option<BufferSize> {
    let service =
        Duration::try_from_secs_f64(traffic.service_seconds.min(MAX_UTILIZATION / traffic.rate)).ok()?;
    let workload = Workload::new(
        traffic.rate,
        service.max(Duration::from_nanos(1)),
        (traffic.message_bytes.ceil() as u64).max(1),
    );
    let mut size = workload.cv(traffic.cv.min(MAX_CV)).percentile(goals.percentile).size().ok()?;
    size.workload.burst = goals.burst.max(traffic.depth / size.percentile_messages.max(1) as f64);
    if !goals.outage.is_zero() {
        // The exact sum takes too long for a manager's thread.
        let arrivals = verdict::most_arrivals(traffic.rate * goals.outage.as_secs_f64(), goals.percentile);
        (size.workload.outage, size.outage_messages) =
            (goals.outage, size.percentile_messages.saturating_add(arrivals as u64));
    }
    Some(size)
}
