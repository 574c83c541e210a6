use std::time::Duration;

use mq_sizing::units::{parse_bytes, parse_duration, parse_percentile};
use mq_sizing::{QueueShape, Storage, Workload};

const EXAMPLES: &str = "\
Examples:
  A thousand toll lanes, and a centre that may be away for a quarter of an hour:
    mq-size buffer --rate 333.3 --service-time 1ms --message-size 512B --outage 15m

  A memory queue whose consumer is sometimes much slower than its mean:
    mq-size buffer --rate 80 --service-time 10ms --cv 2 --message-size 4KiB --storage memory";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Flags {
    /// Mean arrivals, in messages per second
    #[arg(long, value_name = "NUMBER", value_parser = parse_number)]
    rate: f64,
    /// Mean time the consumer spends on one message, such as 1ms
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    service_time: Duration,
    /// Mean payload, such as 512B or 4KiB
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    message_size: u64,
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
    #[arg(long, value_name = "NUMBER", default_value = "1", value_parser = parse_number)]
    cv: f64,
    /// Where the queue keeps messages: memory, persistent or hybrid
    #[arg(long, value_name = "KIND", default_value_t)]
    storage: Storage,
    /// Cap on unacknowledged deliveries
    #[arg(long, value_name = "COUNT", default_value_t = QueueShape::default().in_flight, value_parser = parse_count)]
    in_flight: u64,
}

impl Flags {
    pub(super) fn workload(&self) -> Workload {
        Workload::new(self.rate, self.service_time, self.message_size)
            .cv(self.cv)
            .percentile(self.percentile)
            .burst(self.burst)
            .outage(self.outage)
    }

    pub(super) fn shape(&self) -> QueueShape {
        let mut shape = QueueShape::default();
        shape.storage = self.storage;
        shape.in_flight = self.in_flight;
        shape
    }
}

/// Ranges are left to the library, so that a flag and a configuration key are held to the same ones.
fn parse_number(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().map_err(|_| "not a number; write one such as 3 or 2.5, with no unit and no comma")
}

fn parse_count(text: &str) -> Result<u64, &'static str> {
    let count = text.trim().parse().ok().filter(|&count| count > 0);
    count.ok_or("not a usable count; write a whole number of 1 or more, such as 4096")
}
