//! `--toml`: the queue's table for the broker's configuration.

use std::fmt::Write;
use std::time::Duration;

use mq_sizing::units::{format_bytes, format_count, format_duration, format_number, parse_duration};
use mq_sizing::{Plan, QueueShape, Workload};

use crate::failure::Failure;

#[derive(Clone)]
pub(super) struct Name {
    queue: String,
    manager: String,
}

/// Reads `QUEUE` or `QUEUE@MANAGER`, as clients write them.
pub(super) fn parse_name(text: &str) -> Result<Name, &'static str> {
    let (queue, manager) = text.split_once('@').unwrap_or((text, "main"));
    let key = |name: &str| {
        let is_bare = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
        match name {
            "" => None,
            _ if name.chars().all(is_bare) => Some(name.to_owned()),
            _ => name.chars().all(|letter| is_bare(letter) || letter == '.').then(|| format!("{name:?}")),
        }
    };
    let name = key(queue).zip(key(manager)).map(|(queue, manager)| Name { queue, manager });
    name.ok_or("not a queue's name; write letters, digits, - _ or . as in tolls or tolls@centre")
}

pub(super) fn write(name: &Name, workload: &Workload, shape: &QueueShape) -> Result<String, Failure> {
    // The broker knows service times by their mean and cv, and plans as if there were no capacity.
    let mut known = workload.clone().cv(workload.cv);
    known.capacity = None;
    let plan = Plan::new(&known.size()?, shape);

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

    let mut text = format!(
        "# Plans for {} messages, in {} of RAM and {} of disk.\n[managers.{}.queues.{}]\nstorage = \"{}\"\n",
        format_count(plan.limit_messages),
        format_bytes(plan.memory_bytes),
        format_bytes(plan.disk_bytes),
        name.manager,
        name.queue,
        shape.storage,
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
