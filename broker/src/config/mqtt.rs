//! How MQTT clients are served.

use std::time::Duration;

use mq_routing::Filter;
use serde::Deserialize;

use super::table::tables;
use super::values::{Limit, Positive};
use super::{ConfigError, ManagerSettings};

const DEFAULT_IN_FLIGHT: u64 = 256;
const MAX_IN_FLIGHT: u64 = 1024;

#[derive(Debug, Default, Deserialize)]
#[serde(remote = "Self")]
#[serde(default, deny_unknown_fields, expecting = "a table such as [mqtt]")]
pub(super) struct Table {
    manager: Option<String>,
    max_keepalive: Option<Limit<Duration>>,
    in_flight: Option<Positive<u64>>,
    deny_subscribe: Vec<String>,
}

tables!(Table);

#[derive(Clone, Debug)]
pub(crate) struct MqttSettings {
    /// The place of the manager that has their sessions and topics.
    pub(crate) manager: usize,
    pub(crate) max_keepalive_seconds: Option<u16>,
    pub(crate) in_flight: u16,
    pub(crate) deny_subscribe: Vec<Filter>,
}

pub(super) fn resolve(table: &Table, managers: &[ManagerSettings]) -> Result<MqttSettings, ConfigError> {
    let place = |name: &String| {
        let unknown = || ConfigError::at("manager", format!("there is no manager {name:?}; check the name"));
        managers.iter().position(|manager| manager.name == *name).ok_or_else(unknown)
    };
    let seconds = |span: Duration| {
        let whole = u16::try_from(span.as_secs()).ok().filter(|_| span.subsec_nanos() == 0);
        whole.ok_or_else(|| ConfigError::at("max_keepalive", "MQTT counts whole seconds; give 1s to 65535s"))
    };
    let filter = |(index, text): (usize, &String)| {
        Filter::parse(text).map_err(|error| ConfigError::at(format!("deny_subscribe[{index}]"), error))
    };
    let in_flight = table.in_flight.map_or(DEFAULT_IN_FLIGHT, |count| count.0);
    if in_flight > MAX_IN_FLIGHT {
        return Err(ConfigError::at("in_flight", format!("this is too many; give at most {MAX_IN_FLIGHT}")));
    }
    Ok(MqttSettings {
        manager: table.manager.as_ref().map_or(Ok(0), place)?,
        max_keepalive_seconds: table.max_keepalive.and_then(|limit| limit.0).map(seconds).transpose()?,
        in_flight: in_flight as u16,
        deny_subscribe: table.deny_subscribe.iter().enumerate().map(filter).collect::<Result<_, _>>()?,
    })
}
