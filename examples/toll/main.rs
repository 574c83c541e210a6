//! Toll stations publish, over TCP, through a broker that sized its own queue.
//!
//! `scenario` says what happens and `plan` what the sizing expects of it. `simulation` plays it with the
//! `stations` and the `centre`, while the `ledger` follows every passage. Then `telemetry` floods the
//! centre, and `report` holds the outcome.

mod centre;
#[path = "../common/ending.rs"]
mod ending;
mod failure;
mod ledger;
mod passage;
mod plan;
mod progress;
mod report;
mod scenario;
mod simulation;
mod stations;
mod telemetry;
mod text;

use std::io;
use std::net::Ipv4Addr;
use std::process::ExitCode;

use clap::{Parser, value_parser};
use mq_broker::{Broker, Config};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::failure::Failure;
use crate::progress::Progress;
use crate::report::Report;
use crate::scenario::Scenario;

/// Both ends of every connection are in this process, beside the broker's files.
const DESCRIPTORS: u64 = 2 * scenario::MOST_STATIONS as u64 + 100;

/// Runs a toll network through normal load, an outage, the catch-up and an overload, in compressed time.
/// Then speed readings flood the centre, and give way to the toll records.
///
/// It starts its own broker, on a free loopback port and in a temporary directory, and prints the planned
/// depths beside the observed ones. It exits with 1 if the books do not balance, or a passage is missing,
/// doubled or out of order.
#[derive(Parser)]
#[command(name = "toll", version)]
struct Flags {
    /// Make every phase this many times shorter
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = value_parser!(u32).range(1..=100))]
    shrink: u32,
    /// The seed of the arrivals and service times
    #[arg(long, default_value_t = 1, value_name = "N")]
    seed: u64,
    /// Print one JSON object, and no progress
    #[arg(long)]
    json: bool,
}

#[tokio::main]
async fn main() -> ExitCode {
    let flags = Flags::parse();
    ending::exit(run(&flags).await.and_then(|report| conclude(&report, flags.json)), flags.json)
}

async fn run(flags: &Flags) -> Result<Report, Failure> {
    allow_descriptors()?;
    // Caught before there is a directory to leave behind.
    let stop = stop_signal()?;
    let data_dir = tempfile::Builder::new().prefix("toll-").tempdir().map_err(Failure::DataDir)?;
    let config = Config::from_toml(plan::CONFIG)?;
    let config = config.with_data_dir(data_dir.path()).with_native((Ipv4Addr::LOCALHOST, 0));
    let broker = Broker::start(config).await?;

    let scenario = Scenario { shrink: flags.shrink, seed: flags.seed };
    let outcome = tokio::select! {
        outcome = simulation::run(&broker, scenario, Progress::new(flags.json)) => outcome,
        () = stop => Err(Failure::Interrupted),
    };
    broker.stop().await?;
    data_dir.close()?;
    outcome
}

fn conclude(report: &Report, json: bool) -> Result<(), Failure> {
    ending::print(report, json, text::render)?;
    if report.faults.is_empty() { Ok(()) } else { Err(Failure::Faults(report.faults.clone())) }
}

fn allow_descriptors() -> Result<(), Failure> {
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_none_or(|current| current >= DESCRIPTORS) {
        return Ok(());
    }
    let raised = Rlimit { current: Some(DESCRIPTORS), ..limit };
    setrlimit(Resource::Nofile, raised).map_err(|_| Failure::Descriptors(DESCRIPTORS))
}

fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
