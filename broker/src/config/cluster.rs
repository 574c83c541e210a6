//! A manager's cluster, and its replicated queues. What these cannot do is refused here.

use std::path::PathBuf;
use std::time::Duration;

use mq_protocol::dialling::host_and_port;
use mq_routing::{Filter, Index};
use mq_sizing::Storage;
use mq_sizing::cluster::{DUPLICATE_WINDOW, MAX_PARTITIONS, MAX_REPLICAS, partition_bytes};
use serde::Deserialize;

use super::table::tables;
use super::values::Positive;
use super::{
    ConfigError, ManagerSettings, PeerTable, QueueSettings, Resends, Source, WhenFull, file, queue, routes,
};
use crate::format::digest;

const USUAL_PORT: &str = "4222";
/// Each is two of the cluster's streams, and a commit every second from each broker.
const MAX_ALL_PARTITIONS: u32 = 256;
const MIN_WINDOW: Duration = Duration::from_secs(1);
/// The gateway has this part of the manager's memory, up to so much.
pub(super) const MEMORY: (u64, u64) = (8, 32 << 20);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(remote = "Self")]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as { servers = [\"nats://127.0.0.1:4222\"] }"
)]
pub(super) struct Table {
    servers: Vec<String>,
    replicas: Option<Positive<u64>>,
    duplicate_window: Option<Positive<Duration>>,
    tls: Option<bool>,
    ca: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    user: Option<String>,
    password_file: Option<PathBuf>,
    password_env: Option<String>,
    credentials_file: Option<PathBuf>,
}

tables!(Table);

#[derive(Debug)]
pub(crate) struct ClusterSettings {
    /// Brokers share the queues of managers that have the same name.
    pub(crate) manager: String,
    /// Each as `HOST:PORT`.
    pub(crate) servers: Vec<String>,
    pub(crate) replicas: u32,
    pub(crate) duplicate_window: Duration,
    pub(crate) access: PeerTable,
    pub(crate) credentials_file: Option<PathBuf>,
    /// Never empty.
    pub(crate) queues: Vec<ReplicatedQueue>,
    /// Each leads to a queue's place among those. No message matches two queues.
    pub(crate) routes: Index<usize>,
    pub(crate) resends: Resends,
    pub(crate) memory: u64,
    pub(crate) max_handles: usize,
    pub(crate) max_message_bytes: usize,
}

#[derive(Debug)]
pub(crate) struct ReplicatedQueue {
    pub(crate) name: String,
    pub(crate) settings: QueueSettings,
    pub(crate) partitions: u32,
    pub(crate) key: Option<Source>,
    /// The name and the destination of its declared channel.
    pub(crate) channel: Option<(String, String)>,
}

impl ClusterSettings {
    pub(crate) fn place_of(&self, queue: &str) -> Option<usize> {
        self.queues.iter().position(|own| own.name == queue)
    }

    pub(crate) fn address(&self, queue: usize) -> String {
        format!("{}@{}", self.queues[queue].name, self.manager)
    }

    /// For tickets, which must be good at every broker.
    pub(crate) fn store(&self) -> u64 {
        u128::from_le_bytes(digest(&("cluster", &self.manager))) as u64
    }

    /// The RAM for the messages that wait for one queue, and for those claimed from one partition.
    pub(crate) fn waiting_bytes(&self) -> u64 {
        self.memory / 2 / (self.queues.len() as u64 + 1)
    }

    pub(crate) fn holding_bytes(&self) -> u64 {
        self.memory / 2 / self.queues.iter().map(|queue| u64::from(queue.partitions)).sum::<u64>()
    }
}

impl ReplicatedQueue {
    /// The most that the log of one of its partitions may take, if it has a plan.
    pub(crate) fn partition_bytes(&self) -> Option<u64> {
        let (_, plan) = self.settings.sizing.as_deref()?;
        Some(partition_bytes(
            self.settings.limit_messages?.saturating_mul(plan.disk_bytes_per_message),
            self.partitions,
        ))
    }
}

/// `local` has all but the cluster.
pub(super) fn resolve(
    table: &file::Manager,
    local: &ManagerSettings,
) -> Result<Option<ClusterSettings>, ConfigError> {
    let mut queues = Vec::new();
    for (name, own) in &table.queues {
        let queue =
            replicated(name, own, table, local).map_err(|error| error.within(&format!("queues.{name}")))?;
        queues.extend(queue);
    }
    let Some(cluster) = &table.cluster else { return Ok(None) };
    check_routes(table, local, &queues)?;
    check_pools(local, &queues)?;
    let routes = routes::resolve(table, |name| queues.iter().position(|own| own.name == name))?;
    settings(cluster, local, queues, routes).map(Some).map_err(|error| error.within("cluster"))
}

