//! The plan that `mq-broker check` prints.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;

use mq_sizing::Storage;
use mq_sizing::units::{format_bytes, format_count, format_duration};
use serde::Serialize;

use super::{
    ChannelSettings, Config, ManagerSettings, PoolSettings, QueueSettings, ReplicatedQueue, ShedSettings,
};

/// What a configuration reserves and enforces. Display it for people, or serialize it for programs.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    data_dir: String,
    #[serde(flatten)]
    listeners: BTreeMap<&'static str, SocketAddr>,
    managers: Vec<ManagerReport>,
    queues: Vec<QueueReport>,
}

#[derive(Clone, Debug, Serialize)]
struct ManagerReport {
    name: String,
    memory_budget_bytes: u64,
    message_memory_bytes: u64,
    session_memory_bytes: u64,
    reserved_memory_bytes: u64,
    disk_budget_bytes: Option<u64>,
    reserved_disk_bytes: u64,
    segment_bytes: u32,
    max_message_bytes: usize,
    auto_create: bool,
    pools: Vec<PoolReport>,
    channels: Vec<ChannelReport>,
    cluster: Option<ClusterReport>,
}

#[derive(Clone, Debug, Serialize)]
struct ChannelReport {
    name: String,
    from: String,
    to: String,
    max_rate: Option<u64>,
    bandwidth_bytes: Option<u64>,
    compress: bool,
}

#[derive(Clone, Debug, Serialize)]
struct PoolReport {
    name: String,
    queues: Vec<String>,
    objective: String,
    servers: u64,
    bandwidth_bytes: Option<u64>,
    headroom: f64,
}

#[derive(Clone, Debug, Serialize)]
struct QueueReport {
    manager: String,
    name: String,
    storage: Storage,
    ram_messages: u64,
    limit_messages: Option<u64>,
    limit_bytes: Option<u64>,
    routes: u64,
    plan: Option<mq_protocol::status::PlanStatus>,
    /// Whether it sizes itself.
    auto: bool,
    /// Its shedding, in words.
    shed: Option<String>,
    replication: Option<ReplicationReport>,
    #[serde(skip)]
    arithmetic: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
struct ReplicationReport {
    partitions: u32,
    partition_key: Option<String>,
    partition_bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
struct ClusterReport {
    servers: Vec<String>,
    replicas: u32,
    memory_bytes: u64,
}

impl ReplicationReport {
    fn of(queue: &ReplicatedQueue) -> Self {
        Self {
            partitions: queue.partitions,
            partition_key: queue.key.as_ref().map(|key| key.as_stated()),
            partition_bytes: queue.partition_bytes(),
        }
    }
}

impl fmt::Display for ReplicationReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} partition(s)", self.partitions)?;
        self.partition_key.iter().try_for_each(|key| write!(f, " by {key}"))?;
        self.partition_bytes
            .iter()
            .try_for_each(|&bytes| write!(f, ", each reserving {} on each replica", format_bytes(bytes)))
    }
}

impl Report {
    pub(super) fn of(config: &Config, managers: &[ManagerSettings]) -> Self {
        let queues = managers.iter().flat_map(|manager| {
            manager
                .queues
                .keys()
                .filter_map(|name| Some(QueueReport::of(manager, name, manager.declared(name)?)))
        });
        Self {
            data_dir: config.data_dir.display().to_string(),
            listeners: config
                .listeners
                .iter()
                .map(|(listener, &address)| (listener.key(), address))
                .collect(),
            managers: managers.iter().map(ManagerReport::of).collect(),
            queues: queues.collect(),
        }
    }
}

impl ManagerReport {
    fn of(manager: &ManagerSettings) -> Self {
        Self {
            name: manager.name.clone(),
            memory_budget_bytes: manager.memory,
            message_memory_bytes: manager.shares().messages,
            session_memory_bytes: manager.sessions.memory,
            reserved_memory_bytes: manager.reserved().memory,
            disk_budget_bytes: manager.disk,
            reserved_disk_bytes: manager.reserved().disk,
            segment_bytes: manager.segment_bytes,
            max_message_bytes: manager.max_message_bytes,
            auto_create: manager.auto_create,
            pools: manager.pools.iter().filter_map(|pool| PoolReport::of(manager, pool)).collect(),
            channels: manager.channels.iter().map(ChannelReport::of).collect(),
            cluster: manager.cluster.as_ref().map(|cluster| ClusterReport {
                servers: cluster.servers.clone(),
                replicas: cluster.replicas,
                memory_bytes: cluster.memory,
            }),
        }
    }
}

impl PoolReport {
    /// Only for one that was declared.
    fn of(manager: &ManagerSettings, pool: &PoolSettings) -> Option<Self> {
        Some(Self {
            name: pool.name.clone(),
            queues: pool.queues.iter().map(|&slot| manager.queues.keys()[slot].clone()).collect(),
            objective: pool.objective.to_string(),
            servers: pool.servers?,
            bandwidth_bytes: pool.bandwidth,
            headroom: pool.headroom,
        })
    }
}

