//! A queue: its books, its limits and its plan.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Measured, SheddingStatus};

/// One queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct QueueStatus {
    /// Its manager's name.
    pub manager: String,
    /// Its name.
    pub name: String,
    /// `memory`, `persistent`, `hybrid` or `replicated`.
    pub storage: String,
    /// Whether an operator has stopped its deliveries.
    pub paused: bool,
    /// What became of every message that it accepted.
    #[serde(flatten)]
    pub books: Books,
    /// Messages that it did not accept.
    pub refused: u64,
    /// Its attached consumers.
    pub consumers: u64,
    /// The routes that lead to it from topics.
    pub routes: u64,
    /// The part of its depth that is with consumers.
    pub in_flight: u64,
    /// The part of its depth that waits out a back-off.
    pub delayed: u64,
    /// The part of its depth that waits for room in the dead-letter queue.
    pub parked: u64,
    /// Its greatest depth since the broker started.
    pub peak_depth: u64,
    /// The payload bytes of its depth.
    pub payload_bytes: u64,
    /// The RAM that its messages take.
    pub memory_bytes: u64,
    /// The log bytes that its messages take.
    pub disk_bytes: u64,
    /// The depth past which it keeps new messages on disk alone.
    pub ram_messages: u64,
    /// The depth at which it is full, unless only the manager's budget limits it.
    pub limit_messages: Option<u64>,
    /// The payload bytes at which it is full, if it has such a limit.
    pub limit_bytes: Option<u64>,
    /// The terms of its plan, if it is sized.
    pub plan: Option<PlanStatus>,
    /// For how long it could take its present traffic if its consumers left now, unless it has no traffic.
    pub outage_survival_seconds: Option<f64>,
    /// Its traffic, unless it is temporary.
    pub measured: Option<Measured>,
    /// Its shedding, if it has a policy.
    pub shedding: Option<SheddingStatus>,
    /// The books' `shed` by cause: `overload`, `delay`, `full`, `memory` or `disk`.
    pub shed_by_reason: BTreeMap<String, u64>,
    /// Its place in the cluster, if it is replicated. Its books and consumers are then those of all brokers together.
    pub replication: Option<ReplicationStatus>,
}

/// A replicated queue in its cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct ReplicationStatus {
    /// Whether the cluster serves all of it to this broker. If not, the other figures are the last that were known.
    pub available: bool,
    /// Why it does not.
    pub reason: Option<String>,
    /// How many servers have a copy of each message.
    pub replicas: u64,
    /// How many logs its messages are spread over.
    pub partitions: u64,
    /// The brokers that serve it.
    pub brokers: u64,
    /// The messages on this broker's disk that have yet to go into the cluster: those from before it was replicated,
    /// and those that were moved or replayed to it.
    pub ramp_messages: u64,
    /// What one copy of its logs takes, as of up to a second ago.
    pub log_bytes: u64,
    /// The names of their JetStream streams.
    pub streams: Vec<String>,
}

/// The accounts of a queue or a session: `accepted` is the sum of all the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Books {
    /// Routed here and not refused. A resend does not count again.
    pub accepted: u64,
    /// Acknowledged by a consumer.
    pub acked: u64,
    /// Still here, those in flight included.
    pub depth: u64,
    /// Outlived their expiry.
    pub expired: u64,
    /// Dropped by a policy that the queue opted in to.
    pub shed: u64,
    /// Moved to the dead-letter queue.
    pub dead_lettered: u64,
    /// Moved to another queue by an operator.
    pub moved: u64,
    /// Removed by an operator.
    pub purged: u64,
    /// Damaged on disk, or held in RAM alone when the broker went down.
    pub lost: u64,
}

impl Books {
    /// Whether every accepted message is accounted for.
    pub fn balance(&self) -> bool {
        let Self { accepted, acked, depth, expired, shed, dead_lettered, moved, purged, lost } = *self;
        let fates = [acked, depth, expired, shed, dead_lettered, moved, purged, lost];
        fates.into_iter().try_fold(0, u64::checked_add) == Some(accepted)
    }
}

/// The terms from which a sized queue's limits follow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct PlanStatus {
    /// Whether the broker found it from measurements.
    pub auto: bool,
    /// The messages per second that it is for.
    pub rate: f64,
    /// Their mean payload.
    pub message_bytes: u64,
    /// The mean work on one.
    pub service_seconds: f64,
    /// The share of the time for which it must suffice.
    pub percentile: f64,
    /// The outage that it is to survive.
    pub outage_seconds: f64,
    /// The share of the time for which the consumer is busy.
    pub utilization: f64,
    /// The depth at the planned percentile.
    pub percentile_messages: u64,
    /// The depth that arrivals found at that percentile in the last one to two minutes, outages and catch-ups aside.
    pub observed_percentile_messages: Option<u64>,
    /// That depth times the burst factor.
    pub burst_messages: u64,
    /// The cap on unacknowledged deliveries.
    pub in_flight: u64,
    /// Room for one batch.
    pub batch_room: u64,
    /// The backlog of the planned outage.
    pub outage_messages: u64,
    /// The RAM that it takes.
    pub memory_bytes: u64,
    /// The disk that it takes.
    pub disk_bytes: u64,
    /// The RAM that no other queue may use. Limits and budgets can make it less than planned.
    pub reserved_memory_bytes: u64,
    /// The same for disk.
    pub reserved_disk_bytes: u64,
}
