//! Watches the checker while the fleet drives: its memory as Linux counts it, and its container's statistics.

use std::time::{Duration, Instant};
use std::{fs, io};

use mq_sdo::{Container, Stats};
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::vehicle::Vehicle;

const PERIOD: Duration = Duration::from_millis(250);

/// Times are real ones. *Steady* figures are over the second half of the traffic.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Measured {
    pub(crate) real_seconds: f64,
    /// The most that the process held from its start to the last position, enrolment included.
    pub(crate) peak_bytes: u64,
    pub(crate) steady_bytes: u64,
    pub(crate) steady_vehicles: u64,
    pub(crate) steady_window_seconds: Option<f64>,
    pub(crate) evictions: u64,
    pub(crate) uses: Uses,
    pub(crate) steady_uses: Uses,
    /// The container's last word on its target delay.
    pub(crate) outlook: Option<String>,
}

/// A delay is the wait for a vehicle, from asking the container to having it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Uses {
    pub(crate) hits: u64,
    pub(crate) misses: u64,
    pub(crate) hit_rate: Option<f64>,
    pub(crate) memory_delay_seconds: Option<f64>,
    pub(crate) load_delay_seconds: Option<f64>,
    pub(crate) mean_delay_seconds: Option<f64>,
}

impl Uses {
    fn between(first: &Stats, last: &Stats) -> Self {
        let sum = |count: u64, mean: Option<Duration>| count as f64 * mean.unwrap_or_default().as_secs_f64();
        let per = |amount: f64, count: u64| (count > 0).then(|| amount.max(0.0) / count as f64);
        let (hits, misses) = (last.hits - first.hits, last.misses - first.misses);
        let in_memory = sum(last.hits, last.memory_delay) - sum(first.hits, first.memory_delay);
        let loading = sum(last.misses, last.load_delay) - sum(first.misses, first.load_delay);
        Self {
            hits,
            misses,
            hit_rate: per(hits as f64, hits + misses),
            memory_delay_seconds: per(in_memory, hits),
            load_delay_seconds: per(loading, misses),
            mean_delay_seconds: per(in_memory + loading, hits + misses),
        }
    }
}

pub(crate) struct Meter<'a> {
    vehicles: &'a Container<Vehicle>,
    started: Instant,
    readings: Vec<Reading>,
}

struct Reading {
    at: Duration,
    bytes: u64,
    stats: Stats,
}

impl<'a> Meter<'a> {
    pub(crate) fn start(vehicles: &'a Container<Vehicle>) -> Result<Self, Failure> {
        let mut meter = Self { vehicles, started: Instant::now(), readings: Vec::new() };
        meter.read().map(|()| meter)
    }

    pub(crate) async fn keep_reading(&mut self) -> Failure {
        loop {
            tokio::time::sleep(PERIOD).await;
            if let Err(failure) = self.read() {
                return failure;
            }
        }
    }

    pub(crate) fn finish(mut self) -> Result<Measured, Failure> {
        self.read()?;
        let (first, last) = (&self.readings[0], &self.readings[self.readings.len() - 1]);
        let steady = &self.readings[self.readings.partition_point(|reading| reading.at < last.at / 2)..];
        let mean = |figure: fn(&Reading) -> f64| steady.iter().map(figure).sum::<f64>() / steady.len() as f64;
        let window = mean(|reading| reading.stats.window.unwrap_or_default().as_secs_f64());
        Ok(Measured {
            real_seconds: last.at.as_secs_f64(),
            peak_bytes: peak_bytes()?,
            steady_bytes: mean(|reading| reading.bytes as f64) as u64,
            steady_vehicles: mean(|reading| reading.stats.ready as f64).round() as u64,
            steady_window_seconds: last.stats.window.map(|_| window),
            evictions: last.stats.evictions,
            uses: Uses::between(&first.stats, &last.stats),
            steady_uses: Uses::between(&steady[0].stats, &last.stats),
            outlook: last.stats.outlook.map(|outlook| outlook.to_string()),
        })
    }

    fn read(&mut self) -> Result<(), Failure> {
        let (at, bytes) = (self.started.elapsed(), status_bytes("VmRSS:")?);
        self.readings.push(Reading { at, bytes, stats: self.vehicles.stats() });
        Ok(())
    }
}

/// The most that this process has had resident.
pub(crate) fn peak_bytes() -> Result<u64, Failure> {
    status_bytes("VmHWM:")
}

fn status_bytes(field: &str) -> Result<u64, Failure> {
    let status = fs::read_to_string("/proc/self/status").map_err(Failure::Memory)?;
    let kibibytes = |line: &str| line.strip_prefix(field)?.strip_suffix("kB")?.trim().parse::<u64>().ok();
    let found = status.lines().find_map(kibibytes);
    Ok(1024 * found.ok_or_else(|| Failure::Memory(io::ErrorKind::InvalidData.into()))?)
}
