//! Where a capacity, or the classic recipe, would leave this workload short.

use mq_sizing::BufferSize;
use mq_sizing::units::{format_count, format_duration, format_number};

use crate::program::section::rough_seconds;

pub(super) fn about(size: &BufferSize) -> Vec<String> {
    if !recipe_applies(size) {
        return short_of_capacity(size).into_iter().collect();
    }
    [short_of_percentile(size), short_of_outage(size)].into_iter().flatten().collect()
}

fn short_of_capacity(size: &BufferSize) -> Option<String> {
    let workload = &size.workload;
    let (capacity, arrivals) = (workload.capacity?, (workload.rate * workload.outage.as_secs_f64()) as u64);
    (arrivals > capacity).then(|| {
        format!(
            "the capacity of {} is full after {} of the {} outage, and about {} messages are then refused",
            format_count(capacity),
            rough_seconds(capacity as f64 / workload.rate),
            format_duration(workload.outage),
            format_count(arrivals - capacity)
        )
    })
}

/// It knows of one consumer and no capacity.
pub(super) fn recipe_applies(size: &BufferSize) -> bool {
    size.workload.servers == 1 && size.workload.capacity.is_none()
}

fn short_of_percentile(size: &BufferSize) -> Option<String> {
    let held = size.classic.percentile_bytes / size.workload.message_size;
    (held < size.percentile_messages).then(|| {
        format!(
            "the classic percentile holds {} of the {} messages needed: it covers {}% of the time, not {}%",
            format_count(held),
            format_count(size.percentile_messages),
            coverage_percent(size.classic.coverage, size.workload.percentile),
            format_number(size.workload.percentile * 100.0),
        )
    })
}

fn short_of_outage(size: &BufferSize) -> Option<String> {
    let (classic, outage) = (&size.classic, size.workload.outage);
    let held = classic.outage_bytes / size.workload.message_size;
    (held < size.outage_messages && classic.lasts_seconds < outage.as_secs_f64()).then(|| {
        format!(
            "the classic {} bytes last {} of the {} outage: bytes × seconds is not a size",
            format_count(classic.outage_bytes),
            spoken(classic.lasts_seconds),
            format_duration(outage),
        )
    })
}

/// Rounded down, and to two more decimals than the target has, so that a near miss never reads as a hit.
fn coverage_percent(coverage: f64, target: f64) -> String {
    let target = format_number(target * 100.0);
    let decimals = 2 + target.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    let scale = 10f64.powi(decimals as i32);
    format!("{:.decimals$}", (coverage * 100.0 * scale + 1e-6).floor() / scale)
}

fn spoken(seconds: f64) -> String {
    match seconds {
        25.0..35.0 => format!("about half a minute ({seconds:.0}s)"),
        _ => rough_seconds(seconds),
    }
}