fn settings(
    table: &Table,
    local: &ManagerSettings,
    queues: Vec<ReplicatedQueue>,
    routes: Index<usize>,
) -> Result<ClusterSettings, ConfigError> {
    let refuse = |key: &str, cause: &str| Err(ConfigError::at(key, cause));
    let server = |(index, text): (usize, &String)| {
        server(text).map_err(|cause| ConfigError::at(format!("servers[{index}]"), cause))
    };
    let servers: Vec<_> = table.servers.iter().enumerate().map(server).collect::<Result<_, _>>()?;
    let wants_tls = table.servers.iter().any(|server| server.starts_with("tls://"));
    let access = PeerTable {
        tls: table.tls.or(wants_tls.then_some(true)),
        ca: table.ca.clone(),
        certificate: table.certificate.clone(),
        key: table.key.clone(),
        user: table.user.clone(),
        password_file: table.password_file.clone(),
        password_env: table.password_env.clone(),
    };
    access.check()?;
    let replicas = table.replicas.map_or(3, |replicas| replicas.0);
    let duplicate_window = table.duplicate_window.map_or(DUPLICATE_WINDOW, |window| window.0);
    if !cfg!(feature = "cluster") {
        return refuse("", "this build has no cluster engine; build mq-broker with its `cluster` feature");
    } else if queues.is_empty() {
        return refuse("", "no queue uses this; give one storage = \"replicated\", or remove it");
    } else if queues.iter().map(|queue| queue.partitions).sum::<u32>() > MAX_ALL_PARTITIONS {
        return refuse(
            "",
            &format!("its queues have too many partitions; give them at most {MAX_ALL_PARTITIONS} in all"),
        );
    } else if servers.is_empty() {
        return refuse("servers", "name the cluster's servers, such as [\"nats://127.0.0.1:4222\"]");
    } else if wants_tls && table.tls == Some(false) {
        return refuse("tls", "a server's address begins with tls://; remove this, or write nats://");
    } else if replicas > MAX_REPLICAS.into() {
        return refuse("replicas", &format!("this is too many; give at most {MAX_REPLICAS}"));
    } else if table.credentials_file.is_some() && table.user.is_some() {
        return refuse("credentials_file", "this names a user already; remove it, or `user`");
    } else if duplicate_window < MIN_WINDOW || local.resends.keep.is_some_and(|keep| keep < duplicate_window)
    {
        return refuse("duplicate_window", "this is out of range; give 1s to the manager's resends.keep");
    }
    Ok(ClusterSettings {
        manager: local.name.clone(),
        servers,
        replicas: replicas as u32,
        duplicate_window,
        access,
        credentials_file: table.credentials_file.clone(),
        queues,
        routes,
        resends: local.resends,
        memory: (local.memory / MEMORY.0).min(MEMORY.1),
        max_handles: local.max_handles() as usize,
        max_message_bytes: local.max_message_bytes,
    })
}

fn server(text: &str) -> Result<String, &'static str> {
    let address = ["nats://", "tls://"].iter().find_map(|scheme| text.strip_prefix(scheme)).unwrap_or(text);
    if address.contains('@') {
        return Err("credentials go in `user` and `password_file`, and not here");
    }
    host_and_port(address, Some(USUAL_PORT))
        .ok_or("write a server's address, such as \"nats://127.0.0.1:4222\"")
}

