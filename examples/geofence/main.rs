//! A fleet's positions are checked against its fences, by a service that keeps only the moving vehicles in RAM.
//!
//! Start at `checker`, the service: it keeps each `vehicle`, with its `fence`, in an `mq_sdo::Container`, while
//! the `meter` watches. The rest puts it to the test. `fleet` generates the `event`s of a `scenario`, and `run`
//! sends them through a broker and collects each `crossing`. `comparison` does that with eviction off and on,
//! and `report` holds the outcome against the `direct` computation.

mod checker;
mod comparison;
mod crossing;
mod direct;
#[path = "../common/ending.rs"]
mod ending;
mod event;
mod failure;
mod fence;
mod fleet;
mod meter;
mod report;
mod run;
mod scenario;
mod text;
mod vehicle;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, ValueEnum};
use mq_sizing::units::parse_duration;

use crate::failure::Failure;
use crate::report::Report;
use crate::scenario::Scenario;

/// Checks a generated fleet against its fences, with idle vehicles kept in RAM and with them evicted.
///
/// It starts its own broker, on a free loopback port and in a temporary directory, and a checking service in a
/// process of its own, whose memory it measures. It exits with 1 if a run's crossings differ from those that it
/// computes directly.
#[derive(Parser)]
#[command(name = "geofence", version)]
struct Flags {
    #[command(flatten)]
    scenario: Scenario,
    /// Which runs to make
    #[arg(long, value_enum, default_value_t = Runs::Both)]
    eviction: Runs,
    /// A file, or a mysql:// URL, whose objects vehicle-0, vehicle-1... are overwritten [default: a temporary file]
    #[arg(long, value_name = "PATH|URL")]
    store: Option<String>,
    /// The mean wait for a vehicle to aim for [default: what needs 95% hits, by the delays of a trial run]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    target_delay: Option<Duration>,
    /// Print one JSON object, and no progress
    #[arg(long)]
    json: bool,
    /// Be the checking service, with a job from standard input
    #[arg(long, hide = true)]
    checker: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Runs {
    Off,
    On,
    Both,
}

fn main() -> ExitCode {
    let flags = Flags::parse();
    // Not a value parser, whose complaint would repeat the URL's password.
    if let Some(Err(error)) = flags.store.as_deref().map(mq_sdo::store::at) {
        Flags::command().error(ErrorKind::InvalidValue, format!("--store: {error}")).exit();
    }
    if !flags.checker {
        return ending::exit(
            comparison::make(&flags).and_then(|report| conclude(&report, flags.json)),
            flags.json,
        );
    }
    // The run that started it puts this in a message of its own.
    let Err(failure) = checker::main() else { return ExitCode::SUCCESS };
    drop(writeln!(io::stderr(), "{failure}"));
    ExitCode::FAILURE
}

fn conclude(report: &Report, json: bool) -> Result<(), Failure> {
    ending::print(report, json, text::render)?;
    if report.faults.is_empty() { Ok(()) } else { Err(Failure::Faults(report.faults.clone())) }
}
