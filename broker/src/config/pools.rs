//! The pools: queues that share one capacity, over which shedding is planned.

use std::time::Duration;

use indexmap::IndexMap;
use mq_protocol::check_name;
use mq_sizing::shed::Objective;
use mq_sizing::units::{format_bytes, format_duration, format_number};
use serde::Deserialize;

use super::channels::planned_traffic;
use super::table::tables;
use super::values::{Bandwidth, Positive};
use super::{ChannelSettings, ConfigError, QueueSettings, ShedSettings};

const MAX_SERVERS: u64 = 4096;
/// A pool is planned up to a hundred times a second.
const MAX_QUEUES: usize = 256;
const DEFAULT_WINDOW: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Deserialize)]
#[serde(remote = "Self")]
#[serde(deny_unknown_fields, expecting = "a table such as { queues = [\"tolls\", \"speeds\"] }")]
pub(super) struct Table {
    queues: Vec<String>,
    objective: Option<String>,
    headroom: Option<f64>,
    servers: Option<Positive<u64>>,
    bandwidth: Option<Positive<Bandwidth>>,
    window: Option<Positive<Duration>>,
}

tables!(Table);

#[derive(Clone, Debug)]
pub(crate) struct PoolSettings {
    /// A queue that sheds and is in no declared pool has one of its own name.
    pub(crate) name: String,
    /// Their places among the manager's queues.
    pub(crate) queues: Vec<usize>,
    pub(crate) objective: Objective,
    pub(crate) headroom: f64,
    /// How many messages it works on at once. One that was not declared has as many as its queue has consumers.
    pub(crate) servers: Option<u64>,
    /// If it is a link, the bytes a second that its queues' channels share.
    pub(crate) bandwidth: Option<u64>,
    /// The span of the sums whose accuracy counts.
    pub(crate) window: Duration,
}

/// Gives all the pools, and tells each queue which is its own.
pub(super) fn resolve(
    tables: &IndexMap<String, Table>,
    queues: &mut IndexMap<String, QueueSettings>,
    channels: &[ChannelSettings],
) -> Result<Vec<PoolSettings>, ConfigError> {
    let mut pools = Vec::new();
    for (name, table) in tables {
        let pool = declared(name, table, &pools, queues, channels)
            .map_err(|error| error.within(&format!("pools.{name}")))?;
        pools.push(pool);
    }
    for (slot, (name, queue)) in queues.iter_mut().enumerate() {
        let Some(shed) = &queue.shed else { continue };
        let pool = queue.pool.map(|index| &pools[index]);
        check_member(shed, pool).map_err(|error| error.within(&format!("queues.{name}.shed")))?;
        if queue.pool.is_none() {
            queue.pool = Some(pools.len());
            pools.push(PoolSettings {
                name: name.clone(),
                queues: vec![slot],
                objective: Objective::Utility,
                headroom: 1.0,
                servers: None,
                bandwidth: None,
                window: DEFAULT_WINDOW,
            });
        }
    }
    Ok(pools)
}

fn declared(
    name: &str,
    table: &Table,
    earlier: &[PoolSettings],
    queues: &mut IndexMap<String, QueueSettings>,
    channels: &[ChannelSettings],
) -> Result<PoolSettings, ConfigError> {
    check_name(name).map_err(|error| ConfigError::at("", error))?;
    let refuse = |key: &str, cause: &str| Err(ConfigError::at(key, cause));
    let objective = table.objective.as_deref().map_or(Ok(Objective::Utility), str::parse);
    let pool = PoolSettings {
        name: name.to_owned(),
        queues: members(table, earlier, queues)?,
        objective: objective.map_err(|error| ConfigError::at("objective", error))?,
        headroom: table.headroom.unwrap_or(1.0),
        servers: Some(table.servers.map_or(1, |servers| servers.0)),
        bandwidth: table.bandwidth.map(|bandwidth| bandwidth.0.0),
        window: table.window.map_or(DEFAULT_WINDOW, |window| window.0),
    };
    let dry_runs: Vec<_> =
        pool.queues.iter().filter_map(|&slot| Some(queues[slot].shed.as_ref()?.dry_run)).collect();
    if !(0.01..=1.0).contains(&pool.headroom) {
        refuse("headroom", "this is the share of the capacity that may be used; give 0.01 to 1, such as 0.9")
    } else if pool.servers > Some(MAX_SERVERS) {
        refuse("servers", &format!("this is too many; give at most {MAX_SERVERS}"))
    } else if table.window.is_some() && pool.objective != Objective::Accuracy {
        refuse("window", "this is for objective = \"accuracy\"; remove it, or use that")
    } else if dry_runs.contains(&true) && dry_runs.contains(&false) {
        refuse("queues", "one plan covers all of these, so it cannot be a dry run for only some")
    } else if table.servers.is_some() && table.bandwidth.is_some() {
        refuse("servers", "a pool with a bandwidth is a link, and has no servers; remove one of the two")
    } else if let Some(bandwidth) = pool.bandwidth {
        check_link(&pool, bandwidth, queues, channels).map(|()| pool)
    } else {
        check_load(&pool, queues).map(|()| pool)
    }
}

