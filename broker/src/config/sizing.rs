//! A queue's `sizing` table: the traffic that it is planned for, or that it is to measure.

use std::time::Duration;

use mq_sizing::{BufferSize, Workload};
use serde::Deserialize;

use super::ConfigError;
use super::table::tables;
use super::values::{Any, Percentile, Positive, Size};

/// What a queue that is created on first use is sized to survive.
const USUAL_OUTAGE: Duration = Duration::from_secs(15 * 60);

#[derive(Debug, Deserialize)]
#[serde(remote = "Self")]
#[serde(
    deny_unknown_fields,
    expecting = "a table with rate, service_time and message_size, or with auto = true"
)]
pub(super) struct Table {
    #[serde(default)]
    auto: bool,
    rate: Option<f64>,
    service_time: Option<Any<Duration>>,
    message_size: Option<Any<Size>>,
    cv: Option<f64>,
    servers: Option<Positive<u64>>,
    batch: Option<Positive<u64>>,
    percentile: Option<Any<Percentile>>,
    burst: Option<f64>,
    outage: Option<Any<Duration>>,
}

tables!(Table);

/// The goals of a queue that sizes itself.
#[derive(Clone, Debug)]
pub(crate) struct AutoSizing {
    /// Only its percentile, burst and outage count, unless it is a first guess.
    pub(crate) workload: Workload,
    pub(crate) is_first_guess: bool,
    /// Whether `ram_messages` is stated, and so not to be moved.
    pub(crate) keeps_ram_messages: bool,
    /// Whether the queue is declared. The others may reserve less.
    pub(crate) is_declared: bool,
}

impl AutoSizing {
    pub(crate) fn on_first_use() -> Self {
        Self {
            workload: placeholder().outage(USUAL_OUTAGE),
            is_first_guess: false,
            keeps_ram_messages: false,
            is_declared: false,
        }
    }
}

pub(super) enum Sizing {
    Stated(BufferSize),
    Auto(AutoSizing),
}

fn placeholder() -> Workload {
    Workload::new(1.0, Duration::from_millis(1), 1)
}

pub(super) fn resolve(table: &Table, keeps_ram_messages: bool) -> Result<Sizing, ConfigError> {
    let stated = traffic(table)?;
    let is_first_guess = stated.is_some();
    let mut workload = stated.unwrap_or_else(placeholder);
    workload.percentile = table.percentile.map_or(workload.percentile, |percentile| percentile.0.0);
    workload.burst = table.burst.unwrap_or(workload.burst);
    workload.outage = table.outage.map_or(workload.outage, |outage| outage.0);
    let size = workload.size().map_err(|error| ConfigError::at(error.parameter(), &error))?;
    Ok(match table.auto {
        true => Sizing::Auto(AutoSizing {
            workload: size.workload,
            is_first_guess,
            keeps_ram_messages,
            is_declared: true,
        }),
        false => Sizing::Stated(size),
    })
}

/// The traffic, unless all of it is left to be measured.
fn traffic(table: &Table) -> Result<Option<Workload>, ConfigError> {
    let needed = [
        ("rate", table.rate.is_some()),
        ("service_time", table.service_time.is_some()),
        ("message_size", table.message_size.is_some()),
    ];
    if let Some(key) = [("servers", table.servers), ("batch", table.batch)]
        .into_iter()
        .find_map(|(key, count)| count.map(|_| key))
        .filter(|_| table.auto)
    {
        return Err(ConfigError::at(
            key,
            "with auto = true the broker measures the effect of this; remove it",
        ));
    }
    let (Some(rate), Some(service_time), Some(message_size)) =
        (table.rate, table.service_time, table.message_size)
    else {
        if table.auto && table.cv.is_none() && needed.iter().all(|(_, is_given)| !is_given) {
            return Ok(None);
        }
        let key = needed.iter().find(|(_, is_given)| !is_given).map_or("rate", |(key, _)| key);
        let cause =
            format!("missing key `{key}`; state rate, service_time and message_size, or only auto = true");
        return Err(ConfigError::at("", cause));
    };
    let count =
        |stated: Option<Positive<u64>>| stated.map_or(1, |count| count.0.try_into().unwrap_or(u32::MAX));
    let workload = Workload::new(rate, service_time.0, message_size.0.0).cv(table.cv.unwrap_or(1.0));
    Ok(Some(workload.servers(count(table.servers)).batch(count(table.batch))))
}
