//! Plans a cluster for a replicated queue: brokers, partitions, servers, disk and bandwidth.
//!
//! A broker stores what one sender has ready as one *bundle*, and a bundle costs far more than a message in it. So the
//! plan turns on how many messages share one.
//!
//! ```
//! use std::time::Duration;
//!
//! let mut load = mq_sizing::cluster::Load::new(10_000.0, 512);
//! (load.senders, load.outage) = (3_000, Duration::from_secs(900));
//! let plan = load.plan()?;
//! assert!(plan.brokers >= 2 && plan.servers >= 3);
//! # Ok::<(), mq_sizing::cluster::ClusterError>(())
//! ```

use std::time::Duration;

use serde::Serialize;

use crate::CLUSTER_OVERHEAD_BYTES;
use crate::rounding::round_up;

/// What a partition's log may hold beyond its plan: bundles that are settled and not yet deleted, and those that
/// brokers add before they have heard of each other's.
#[doc(hidden)]
pub const SLACK_BYTES: u64 = 64 << 20;
/// The most partitions of a queue.
pub const MAX_PARTITIONS: u32 = 64;
/// The most copies of a message.
pub const MAX_REPLICAS: u32 = 5;
/// For how long servers remember a bundle, unless a configuration says otherwise.
#[doc(hidden)]
pub const DUPLICATE_WINDOW: Duration = Duration::from_secs(600);

/// What a message adds to a bundle beyond its payload, with a usual descriptor.
const MESSAGE_OVERHEAD_BYTES: f64 = 64.0;
/// What a server keeps in RAM to remember a bundle.
const REMEMBERED_BYTES: f64 = 200.0;
const MAX_MESSAGE_SIZE: u64 = 16 << 20;
/// So many of the largest messages still count in 64 bits.
const MAX_BACKLOG: f64 = 1e11;
/// The costs are those of so many replicas.
const MEASURED_REPLICAS: f64 = 3.0;

/// The limit of one partition's log, in a queue whose messages take so many bytes at its limit. Keys are never spread
/// evenly, so each has room for twice its share.
#[doc(hidden)]
pub fn partition_bytes(queue_bytes: u64, partitions: u32) -> u64 {
    let share = queue_bytes.div_ceil(partitions.max(1).into()).saturating_mul(2);
    share.min(queue_bytes).saturating_add(SLACK_BYTES)
}

/// CPU time in microseconds, from a publish to its acknowledgement.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Cost {
    /// For each message.
    pub message: f64,
    /// For each KiB of payload.
    pub kibibyte: f64,
    /// For each bundle.
    pub bundle: f64,
}

impl Cost {
    /// A broker's, as `docs/performance.md` has it.
    const BROKER: Self = Self::new(1.2, 2.1, 81.0);
    /// That of three servers together.
    const SERVERS: Self = Self::new(1.8, 23.8, 537.0);

    /// The three, in the order of the fields.
    pub const fn new(message: f64, kibibyte: f64, bundle: f64) -> Self {
        Self { message, kibibyte, bundle }
    }

    fn cores(self, load: &Load, bundle_rate: f64) -> f64 {
        let each = self.message + self.kibibyte * load.message_size as f64 / 1024.0;
        (load.rate * each + bundle_rate * self.bundle) / 1e6
    }
}

/// The traffic of one replicated queue, and the machines that are to carry it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Load {
    /// Messages per second.
    pub rate: f64,
    /// The mean payload.
    pub message_size: u64,
    /// The publishers, spools and channels that send them. All of a broker's MQTT and HTTP clients count as one.
    pub senders: u64,
    /// The messages that a sender sends together.
    pub batch: u32,
    /// For how long the consumers may be away.
    pub outage: Duration,
    /// The copies of each message.
    pub replicas: u32,
    /// The time that the cluster takes to store a bundle.
    pub round_trip: Duration,
    /// The cores of each server.
    pub server_cores: u32,
    /// The share of any core that may be in use, with one machine of each kind down.
    pub headroom: f64,
    /// A broker's costs.
    pub broker_cost: Cost,
    /// Those of three servers together.
    pub server_cost: Cost,
}

/// What a [`Load`] needs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ClusterPlan {
    /// The mean of the messages in a bundle.
    pub bundle_messages: f64,
    /// Bundles per second.
    pub bundle_rate: f64,
    /// The cores that are busy in all brokers together.
    pub busy_broker_cores: f64,
    /// A broker serves a manager's replicated queues with about one core. One more than that takes is planned.
    pub brokers: u64,
    /// The cores that are busy in all servers together.
    pub busy_server_cores: f64,
    /// A partition has one core on each of its replicas.
    pub partitions: u32,
    /// At least as many as there are replicas.
    pub servers: u64,
    /// The backlog at the end of the outage.
    pub outage_messages: u64,
    /// What each server must have free for the logs' limits.
    pub server_disk_bytes: u64,
    /// What each server keeps in RAM to tell resends.
    pub server_memory_bytes: u64,
    /// Bytes per second from all brokers to the cluster.
    pub inbound_bandwidth_bytes: u64,
    /// The same among the servers.
    pub replication_bandwidth_bytes: u64,
    /// The same back to the brokers, if every message is consumed at another than the one that took it.
    pub outbound_bandwidth_bytes: u64,
}

