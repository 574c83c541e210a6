//! The keys of a network's file.

use std::collections::BTreeMap;

use mq_sizing::Storage;
use mq_sizing::limits::Budget;
use mq_sizing::network::{Manager, NetworkError};
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;
use toml::de::DeTable;

use super::values::{Bandwidth, Count, Factor, Percentile, Size};
use crate::program::source::Mistake;
use crate::program::source::values::{Name, Rate, Time};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct File {
    /// Checked before the rest is read.
    #[serde(default, rename = "version")]
    _version: IgnoredAny,
    message_size: Option<Size>,
    percentile: Option<Percentile>,
    burst: Option<Factor>,
    #[serde(default)]
    managers: BTreeMap<Spanned<Name>, Keys>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a manager, a table with `service_time` or `bandwidth`")]
struct Keys {
    count: Option<Count>,
    rate: Option<Rate>,
    message_size: Option<Size>,
    to: Option<Name>,
    service_time: Option<Time>,
    servers: Option<Count>,
    cv: Option<Factor>,
    bandwidth: Option<Bandwidth>,
    #[serde(default)]
    outage: Time,
    #[serde(default)]
    downtime: Time,
    percentile: Option<Percentile>,
    burst: Option<Factor>,
    #[serde(default)]
    storage: Storage,
    in_flight: Option<Count>,
    memory: Option<Size>,
    disk: Option<Size>,
}

impl File {
    /// The managers in the file's order, and what each may use.
    pub(crate) fn managers(&self) -> (Vec<Manager>, Vec<Budget>) {
        let mut tables: Vec<_> = self.managers.iter().collect();
        tables.sort_by_key(|(name, _)| name.span().start);
        tables.into_iter().map(|(name, keys)| (self.manager(name.get_ref(), keys), keys.budget())).unzip()
    }

    fn manager(&self, name: &Name, keys: &Keys) -> Manager {
        let mut manager = Manager::new(&name.0);
        manager.count = keys.count.map_or(manager.count, |count| count.0 as u32);
        manager.rate = keys.rate.map_or(manager.rate, |rate| rate.0);
        manager.message_size = keys.message_size.or(self.message_size).map(|size| size.0);
        manager.to = keys.to.as_ref().map(|name| name.0.clone());
        manager.service_time = keys.service_time.map(|time| time.0);
        manager.servers = keys.servers.map_or(manager.servers, |count| count.0 as u32);
        manager.cv = keys.cv.map_or(manager.cv, |cv| cv.0);
        manager.bandwidth = keys.bandwidth.map(|bytes| bytes.0);
        (manager.outage, manager.downtime) = (keys.outage.0, keys.downtime.0);
        manager.percentile = keys.percentile.or(self.percentile).map_or(manager.percentile, |share| share.0);
        manager.burst = keys.burst.or(self.burst).map_or(manager.burst, |factor| factor.0);
        manager.shape.storage = keys.storage;
        manager.shape.in_flight = keys.in_flight.map_or(manager.shape.in_flight, |count| count.0 as u64);
        manager
    }
}

impl Keys {
    fn budget(&self) -> Budget {
        let mut budget = Budget::default();
        (budget.memory, budget.disk) = (self.memory.map(|size| size.0), self.disk.map(|size| size.0));
        budget
    }
}

/// Points at the value at fault, in the manager's table or at the top of the file, or else at the manager.
pub(super) fn blame(text: &str, managers: &[Manager], error: &NetworkError) -> Mistake {
    let place = || {
        let name = managers.get(error.manager?)?.name.as_str();
        let top = DeTable::parse(text).ok()?.into_inner();
        let (key, table) = top.get("managers")?.get_ref().as_table()?.get_key_value(name)?;
        let value = error.fault.field().and_then(|field| table.get_ref().get(field).or(top.get(field)));
        Some(value.map_or(key.span(), Spanned::span).start)
    };
    Mistake { offset: place(), cause: error.to_string() }
}
