//! `mq status`: the broker's managers, with their queues, channels, load, topics and sessions.

mod channels;
mod lists;
mod load;
mod plan;

use std::fmt;
use std::time::Duration;

use mq_client::status::{ManagerStatus, QueueStatus, Status, TopicsStatus};
use mq_sizing::units::{format_bytes, format_count, format_duration};
use serde::Serialize;

pub(crate) use self::lists::{List, list};
use crate::failure::Failure;
use crate::output::{self, Format, printable};
use crate::server::Server;
use crate::sessions::Totals;

type Count = (&'static str, fn(&QueueStatus) -> u64);

const USUAL_COUNTS: [Count; 4] = [
    ("in flight", |queue| queue.in_flight),
    ("consumers", |queue| queue.consumers),
    ("accepted", |queue| queue.books.accepted),
    ("acked", |queue| queue.books.acked),
];

/// Shown only where some queue has one, to keep the table narrow.
const RARE_COUNTS: [Count; 10] = [
    ("routes", |queue| queue.routes),
    ("delayed", |queue| queue.delayed),
    ("parked", |queue| queue.parked),
    ("expired", |queue| queue.books.expired),
    ("shed", |queue| queue.books.shed),
    ("dead-lettered", |queue| queue.books.dead_lettered),
    ("moved", |queue| queue.books.moved),
    ("purged", |queue| queue.books.purged),
    ("lost", |queue| queue.books.lost),
    ("refused", |queue| queue.refused),
];

pub(crate) async fn run(server: &Server, format: Format) -> Result<(), Failure> {
    format.print(&Report(fetch(server).await?))
}

async fn fetch(server: &Server) -> Result<Status, Failure> {
    server.with("status", async |client| Ok(client.status().await?)).await
}

#[derive(Serialize)]
struct Report(Status);

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Status { version, uptime_seconds, connections, managers, queues, .. } = &self.0;
        let uptime = format_duration(Duration::from_secs(*uptime_seconds));
        write!(f, "WeirMQ {}, up {uptime}, connections: {}", printable(version), format_count(*connections))?;
        for manager in managers {
            let queues: Vec<_> = queues.iter().filter(|queue| queue.manager == manager.name).collect();
            write!(f, "\n\n{}", heading(manager))?;
            for alarm in &manager.alarms {
                write!(f, "\nALARM {}: {}", printable(&alarm.kind), printable(&alarm.text))?;
            }
            for queue in queues.iter().filter(|queue| !queue.books.balance()) {
                write!(f, "\nALARM the books of {} do not balance", printable(&queue.name))?;
            }
            write!(f, "\n{}", queue_table(&queues, false))?;
            if !manager.channels.is_empty() {
                write!(f, "\n{}", channels::table(&manager.channels))?;
            }
            let pools = manager.pools.iter().map(load::pool_line);
            for line in pools.chain(queues.iter().copied().flat_map(queue_lines)) {
                write!(f, "\n{line}")?;
            }
            if manager.topics != TopicsStatus::default() {
                write!(f, "\n{}", topics_line(manager.topics))?;
            }
            if manager.sessions.count > 0 || manager.sessions.books.accepted > 0 {
                write!(f, "\n{}", Totals(&manager.sessions))?;
            }
        }
        Ok(())
    }
}

fn heading(manager: &ManagerStatus) -> String {
    format!(
        "manager {}: memory {} of {}, disk {} of {}",
        printable(&manager.name),
        format_bytes(manager.memory_bytes),
        format_bytes(manager.memory_budget_bytes),
        format_bytes(manager.disk_bytes),
        manager.disk_budget_bytes.map_or("unlimited".into(), format_bytes),
    )
}

/// What a row of the table cannot say of a queue.
pub(crate) fn queue_lines(queue: &QueueStatus) -> impl Iterator<Item = String> + use<> {
    load::queue_lines(queue).into_iter().chain(plan::line(queue)).chain(replication_line(queue))
}

fn replication_line(queue: &QueueStatus) -> Option<String> {
    let own = queue.replication.as_ref()?;
    let counts = [(own.replicas, "replica"), (own.partitions, "partition"), (own.brokers, "broker")];
    let counts = counts.map(|(count, what)| format!("{count} {what}{}", if count == 1 { "" } else { "s" }));
    let ramp =
        (own.ramp_messages > 0).then(|| format!("; {} more on this broker", format_count(own.ramp_messages)));
    let state = if own.available { "" } else { "; unavailable, so its figures may be old" };
    let (name, bytes) = (printable(&queue.name), format_bytes(own.log_bytes));
    Some(format!("{name}: {}, {bytes} in the cluster{}{state}", counts.join(", "), ramp.unwrap_or_default()))
}

pub(crate) fn queue_table(queues: &[&QueueStatus], names_managers: bool) -> String {
    let rare = RARE_COUNTS.into_iter().filter(|(_, count)| queues.iter().any(|queue| count(queue) > 0));
    let counts: Vec<_> = USUAL_COUNTS.into_iter().chain(rare).collect();
    let header =
        ["queue", "storage", "depth", "limit"].into_iter().chain(counts.iter().map(|(name, _)| *name));
    let row = |queue: &&QueueStatus| {
        let limit = queue.limit_messages.map(format_count).or(queue.limit_bytes.map(format_bytes));
        let manager = if names_managers { format!("@{}", queue.manager) } else { String::new() };
        let name = format!("{}{manager}{}", queue.name, if queue.paused { " (paused)" } else { "" });
        let mut row = vec![printable(&name), printable(&queue.storage), format_count(queue.books.depth)];
        row.push(limit.unwrap_or("-".into()));
        row.extend(counts.iter().map(|(_, count)| format_count(count(queue))));
        row
    };
    output::table(header.collect(), queues.iter().map(row).collect(), 2..usize::MAX)
}

fn topics_line(topics: TopicsStatus) -> String {
    let rare = [
        ("unrouted", topics.unrouted),
        ("refused", topics.refused),
        ("waiting", topics.waiting),
        ("expired", topics.expired),
        ("lost", topics.lost),
    ];
    format!("topics: {}", output::tally([("published", topics.published)], rare))
}
