//! `--toml`: the queue's table for the broker's configuration.

use std::fmt::Write;
use std::time::Duration;

use mq_sizing::units::{format_bytes, format_count, format_duration, format_number, parse_duration};
use mq_sizing::{Plan, QueueShape, Workload};

use crate::program::failure::Failure;

/// The broker's own limits.
const MAX_IN_FLIGHT: u64 = 1 << 16;
const MAX_MESSAGE_BYTES: u64 = 16 << 20;
const MAX_NAME_BYTES: usize = 128;

#[derive(Clone)]
pub(super) struct Name {
    queue: String,
    manager: String,
}

/// Reads `QUEUE` or `QUEUE@MANAGER`, as clients write them.
pub(super) fn parse_name(text: &str) -> Result<Name, &'static str> {
    let (queue, manager) = text.split_once('@').unwrap_or((text, "main"));
    let key = |name: &str| {
        let is_allowed = |letter: char| letter.is_alphanumeric() || "-_.:/".contains(letter);
        let is_bare = name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
        ((1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_allowed))
            .then(|| if is_bare { name.to_owned() } else { format!("\"{name}\"") })
    };
    let name = key(queue).zip(key(manager)).map(|(queue, manager)| Name { queue, manager });
    name.ok_or("not a queue's name; write up to 128 bytes of letters, digits and - _ . : / as in tolls or tolls@centre")
}

pub(super) fn write(name: &Name, workload: &Workload, shape: &QueueShape) -> Result<String, Failure> {
    for (flag, is_too_much, most) in [
        ("--in-flight", shape.in_flight > MAX_IN_FLIGHT, "65536"),
        ("--message-size", workload.message_size > MAX_MESSAGE_BYTES, "16MiB"),
    ] {
        if is_too_much {
            return Err(Failure::Flag {
                flag,
                cause: format!("no broker accepts this; give at most {most}"),
            });
        }
    }
    let mut entries = vec![
        ("rate", number(workload.rate)),
        ("service_time", duration(workload.service_time)),
        ("message_size", format!("\"{}B\"", workload.message_size)),
        ("cv", number(workload.cv)),
        ("percentile", format!("\"{}%\"", format_number(workload.percentile * 100.0))),
        ("burst", number(workload.burst)),
        ("outage", duration(workload.outage)),
    ];
    let counts = [("servers", workload.servers), ("batch", workload.batch)];
    entries.extend(
        counts.into_iter().filter(|&(_, count)| count > 1).map(|(key, count)| (key, count.to_string())),
    );
    let entries: Vec<_> = entries.iter().map(|(key, value)| format!("{key} = {value}")).collect();

    let Name { queue, manager } = name;
    let mut text = format!(
        "# {}\n[managers.{manager}.queues.{queue}]\nstorage = \"{}\"\n",
        summary(workload, shape)?,
        shape.storage
    );
    let in_flight = (shape.in_flight != QueueShape::default().in_flight).then_some(shape.in_flight);
    for (key, count) in [("in_flight", in_flight), ("max_messages", workload.capacity)] {
        if let Some(count) = count {
            // Writing to a string cannot fail.
            let _ = writeln!(text, "{key} = {count}");
        }
    }
    Ok(format!("{text}sizing = {{ {} }}\n", entries.join(", ")))
}

/// What the broker makes of the table.
fn summary(workload: &Workload, shape: &QueueShape) -> Result<String, Failure> {
    // It knows service times by their mean and cv, and plans as if there were no capacity.
    let mut known = workload.clone().cv(workload.cv);
    let capacity = known.capacity.take();
    let plan = Plan::new(&known.size()?, shape);
    let [limit, memory, disk] =
        [format_count(plan.limit_messages), format_bytes(plan.memory_bytes), format_bytes(plan.disk_bytes)];
    Ok(match capacity.map(format_count) {
        Some(capacity) => format!(
            "Full at {capacity} messages, where the plan alone would allow {limit}. It reserves for the lesser."
        ),
        None => format!("Plans for {limit} messages, in {memory} of RAM and {disk} of disk."),
    })
}

/// With every digit, so that the broker arrives at the same plan.
fn number(value: f64) -> String {
    if value.abs() < 1e15 { format!("{value}") } else { format!("{value:e}") }
}

/// The short spelling, unless it would round.
fn duration(duration: Duration) -> String {
    let short = format_duration(duration);
    match parse_duration(&short) == Ok(duration) {
        true => format!("\"{short}\""),
        false => format!("\"{}.{:09}s\"", duration.as_secs(), duration.subsec_nanos()),
    }
}
