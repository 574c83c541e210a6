//! What a configuration means for one manager and its queues, with every default filled in.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use mq_protocol::status::PlanStatus;
use mq_routing::Index;
use mq_sizing::{BufferSize, Plan, QueueShape, Storage};
use serde::Deserialize;

use super::{
    AutoSizing, ChannelSettings, ClusterSettings, PoolSettings, ReplicatedQueue, SessionSettings,
    ShedSettings,
};

const MIB: u64 = 1 << 20;
/// A manager takes one stream, consumer or queue for so many bytes of its memory budget.
const BUDGET_PER_HANDLE: u64 = 4096;

/// The segments of a disk budget that hold no messages: the reserve, room to pack, and two part-used ends.
pub(crate) const SPARE_SEGMENTS: u64 = 6;

#[derive(Clone, Debug)]
pub(crate) struct ManagerSettings {
    pub(crate) name: String,
    pub(crate) memory: u64,
    pub(crate) disk: Option<u64>,
    pub(crate) segment_bytes: u32,
    pub(crate) max_message_bytes: usize,
    pub(crate) auto_create: bool,
    pub(crate) max_queues: Option<u64>,
    pub(crate) resends: Resends,
    /// Whether damage stops the manager from starting.
    pub(crate) strict: bool,
    /// The declared queues, the dead-letter queue among them. A replicated one is here as its *ramp*: a local queue
    /// of its name, from which messages go on into the cluster.
    pub(crate) queues: IndexMap<String, QueueSettings>,
    /// Each leads to a queue's place among those.
    pub(crate) routes: Arc<Index<usize>>,
    pub(crate) pools: Vec<PoolSettings>,
    pub(crate) channels: Vec<ChannelSettings>,
    pub(crate) sessions: SessionSettings,
    pub(crate) cluster: Option<Arc<ClusterSettings>>,
}

impl ManagerSettings {
    pub(crate) fn shares(&self) -> MemoryShares {
        let shares = MemoryShares::of(self.memory);
        let others = self.sessions.memory + self.cluster.as_ref().map_or(0, |cluster| cluster.memory);
        MemoryShares { messages: shares.messages.saturating_sub(others), ..shares }
    }

    /// The most streams, consumers and queues.
    pub(crate) fn max_handles(&self) -> u64 {
        self.memory / BUDGET_PER_HANDLE + self.queues.len() as u64
    }

    pub(crate) fn replicated(&self, queue: &str) -> Option<&ReplicatedQueue> {
        self.cluster.as_ref()?.queues.iter().find(|own| own.name == queue)
    }

    /// A declared queue's settings, wherever its messages are.
    pub(crate) fn declared(&self, queue: &str) -> Option<&QueueSettings> {
        self.replicated(queue).map(|own| &own.settings).or(self.queues.get(queue))
    }

    /// The channels that forward its local queues.
    pub(crate) fn own_channels(&self) -> impl Iterator<Item = &ChannelSettings> {
        self.channels
            .iter()
            .filter(|own| own.from.server.is_none() && self.replicated(own.from.queue()).is_none())
    }

    /// What the declared queues have reserved.
    pub(crate) fn reserved(&self) -> Reservation {
        self.queues.values().fold(Reservation::default(), |sum, queue| Reservation {
            memory: sum.memory.saturating_add(queue.reserved.memory),
            disk: sum.disk.saturating_add(queue.reserved.disk),
        })
    }

    /// The part of the disk budget that messages may take.
    pub(crate) fn message_disk(&self) -> u64 {
        let spare = SPARE_SEGMENTS * u64::from(self.segment_bytes);
        self.disk.map_or(u64::MAX, |disk| disk.saturating_sub(spare))
    }
}

/// How long, and for how many streams, a manager can still recognise a resend.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resends {
    pub(crate) keep: Option<Duration>,
    pub(crate) per_user: Option<u64>,
}

/// How a memory budget is divided. Each working buffer has a fixed share, and messages get the rest.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryShares {
    /// Index pages and stream positions.
    pub(crate) index: u64,
    /// The records of messages that have left the backlog and are not settled.
    pub(crate) holding: u64,
    pub(crate) store_cache: u64,
    /// Records that await the writer.
    pub(crate) journal: u64,
    /// Publishes that wait for room in their queue.
    pub(crate) waiting: u64,
    /// Frames on their way from the sockets.
    pub(crate) intake: u64,
    /// Deliveries on their way to the sockets.
    pub(crate) deliveries: u64,
    /// The queues' histograms.
    pub(crate) measures: u64,
    pub(crate) messages: u64,
}

