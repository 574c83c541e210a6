//! The channels: which queue goes where, and how fast.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use indexmap::IndexMap;
use mq_protocol::dialling::host_and_port;
use mq_protocol::frame::ChannelTerms;
use mq_protocol::{Address, DEFAULT_SERVER, check_name};
use mq_sizing::units::{format_bytes, format_number};
use serde::Deserialize;

use super::table::tables;
use super::values::{Bandwidth, Limit, Positive};
use super::{ConfigError, ManagerSettings, QueueSettings};

const SCHEME: &str = "mq://";
const DEFAULT_STALL_AFTER: Duration = Duration::from_secs(30);
/// A full destination says so twice a second, and must not look stalled meanwhile.
const STALL_AFTER: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(24 * 3600));
/// Each takes a handle at either end of its connection.
const MAX_CHANNELS: usize = 256;

#[derive(Clone, Debug, Deserialize)]
#[serde(remote = "Self")]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as { from = \"tolls\", to = \"mq://centre:7411/tolls\" }"
)]
pub(super) struct Table {
    from: String,
    to: String,
    origin: Option<String>,
    max_rate: Option<Limit<u64>>,
    bandwidth: Option<Limit<Bandwidth>>,
    #[serde(default)]
    compress: bool,
    stall_after: Option<Positive<Duration>>,
}

tables!(Table);

#[derive(Clone, Debug)]
pub(crate) struct ChannelSettings {
    pub(crate) name: String,
    /// One of these at least is in this broker, and then names its manager.
    pub(crate) from: End,
    pub(crate) to: End,
    /// Empty for the usual one.
    pub(crate) origin: String,
    pub(crate) terms: ChannelTerms,
}

/// A queue in this broker or another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct End {
    /// The other broker's host and port, or with commas between them those of several that it may dial.
    pub(crate) server: Option<String>,
    pub(crate) address: String,
}

/// What a large message adds to `stall_after`: a second for each KiB beyond a usual frame, as a slow line takes.
pub(crate) fn crossing_allowance(bytes: u64) -> Duration {
    Duration::from_secs(bytes.saturating_sub(64 << 10) >> 10)
}

impl ChannelSettings {
    pub(crate) fn stall_after(&self) -> Duration {
        Duration::from_millis(self.terms.stall_after_ms.into())
    }

    /// The brokers that this one dials for it.
    pub(crate) fn server(&self) -> Option<&str> {
        self.from.server.as_deref().or(self.to.server.as_deref())
    }
}

impl End {
    pub(crate) fn queue(&self) -> &str {
        self.address.split('@').next().unwrap_or_default()
    }

    fn manager(&self) -> Option<&str> {
        self.address.split_once('@').map(|(_, manager)| manager)
    }

    fn parse(text: &str, own_manager: &str) -> Result<Self, String> {
        let form = "write QUEUE, QUEUE@MANAGER or mq://HOST:PORT/QUEUE@MANAGER";
        let (server, address) = match text.strip_prefix(SCHEME).map(|rest| rest.split_once('/')) {
            Some(Some((server, _))) if server.contains('@') => {
                return Err("credentials go in [peers], and not here".to_owned());
            }
            Some(Some((servers, address))) => (
                Some(servers.split(',').map(broker_address).collect::<Result<Vec<_>, _>>()?.join(",")),
                address,
            ),
            Some(None) => return Err(format!("this names no queue; {form}")),
            None if text.contains("://") => return Err(format!("only {SCHEME} is known; {form}")),
            None => (None, text),
        };
        let parsed = Address::parse(address).map_err(|error| error.to_string())?;
        if parsed.is_temporary() {
            return Err("a temporary queue goes with its consumer; name one that lasts".to_owned());
        }
        let address = match (&server, parsed.manager) {
            (None, None) => format!("{address}@{own_manager}"),
            _ => address.to_owned(),
        };
        Ok(Self { server, address })
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.server.iter().try_for_each(|server| write!(f, "{SCHEME}{server}/"))?;
        f.write_str(&self.address)
    }
}

pub(super) fn broker_address(text: &str) -> Result<String, String> {
    let usual_port = DEFAULT_SERVER.rsplit(':').next();
    let fault = || format!("{text:?} is not a broker's address; write HOST:PORT, such as {DEFAULT_SERVER}");
    host_and_port(text, usual_port).ok_or_else(fault)
}

pub(super) fn resolve(
    tables: &IndexMap<String, Table>,
    manager: &str,
) -> Result<Vec<ChannelSettings>, ConfigError> {
    if tables.len() > MAX_CHANNELS {
        let cause =
            format!("these are too many; give at most {MAX_CHANNELS}, and let stations ask for their own");
        return Err(ConfigError::at("channels", cause));
    }
    let one = |(name, table): (&String, _)| {
        channel(name, table, manager).map_err(|error| error.within(&format!("channels.{name}")))
    };
    tables.iter().map(one).collect()
}

