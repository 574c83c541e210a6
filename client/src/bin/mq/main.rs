//! `mq`, the command-line client.

mod bench;
mod failure;
mod flags;
mod get;
mod output;
mod put;
mod reconcile;
mod server;
mod sessions;
mod spool;
mod status;
mod stop;
mod sub;
mod take;
mod trace;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tokio::runtime::Builder;

use failure::Failure;
use output::Format;
use server::Server;

/// Sends messages to WeirMQ queues and topics, takes them, and shows how a broker is doing.
#[derive(Parser)]
#[command(name = "mq", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    server: Server,
    /// Print JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Publish a message for each line of standard input
    Put(put::PutFlags),
    /// Print a payload per line, and acknowledge each after printing it
    Get(get::Flags),
    /// Publish a message to a topic for each line of standard input
    Pub(put::PubFlags),
    /// Subscribe to topics, print a payload per line, and acknowledge each after printing it
    Sub(sub::Flags),
    /// List a manager's sessions, or end one
    Sessions(sessions::Flags),
    /// Show what a spool holds and has forwarded, or drain it
    Spool(spool::Flags),
    /// Show the broker's queues and their books
    Status,
    /// Show what each spool and channel has accepted, forwarded, held and dropped, and any gaps
    Reconcile(reconcile::Flags),
    /// Record when a queue's messages arrive, for `mq-size buffer --trace`
    Trace(trace::Flags),
    /// Measure throughput and latency from a publisher to an acknowledging consumer
    Bench(bench::Flags),
}

fn main() -> ExitCode {
    run(Cli::parse()).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn run(Cli { command, server, json }: Cli) -> Result<(), Failure> {
    let format = if json { Format::Json } else { Format::Text };
    let runtime = match command {
        // These may block on their output for any time, while the connection needs its heartbeats.
        Command::Get(_) | Command::Sub(_) | Command::Sessions(_) | Command::Trace(_) => {
            Builder::new_multi_thread().worker_threads(1).enable_all().build()
        }
        _ => Builder::new_current_thread().enable_all().build(),
    };
    let runtime = runtime.map_err(Failure::System)?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Put(flags) => put::run(flags.into(), &server, format).await,
            Command::Pub(flags) => put::run(flags.into(), &server, format).await,
            Command::Sub(flags) => sub::run(&flags, &server, format).await,
            Command::Sessions(flags) => sessions::run(&flags, &server, format).await,
            Command::Spool(flags) => spool::run(&flags, &server, format).await,
            Command::Get(flags) => get::run(&flags, &server, format).await,
            Command::Status => status::run(&server, format).await,
            Command::Reconcile(flags) => reconcile::run(&flags, &server, format).await,
            Command::Trace(flags) => trace::run(&flags, &server, format).await,
            Command::Bench(flags) => bench::run(&flags, &server, format).await,
        }
    });
    // A name lookup that hangs must not keep the program from exiting.
    runtime.shutdown_background();
    outcome
}