/// Why a load has no plan.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{cause}")]
pub struct ClusterError {
    parameter: &'static str,
    cause: String,
}

impl ClusterError {
    /// The field of [`Load`] that is at fault.
    pub fn parameter(&self) -> &'static str {
        self.parameter
    }
}

impl Load {
    /// From one sender, onto three replicas of four cores that are at most half busy, with no outage.
    pub fn new(rate: f64, message_size: u64) -> Self {
        Self {
            rate,
            message_size,
            senders: 1,
            batch: 1,
            outage: Duration::ZERO,
            replicas: 3,
            round_trip: Duration::from_millis(2),
            server_cores: 4,
            headroom: 0.5,
            broker_cost: Cost::BROKER,
            server_cost: Cost::SERVERS,
        }
    }

    /// Plans for it.
    pub fn plan(&self) -> Result<ClusterPlan, ClusterError> {
        self.check()?;
        // A sender has one bundle under way, and the next has all that has come meanwhile. With Poisson arrivals, a
        // sender that finds none waiting rests until one comes.
        let arrivals =
            self.rate / (self.senders as f64 * f64::from(self.batch)) * self.round_trip.as_secs_f64();
        let largest =
            ((256 << 10) as f64 / (self.message_size as f64 + MESSAGE_OVERHEAD_BYTES)).clamp(1.0, 1024.0);
        let bundle_messages = (f64::from(self.batch) * (arrivals + (-arrivals).exp())).min(largest);
        let (bundle_rate, replicas) = (self.rate / bundle_messages, f64::from(self.replicas));

        let broker_cores = self.broker_cost.cores(self, bundle_rate);
        let replica_cores = self.server_cost.cores(self, bundle_rate) / MEASURED_REPLICAS;
        let partitions = round_up(replica_cores / self.headroom).max(1);
        if partitions > MAX_PARTITIONS.into() {
            let cause = format!(
                "this takes {partitions} partitions, and a queue has at most {MAX_PARTITIONS}; plan a queue for each \
                 region, or let senders batch"
            );
            return Err(ClusterError { parameter: "rate", cause });
        }
        let server_cores = replica_cores * replicas;
        let working = round_up(server_cores / (f64::from(self.server_cores) * self.headroom));
        let servers = working.saturating_add((self.replicas > 1).into()).max(self.replicas.into());

        // Each server has its share of the copies of the partitions, and a copy cannot be split.
        let copies = (partitions * u64::from(self.replicas)).div_ceil(servers);
        let outage_messages = round_up(self.rate * self.outage.as_secs_f64());
        let queue_bytes =
            outage_messages.saturating_mul(self.message_size.saturating_add(CLUSTER_OVERHEAD_BYTES));
        let remembered = bundle_rate / partitions as f64 * DUPLICATE_WINDOW.as_secs_f64() * REMEMBERED_BYTES;
        let per_bundle = CLUSTER_OVERHEAD_BYTES as f64 - MESSAGE_OVERHEAD_BYTES;
        let inbound =
            self.rate * (self.message_size as f64 + MESSAGE_OVERHEAD_BYTES) + bundle_rate * per_bundle;
        Ok(ClusterPlan {
            bundle_messages,
            bundle_rate,
            busy_broker_cores: broker_cores,
            brokers: round_up(broker_cores / self.headroom).max(1).saturating_add(1),
            busy_server_cores: server_cores,
            partitions: partitions as u32,
            servers,
            outage_messages,
            server_disk_bytes: partition_bytes(queue_bytes, partitions as u32).saturating_mul(copies),
            server_memory_bytes: round_up(remembered * copies as f64),
            inbound_bandwidth_bytes: round_up(inbound),
            replication_bandwidth_bytes: round_up(inbound * (replicas - 1.0)),
            // Reads come in base64.
            outbound_bandwidth_bytes: round_up(inbound * 4.0 / 3.0),
        })
    }

    fn check(&self) -> Result<(), ClusterError> {
        let is_sound = |Cost { message, kibibyte, bundle }| {
            [message, kibibyte, bundle].iter().all(|part| (0.0..1e9).contains(part))
        };
        let checks = [
            ("rate", self.rate > 0.0 && self.rate <= 1e12, "a number above 0 and up to 1e12"),
            ("message_size", (1..=MAX_MESSAGE_SIZE).contains(&self.message_size), "1B to 16MiB"),
            ("outage", self.rate * self.outage.as_secs_f64() <= MAX_BACKLOG, "one of up to 1e11 messages"),
            ("senders", self.senders > 0, "1 or more"),
            ("batch", self.batch > 0, "1 or more"),
            ("replicas", (1..=MAX_REPLICAS).contains(&self.replicas), "1 to 5"),
            ("server_cores", self.server_cores > 0, "1 or more"),
            ("headroom", (0.01..=1.0).contains(&self.headroom), "a share from 0.01 to 1"),
            ("broker_cost", is_sound(self.broker_cost), "microseconds, from 0 up"),
            ("server_cost", is_sound(self.server_cost), "microseconds, from 0 up"),
        ];
        checks.into_iter().find(|(_, is_met, _)| !is_met).map_or(Ok(()), |(parameter, _, fix)| {
            Err(ClusterError { parameter, cause: format!("this is out of range; give {fix}") })
        })
    }
}
