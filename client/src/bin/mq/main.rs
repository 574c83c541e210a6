//! `mq`, the command-line client.

mod backup;
mod bench;
mod confirm;
mod estimate;
mod failure;
mod flags;
mod get;
mod output;
mod put;
mod queue;
mod reconcile;
mod server;
mod sessions;
mod spool;
mod status;
mod stop;
mod sub;
mod take;
mod trace;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use tokio::runtime::Builder;

use failure::Failure;
use output::Format;
use server::Server;
use status::List;

/// Sends messages to WeirMQ queues and topics, takes them, and operates a broker.
#[derive(Parser)]
#[command(name = "mq", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    #[command(flatten)]
    server: Server,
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
    /// List what needs attention
    Alarms,
    /// List the channels and their health
    Channels,
    /// List the pools and their load
    Pools,
    /// Create, change, pause, browse, purge, move or delete a queue
    #[command(subcommand)]
    Queue(queue::Command),
    /// Move dead letters back to the queues that they came from
    Replay(queue::ReplayFlags),
    /// Show the plan that the broker would give a queue with some traffic
    Estimate(estimate::Flags),
    /// Write all that a running broker has stored to a file, for `mq-broker restore`
    Backup(backup::Flags),
    /// Show what each spool and channel has accepted, forwarded, held and dropped, and any gaps
    Reconcile(reconcile::Flags),
    /// Record when a queue's messages arrive, for `mq-size buffer --trace`
    Trace(trace::Flags),
    /// Measure throughput and latency from a publisher to an acknowledging consumer
    Bench(bench::Flags),
    /// Print a script that lets a shell complete commands and flags
    Completions {
        /// The shell to write for
        #[arg(ignore_case = true)]
        shell: Shell,
    },
    /// Write the manual pages into a folder
    #[command(hide = true)]
    Man { folder: PathBuf },
}

fn main() -> ExitCode {
    run(Cli::parse()).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn run(Cli { command, mut server, json }: Cli) -> Result<(), Failure> {
    let format = if json { Format::Json } else { Format::Text };
    server.load()?;
    let runtime = match command {
        // These may block on their output or on a question for any time, while the connection needs its heartbeats.
        Command::Get(_)
        | Command::Sub(_)
        | Command::Sessions(_)
        | Command::Trace(_)
        | Command::Queue(_)
        | Command::Backup(_) => Builder::new_multi_thread().worker_threads(1).enable_all().build(),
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
            Command::Alarms => status::list(List::Alarms, &server, format).await,
            Command::Channels => status::list(List::Channels, &server, format).await,
            Command::Pools => status::list(List::Pools, &server, format).await,
            Command::Queue(command) => queue::run(command, &server, format).await,
            Command::Replay(flags) => queue::replay(flags, &server, format).await,
            Command::Estimate(flags) => estimate::run(flags, &server, format).await,
            Command::Backup(flags) => backup::run(&flags, &server, format).await,
            Command::Completions { shell } => completions(shell, format),
            Command::Man { folder } => clap_mangen::generate_to(Cli::command(), &folder)
                .map_err(|error| Failure::File(folder, error)),
            Command::Reconcile(flags) => reconcile::run(&flags, &server, format).await,
            Command::Trace(flags) => trace::run(&flags, &server, format).await,
            Command::Bench(flags) => bench::run(&flags, &server, format).await,
        }
    });
    // A name lookup that hangs must not keep the program from exiting.
    runtime.shutdown_background();
    outcome
}

fn completions(shell: Shell, format: Format) -> Result<(), Failure> {
    // Written to memory, since the generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "mq", &mut script);
    let script = String::from_utf8_lossy(&script);
    format.print_with(&serde_json::json!({ "script": script }), || script.to_string())
}
