//! The benchmarks behind `docs/performance.md`. Each starts its own servers on loopback.

mod backlog;
mod catch_up;
mod gauges;
mod mqtt;
mod overload;
mod peers;
mod plan;
mod road;
mod scale;
mod selectors;
mod sessions;
mod shedder;
mod soak;
mod storm;
mod stragglers;

use std::process::ExitCode;

use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const PAYLOAD_BYTES: usize = 512;

/// Measures WeirMQ against its targets, and exits 1 if it misses one. Run it with --release on a quiet machine.
#[derive(Parser)]
#[command(name = "mq-measure")]
enum Command {
    /// Rates, latencies and CPU time beside other brokers (tests/compare installs them, and runs this)
    Peers(peers::Flags),
    /// A replicated queue beside a direct client of the same three servers (needs nats-server)
    Cluster(peers::cluster::Flags),
    /// RAM and disk while a backlog builds, is recovered and drains (needs Linux)
    Backlog(backlog::Flags),
    /// Disk use when a few messages are never consumed, among gigabytes that are
    Stragglers(stragglers::Flags),
    /// RAM, resuming and restarting with a great many evicted sessions (needs Linux)
    Sessions(sessions::Flags),
    /// An offline MQTT subscriber's backlog through a kill, and the RAM of idle MQTT connections (needs Linux)
    Mqtt,
    /// The publish rate with few selectors and with many
    Selectors(selectors::Flags),
    /// Delay, utility and books under overload, beside drop-oldest and refusing
    Overload(overload::Flags),
    /// What a shedder costs while it has nothing to shed
    Shedder(shedder::Flags),
    /// The depths of running queues against their plans, and automatic sizing under a tripling
    Plan,
    /// Backlogs over a link with a long round trip, against its bandwidth and against mq-size
    CatchUp,
    /// Lanes, ten stations and a centre under kills and cuts: every record once, and in order
    Road(road::Flags),
    /// A restart under 5,000 clients with passwords
    Storm,
    /// RAM, descriptors, mappings and disk under every feature at once, with churning clients (needs nats-server)
    Soak(soak::Flags),
    /// CPU time and RAM at a usual size, and at ten times that
    Scale(scale::Flags),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let met = match Command::parse() {
        _ if cfg!(debug_assertions) && std::env::var_os("MQ_PROGRAMS").is_none() => {
            Err("this build is not optimised; add --release".into())
        }
        Command::Peers(flags) => peers::run(&flags).await,
        Command::Cluster(flags) => peers::cluster::run(&flags).await,
        Command::Backlog(flags) => backlog::run(&flags).await,
        Command::Stragglers(flags) => stragglers::run(&flags).await,
        Command::Sessions(flags) => sessions::run(&flags).await,
        Command::Mqtt => mqtt::run().await,
        Command::Selectors(flags) => selectors::run(&flags).await,
        Command::Overload(flags) => overload::run(&flags).await,
        Command::Shedder(flags) => shedder::run(&flags).await,
        Command::CatchUp => catch_up::run().await,
        Command::Road(flags) => road::run(&flags).await,
        Command::Storm => storm::run().await,
        Command::Soak(flags) => soak::run(&flags).await,
        Command::Scale(flags) => scale::run(&flags).await,
        Command::Plan => plan::run().await,
    };
    match met {
        Ok(true) => return ExitCode::SUCCESS,
        Ok(false) => eprintln!("a target was missed"),
        Err(error) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}

fn allow_open_files() -> Result<()> {
    let most = getrlimit(Resource::Nofile).maximum;
    Ok(setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?)
}

fn median(mut rates: Vec<f64>) -> f64 {
    rates.sort_by(f64::total_cmp);
    rates[rates.len() / 2]
}
