//! The status as Prometheus wants it. Sessions and temporary queues come and go with devices, so no label names one.

use std::borrow::Borrow;
use std::fmt;

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use mq_protocol::status::{Books, ChannelStatus, ManagerStatus, PoolStatus, QueueStatus, Status};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;

use super::caller::Caller;
use super::failure::Failure;
use crate::operations::interrupted;

/// A kind that is not raised is 0, so that its series is there before it is needed.
const ALARMS: [&str; 11] = [
    "disk-full",
    "storage-failed",
    "damage",
    "dead-letter",
    "session-target",
    "overload",
    "plan",
    "channel",
    "gap",
    "cluster",
    "reload",
];

/// A name, a kind, its meaning, and how to read it off its subject.
type Metric<T> = (&'static str, MetricType, &'static str, fn(&T) -> Option<f64>);
type Labels<'a> = Vec<(&'static str, &'a str)>;

fn count(count: u64) -> Option<f64> {
    Some(count as f64)
}

fn truth(truth: bool) -> Option<f64> {
    count(truth.into())
}

#[rustfmt::skip]
const BROKER: [Metric<Status>; 4] = [
    ("uptime_seconds", Gauge, "How long the broker has run", |all| count(all.uptime_seconds)),
    ("connections", Gauge, "Native and MQTT connections", |all| count(all.connections)),
    ("sign_in_failures", Counter, "Clients refused for their credentials", |all| count(all.sign_in_failures)),
    ("reloads", Counter, "Configurations taken up while running", |all| count(all.reloads)),
];

#[rustfmt::skip]
const MANAGER: [Metric<ManagerStatus>; 19] = [
    ("memory_bytes", Gauge, "RAM of messages and their index", |m| count(m.memory_bytes)),
    ("memory_budget_bytes", Gauge, "The memory budget", |m| count(m.memory_budget_bytes)),
    ("disk_bytes", Gauge, "Disk of the log and the store", |m| count(m.disk_bytes)),
    ("disk_budget_bytes", Gauge, "The disk budget", |m| count(m.disk_budget_bytes?)),
    ("topics_published", Counter, "Messages accepted for topics", |m| count(m.topics.published)),
    ("topics_unrouted", Counter, "Those that no route wanted", |m| count(m.topics.unrouted)),
    ("topics_refused", Counter, "Messages refused for topics", |m| count(m.topics.refused)),
    ("topics_expired", Counter, "Those that expired before their sessions had them", |m| count(m.topics.expired)),
    ("topics_lost", Counter, "Those lost before their sessions had them", |m| count(m.topics.lost)),
    ("topics_waiting_messages", Gauge, "Those not yet handed to sessions", |m| count(m.topics.waiting)),
    ("sessions_ready", Gauge, "Sessions in RAM", |m| count(m.sessions.ready)),
    ("sessions_inactive", Gauge, "Sessions on disk alone", |m| count(m.sessions.inactive)),
    ("sessions_connected", Gauge, "Sessions with a consumer", |m| count(m.sessions.connected)),
    ("sessions_memory_bytes", Gauge, "RAM of sessions", |m| count(m.sessions.memory_bytes)),
    ("sessions_restores", Counter, "Sessions brought back into RAM", |m| count(m.sessions.restores)),
    ("sessions_evictions", Counter, "Sessions that left RAM", |m| count(m.sessions.evictions)),
    ("sessions_expirations", Counter, "Sessions that outlived their expiry", |m| count(m.sessions.expired)),
    ("sessions_window_seconds", Gauge, "How long an idle session stays in RAM", |m| m.sessions.window.seconds),
    ("sessions_hit_ratio", Gauge, "The share of uses that found theirs in RAM", |m| m.sessions.window.hit_rate),
];

#[rustfmt::skip]
const BOOKS: [Metric<Books>; 9] = [
    ("depth_messages", Gauge, "Messages held, those in flight included", |books| count(books.depth)),
    ("accepted", Counter, "Messages routed here and not refused", |books| count(books.accepted)),
    ("acked", Counter, "Messages acknowledged", |books| count(books.acked)),
    ("expired", Counter, "Messages that outlived their expiry", |books| count(books.expired)),
    ("shed", Counter, "Messages dropped by a policy", |books| count(books.shed)),
    ("dead_lettered", Counter, "Messages moved to the dead-letter queue", |books| count(books.dead_lettered)),
    ("moved", Counter, "Messages moved by an operator", |books| count(books.moved)),
    ("purged", Counter, "Messages removed by an operator", |books| count(books.purged)),
    ("lost", Counter, "Messages damaged, or in RAM alone at a crash", |books| count(books.lost)),
];

