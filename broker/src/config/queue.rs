//! Turns a queue's table into its settings, and sizes it.

use std::sync::Arc;
use std::time::Duration;

use mq_sizing::{Plan, Storage};

use super::settings::{Backoff, QueueSettings, WhenFull};
use super::sizing::{self, Sizing};
use super::{ConfigError, file, shed};

const MAX_IN_FLIGHT: u64 = 1 << 16;

pub(super) fn resolve(table: &file::Queue, segment_bytes: u32) -> Result<QueueSettings, ConfigError> {
    if let Some((_, known)) = table.resolved.get().filter(|(bytes, _)| *bytes == segment_bytes) {
        return Ok(known.clone());
    }
    let settings = settings(table, segment_bytes)?;
    table.resolved.get_or_init(|| (segment_bytes, settings.clone()));
    Ok(settings)
}

fn settings(table: &file::Queue, segment_bytes: u32) -> Result<QueueSettings, ConfigError> {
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
        resends_first: false,
        expiry: table.expiry.and_then(|expiry| expiry.0),
        low_priority_share: table.low_priority_share,
        limit_bytes: table.max_bytes.and_then(|limit| limit.0).map(|size| size.0),
        catch_up_rate: table.catch_up_rate.and_then(|rate| rate.0),
        routes: table.topics.len() as u64,
        ..defaults
    };
    let sizing = table.sizing.as_ref().map(|sizing| sizing::resolve(sizing, table.ram_messages.is_some()));
    match sizing.transpose().map_err(|error| error.within("sizing"))? {
        Some(Sizing::Stated(size)) => {
            let plan = Plan::new(&size, &settings.shape(segment_bytes));
            (settings.ram_messages, settings.limit_messages) = (plan.ram_messages, Some(plan.limit_messages));
            settings.sizing = Some(Box::new((size, plan)));
        }
        Some(Sizing::Auto(auto)) => settings.auto = Some(Arc::new(auto)),
        None => {}
    }
    let planned_rate = settings.sizing.as_deref().map_or(0.0, |(size, _)| size.workload.rate);
    if settings.catch_up_rate.is_some_and(|cap| cap as f64 <= planned_rate) {
        let cause = "this is not above the rate in `sizing`, so a backlog would never end; raise it";
        return Err(ConfigError::at("catch_up_rate", cause));
    }
    // Stated limits win over planned ones.
    settings.limit_messages = table.max_messages.map_or(settings.limit_messages, |limit| limit.0);
    settings.ram_messages = table.ram_messages.map_or(settings.ram_messages, |stated| stated.0);
    if settings.storage == Storage::Memory && settings.sizing.is_none() {
        settings.ram_messages = settings.limit_messages.unwrap_or(0);
    }
    settings.reserved = settings.reservation();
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
