//! Who meets whom, at what work, and by how much WeirMQ is to win.

use std::time::Duration;

use super::dialect::Protocol;
use super::load::Work;
use super::server::{Broker, Conditions};

const MEMORY: Protocol = Protocol::Native("memory");
pub(super) const PERSISTENT: Protocol = Protocol::Native("persistent");
const QOS_0: Protocol = Protocol::Mqtt { qos: 0, is_clean: true, topics: 1 };
const QOS_1: Protocol = Protocol::Mqtt { qos: 1, is_clean: true, topics: 1 };
const SESSION: Protocol = Protocol::Mqtt { qos: 1, is_clean: false, topics: 1 };
const VARIED: Protocol = Protocol::Mqtt { qos: 1, is_clean: true, topics: 26 };

#[derive(Clone, Debug)]
pub(super) struct Side {
    pub(super) broker: Broker,
    pub(super) protocol: Protocol,
    /// Whether `mq bench` drives it, through the client library.
    pub(super) by_library: bool,
    /// How many times better than this the first side is to be.
    pub(super) target: Option<f64>,
}

impl Side {
    pub(super) fn way(&self) -> String {
        match self.protocol {
            Protocol::Native(queue) if self.by_library => format!("{queue} queue, client library"),
            Protocol::Native(queue) => format!("{queue} queue"),
            Protocol::Mqtt { qos, .. } => format!("QoS {qos}"),
            Protocol::JetStream(storage) => format!("JetStream {storage}"),
            Protocol::Redis => "stream".to_owned(),
        }
    }

    /// Where a message is when its receipt comes.
    pub(super) fn receipt(&self) -> &'static str {
        match (&self.broker, self.protocol) {
            (_, QOS_0) => "none",
            (Broker::Running(..), _) => "unknown",
            (Broker::WeirMq, PERSISTENT | SESSION) | (Broker::Redis, _) => "synced",
            (_, Protocol::JetStream("file")) => "not synced",
            _ => "in RAM",
        }
    }
}

pub(super) struct Contest {
    /// For `--only`.
    pub(super) key: &'static str,
    pub(super) title: &'static str,
    pub(super) work: Work,
    pub(super) conditions: Conditions,
    /// WeirMQ comes first.
    pub(super) sides: Vec<Side>,
}

/// `others` are the MQTT brokers that the command line names.
pub(super) fn all(others: &[Broker]) -> Vec<Contest> {
    let side = |broker, protocol, target| vec![Side { broker, protocol, by_library: false, target }];
    let ours = |protocol| side(Broker::WeirMq, protocol, None);
    let library = |protocol| vec![Side { broker: Broker::WeirMq, protocol, by_library: true, target: None }];
    let nats = |storage, target| side(Broker::Nats, Protocol::JetStream(storage), target);
    let redis = |target| side(Broker::Redis, Protocol::Redis, target);
    let mosquitto = |protocol, target| side(Broker::Mosquitto, protocol, target);
    let others = |protocol, target: Option<f64>| -> Vec<Side> {
        let target = |broker: &Broker| target.filter(|_| broker.is_flashmq());
        others.iter().flat_map(|broker| side(broker.clone(), protocol, target(broker))).collect()
    };
    let mqtt =
        |protocol| [ours(protocol), others(protocol, Some(1.0)), mosquitto(protocol, Some(8.0))].concat();
    let in_memory = || [ours(MEMORY), ours(QOS_1), others(QOS_1, None), nats("memory", None)].concat();
    let on_disk = || [ours(PERSISTENT), nats("file", None), redis(None)].concat();
    let contest =
        |key, title, work, sides| Contest { key, title, work, conditions: Conditions::default(), sides };
    let slowed = |contest| Contest {
        conditions: Conditions { has_tls: false, sync_delay: Some(Duration::from_millis(5)) },
        ..contest
    };
    let secured = |mut contest: Contest| {
        contest.sides.retain(|side| !matches!(side.broker, Broker::Running(..)));
        Contest { conditions: Conditions { has_tls: true, sync_delay: None }, ..contest }
    };

    let plain = Work::PLAIN;
    let paced = Work { period: Some(Duration::from_micros(100)), ..plain };
    let crowd = Work { publishers: 1000, ..plain };
    let (small, large) = (Work { bytes: 64, ..plain }, Work { bytes: 16 << 10, window: 100, ..plain });
    let fanned = Work { subscribers: 100, window: 100, ..plain };
    let memory = [ours(MEMORY), library(MEMORY), nats("memory", Some(10.0)), others(QOS_1, Some(1.25))];
    let persistent = [ours(PERSISTENT), library(PERSISTENT), nats("file", Some(6.0)), redis(Some(10.0))];
    let session = [ours(SESSION), mosquitto(SESSION, Some(4.0))];
    let quick = [ours(MEMORY), ours(QOS_1), mosquitto(QOS_1, Some(1.0)), others(QOS_1, None)];
    let synced = |target| [ours(PERSISTENT), redis(target)].concat();
    let brokers = |protocol| [ours(protocol), others(protocol, None), mosquitto(protocol, None)].concat();
    let crowded = [synced(Some(2.0)), others(QOS_1, None)];
    vec![
        contest("memory", "Memory queue", plain, memory.concat()),
        contest("persistent", "Persistent queue", plain, persistent.concat()),
        contest("qos0", "MQTT QoS 0, clean sessions", plain, mqtt(QOS_0)),
        contest("qos1", "MQTT QoS 1, clean sessions", plain, mqtt(QOS_1)),
        contest("session", "MQTT QoS 1, persistent session", plain, session.concat()),
        contest("latency", "10,000 a second, in memory", paced, quick.concat()),
        contest("synced-latency", "10,000 a second, synced", paced, synced(Some(2.0))),
        contest("crowd", "1,000 publishers, one in flight each", crowd, crowded.concat()),
        contest("varied", "Each message to another topic", plain, brokers(VARIED)),
        contest("small", "64 B, in memory", small, in_memory()),
        contest("small-disk", "64 B, on disk", small, on_disk()),
        contest("large", "16 KiB, in memory", large, in_memory()),
        contest("large-disk", "16 KiB, on disk", large, on_disk()),
        contest("fan-out", "To 100 subscribers", fanned, brokers(QOS_1)),
        secured(contest("tls", "TLS", plain, [ours(MEMORY), ours(PERSISTENT), brokers(QOS_1)].concat())),
        slowed(contest("slow-disk", "A sync takes 5 ms", plain, synced(None))),
        slowed(contest("slow-crowd", "The same with 1,000 publishers", crowd, synced(None))),
    ]
}