#[rustfmt::skip]
const QUEUE: [Metric<QueueStatus>; 23] = [
    ("refused", Counter, "Messages not accepted", |q| count(q.refused)),
    ("paused", Gauge, "Whether an operator has stopped deliveries", |q| truth(q.paused)),
    ("consumers", Gauge, "Attached consumers", |q| count(q.consumers)),
    ("in_flight_messages", Gauge, "Messages with consumers", |q| count(q.in_flight)),
    ("delayed_messages", Gauge, "Messages that wait out a back-off", |q| count(q.delayed)),
    ("parked_messages", Gauge, "Messages that wait for the dead-letter queue", |q| count(q.parked)),
    ("payload_bytes", Gauge, "Payload held", |q| count(q.payload_bytes)),
    ("memory_bytes", Gauge, "RAM of its messages", |q| count(q.memory_bytes)),
    ("disk_bytes", Gauge, "Disk of its messages", |q| count(q.disk_bytes)),
    ("ram_messages", Gauge, "The depth past which messages are on disk alone", |q| count(q.ram_messages)),
    ("limit_messages", Gauge, "The depth at which it is full", |q| count(q.limit_messages?)),
    ("limit_bytes", Gauge, "The payload at which it is full", |q| count(q.limit_bytes?)),
    ("outage_survival_seconds", Gauge, "How long it could do without consumers now", |q| q.outage_survival_seconds),
    ("planned_outage_seconds", Gauge, "The outage that it is planned for", |q| Some(q.plan.as_ref()?.outage_seconds)),
    ("planned_depth_messages", Gauge, "The depth at the plan's percentile", |q| count(q.plan.as_ref()?.percentile_messages)),
    ("observed_depth_messages", Gauge, "The same as observed", |q| count(q.plan.as_ref()?.observed_percentile_messages?)),
    ("load_ratio", Gauge, "Work offered, over what can be done", |q| q.measured.as_ref()?.load),
    ("service_mean_seconds", Gauge, "A consumer's recent work on a message", |q| Some(q.measured.as_ref()?.service_seconds?.mean)),
    ("wait_p99_seconds", Gauge, "The recent wait for a consumer", |q| Some(q.measured.as_ref()?.wait_seconds?.p99)),
    ("kept_ratio", Gauge, "The share of arrivals that shedding keeps", |q| Some(q.shedding.as_ref()?.kept_share)),
    ("cluster_available", Gauge, "Whether the cluster serves a replicated queue", |q| truth(q.replication.as_ref()?.available)),
    ("cluster_brokers", Gauge, "The brokers that serve it", |q| count(q.replication.as_ref()?.brokers)),
    ("cluster_log_bytes", Gauge, "One copy of its logs", |q| count(q.replication.as_ref()?.log_bytes)),
];

#[rustfmt::skip]
const CHANNEL: [Metric<ChannelStatus>; 7] = [
    ("up", Gauge, "Whether it is idle, sending or on standby", |c| truth(matches!(&*c.state, "idle" | "sending" | "standby"))),
    ("backlog_messages", Gauge, "Messages not yet confirmed", |c| count(c.accounts.held)),
    ("forwarded", Counter, "Messages confirmed by the far end", |c| count(c.accounts.forwarded)),
    ("sent_bytes", Counter, "Bytes of messages sent", |c| count(c.sent_bytes)),
    ("oldest_age_seconds", Gauge, "How long the oldest message has waited", |c| c.oldest_age_seconds),
    ("drain_seconds", Gauge, "When the backlog will be gone", |c| c.drain_seconds),
    ("falling_behind", Gauge, "Whether the backlog grows at full speed", |c| truth(c.falling_behind)),
];

const POOL: [Metric<PoolStatus>; 2] = [
    ("load_ratio", Gauge, "Work offered, over the capacity", |pool| Some(pool.load)),
    ("lossless_load_ratio", Gauge, "The part of that which may not be shed", |pool| Some(pool.lossless_load)),
];

