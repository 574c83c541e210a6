use std::time::Duration;

use clap::{Args, Subcommand};
use mq_sizing::limits::Budget;
use mq_sizing::units::{parse_bytes, parse_duration};

use super::traffic::{Planning, Queue, Rate, like_buffer};

const RATE_EXAMPLES: &str = "\
Examples:
  The traffic at which 10 GiB still last through a day without the centre:
    mq-size max-rate --memory 256MiB --disk 10GiB --outage 1d --service-time 1ms --message-size 512B

  A memory queue, and five minutes without its consumer:
    mq-size max-rate --memory 1GB --storage memory --outage 5m --service-time 1ms --message-size 2kB";

const OUTAGE_EXAMPLES: &str = "\
Examples:
  How long the centre's disk lasts:
    mq-size max-outage --disk 10GiB --rate 333.3 --service-time 1ms --message-size 512B

  A station with ten lanes:
    mq-size max-outage --disk 512MiB --lanes 10 --every 3s --service-time 20ms --message-size 512B";

const CONSUMERS_EXAMPLES: &str = "\
Examples:
  So that 99% of the messages wait at most 10 ms:
    mq-size consumers --wait 10ms --rate 333.3 --service-time 20ms

  So that a quarter of an hour's backlog is gone in five minutes:
    mq-size consumers --drain 5m --outage 15m --rate 333.3 --service-time 20ms";

const CAPACITY_EXAMPLES: &str = "\
Examples:
  To refuse at most one message in a million:
    mq-size capacity --blocking 1e-6 --rate 800 --service-time 1ms

  Batches of 16 for two consumers:
    mq-size capacity --blocking 0.1% --rate 150 --batch 16 --servers 2 --service-time 10ms";

#[derive(Subcommand)]
pub(crate) enum Question {
    /// Find the highest rate that a given memory and disk survive
    #[command(after_help = RATE_EXAMPLES)]
    MaxRate(MaxRate),
    /// Find the longest outage that a given memory and disk survive
    #[command(after_help = OUTAGE_EXAMPLES)]
    MaxOutage(MaxOutage),
    /// Find the consumers needed for a wait target or a drain deadline
    #[command(after_help = CONSUMERS_EXAMPLES)]
    Consumers(Consumers),
    /// Find the smallest buffer that meets a blocking target
    #[command(after_help = CAPACITY_EXAMPLES)]
    Capacity(Capacity),
}

#[derive(Args)]
#[command(mut_args = like_buffer, mut_arg("message_size", |flag| flag.required(true)))]
pub(crate) struct MaxRate {
    #[command(flatten)]
    pub(super) resources: Resources,
    #[arg(long, value_parser = parse_duration)]
    pub(super) outage: Duration,
    #[arg(long)]
    pub(super) servers: u32,
    #[command(flatten)]
    pub(super) queue: Queue,
    #[command(flatten)]
    pub(super) planning: Planning,
}

#[derive(Args)]
#[command(mut_args = like_buffer, mut_arg("message_size", |flag| flag.required(true)))]
pub(crate) struct MaxOutage {
    #[command(flatten)]
    pub(super) resources: Resources,
    #[command(flatten)]
    pub(super) rate: Rate,
    #[arg(long)]
    pub(super) servers: u32,
    #[command(flatten)]
    pub(super) queue: Queue,
    #[command(flatten)]
    pub(super) planning: Planning,
}

#[derive(Args)]
#[command(mut_args = like_buffer)]
pub(crate) struct Consumers {
    /// Longest wait before service, at --percentile, such as 10ms
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(super) wait: Option<Duration>,
    /// Longest mean wait before service
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(super) mean_wait: Option<Duration>,
    /// Longest mean time to work off the backlog of --outage
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(super) drain: Option<Duration>,
    #[arg(long, value_parser = parse_duration)]
    pub(super) outage: Duration,
    #[command(flatten)]
    pub(super) rate: Rate,
    #[command(flatten)]
    pub(super) queue: Queue,
    #[command(flatten)]
    pub(super) planning: Planning,
}

#[derive(Args)]
#[command(mut_args = like_buffer)]
pub(crate) struct Capacity {
    /// Share of the messages that may find the queue full: 1e-6, 0.001 or 0.1%
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    pub(super) blocking: f64,
    #[command(flatten)]
    pub(super) rate: Rate,
    #[arg(long)]
    pub(super) servers: u32,
    #[command(flatten)]
    pub(super) queue: Queue,
}

#[derive(Args)]
#[group(required = true)]
pub(super) struct Resources {
    /// RAM that the queue may use, such as 256MiB
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    memory: Option<u64>,
    /// Disk that the queue may use, such as 10GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    disk: Option<u64>,
}

impl Resources {
    pub(super) fn budget(&self) -> Budget {
        let mut budget = Budget::default();
        (budget.memory, budget.disk) = (self.memory, self.disk);
        budget
    }
}

/// The range is left to the library.
fn parse_share(text: &str) -> Result<f64, String> {
    if text.contains(',') {
        return Err("a comma is ambiguous; use a decimal point, as in 0.001 or 0.1%".into());
    }
    let (number, whole) = text.trim().strip_suffix('%').map_or((text, 1.0), |percentage| (percentage, 100.0));
    let share = number.trim().parse().map(|number: f64| number / whole);
    share.map_err(|_| "not a share; write one such as 1e-6, 0.001 or 0.1%".into())
}
