//! The `mq-size` program. It is no part of the library, and uses only what is public there.

mod arguments;
mod buffer;
mod cluster;
mod completions;
mod failure;
#[cfg(any(test, feature = "fuzzing"))]
#[allow(dead_code, unreachable_pub, reason = "only the library exports it")]
pub mod fuzzing;
mod input;
mod limits;
mod network;
mod plot;
mod progress;
mod recorded;
mod section;
mod shed;
mod source;
mod trace;
mod window;

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use serde::Serialize;

use failure::Failure;

/// Plans the capacity of WeirMQ queues from queueing theory.
#[derive(Parser)]
#[command(name = "mq-size", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Size a queue for its traffic and for an outage of its consumer
    Buffer(Box<buffer::Flags>),
    #[command(flatten)]
    Question(limits::Question),
    /// Size every hop of a network of managers, and find its bottleneck
    Network(network::Flags),
    /// Plan the brokers, partitions and servers of a replicated queue
    Cluster(cluster::Flags),
    /// Find how long idle objects must stay in RAM to meet a target delay
    Window(window::Flags),
    /// Plan what to drop, and where, when a network is overloaded
    Shed(shed::Flags),
    /// Print a script that lets a shell complete commands and flags
    Completions(completions::Flags),
    /// Write the manual pages into a folder
    #[command(hide = true)]
    Man { folder: std::path::PathBuf },
}

pub(crate) fn main() -> ExitCode {
    let outcome = match Cli::try_parse_from(arguments::attach_negative_values(std::env::args_os())) {
        Ok(cli) => run(&cli),
        Err(error) if error.use_stderr() => error.exit(),
        // Help and the version are results too, and clap would hide a failure to write them.
        Err(text) => text.print().map_err(Failure::from),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn run(cli: &Cli) -> Result<(), Failure> {
    match &cli.command {
        Command::Buffer(flags) => print(&buffer::Report::new(flags)?, cli.json),
        Command::Question(question) => print(&limits::Report::new(question)?, cli.json),
        Command::Network(flags) => print(&network::Report::new(flags)?, cli.json),
        Command::Cluster(flags) => print(&cluster::Report::new(flags)?, cli.json),
        Command::Window(flags) => print(&window::Report::new(flags)?, cli.json),
        Command::Shed(flags) => print(&shed::Report::new(flags)?, cli.json),
        Command::Completions(flags) => print(&completions::Report::new(flags, Cli::command()), cli.json),
        Command::Man { folder } => clap_mangen::generate_to(Cli::command(), folder)
            .map_err(|error| Failure::Write { flag: "man", path: folder.clone(), error }),
    }
}

fn print(report: &(impl Display + Serialize), json: bool) -> Result<(), Failure> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    if json {
        serde_json::to_writer_pretty(&mut stdout, report).map_err(io::Error::from)?;
        writeln!(stdout)?;
    } else {
        write!(stdout, "{report}")?;
    }
    Ok(stdout.flush()?)
}
