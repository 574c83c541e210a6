use std::path::PathBuf;
use std::time::Duration;

use mq_sizing::units::{parse_bytes, parse_duration, parse_percentile};
use mq_sizing::{QueueShape, Storage, Workload};

use super::{measured, sweep, table};
use crate::program::arguments::{parse_count, parse_number, parse_small_count, rate_of_lanes};
use crate::program::failure::Failure;
use crate::program::{plot, trace};

/// A trace tells when messages came, but not how large they were.
const TRACED_MESSAGE_BYTES: u64 = 512;

const EXAMPLES: &str = "\
Examples:
  A thousand toll lanes, and a centre that may be away for a quarter of an hour:
    mq-size buffer --rate 333.3 --service-time 1ms --message-size 512B --outage 15m

  A memory queue whose consumer is sometimes much slower than its mean:
    mq-size buffer --rate 80 --service-time 10ms --cv 2 --message-size 4KiB --storage memory

  The same lanes by station, as a table for the broker's configuration:
    mq-size buffer --stations 100 --lanes 10 --every 3s --service-time 1ms --message-size 512B \\
      --outage 15m --toml tolls@centre

  What each further consumer buys:
    mq-size buffer --rate 320 --service-time 10ms --message-size 1KiB --outage 5m \\
      --sweep servers=4..8

  The share refused by a bounded queue fed in batches, checked by simulation and plotted:
    mq-size buffer --rate 70 --batch 16 --service-time 10ms --message-size 1KiB \\
      --capacity 100 --verify --plot

  With a log of arrivals, put --trace FILE in the place of --rate.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Flags {
    /// Mean arrivals, in messages per second
    #[arg(long, value_name = "NUMBER", value_parser = parse_number)]
    #[arg(required_unless_present_any = ["every", "stations", "lanes", "trace", "sweep"])]
    #[arg(conflicts_with_all = ["every", "stations", "lanes", "trace-flags"])]
    rate: Option<f64>,
    /// Mean time between the messages of one lane, such as 3s; the rate is stations × lanes / every
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with = "trace-flags")]
    every: Option<Duration>,
    /// Stations that send [default: 1]
    #[arg(long, value_name = "COUNT", value_parser = parse_count, requires = "every", conflicts_with = "trace")]
    stations: Option<u64>,
    /// Lanes at each station [default: 1]
    #[arg(long, value_name = "COUNT", value_parser = parse_count, requires = "every", conflicts_with = "trace")]
    lanes: Option<u64>,
    /// Messages that arrive together; the rate still counts messages
    #[arg(long, value_name = "COUNT", default_value = "1", value_parser = parse_small_count, conflicts_with = "trace")]
    batch: u32,
    /// Mean time the consumer spends on one message, such as 1ms
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    #[arg(required_unless_present = "service_times")]
    service_time: Option<Duration>,
    /// Measured service times, one to a line, in place of --service-time and --cv; - reads standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["service_time", "cv"])]
    service_times: Option<PathBuf>,
    /// Unit of the bare numbers in that file [default: from its heading, such as service_ms]
    #[arg(long, value_name = "UNIT", value_parser = measured::parse_unit, conflicts_with = "service_time")]
    service_unit: Option<Duration>,
    /// Consumers, each serving one message at a time
    #[arg(long, value_name = "COUNT", default_value = "1", value_parser = parse_small_count)]
    servers: u32,
    /// Mean payload, such as 512B or 4KiB [default with --trace: 512B]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes, required_unless_present = "trace")]
    message_size: Option<u64>,
    /// Share of the time that the size must suffice: 99, 99%, p99 or 0.99
    #[arg(long, default_value = "99", value_parser = parse_percentile)]
    percentile: f64,
    /// Factor on the percentile, to allow for bursts
    #[arg(long, value_name = "FACTOR", default_value = "3", value_parser = parse_number)]
    burst: f64,
    /// Longest time without a consumer, such as 15m
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = parse_duration)]
    outage: Duration,
    /// Standard deviation of the service time over its mean: 0 is constant, 1 exponential
    /// [default: 1, or 0 with --trace]
    #[arg(long, value_name = "NUMBER", value_parser = parse_number)]
    cv: Option<f64>,
    /// Most messages the queue holds, those in service included; it refuses the rest
    #[arg(long, value_name = "COUNT", value_parser = parse_count, conflicts_with = "trace")]
    capacity: Option<u64>,
    /// Where the queue keeps messages: memory, persistent, hybrid or replicated
    #[arg(long, value_name = "KIND", default_value_t)]
    storage: Storage,
    /// Cap on unacknowledged deliveries
    #[arg(long, value_name = "COUNT", default_value_t = QueueShape::default().in_flight, value_parser = parse_count)]
    in_flight: u64,
    /// Tabulate over one parameter: rate=100..900:100, servers=1..8 or outage=5m,15m,1h
    #[arg(long, value_name = "NAME=VALUES", value_parser = sweep::parse_range)]
    #[arg(conflicts_with_all = ["trace", "toml", "verify", "plot"])]
    pub(super) sweep: Option<sweep::Range>,
    /// Print only the queue's table, to paste into the broker's configuration
    #[arg(long, value_name = "QUEUE[@MANAGER]", num_args = 0..=1, default_missing_value = "messages")]
    #[arg(value_parser = table::parse_name, conflicts_with_all = ["verify", "plot"])]
    pub(super) toml: Option<table::Name>,
    /// Simulate the queue too, and show confidence intervals beside the formula
    #[arg(long)]
    pub(super) verify: bool,
    /// Seed of that simulation
    #[arg(long, value_name = "NUMBER", default_value = "1", requires = "verify")]
    pub(super) seed: u64,
    /// Draw plots: in the terminal, or in this SVG file
    #[arg(long, value_name = "FILE", value_parser = plot::svg::path_parser())]
    pub(super) plot: Option<Option<PathBuf>>,
    #[command(flatten)]
    pub(super) trace: trace::Flags,
}

