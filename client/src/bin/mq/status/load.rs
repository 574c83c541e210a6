//! The lines of `mq status` on load and shedding.

use std::time::Duration;

use mq_client::status::{BandStatus, PoolStatus, QueueStatus, SheddingStatus};
use mq_sizing::units::{format_bytes, format_count, format_duration, format_measured, format_number};

use crate::output::{self, printable};

pub(super) fn pool_line(pool: &PoolStatus) -> String {
    let mut line = format!(
        "pool {} ({}): load {}, {} of it lossless",
        printable(&pool.name),
        printable(&pool.queues.join(", ")),
        percent(pool.load),
        percent(pool.lossless_load),
    );
    if let Some(bytes) = pool.bandwidth_bytes {
        line += &format!(", on a link of {}/s", format_bytes(bytes));
    }
    if pool.headroom < 1.0 {
        line += &format!(", {} usable", percent(pool.headroom));
    }
    if pool.shedding {
        line += &format!("; shedding for {}", printable(&pool.objective));
    }
    if let Some(error) = pool.relative_error {
        line += &format!(", sums within ±{}%", format_measured(100.0 * error));
    }
    line
}

/// Nothing for a queue that is idle and has never dropped anything.
pub(super) fn queue_lines(queue: &QueueStatus) -> Vec<String> {
    let shedding = queue.shedding.as_ref();
    let summary: Vec<_> = [traffic(queue), shedding.map(plan)].into_iter().flatten().collect();
    let reasons = output::tally([], queue.shed_by_reason.iter().map(|(reason, count)| (&**reason, *count)));
    let by_band = |count: fn(&BandStatus) -> u64| shedding.map(|own| bands(own, count)).unwrap_or_default();
    let lines = [
        ("", summary.join("; ")),
        (" shed by reason", printable(&reasons)),
        (" shed by utility", by_band(|band| band.shed)),
        (" would shed by utility", by_band(|band| band.would_shed)),
    ];
    let filled = lines.into_iter().filter(|(_, text)| !text.is_empty());
    filled.map(|(label, text)| format!("{}{label}: {text}", printable(&queue.name))).collect()
}

fn traffic(queue: &QueueStatus) -> Option<String> {
    let measured = queue.measured.as_ref().filter(|measured| measured.arrival_rate >= 0.5)?;
    let service = measured.service_seconds.and_then(|spread| Duration::try_from_secs_f64(spread.mean).ok());
    let parts = [
        Some(format!("{}/s", format_count(measured.arrival_rate.round() as u64))),
        service.map(|service| format!("{} each", format_duration(service))),
        measured.load.map(|load| format!("load {}", percent(load))),
    ];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

fn plan(shedding: &SheddingStatus) -> String {
    let plan = printable(&shedding.plan);
    match shedding.count_error.filter(|&error| error > 0.0) {
        _ if shedding.dry_run => {
            format!("dry run, {plan}; it would have shed {}", format_count(shedding.would_shed))
        }
        Some(error) => format!("{plan}; weighted counts within ±{}%", format_measured(100.0 * error)),
        None => plan,
    }
}

fn bands(shedding: &SheddingStatus, count: fn(&BandStatus) -> u64) -> String {
    let text = |band: &BandStatus| {
        let worth = band.utility.map_or_else(|| format!("band {}", band.band), format_number);
        format!("{} at {worth}", format_count(count(band)))
    };
    shedding.bands.iter().filter(|band| count(band) > 0).map(text).collect::<Vec<_>>().join(", ")
}

pub(super) fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}
