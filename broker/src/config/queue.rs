//! Turns a queue's table into its settings, and sizes it.

use std::sync::Arc;
use std::time::Duration;

use mq_sizing::{BufferSize, Plan, QueueShape, Storage, Workload};

use super::settings::{Backoff, QueueSettings, Reservation, WhenFull};
use super::{ConfigError, file, shed};

const MAX_IN_FLIGHT: u64 = 1 << 16;

pub(super) fn resolve(table: &file::Queue, segment_bytes: u32) -> Result<QueueSettings, ConfigError> {
    check(table)?;
    let defaults = QueueSettings::default();
    let first = table.backoff.first.map(|first| first.0);
    let max = table.backoff.max.map_or(defaults.backoff.max.max(first.unwrap_or_default()), |max| max.0);
    let attempts = |limit: u64| u32::try_from(limit).unwrap_or(u32::MAX);
    let max_delay = table.max_delay.and_then(|delay| delay.0);
    let shed = table.shed.as_ref().map(|table| shed::resolve(table, max_delay)).transpose()?;
    let sheds = shed.as_ref().is_some_and(|shed| !shed.dry_run);
    let when_full = when_full(table, sheds)?;
    let mut settings = QueueSettings {
        storage: table.storage,
        when_full,
        shed: shed.map(Arc::new),
        is_in_flight_stated: table.in_flight.is_some(),
        wait_timeout: table
            .wait_timeout
            .map_or(defaults.wait_timeout, |wait| wait.0.unwrap_or(Duration::MAX)),
        in_flight: table.in_flight.map_or(defaults.in_flight, |cap| cap.0),
        max_attempts: table.max_attempts.map_or(defaults.max_attempts, |limit| limit.0.map(attempts)),
        backoff: Backoff { first: first.unwrap_or(defaults.backoff.first), max },
        lease: table.lease.and_then(|lease| lease.0),
        expiry: table.expiry.and_then(|expiry| expiry.0),
        low_priority_share: table.low_priority_share,
        limit_bytes: table.max_bytes.and_then(|limit| limit.0).map(|size| size.0),
        routes: table.topics.len() as u64,
        ..defaults
    };
    if let Some(sizing) = &table.sizing {
        let size = size(sizing)?;
        let mut shape = QueueShape::default();
        (shape.storage, shape.in_flight) = (settings.storage, settings.in_flight);
        shape.segment_bytes = segment_bytes.into();
        let plan = Plan::new(&size, &shape);
        (settings.ram_messages, settings.limit_messages) = (plan.ram_messages, Some(plan.limit_messages));
        settings.sizing = Some(Box::new((size, plan)));
    }
    // Stated limits win over planned ones.
    settings.limit_messages = table.max_messages.map_or(settings.limit_messages, |limit| limit.0);
    settings.ram_messages = table.ram_messages.map_or(settings.ram_messages, |stated| stated.0);
    if settings.storage == Storage::Memory && settings.sizing.is_none() {
        settings.ram_messages = settings.limit_messages.unwrap_or(0);
    }
    settings.reserved = reservation(&settings);
    Ok(settings)
}

/// A queue that sheds does so at its limit too, unless it says otherwise.
fn when_full(table: &file::Queue, sheds: bool) -> Result<WhenFull, ConfigError> {
    match table.when_full {
        Some(WhenFull::Shed) if !sheds => {
            Err(ConfigError::at("when_full", "this needs a `shed` policy that is no dry run"))
        }
        None | Some(WhenFull::Shed) if sheds && table.wait_timeout.is_some() => Err(ConfigError::at(
            "wait_timeout",
            "no publisher waits for a queue that sheds; remove this, or add when_full = \"wait\"",
        )),
        None if sheds => Ok(WhenFull::Shed),
        stated => Ok(stated.unwrap_or(WhenFull::Wait)),
    }
}

/// Refuses values that are out of range, and keys that the others would leave without effect.
fn check(table: &file::Queue) -> Result<(), ConfigError> {
    let refuse = |key: &str, cause: &str| Err(ConfigError::at(key, cause));
    if table.in_flight.is_some_and(|cap| cap.0 > MAX_IN_FLIGHT) {
        return refuse("in_flight", &format!("this is too many; give at most {MAX_IN_FLIGHT}"));
    }
    if !(0.0..=0.5).contains(&table.low_priority_share) {
        return refuse("low_priority_share", "this is a share of deliveries; give 0 to 0.5, such as 0.1");
    }
    if table.backoff.first.zip(table.backoff.max).is_some_and(|(first, max)| first.0 > max.0) {
        return refuse("backoff.max", "this is shorter than `first`; give at least as much");
    }
    if table.wait_timeout.is_some() && table.when_full == Some(WhenFull::Refuse) {
        return refuse(
            "wait_timeout",
            "with when_full = \"refuse\" no publisher waits; remove one of the two",
        );
    }
    if table.max_delay.is_some_and(|delay| delay.0.is_some()) && table.shed.is_none() {
        return refuse(
            "max_delay",
            "holding a delay takes dropping messages; add shed = { policy = \"random\" }, or another",
        );
    }
    if table.ram_messages.is_some() && table.storage == Storage::Memory {
        return refuse("ram_messages", "a memory queue holds everything in RAM; limit it with max_messages");
    }
    Ok(())
}

fn size(table: &file::Sizing) -> Result<BufferSize, ConfigError> {
    let mut workload = Workload::new(table.rate, table.service_time.0, table.message_size.0.0);
    if let Some(cv) = table.cv {
        workload = workload.cv(cv);
    }
    if let Some(percentile) = table.percentile {
        workload = workload.percentile(percentile.0.0);
    }
    if let Some(burst) = table.burst {
        workload = workload.burst(burst);
    }
    if let Some(outage) = table.outage {
        workload = workload.outage(outage.0);
    }
    workload.size().map_err(|error| ConfigError::at(error.parameter(), &error).within("sizing"))
}

/// A sized queue reserves its plan, or less where a stated limit keeps it from using all of that.
fn reservation(settings: &QueueSettings) -> Reservation {
    let Some((size, plan)) = settings.sizing.as_deref() else { return Reservation::default() };
    let by_bytes = settings.limit_bytes.map(|bytes| bytes.div_ceil(size.workload.message_size));
    let depth = [settings.limit_messages, by_bytes].into_iter().flatten().fold(plan.limit_messages, u64::min);
    let resident = if settings.storage == Storage::Memory { depth } else { depth.min(settings.ram_messages) };
    Reservation {
        memory: resident.saturating_mul(plan.ram_bytes_per_message),
        disk: depth.saturating_mul(plan.disk_bytes_per_message),
    }
}
