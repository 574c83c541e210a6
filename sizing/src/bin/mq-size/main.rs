//! `mq-size`, the capacity planner.

mod arguments;
mod buffer;
mod failure;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    Buffer(buffer::Flags),
}

fn main() -> ExitCode {
    let outcome = match Cli::try_parse_from(arguments::attach_negative_values(std::env::args_os())) {
        Ok(cli) => run(&cli),
        Err(error) if error.use_stderr() => error.exit(),
        // Help and the version are results too, and clap would hide a failure to write them.
        Err(text) => text.print().map_err(Failure::from),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn run(cli: &Cli) -> Result<(), Failure> {
    let report = match &cli.command {
        Command::Buffer(flags) => buffer::Report::new(flags)?,
    };
    let mut stdout = io::stdout().lock();
    if cli.json {
        serde_json::to_writer_pretty(&mut stdout, &report).map_err(io::Error::from)?;
        writeln!(stdout)?;
    } else {
        write!(stdout, "{report}")?;
    }
    Ok(stdout.flush()?)
}
