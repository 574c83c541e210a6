//! What the configuration's `sizing` table leads one to expect of each phase.

use std::time::Duration;

use mq_sizing::{Workload, units};
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::scenario::{Kind, Phase, QUEUE, STATIONS};

pub(crate) const CONFIG: &str = include_str!("../config/toll.toml");

/// The keys of the `sizing` table that shape the depth.
#[derive(Deserialize)]
struct Table {
    rate: f64,
    service_time: String,
    message_size: String,
    cv: f64,
    percentile: f64,
}

/// The figures by which a phase is judged, whether planned or observed.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum Figures {
    Steady { mean_depth: f64, percentile_depth: u64 },
    Backlog { final_depth: u64 },
    Drain { drain_seconds: f64 },
    Growth { growth_per_second: f64, full_after_seconds: f64 },
}

pub(crate) struct Plan {
    workload: Workload,
    limit_messages: u64,
}

impl Plan {
    /// `limit_messages` is the limit that the broker derived from the same table.
    pub(crate) fn read(limit_messages: u64) -> Result<Self, Failure> {
        let file: toml::Table = CONFIG.parse().map_err(unusable)?;
        let table = file["managers"]["centre"]["queues"][QUEUE]["sizing"].clone();
        let table: Table = table.try_into().map_err(unusable)?;
        let service_time = units::parse_duration(&table.service_time).map_err(unusable)?;
        let message_size = units::parse_bytes(&table.message_size).map_err(unusable)?;
        let percentile = units::percentile(table.percentile).map_err(unusable)?;
        let workload =
            Workload::new(table.rate, service_time, message_size).cv(table.cv).percentile(percentile);
        Ok(Self { workload, limit_messages })
    }

    /// As a fraction.
    pub(crate) fn percentile(&self) -> f64 {
        self.workload.percentile
    }

    /// What the sizing objects to in this many stations and one consumer, if anything.
    pub(crate) fn objection(&self, stations: usize) -> Option<String> {
        self.with_stations(stations).size().err().map(|error| error.to_string())
    }

    /// What to expect of a phase, given how long the one before it lasted.
    pub(crate) fn expect(&self, phase: &Phase, previous_seconds: f64) -> Result<Figures, Failure> {
        let workload = self.with_stations(phase.stations);
        let size = |outage| workload.clone().outage(Duration::from_secs_f64(outage)).size().map_err(unusable);
        // Under overload there is no plan, only the difference between two rates.
        let growth =
            |consumers: usize| workload.rate - consumers as f64 / workload.service_time.as_secs_f64();
        Ok(match phase.kind {
            Kind::Normal => {
                let size = size(0.0)?;
                Figures::Steady { mean_depth: size.mean_messages, percentile_depth: size.percentile_messages }
            }
            Kind::Outage => {
                Figures::Backlog { final_depth: size(phase.seconds.unwrap_or(0.0))?.outage_messages }
            }
            Kind::CatchUp => Figures::Drain { drain_seconds: size(previous_seconds)?.drain_seconds },
            Kind::Overload => self.growing(growth(phase.consumers)),
            Kind::SecondConsumer => {
                Figures::Drain { drain_seconds: growth(1) * previous_seconds / -growth(phase.consumers) }
            }
        })
    }

    /// A backlog that grows at this rate, and the time in which it would fill the empty queue.
    pub(crate) fn growing(&self, growth_per_second: f64) -> Figures {
        Figures::Growth {
            growth_per_second,
            full_after_seconds: self.limit_messages as f64 / growth_per_second,
        }
    }

    fn with_stations(&self, stations: usize) -> Workload {
        let mut workload = self.workload.clone();
        workload.rate *= stations as f64 / STATIONS as f64;
        workload
    }
}

fn unusable(cause: impl ToString) -> Failure {
    Failure::Plan(cause.to_string())
}