impl MemoryShares {
    pub(super) fn of(budget: u64) -> Self {
        let share = |divisor: u64, most_mib: u64| (budget / divisor).min(most_mib * MIB);
        let (index, store_cache, journal) = (share(8, 12), share(32, 4), share(32, 2));
        let (waiting, intake, deliveries) = (share(32, 8), share(32, 2), share(32, 8));
        let (holding, measures) = (share(16, 64), share(64, 16));
        // One journal buffer fills while another is written, and each may be half empty. Deliveries may
        // run to twice their share, so that slow consumers cannot lock out the others.
        let working =
            index + holding + store_cache + 4 * journal + waiting + intake + 2 * deliveries + measures;
        Self {
            index,
            holding,
            store_cache,
            journal,
            waiting,
            intake,
            deliveries,
            measures,
            messages: budget - working,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct QueueSettings {
    pub(crate) storage: Storage,
    pub(crate) ram_messages: u64,
    pub(crate) limit_messages: Option<u64>,
    pub(crate) limit_bytes: Option<u64>,
    pub(crate) when_full: WhenFull,
    pub(crate) wait_timeout: Duration,
    pub(crate) in_flight: u64,
    /// If it is not, a queue that sheds finds a lower cap for itself.
    pub(crate) is_in_flight_stated: bool,
    pub(crate) max_attempts: Option<u32>,
    pub(crate) backoff: Backoff,
    pub(crate) lease: Option<Duration>,
    /// Whether a message that has been out goes again before any new one, whatever their priorities.
    pub(crate) resends_first: bool,
    pub(crate) expiry: Option<Duration>,
    pub(crate) low_priority_share: f64,
    /// The most messages a second that it takes from all forwarders together.
    pub(crate) catch_up_rate: Option<u64>,
    /// How many routes lead to it.
    pub(crate) routes: u64,
    /// With `auto`, this and the reservation move while the manager runs.
    pub(crate) sizing: Option<Box<(BufferSize, Plan)>>,
    pub(crate) auto: Option<Arc<AutoSizing>>,
    pub(crate) reserved: Reservation,
    pub(crate) shed: Option<Arc<ShedSettings>>,
    /// Its place among the manager's pools.
    pub(crate) pool: Option<usize>,
    /// The table that all this comes from, if it is declared.
    pub(crate) stated: Option<Arc<toml::Table>>,
}

impl QueueSettings {
    pub(crate) fn shape(&self, segment_bytes: u32) -> QueueShape {
        let mut shape = QueueShape::default();
        (shape.storage, shape.in_flight, shape.segment_bytes) =
            (self.storage, self.in_flight, segment_bytes.into());
        shape
    }

    /// A sized queue reserves its plan, or less where a stated limit keeps it from using all of that.
    pub(crate) fn reservation(&self) -> Reservation {
        let sizing = self.sizing.as_deref().filter(|_| self.storage != Storage::Replicated);
        let Some((size, plan)) = sizing else { return Reservation::default() };
        let by_bytes = self.limit_bytes.map(|bytes| bytes.div_ceil(size.workload.message_size));
        let depth = [self.limit_messages, by_bytes].into_iter().flatten().fold(plan.limit_messages, u64::min);
        let resident = if self.storage == Storage::Memory { depth } else { depth.min(self.ram_messages) };
        Reservation {
            memory: resident.saturating_mul(plan.ram_bytes_per_message),
            disk: depth.saturating_mul(plan.disk_bytes_per_message),
        }
    }

    /// The terms of the plan, if the queue is sized.
    pub(crate) fn plan_status(&self) -> Option<PlanStatus> {
        let (size, plan) = self.sizing.as_deref()?;
        let mut status = PlanStatus::default();
        let workload = &size.workload;
        (status.auto, status.rate, status.percentile) =
            (self.auto.is_some(), workload.rate, workload.percentile);
        (status.message_bytes, status.service_seconds) =
            (workload.message_size, workload.service_time.as_secs_f64());
        status.outage_seconds = workload.outage.as_secs_f64();
        (status.reserved_memory_bytes, status.reserved_disk_bytes) =
            (self.reserved.memory, self.reserved.disk);
        status.utilization = size.utilization;
        status.percentile_messages = size.percentile_messages;
        status.burst_messages = plan.burst_messages;
        status.in_flight = plan.in_flight;
        status.batch_room = plan.batch_room;
        status.outage_messages = plan.outage_messages;
        status.memory_bytes = plan.memory_bytes;
        status.disk_bytes = plan.disk_bytes;
        Some(status)
    }
}

impl Default for QueueSettings {
    fn default() -> Self {
        Self {
            storage: Storage::Hybrid,
            ram_messages: 16_384,
            limit_messages: None,
            limit_bytes: None,
            when_full: WhenFull::Wait,
            wait_timeout: Duration::from_secs(5),
            in_flight: QueueShape::default().in_flight,
            is_in_flight_stated: false,
            max_attempts: Some(20),
            backoff: Backoff { first: Duration::from_millis(100), max: Duration::from_secs(60) },
            lease: None,
            resends_first: false,
            expiry: None,
            low_priority_share: 0.0,
            catch_up_rate: None,
            routes: 0,
            sizing: None,
            auto: None,
            reserved: Reservation::default(),
            shed: None,
            pool: None,
            stated: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum WhenFull {
    Wait,
    Refuse,
    DropOldest,
    /// By the queue's shedding policy.
    Shed,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    pub(crate) first: Duration,
    pub(crate) max: Duration,
}

impl Backoff {
    /// The pause after so many failed attempts.
    pub(crate) fn after(self, attempts: u32) -> Duration {
        self.first.saturating_mul(2u32.saturating_pow(attempts.saturating_sub(1))).min(self.max)
    }
}

/// The bytes of each budget that no other queue may take.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reservation {
    pub(crate) memory: u64,
    pub(crate) disk: u64,
}