impl Flags {
    /// Reads the file of service times, if there is one.
    pub(super) fn workload(&self, recorded_rate: Option<f64>) -> Result<Workload, Failure> {
        let rate = recorded_rate.map_or_else(|| self.stated_rate(), Ok)?;
        let message_size = self.message_size.unwrap_or(TRACED_MESSAGE_BYTES);
        // Several consumers have an exact model only at cv 1. The replay's service is constant all the same.
        let usual_cv = if recorded_rate.is_some() && self.servers == 1 { 0.0 } else { 1.0 };
        let mut workload = Workload::new(rate, self.service_time.unwrap_or_default(), message_size)
            .cv(self.cv.unwrap_or(usual_cv))
            .percentile(self.percentile)
            .burst(self.burst)
            .outage(self.outage)
            .servers(self.servers)
            .batch(self.batch);
        workload.capacity = self.capacity;
        Ok(match &self.service_times {
            Some(path) => workload.service_times(measured::read(path, self.service_unit)?),
            None => workload,
        })
    }

    pub(super) fn states_cv(&self) -> bool {
        self.cv.is_some() || self.service_times.is_some()
    }

    /// In a sweep over stations, that of one station.
    fn stated_rate(&self) -> Result<f64, Failure> {
        let refuse = |flag, cause: &str| Err(Failure::Flag { flag, cause: cause.into() });
        let swept = self.sweep.as_ref().map(|range| range.name);
        match (self.rate, self.every, swept) {
            (_, Some(every), _) => {
                rate_of_lanes(self.stations.filter(|_| swept != Some("stations")), self.lanes, every)
            }
            (_, None, Some("stations")) => refuse(
                "--sweep",
                "stations need the rate of each; give --every and --lanes in place of --rate",
            ),
            (Some(rate), ..) => Ok(rate),
            // Each row sets its own.
            (None, _, Some("rate")) => Ok(0.0),
            (None, ..) => refuse("--rate", "the rate is missing; give the messages per second, or --every"),
        }
    }

    pub(super) fn shape(&self) -> QueueShape {
        let mut shape = QueueShape::default();
        shape.storage = self.storage;
        shape.in_flight = self.in_flight;
        shape
    }
}