impl ChannelReport {
    fn of(ChannelSettings { name, from, to, terms, .. }: &ChannelSettings) -> Self {
        Self {
            name: name.clone(),
            from: from.to_string(),
            to: to.to_string(),
            max_rate: terms.max_rate,
            bandwidth_bytes: terms.bandwidth,
            compress: terms.compress,
        }
    }
}

impl fmt::Display for ChannelReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "  channel {}: from {} to {}", self.name, self.from, self.to)?;
        let terms = [
            self.compress.then(|| "compressed".to_owned()),
            self.max_rate.map(|rate| format!("at most {} messages/s", format_count(rate))),
            self.bandwidth_bytes.map(|bytes| format!("at most {}/s", format_bytes(bytes))),
        ];
        terms.into_iter().flatten().try_for_each(|term| write!(f, ", {term}"))
    }
}

fn shedding_in_words(shed: &ShedSettings) -> String {
    let parts = [
        Some(if shed.dry_run { "only counts what it would shed" } else { "sheds" }.to_owned()),
        Some(
            shed.semantic
                .as_ref()
                .map_or_else(|| "at random".to_owned(), |(source, _)| format!("by {source}")),
        ),
        shed.key.as_ref().map(|key| format!("for each {key} as a whole")),
        shed.max_delay.map(|delay| format!("to hold a delay of {}", format_duration(delay))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

impl QueueReport {
    fn of(manager: &ManagerSettings, name: &str, queue: &QueueSettings) -> Self {
        Self {
            replication: manager.replicated(name).map(ReplicationReport::of),
            manager: manager.name.clone(),
            name: name.to_owned(),
            storage: queue.storage,
            ram_messages: queue.ram_messages,
            limit_messages: queue.limit_messages,
            limit_bytes: queue.limit_bytes,
            routes: queue.routes,
            plan: queue.plan_status(),
            auto: queue.auto.is_some(),
            shed: queue.shed.as_deref().map(shedding_in_words),
            arithmetic: queue.sizing.as_ref().map(|sizing| sizing.1.arithmetic()).unwrap_or_default(),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "data in {}", self.data_dir)?;
        self.listeners.iter().try_for_each(|(key, address)| write!(f, "\n{key} listener on {address}"))?;
        for manager in &self.managers {
            write!(f, "\n\n{manager}")?;
            for queue in self.queues.iter().filter(|queue| queue.manager == manager.name) {
                write!(f, "\n{queue}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for ManagerReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [budget, messages, memory, disk] = [
            self.memory_budget_bytes,
            self.message_memory_bytes,
            self.reserved_memory_bytes,
            self.reserved_disk_bytes,
        ]
        .map(format_bytes);
        let disk_budget = self.disk_budget_bytes.map_or_else(|| "unlimited".to_owned(), format_bytes);
        writeln!(f, "manager {}", self.name)?;
        writeln!(
            f,
            "  memory {budget}: {messages} for messages, {memory} of it reserved; {} for sessions",
            format_bytes(self.session_memory_bytes)
        )?;
        write!(
            f,
            "  disk {disk_budget}: {disk} reserved, in segments of {}",
            format_bytes(self.segment_bytes.into())
        )?;
        write!(f, "\n  messages of up to {}", format_bytes(self.max_message_bytes as u64))?;
        for PoolReport { name, queues, objective, servers, bandwidth_bytes, headroom } in &self.pools {
            let (queues, usable) = (queues.join(", "), 100.0 * headroom);
            let capacity = bandwidth_bytes
                .map_or(format!("{servers} server(s)"), |bytes| format!("{}/s", format_bytes(bytes)));
            write!(f, "\n  pool {name}: {queues} share {usable:.0}% of {capacity}, for {objective}")?;
        }
        self.channels.iter().try_for_each(|channel| write!(f, "\n{channel}"))?;
        if let Some(ClusterReport { servers, replicas, memory_bytes }) = &self.cluster {
            let (servers, memory) = (servers.join(", "), format_bytes(*memory_bytes));
            write!(f, "\n  cluster of {servers}: {replicas} replica(s); {memory} for messages on their way")?;
        }
        if self.auto_create {
            write!(f, "\n  other queues are created on first use")?;
        }
        Ok(())
    }
}

impl fmt::Display for QueueReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let messages = self.limit_messages.map(|limit| format!("{} messages", format_count(limit)));
        let bytes = self.limit_bytes.map(|limit| format!("{} of payload", format_bytes(limit)));
        let limit = match (messages, bytes) {
            (Some(messages), Some(bytes)) => format!("{messages} or {bytes}"),
            (None, None) if self.replication.is_some() => "the servers' limits".to_owned(),
            (messages, bytes) => messages.or(bytes).unwrap_or_else(|| "the manager's budget".to_owned()),
        };
        write!(f, "  queue {}: {}, full at {limit}", self.name, self.storage)?;
        if self.auto {
            write!(f, ", sized from its traffic")?;
        }
        if self.routes > 0 {
            write!(f, ", fed by {} route(s)", format_count(self.routes))?;
        }
        self.replication.iter().try_for_each(|replication| write!(f, "\n    {replication}"))?;
        self.arithmetic.iter().chain(&self.shed).try_for_each(|line| write!(f, "\n    {line}"))
    }
}