/// A link's queues all need channels, and the lossless ones must fit. What compression saves cannot be known yet.
fn check_link(
    pool: &PoolSettings,
    bandwidth: u64,
    queues: &IndexMap<String, QueueSettings>,
    channels: &[ChannelSettings],
) -> Result<(), ConfigError> {
    let mut lossless = 0.0;
    for (index, (name, queue)) in pool.queues.iter().filter_map(|&slot| queues.get_index(slot)).enumerate() {
        let Some(channel) = channels.iter().find(|own| own.from.server.is_none() && own.from.queue() == name)
        else {
            let cause =
                format!("no channel forwards {name:?}, so it uses no bandwidth; add one, or leave it out");
            return Err(ConfigError::at(format!("queues[{index}]"), cause));
        };
        lossless +=
            planned_traffic(queue).filter(|_| !channel.terms.compress).map_or(0.0, |(_, bytes)| bytes);
    }
    if lossless < bandwidth as f64 * pool.headroom {
        return Ok(());
    }
    let planned = format_bytes(lossless as u64);
    let cause = format!(
        "its lossless queues are sized for {planned}/s, and could never catch up; give more than that"
    );
    Err(ConfigError::at("bandwidth", cause))
}

/// Each plan may hold alone, and all of them together still ask for more than the servers can do.
fn check_load(pool: &PoolSettings, queues: &IndexMap<String, QueueSettings>) -> Result<(), ConfigError> {
    let lossless = pool
        .queues
        .iter()
        .filter_map(|&slot| queues.get_index(slot))
        .filter(|(_, queue)| queue.shed.is_none());
    let planned: Vec<_> =
        lossless.filter_map(|(name, queue)| Some((name, &queue.sizing.as_ref()?.0.workload))).collect();
    let load: f64 = planned.iter().map(|(_, own)| own.rate * own.service_time.as_secs_f64()).sum();
    let usable = pool.servers.unwrap_or(1) as f64 * pool.headroom;
    if load < usable {
        return Ok(());
    }
    let terms = planned.iter().map(|(name, own)| {
        format!("{name} {}/s × {}", format_number(own.rate), format_duration(own.service_time))
    });
    let cause = format!(
        "its lossless queues could never catch up: {} = {} servers, and it has {}; add servers, or lower a rate",
        terms.collect::<Vec<_>>().join(" + "),
        format_number(load),
        format_number(usable)
    );
    Err(ConfigError::at("servers", cause))
}

fn members(
    table: &Table,
    earlier: &[PoolSettings],
    queues: &mut IndexMap<String, QueueSettings>,
) -> Result<Vec<usize>, ConfigError> {
    if !(1..=MAX_QUEUES).contains(&table.queues.len()) {
        return Err(ConfigError::at("queues", format!("name 1 to {MAX_QUEUES} of this manager's queues")));
    }
    let join = |(index, name): (usize, &String)| {
        let refuse = |cause| ConfigError::at(format!("queues[{index}]"), cause);
        let (slot, _, queue) = queues
            .get_full_mut(name)
            .ok_or_else(|| refuse(format!("this manager declares no queue {name:?}; check the name")))?;
        match queue.pool.replace(earlier.len()).map(|other| earlier.get(other)) {
            None => Ok(slot),
            Some(None) => Err(refuse(format!("{name:?} is named twice; name it once"))),
            Some(Some(other)) => {
                Err(refuse(format!("{name:?} is in pool {}; a queue has one pool", other.name)))
            }
        }
    };
    table.queues.iter().enumerate().map(join).collect()
}

/// Refuses what the pool's objective would leave without effect.
fn check_member(shed: &ShedSettings, pool: Option<&PoolSettings>) -> Result<(), ConfigError> {
    let objective = pool.map(|pool| pool.objective);
    if objective == Some(Objective::Accuracy) && shed.semantic.is_some() {
        let cause = "dropping by value would bias the sums of an \"accuracy\" pool; use \"random\"";
        return Err(ConfigError::at("policy", cause));
    }
    let keys = [
        ("importance", shed.importance.is_some(), Objective::Utility),
        ("tolerance", shed.tolerance.is_some(), Objective::Utility),
        ("sum", shed.sum.is_some(), Objective::Accuracy),
    ];
    match keys.into_iter().find(|&(_, is_given, needed)| is_given && objective != Some(needed)) {
        Some((key, _, needed)) => Err(ConfigError::at(
            key,
            format!(
                "this weighs a queue against the others of a pool with objective = \"{needed}\"; put it in one"
            ),
        )),
        None => Ok(()),
    }
}