fn replicated(
    name: &str,
    table: &file::Queue,
    manager: &file::Manager,
    local: &ManagerSettings,
) -> Result<Option<ReplicatedQueue>, ConfigError> {
    let refuse = |key: &str, cause: &str| Err(ConfigError::at(key, cause));
    let partitions = table.partitions.map_or(1, |partitions| partitions.0);
    if table.storage != Storage::Replicated {
        let key =
            table.partitions.map(|_| "partitions").or(table.partition_key.as_ref().map(|_| "partition_key"));
        return key.map_or(Ok(None), |key| {
            refuse(key, "this is for storage = \"replicated\"; remove it, or use that")
        });
    }
    let settings = queue::resolve(table, local.segment_bytes)?;
    let channel = local.channels.iter().find(|own| own.from.server.is_none() && own.from.queue() == name);
    let weighs = settings.shed.as_ref().and_then(|shed| {
        let keys = [
            ("shed.importance", shed.importance.is_some()),
            ("shed.tolerance", shed.tolerance.is_some()),
            ("shed.sum", shed.sum.is_some()),
        ];
        keys.into_iter().find_map(|(key, is_given)| is_given.then_some(key))
    });
    let lacks = |what: &str| format!("a replicated queue {what}; remove this, or use another storage");
    if manager.cluster.is_none() {
        refuse("storage", "this needs the manager's `cluster` table, with its `servers`")
    } else if name == mq_protocol::DEAD_LETTER {
        refuse("storage", "each broker keeps its own dead letters; use \"hybrid\" or \"persistent\"")
    } else if table.ram_messages.is_some() {
        refuse("ram_messages", &lacks("keeps no backlog in a broker's RAM"))
    } else if settings.when_full == WhenFull::DropOldest {
        refuse("when_full", &lacks("cannot drop what it has stored"))
    } else if table.low_priority_share > 0.0 {
        refuse("low_priority_share", &lacks("delivers in the order of arrival, whatever the priorities"))
    } else if settings.catch_up_rate.is_some() {
        refuse("catch_up_rate", &lacks("cannot hold its brokers to one rate"))
    } else if settings.auto.is_some() {
        refuse("sizing.auto", &lacks("needs a stated plan, since no one broker sees all its traffic"))
    } else if let Some(key) = weighs {
        refuse(key, &lacks("is in no pool, where this would weigh it against others"))
    } else if partitions > u64::from(MAX_PARTITIONS) {
        refuse("partitions", &format!("this is too many; give at most {MAX_PARTITIONS}"))
    } else if partitions == 1 && table.partition_key.is_some() {
        refuse("partition_key", "there is only one partition; set `partitions`, or remove this")
    } else if partitions > 1 && channel.is_some() {
        refuse("partitions", "a channel forwards one order, and so only a queue of one partition")
    } else {
        Ok(Some(ReplicatedQueue {
            name: name.to_owned(),
            settings,
            partitions: partitions as u32,
            key: table.partition_key.as_deref().map(|key| Source::parse("partition_key", key)).transpose()?,
            channel: channel.map(|channel| (channel.name.clone(), channel.to.to_string())),
        }))
    }
}

/// A message goes to all its lossless queues or to none. The cluster can be no party to that.
fn check_routes(
    table: &file::Manager,
    local: &ManagerSettings,
    queues: &[ReplicatedQueue],
) -> Result<(), ConfigError> {
    let is_replicated = |name: &str| queues.iter().any(|own| own.name == name);
    let can_refuse =
        |name: &str| !matches!(local.queues[name].when_full, WhenFull::Shed | WhenFull::DropOldest);
    let filters = |name: &str| {
        let topics = table.queues[name].topics.iter().enumerate();
        topics
            .filter_map(|(index, topic)| Some((index, Filter::parse(topic.filter()).ok()?)))
            .collect::<Vec<_>>()
    };
    for queue in queues {
        let own = filters(&queue.name);
        for other in table
            .queues
            .keys()
            .filter(|&other| *other != queue.name && (is_replicated(other) || can_refuse(other)))
        {
            let theirs = filters(other);
            let Some((index, _)) =
                own.iter().find(|(_, own)| theirs.iter().any(|(_, filter)| filter.overlaps(own)))
            else {
                continue;
            };
            let cause = format!(
                "a topic may match both this and a route of {other:?}, and the cluster cannot take a message together \
                 with another queue; keep their filters apart, or make {other:?} a local queue that sheds or drops"
            );
            return Err(ConfigError::at(format!("queues.{}.topics[{index}]", queue.name), cause));
        }
    }
    Ok(())
}

fn check_pools(local: &ManagerSettings, queues: &[ReplicatedQueue]) -> Result<(), ConfigError> {
    let pooled = queues
        .iter()
        .find_map(|queue| Some((&queue.name, &local.pools[local.queues[&queue.name].pool?].name)));
    pooled.map_or(Ok(()), |(queue, pool)| {
        let cause = format!(
            "{queue:?} is replicated, and one broker cannot plan for all its consumers; leave it out"
        );
        Err(ConfigError::at(format!("pools.{pool}.queues"), cause))
    })
}