const INFO: [Metric<()>; 1] = [("build_info", Gauge, "The release, in a label", |()| Some(1.0))];
const ALARM: [Metric<u64>; 1] = [("alarms", Gauge, "Alarms that are raised", |&raised| count(raised))];
const REASON: [Metric<u64>; 1] =
    [("shed_by_reason", Counter, "Messages shed, by cause", |&shed| count(shed))];

pub(super) async fn scrape(caller: Caller) -> Result<impl IntoResponse, Failure> {
    let (mut registry, mut text) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Scrape(caller.status().await?)));
    prometheus_text::encode(&mut text, &registry).map_err(interrupted)?;
    Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text))
}

#[derive(Debug)]
struct Scrape(Status);

impl Collector for Scrape {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let (status, out) = (&self.0, &mut out);
        let managers: Vec<_> =
            status.managers.iter().map(|one| (vec![("manager", &*one.name)], one)).collect();
        let lasting = status.queues.iter().filter(|queue| !queue.name.starts_with('~'));
        let queues: Vec<_> =
            lasting.map(|one| (vec![("manager", &*one.manager), ("queue", &*one.name)], one)).collect();
        let raised = |manager: &ManagerStatus, kind| {
            manager.alarms.iter().filter(|alarm| alarm.kind == kind).count() as u64
        };

        write(out, "", &INFO, &[(vec![("version", &*status.version)], ())])?;
        write(out, "", &BROKER, &[(Vec::new(), status)])?;
        write(out, "", &MANAGER, &managers)?;
        write(
            out,
            "",
            &ALARM,
            &within(&managers, "kind", |one| ALARMS.map(|kind| (kind, raised(one, kind)))),
        )?;
        write(out, "sessions_", &BOOKS, &part(&managers, |one| one.sessions.books))?;
        write(out, "queue_", &BOOKS, &part(&queues, |one| one.books))?;
        write(out, "queue_", &QUEUE, &queues)?;
        write(
            out,
            "queue_",
            &REASON,
            &within(&queues, "reason", |one| one.shed_by_reason.iter().map(|(why, &shed)| (&**why, shed))),
        )?;
        write(
            out,
            "channel_",
            &CHANNEL,
            &within(&managers, "channel", |one| one.channels.iter().map(|own| (&*own.name, own))),
        )?;
        write(
            out,
            "pool_",
            &POOL,
            &within(&managers, "pool", |one| one.pools.iter().map(|own| (&*own.name, own))),
        )
    }
}

/// A part of each subject, under the same labels.
fn part<'a, T, U>(subjects: &[(Labels<'a>, &T)], part: fn(&T) -> U) -> Vec<(Labels<'a>, U)> {
    subjects.iter().map(|(labels, subject)| (labels.clone(), part(subject))).collect()
}

/// The named parts of each subject, under one more label.
fn within<'a, T, U, Parts: IntoIterator<Item = (&'a str, U)>>(
    subjects: &[(Labels<'a>, &'a T)],
    label: &'static str,
    parts: impl Fn(&'a T) -> Parts,
) -> Vec<(Labels<'a>, U)> {
    let each = subjects.iter().flat_map(|(labels, subject)| {
        parts(subject).into_iter().map(move |(name, part)| ([labels, &[(label, name)][..]].concat(), part))
    });
    each.collect()
}

fn write<T>(
    out: &mut DescriptorEncoder,
    group: &str,
    metrics: &[Metric<T>],
    subjects: &[(Labels, impl Borrow<T>)],
) -> fmt::Result {
    for (name, kind, help, read) in metrics {
        let mut samples = subjects
            .iter()
            .filter_map(|(labels, subject)| Some((labels, read(subject.borrow())?)))
            .peekable();
        if samples.peek().is_none() {
            continue;
        }
        let name = format!("weirmq_{group}{name}");
        let mut family = out.encode_descriptor(&name, help, None, *kind)?;
        for (labels, value) in samples {
            let mut sample = family.encode_family(labels)?;
            match kind {
                Counter => sample.encode_counter::<NoLabelSet, _, u64>(&(value as u64), None),
                _ => sample.encode_gauge(&value),
            }?;
        }
    }
    Ok(())
}
