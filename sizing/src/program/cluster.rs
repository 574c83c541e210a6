//! `mq-size cluster`: the machines that a replicated queue needs.

use std::fmt;
use std::time::Duration;

use mq_sizing::CLUSTER_OVERHEAD_BYTES;
use mq_sizing::cluster::{ClusterPlan, Cost, DUPLICATE_WINDOW, Load};
use mq_sizing::units::{format_bytes, format_count, format_duration, parse_bytes, parse_duration};
use serde::Serialize;

use crate::program::arguments::{parse_count, parse_number, parse_small_count};
use crate::program::failure::Failure;
use crate::program::section::{line, rough_number, section};

const EXAMPLES: &str = "\
Examples:
  A province's hundred stations, whose consumers may be away for a quarter of an hour:
    mq-size cluster --rate 333.3 --senders 100 --message-size 512B --outage 15m

  A national network, on servers of eight cores:
    mq-size cluster --rate 100000 --senders 30000 --message-size 512B --outage 15m --server-cores 8";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Flags {
    /// Mean arrivals, in messages per second
    #[arg(long, value_name = "NUMBER", value_parser = parse_number)]
    rate: f64,
    /// Mean payload, such as 512B
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    message_size: u64,
    /// Publishers, spools and channels that send; all of a broker's MQTT and HTTP clients count as one
    #[arg(long, value_name = "COUNT", value_parser = parse_count)]
    senders: u64,
    /// Messages that a sender sends together; the rate still counts messages
    #[arg(long, value_name = "COUNT", default_value = "1", value_parser = parse_small_count)]
    batch: u32,
    /// How long the consumers may be away
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = parse_duration)]
    outage: Duration,
    /// Copies of each message
    #[arg(long, value_name = "COUNT", default_value = "3", value_parser = parse_small_count)]
    replicas: u32,
    /// Time that the cluster takes to store a bundle
    #[arg(long, value_name = "DURATION", default_value = "2ms", value_parser = parse_duration)]
    round_trip: Duration,
    /// Cores of each server
    #[arg(long, value_name = "COUNT", default_value = "4", value_parser = parse_small_count)]
    server_cores: u32,
    /// Share of any core that may be in use, with one machine of each kind down
    #[arg(long, value_name = "NUMBER", default_value = "0.5", value_parser = parse_number)]
    headroom: f64,
    /// A broker's CPU microseconds for a message, a KiB and a bundle [default: as measured]
    #[arg(long, value_name = "US,US,US", value_parser = parse_cost)]
    broker_cost: Option<Cost>,
    /// The same for three servers together [default: as measured]
    #[arg(long, value_name = "US,US,US", value_parser = parse_cost)]
    server_cost: Option<Cost>,
}

fn parse_cost(text: &str) -> Result<Cost, &'static str> {
    match text.split(',').map(parse_number).collect::<Result<Vec<_>, _>>().as_deref() {
        Ok(&[message, kibibyte, bundle]) => Ok(Cost::new(message, kibibyte, bundle)),
        _ => Err("write three numbers with commas between, such as 1.5,2,100"),
    }
}

#[derive(Serialize)]
pub(crate) struct Report {
    #[serde(skip)]
    load: Load,
    #[serde(flatten)]
    plan: ClusterPlan,
    broker_cost_us: Cost,
    server_cost_us: Cost,
}

impl Report {
    pub(crate) fn new(flags: &Flags) -> Result<Self, Failure> {
        let mut load = Load::new(flags.rate, flags.message_size);
        (load.senders, load.batch, load.outage) = (flags.senders, flags.batch, flags.outage);
        (load.replicas, load.round_trip) = (flags.replicas, flags.round_trip);
        (load.server_cores, load.headroom) = (flags.server_cores, flags.headroom);
        load.broker_cost = flags.broker_cost.unwrap_or(load.broker_cost);
        load.server_cost = flags.server_cost.unwrap_or(load.server_cost);
        let (broker_cost_us, server_cost_us) = (load.broker_cost, load.server_cost);
        Ok(Self { plan: load.plan()?, load, broker_cost_us, server_cost_us })
    }

    fn working(&self, Cost { message, kibibyte, bundle, .. }: Cost) -> String {
        let size = self.load.message_size as f64 / 1024.0;
        let [rate, message, size, kibibyte, bundles, bundle] =
            [self.load.rate, message, size, kibibyte, self.plan.bundle_rate, bundle].map(rough_number);
        format!("{rate}/s × ({message} + {size} KiB × {kibibyte}) µs + {bundles}/s × {bundle} µs")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { load, plan, .. } = self;
        let [brokers, servers, senders, backlog] =
            [plan.brokers, plan.servers, load.senders, plan.outage_messages].map(format_count);
        let [broker_cores, server_cores, usable] =
            [plan.busy_broker_cores, plan.busy_server_cores, load.headroom].map(rough_number);
        let (replicas, cores, partitions) = (load.replicas, load.server_cores, plan.partitions);
        writeln!(
            out,
            "{brokers} brokers of one core, {partitions} partition(s), {servers} server(s) of {cores} cores with {} of disk each\n",
            format_bytes(plan.server_disk_bytes)
        )?;
        let (rate, size) = (rough_number(plan.bundle_rate), rough_number(plan.bundle_messages));
        let processors = [
            line("bundles", format!("{rate}/s of {size} message(s), from {senders} sender(s)")),
            line("broker cores", format!("{} = {broker_cores}", self.working(load.broker_cost))),
            line("brokers", format!("{broker_cores} / {usable}, and one to spare = {brokers}")),
            line(
                "server cores",
                format!("({}) × {replicas}/3 = {server_cores}", self.working(load.server_cost)),
            ),
            line("partitions", format!("{server_cores} / {replicas} replica(s) / {usable} = {partitions}")),
            line(
                "servers",
                format!(
                    "{server_cores} / ({cores} × {usable}), one to spare, and at least {replicas} = {servers}"
                ),
            ),
        ];
        section(out, "Processors", processors)?;
        let (outage, window) = (format_duration(load.outage), format_duration(DUPLICATE_WINDOW));
        let each = format_count(load.message_size.saturating_add(CLUSTER_OVERHEAD_BYTES));
        let storage = [
            line(
                "backlog",
                format!("{}/s × {outage} = {backlog} messages of {each} B", rough_number(load.rate)),
            ),
            line(
                "disk",
                format!(
                    "{} for its copies of the partitions, each with room for twice its share",
                    format_bytes(plan.server_disk_bytes)
                ),
            ),
            line(
                "RAM",
                format!("{} to remember {window} of bundles", format_bytes(plan.server_memory_bytes)),
            ),
        ];
        section(out, "\nEach server", storage)?;
        let ways = [
            ("to servers", plan.inbound_bandwidth_bytes),
            ("among them", plan.replication_bandwidth_bytes),
            ("to brokers", plan.outbound_bandwidth_bytes),
        ];
        section(
            out,
            "\nBandwidth in all",
            ways.map(|(way, bytes)| line(way, format!("{}/s", format_bytes(bytes)))),
        )
    }
}
