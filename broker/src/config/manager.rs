//! Turns a manager's table into its settings, and checks that its queues fit its budgets.

use std::time::Duration;

use indexmap::IndexMap;
use mq_protocol::{DEAD_LETTER, check_name};
use mq_sizing::units::{format_bytes, format_count};
use mq_sizing::{QueueShape, Storage};

use super::settings::{ManagerSettings, MemoryShares, Resends, Reservation, SPARE_SEGMENTS};
use super::{ConfigError, QueueSettings, channels, cluster, file, pools, queue, routes, sessions};

const DEFAULT_MEMORY: u64 = 256 << 20;
const MIN_MEMORY: u64 = 4 << 20;
/// Below this, the store would crowd out the log.
const MIN_DISK: u64 = 8 << 20;
const MIN_SEGMENT: u64 = 64 << 10;
const MAX_SEGMENT: u64 = 1 << 30;
/// With fewer, the spare segments would take most of the budget.
const MIN_SEGMENTS_ON_DISK: u64 = 16;
const DEFAULT_MAX_QUEUES: u64 = 10_000;
const DEFAULT_KEEP_POSITIONS: Duration = Duration::from_secs(90 * 24 * 3600);
const DEFAULT_POSITIONS_PER_USER: u64 = 1_000_000;

pub(super) fn resolve(
    name: &str,
    table: &file::Manager,
    (max_message_bytes, stated): (usize, bool),
    strict: bool,
) -> Result<ManagerSettings, ConfigError> {
    check_name(name).map_err(|error| ConfigError::at("", error))?;
    if name.starts_with('.') || name.contains(['/', ':']) {
        return Err(ConfigError::at(
            "",
            "a manager's name is also its folder's; use no / or :, and no . first",
        ));
    }
    let memory = table.memory.map_or(DEFAULT_MEMORY, |memory| memory.0.0);
    if memory < MIN_MEMORY {
        return Err(too_small("memory", MIN_MEMORY));
    }
    let disk = table.disk.and_then(|disk| disk.0).map(|size| size.0);
    let segment_bytes = segment_bytes(table, disk, max_message_bytes)?;
    // A message shares its segment with its descriptor and its stream's position.
    let fitting = segment_bytes as usize / 4 * 3;
    if stated && max_message_bytes > fitting {
        let (key, segments) =
            if table.segment_size.is_some() { ("segment_size", 1) } else { ("disk", MIN_SEGMENTS_ON_DISK) };
        let enough = (max_message_bytes as u64).div_ceil(3 << 10) * 4 * segments;
        return Err(ConfigError::at(
            key,
            format!("a log segment must hold max_message_size; lower that, or give \"{enough}KiB\""),
        ));
    }
    let mut queues = queues(table, segment_bytes)?;
    let channels = channels::resolve(&table.channels, name)?;
    let local_place = |name: &str| {
        table
            .queues
            .get_full(name)
            .filter(|(.., queue)| queue.storage != Storage::Replicated)
            .map(|(place, ..)| place)
    };
    let mut settings = ManagerSettings {
        name: name.to_owned(),
        memory,
        disk,
        segment_bytes,
        max_message_bytes: max_message_bytes.min(fitting),
        auto_create: table.auto_create.unwrap_or(table.queues.keys().all(|name| name == DEAD_LETTER)),
        max_queues: table.max_queues.map_or(Some(DEFAULT_MAX_QUEUES), |limit| limit.0),
        resends: Resends {
            keep: table.resends.keep.map_or(Some(DEFAULT_KEEP_POSITIONS), |limit| limit.0),
            per_user: table.resends.per_user.map_or(Some(DEFAULT_POSITIONS_PER_USER), |limit| limit.0),
        },
        strict,
        pools: pools::resolve(&table.pools, &mut queues, &channels)?,
        channels,
        queues,
        routes: routes::resolve(table, local_place)?.into(),
        sessions: sessions::resolve(&table.sessions, memory).map_err(|error| error.within("sessions"))?,
        cluster: None,
    };
    settings.cluster = cluster::resolve(table, &settings)?.map(Into::into);
    for (name, (size, _)) in
        settings.queues.keys().filter_map(|name| Some((name, settings.declared(name)?.sizing.as_deref()?)))
    {
        if size.workload.message_size > settings.max_message_bytes as u64 {
            let largest = format_bytes(settings.max_message_bytes as u64);
            let cause = format!("this manager takes no message over {largest}; raise max_message_size");
            return Err(ConfigError::at(format!("queues.{name}.sizing.message_size"), cause));
        }
    }
    check_reservations(&settings)?;
    Ok(settings)
}

fn segment_bytes(
    table: &file::Manager,
    disk: Option<u64>,
    max_message_bytes: usize,
) -> Result<u32, ConfigError> {
    let usual = QueueShape::default().segment_bytes.max(4 * max_message_bytes as u64);
    let largest = disk.map_or(MAX_SEGMENT, |disk| disk / MIN_SEGMENTS_ON_DISK);
    let bytes = table.segment_size.map_or(usual.min(largest).max(MIN_SEGMENT), |size| size.0.0);
    if !(MIN_SEGMENT..=MAX_SEGMENT).contains(&bytes) {
        return Err(ConfigError::at("segment_size", "this is out of range; give 64KiB to 1GiB"));
    }
    let least = MIN_DISK.max(bytes * MIN_SEGMENTS_ON_DISK);
    if disk.is_some_and(|disk| disk < least) {
        return Err(too_small("disk", least));
    }
    Ok(bytes as u32)
}