fn channel(name: &str, table: &Table, manager: &str) -> Result<ChannelSettings, ConfigError> {
    check_name(name).map_err(|error| ConfigError::at("", error))?;
    let end = |key, text| End::parse(text, manager).map_err(|cause| ConfigError::at(key, cause));
    let (from, to) = (end("from", &table.from)?, end("to", &table.to)?);
    let stall_after = table.stall_after.map_or(DEFAULT_STALL_AFTER, |span| span.0);
    let refuse = |key: &str, cause: &str| Err(ConfigError::at(key, cause));
    if from.server.is_some() && to.server.is_some() {
        return refuse("to", "both ends are in other brokers; make one of them a queue of this manager");
    }
    if from.server.is_none() && from.manager() != Some(manager) {
        return refuse("from", "this is another manager's queue; declare the channel there");
    }
    if from.queue() == mq_protocol::TOPICS {
        return refuse("from", "topics hold no messages; route them to a queue with `topics`, and name that");
    }
    if from.queue() == mq_protocol::DEAD_LETTER {
        return refuse(
            "from",
            "a dead letter that is refused again has nowhere to go; put them back with `mq replay`",
        );
    }
    if !(STALL_AFTER.0..=STALL_AFTER.1).contains(&stall_after) {
        return refuse("stall_after", "this is out of range; give 1s to 24h");
    }
    if let Some(origin) = &table.origin {
        Address::parse(origin).map_err(|error| ConfigError::at("origin", error))?;
    }
    let (max_rate, bandwidth) = (table.max_rate.and_then(|cap| cap.0), table.bandwidth.and_then(|cap| cap.0));
    let terms = ChannelTerms::new(
        max_rate,
        bandwidth.map(|cap| cap.0),
        table.compress,
        stall_after.as_millis() as u32,
    );
    Ok(ChannelSettings {
        name: name.to_owned(),
        from,
        to,
        origin: table.origin.clone().unwrap_or_default(),
        terms,
    })
}

/// Refuses channels whose ends in this broker are missing, shared or in a circle, and caps that are too low.
pub(super) fn check(managers: &[ManagerSettings]) -> Result<(), ConfigError> {
    let all: Vec<_> = managers
        .iter()
        .flat_map(|manager| manager.channels.iter().map(move |channel| (manager, channel)))
        .collect();
    // The place of the first channel that leaves each end.
    let leaving: HashMap<_, _> =
        all.iter().enumerate().rev().map(|(place, (_, own))| (&own.from, place)).collect();
    let looped = loops(&all.iter().map(|(_, own)| leaving.get(&own.to).copied()).collect::<Vec<_>>());
    for (place, &(manager, channel)) in all.iter().enumerate() {
        let refuse = |key: &str, cause: String| {
            Err(ConfigError::at(format!("managers.{}.channels.{}.{key}", manager.name, channel.name), cause))
        };
        for (key, end) in [("from", &channel.from), ("to", &channel.to)] {
            if let Some(cause) = absence(end, managers) {
                return refuse(key, cause);
            }
        }
        if leaving[&channel.from] != place {
            let first = &all[leaving[&channel.from]].1.name;
            return refuse(
                "from",
                format!("channel {first} forwards this already; route its topics to a second queue"),
            );
        }
        if looped[place] {
            return refuse("to", format!("messages would come back to {}; break the loop", channel.from));
        }
        let source = manager.declared(channel.from.queue()).filter(|_| channel.from.server.is_none());
        if let Some((key, cause)) = source.and_then(|queue| shortfall(queue, channel.terms)) {
            return refuse(key, cause);
        }
    }
    Ok(())
}

/// Given the channel that follows each, marks one channel of every loop.
fn loops(next: &[Option<usize>]) -> Vec<bool> {
    let (mut reached_from, mut looped) = (vec![None; next.len()], vec![false; next.len()]);
    for start in 0..next.len() {
        for place in std::iter::successors(Some(start), |&place| next[place]) {
            if let Some(earlier) = reached_from[place] {
                looped[place] |= earlier == start;
                break;
            }
            reached_from[place] = Some(start);
        }
    }
    looped
}

fn absence(end: &End, managers: &[ManagerSettings]) -> Option<String> {
    let (queue, name) = (end.queue(), end.manager().filter(|_| end.server.is_none())?);
    let Some(manager) = managers.iter().find(|manager| manager.name == name) else {
        return Some(format!(
            "this broker has no manager {name:?}; check the name, or write {SCHEME}HOST:PORT/{end}"
        ));
    };
    let is_there = manager.auto_create || manager.queues.contains_key(queue) || queue == mq_protocol::TOPICS;
    (!is_there).then(|| format!("manager {name} declares no queue {queue:?}; check the name"))
}

/// The messages and the payload bytes that are planned for a lossless queue each second.
pub(super) fn planned_traffic(queue: &QueueSettings) -> Option<(f64, f64)> {
    let workload = &queue.sizing.as_deref().filter(|_| queue.shed.is_none())?.0.workload;
    Some((workload.rate, workload.rate * workload.message_size as f64))
}

/// A cap under which the queue's backlog would never end. What compression saves cannot be known beforehand.
fn shortfall(queue: &QueueSettings, terms: ChannelTerms) -> Option<(&'static str, String)> {
    let (rate, bytes) = planned_traffic(queue)?;
    let cause = |planned| {
        format!("the queue is sized for {planned}/s, so it would never catch up; give more than that")
    };
    if terms.max_rate.is_some_and(|cap| cap as f64 <= rate) {
        return Some(("max_rate", cause(format_number(rate))));
    }
    let is_too_low = !terms.compress && terms.bandwidth.is_some_and(|cap| cap as f64 <= bytes);
    is_too_low.then(|| ("bandwidth", cause(format_bytes(bytes as u64))))
}
