//! Toll stations publish, over TCP, through a broker that sized its own queue.
//!
//! `scenario` says what happens and `plan` what the sizing expects of it. `simulation` plays it with the
//! `stations` and the `centre`, while the `ledger` follows every passage. Then the `drivers` leave
//! their sessions idle, `telemetry` floods the centre, and `report` holds the outcome.

mod centre;
mod drivers;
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

use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::pin::pin;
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
const FREE_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);

/// Runs a toll network through normal load, an outage, the catch-up and an overload, in compressed time.
/// Then the sessions of offline drivers leave RAM, and speed readings flood the centre, and give way to the toll records.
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
    /// Serve the console on a free loopback port, and stay up after the report until Ctrl-C
    #[arg(long)]
    console: bool,
    /// Print one JSON object, and no progress
    #[arg(long)]
    json: bool,
}

#[tokio::main]
async fn main() -> ExitCode {
    let flags = Flags::parse();
    ending::exit(run(&flags).await, flags.json)
}

async fn run(flags: &Flags) -> Result<(), Failure> {
    allow_descriptors()?;
    // Caught before there is a directory to leave behind.
    let mut stop = pin!(stop_signal()?);
    let data_dir = tempfile::Builder::new().prefix("toll-").tempdir().map_err(Failure::DataDir)?;
    let config = Config::from_toml(plan::CONFIG)?.with_data_dir(data_dir.path()).with_native(FREE_PORT);
    let broker = Broker::start(if flags.console { config.with_http(FREE_PORT) } else { config }).await?;
    let console = broker.http_addr().map(|address| format!("The console is at http://{address}/"));
    console.iter().for_each(|console| drop(writeln!(io::stderr(), "{console}")));

    let scenario = Scenario { shrink: flags.shrink, seed: flags.seed };
    let report = tokio::select! {
        report = simulation::run(&broker, scenario, Progress::new(flags.json)) => report,
        () = &mut stop => Err(Failure::Interrupted),
    };
    let console = console.filter(|_| report.is_ok());
    let outcome = report.and_then(|report| conclude(&report, flags.json));
    if let Some(console) = console {
        drop(writeln!(io::stderr(), "\n{console} until Ctrl-C"));
        stop.await;
    }
    broker.stop().await?;
    data_dir.close()?;
    outcome
}

fn conclude(report: &Report, json: bool) -> Result<(), Failure> {
    ending::print(report, json, text::render)?;
    if report.faults.is_empty() { Ok(()) } else { Err(Failure::Faults(report.faults.clone())) }
}

/// Takes twice as many if it may, since the broker keeps some back for its files and its console.
fn allow_descriptors() -> Result<(), Failure> {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).clamp(DESCRIPTORS, 2 * DESCRIPTORS);
    if limit.current.is_none_or(|current| current >= wanted) {
        return Ok(());
    }
    let raised = Rlimit { current: Some(wanted), ..limit };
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