fn queues(table: &file::Manager, segment_bytes: u32) -> Result<IndexMap<String, QueueSettings>, ConfigError> {
    let mut queues = IndexMap::with_capacity(table.queues.len() + 1);
    for (name, queue) in &table.queues {
        let checked = check_name(name).map_err(|error| ConfigError::at("", error));
        let mut settings = (checked.and_then(|()| queue::resolve(queue, segment_bytes)))
            .map_err(|error| error.within(&format!("queues.{name}")))?;
        if queue.storage == Storage::Replicated {
            settings = QueueSettings { max_attempts: None, ram_messages: 0, ..QueueSettings::default() };
        }
        settings.stated = queue.stated.get().cloned();
        queues.insert(name.clone(), settings);
    }
    let refuse = |key: &str, cause: &str| Err(ConfigError::at(format!("queues.{DEAD_LETTER}.{key}"), cause));
    if table.queues.get(DEAD_LETTER).is_some_and(|queue| queue.max_attempts.is_some()) {
        return refuse("max_attempts", "a dead letter has nowhere further to go; remove the key");
    }
    let dead_letter = queues.entry(DEAD_LETTER.to_owned()).or_default();
    if dead_letter.shed.is_some() {
        return refuse(
            "shed",
            "dead letters are kept for a person to look at; limit them with when_full = \"drop-oldest\"",
        );
    }
    if dead_letter.storage == Storage::Memory {
        return refuse(
            "storage",
            "a crash would lose stored messages here; use \"hybrid\" or \"persistent\"",
        );
    }
    dead_letter.max_attempts = None;
    Ok(queues)
}

fn check_reservations(settings: &ManagerSettings) -> Result<(), ConfigError> {
    let reserved = settings.reserved();
    let overdrawn = |key, part: fn(&Reservation) -> u64, left: u64, enough: u64| {
        let enough = enough.div_ceil(1 << 20);
        let (reserved, left) = (sum_of_plans(settings, part), format_bytes(left));
        let cause = format!(
            "the sized queues need {reserved}, but this budget leaves {left} for messages; raise it to \
             \"{enough}MiB\", or plan for a lower rate or a shorter outage"
        );
        Err(ConfigError::at(key, cause))
    };
    let left = settings.shares().messages;
    if reserved.memory > left {
        let gateway = settings.cluster.as_ref().map_or(0, |_| cluster::MEMORY.1);
        let most_working = u64::MAX - MemoryShares::of(u64::MAX).messages;
        let most_working =
            most_working.saturating_add(settings.sessions.memory.max(sessions::DEFAULT_MEMORY) + gateway);
        let least_working =
            (reserved.memory / 2).saturating_mul(3).saturating_add(2 * (settings.sessions.memory + gateway));
        let enough = reserved.memory.saturating_add(most_working.min(least_working));
        return overdrawn("memory", |own| own.memory, left, enough);
    }
    if reserved.disk > settings.message_disk() || reserved.disk == u64::MAX {
        // A larger budget may bring larger segments, up to the usual size.
        let usual = QueueShape::default().segment_bytes.max(4 * settings.max_message_bytes as u64);
        let segment = usual.min(reserved.disk / 8).max(settings.segment_bytes.into());
        let enough = reserved.disk.saturating_add(SPARE_SEGMENTS * segment);
        return overdrawn("disk", |own| own.disk, settings.message_disk(), enough);
    }
    Ok(())
}

/// Each sized queue's part of a budget, the largest first, and the total.
fn sum_of_plans(settings: &ManagerSettings, part: fn(&Reservation) -> u64) -> String {
    const SHOWN: usize = 8;
    let mut queues: Vec<_> = settings.queues.iter().filter(|(_, queue)| part(&queue.reserved) > 0).collect();
    queues.sort_by_key(|(_, queue)| std::cmp::Reverse(part(&queue.reserved)));
    let term = |(name, queue): &(&String, &QueueSettings)| {
        let (_, plan) = queue.sizing.as_deref()?;
        let each =
            part(&Reservation { memory: plan.ram_bytes_per_message, disk: plan.disk_bytes_per_message });
        Some(format!(
            "{name} {} × {} B",
            format_count(part(&queue.reserved) / each.max(1)),
            format_count(each)
        ))
    };
    let more = (queues.len() > SHOWN).then(|| format!("{} more", queues.len() - SHOWN));
    let terms: Vec<_> = queues.iter().take(SHOWN).filter_map(term).chain(more).collect();
    format!("{} = {}", terms.join(" + "), format_bytes(part(&settings.reserved())))
}

fn too_small(key: &str, least: u64) -> ConfigError {
    ConfigError::at(
        key,
        format!("this budget is too small to work in; give at least {}", format_bytes(least)),
    )
}
